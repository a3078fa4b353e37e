"""Times each interface beside a river forest, writes the results, and fails if a target is missed."""

import argparse
import sys
import time
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.environment import peers_python
from benchmarks.serving import feeding, over_http, workloads
from benchmarks.serving.results import Result, publish
from benchmarks.streams import select

PARTS = ("events", "predict", "latency", "kafka", "files", "python")


def measure(parts: Collection[str], chosen: Sequence[workloads.Workload], python: str) -> Iterator[Result]:
    for workload in chosen:
        if {"events", "predict"} & set(parts) or ("latency" in parts and workload.has_targets):
            yield from over_http.measure(workload, parts, python)
    if "kafka" in parts:
        yield from feeding.kafka(chosen, python)
    if "files" in parts:
        yield from (feeding.file(workload, python) for workload in chosen)
    if "python" in parts:
        streams = [*(workload.stream for workload in chosen), *select(["shared"], ["electricity"])]
        yield from (feeding.one_by_one(stream, python) for stream in streams)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.serving", description=__doc__)
    parser.add_argument("--part", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rows", nargs="+", choices=("turbine", "wide"), default=("turbine", "wide"))
    parser.add_argument("--peers-python", help="an interpreter with the peers; by default one is set up")
    parser.add_argument("--print-only", action="store_true", help="write neither the CSV nor the page")
    arguments, results, start = parser.parse_args(), [], time.monotonic()
    python = peers_python(arguments.peers_python)
    with TemporaryDirectory() as folder:
        both = workloads.narrow(), workloads.wide(Path(folder))
        chosen = [workload for workload in both if workload.stream.name in arguments.rows]
        for result in measure(arguments.part, chosen, python):
            results.append(result)
            print(f"{time.monotonic() - start:4.0f} s", *result.cells(), sep=" | ", flush=True)
            if not arguments.print_only:
                publish(results)
    if missed := [result.measure for result in results if result.missed]:
        sys.exit(f"missed: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
