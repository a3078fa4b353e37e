"""A replay under a label delay in time needs its rows in order of time, or the model learns their future."""

import math
from collections.abc import Sequence

import numpy as np

from ensemble.arrays import Floats
from service.errors import UserError

_STRAGGLERS, _FEW = 0.25, 16
"""A share of a batch, and a count: a file's last batch may be so short that one row is most of it."""


class TimeOrder:
    def __init__(self, horizon: float) -> None:
        self._horizon, self._reached = horizon, -math.inf

    def check(self, times: Floats, numbers: Sequence[int]) -> None:
        """Refuse a batch in which many rows are older than labels that the model has learned."""
        if not self._horizon or len(times) < 3:
            return
        # It takes three rows in a row to reach a time, so that one wild time does not.
        steady = np.minimum.reduce([times[:-2], times[1:-1], times[2:]])
        reached = np.fmax(np.fmax.accumulate(steady), self._reached)
        self._reached, behind = reached[-1], times[2:] < reached - self._horizon
        if behind.sum() > max(_STRAGGLERS * len(behind), _FEW):
            raise UserError(
                f"row {numbers[2 + int(behind.argmax())]:,} and many more go back in time, so the model "
                "would have learned their future; sort the file by its time column"
            )
