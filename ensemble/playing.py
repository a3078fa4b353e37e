"""A scheduled batch on its way through the model, one tape at a time."""

from collections.abc import Callable
from itertools import groupby

import numpy as np
from msgspec import Struct, field

from ensemble.adaptation import Adaptation
from ensemble.arrays import Floats, Ints
from ensemble.batch import Batch, Ticket
from ensemble.labels import Labels
from ensemble.news import News
from ensemble.rows import LARGEST
from ensemble.schedule import Cut, Schedule, cut
from ensemble.searching import Searcher
from ensemble.sheet import Sheet
from ensemble.tape import Tape

_STALE, _YOUNG = 1024, 4096
"""A prediction is made again if it is this many labels old, and its model had had fewer than this many."""


class Playing(Struct):
    core: Adaptation
    labels: Labels
    withheld: bool
    decide: Callable[[], tuple[int, float]]
    batch: Batch
    schedule: Schedule
    waiting: dict[int, Ticket]
    """By slot."""
    foretold: Floats
    step: int = 0
    row: int = 0
    answers: list[Floats] = []
    news: News = field(default_factory=News)

    def advance(self, searcher: Searcher | None) -> None:
        """Run the batch up to the next review, new class or new feature, and then attend to that."""
        core, plan, rows = self.core, self.schedule, self.batch.rows
        model, features, learned = core.model, core.model.features, core.history.count
        targets, review, label = features.targets(rows), core.due, plan.labels[self.step]
        if not core.inputs.room and label != label:
            core.look(self.news)
        room = min(len(rows) - self.row, core.inputs.room, features.timeline.make_room())
        last = features.first_novel(rows, targets, self.row, self.row + room)
        sampling = core.learned, model.balance.common, model.balance.weight
        part = Cut(
            *cut(
                plan.slots,
                plan.labels,
                self.step,
                self.row,
                last,
                review - learned,
                model.classes,
                learned,
                sampling,
            )
        )
        if len(part.rows):
            self._play(part, targets)
        elif label == label:
            core.widen(int(label) + 1)
        else:
            core.set_columns([*features.columns, *features.novel_columns(rows, self.row)])
        if core.history.count == review:
            core.review(searcher, self.news)

    def _play(self, part: Cut, targets: Ints) -> None:
        """Run one tape through the features, the members and the aggregators."""
        core, model, plan, old = self.core, self.core.model, self.schedule, len(part.earlier)
        given = Tape(part.rows, plan.labels[self.step : self.step + len(part.rows)], old)
        sheet = Sheet.blank(model.layout, old + len(part.known))
        if old:
            self._load(sheet, [self.waiting.pop(slot) for slot in part.earlier.tolist()])
        sheet.numbers[old:], sheet.known[old:] = plan.marks[self.row : self.row + len(part.known)], part.known
        model.features.fill(self.batch.rows, self.foretold, targets, self.row, given, sheet.x, sheet.numbers)
        tape, weights = model.features.in_units(given, sheet.x)
        sampled = tape if len(part.learning) == part.labels else tape.learning_only(part.learning)
        model.run(sheet, self._refreshed(sampled, sheet))
        answers = model.answers(sheet, old)
        self.answers.append(answers * np.nan if self.withheld else answers)
        self._note_served(sheet, old)
        if len(part.unlabelled):
            tickets = sheet.tickets(part.unlabelled + old)
            self.waiting.update(zip((part.unlabelled + self.row).tolist(), tickets, strict=True))
        self.step, self.row = self.step + len(part.rows), self.row + len(part.known)
        if len(part.known):
            core.inputs.add(sheet.x[old:])
            core.time = self.batch.time_of(self.row - 1)
        if part.labels:
            core.learned += part.labels
            core.scores.score(sheet.outputs, given, model.classify, self.decide())
            core.remember(sheet, tape, part.learning, weights)

    def _refreshed(self, tape: Tape, sheet: Sheet) -> Tape:
        """Under a long delay, the first labels are of rows that a far younger model predicted, or none did.

        The aggregator would learn nothing true from those, so the members predict them again. The answer
        that was served stays the one that is scored.
        """
        review, known = self.core.due, sheet.known[: tape.first_new]
        young = min(_YOUNG, review - _STALE, review // 2)
        stale = len(known) and known[known.argmin()] < young  # `min` is slow to call
        return tape.predicting_again(known < young) if stale else tape

    def _load(self, sheet: Sheet, tickets: list[Ticket]) -> None:
        start, features = 0, self.core.model.features
        for _, alike in groupby(tickets, lambda ticket: ticket.layout):
            group = list(alike)
            had, rows = sheet.load(start, group), slice(start, start + len(group))
            if had is not sheet.layout:
                features.backfill(sheet.x[rows], sheet.numbers[rows], had.columns)
            start = rows.stop

    def _note_served(self, sheet: Sheet, first: int) -> None:
        """The answer to score is the model's own, unless a snapshot has already given one."""
        served = sheet.outputs[first:, 0]
        served[:] = self.answers[-1][:, : served.shape[1]]
        for row in range(len(served)) if self.batch.served else ():
            answer = self.batch.served.get(self.row + row)
            if isinstance(answer, int | float):
                served[row] = np.nan if self.labels.classify else min(max(answer, -LARGEST), LARGEST)
            elif answer is not None and self.labels.classify:
                chances = {self.labels.place(label): chance for label, chance in answer}
                served[row] = [chances.get(place, 0.0) for place in range(served.shape[1])]
