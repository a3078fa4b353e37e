"""Running searches in another process, so that learning and serving never wait on one."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from typing import Self

from ensemble import warm_up
from ensemble.genome import Genome
from ensemble.searching import SearchRequest
from ga.search import search

log = logging.getLogger(__name__)
Method = Callable[[SearchRequest], Genome]


def _prepare_worker() -> None:
    os.nice(10)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which then ends its workers
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    warm_up()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def local_pool(workers: int = 1) -> ProcessPoolExecutor:
    """Spawned, low-priority workers that do not outlive this process."""
    return ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _prepare_worker)


class Searches:
    """The engine's `Searcher`. With `wait`, a search lands at a fixed label count, as a replay needs."""

    def __init__(self, wait: bool, executor: Executor | None = None, method: Method = search) -> None:
        self.wait, self.failures, self._method = wait, 0, method
        self._executor = executor
        self._pool: ProcessPoolExecutor | None = None
        self._future: Future[Genome] | None = None

    def __enter__(self) -> Self:
        if not self._executor:
            ready = self._workers().submit(
                int
            )  # starts the worker now, so that the first search need not wait
            if self.wait:
                ready.result()
        return self

    def __exit__(self, *_: object) -> None:
        self._close_pool()

    @property
    def busy(self) -> bool:
        return self._future is not None

    def start(self, request: SearchRequest) -> None:
        if self._future:
            self._future.cancel()
        try:
            self._future = self._workers().submit(self._method, request)
        except BrokenExecutor as error:  # the worker died while idle
            self._failed(error)
            self._future = self._workers().submit(self._method, request)

    def collect(self, due: bool) -> Genome | None:
        if not self._future or not (due if self.wait else self._future.done()):
            return None
        future, self._future = self._future, None
        try:
            return future.result()
        except Exception as error:  # whatever ended the search, the running model goes on
            self._failed(error)
            return None

    def _workers(self) -> Executor:
        if self._executor:
            return self._executor
        self._pool = self._pool or local_pool()
        return self._pool

    def _failed(self, error: Exception) -> None:
        self.failures += 1
        log.error("a search failed", exc_info=error)
        if isinstance(error, BrokenExecutor):
            self._close_pool()

    def _close_pool(self) -> None:
        if self._pool:
            # Before Python 3.14 a pool has no public way to stop work that has begun.
            for worker in self._pool._processes.values():
                worker.kill()
            self._pool.shutdown(cancel_futures=True)
            self._pool = None
