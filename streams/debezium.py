"""A table's changes as Debezium writes them: in an envelope, or flattened by ExtractNewRecordState."""

import base64
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from streams.connect import by_schema
from streams.errors import BadEvent, Skipped
from streams.limits import MAX_FEATURES, MAX_NAME_LENGTH
from streams.logical import VARIABLE_DECIMAL
from streams.values import parse_object, quoted

_ROWLESS = {"d": "a delete", "t": "a truncate", "m": "a message of the database's log"}
_NOT_SENT = "__debezium_unavailable_value"
_VARIABLE_DECIMAL = {
    "type": "struct",
    "name": VARIABLE_DECIMAL,
    "fields": [{"field": "value", "type": "bytes"}],
}
_LAST_DAY = 100_000  # In the year 2243.
_WORD = r"(?:[A-Z\d]*|[A-Z]?[a-z\d]+|[A-Z]+[a-z]\d+|[A-Z]?[a-z]+(?:[A-Z][a-z]+)+|[a-z]+[A-Z]{2,})"
_WORDS = re.compile(rf"\+\d+|(?=\w){_WORD}(?:[/+]{_WORD})*")
_CHANGES_OF_WORD = 8
_SCHEMA_FIX = "turn on the converter's schemas.enable"


@dataclass(frozen=True)
class Change:
    row: dict[str, Any]
    is_update: bool
    before: dict[str, Any] | None = None
    """The row before an update, if the database tells."""
    is_document: bool = False
    """Whether it is from MongoDB, whose values state their own types."""


def change_in(fields: dict[str, Any], named: Collection[str | None]) -> Change | None:
    """The change that a message tells of, if it is Debezium's. Raises Skipped if it leaves no row."""
    if "__deleted" in fields or "__op" in fields:
        op = "d" if fields.get("__deleted") in (True, "true") else fields.get("__op")
        _require_a_row(op)
        row = {name: value for name, value in fields.items() if name[:2] != "__" or name in named}
        return Change(_sent(row), op == "u")
    op, before, after, source = map(fields.get, ("op", "before", "after", "source"))
    has_source = isinstance(source, dict) and "connector" in source
    has_rows = isinstance(before, dict) or isinstance(after, dict)
    if op not in ("c", "r", "u", *_ROWLESS) or not (has_source or has_rows):
        return None
    _require_a_row(op)
    if is_document := isinstance(after, str):
        after = parse_object(after.encode())
    if not isinstance(after, dict):
        raise BadEvent(f'the Debezium change has no row in "after", but {quoted(after)}')
    return Change(_sent(after), op == "u", before if isinstance(before, dict) else None, is_document)


def _require_a_row(op: object) -> None:
    if isinstance(op, str) and op in _ROWLESS:
        raise Skipped(_ROWLESS[op])


def _sent(row: dict[str, Any]) -> dict[str, Any]:
    """PostgreSQL leaves a large, unchanged value out of an update, and Debezium puts a mark in its place."""
    return {name: None if value == _NOT_SENT else value for name, value in row.items()}


@dataclass
class _Evidence:
    is_text: bool | None = None
    last_word: str | None = None
    changes: int = 0
    """From one word to another."""


class UntypedColumns:
    """Keeps the decimals of rows that have no schema from passing for text.

    One value cannot always tell: "Oslo" is also the base64 of 3,852,648. But a column of decimals holds
    nothing that is not one, and does not go on spelling words. So a column is text for good once it has held
    anything else. Until then it is refused from its first value that only a decimal would look like, and its
    words count as missing until there are too many for chance.
    """

    def __init__(self) -> None:
        self._columns: dict[str, _Evidence] = {}

    def read(self, name: str, value: Any, is_needed: bool = False) -> Any:
        """A column's value, or None while it is in doubt and not needed. Raises BadEvent."""
        if isinstance(value, list):
            return [self.read(name, item, is_needed) for item in value]
        if isinstance(value, dict) and value.keys() == {"scale", "value"} and isinstance(value["value"], str):
            return by_schema(value, _VARIABLE_DECIMAL, name)
        if not (isinstance(value, str) and value):
            return value
        column = self._weigh(name[:MAX_NAME_LENGTH], value)
        if column.is_text is False:
            raise BadEvent(
                f"column {quoted(name)} holds {quoted(value)}, which looks like a decimal in base64, and the "
                f"message has no schema; set the connector's decimal.handling.mode to double, {_SCHEMA_FIX}, "
                "or leave the column out with --ignore"
            )
        return value if column.is_text or is_needed or column.changes >= _CHANGES_OF_WORD else None

    def _weigh(self, name: str, value: str) -> _Evidence:
        if name not in self._columns:
            if len(self._columns) > 4 * MAX_FEATURES:
                self._columns.clear()
            self._columns[name] = _Evidence()
        column = self._columns[name]
        if column.is_text:
            return column
        if not _could_be_decimal(value):
            column.is_text = True
        elif _WORDS.fullmatch(value):
            column.changes += column.last_word not in (None, value)
            column.last_word = value
        # A longer one may be a random id, which is no loss as a feature, and no reason to refuse its row.
        elif len(value) <= 8 or value.endswith("=") or "+" in value:
            column.is_text = False
        return column


def _could_be_decimal(text: str) -> bool:
    """Whether it is the base64 of a number in its fewest bytes, as Java writes one."""
    try:
        raw = base64.b64decode(text, validate=True)
    except ValueError:
        return False
    is_padded = len(raw) > 1 and raw[0] == (255 if raw[1] > 127 else 0)
    return base64.b64encode(raw).decode() == text and not is_padded


def check_untyped_time(name: str, value: object) -> None:
    """Debezium counts a DATE in days, which would pass for seconds on the first days of 1970."""
    if type(value) is int and abs(value) < _LAST_DAY:
        raise BadEvent(
            f"the time {quoted(name)} is {value}, which may count days or seconds, "
            f"and the message has no schema; {_SCHEMA_FIX}"
        )
