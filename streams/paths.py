"""Nested fields under dotted names: `{"customer": {"age": 3}}` has the field `customer.age`."""

from collections.abc import Iterable
from typing import Any

from streams.errors import BadEvent
from streams.limits import MAX_DEPTH, MAX_FEATURES, MAX_NAME_LENGTH
from streams.values import Value, are_plain, check_features, check_text, quoted

ABSENT: Any = object()
_REMEMBERED_NAMES = 4 * MAX_FEATURES


def find(fields: Any, path: str, default: Any = None) -> Any:
    """The value at a path, whichever of its dots are nesting and whichever are part of a name.

    >>> find({"a": {"b.c": [5, 6]}}, "a.b.c.1")
    6
    """
    if "." not in path:
        return fields.get(path, default)
    found = _matches(fields, path)
    if len(found) > 1:
        raise _collision(path)
    return found[0] if found else default


def _matches(node: object, path: str) -> list[Any]:
    if isinstance(node, list):
        node = {str(index): item for index, item in enumerate(node)}
    if not isinstance(node, dict):
        return []
    found = [node[path]] if path in node else []
    dot = -1
    while (dot := path.find(".", dot + 1)) >= 0:
        if path[:dot] in node:
            found += _matches(node[path[:dot]], path[dot + 1 :])
    return found


def _collision(name: str) -> BadEvent:
    return BadEvent(f"two fields are both named {quoted(name)}, as nested names are joined by dots")


class Flattener:
    """Makes features of all fields but the `taken` ones, and the `ignored` ones with all under them."""

    def __init__(self, taken: Iterable[str], ignored: Iterable[str]) -> None:
        self._ignored = tuple(f"{path}." for path in ignored)
        self._taken = frozenset(taken)
        self._holders = {path[:at] for path in self._taken for at, char in enumerate(path) if char == "."}
        self._sound_names: set[str] = set()

    def ignores(self, name: str) -> bool:
        return f"{name}.".startswith(self._ignored)

    def features(self, fields: dict[str, Any]) -> dict[str, Value]:
        """The features, which may be `fields` itself. Raises BadEvent."""
        if self._sound_names.issuperset(fields) and are_plain(fields):
            return fields
        features: dict[str, Value] = {}
        self._walk(fields.items(), "", 1, features)
        check_features(features)
        if len(self._sound_names) > _REMEMBERED_NAMES:
            self._sound_names = set()
        self._sound_names.update(features.keys() - self._holders)
        return features

    def _walk(self, items: Iterable[tuple[Any, Any]], prefix: str, depth: int, out: dict[str, Value]) -> None:
        for part, value in items:
            name = f"{prefix}{part}"
            if name not in self._sound_names:
                if name in self._taken or self.ignores(name) or (value is None and name in self._holders):
                    continue
                check_text(name, "the name", MAX_NAME_LENGTH)
            if isinstance(value, dict | list):
                if depth == MAX_DEPTH:
                    raise BadEvent(f"field {quoted(name)} is nested more than {MAX_DEPTH} levels deep")
                inner = value.items() if isinstance(value, dict) else enumerate(value)
                self._walk(inner, f"{name}.", depth + 1, out)
            elif name in out:
                raise _collision(name)
            elif not isinstance(value, bytes):
                if len(out) == MAX_FEATURES:
                    raise BadEvent(
                        f"the event has more than {MAX_FEATURES:,} features, from {quoted(name)} on; "
                        "leave some out with --ignore"
                    )
                out[name] = value
