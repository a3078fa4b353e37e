"""Whether the answers' loss has risen beyond doubt, and by enough to matter: the test behind a global alarm.

A library's detector has one threshold for every kind of loss. This test is a likelihood ratio between the
recent losses' own distribution and a tilted copy of it, so a false alarm is as rare under heavy tails or
rare classes as under normal noise.
"""

import math
from collections.abc import Callable

import numpy as np
from msgspec import Struct, field

from ensemble.arrays import Floats, kernel
from ensemble.inputs import DAY
from ensemble.watch import rests_on_few

MEMORY, LATEST = 3072, 384
"""The latest losses are tested against the rest of those kept."""
LEAST = 512
"""With fewer losses than this since the last alarm, the aggregator's detector decides alone."""
TILT = 0.3
NEEDED, MOST_ADDED, QUIET = 10.5, 13.0, 20_000
"""The log likelihood ratio that an alarm needs. It grows with the quiet labels, so that a busy service has
no more false alarms than a slow one."""
SECONDED = 0.75
"""The share of that which is enough when the aggregator's detector has fired too."""
WORTHY = 1.25
BLOCK, BLOCKS = 512, 1024
FAMILIAR = 0.1
"""A rise to a level at which the loss has spent this share of its time is part of a cycle."""
SAME_HOUR, DAYS = 7200.0, 3
"""So is one that begins at about the same time of day as a like one, up to this many days before."""


class Evidence(Struct):
    recent: Floats = field(default_factory=lambda: np.zeros(0))
    """The losses since the last alarm, oldest first."""
    count: int = 0
    quiet: int = 0
    levels: list[float] = []
    """The mean loss of earlier blocks, but for the first after an alarm. More are skipped as it fills."""
    rises: list[tuple[float, float]] = []
    """The time at which each of the last days' rises began, and the loss that it reached."""
    excused: tuple[int, float] = (0, 0.0)
    """Up to which count, and which loss, the day's usual rise goes on."""
    suspicious: bool = False
    """Whether the next look should come soon."""

    def judge(
        self,
        losses: Floats,
        floor: float,
        proposed: int,
        time_at: Callable[[int], float | None] = lambda _: None,
    ) -> int:
        """Take some losses, and the age of any change that the detector found. Gives an alarm's age, or 0.

        `time_at` gives the event time at an age, if there is one.
        """
        losses, blocks = losses[np.isfinite(losses)], self.count // BLOCK
        self.recent = np.concatenate((self.recent, losses))[-MEMORY:]
        self.count, self.quiet = self.count + len(losses), self.quiet + len(losses)
        age = proposed if self.count < LEAST else self._weigh(floor, proposed, self.count // BLOCK > blocks)
        if not age or self._daily(time_at(age), float(self.recent[-age:].mean())):
            return 0
        self.forget()
        self.quiet //= 4
        return age

    def bears_out(self, age: int, floor: float) -> bool:
        """Whether a change that was found elsewhere has cost the answers enough to matter."""
        if not age or self.count < LEAST + age or self.count < self.excused[0]:
            return False
        return bool(self.recent[-age:].mean() >= WORTHY * max(self.recent[:-age].mean(), floor))

    def forget(self) -> None:
        self.recent, self.count, self.suspicious, self.excused = self.recent[:0], 0, False, (0, 0.0)

    def _daily(self, time: float | None, level: float) -> bool:
        """Note a rise. True if it comes every day, as a rush hour's does."""
        if time is None:
            return False
        if self.count < self.excused[0] and level < self.excused[1]:
            return True
        rises = [rise for rise in self.rises if 0 <= time - rise[0] < DAYS * DAY + SAME_HOUR]
        alike = [
            reached
            for began, reached in rises
            if time - began > DAY / 2 and (time - began + SAME_HOUR) % DAY < 2 * SAME_HOUR
        ]
        self.rises = [*rises[-31:], (time, level)]
        self.excused = self.count + 2 * LATEST, 2 * max(alike, default=0.0)
        return level < self.excused[1]

    def _weigh(self, floor: float, proposed: int, block_ended: bool) -> int:
        score, age, before, after, level = _scan(self.recent, min(LATEST, len(self.recent) // 2), floor)
        stride = 1 + len(self.levels) // 256
        if block_ended and self.count >= 2 * BLOCK and self.count // BLOCK % stride == 0:
            self.levels = [*self.levels[1 - BLOCKS :], level]
        needed = NEEDED + min(3 * math.log1p(self.quiet / QUIET), MOST_ADDED)
        self.suspicious = score > needed / 3
        if score < needed * (SECONDED if proposed else 1) or after < WORTHY * max(before, floor):
            return 0
        # On a slope, such as a day's, the latest losses are not far above those just before them.
        if after < WORTHY * np.minimum(self.recent[-age - BLOCK : -age], 20 * before).mean():
            return 0
        if rests_on_few(self.recent[-age:], before, floor):
            return 0
        levels = np.array(self.levels[:-2])
        alike = (levels > max(after / 1.5, 1.3 * before)) & (levels < 1.5 * after)
        return 0 if alike.sum() > max(2, FAMILIAR * len(levels)) else age


@kernel
def _scan(losses: Floats, latest: int, floor: float) -> tuple[float, int, float, float, float]:
    """The score and age of the likeliest rise, the mean loss before and after it, and the last block's."""
    older = (len(losses) - latest) // 32 * 32
    losses = losses[-older - latest :]
    usual = max(float(np.median(losses[:older].reshape(-1, 32).sum(axis=1))) / 32, floor)
    bounded = np.minimum(losses, 20 * usual)
    signal = np.log1p(bounded / (2 * usual))
    signal = np.minimum((signal - signal[:older].mean()) / max(signal[:older].std(), 0.05), 5.0)
    # Neighbouring losses that are alike are less evidence than their number suggests.
    alike = max(1.0, signal[:older].reshape(-1, 32).sum(axis=1).var() / 32 / 1.3)
    cost, total, best, age = math.log(np.exp(TILT * signal[:older]).mean()), 0.0, 0.0, 1
    for back in range(1, latest + 1):
        total += TILT * signal[-back] - cost
        if total > best:
            best, age = total, back
    score = best / alike / (0.87 + latest / older)  # a short past is itself uncertain
    return score, age, bounded[:older].mean(), bounded[-age:].mean(), bounded[-BLOCK:].mean()
