"""Files of events, read in bounded memory. Rows count from 1, without the header and empty rows."""

import io
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json

from streams.errors import BadEvent, BadFile
from streams.events import Decoder, Event
from streams.readers import csv_rows, json_rows
from streams.values import LARGEST, Label, Task, Value, parse_label, parse_name, parse_time, quoted

_JSON_SUFFIXES = {".jsonl", ".ndjson", ".json"}
_BATCH_ROWS = 4_096
_BATCH_CELLS = 200_000

T = TypeVar("T")
Columns = dict[str, NDArray[np.float64] | Sequence[str]]


@dataclass(frozen=True)
class FileBatch:
    """A run of rows. All but `rejected` describe its good rows, in order."""

    numbers: list[int]
    features: Columns | list[dict[str, Value]]
    labels: list[Label | None]
    times: list[float | None]
    keys: list[str | None] | None
    rejected: list[tuple[int, str]]
    """Each bad row's number and reason."""


class EventFile(ABC):
    """A file that is known to have the named target, time and key."""

    def __init__(self, path: Path, target: str, time: str | None, key: str | None) -> None:
        self.path, self.target, self.time, self.key = path, target, time, key
        self.bytes_read = 0
        self._named = [name for name in (target, time, key) if name is not None]
        if len(set(self._named)) < len(self._named):
            raise BadFile("the target, the time and the key must be different columns")

    @abstractmethod
    def batches(self, task: Task) -> Iterator[FileBatch]:
        """The rows, to learn from."""

    @abstractmethod
    def objects(self) -> Iterator[dict[str, Any] | BadEvent]:
        """Each row as the JSON object of an event."""

    @contextmanager
    def _open(self) -> Iterator[BinaryIO]:
        try:
            if self.path.exists() and not self.path.is_file():
                raise BadFile(f"{self.path} is not a regular file")
            with self.path.open("rb") as file:
                yield file
        except OSError as error:
            raise BadFile(f"cannot read {self.path}: {error.strerror}") from error

    def _tracked(self, rows: Iterator[T], file: BinaryIO, size: int) -> Iterator[list[T]]:
        while run := list(islice(rows, size)):
            self.bytes_read = file.tell()
            yield run

    def _require(self, found: Sequence[str]) -> None:
        for name in self._named:
            if name not in found:
                some = ", ".join(map(quoted, found[:20])) + (", ..." if len(found) > 20 else "")
                raise BadFile(f"{self.path} has no column {quoted(name)}; it has {some}")


def is_json_lines(path: Path) -> bool:
    return path.suffix.lower() in _JSON_SUFFIXES


def open_events(path: Path, target: str, time: str | None = None, key: str | None = None) -> EventFile:
    """A JSON Lines file, by its suffix, or else a CSV file. Raises BadFile."""
    kind = JsonLinesFile if is_json_lines(path) else CsvFile
    return kind(path, target, time, key)


class CsvFile(EventFile):
    def __init__(self, path: Path, target: str, time: str | None, key: str | None) -> None:
        super().__init__(path, target, time, key)
        with self._rows() as (rows, _):
            header = next(rows, None)
        if header is None:
            raise BadFile(f"{path} is empty")
        if isinstance(header, BadEvent):
            raise BadFile(f"{path} has no CSV header: {header}")
        self._header = [name.strip() for name in header]
        counts = Counter(filter(None, self._header))
        if repeated := [name for name, count in counts.items() if count > 1]:
            raise BadFile(f"{path} has more than one column {quoted(repeated[0])}")
        self._require(list(counts))

    def batches(self, task: Task) -> Iterator[FileBatch]:
        # As in a flat event, "id" names a row and does not describe it.
        others = {"", self.target, self.time} | ({"id"} - {self.key})
        first = 1
        for run in self._runs():
            numbered = list(enumerate(run, first))
            first += len(run)
            rejected = {number: str(row) for number, row in numbered if isinstance(row, BadEvent)}
            labels = self._parse(numbered, self.target, partial(parse_label, task=task), rejected)
            times = self._parse(numbered, self.time, parse_time, rejected)
            keys = self._parse(numbered, self.key, partial(parse_name, what="key"), rejected)
            numbers = [number for number, _ in numbered if number not in rejected]
            good = [row for number, row in numbered if isinstance(row, list) and number not in rejected]
            columns = zip(self._header, zip(*good, strict=True), strict=False)
            yield FileBatch(
                numbers,
                {name: _numbers_or_text(cells) for name, cells in columns if name not in others},
                [labels[number] for number in numbers],
                [times.get(number) for number in numbers],
                None if self.key is None else [keys[number] for number in numbers],
                sorted(rejected.items()),
            )

    def objects(self) -> Iterator[dict[str, Any] | BadEvent]:
        for run in self._runs():
            for row in run:
                if isinstance(row, BadEvent):
                    yield row
                    continue
                cells = {name: cell for name, cell in zip(self._header, row, strict=True) if name}
                label, id_ = _scalar(cells.pop(self.target)), cells.pop("id", None)
                yield {"id": id_, "features": {n: _scalar(cell) for n, cell in cells.items()}, "label": label}

    @contextmanager
    def _rows(self) -> Iterator[tuple[Iterator[list[str] | BadEvent], BinaryIO]]:
        with self._open() as file, io.TextIOWrapper(file, "utf-8-sig", "surrogateescape", newline="") as text:
            yield csv_rows(text), file

    def _runs(self) -> Iterator[list[list[str] | BadEvent]]:
        """Runs of rows after the header, each row as wide as the header."""
        width = len(self._header)
        with self._rows() as (rows, file):
            next(rows, None)
            for run in self._tracked(rows, file, min(_BATCH_ROWS, 1 + _BATCH_CELLS // width)):
                yield [
                    row
                    if isinstance(row, BadEvent) or len(row) == width
                    else BadEvent(f"it has {len(row)} cells, and the header has {width}")
                    for row in run
                ]

    def _parse(
        self,
        numbered: list[tuple[int, list[str] | BadEvent]],
        name: str | None,
        parse: Callable[[str], T],
        rejected: dict[int, str],
    ) -> dict[int, T]:
        """One column's values by row number. The rows that it spoils go into `rejected`."""
        if name is None:
            return {}
        place = self._header.index(name)
        values = {}
        for number, row in numbered:
            if isinstance(row, list):
                try:
                    values[number] = parse(row[place].strip())
                except BadEvent as error:
                    rejected.setdefault(number, error.reason)
        return values


class JsonLinesFile(EventFile):
    def __init__(self, path: Path, target: str, time: str | None, key: str | None) -> None:
        super().__init__(path, target, time, key)
        found: dict[str, None] = {}
        broken = None
        for fields in self.objects():
            if isinstance(fields, BadEvent):
                broken = broken or fields
                continue
            nested = fields.get("features")
            found |= dict.fromkeys([*fields, *(nested if isinstance(nested, dict) else ())])
            if "label" in fields and ("features" in fields or "id" in fields):
                found[target] = None
            if all(name in found for name in self._named):
                return
            found = {name: None for n, name in enumerate(found) if n < 100 or name in self._named}
        if not found:
            problem = f"is not JSON Lines, one object a line: {broken}" if broken else "is empty"
            raise BadFile(f"{path} {problem}")
        self._require(list(found))

    def batches(self, task: Task) -> Iterator[FileBatch]:
        decoder = Decoder(task, self.target, self.time, self.key)
        rows = enumerate(self.objects(), 1)
        while True:
            events: dict[int, Event] = {}
            rejected = []
            for number, fields in islice(rows, _BATCH_ROWS):
                try:
                    events[number] = _whole_row(decoder, fields)
                except BadEvent as error:
                    rejected.append((number, error.reason))
            if not (events or rejected):
                return
            yield FileBatch(
                list(events),
                [event.features or {} for event in events.values()],
                [event.label for event in events.values()],
                [event.time for event in events.values()],
                None if self.key is None else [event.key for event in events.values()],
                rejected,
            )

    def objects(self) -> Iterator[dict[str, Any] | BadEvent]:
        with self._open() as file:
            for run in self._tracked(json_rows(file), file, size=256):
                yield from run


def _whole_row(decoder: Decoder, fields: dict[str, Any] | BadEvent) -> Event:
    if isinstance(fields, BadEvent):
        raise fields
    event = decoder.read(fields)
    if event.features is None:
        raise BadEvent("it has no features")
    return event


def _numbers_or_text(cells: Sequence[str]) -> NDArray[np.float64] | Sequence[str]:
    try:
        return np.array(cells, np.float64)
    except ValueError:
        return cells


def _scalar(cell: str) -> Value:
    """A cell as the JSON value that it spells, or else as text."""
    cell = cell.strip()
    with suppress(ValueError):
        value = from_json(cell)
        if isinstance(value, int | float) and abs(value) <= LARGEST:
            return value
    return cell or None
