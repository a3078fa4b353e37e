"""Log loss and average precision in bounded memory: probabilities are counted in bins of their log odds."""

import math

import numpy as np
from msgspec import Struct, field

from ensemble.arrays import Floats, lean_kernel
from ensemble.forms.maths import pad

_LEAST = 1e-7


class Ranking(Struct):
    bins: int = 512
    counts: Floats = field(default_factory=lambda: np.zeros((0, 2, 0)))
    """(classes, 2, bins): how often a class had each probability, when it was wrong and when right."""
    loss: Floats = field(default_factory=lambda: np.zeros(1))

    def widen(self, classes: int) -> None:
        self.counts = pad(pad(self.counts, 2, self.bins), 0, classes)

    def add(self, chances: Floats, labels: Floats) -> None:
        """chances (rows, classes)"""
        self.widen(chances.shape[1])
        _count_all(self.counts, self.loss, chances, labels)

    def fade(self, factor: float) -> None:
        self.counts *= factor
        self.loss *= factor

    def frequencies(self) -> Floats:
        return self.counts[:, 1].sum(axis=1)

    def log_loss(self) -> float | None:
        total = self.frequencies().sum()
        return float(self.loss[0] / total) if total else None

    def average_precision(self, positive: int | None) -> float | None:
        """That of one class or, with None, the mean over the classes that have come."""
        counts = self.counts[slice(None) if positive is None else slice(positive, positive + 1), :, ::-1]
        counts = counts[counts[:, 1].any(axis=1)]
        hits, above = counts[:, 1], counts.cumsum(axis=2)
        precisions = above[:, 1] / np.maximum(above.sum(axis=1), 1e-300)
        return float(((hits * precisions).sum(axis=1) / hits.sum(axis=1)).mean()) if len(counts) else None


@lean_kernel
def count(counts: Floats, loss: Floats, chances: Floats, label: int) -> None:
    reach = -math.log(_LEAST)
    for k in range(len(chances)):
        odds = math.log((chances[k] + _LEAST) / (max(0.0, 1 - chances[k]) + _LEAST))
        place = int((odds + reach) / (2 * reach) * counts.shape[2])
        counts[k, int(k == label), max(0, min(place, counts.shape[2] - 1))] += 1
    loss[0] -= math.log(max(chances[label], _LEAST))


@lean_kernel
def _count_all(counts: Floats, loss: Floats, chances: Floats, labels: Floats) -> None:
    for row in range(len(labels)):
        count(counts, loss, chances[row], int(labels[row]))
