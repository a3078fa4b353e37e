"""A challenger's trial: its losses against the running ensemble's, on events that came after its search."""

import math

import numpy as np
from msgspec import Struct

from ensemble.arrays import Floats

SETTLING = 64
"""The challenger's blend learns its weights on this many labels before any count."""
SHORTEST, LONGEST = 320, 1280
BLOCK = 32
"""Neighbouring losses are alike, so the test takes the sums of blocks as its samples."""
MARGIN = 0.002


class Trial(Struct):
    seen: int = 0
    running: list[float] = []
    challenger: list[float] = []

    def verdict(self, running: Floats, challenger: Floats) -> bool | None:
        """Take both losses for some more labels. True to promote, False to drop, None to go on."""
        both = ~np.isnan(running + challenger)
        skipped = max(0, SETTLING - self.seen)
        self.seen += int(both.sum())
        self.running += running[both][skipped:].tolist()
        self.challenger += challenger[both][skipped:].tolist()
        count = len(self.running) // BLOCK * BLOCK
        if count < SHORTEST:
            return None
        gains = (
            (np.array(self.running[:count]) * (1 - MARGIN) - self.challenger[:count])
            .reshape(-1, BLOCK)
            .sum(1)
        )
        score = gains.mean() / (gains.std(ddof=1) / math.sqrt(len(gains)) + 1e-300)
        # The trial is looked at many times, so an early verdict needs stronger evidence than the last.
        if count >= LONGEST:
            return bool(score > 0.8)
        return True if score > 2.0 else False if score < -1.5 else None

    @property
    def progress(self) -> float:
        return min(1.0, self.seen / (SETTLING + LONGEST))

    @property
    def ratio(self) -> float:
        """The challenger's loss over the running ensemble's."""
        return sum(self.challenger) / (sum(self.running) or 1.0)
