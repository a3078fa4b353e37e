"""`surefoot serve`: an HTTP worker in this process, and a learner in another."""

import os
import shutil
import signal
import socket
import sys
import threading
from contextlib import ExitStack, closing, suppress
from ipaddress import ip_address

import uvicorn

from service.connections import Connection
from service.errors import UserError
from service.folder import DataFolder
from service.limits import DRAIN_SECONDS, EXIT_SECONDS
from service.logs import start_logging
from service.searching import search_method
from service.settings import ServeSettings
from service.supervisor import Supervisor


class _Server(uvicorn.Server):
    """Stops when no learner can run, as well as on a signal."""

    def __init__(self, config: uvicorn.Config, supervisor: Supervisor) -> None:
        super().__init__(config)
        self._supervisor = supervisor

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or self._supervisor.failure is not None

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # A write that is stuck in an outage would hold up the exit. No client was told that it is durable.
        last_resort = threading.Timer(EXIT_SECONDS, os._exit, [1 if self._supervisor.failure else 0])
        last_resort.daemon = True
        last_resort.start()
        await super().shutdown(sockets)


def serve(settings: ServeSettings) -> None:
    """Serve until SIGTERM or Ctrl-C, then checkpoint."""
    search_method(settings)  # a back end that is missing is refused here, before the learner starts
    with listen(settings.host, settings.port) as listener:
        address = ip_address(listener.getsockname()[0])
        if settings.token is None and not address.is_loopback:
            raise UserError(
                f"other machines can reach {address}, so the service needs a token: "
                "set SUREFOOT_TOKEN, say to the output of `openssl rand -hex 32`"
            )
        host = f"[{address}]" if address.version == 6 else address
        print(f"Starting on http://{host}:{settings.port} with data in {settings.data_dir}", file=sys.stderr)
        run_service(settings, listener)


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise UserError(f"cannot listen on {host} port {port}: {reason}") from None


def run_service(settings: ServeSettings, listener: socket.socket) -> None:
    start_logging()
    # After its own shutdown uvicorn raises the signal again, which must not skip the last checkpoint.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder, supervisor = DataFolder(settings.data_dir), Supervisor(settings)
    with suppress(KeyboardInterrupt), folder.for_service():
        # What the last run published may be ahead of its checkpoint, or torn by a power cut.
        with folder.for_learner(), suppress(FileNotFoundError):
            shutil.rmtree(folder.snapshots)
        # The writer is closed only after the last checkpoint, as closing can wait on an outage.
        with ExitStack() as resources, supervisor.running(), suppress(KeyboardInterrupt):
            _answer_requests(settings, listener, supervisor, resources)


def _answer_requests(
    settings: ServeSettings, listener: socket.socket, supervisor: Supervisor, resources: ExitStack
) -> None:
    # These take seconds to import, which the learner is meanwhile spending on the same.
    from ensemble import warm_up
    from service.api import create_app
    from service.decoding import decoder_for
    from service.guard import Guard
    from service.rejections import Rejections
    from service.snapshots import SnapshotReader
    from service.wiring import open_writer
    from service.worker import Worker

    warm_up()
    folder = DataFolder(settings.data_dir)
    snapshots = SnapshotReader(folder.snapshots)
    writer = resources.enter_context(closing(open_writer(settings)))
    rejections = resources.enter_context(closing(Rejections(folder.rejections)))
    worker = Worker(decoder_for(settings), snapshots, writer, rejections, supervisor, settings.max_backlog)
    config = uvicorn.Config(
        create_app(worker, Guard(settings.token)),
        http=Connection,
        log_config=None,
        access_log=False,
        proxy_headers=False,
        ws="none",
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    with snapshots.following():
        _Server(config, supervisor).run([listener])
