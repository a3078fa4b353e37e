"""Runs and cycles of classes."""

import numpy as np

from ensemble.forms.sequence import RUNS, Sequence
from ensemble.learners.learner import Fitted, Learner, Settings, rehearse
from ensemble.sample import Sample

HEADS = 4


def fit(sample: Sample, settings: Settings) -> Fitted:
    width = sample.width
    form = Sequence(
        np.zeros((width, width)), np.zeros((RUNS + 2, 2)), np.zeros((2, width)), settings["memory"]
    )
    return Fitted(form, rehearse(form, sample, HEADS, len(sample.y)))


LEARNER = Learner(
    fit, HEADS, {"memory": (100.0, 20.0, 500.0)}, ("classification",), growth=1.0, step="labels"
)
