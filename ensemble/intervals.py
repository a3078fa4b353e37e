"""Adaptive conformal intervals: a width that follows the errors, times a factor that holds the coverage."""

import math

import numpy as np
from msgspec import Struct, field

from ensemble.arrays import Floats, Ints, kernel
from ensemble.tape import Tape

COVERAGE = 0.9
COUNT, ERROR, DISAGREEMENT, FACTOR = range(4)


class Intervals(Struct):
    state: Floats = field(default_factory=lambda: np.array([0.0, 0.0, 0.0, 2.2]))

    def run(self, outputs: Floats, notes: Floats, tape: Tape, inputs: Ints, head: int, note: int) -> None:
        """Write each new row's half-width to `notes[:, note]`, and its members' disagreement after it."""
        _run(self.state, outputs, notes, tape.rows, tape.labels, inputs, head, note)


@kernel
def _run(
    state: Floats,
    outputs: Floats,
    notes: Floats,
    rows: Ints,
    labels: Floats,
    inputs: Ints,
    head: int,
    note: int,
) -> None:
    for step in range(len(rows)):
        row, answer = rows[step], outputs[rows[step], head, 0]
        if math.isnan(answer):
            continue
        if math.isnan(labels[step]):
            disagreement = 0.0
            for source in inputs:
                if not math.isnan(outputs[row, source, 0]):
                    disagreement += abs(outputs[row, source, 0] - answer) / len(inputs)
            # Where the members disagree more than usual, the answer is less sure than usual.
            unusual = min(disagreement / state[DISAGREEMENT], 20.0) if state[DISAGREEMENT] > 0 else 1.0
            size = state[ERROR] * (0.4 + 0.6 * unusual) if state[COUNT] else 3 * disagreement
            notes[row, note], notes[row, note + 1] = state[FACTOR] * size, disagreement
            continue
        state[COUNT] += 1
        error, rate = abs(labels[step] - answer), max(0.01, 1 / state[COUNT])
        # The interval that was served is the one judged, so coverage holds however late labels come.
        missed = error > notes[row, note]
        pace = max(0.02, min(0.2, 10 / state[COUNT]))
        state[FACTOR] = max(0.01, min(state[FACTOR] * math.exp(pace * (missed - (1 - COVERAGE))), 100.0))
        for part, value in ((ERROR, error), (DISAGREEMENT, notes[row, note + 1])):
            cap = 20 * state[part] if state[part] > 0 else 1e3 * (1 + abs(answer))
            state[part] += rate * (min(value, cap) - state[part])
