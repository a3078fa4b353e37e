"""The rules for single values, shared by events and files: features, labels, ids, keys and times."""

import json
import math
import sys
from datetime import UTC, datetime
from typing import Literal

from streams.errors import BadEvent

Task = Literal["regression", "classification"]
Label = bool | int | float | str
Value = Label | None

LARGEST = sys.float_info.max
MAX_ID_LENGTH = 1_000
_EPOCH_UNITS = (1, 1e3, 1e6, 1e9)
_LAST_SECOND = 1e11  # The year 5138. A larger count is in a finer unit.
_FIRST_SECOND = datetime.min.replace(tzinfo=UTC).timestamp()


def quoted(value: object) -> str:
    """A user's value for a message: short, and on one line."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= 60 else f"{text[:57]}..."


def number(value: object) -> float | None:
    """The number that a value is or spells, if any. It may be NaN or infinite."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        return float(value)
    except ValueError:
        return None
    except OverflowError:
        return math.inf


def check_features(features: dict[str, Value]) -> None:
    """Refuse what is neither a number, text, a boolean nor missing. NaN is missing."""
    for name, value in features.items():
        if type(value) is float or type(value) is int:
            if abs(value) > LARGEST:
                raise BadEvent(f"feature {quoted(name)} is not a finite number")
        elif not (value is None or isinstance(value, Label)):
            raise BadEvent(f"feature {quoted(name)} is nested; send a number, text, true, false or null")


def parse_label(value: object, task: Task) -> Label | None:
    """A label for the task, or None for null and empty text. Zero and false are labels."""
    if value is None or value == "":
        return None
    amount = number(value)
    if task == "regression":
        if amount is None or not math.isfinite(amount):
            raise BadEvent(
                f"label {quoted(value)} is not a {'number' if amount is None else 'finite number'}"
            )
        return amount
    if isinstance(value, str | bool) or (isinstance(value, int | float) and abs(value) <= LARGEST):
        return value
    raise BadEvent(f"label {quoted(value)} is not a class; send text, a finite number, true or false")


def parse_name(value: object, what: str) -> str | None:
    """An id or a key as text, so that 17, 17.0 and "17" name one thing."""
    if value is None or value == "" or value != value:
        return None
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, int | float):
        return json.dumps(value)
    raise BadEvent(f"{what} {quoted(value)} is neither text nor a number")


def parse_id(value: object) -> str | None:
    name = parse_name(value, "id")
    if name is not None and len(name) > MAX_ID_LENGTH:
        raise BadEvent(f"id {quoted(name)} is longer than {MAX_ID_LENGTH:,} characters")
    return name


def parse_time(value: object) -> float | None:
    """Epoch seconds, from ISO 8601 (UTC unless it has an offset) or an epoch count in s, ms, µs or ns.

    >>> parse_time("1970-01-02 00:00"), parse_time(1_700_000_000_000)
    (86400.0, 1700000000.0)
    """
    if value is None or value == "" or value != value:
        return None
    count = number(value)
    if count is not None:
        for unit in _EPOCH_UNITS:
            if count >= _FIRST_SECOND and count / unit < _LAST_SECOND:
                return count / unit
    elif isinstance(value, str):
        try:
            moment = datetime.fromisoformat(value.strip())
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        except ValueError:
            pass
    raise BadEvent(f"time {quoted(value)} is neither ISO 8601 nor an epoch number")
