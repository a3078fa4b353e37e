"""How late labels come, and whether that depends on the label.

Delays are counted in events with an id. That needs no clock, and is the same for a backlog as live.
"""

import numpy as np
from msgspec import Struct
from scipy.stats import rankdata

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
    longest: float = 0.0
    """The longest delay, slowly forgotten."""
    ripe_age: int = 0
    """If the delay depends on the label, the age by which nearly all rows have theirs; else 0."""

    def add(self, row: int, wait: int, seconds: float, label: float, classify: bool) -> None:
        self.rows.append(row)
        self.waits.append(wait)
        self.seconds.append(seconds)
        self.labels.append(label)
        self.count, self.longest = self.count + 1, max(wait, self.longest * (1 - 1e-6))
        if self.count % (_LEAST_LABELS if self.count < _KEPT else _KEPT // 4):
            return
        del self.rows[:-_KEPT], self.waits[:-_KEPT], self.seconds[:-_KEPT], self.labels[:-_KEPT]
        # It takes far more evidence to start than to go on, so that the verdict does not flicker.
        least = 0.03 if self.ripe_age else max(0.15, 5 / len(self.rows) ** 0.5)
        depends = self._dependence(classify) > least
        self.ripe_age = int(_MARGIN * np.quantile(self.waits, _COVERED)) + 1 if depends else 0

    @property
    def usual(self) -> float | None:
        return float(np.median(self.seconds)) if self.seconds else None

    def is_overdue(self, age: int) -> bool:
        """Whether a row of this age is all but sure to get no label."""
        return self.count >= _LEAST_LABELS and age > 2 * self.longest

    def _dependence(self, classify: bool) -> float:
        """Of two labels that come together, does the older row tend to have the greater, or a certain class?

        Comparing only neighbours keeps a trend in both the labels and the delays from passing for that.
        """
        labels, ages = np.array(self.labels), np.diff(self.rows)
        if classify:
            classes, counts = np.unique(labels, return_counts=True)
            signals = 1.0 * (labels == classes[np.argsort(-counts)[:_TESTED_CLASSES], None])
        else:
            signals = rankdata(labels)[None]
        changes, ages = np.diff(signals), ages - ages.mean()
        return float(
            (abs(changes @ ages) / (np.linalg.norm(changes, axis=1) * np.linalg.norm(ages) + 1e-9)).max()
        )
