"""The parts that share one service and one peer: `events`, `predict` and `latency`."""

import time
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor

import httpx
import msgspec
import numpy as np

from benchmarks.serving import load, servers
from benchmarks.serving.promotion import promoted
from benchmarks.serving.results import Result
from benchmarks.serving.workloads import BATCH, Workload
from tests.service.harness import Service

CONNECTIONS, SECONDS = 16, 3
RATE, LATENCY_SECONDS, LONGEST_SECONDS = 500, 8, 20


def measure(workload: Workload, parts: Collection[str], python: str) -> Iterator[Result]:
    flags = [] if workload.has_targets else ["--no-search"]
    with servers.peer(python) as peer, servers.surefoot(*flags) as service:
        # Searches still run, but the default ensemble serves until it has been timed.
        service.http.post("/model/freeze").raise_for_status()
        taught = _teach(workload, service, peer)
        if "events" in parts:
            yield taught
        if "predict" in parts:
            yield from _predict(workload, service, peer, "")
        if "latency" in parts and workload.has_targets:
            yield from _latency(workload, service, peer)
        if "predict" in parts and workload.has_targets:
            with promoted(workload, service) as (successor, caption):
                yield from _predict(workload, successor, peer, f", {caption}")


def _teach(workload: Workload, service: Service, peer: httpx.Client) -> Result:
    count, bodies = workload.lesson, servers.bodies(workload.events[: workload.lesson])
    start = time.perf_counter()
    servers.post(peer, bodies)
    middle = time.perf_counter()
    servers.post(service.http, bodies)
    service.learned(count)
    rates = count / (time.perf_counter() - middle), count / (middle - start)
    return Result("events", "`POST /events` to learned", workload.stream.name, rates[0], "FastAPI", rates[1])


def _predict(workload: Workload, service: Service, peer: httpx.Client, when: str) -> Iterator[Result]:
    name, ports = workload.stream.name, (service.port, peer.base_url.port)
    targets = (2, 10) if workload.has_targets else (None, None)
    body = msgspec.json.encode(workload.rows)
    with servers.searches_stopped(service):
        get, peer_get = (load.greatest_rate(port, workload.paths, CONNECTIONS, SECONDS) for port in ports)
        rows, peer_rows = (BATCH * load.batch_rate(side, body, SECONDS) for side in (service.http, peer))
    yield Result("predict", f"`GET /predict`{when}", name, get, "FastAPI, GET", peer_get, targets[0])
    measure = f"Batches of {BATCH:,}{when}"
    yield Result("predict", measure, name, rows, "FastAPI, GET", peer_get, targets[1])
    yield Result("predict", measure, name, rows, "FastAPI, batches", peer_rows)


def _latency(workload: Workload, service: Service, peer: httpx.Client) -> Iterator[Result]:
    name, paths, ports = workload.stream.name, workload.paths, (service.port, peer.base_url.port)
    with servers.searches_stopped(service):
        idle, peer_idle = (_p99(load.latencies(port, paths, RATE, LATENCY_SECONDS)) for port in ports)
    yield Result("latency", "Idle", name, idle, "FastAPI, idle", peer_idle)
    yield Result("latency", "During a search", name, _searching(service, paths), "Surefoot, idle", idle, 3)
    learning = _learning(workload, service)
    yield Result("latency", f"Learning {BATCH:,} events a second", name, learning, "Surefoot, idle", idle)


def _searching(service: Service, paths: list[str]) -> float:
    """Through a search's whole life. A second counts if the search is at work both before and after it."""
    waits: list[float] = []
    for _ in range(5):
        service.http.post("/model/search").raise_for_status()
        running = servers.is_searching(service, 0.5)
        while running and len(waits) < RATE * LONGEST_SECONDS:
            second = load.latencies(service.port, paths, RATE, 1)
            if running := servers.is_searching(service, 0.2):
                waits += second
        if len(waits) >= RATE * LATENCY_SECONDS:
            return _p99(waits)
    raise SystemExit("the searches ended too soon to time requests beside them")


def _learning(workload: Workload, service: Service) -> float:
    """The worker checks each request's events on a thread, and loads the snapshots that follow."""
    events = workload.events[workload.lesson : workload.lesson + BATCH * LATENCY_SECONDS]
    bodies = [msgspec.json.encode(events[at : at + BATCH // 20]) for at in range(0, len(events), BATCH // 20)]

    def feed() -> None:
        start = time.perf_counter()
        for number, body in enumerate(bodies):
            time.sleep(max(0.0, start + number / 20 - time.perf_counter()))
            servers.post(service.http, [body])

    with ThreadPoolExecutor(1) as thread:
        feeding = thread.submit(feed)
        waits = load.latencies(service.port, workload.paths, RATE, LATENCY_SECONDS)
        feeding.result()
    service.learned(workload.lesson + len(events))
    return _p99(waits)


def _p99(waits: list[float]) -> float:
    return 1e3 * float(np.quantile(waits, 0.99))
