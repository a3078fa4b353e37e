"""One HTTP worker process, which answers for every model."""

import os
import socket
from collections.abc import Sequence

import uvicorn

from service.connections import Connection
from service.decoding import decoder_for
from service.folder import DataFolder
from service.guard import Guard
from service.latencies import Latencies
from service.limits import DRAIN_SECONDS
from service.metrics import Metrics
from service.settings import ServeSettings
from service.site import Site
from service.snapshots import SnapshotReader, following
from service.tallies import Tallies
from service.wiring import open_writer
from service.worker import Worker


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await super().shutdown(sockets)
        # A write that is stuck in an outage would hold up the exit. No client was told that it is durable.
        os._exit(0)


def work(models: Sequence[ServeSettings], number: int, listener: socket.socket) -> None:
    exporters = {model.name: _exporter(model, number) for model in models}
    config = uvicorn.Config(
        Site(exporters, Guard(models[0].token)),
        http=Connection,
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        ws="none",
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    with following([exporter.worker.snapshots for exporter in exporters.values()]):
        _Server(config).run([listener])


def _exporter(model: ServeSettings, number: int) -> Metrics:
    folder = DataFolder(model.data_dir)
    snapshots, tallies = SnapshotReader(folder.snapshots), Tallies(folder.tallies)
    worker = Worker(
        decoder_for(model), snapshots, open_writer(model), tallies, folder.vitals, model.max_backlog
    )
    return Metrics(worker, Latencies(folder.latencies, number, model.workers), model.name)
