"""Generated streams in which nothing changes, though much moves: daily cycles, counters, ids, wandering."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.signal import lfilter

from benchmarks.drifts import FEATURES, Floats, Rng, signal
from ensemble import Batch, Rows

DAY = 86_400
MIDNIGHT = 20_000 * DAY
CHUNK = 50_000
Parts = tuple[dict[str, Floats], Floats]
Maker = Callable[[Floats, Floats, Rng], Parts]
"""From normal features and each row's time in days, the columns and the labels."""


def _parts(x: Floats, noise: Floats, **more: Floats) -> Parts:
    return {f"x{j}": x[:, j] for j in range(FEATURES)} | more, signal(x) + noise


def smooth(x: Floats, days: Floats, rng: Rng) -> Parts:
    """The features' means, the label and the noise all follow the day, and the hour is a feature."""
    angle = 2 * np.pi * days
    x[:, :3] += np.sin(angle[:, None] + np.arange(3))
    noise = np.sin(angle) + (1 + 0.3 * np.cos(angle)) * rng.normal(size=len(x))
    return _parts(x, noise, hour=np.floor(days % 1 * 24))


def night(x: Floats, days: Floats, rng: Rng) -> Parts:
    dark = days % 1 > 0.5
    x[:, 0] += 2 * dark
    return _parts(x, (1 + dark) * rng.normal(size=len(x)))


def rush(x: Floats, days: Floats, rng: Rng) -> Parts:
    return _parts(x, (1 + (abs(days % 1 - 0.7) < 1 / 24)) * rng.normal(size=len(x)))


def odd(x: Floats, days: Floats, rng: Rng) -> Parts:
    count = len(x)
    return _parts(
        x,
        rng.normal(size=count),
        counter=days,
        wandering=lfilter([1], [1, -0.99], rng.normal(size=count)),
        wild=rng.standard_cauchy(count),
        id=rng.integers(0, 2**60, count).astype(str).astype(object) + "u",
        shop=(rng.zipf(1.3, count) % 5000).astype(str).astype(object) + "s",
    )


def batches(make: Maker, count: int, daily: int, timed: bool = True, seed: int = 0) -> Iterator[Batch]:
    rng = np.random.default_rng(seed)
    for start in range(0, count, CHUNK):
        days = np.arange(start, min(count, start + CHUNK)) / daily
        columns, labels = make(rng.normal(size=(len(days), FEATURES)), days, rng)
        yield Batch.labelled(Rows.from_columns(columns, MIDNIGHT + days * DAY if timed else None), labels)
