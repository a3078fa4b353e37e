"""Generated streams for judging alarms: each stays as it is, or changes so that the error doubles."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ensemble import Rows, Task

FEATURES = 8
Floats = np.ndarray
Rng = np.random.Generator


class Case(NamedTuple):
    task: Task
    labels: Callable[[Floats, Floats, Rng], Floats]
    """From the features, and a 1 for each row after the change."""
    drifts: bool = True
    wrong: tuple[float, float] | None = None
    """The share of wrong labels before and after, if that is all that changes."""


def signal(x: Floats) -> Floats:
    return 1.5 * x[:, 0] - x[:, 1] + np.sin(2 * x[:, 2]) + 0.5 * x[:, 3] * x[:, 4]


def _noisier(draw: Callable[[Rng, int], Floats]) -> Case:
    return Case("regression", lambda x, after, rng: signal(x) + (1 + after) * draw(rng, len(x)))


def _flipped(classes: int, share: float) -> Case:
    """Clear classes, with a share of the labels wrong. The change doubles the share."""
    more = 2 * share + 0.02

    def labels(x: Floats, after: Floats, rng: Rng) -> Floats:
        true = x[:, :classes].argmax(axis=1)
        wrong = rng.random(len(x)) < np.where(after, more, share)
        return (true + wrong * rng.integers(1, classes, len(x))) % classes

    return Case("classification", labels, wrong=(share, more))


def _turned(sharpness: float, angle: float) -> Case:
    """A noisy boundary. The change turns it by the angle that doubles the old model's error."""

    def labels(x: Floats, after: Floats, rng: Rng) -> Floats:
        score = np.cos(angle * after) * x[:, 0] + np.sin(angle * after) * x[:, 5]
        return rng.random(len(x)) < expit(sharpness * score)

    return Case("classification", labels)


def _rare(bias: float) -> Case:
    return Case("classification", lambda x, _, rng: rng.random(len(x)) < expit(1.5 * x[:, 0] + bias), False)


CASES = {
    "normal noise": _noisier(lambda rng, n: rng.normal(size=n)),
    "t noise, 3 degrees": _noisier(lambda rng, n: rng.standard_t(3, n)),
    "t noise, 2 degrees": _noisier(lambda rng, n: rng.standard_t(2, n)),
    "lognormal noise": _noisier(lambda rng, n: rng.lognormal(size=n) - np.exp(0.5)),
    "a new term": Case(
        "regression", lambda x, after, rng: signal(x) + after * 1.8 * x[:, 5] + rng.normal(size=len(x))
    ),
    "2 classes, 5% wrong": _flipped(2, 0.05),
    "2 classes, 15% wrong": _flipped(2, 0.15),
    "5 classes, 20% wrong": _flipped(5, 0.2),
    "a sharp boundary turns": _turned(6, 0.54),
    "a soft boundary turns": _turned(3, 0.98),
    "4% positives": _rare(-4.1),
    "0.2% positives": _rare(-7.3),
}


def stream(case: Case, count: int, seed: int, change: int | None = None) -> tuple[Rows, Floats]:
    rng = np.random.default_rng(seed)
    x, after = rng.normal(size=(count, FEATURES)), 1.0 * (np.arange(count) >= (change or count))
    labels = case.labels(x, after, rng) * 1.0
    return Rows.from_columns({f"x{j}": x[:, j] for j in range(FEATURES)}), labels
