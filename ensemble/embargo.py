"""A label delay as a duration: a labelled row is learned once a row that much later is to be predicted."""

import heapq
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from ensemble.arrays import Floats, Ints
from ensemble.batch import Ticket
from ensemble.event_time import UNKNOWN, EventTime

_NO_PAUSE_SECONDS = 10 * 365 * 86_400
"""No stream pauses this long."""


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
    time: EventTime = field(default_factory=EventTime)
    misled: bool = False
    """Whether a time has proved wild."""
    swept: tuple[float, int] = UNKNOWN, 0
    """The time and the count at the last look for rows with wild times."""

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
            due = self._reached(time) - self.seconds
            while self.rows and self.rows[0].time <= due:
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

    def _reached(self, time: float) -> float:
        """The first row after a pause must find the earlier labels learned, and looks just like a wild one.

        So a row's time is taken at its word, unless it is absurd or the stream has misled before.
        """
        if not math.isfinite(time):
            return math.nan
        clock = self.time
        if clock.stride:
            fell_back = clock.now <= time < clock.furthest - 4 * clock.stride - self.seconds / 2
            self.misled |= fell_back or time - clock.now > max(_NO_PAUSE_SECONDS, 100 * clock.stride)
        clock.follow(time, self.seconds, self.count)
        if not self.misled:
            return time
        if abs(clock.now - self.swept[0]) > self.seconds:
            self._sweep()
        return min(time, clock.now + clock.stride)

    def _sweep(self) -> None:
        """Let go of rows that are still in the future after a whole delay, or they would fill the embargo."""
        now, (_, count) = self.time.now, self.swept
        for row in self.rows:
            if row.serial < count and row.time > now:
                row.time = now - self.seconds
        heapq.heapify(self.rows)
        self.swept = now, min((number for _, number in self.time.ahead), default=self.count)

    def _ticket(self, row: _Row) -> Ticket:
        return Ticket(self.layouts[row.layout], row.values)
