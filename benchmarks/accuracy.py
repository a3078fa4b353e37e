"""The accuracy part: replays each stream and scores the predictions."""

import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import product
from pathlib import Path

from benchmarks import store
from benchmarks.protocol import NO_DELAY
from benchmarks.replay import replay
from benchmarks.scoring import score
from benchmarks.streams import Stream


def measure(
    streams: Sequence[Stream], delays: Sequence[str], searches: Sequence[bool], variant: str, jobs: int
) -> None:
    pool = ThreadPoolExecutor(jobs)
    try:
        runs = {
            pool.submit(_scores, stream, delay, search): (stream, delay, search)
            for search, stream, delay in product(searches, streams, delays)
        }
        for run in as_completed(runs):
            stream, delay, search = runs[run]
            key = {"variant": variant, "set": stream.group, "stream": stream.name, "delay": delay}
            store.ACCURACY.put(**key, search=search, task=stream.task, **run.result())
    finally:
        pool.shutdown(cancel_futures=True)


def _scores(stream: Stream, delay: str, search: bool) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        predictions = Path(folder) / "predictions.csv"
        replay(stream, None if delay == NO_DELAY else int(delay), search, predictions)
        return score(stream, predictions)
