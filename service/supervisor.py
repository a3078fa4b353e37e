"""Keeps one learner process running for as long as the service runs, and no longer."""

import logging
import multiprocessing
import os
import signal
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection

from service.errors import UserError
from service.folder import DataFolder
from service.logs import start_logging
from service.settings import ServeSettings
from service.suspects import condemned
from streams.errors import StreamError

logger = logging.getLogger(__name__)

_MOST_EARLY_DEATHS = 8
_SETTLED_SECONDS = 60
_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 5
_GRACE_SECONDS = 20
_WATCH_SECONDS = 0.05


class Supervisor:
    def __init__(self, settings: ServeSettings) -> None:
        self.pid: int | None = None
        """The learner's process id, while there is one."""
        self.restarts = 0
        self.failure: str | None = None
        """Why no further learner will be started."""
        self._settings = settings
        self._stop = threading.Event()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Run the learner. On leaving, wait for its last checkpoint, and raise if it had failed."""
        thread = threading.Thread(target=self._supervise, name="supervisor", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._stop.set()
            thread.join()
        if self.failure:
            raise UserError(self.failure)

    def _supervise(self) -> None:
        deaths, suspects = 0, DataFolder(self._settings.data_dir).suspects
        while True:
            start, found = time.monotonic(), condemned(suspects)
            try:
                code = self._run_learner()
            except (UserError, OSError) as error:
                self.failure = str(error)
                return
            progress = time.monotonic() - start > _SETTLED_SECONDS or condemned(suspects) != found
            deaths = 1 if progress else deaths + 1
            if self._stop.wait(min(_FIRST_PAUSE_SECONDS * 2 ** (deaths - 1), _LONGEST_PAUSE_SECONDS)):
                return
            if deaths == _MOST_EARLY_DEATHS:
                self.failure = f"the learner died {deaths} times in a row, last with exit code {code}"
                return
            logger.error("The learner died with exit code %s; starting another.", code)
            self.restarts += 1

    def _run_learner(self) -> int | None:
        """Run one learner to its end, and give its exit code."""
        context = multiprocessing.get_context("spawn")
        refusals, sender = context.Pipe(duplex=False)
        with refusals, sender:
            process = context.Process(target=_learner_main, args=(self._settings, sender), name="learner")
            process.start()
            self.pid = process.pid
            while process.is_alive() and not self._stop.is_set():
                time.sleep(_WATCH_SECONDS)
            process.terminate()
            process.join(_GRACE_SECONDS)
            if process.is_alive():
                logger.error("The learner did not stop; the next start goes on from the last checkpoint.")
                process.kill()
            process.join()
            self.pid = None
            if refusals.poll():
                raise UserError(refusals.recv_bytes().decode())
        return process.exitcode


def _learner_main(settings: ServeSettings, refusals: Connection) -> None:
    # Ctrl-C reaches every process of the terminal; the service alone decides what it means.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    start_logging()
    from service.learner import learn  # Only now, as it takes seconds.

    try:
        learn(settings)
    except (UserError, StreamError) as error:
        refusals.send_bytes(str(error).encode())
    except (OSError, sqlite3.Error) as error:
        refusals.send_bytes(f"the learner cannot go on in {settings.data_dir}: {error}".encode())


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
