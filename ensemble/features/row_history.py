"""Which features are worth comparing with their own past, and over how many rows."""

import numpy as np

from ensemble.arrays import Floats, Ints, kernel
from ensemble.features import timeline as line
from ensemble.features.columns import LATEST_LABEL, Column, Kind
from ensemble.features.series import Series, tamed
from ensemble.features.timeline import MAX_SPAN, Timeline

SPANS = (1, 3, 8, 24, 64, 192)
MOST_CHOSEN = 8
MOST_CHANGES = 12
EDGES = np.array([-2.0, -1.0, -0.4, 0.0, 0.4, 1.0, 2.0])
"""The bins of a deviation, in units of its mean size."""


def choose(
    timeline: Timeline, series: Series, classes: int, chosen: list[Column], had: set[Column]
) -> list[Column]:
    """Deviations that explain what a linear model of the row and the latest label leaves unexplained."""
    known = ~np.isnan(series.labels)
    if known.sum() < 32 or not timeline.tracked:
        return []
    values = tamed(timeline.cells[series.slots, line.FEATURES :])
    persistence = (values[1:] * values[:-1]).mean(axis=0)
    ordered = np.flatnonzero(persistence > max(0.2, 4 / len(values) ** 0.5))
    if not len(ordered):
        return []
    signals = series.signals(series.labels, classes)
    basis = (
        np.column_stack((values, series.signals(series.latest, classes), np.ones(len(values))))
        * known[:, None]
    )
    residuals = signals - basis @ np.linalg.solve(basis.T @ basis + np.eye(basis.shape[1]), basis.T @ signals)
    sums = np.cumsum(np.vstack((np.zeros(len(ordered)), values[:, ordered])), axis=0).T.copy()
    names = [timeline.tracked[index] for index in ordered]

    def gain(candidate: tuple[int, int], subtract: bool = False) -> float:
        feature, span = candidate
        # A column in use has an edge, so that spans do not change on noise.
        edge = 1.03 if Column(Kind.DEVIATION, names[feature], span) in had else 1.0
        return edge * _explain(sums[feature], series.first, known, span, residuals, subtract)

    spans = [span for span in SPANS if span < len(values) / 3]
    candidates = {(feature, span) for feature in range(len(names)) for span in spans}
    candidates |= {
        (names.index(c.feature), c.span) for c in had if c.kind == Kind.DEVIATION and c.feature in names
    }
    shortlist = sorted(sorted(candidates), key=gain)[-2 * MOST_CHOSEN :]
    columns = []
    for _ in range(MOST_CHOSEN):
        feature, span = max(shortlist, key=gain)
        if gain((feature, span)) < max(0.004, 30 / known.sum()) * (residuals**2).sum() + 1e-9:
            break
        for reach in (0.35, 0.2, 0.1, 0.05, 0.02):
            near = {min(MAX_SPAN, max(1, round(span * (1 + side * reach)))) for side in (-1, 0, 1)}
            span = max(((feature, other) for other in sorted(near)), key=gain)[1]
        gain((feature, span), subtract=True)
        columns.append(Column(Kind.DEVIATION, names[feature], span))
    if LATEST_LABEL in chosen and not classes:
        # How the label has changed depends on how the features have, often only jointly.
        strength = abs(signals.T @ values[:, ordered])[0]
        columns += [Column(Kind.SINCE_LABEL, names[j]) for j in np.argsort(-strength)[:MOST_CHANGES]]
    return columns


@kernel
def _explain(
    sums: Floats, first: Ints, known: np.ndarray, span: int, residuals: Floats, subtract: bool
) -> float:
    """The squared residual explained by a feature's binned deviation. `sums` is its running total."""
    count, signals = residuals.shape
    deviations, size = np.zeros(count), 1e-100
    for row in range(count):
        start = max(row - span, first[row])
        if start < row:
            deviations[row] = sums[row + 1] - sums[row] - (sums[row] - sums[start]) / (row - start)
            size += abs(deviations[row]) / count
    bins, totals, counts = (
        np.zeros(count, np.uint8),
        np.zeros((len(EDGES) + 1, signals)),
        np.ones(len(EDGES) + 1),
    )
    for edge in EDGES:
        for row in range(count):
            bins[row] += deviations[row] > edge * size + 1e-9
    for row in range(count):
        counts[bins[row]] += known[row]
        for s in range(signals):
            totals[bins[row], s] += residuals[row, s]
    if subtract:
        for row in range(count):
            for s in range(signals):
                residuals[row, s] -= known[row] * totals[bins[row], s] / counts[bins[row]]
    return ((totals**2).sum(axis=1) / counts).sum()
