"""A small neural network that keeps training, on each label and on a few drawn from its memory."""

import math

import numpy as np
from msgspec import Struct

from ensemble.arrays import Floats, Ints, Singles, kernel
from ensemble.forms.maths import draw, pad, softmax

HIDDEN = 32
"""The units in each of the two hidden layers. A constant lets the compiler unroll the loops."""
BATCH = 16
LIVE, AVERAGE, GRADIENT, MOMENTUM, SQUARES = range(5)
SEEN, STORED, RANDOM = range(3)


class Dense(Struct, tag=True):
    """Its heads are the running average of the weights, and the weights themselves."""

    classify: bool
    identities: Ints
    """What each input means, so that a refit can carry its weights over."""
    layers: Singles
    """(5, inputs + 1 + HIDDEN + 1 + width, HIDDEN), for LIVE to SQUARES. The rows are each input's
    weights, a bias, each first-layer unit's weights, a bias, and each output's weights. The last unit
    of the second layer is held at 1, to give the outputs a bias."""
    points: Singles
    """(capacity, inputs), a ring."""
    labels: Floats
    counters: Ints
    rate: float
    replays: int

    @property
    def cost(self) -> float:
        return 100 + self.layers[0].size * (0.25 + 0.16 * (1 + self.replays))

    def run(self, z: Singles, rows: Ints, labels: Floats, outputs: Floats, head: int) -> None:
        memory = self.points, self.labels, self.counters
        _run(self.classify, self.layers, memory, self.rate, self.replays, z, rows, labels, outputs, head)

    def train(self, steps: int) -> None:
        _train(self.classify, self.layers, (self.points, self.labels, self.counters), self.rate, steps)

    def widen(self, width: int) -> None:
        known = self.layers.shape[1]
        self.layers = pad(self.layers, 1, len(self.identities) + HIDDEN + 2 + width)
        self.layers[:GRADIENT, known:, -1] = -1


@kernel
def _forward(classify: bool, weights: Singles, point: Singles, units: Singles, scores: Singles) -> None:
    """units (4, HIDDEN): the two layers' activations, then room for their errors."""
    inputs = len(point)
    for u in range(HIDDEN):
        units[0, u], units[1, u] = weights[inputs, u], weights[inputs + 1 + HIDDEN, u]
    for j in range(inputs):
        for u in range(HIDDEN):
            units[0, u] += point[j] * weights[j, u]
    for u in range(HIDDEN):
        units[0, u] = max(units[0, u], np.float32(0.1) * units[0, u])
    for j in range(HIDDEN):
        active = units[0, j]
        for u in range(HIDDEN):
            units[1, u] += active * weights[inputs + 1 + j, u]
    for u in range(HIDDEN):
        units[1, u] = max(units[1, u], np.float32(0.1) * units[1, u])
    units[1, HIDDEN - 1] = 1
    for k in range(len(scores)):
        total = np.float32(0)
        for u in range(HIDDEN):
            total += units[1, u] * weights[inputs + HIDDEN + 2 + k, u]
        scores[k] = total
    if classify:
        softmax(scores)


@kernel
def _learn(
    classify: bool,
    layers: Singles,
    counters: Ints,
    rate: float,
    point: Singles,
    label: float,
    units: Singles,
    scores: Singles,
) -> None:
    weights, gradient, inputs = layers[LIVE], layers[GRADIENT], len(point)
    _forward(classify, weights, point, units, scores)
    if classify:
        scores[int(label)] -= 1
    else:
        scores[0] = max(-2.0, min(scores[0] - label, 2.0))
    units[3] = 0
    for k in range(len(scores)):
        error, at = scores[k], inputs + HIDDEN + 2 + k
        for u in range(HIDDEN):
            units[3, u] += error * weights[at, u]
            gradient[at, u] += error * units[1, u]
    units[3, HIDDEN - 1] = 0
    for u in range(HIDDEN):
        units[3, u] *= np.float32(1) if units[1, u] > 0 else np.float32(0.1)
        gradient[inputs + 1 + HIDDEN, u] += units[3, u]
    for j in range(HIDDEN):
        total, active = np.float32(0), units[0, j]
        for u in range(HIDDEN):
            total += units[3, u] * weights[inputs + 1 + j, u]
            gradient[inputs + 1 + j, u] += active * units[3, u]
        units[2, j] = total if active > 0 else np.float32(0.1) * total
    for u in range(HIDDEN):
        gradient[inputs, u] += units[2, u]
    for j in range(inputs):
        for u in range(HIDDEN):
            gradient[j, u] += point[j] * units[2, u]
    counters[SEEN] += 1
    if counters[SEEN] % BATCH == 0:
        _adam(layers.reshape(5, -1), counters[SEEN] // BATCH, rate)


@kernel
def _adam(layers: Singles, updates: int, rate: float) -> None:
    live, average, gradient = layers[LIVE], layers[AVERAGE], layers[GRADIENT]
    momentum, squares = layers[MOMENTUM], layers[SQUARES]
    step, keep = np.float32(rate), np.float32(1 - 0.03 * rate)
    fade, pull = np.float32(max(0.003, 1 / updates)), np.float32(max(0.01, min(1.0, 5 / updates)))
    for i in range(len(live)):
        # The small constants keep idle weights' moments from decaying into slow subnormal numbers.
        momentum[i] += np.float32(0.2) * (gradient[i] + np.float32(1e-12) - momentum[i])
        squares[i] += fade * (gradient[i] * gradient[i] + np.float32(1e-4) - squares[i])
        live[i] = keep * live[i] - step * momentum[i] / np.sqrt(squares[i])
        average[i] += pull * (live[i] - average[i])
        gradient[i] = 0


@kernel
def _train(
    classify: bool, layers: Singles, memory: tuple[Singles, Floats, Ints], rate: float, steps: int
) -> None:
    points, answers, counters = memory
    units = np.empty((4, HIDDEN), np.float32)
    scores = np.empty(layers.shape[1] - points.shape[1] - HIDDEN - 2, np.float32)
    for _ in range(steps):
        slot = draw(counters[RANDOM:], min(counters[STORED], len(answers)))
        _learn(classify, layers, counters, rate, points[slot], answers[slot], units, scores)


@kernel
def _run(
    classify: bool,
    layers: Singles,
    memory: tuple[Singles, Floats, Ints],
    rate: float,
    replays: int,
    z: Singles,
    rows: Ints,
    labels: Floats,
    outputs: Floats,
    head: int,
) -> None:
    points, answers, counters = memory
    units, scores = np.empty((4, HIDDEN), np.float32), np.empty(outputs.shape[2], np.float32)
    for step in range(len(rows)):
        row, label = rows[step], labels[step]
        if math.isnan(label):
            for h in range(2):
                _forward(classify, layers[AVERAGE - h], z[row], units, scores)
                for k in range(len(scores)):
                    outputs[row, head + h, k] = scores[k]
            continue
        slot = counters[STORED] % len(answers)
        for j in range(z.shape[1]):
            points[slot, j] = z[row, j]
        answers[slot] = label
        counters[STORED] += 1
        for replay in range(replays + 1):
            _learn(classify, layers, counters, rate, points[slot], answers[slot], units, scores)
            # Every other draw is from the latest labels, so that a new concept soon outweighs the old.
            depth = min(counters[STORED], len(answers) if replay % 2 == 0 else 1 + len(answers) // 16)
            slot = (counters[STORED] - 1 - draw(counters[RANDOM:], depth)) % len(answers)
