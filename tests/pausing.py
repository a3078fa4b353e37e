"""Stopping a process for a while."""

import os
import signal
import time
from contextlib import contextmanager, suppress
from pathlib import Path


def _runs(pid):
    for path in Path(f"/proc/{pid}/task").glob("*/stat"):
        with suppress(OSError):  # the thread has just ended
            if path.read_text().rpartition(")")[2].split()[0] not in "TZ":
                return True
    return False


def pause(pid):
    """The signal reaches one thread, and the others work on until that one gets a core."""
    os.kill(pid, signal.SIGSTOP)
    while _runs(pid):
        time.sleep(0.001)


@contextmanager
def paused(pid):
    pause(pid)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)
