"""Generated payments, of which 0.2% are fraud. Only fraud is reported, hours to days later."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

START = 1_767_225_600
DAY = 86_400
LONGEST_REPORT = 3 * DAY
SCORES = "linear", "categories", "thresholds", "interactions"
"""The shapes that the true log odds can have."""


class Payments:
    def __init__(self, score: str, count: int, days: float, seed: int = 0, share: float = 0.002) -> None:
        rng = np.random.default_rng(seed)
        x, merchant, risk = rng.normal(size=(8, count)), rng.integers(0, 20, count), rng.normal(size=20)
        odds = {
            "linear": 1.6 * x[0] - 1.1 * x[1] + 0.6 * x[2],
            "categories": 1.4 * x[0] - 0.9 * x[1] + risk[merchant],
            "thresholds": 3 * (x[0] > 1.5) + 2 * (x[1] < -1) + 1.5 * (merchant < 3) + 0.7 * x[2],
            "interactions": 1.2 * x[0] + x[1] * x[2] + 2 * ((x[3] > 0.5) & (merchant < 5)),
        }[score]
        self.chances = expit(odds + brentq(lambda shift: expit(odds + shift).mean() - share, -40, 10))
        self.fraud = (rng.random(count) < self.chances).astype(int)
        self.features = {f"x{n}": column.round(4) for n, column in enumerate(x)}
        self.features["merchant"] = np.char.add("m", merchant.astype(str))
        self.times = START + np.sort(rng.uniform(0, days * DAY, count)).round(3)
        self.reported = self.times + np.exp(rng.uniform(np.log(7_200), np.log(LONGEST_REPORT), count))

    def events(self) -> Iterator[tuple[float, dict[str, Any]]]:
        """Each payment and each report of fraud, with its time, in order. An id is a payment's number."""
        count, frauds = len(self.times), np.flatnonzero(self.fraud)
        times = np.concatenate((self.times, self.reported[frauds]))
        columns = {name: values.tolist() for name, values in (self.features | {"time": self.times}).items()}
        for n in np.argsort(times, kind="stable").tolist():
            if n < count:
                event = {"id": str(n), "features": {name: values[n] for name, values in columns.items()}}
            else:
                event = {"id": str(frauds[n - count]), "label": 1}
            yield float(times[n]), event
