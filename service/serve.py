"""`surefoot serve`: an HTTP worker in this process, and a learner in another."""

import shutil
import signal
import socket
import sys
from contextlib import closing, suppress

import uvicorn

from service.errors import UserError
from service.folder import DataFolder
from service.logs import start_logging
from service.searching import search_method
from service.settings import ServeSettings
from service.supervisor import Supervisor

_DRAIN_SECONDS = 5


class _Server(uvicorn.Server):
    """Stops when no learner can run, as well as on a signal."""

    def __init__(self, config: uvicorn.Config, supervisor: Supervisor) -> None:
        super().__init__(config)
        self._supervisor = supervisor

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or self._supervisor.failure is not None


def serve(settings: ServeSettings) -> None:
    """Serve until SIGTERM or Ctrl-C, then checkpoint."""
    search_method(settings)  # a back end that is missing is refused here, before the learner starts
    with listen(settings.host, settings.port) as listener:
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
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
        with supervisor.running(), suppress(KeyboardInterrupt):
            _answer_requests(settings, listener, supervisor)


def _answer_requests(settings: ServeSettings, listener: socket.socket, supervisor: Supervisor) -> None:
    # These take seconds to import, which the learner is meanwhile spending on the same.
    from ensemble import warm_up
    from service.api import create_app
    from service.rejections import Rejections
    from service.snapshots import SnapshotReader
    from service.wiring import decoder_for, open_writer
    from service.worker import Worker

    warm_up()
    folder = DataFolder(settings.data_dir)
    snapshots = SnapshotReader(folder.snapshots)
    with (
        closing(open_writer(settings)) as writer,
        closing(Rejections(folder.rejections)) as rejections,
        snapshots.following(),
    ):
        app = create_app(Worker(decoder_for(settings), snapshots, writer, rejections, supervisor))
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            proxy_headers=False,
            ws="none",
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        _Server(config, supervisor).run([listener])
