"""The one interface of a learner."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ensemble.batch import Task
from ensemble.forms import Form
from ensemble.sample import Sample

Settings = Mapping[str, float]


class Fitted(NamedTuple):
    form: Form
    work: float
    """What the fit cost. Like every cost here it is counted, never timed; a unit is about a nanosecond."""


@dataclass(frozen=True)
class Learner:
    fit: Callable[[Sample, Settings], Fitted]
    heads: int
    space: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    """The values that each hyperparameter may take. The first is its default."""
    tasks: tuple[Task, ...] = ("regression", "classification")
    most_inputs: int = 256
    """The feature step keeps only this many of the most relevant."""
    growth: float = 0.25
    """A refit falls due when the labels since the last one reach this share of its window."""
    step: str | None = None
    """The only feature step that it can read, if there is one."""

    def settings(self, chosen: tuple[tuple[str, float], ...] = ()) -> dict[str, float]:
        return {name: float(values[0]) for name, values in self.space.items()} | dict(chosen)


def rehearse(form: Form, sample: Sample, heads: int, rows: int) -> float:
    """Show a new form the latest labels, so that its fast heads start where the stream is. Gives the cost."""
    latest = np.arange(max(0, len(sample.y) - rows), len(sample.y))
    form.run(sample.z, latest, sample.y[latest], np.empty((0, heads, sample.width)), 0)
    return form.cost * len(latest)
