"""Events, and their JSON form."""

import codecs
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

# Unlike msgspec's, this parser reads the NaN that Python producers write for a missing value.
from pydantic_core import from_json, to_json

from streams.errors import BadEvent, Skipped
from streams.log import check_size
from streams.values import (
    LARGEST,
    Label,
    Task,
    Value,
    check_features,
    parse_id,
    parse_label,
    parse_name,
    parse_time,
    quoted,
)

Served = float | Sequence[tuple[Label, float]]
"""An answer that was given: a number, or each class with its probability."""


class Event(msgspec.Struct, frozen=True, gc=False):
    """A row, a label, or both. One from `decode` that lacks either has an id.

    One with an id, a row and a label is that id's label if the id is waiting, else a labelled row.
    """

    features: dict[str, Value] | None = None
    label: Label | None = None
    id: str | None = None
    time: float | None = None
    """The row's own time, in epoch seconds."""
    key: str | None = None
    served: Served | None = None


@dataclass(frozen=True)
class Decoder:
    """Reads events whose label, time and key are in the named fields.

    >>> Decoder("regression", target="price").decode(b'{"city": "Oslo", "price": 3}')
    Event(features={'city': 'Oslo'}, label=3.0, id=None, time=None, key=None, served=None)
    """

    task: Task
    target: str | None = None
    time: str | None = None
    key: str | None = None
    id: str = "id"
    ignore: tuple[str, ...] = ()
    registry: Any = None

    def decode(self, raw: bytes, label_only: bool = False) -> Event:
        """The event in one message. Raises BadEvent, Skipped or Unavailable."""
        if not raw:
            raise Skipped("a tombstone")
        event = self.read(parse_object(raw))
        return self.usable(Event(None, event.label, event.id) if label_only else event)

    def read(self, fields: dict[str, Any]) -> Event:
        """Whatever a parsed object holds of an event. It uses up `fields`. Raises BadEvent."""
        id_ = parse_id(fields.pop(self.id, None))
        label: object
        if "features" in fields:
            label, served = fields.get("label"), fields.get("served")
            target = fields.get(self.target) if self.target else None
            features = self._unwrap(fields)
            if features is not None and self.target in features:
                target = features.pop(self.target)
            label = target if label is None else label
        elif self.target in fields:
            label, served = fields.pop(self.target), None
            features = fields or None
        elif id_ is not None and "label" in fields:
            # Whatever else a label event carries was not known when its row was predicted.
            label, served, features = fields["label"], None, None
        else:
            label, served = None if self.target else fields.pop("label", None), None
            features = fields or None

        label = parse_label(label, self.task)
        if features is None:
            return Event(None, label, id_)
        return self._event(features, label, id_, None if served is None else self._served(served))

    def usable(self, event: Event) -> Event:
        """The event, if it can be learned or joined. Raises BadEvent."""
        if event.label is None and event.id is None:
            name = quoted(self.target or "label")
            raise BadEvent(f"the event has no {name} to learn and no id to wait under")
        if event.features is None and (event.label is None or event.id is None):
            raise BadEvent(f"the event has no features and no {'label' if event.label is None else 'id'}")
        return event

    def row(self, fields: Mapping[str, Any]) -> Event:
        """A row to predict: bare features or `{"features": ...}`, with an optional `id`. Raises BadEvent."""
        features = dict(fields)
        id_ = parse_id(features.pop(self.id, None))
        if "features" in features:
            features = dict(self._unwrap(features) or {})
        if self.target is not None:
            features.pop(self.target, None)
        return self._event(features, None, id_, None)

    def encode_served(self, row: Event, answer: Served | None) -> bytes:
        """The event that says: this row, which has an id, was served with this answer."""
        features = row.features or {}
        if self.time is not None:
            features = {**features, self.time: row.time}
        return msgspec.json.encode({"id": row.id, "features": features, "served": answer})

    @staticmethod
    def split(body: bytes) -> list[bytes]:
        """The raw events in a JSON object, a JSON array or JSON Lines. A broken line loses no other."""
        body = body.removeprefix(codecs.BOM_UTF8).strip()
        try:
            whole = from_json(body)
        except ValueError:
            lines = [line for line in map(bytes.strip, body.splitlines()) if line]
            # The lines of one broken, indented document are not events.
            return [body] if lines and lines[0] in (b"[", b"{") else lines
        return [to_json(item) for item in whole] if isinstance(whole, list) else [body]

    def _unwrap(self, fields: dict[str, Any]) -> dict[str, Any] | None:
        """The nested features, with the time and the key if those were sent beside them."""
        features = fields["features"]
        if features is None:
            return None
        if not isinstance(features, dict):
            raise BadEvent(f'"features" must be an object of names and values, not {quoted(features)}')
        for name in (self.time, self.key):
            if name in fields and name not in features:
                features = {**features, name: fields[name]}
        return features

    def _event(
        self, features: dict[str, Any], label: Label | None, id_: str | None, served: Served | None
    ) -> Event:
        time = None if self.time is None else parse_time(features.pop(self.time, None))
        check_features(features)
        key = None if self.key is None else parse_name(features.get(self.key), "key")
        return Event(features, label, id_, time, key, served)

    def _served(self, answer: object) -> Served:
        try:
            if self.task == "regression":
                if abs(amount := msgspec.convert(answer, float)) <= LARGEST:
                    return amount
            else:
                pairs = msgspec.convert(answer, list[tuple[Label, float]])
                if pairs and all(parse_label(c, self.task) is not None and 0 <= p <= 1 for c, p in pairs):
                    return pairs
        except msgspec.ValidationError:
            pass
        raise BadEvent(f'"served" is not an answer of a {self.task} model: {quoted(answer)}')


def parse_object(raw: bytes) -> dict[str, Any]:
    """The JSON object in a message or a line. Raises BadEvent."""
    check_size(raw)
    try:
        fields = from_json(raw, cache_strings="keys")
    except ValueError as error:
        raise BadEvent(f"not JSON: {error}" if raw.strip() else "the message is empty") from None
    if not isinstance(fields, dict):
        raise BadEvent(f"an event is a JSON object, not {quoted(fields)}")
    return fields
