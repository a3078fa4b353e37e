"""What a learner may know, and how its predictions are scored."""

from collections.abc import Callable
from typing import Any

import numpy as np

DELAYS = (0, 100)
NO_DELAY = "none"
"""Stands for a replay with no --label-delay, in which earlier labels are not features."""
SETTINGS = (*map(str, DELAYS), NO_DELAY)
UNSCORED = 200
"""The first rows are predicted and learned, but not scored."""
LEAST_PERCENT = 0.5
"""A percentage wrong below this counts as this in a ratio, where a handful of rows would else decide."""


def last_known(labels: np.ndarray, delay: int) -> np.ndarray:
    """For each row the newest label that has arrived; 0 before the first."""
    known = np.zeros(len(labels))
    known[delay + 1 :] = labels[: -delay - 1]
    return known


def in_order(predict: Callable[[int], Any], learn: Callable[[int], Any], rows: int, delay: int) -> np.ndarray:
    """Predicts row i once the rows up to i - delay - 1 are learned. No prediction counts as 0."""
    predictions = np.zeros(rows)
    for arrived, row in enumerate(range(delay + 1, rows)):
        learn(arrived)
        predictions[row] = predict(row) or 0
    return predictions


def error(predictions: np.ndarray, labels: np.ndarray, classes: bool) -> float:
    """Percent wrong, or RMSE, over the scored rows."""
    predictions, labels = predictions[UNSCORED:], labels[UNSCORED:]
    if classes:
        return 100 * float(np.mean(predictions != labels))
    return float(np.mean(np.square(predictions - labels))) ** 0.5


def ratio(ours: float, theirs: float, classes: bool) -> float:
    least = LEAST_PERCENT if classes else 0.0
    return max(ours, least) / max(theirs, least)
