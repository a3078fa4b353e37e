"""Twenty models in one service on a real broker: the memory, idle CPU and disk that each adds.

Memory is proportional (PSS): a page that processes share counts once in their sum.
"""

import argparse
import os
import re
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import httpx
import msgspec
import numpy as np
from kafka import KafkaProducer

from benchmarks import paths
from benchmarks.processes import cpu_seconds
from benchmarks.report import markdown
from benchmarks.soak import sizes
from tests.kafka.broker import Broker
from tests.service.harness import Service

EVENTS, FEATURES, SEARCHING, IDLE_SECONDS = 16_000, 10, 3, 10
PAGE = paths.ROOT / "docs" / "scaling.md"


def produce(broker: Broker, topic: str, seed: int, count: int) -> None:
    weights = np.random.default_rng(seed).normal(size=FEATURES)
    rng = np.random.default_rng([seed, count])
    x = rng.normal(size=(count, FEATURES)).round(3)
    y = x @ weights + np.sin(2 * x[:, 0]) + 0.3 * rng.normal(size=count)
    with closing(KafkaProducer(bootstrap_servers=broker.address, linger_ms=50)) as producer:
        for row, label in zip(x.tolist(), y.tolist(), strict=True):
            features = {f"x{at}": value for at, value in enumerate(row)}
            event = {"features": features, "label": label > 0 if seed % 2 else label}
            producer.send(topic, msgspec.json.encode(event))
        producer.flush()


def proportional_megabytes(pid: int) -> float:
    text = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return sum(map(int, re.findall(r"(?m)^Pss:\s+(\d+)", text))) * 1024 / 1e6


def total(service: Service, measure: Callable[[int], float]) -> float:
    amount = 0.0
    for pid in service.processes():
        with suppress(OSError):
            amount += measure(pid)
    return amount


def is_search(pid: int) -> bool:
    return os.getpriority(os.PRIO_PROCESS, pid) > os.getpriority(os.PRIO_PROCESS, 0)


def statuses(service: Service, names: list[str]) -> list[dict]:
    try:
        found = [service.http.get(f"/models/{name}/status").raise_for_status().json() for name in names]
    except httpx.HTTPError:
        raise SystemExit(service.output()) from None
    if any(
        one["learner"]["restarts"] or one["learner"]["failure"] or one["failed_searches"] for one in found
    ):
        raise SystemExit(service.output())
    return found


def start(folder: Path, broker: Broker, names: list[str], searching: int = 0) -> Service:
    lines = [f'kafka = "{broker.address}"']
    for at, name in enumerate(names):
        task = "classification" if at % 2 else "regression"
        lines += [f"[models.{name}]", f'topic = "{name}"', f'task = "{task}"']
        lines += [] if at < searching else ["search = false"]
    (config := folder / "models.toml").write_text("\n".join(lines))
    return Service(folder, "serve", "--config", config, "--data-dir", folder / f"data-{len(names)}").start()


def at_rest(folder: Path, broker: Broker, names: list[str]) -> np.ndarray:
    """Memory, the percentage of a core and disk, once every history is full."""
    with closing(start(folder, broker, names)) as service:
        while any(status["events_learned"] < EVENTS for status in statuses(service, names)):
            time.sleep(1)
        for name in names:
            service.http.get(f"/models/{name}/predict?x0=1").raise_for_status()
        time.sleep(IDLE_SECONDS)  # for the last checkpoints
        before = total(service, cpu_seconds)
        time.sleep(IDLE_SECONDS)
        idle = 100 * (total(service, cpu_seconds) - before) / IDLE_SECONDS
        memory = total(service, proportional_megabytes)
        service.stop()
    return np.array([memory, idle, sum(sizes(folder / f"data-{len(names)}")) / 1e6])


def searching(folder: Path, broker: Broker, names: list[str]) -> tuple[float, int]:
    """While some models search: the most memory of one search's process, and the most such processes."""
    with closing(start(folder, broker, names, SEARCHING)) as service:
        for seed, name in enumerate(names[:SEARCHING]):
            produce(broker, name, seed, 200)
        seen, largest, most = set(), 0.0, 0
        while True:
            with suppress(OSError):
                running = [pid for pid in service.processes() if is_search(pid)]
                seen.update(running)
                if len(seen) >= SEARCHING and not running:
                    return largest, most
                largest, most = max([largest, *map(proportional_megabytes, running)]), max(most, len(running))
            statuses(service, names[:SEARCHING])
            time.sleep(0.25)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.models", description=__doc__)
    parser.add_argument("--models", type=int, default=20)
    names = [f"model-{number}" for number in range(parser.parse_args().models)]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "kafka").mkdir()
        (broker := Broker(folder / "kafka")).start()
        try:
            for seed, name in enumerate(names):
                produce(broker, broker.create_topic(name=name), seed, EVENTS)
            print("All:", every := at_rest(folder, broker, names), flush=True)
            print("One:", one := at_rest(folder, broker, names[:1]), flush=True)
            search, most = searching(folder, broker, names)
        finally:
            broker.stop()
    parts = {
        "One model": one,
        f"{len(names)} models": every,
        "Each further model": (every - one) / (len(names) - 1),
    }
    rows = [[name, f"{mb:,.0f}", f"{cpu:.1f}", f"{disk:,.0f}"] for name, (mb, cpu, disk) in parts.items()]
    rows.append(
        [f"A search at its peak ({SEARCHING} models searched, {most} at a time)", f"{search:,.0f}", "", ""]
    )
    print(table := markdown.table(["", "Memory, MB", "Idle CPU, % of a core", "Disk, MB"], rows))
    PAGE.write_text(markdown.fill(PAGE.read_text(), {"models": table}))


if __name__ == "__main__":
    main()
