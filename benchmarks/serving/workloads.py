"""The narrow and the wide rows that every interface is timed on."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import numpy as np
import pandas as pd

from benchmarks.streams import Stream, select

BATCH = 1_000
WIDE_FEATURES, WIDE_ROWS = 100, 10_000


@dataclass(frozen=True)
class Workload:
    stream: Stream
    lesson: int
    """How many events both sides learn before they are asked anything."""
    has_targets: bool

    @cached_property
    def events(self) -> list[dict[str, Any]]:
        frame = self.stream.read()
        labels = frame.pop(self.stream.target).tolist()
        return [{"features": x, "label": y} for x, y in zip(frame.to_dict("records"), labels, strict=True)]

    @property
    def rows(self) -> list[dict[str, float]]:
        """Those to predict, which follow the lesson."""
        return [event["features"] for event in self.events[self.lesson : self.lesson + BATCH]]

    @property
    def paths(self) -> list[str]:
        return [f"/predict?{urlencode(row)}" for row in self.rows]


def narrow() -> Workload:
    return Workload(select(["shared"], ["turbine"])[0], 10_000, has_targets=True)


def wide(folder: Path) -> Workload:
    """Normal features, of which ten decide the label."""
    rng, path = np.random.default_rng(0), folder / "wide.csv"
    x = rng.normal(size=(WIDE_ROWS, WIDE_FEATURES))
    y = x[:, :10] @ rng.normal(size=10) + np.sin(2 * x[:, 0]) + 0.3 * rng.normal(size=WIDE_ROWS)
    pd.DataFrame(x).add_prefix("x").assign(y=y).round(4).to_csv(path, index=False)
    return Workload(Stream("generated", path, "regression", "y"), 2_000, has_targets=False)
