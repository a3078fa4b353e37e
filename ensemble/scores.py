"""The scores of predictions that have met their labels."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct, field, structs

from ensemble.arrays import Floats, Ints, kernel
from ensemble.decision import choose
from ensemble.forms.maths import pad
from ensemble.losses import loss, write_losses
from ensemble.ranking import Ranking, count
from ensemble.tape import PERIOD, Tape

RECENT = 500
"""The prequential error is that of this many latest labels."""
RANKED = 4096
"""Log loss and average precision fade over this many learned labels, so they span some of a rare class."""
BASELINE_MEMORY = 256
COUNT, ERROR, BASELINE, LOSS = range(4)


class Reading(Struct, frozen=True):
    """How the served answers did on some labels. Errors are RMSEs, or shares of wrong classes."""

    learned: int
    sampled: int
    """The counts of all labels, and of the history's, at its end."""
    time: float | None = None
    count: int = 0
    error: float | None = None
    baseline: float | None = None
    """The error of the recent mean, or of the recently commonest class."""
    loss: float = 0.0
    """The mean squared error or log loss."""
    power: int = 1
    """Errors add up when raised to this."""


def pooled(readings: Sequence[Reading]) -> Reading:
    """Consecutive readings as one."""
    count = sum(reading.count for reading in readings)
    if not count:
        return readings[-1] if readings else Reading(0, 0)

    def mean(name: str, power: int) -> float:
        return (sum(r.count * getattr(r, name) ** power for r in readings if r.count) / count) ** (1 / power)

    last = readings[-1]
    error, baseline = mean("error", last.power), mean("baseline", last.power)
    return structs.replace(last, count=count, error=error, baseline=baseline, loss=mean("loss", 1))


class Scores(Struct):
    losses: Floats = field(default_factory=lambda: np.empty((0, PERIOD)))
    """(watched heads, PERIOD): the losses since the last review."""
    unreviewed: int = 0
    errors: Floats = field(default_factory=lambda: np.zeros((2, RECENT)))
    """Rings for the served answers and the baseline: squared errors, or 1 for each wrong class."""
    sums: Floats = field(default_factory=lambda: np.zeros(4))
    """COUNT to LOSS, since the last reading."""
    usual: Floats = field(default_factory=lambda: np.zeros(1))
    """The baseline: the recent mean of the labels, or each class's recent share."""
    scored: int = 0
    ranking: Ranking = field(default_factory=Ranking)

    def record(self, outputs: Floats, rows: Ints, labels: Floats, heads: Ints, classify: bool) -> None:
        """Note the losses of some heads, on the rows that the model learned from."""
        if len(self.losses) != len(heads):
            self.losses = np.full((len(heads), PERIOD), np.nan)
        write_losses(outputs, rows, labels, heads, classify, self.losses, self.unreviewed)
        self.unreviewed += len(rows)

    def score(self, outputs: Floats, tape: Tape, classify: bool, decision: tuple[int, float]) -> None:
        """Score the served answer at each of the tape's labels."""
        ranking = self.ranking
        if classify and len(ranking.counts) < outputs.shape[2]:
            ranking.widen(outputs.shape[2])
            self.usual = pad(self.usual, 0, outputs.shape[2])
        state = self.errors, self.scored, self.sums, self.usual, ranking.counts, ranking.loss
        self.scored = _score(state, outputs, tape.rows, tape.labels, classify, *decision)

    def take(self) -> Floats:
        taken, self.unreviewed = self.unreviewed, 0
        self.ranking.fade(1 - taken / RANKED)
        return self.losses[:, :taken].copy()

    def reading(self, learned: int, sampled: int, time: float | None, classify: bool) -> Reading:
        """Of the labels since the last one."""
        (number, *sums), power = self.sums.tolist(), 1 if classify else 2
        self.sums[:] = 0
        if not number:
            return Reading(learned, sampled, time, power=power)
        error, baseline, mean_loss = (total / number for total in sums)
        return Reading(
            learned,
            sampled,
            time,
            int(number),
            error ** (1 / power),
            baseline ** (1 / power),
            mean_loss,
            power,
        )

    def recent(self, classify: bool) -> list[float | None]:
        """The prequential error, and the baseline's."""
        if not self.scored:
            return [None, None]
        return (self.errors[:, : self.scored].mean(axis=1) ** (1 if classify else 0.5)).tolist()


@kernel
def _score(
    state: tuple[Floats, int, Floats, Floats, Floats, Floats],
    outputs: Floats,
    rows: Ints,
    labels: Floats,
    classify: bool,
    positive: int,
    threshold: float,
) -> int:
    errors, scored, sums, usual, counts, log_loss = state
    for row, label in zip(rows, labels):  # noqa: B905 (numba has no `strict`)
        served = outputs[row, 0]
        if math.isnan(label) or math.isnan(served[0]):
            continue
        pace, miss = 1 / min(scored + 1, BASELINE_MEMORY), loss(outputs, row, 0, label, classify)
        if classify:
            count(counts, log_loss, served, int(label))
            error, plain = (
                1.0 * (choose(served, positive, threshold) != label),
                1.0 * (usual.argmax() != label),
            )
            usual *= 1 - pace
            usual[int(label)] += pace
        else:
            error, plain = miss, (label - usual[0]) ** 2 if scored else miss
            reach = 30 * math.sqrt(errors[1, (scored - 1) % RECENT] + usual[0] ** 2) if scored > 1 else 0.0
            # A wild label would leave the mean useless for thousands more.
            usual[0] += pace * (max(-reach, min(label - usual[0], reach)) if reach else label - usual[0])
        errors[0, scored % RECENT], errors[1, scored % RECENT], scored = error, plain, scored + 1
        for part, value in ((COUNT, 1.0), (ERROR, error), (BASELINE, plain), (LOSS, miss)):
            sums[part] += value
    return scored
