"""A label delay as a duration: a labelled row is learned once a row that much later is to be predicted."""

import heapq
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from ensemble.arrays import Floats, Ints
from ensemble.batch import Ticket


class _Row(Struct, order=True, array_like=True, gc=False):
    time: float
    serial: int
    label: float
    layout: int = 0
    values: bytes = b""


class Reordered(NamedTuple):
    steps: Ints
    labels: Floats
    tickets: list[Ticket]
    """The batch's own, and then those of the rows that are let go."""
    foretold: Floats
    """For each row, the label that it came with, or NaN."""
    refused: list[tuple[int, str]]
    held: list[tuple[int, _Row]]
    """The batch's rows that are still held."""


class Embargo(Struct):
    """Rows leave in order of time, so they may come in any order, and one wild time holds up no other."""

    seconds: float
    most: int
    rows: list[_Row] = []
    """A heap."""
    layouts: dict[int, bytes] = {}
    count: int = 0

    def reorder(self, steps: Ints, labels: Floats, times: Floats, tickets: Sequence[Ticket]) -> Reordered:
        """The batch's steps with each label moved to when it would have come."""
        order: list[tuple[int, float]] = []
        held: dict[int, tuple[int, _Row]] = {}
        foretold, given, refused = np.full(len(times), np.nan), list(tickets), []
        named, moments = 0, times.tolist()
        for index, (step, label) in enumerate(zip(steps.tolist(), labels.tolist(), strict=True)):
            if step != named or named == len(moments):
                order.append((step, label))
                continue
            time, named = moments[step], named + 1
            while self.rows and self.rows[0].time <= time - self.seconds:
                row = heapq.heappop(self.rows)
                if row.serial in held:
                    order.append((held.pop(row.serial)[0], row.label))
                else:
                    given.append(self._ticket(row))
                    order.append((-len(given), row.label))
            order.append((step, math.nan))
            if label != label:
                continue
            if not math.isfinite(time):
                refused.append((index, "the row has no time, which a label delay given as a duration needs"))
            elif len(self.rows) >= self.most:
                refused.append(
                    (index, f"the label delay already holds {self.most:,} rows, which is its limit")
                )
            else:
                heapq.heappush(self.rows, row := _Row(time, self.count, label))
                held[row.serial], foretold[step], self.count = (step, row), label, self.count + 1
        new_steps, new_labels = np.array(order, np.float64).reshape(-1, 2).T.copy()
        return Reordered(new_steps.astype(np.int64), new_labels, given, foretold, refused, [*held.values()])

    def keep(self, row: _Row, ticket: Ticket) -> None:
        """Give a held row its ticket."""
        newest = max(self.layouts, default=0)
        if self.layouts.get(newest) != ticket.layout:
            newest, used = newest + 1, {row.layout for row in self.rows}
            self.layouts = {n: layout for n, layout in self.layouts.items() if n in used} | {
                newest: ticket.layout
            }
        row.layout, row.values = newest, ticket.values

    def release(self) -> tuple[list[Ticket], Floats]:
        """All the rows that it holds, and their labels."""
        rows, self.rows = sorted(self.rows), []
        return [self._ticket(row) for row in rows], np.array([row.label for row in rows])

    def _ticket(self, row: _Row) -> Ticket:
        return Ticket(self.layouts[row.layout], row.values)
