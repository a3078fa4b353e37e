"""The model at one moment, for answering. Nothing that is asked of a snapshot changes it."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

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

    def review(self, record: Mapping[str, Value]) -> Review:
        known, unknown, problems, present = self._takes_text, [], [], set()
        for name, value in record.items():
            if name not in known:
                unknown.append(name)
            elif isinstance(cell := read(value), str):
                present.add(name)
                if not known[name]:
                    problems.append(f'{name}: "{cell[:60]}" is not a number')
            elif math.isinf(cell):
                problems.append(f'{name}: "{str(value)[:60]}" is not a finite number')
            elif cell == cell:
                present.add(name)
        return Review(unknown, [name for name in known if name not in present], problems)
