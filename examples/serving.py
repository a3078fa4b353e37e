"""A real `surefoot serve` for the examples to feed."""

import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

import httpx

Json = dict[str, Any]
_EVENTS_A_REQUEST = 5_000


class Service:
    def __init__(self, process: subprocess.Popen[bytes], http: httpx.Client) -> None:
        self.http = http
        self._process = process

    def send(self, events: Iterable[Json]) -> Json:
        """Post events, and wait until the learner has read them all. Gives the status then."""
        events = iter(events)
        while part := list(islice(events, _EVENTS_A_REQUEST)):
            receipt = self.http.post("/events", json=part).raise_for_status().json()
            if receipt["rejected"]:
                raise ValueError(f"an event was rejected: {receipt['rejected'][0]['reason']}")
        return self.caught_up()

    def predict(self, rows: list[Json]) -> list[Json] | None:
        """An answer for each row, or None while there is no model. Rows with ids wait for labels."""
        response = self.http.post("/predict", json=rows)
        return None if response.status_code == 503 else response.raise_for_status().json()

    def status(self) -> Json:
        return self.http.get("/status").raise_for_status().json()

    def caught_up(self) -> Json:
        """The status once the learner has read all that was sent, which it shows by skipping a deletion."""
        before = self.status()["events_skipped"]
        self.http.post("/events", json={"__deleted": True}).raise_for_status()
        while (status := self.status())["events_skipped"] == before:
            time.sleep(0.01)
        return status

    def wait_until_up(self) -> None:
        while self._process.poll() is None:
            with suppress(httpx.TransportError):
                if self.http.get("/status").is_success:
                    return
            time.sleep(0.1)
        raise SystemExit("surefoot serve has stopped")


@contextmanager
def serving(*flags: str) -> Iterator[Service]:
    """Run `surefoot serve` with these flags, on a free port and a data folder that is removed afterwards."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        command = [
            sys.executable,
            "-m",
            "service",
            "serve",
            *flags,
            "--port",
            str(port),
            "--data-dir",
            folder,
        ]
        http = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60)
        with subprocess.Popen(command) as process, http:
            try:
                service = Service(process, http)
                service.wait_until_up()
                yield service
            finally:
                process.terminate()
