"""The model's columns, and the filling of them for a batch of rows."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from msgspec import Struct, field

from ensemble.arrays import Floats, Ints, kernel
from ensemble.features import timeline as line
from ensemble.features.calendar import CALENDAR, calendar_part
from ensemble.features.columns import Column, Kind
from ensemble.features.timeline import Timeline
from ensemble.rows import LARGEST, Field, Rows, code, folded
from ensemble.tape import Tape

MAX_FEATURES = 1000
FREELY = 64
"""With this many features, a further name must come twice to get a column: it may be unique to its event."""
SIGHTINGS = 1 << 11

# How a new row meets the timeline.
APART = -1
"""It arrived labelled, with no moment of prediction: it gets no history and leaves none."""
PEEK = -2
"""It is only being asked about: it gets history and leaves none."""
JOIN = -3
"""It gets history and becomes history, and its number replaces this mark."""


@dataclass
class _Plan:
    fields: dict[Field, int]
    calendar: Ints
    """(parts, 2): a column and its part."""
    tracked: Ints
    """The column of each feature that the timeline tracks."""
    recipes: Ints
    latest_targets: tuple[tuple[Field, ...] | None, Ints] = None, np.empty(0, np.int64)


class Features(Struct, dict=True):
    columns: tuple[Column, ...]
    timeline: Timeline
    sightings: Ints = field(default_factory=lambda: np.zeros(SIGHTINGS, np.int64))
    """The marks of the latest fields that had no column, each at its own remainder."""

    def set_columns(self, columns: Iterable[Column]) -> None:
        self.columns = tuple(sorted(set(columns), key=lambda c: (c.kind, folded(c.feature), c)))
        self.timeline.track([column for column in self.columns if column.given])
        self.__dict__.clear()

    @cached_property
    def _plan(self) -> _Plan:
        indexed = list(enumerate(self.columns))
        fields = {(c.feature, c.kind == Kind.CATEGORY): index for index, c in indexed if c.given}
        places, tracked = {c: index for index, c in indexed}, self.timeline.tracked
        recipes = [
            (index, c.kind, c.span, places[c.source], line.FEATURES + tracked.index(c.source))
            if c.source
            else (index, c.kind, c.span, 0, 0)
            for index, c in indexed
            if c.historical
        ]
        return _Plan(
            fields,
            np.array([(i, c.span) for i, c in indexed if c.kind == Kind.CALENDAR], np.int64).reshape(-1, 2),
            np.array([places[column] for column in tracked], np.int64),
            np.array(recipes, np.int64).reshape(-1, 5),
        )

    def targets(self, rows: Rows) -> Ints:
        """The column for each of the rows' fields or, if it has none, a negative mark made from its name."""
        seen, targets = self._plan.latest_targets
        if seen != rows.fields:
            places = self._plan.fields
            targets = np.array([places[f] if f in places else _mark(*f) for f in rows.fields], np.int64)
            self._plan.latest_targets = rows.fields, targets
        return targets

    def first_novel(self, rows: Rows, targets: Ints, first: int, last: int) -> int:
        """The first of these rows with a value that has no column and could get one; else `last`."""
        cells, timed = (rows.starts, rows.places, rows.values, rows.times), len(self._plan.calendar) > 0
        return _first_novel(cells, targets, first, last, len(self._plan.fields), timed, self.sightings)

    def novel_columns(self, rows: Rows, row: int) -> list[Column]:
        cells = slice(rows.starts[row], rows.starts[row + 1])
        present = {rows.fields[place] for place in rows.places[cells][np.isfinite(rows.values[cells])]}
        novel = sorted(present - self._plan.fields.keys())[: MAX_FEATURES - len(self._plan.fields)]
        columns = [Column(Kind.CATEGORY if text else Kind.NUMBER, name) for name, text in novel]
        return [*columns, *CALENDAR] if math.isfinite(rows.times[row]) else columns

    def fill(self, rows: Rows, targets: Ints, first: int, tape: Tape, x: Floats, numbers: Ints) -> None:
        """Fill `x` for the tape's new rows, those from `first` on, and tell the timeline its labels."""
        plan, timeline = self._plan, self.timeline
        timeline.count = _fill(
            (rows.starts, rows.places, rows.values, rows.times, rows.keys),
            targets,
            self.sightings,
            first - tape.first_new,
            (plan.calendar, plan.tracked, plan.recipes),
            (timeline.links, timeline.cells, timeline.heads, timeline.count, timeline.cadence),
            tape.rows,
            tape.labels,
            x,
            numbers,
        )

    def backfill(self, x: Floats, numbers: Ints, had: Iterable[Column]) -> None:
        """Give past rows the history features that they lack, as they would have been at the time."""
        known, recipes, timeline = set(had), self._plan.recipes, self.timeline
        lacking = np.array([self.columns[index] not in known for index in recipes[:, 0]], bool)
        if lacking.any():
            _backfill(
                timeline.links, timeline.cells, timeline.heads, timeline.count, recipes[lacking], x, numbers
            )

    def for_serving(self) -> "Features":
        seasons = [c.span * (line.SEASONS + 1) for c in self.columns if c.kind == Kind.SEASON]
        reach = max([0, *seasons, *(column.span for column in self.columns)])
        return Features(self.columns, self.timeline.tail(reach + 2 * line.MAX_SPAN), self.sightings[:0])


@lru_cache(maxsize=1 << 12)
def _mark(name: str, text: bool) -> int:
    return ~(int(code(name)) ^ text)


@kernel
def _first_novel(
    rows: tuple[Ints, Ints, Floats, Floats],
    targets: Ints,
    first: int,
    last: int,
    features: int,
    timed: bool,
    sightings: Ints,
) -> int:
    starts, places, values, times = rows
    seen = sightings.copy()  # this only looks ahead; `_fill` records
    for row in range(first, last):
        if not timed and math.isfinite(times[row]):
            return row
        for cell in range(starts[row], starts[row + 1] if features < MAX_FEATURES else 0):
            mark = targets[places[cell]]
            if mark < 0 and math.isfinite(values[cell]):
                if features < FREELY or seen[mark % SIGHTINGS] == mark:
                    return row
                seen[mark % SIGHTINGS] = mark
    return last


@kernel
def _fill(
    rows: tuple[Ints, Ints, Floats, Floats, Ints],
    targets: Ints,
    sightings: Ints,
    shift: int,
    plan: tuple[Ints, Ints, Ints],
    timeline: tuple[Ints, Floats, Ints, int, float],
    steps: Ints,
    labels: Floats,
    x: Floats,
    numbers: Ints,
) -> int:
    starts, places, values, times, keys = rows
    calendar, tracked, recipes = plan
    links, cells, heads, count, cadence = timeline
    scratch = np.empty((2, line.MAX_SPAN), np.int64)
    for index in range(len(steps)):
        at = steps[index]
        if not math.isnan(labels[index]):
            line.reveal(links, cells, heads, count, numbers[at], labels[index])
            continue
        row = at + shift
        x[at] = math.nan
        for cell in range(starts[row], starts[row + 1]):
            target = targets[places[cell]]
            if target >= 0 and math.isfinite(values[cell]):
                x[at, target] = max(-LARGEST, min(values[cell], LARGEST))
            elif math.isfinite(values[cell]) and numbers[at] != PEEK:
                sightings[target % SIGHTINGS] = target
        time = times[row] if math.isfinite(times[row]) else math.nan
        for part in range(len(calendar)):
            x[at, calendar[part, 0]] = calendar_part(time, calendar[part, 1])
        if numbers[at] == APART:
            continue
        step, previous, latest = line.locate(links, heads, count, cadence, keys[row], time)
        place = (count, keys[row], step, previous, latest)
        line.derive(links, cells, heads, max(0, count - len(links)), place, recipes, scratch, x[at])
        if numbers[at] == JOIN:
            line.append(links, heads, count, keys[row], step, previous, latest)
            slot = count & (len(links) - 1)
            cells[slot, line.TIME], cells[slot, line.LABEL] = time, math.nan
            for feature in range(len(tracked)):
                cells[slot, line.FEATURES + feature] = x[at, tracked[feature]]
            numbers[at], count = count, count + 1
    return count


@kernel
def _backfill(
    links: Ints, cells: Floats, heads: Ints, count: int, recipes: Ints, x: Floats, numbers: Ints
) -> None:
    scratch = np.empty((2, line.MAX_SPAN), np.int64)
    oldest = max(0, count - len(links))
    for at in range(len(x)):
        if oldest <= numbers[at] < count:
            link = links[numbers[at] & (len(links) - 1)]
            place = (numbers[at], link[line.KEY], link[line.STEP], link[line.PREVIOUS], link[line.LATEST])
            line.derive(links, cells, heads, oldest, place, recipes, scratch, x[at])
