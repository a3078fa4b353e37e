"""The scores of predictions that have met their labels."""

import math

import numpy as np
from msgspec import Struct, field

from ensemble.arrays import Floats, Ints, kernel
from ensemble.losses import loss
from ensemble.tape import PERIOD, Tape

RECENT = 500
"""The prequential error is that of this many latest labels."""


class Scores(Struct):
    losses: Floats = field(default_factory=lambda: np.empty((0, PERIOD)))
    """(watched heads, PERIOD): the losses since the last review."""
    unreviewed: int = 0
    errors: Floats = field(default_factory=lambda: np.zeros(RECENT))
    """A ring of the served answers' squared errors, or of 1 for a wrong class and 0 for a right one."""
    scored: int = 0

    def record(
        self, outputs: Floats, tape: Tape, labelled: Ints, learning: Ints, heads: Ints, classify: bool
    ) -> None:
        """The served answer is scored at the `labelled` steps, and the `heads` at those of `learning`."""
        if len(self.losses) != len(heads):
            self.losses = np.full((len(heads), PERIOD), np.nan)
        state = self.losses, self.unreviewed, self.errors, self.scored
        self.scored = _record(state, outputs, tape.rows, tape.labels, labelled, learning, heads, classify)
        self.unreviewed += len(learning)

    def take(self) -> Floats:
        count, self.unreviewed = self.unreviewed, 0
        return self.losses[:, :count].copy()

    def error(self, classify: bool) -> float | None:
        if not self.scored:
            return None
        mean = float(self.errors[: self.scored].mean())
        return mean if classify else math.sqrt(mean)


@kernel
def _record(
    state: tuple[Floats, int, Floats, int],
    outputs: Floats,
    rows: Ints,
    labels: Floats,
    labelled: Ints,
    learning: Ints,
    heads: Ints,
    classify: bool,
) -> int:
    losses, unreviewed, errors, scored = state
    for i, step in enumerate(learning):
        for h in range(len(heads)):
            losses[h, unreviewed + i] = loss(outputs, rows[step], heads[h], labels[step], classify)
    for step in labelled:
        row, label = rows[step], labels[step]
        if not math.isnan(outputs[row, 0, 0]):
            wrong = outputs[row, 0].argmax() != label
            errors[scored % RECENT] = wrong if classify else loss(outputs, row, 0, label, False)
            scored += 1
    return scored
