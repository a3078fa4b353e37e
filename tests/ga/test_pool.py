"""Searches in processes of this machine."""

import os
import signal
import time
from concurrent.futures import CancelledError
from functools import partial
from pathlib import Path

import pytest

from ga import Searches, search
from ga.fitness import unwanted
from ga.pool import LocalPool
from tests.ga.asking import request, weak
from tests.pausing import pause
from tests.service.harness import eventually


def children():
    """The pools' processes. One that is being forked does not yet have its command."""
    lists = Path("/proc/self/task").glob("*/children")
    pids = {int(pid) for path in lists for pid in read(path).split()}
    return {pid for pid in pids if "ga.worker" in read(Path(f"/proc/{pid}/cmdline"))}


def read(path):
    try:
        return path.read_text()
    except OSError:
        return ""


def test_a_kept_worker_survives_errors_and_cancelling_and_its_death_is_counted(monkeypatch):
    monkeypatch.setattr("ga.pool._YIELD_SECONDS", 60)  # a busy machine may be slow to run the worker
    pool, asked = LocalPool(), request("regression")
    with Searches(True, pool, partial(search, budget=5e8)) as searches:
        (worker,) = children()
        assert os.getpriority(os.PRIO_PROCESS, worker) > os.getpriority(os.PRIO_PROCESS, 0)
        with pytest.raises(ValueError, match="invalid literal"):
            pool.submit(int, "x").result()
        assert pool.submit(os.getpid).result() == worker

        endless = pool.submit(search, asked, 1e15)
        time.sleep(0.5)  # until it has begun
        searches.start(asked)
        assert endless.cancel() and searches.collect(due=False) is None
        assert searches.collect(due=True) not in (None, weak())
        assert children() == {worker}

        pause(worker)
        searches.start(asked)
        time.sleep(0.5)  # until the request is on its way
        os.kill(worker, signal.SIGKILL)
        assert searches.collect(due=True) is None
        assert (searches.failures, searches.busy) == (1, False)
        searches.start(asked)
        assert eventually(children) != {worker}
    assert not children()


def test_pools_take_turns_and_hold_a_process_only_for_a_job(tmp_path):
    turns = [tmp_path / "turn.lock"]
    with LocalPool(keep=False, turns=turns) as first, LocalPool(keep=False, turns=turns) as second:
        assert not children()
        endless = first.submit(time.sleep, 3600)
        running, waiting = eventually(children), second.submit(os.getpid)
        time.sleep(0.5)
        assert children() == running and not waiting.done()
        endless.cancel()
        assert waiting.result() not in running
        assert not children()


def test_shutting_down_does_not_wait_for_large_jobs():
    with LocalPool() as pool:
        futures = [pool.submit(time.sleep, 3600), *(pool.submit(len, bytes(10**7)) for _ in range(3))]
        eventually(children)
    for future in futures:
        with pytest.raises(CancelledError):
            future.result()
    assert not children()


def test_a_search_that_is_no_longer_wanted_ends_early():
    unwanted.set()
    try:
        with pytest.raises(CancelledError):
            search(request("regression", 200))
    finally:
        unwanted.clear()
