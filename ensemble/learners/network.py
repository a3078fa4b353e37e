"""A small neural network. A refit keeps what the network knows of the inputs that are still there."""

import numpy as np

from ensemble.forms.dense import GRADIENT, HIDDEN, LIVE, SEEN, SQUARES, Dense
from ensemble.learners.learner import Fitted, Learner, Settings
from ensemble.sample import Sample


def fit(sample: Sample, settings: Settings) -> Fitted:
    inputs, previous = sample.z.shape[1], sample.previous
    layers = np.zeros((5, inputs + HIDDEN + 2 + sample.width, HIDDEN), np.float32)
    counters = np.array([0, len(sample.y), sample.seed()])
    if isinstance(previous, Dense):
        _, mine, theirs = np.intersect1d(sample.identities, previous.identities, return_indices=True)
        layers[SQUARES] = previous.layers[SQUARES].mean()
        layers[:, mine] = previous.layers[:, theirs]
        layers[:, inputs:] = previous.layers[:, len(previous.identities) :]
        counters[SEEN] = previous.counters[SEEN]
        steps = min(4 * len(sample.y), 2000)
    else:
        layers[LIVE, :inputs] = sample.rng.normal(0, (0.5 / inputs) ** 0.5, (inputs, HIDDEN))
        layers[LIVE, inputs] = sample.rng.normal(0, 0.3, HIDDEN)
        layers[LIVE, inputs + 1 : inputs + 1 + HIDDEN] = sample.rng.normal(0, HIDDEN**-0.5, (HIDDEN, HIDDEN))
        layers[LIVE, -sample.width :] = sample.rng.normal(0, 0.1, (sample.width, HIDDEN))
        layers[:GRADIENT] = layers[LIVE]
        steps = min(12 * len(sample.y), 40_000)
    points, labels = np.zeros((sample.span, inputs), np.float32), np.zeros(sample.span)
    points[: len(sample.y)], labels[: len(sample.y)] = sample.z, sample.y
    rate, replays = settings["rate"], int(settings["replays"])
    form = Dense(bool(sample.classes), sample.identities, layers, points, labels, counters, rate, replays)
    form.train(steps)
    return Fitted(form, 0.17 * steps * layers[0].size)


LEARNER = Learner(fit, 2, {"rate": (0.004, 0.001, 0.01), "replays": (3, 1, 7)}, most_inputs=96, growth=1.0)
