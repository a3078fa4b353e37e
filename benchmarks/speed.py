"""The speed part. A stream's four runs follow one another, each in a new process."""

import sys
import time
from collections.abc import Sequence

from benchmarks import store
from benchmarks.environment import call
from benchmarks.peers import learners
from benchmarks.peers.inputs import Inputs
from benchmarks.replay import replay
from benchmarks.streams import Stream

ONE_BY_ONE_ROWS = 5000


def measure(streams: Sequence[Stream], peers_python: str) -> None:
    for stream in streams:
        replayed = replay(stream, delay=0, search=False)
        store.SPEED.put(
            set=stream.group,
            stream=stream.name,
            replay=replayed.events_per_second,
            peak_mb=replayed.peak_mb,
            moa_arf=call(peers_python, moa_rate, stream),
            one_by_one=call(sys.executable, surefoot_rate, stream),
            river_arf=call(peers_python, river_rate, stream),
        )


def moa_rate(stream: Stream) -> float:
    return _rate(learners.moa_arf(Inputs.of(stream), 0))


def river_rate(stream: Stream) -> float:
    return _rate(learners.river_arf(Inputs.of(stream).head(ONE_BY_ONE_ROWS), 0))


def surefoot_rate(stream: Stream) -> float:
    """On the very rows that river gets."""
    import ensemble  # The peers' environment imports this module too, and has no Surefoot.

    ensemble.warm_up()
    model = ensemble.Classifier() if stream.classes else ensemble.Regressor()
    return _rate(learners.one_by_one(model, Inputs.of(stream).head(ONE_BY_ONE_ROWS), 0))


def _rate(run: learners.Run) -> float:
    started = time.perf_counter()
    rows = len(run())
    return rows / (time.perf_counter() - started)
