"""A regression label as a member learns it: bounded, near zero and perhaps relative to the latest one."""

import math

import numpy as np
from msgspec import Struct

from ensemble.arrays import Floats, Ints, kernel
from ensemble.features.columns import LATEST_LABEL, Column


@kernel
def fences(ordered: Floats) -> tuple[float, float]:
    """Bounds for some sorted values that a few wild ones cannot move."""
    trim = min(2, (len(ordered) - 1) // 4)
    low, high = ordered[trim], ordered[-1 - trim]
    reach = high - low if high > low else min(ordered[-1] - ordered[0], 1 + abs(high))
    return low - reach, high + reach


class Scale(Struct):
    root: bool
    change: bool
    numbers: Floats
    """The centre, the spread, the bounds of what is learned, and the bounds and mean of the latest label."""
    source: int = -1

    @classmethod
    def fit(cls, x: Floats, y: Floats, columns: tuple[Column, ...], target: str) -> "Scale":
        scale = cls("root" in target, "change" in target, np.array([0, 1, -math.inf, math.inf, 0, 0, 0.0]))
        level = scale.learned(x, np.arange(len(y)), y)
        low, high = fences(np.sort(level))
        scale.numbers[4:] = low - 2 * (high - low), high + 2 * (high - low), level.clip(low, high).mean()
        values = scale.bind(columns).learned(x, np.arange(len(y)), y)
        low, high = fences(np.sort(values))
        values = values.clip(low, high)
        centre = values.mean()
        spread = max(values.std(), 1e-9 * abs(centre), 1e-100)
        scale.numbers[:4] = centre, spread, (low - centre) / spread - 3, (high - centre) / spread + 3
        return scale

    def bind(self, columns: tuple[Column, ...]) -> "Scale":
        self.source = columns.index(LATEST_LABEL) if self.change and LATEST_LABEL in columns else -1
        return self

    def learned(self, x: Floats, rows: Ints, labels: Floats) -> Floats:
        return _learned(x, rows, labels, self.root, self.change, self.source, self.numbers)

    def restore(self, x: Floats, outputs: Floats, first_row: int, head: int, heads: int) -> None:
        _restore(x, outputs, first_row, head, heads, self.root, self.change, self.source, self.numbers)


@kernel
def _level(label: float, root: bool) -> float:
    return math.copysign(math.sqrt(abs(label)), label) if root else label


@kernel
def _base(x: Floats, row: int, root: bool, change: bool, source: int, numbers: Floats) -> float:
    if not change:
        return 0.0
    if source < 0 or math.isnan(x[row, source]):
        return numbers[6]
    return max(numbers[4], min(_level(x[row, source], root), numbers[5]))


@kernel
def _learned(
    x: Floats, rows: Ints, labels: Floats, root: bool, change: bool, source: int, numbers: Floats
) -> Floats:
    learned = labels.copy()
    for step in range(len(rows)):
        if not math.isnan(labels[step]):
            value = _level(labels[step], root) - _base(x, rows[step], root, change, source, numbers)
            learned[step] = max(numbers[2], min((value - numbers[0]) / numbers[1], numbers[3]))
    return learned


@kernel
def _restore(
    x: Floats,
    outputs: Floats,
    first_row: int,
    head: int,
    heads: int,
    root: bool,
    change: bool,
    source: int,
    numbers: Floats,
) -> None:
    for row in range(first_row, len(x)):
        base = numbers[0] + _base(x, row, root, change, source, numbers)
        for h in range(head, head + heads):
            value = base + numbers[1] * max(numbers[2], min(outputs[row, h, 0], numbers[3]))
            outputs[row, h, 0] = value * abs(value) if root else value
