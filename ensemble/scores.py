"""The scores of predictions that have met their labels."""

import math

import numpy as np
from msgspec import Struct, field

from ensemble.arrays import Floats, Ints, kernel
from ensemble.decision import choose
from ensemble.losses import loss, losses
from ensemble.ranking import Ranking, count
from ensemble.tape import PERIOD, Tape

RECENT = 500
"""The prequential error is that of this many latest labels."""
RANKED = 4096
"""Log loss and average precision fade over this many learned labels, so they span some of a rare class."""


class Scores(Struct):
    losses: Floats = field(default_factory=lambda: np.empty((0, PERIOD)))
    """(watched heads, PERIOD): the losses since the last review."""
    unreviewed: int = 0
    errors: Floats = field(default_factory=lambda: np.zeros(RECENT))
    """A ring of the served answers' squared errors, or of 1 for a wrong class and 0 for a right one."""
    scored: int = 0
    ranking: Ranking = field(default_factory=Ranking)

    def record(self, outputs: Floats, tape: Tape, steps: Ints, heads: Ints, classify: bool) -> None:
        """Note the losses of some heads, at the steps that the model learned from."""
        if len(self.losses) != len(heads):
            self.losses = np.full((len(heads), PERIOD), np.nan)
        self.losses[:, self.unreviewed : self.unreviewed + len(steps)] = losses(
            outputs, tape.rows[steps], tape.labels[steps], heads, classify
        )
        self.unreviewed += len(steps)

    def score(self, outputs: Floats, tape: Tape, classify: bool, decision: tuple[int, float]) -> None:
        """Score the served answer at each of the tape's labels."""
        ranking = self.ranking
        if classify and len(ranking.counts) < outputs.shape[2]:
            ranking.widen(outputs.shape[2])
        state = self.errors, self.scored, ranking.counts, ranking.loss
        self.scored = _score(state, outputs, tape.rows, tape.labels, classify, *decision)

    def take(self) -> Floats:
        taken, self.unreviewed = self.unreviewed, 0
        self.ranking.fade(1 - taken / RANKED)
        return self.losses[:, :taken].copy()

    def error(self, classify: bool) -> float | None:
        if not self.scored:
            return None
        mean = float(self.errors[: self.scored].mean())
        return mean if classify else math.sqrt(mean)


@kernel
def _score(
    state: tuple[Floats, int, Floats, Floats],
    outputs: Floats,
    rows: Ints,
    labels: Floats,
    classify: bool,
    positive: int,
    threshold: float,
) -> int:
    errors, scored, counts, log_loss = state
    for row, label in zip(rows, labels):  # noqa: B905 (numba has no `strict`)
        served = outputs[row, 0]
        if math.isnan(label) or math.isnan(served[0]):
            continue
        if classify:
            count(counts, log_loss, served, int(label))
            errors[scored % RECENT] = choose(served, positive, threshold) != label
        else:
            errors[scored % RECENT] = loss(outputs, row, 0, label, False)
        scored += 1
    return scored
