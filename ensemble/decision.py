"""From probabilities to a class: the likeliest, or a positive class from a threshold on."""

import numpy as np

from ensemble.arrays import Floats, Ints, kernel, lean_kernel

NO_THRESHOLD = -1, 0.0


@lean_kernel
def choose(chances: Floats, positive: int, threshold: float) -> int:
    if positive >= 0 and chances[positive] >= threshold:
        return positive
    best = -1
    for k in range(len(chances)):
        if k != positive and (best < 0 or chances[k] > chances[best]):
            best = k
    return max(best, 0)


@kernel
def choose_all(chances: Floats, positive: int, threshold: float) -> Ints:
    chosen = np.empty(len(chances), np.int64)
    for row in range(len(chances)):
        chosen[row] = choose(chances[row], positive, threshold)
    return chosen
