"""Choosing the model's columns again as the data shows what it is like."""

import numpy as np

from ensemble.features import label_history, levels, row_history
from ensemble.features.columns import Column, Kind
from ensemble.features.series import Series, cadence
from ensemble.features.table import Features
from ensemble.history import History

LONGEST_WAIT = 8192


def is_due(learned: int, keyed: bool) -> bool:
    """At every doubling of the labels, and then at a steady interval. Many series each grow slowly."""
    wait = LONGEST_WAIT // 4 if keyed and learned < 4 * LONGEST_WAIT else LONGEST_WAIT
    return learned % wait == 0 or (learned >= 32 and learned.bit_count() == 1)


def revise(features: Features, history: History, classes: int) -> list[Column]:
    """The given columns that are still in use, and the history features that the timeline supports."""
    gone = np.isnan(history.x).all(axis=0) if history.full else np.zeros(len(features.columns), bool)
    kept = [
        c for c, unused in zip(features.columns, gone, strict=True) if c.kind <= Kind.CALENDAR and not unused
    ]
    kept += features.fixed
    if features.levels:
        kept += [c for c in levels.proportional(history) if Column(Kind.NUMBER, c.feature) in kept]
    timeline = features.timeline
    if not timeline.count:
        return kept
    if (step := cadence(timeline)) != timeline.cadence:
        timeline.set_cadence(step)
    series = Series.of(timeline, 8192, whole_keys=True)
    of_labels = label_history.choose(series.levelled() if features.levels else series, classes)
    of_rows = row_history.choose(timeline, history, classes, of_labels)
    return [*kept, *of_labels, *(column for column in of_rows if column.source in kept)]
