"""How late labels come, and whether that depends on the label.

Delays are counted in events with an id. That needs no clock, and is the same for a backlog as live.
"""

import numpy as np
from msgspec import Struct

_KEPT = 1024
_COVERED, _MARGIN = 0.99, 1.2
"""While slow labels are still to be seen, the delays seen reach up to the oldest row's age. The margin then
keeps that row waiting."""
_TESTED_CLASSES = 8
_LEAST_LABELS = 32


class Delays(Struct):
    rows: list[int] = []
    """For each of the latest labels, when its row came."""
    waits: list[int] = []
    seconds: list[float] = []
    labels: list[float] = []
    count: int = 0
    reviewed: int = 0
    """When `ripe_age` was last set."""
    longest: float = 0.0
    """The longest delay, slowly forgotten."""
    ripe_age: int = 0
    """If the delay depends on the label, the age by which nearly all rows have theirs; else 0."""
    censored: bool = False
    """Whether the stream is so young that only the fastest labels can have come."""

    def add(self, row: int, wait: int, seconds: float, label: float, classify: bool) -> None:
        self.rows.append(row)
        self.waits.append(wait)
        self.seconds.append(seconds)
        self.labels.append(label)
        self.count += 1
        self.stretch(wait)
        if self.count < _LEAST_LABELS:
            self.censored = self._is_censored(row + wait)
        if self.count % (_LEAST_LABELS if self.count < _KEPT else _KEPT // 4):
            return
        self.censored = self._is_censored(row + wait)
        del self.rows[:-_KEPT], self.waits[:-_KEPT], self.seconds[:-_KEPT], self.labels[:-_KEPT]
        # It takes far more evidence to start than to go on, so that the verdict does not flicker.
        least = 0.03 if self.ripe_age else max(0.15, 5 / len(self.rows) ** 0.5)
        depends = self._dependence(classify) > least
        age = _MARGIN * float(np.quantile(self.waits, _COVERED))
        # It falls only slowly: each rise that followed a chance fall would stall the learning.
        fall = min(1.0, (row + wait - self.reviewed) / (self.ripe_age + 1))
        self.ripe_age = round(max(1, age, self.ripe_age + fall * (age - self.ripe_age))) if depends else 0
        self.reviewed = row + wait

    def stretch(self, wait: int) -> None:
        self.longest = max(wait, self.longest * (1 - 1e-6))

    @property
    def usual(self) -> float | None:
        return float(np.median(self.seconds)) if self.seconds else None

    def is_overdue(self, age: int) -> bool:
        """Whether a row of this age is all but sure to get no label."""
        return self.count >= _LEAST_LABELS and age > 2 * self.longest

    def _is_censored(self, clock: int) -> bool:
        """Labels took most of the stream's life, they overtake each other, and new rows outnumber them."""
        overtaking = 5 * (np.diff(self.rows) < 0).sum() > len(self.rows)
        outnumbered = clock - self.rows[0] - self.waits[0] > 2 * len(self.rows)
        return bool(overtaking and outnumbered and 2 * np.median(self.waits) > clock)

    def _dependence(self, classify: bool) -> float:
        """Of two labels that come together, does the older row tend to have the greater, or a certain class?

        Comparing only neighbours keeps a trend in both the labels and the delays from passing for that.
        """
        labels, ages = np.array(self.labels), np.diff(self.rows)
        if classify:
            classes, counts = np.unique(labels, return_counts=True)
            signals = 1.0 * (labels == classes[np.argsort(-counts)[:_TESTED_CLASSES], None])
        else:
            signals = np.searchsorted(np.sort(labels), labels)[None]
        changes, ages = np.diff(signals), ages - ages.mean()
        return float(
            (abs(changes @ ages) / (np.linalg.norm(changes, axis=1) * np.linalg.norm(ages) + 1e-9)).max()
        )
