"""Table 1's six distributions, with parameters that keep them within a few units of each other."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Distribution = Callable[[np.random.Generator, int], NDArray]
"""Draws so many values."""

_BENFORD = np.log10(1 + 1 / np.arange(1, 10))
FAMILIES: dict[str, Callable[[float, float], Distribution]] = {
    "normal": lambda a, b: lambda rng, size: rng.normal(1 + 3 * a, 1 + 1.5 * b, size),
    "exponential": lambda a, b: lambda rng, size: rng.exponential(1 + 2 * a, size),
    "binomial": lambda a, b: lambda rng, size: rng.binomial(5 + int(6 * a), 0.25 + 0.35 * b, size),
    "geometric": lambda a, b: lambda rng, size: rng.geometric(0.3 + 0.3 * a, size),
    "benford": lambda a, b: lambda rng, size: 1 + rng.choice(9, size, p=_BENFORD),
    "uniform": lambda a, b: lambda rng, size: rng.uniform(2 * a - 1, 4 + 4 * b, size),
}
"""Each takes two numbers between 0 and 1, which place its parameters in their ranges."""


def random_distribution(rng: np.random.Generator) -> Distribution:
    return FAMILIES[rng.choice(list(FAMILIES))](rng.random(), rng.random())
