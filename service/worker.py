"""What an HTTP worker does, apart from HTTP: predict, take events and describe the service."""

from collections.abc import Sequence
from typing import Any

import msgspec

from ensemble import Answer, Predictions, Review, Snapshot
from service.answers import Prediction, answers_of
from service.join import rows_of
from service.rejections import Rejections
from service.report import Report
from service.snapshots import Served, SnapshotReader
from service.status import describe
from service.supervisor import Supervisor
from streams.errors import BadEvent, Unavailable
from streams.events import Decoder, Event
from streams.log import Writer
from streams.values import quoted

_LISTED_NAMES = 20


class Refusal(Exception):
    """A request that cannot be met, with its HTTP status."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Rejection(msgspec.Struct):
    index: int
    """The event's place in the request, from 0."""
    reason: str


class Receipt(msgspec.Struct):
    accepted: int
    rejected: list[Rejection]


class Scored(msgspec.Struct):
    """The outcome of a request to predict. Its events must reach the log before it is answered."""

    answers: list[Prediction]
    not_ready: str | None
    events: list[bytes]
    ids: list[str | None]


class Worker:
    def __init__(
        self,
        decoder: Decoder,
        snapshots: SnapshotReader,
        writer: Writer,
        rejections: Rejections,
        supervisor: Supervisor,
    ) -> None:
        self.snapshots = snapshots
        self.rejections = rejections
        self.supervisor = supervisor
        self._decoder = decoder
        self._writer = writer

    def served(self) -> Served:
        served = self.snapshots.served
        if served is None:
            raise Refusal(503, "the learner is starting")
        return served

    def predict(self, records: Sequence[Any], numbered: bool) -> Scored:
        """Score rows with one snapshot. If `numbered`, a refusal says which row was at fault."""
        version, snapshot, _ = self.served()
        rows, reviews = [], []
        for index, record in enumerate(records):
            try:
                row, review = self._check(record, snapshot)
            except BadEvent as error:
                raise Refusal(422, f"row {index}: {error}" if numbered else str(error)) from None
            rows.append(row)
            reviews.append(review)

        predictions = None if snapshot.not_ready or not rows else snapshot.predict(rows_of(rows))
        scored = Scored(answers_of(predictions) if predictions else [], snapshot.not_ready, [], [])
        for answer, row, review in zip(scored.answers, rows, reviews, strict=False):
            answer.id, answer.model_version = row.id, version
            answer.unknown, answer.missing = review.unknown, review.missing
        # A row with an id is logged even before the first model, or its label could never make one.
        for index, row in enumerate(rows):
            if row.id is not None:
                scored.events.append(self._logged(row, predictions, index))
                scored.ids.append(row.id)
        return scored

    def take(self, body: bytes) -> Receipt:
        """Append a request's sound events to the log, and say why each other one was left out."""
        if not body.strip():
            raise Refusal(400, "the body is empty; send a JSON object, an array or JSON Lines")
        events, ids, rejected = [], [], []
        for index, raw in enumerate(self._decoder.split(body)):
            try:
                ids.append(self._decoder.decode(raw).id)
                events.append(raw)
            except BadEvent as error:
                rejected.append(Rejection(index, error.reason))
        if events:
            self.append(events, ids)
        return Receipt(len(events), rejected)

    def append(self, events: Sequence[bytes], ids: Sequence[str | None]) -> None:
        try:
            self._writer.append(events, ids)
        except Unavailable as error:
            raise Refusal(503, str(error)) from None
        except BadEvent as error:
            raise Refusal(422, error.reason) from None

    def events_rejected(self, report: Report) -> int:
        return report.totals.dead_letters + self.rejections.total()

    def status(self) -> dict[str, Any]:
        served = self.served()
        return describe(served, self.supervisor, self.events_rejected(served.report))

    def _check(self, record: object, snapshot: Snapshot) -> tuple[Event, Review]:
        if not isinstance(record, dict):
            raise BadEvent(f"a row is a JSON object, not {quoted(record)}")
        row = self._decoder.row(record)
        features = row.features or {}
        review = snapshot.review(features)
        if review.problems:
            raise BadEvent("; ".join(review.problems))
        if features and len(review.unknown) == len(features) and not snapshot.not_ready:
            sent, known = (
                ", ".join(map(quoted, names[:_LISTED_NAMES])) for names in (review.unknown, review.missing)
            )
            raise BadEvent(f"the model has none of the features {sent}; it has {known}")
        return row, review

    def _logged(self, row: Event, predictions: Predictions | None, index: int) -> bytes:
        answer: Answer | None = None
        if predictions is not None:
            values = predictions.values[index].tolist()
            classes = predictions.classes
            answer = values[0] if classes is None else list(zip(classes, values, strict=True))
        return self._decoder.encode_served(row, answer)
