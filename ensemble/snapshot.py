"""The model at one moment, for answering. Nothing that is asked of a snapshot changes it."""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from ensemble.batch import Label, Predictions
from ensemble.decision import NO_THRESHOLD
from ensemble.features.columns import Kind
from ensemble.features.table import PEEK
from ensemble.model import Model
from ensemble.rows import Rows, Value, read
from ensemble.schedule import LONGEST_TAPE
from ensemble.sheet import Sheet
from ensemble.tape import NO_LABELS, Tape


class Review(NamedTuple):
    """How a row's features compare with those that the model has seen."""

    unknown: list[str]
    missing: list[str]
    problems: list[str]


SOUND = Review([], [], [])
"""The review of every row that has just the model's features, each with a usable value."""


class Snapshot(Struct, dict=True):
    model: Model
    classes: tuple[Label, ...] | None
    not_ready: str | None
    """Why it cannot answer yet, if it cannot."""
    presence: dict[str, float] = {}
    """The share of the latest labelled rows that had each feature."""
    decision: tuple[int, float] = NO_THRESHOLD

    def predict(self, rows: Rows) -> Predictions:
        model, targets, parts = self.model, self.model.features.targets(rows), []
        for first in range(0, max(1, len(rows)), LONGEST_TAPE):
            count = min(LONGEST_TAPE, len(rows) - first)
            sheet, tape = Sheet.blank(model.layout, count), Tape.predicting(count)
            sheet.numbers.fill(PEEK)
            model.features.fill(rows, NO_LABELS, targets, first, tape, sheet.x, sheet.numbers)
            model.features.in_units(tape, sheet.x)
            model.run(sheet, tape)
            parts.append(model.answers(sheet, 0))
        return Predictions(
            parts[0] if len(parts) == 1 else np.concatenate(parts), self.classes, self.decision
        )

    @cached_property
    def _takes_text(self) -> dict[str, bool]:
        # Columns are sorted by kind, so a feature's text column comes after its numeric one.
        return {c.feature: c.kind == Kind.CATEGORY for c in self.model.features.columns if c.given}

    @cached_property
    def _names(self) -> tuple[list[str], list[str]]:
        """The features that take only numbers, and those that take text."""
        known = self._takes_text
        return [name for name in known if not known[name]], [name for name in known if known[name]]

    def review(self, record: Mapping[str, Value]) -> Review:
        known, (numeric, textual) = self._takes_text, self._names
        doubtful: Iterable[str] = record
        expected: Iterable[str] = known
        if record.keys() == known.keys() and _are_finite(map(record.get, numeric)):
            if not textual:
                return SOUND
            doubtful = expected = textual
        unknown, problems, present = [], [], set()
        for name in doubtful:
            if name not in known:
                unknown.append(name)
            elif isinstance(cell := read(record[name]), str):
                present.add(name)
                if not known[name]:
                    problems.append(f'{name}: "{cell[:60]}" is not a number')
            elif math.isinf(cell):
                problems.append(f'{name}: "{str(record[name])[:60]}" is not a finite number')
            elif cell == cell:
                present.add(name)
        missing = [name for name in expected if name not in present]
        return Review(unknown, missing, problems) if unknown or missing or problems else SOUND


def _are_finite(values: Iterable[Any]) -> bool:
    """A quick test, which only values that `read` takes as finite numbers pass."""
    try:
        return math.isfinite(sum(map(float, values)))
    except (TypeError, ValueError, OverflowError):
        return False
