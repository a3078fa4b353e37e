"""How the time of a replay grows with ten times the rows, the features or the classes."""

import tempfile
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks import store
from benchmarks.replay import replay
from benchmarks.set_aside.generated import labelled
from benchmarks.streams import Stream


@dataclass(frozen=True)
class Shape:
    rows: int = 10_000
    features: int = 10
    classes: int = 0
    """0 for regression."""


SERIES = {
    "rows-regression": (Shape(), "rows", (10_000, 100_000)),
    "rows-classification": (Shape(classes=4), "rows", (10_000, 100_000)),
    "features-regression": (Shape(), "features", (10, 100, 1000)),
    "features-classification": (Shape(classes=4), "features", (10, 100, 1000)),
    "classes-few": (Shape(), "classes", (4, 40)),
    "classes-many": (Shape(), "classes", (25, 250)),
}


def measure(names: Collection[str]) -> None:
    for name in names:
        shape, dimension, sizes = SERIES[name]
        for size in sizes:
            with tempfile.TemporaryDirectory() as folder:
                stream = generate(replace(shape, **{dimension: size}), Path(folder) / f"{name}.csv")
                replayed = replay(stream, delay=0, search=False)
            store.SCALING.put(series=name, size=size, seconds=replayed.seconds, peak_mb=replayed.peak_mb)


def generate(shape: Shape, path: Path) -> Stream:
    """The label depends on ten features, by one of two concepts that swap every 2,500 rows."""
    rng, row = np.random.default_rng(0), np.arange(shape.rows)
    x, concept = rng.normal(size=(shape.rows, shape.features)), row // 2500 % 2
    if shape.classes:
        label = rng.integers(0, shape.classes, shape.rows)
        x[:, :10] += rng.normal(size=(2, shape.classes, 10))[concept, label]
    else:
        label = (np.sin(x[:, :10]) * rng.normal(size=(2, 10))[concept]).sum(1) + 0.3 * rng.normal(size=len(x))
    labelled(x, label).to_csv(path, index=False)
    return Stream("scaling", path, "classification" if shape.classes else "regression", "label")
