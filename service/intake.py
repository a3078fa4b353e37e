"""The way from records to the model: decode, join, run the engine, and queue what comes out."""

from collections.abc import Sequence
from dataclasses import dataclass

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
        for record, reason in broken:
            self.reject(record, reason)
        self.totals.skipped += len(records) - len(events) - len(broken)
        return events

    def _emit(self, joined: Joined, outcome: Outcome) -> None:
        self.model_changed |= bool(joined.steps)
        for notice in outcome.notices:
            self.totals.note(notice)
        for step, reason in outcome.rejected:
            self.reject(joined.records[step], reason)
        answers = answers_of(outcome.predictions) if joined.asked else []
        for row, id_ in joined.asked.items():
            answers[row].id = id_
            self.outputs.prediction(id_, msgspec.json.encode(answers[row]))
        self.totals.predictions_emitted += len(joined.asked)
