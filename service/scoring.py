"""Scoring a large request in two halves at once. The kernels, which are most of the work, release the GIL."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from msgspec.structs import replace

from ensemble import Predictions, Snapshot
from service.join import rows_of
from streams.events import Event

_LEAST_ROWS = 256
"""Fewer are scored before a second thread would be under way."""
_SECOND_THREAD = ThreadPoolExecutor(1, "second half")


def predict_rows(snapshot: Snapshot, rows: Sequence[Event]) -> Predictions:
    if len(rows) < _LEAST_ROWS:
        return snapshot.predict(rows_of(rows))
    middle = len(rows) // 2
    later = rows_of(rows[middle:])
    other = _SECOND_THREAD.submit(snapshot.predict, later)
    first = snapshot.predict(rows_of(rows[:middle]))
    # Behind a far larger request, waiting would take longer than doing it here.
    second = snapshot.predict(later) if other.cancel() else other.result()
    return replace(first, values=np.concatenate((first.values, second.values)))
