"""`surefoot send`: a file's rows, as events, to a service or a Kafka topic."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

import httpx
import msgspec

from service.errors import UserError
from service.progress import RejectedRows, progress
from service.settings import SendSettings
from streams.errors import BadEvent, Unavailable
from streams.events import Decoder
from streams.files import EventFile, open_events
from streams.kafka import KafkaWriter
from streams.log import check_size

_BATCH_EVENTS = 1_000
_BATCH_BYTES = 500_000
_BATCHES_A_SECOND = 20
_TIMEOUT_SECONDS = 60


class Message(NamedTuple):
    row: int
    id: str | None
    value: bytes


class _Rejection(msgspec.Struct):
    index: int
    reason: str


class _Receipt(msgspec.Struct):
    """What is read of the answer to `POST /events`. The service's own type would import the model."""

    rejected: list[_Rejection]


Deliver = Callable[[list[Message]], list[tuple[int, str]]]
"""Sends messages durably, and returns the rows that were rejected, with their reasons."""


def send(settings: SendSettings) -> None:
    file = open_events(settings.file, settings.target)
    rate = settings.rate
    size = _BATCH_EVENTS if rate is None else max(1, min(_BATCH_EVENTS, int(rate / _BATCHES_A_SECOND)))
    if settings.kafka and settings.topic:
        destination, name = _to_kafka(settings.kafka, settings.topic), f'the topic "{settings.topic}"'
    else:
        destination, name = _to_service(str(settings.url)), "the service"
    rejected = RejectedRows()
    accepted = 0
    with destination as deliver, progress("Sending", file) as advance:
        due = time.monotonic()
        for batch in _batches(file, size, rejected):
            if rate is not None:
                # Time lost to a stall is not made up in a burst.
                due = max(due + len(batch) / rate, time.monotonic())
                time.sleep(max(0.0, due - time.monotonic()))
            try:
                refused = deliver(batch)
            except Unavailable as error:
                sent = f"; the rows before row {batch[0].row:,} were sent" if accepted else ""
                raise UserError(f"{error}{sent}") from error
            rejected.add(refused)
            accepted += len(batch) - len(refused)
            advance(accepted)
    if not accepted:
        raise UserError(f"{file.path} has no row that could be sent")
    events = "event" if accepted == 1 else "events"
    print(f"Sent {accepted:,} {events} to {name}; {rejected.count:,} rejected.")


def _batches(file: EventFile, size: int, rejected: RejectedRows) -> Iterator[list[Message]]:
    # Any label can be a class. Whether it fits the model's task is for the service to say.
    decoder = Decoder("classification", file.target)
    batch: list[Message] = []
    length = 0
    for row, fields in enumerate(file.objects(), 1):
        try:
            batch.append(_message(decoder, row, fields))
        except BadEvent as error:
            rejected.add([(row, error.reason)])
            continue
        length += len(batch[-1].value)
        if len(batch) == size or length >= _BATCH_BYTES:
            yield batch
            batch, length = [], 0
    if batch:
        yield batch


def _message(decoder: Decoder, row: int, fields: dict[str, Any] | BadEvent) -> Message:
    """A row in the nested form, which a service reads whatever its own --target."""
    if isinstance(fields, BadEvent):
        raise fields
    beside = dict(fields) if "features" in fields else {}  # The service's --time or --key may be there.
    event = decoder.usable(decoder.read(fields))
    parts = beside | {"id": event.id, "features": event.features, "label": event.label}
    value = msgspec.json.encode({name: part for name, part in parts.items() if part is not None})
    check_size(value)
    return Message(row, event.id, value)


@contextmanager
def _to_kafka(address: str, topic: str) -> Iterator[Deliver]:
    def deliver(batch: list[Message]) -> list[tuple[int, str]]:
        writer.append([message.value for message in batch], [message.id for message in batch])
        return []

    with closing(KafkaWriter(address, topic)) as writer:
        yield deliver


@contextmanager
def _to_service(url: str) -> Iterator[Deliver]:
    if not url.startswith(("http://", "https://")):
        raise UserError("--url must start with http:// or https://, as in http://127.0.0.1:8000")
    route = url.rstrip("/").removesuffix("/events") + "/events"

    def deliver(batch: list[Message]) -> list[tuple[int, str]]:
        # No retry: events without an id would be learned twice if only the answer was lost.
        try:
            response = client.post(route, content=b"\n".join(message.value for message in batch))
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise Unavailable(f"cannot reach the service at {url}: {error}") from error
        try:
            receipt = msgspec.json.decode(response.content, type=_Receipt)
        except msgspec.DecodeError:
            raise Unavailable(f"{route} answered {response.status_code}: {response.text[:200]}") from None
        return [(batch[rejection.index].row, rejection.reason) for rejection in receipt.rejected]

    with httpx.Client(timeout=_TIMEOUT_SECONDS, headers={"content-type": "application/x-ndjson"}) as client:
        yield deliver
