"""The way from records to the model: decode, join, run the engine, and queue what comes out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec

from ensemble import Engine, Outcome, Searcher
from service.answers import answers_of
from service.join import Join, Joined
from service.report import Totals
from streams.errors import BadEvent, Skipped
from streams.events import Decoder, Event
from streams.log import Outputs, Record


@dataclass
class Intake:
    decoder: Decoder
    join: Join
    engine: Engine
    searcher: Searcher | None
    outputs: Outputs
    totals: Totals
    model_changed: bool = True

    def take(self, records: Sequence[Record]) -> None:
        """Raises Unavailable if the records cannot be decoded now, and has then changed nothing."""
        for joined in self.join.batches(self._decode(records)):
            self.model_changed |= self.engine.withheld != joined.withheld
            self.engine.withheld = joined.withheld
            outcome = self.engine.run(joined.batch(), self.searcher)
            self.join.settle(joined, outcome)
            self._emit(joined, outcome)

    def reject(self, record: Record, reason: str) -> None:
        self.outputs.dead_letter(record, reason)
        self.totals.dead_letters += 1

    def _decode(self, records: Sequence[Record]) -> list[tuple[Record, Event]]:
        events, broken, decode = [], [], self.decoder.decode
        for record in records:
            try:
                events.append((record, decode(record.value, record.label_only)))
            except BadEvent as error:
                broken.append((record, error.reason))
            except Skipped:
                continue
        self.totals.skipped += len(records) - len(events) - len(broken)
        for record, reason in broken:
            self.reject(record, reason)
        # The join may hold a label for long, so one that the model would refuse is refused now.
        _, refused = self.engine.labels.encode([event.label for _, event in events])
        for index, reason in refused:
            self.reject(events[index][0], reason)
        for index, _ in reversed(refused):
            del events[index]
        return events

    def _emit(self, joined: Joined, outcome: Outcome) -> None:
        self.model_changed |= bool(joined.steps)
        for notice in outcome.notices:
            self.totals.note(notice)
        for step, reason in outcome.rejected:
            self.reject(joined.records[joined.steps[step]], reason)
        predictions = outcome.predictions
        if joined.asked and self.engine.core.not_ready():
            predictions = replace(predictions, values=predictions.values * math.nan)
        answers = answers_of(predictions) if joined.asked else []
        for row, id_ in joined.asked.items():
            answers[row].id = id_
            self.outputs.prediction(id_, msgspec.json.encode(answers[row]))
        self.totals.predictions_emitted += len(joined.asked)
