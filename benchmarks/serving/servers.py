"""The two servers, and what their processes are doing."""

import os
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import msgspec

from benchmarks.paths import ROOT
from benchmarks.processes import cpu_seconds
from benchmarks.serving.workloads import BATCH
from tests.kafka.broker import free_ports
from tests.service.harness import Service, eventually


@contextmanager
def surefoot(*flags: object) -> Iterator[Service]:
    with TemporaryDirectory() as name:
        flags = "--task", "regression", "--data-dir", Path(name) / "data", *flags
        with closing(Service(Path(name), "serve", *flags)) as service:
            yield service.start()


@contextmanager
def peer(python: str) -> Iterator[httpx.Client]:
    (port,) = free_ports(1)
    flags = ["--factory", f"--port={port}", "--loop=uvloop", "--http=httptools", "--log-level=warning"]
    command = [python, "-m", "uvicorn", "benchmarks.serving.peer:app", "--no-proxy-headers", *flags]
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60)

    def is_up() -> bool:
        with suppress(httpx.TransportError):
            return client.get("/docs").is_success  # an empty first row would give the forest no features
        if process.poll() is not None:
            raise SystemExit(f"the peer did not start in {python}")
        return False

    with closing(client), subprocess.Popen([*command, "--no-access-log"], cwd=ROOT) as process:
        try:
            eventually(is_up)
            yield client
        finally:
            process.kill()


def bodies(events: Sequence[dict[str, Any]]) -> list[bytes]:
    return [msgspec.json.encode(events[at : at + BATCH]) for at in range(0, len(events), BATCH)]


def post(client: httpx.Client, parts: Sequence[bytes]) -> None:
    for body in parts:
        client.post("/events", content=body).raise_for_status()


def _searchers(service: Service) -> dict[int, float]:
    """The CPU time of each process that searches, which are those of a lower priority."""
    own, found = os.getpriority(os.PRIO_PROCESS, service.process.pid), {}
    for pid in service.processes():
        with suppress(OSError):  # it has just ended
            if os.getpriority(os.PRIO_PROCESS, pid) > own:
                found[pid] = cpu_seconds(pid)
    return found


def is_searching(service: Service, seconds: float) -> bool:
    """Whether a search uses the CPU in the coming seconds. `/status` hears of its end only with a label."""
    before = _searchers(service)
    time.sleep(seconds)
    return any(spent > before.get(pid, 0) for pid, spent in _searchers(service).items())


@contextmanager
def searches_stopped(service: Service) -> Iterator[None]:
    """So that none takes the CPU from what is timed, which may be the peer."""

    def tell(how: signal.Signals) -> None:
        for pid in _searchers(service):
            with suppress(ProcessLookupError):
                os.kill(pid, how)

    time.sleep(0.5)  # for a search that the last events asked for to get its process
    tell(signal.SIGSTOP)
    try:
        yield
    finally:
        tell(signal.SIGCONT)
