"""Drift detectors from frouros and river, each set up for the signal that `watch.py` feeds them.

That signal lies between 0 and 1, is near 0.2 while the loss is steady, and rises with the loss.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from frouros.detectors import concept_drift as frouros
from river import drift as river


@dataclass(frozen=True)
class Detector:
    build: Callable[[], Callable[[float], bool]]
    """Makes a fresh detector: a function that takes the next value and says whether to alarm."""
    block: int = 32
    """It is fed once for this many labels."""
    binary: bool = False
    """Whether it takes only 0 and 1. It then gets a sample from each block in place of the mean."""
    cost: float = 3000
    """For each value fed."""


def _frouros(name: str, **config: Any) -> Callable[[], Callable[[float], bool]]:
    def build() -> Callable[[float], bool]:
        detector = getattr(frouros, name)(config=getattr(frouros, f"{name}Config")(**config))

        def update(value: float) -> bool:
            detector.update(value=value)
            return bool(detector.drift)

        return update

    return build


def _river(name: str, **config: Any) -> Callable[[], Callable[[float], bool]]:
    def build() -> Callable[[float], bool]:
        detector = getattr(river, name)(**config)

        def update(value: float) -> bool:
            detector.update(value)
            return bool(detector.drift_detected)

        return update

    return build


CUSUM = Detector(_frouros("CUSUM", delta=0.1, lambda_=0.5, min_num_instances=4))
PAGE_HINKLEY = Detector(
    _frouros("PageHinkley", delta=0.05, lambda_=0.75, alpha=0.86, min_num_instances=3), block=64
)
ADWIN = Detector(_river("ADWIN", delta=0.05, clock=1), block=16, cost=300)
DDM = Detector(_frouros("DDM", drift_level=4.0, min_num_instances=60), block=4, binary=True, cost=5000)
