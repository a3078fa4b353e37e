"""The join by id: rows wait on disk for their labels, and early labels for their rows.

The join's clock counts the events that have an id. Each entry records when it was made and when it
was replaced, and a checkpoint records the clock, so a restore can undo exactly what came after it.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path

import msgspec

from ensemble import Answer, Batch, Label, Outcome, Rows, Ticket
from service.errors import UserError
from streams.events import Event
from streams.log import Record

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
CREATE TABLE IF NOT EXISTS entries (
    made INTEGER PRIMARY KEY, id TEXT NOT NULL, kind INTEGER NOT NULL, replaced INTEGER,
    layout INTEGER, value BLOB
);
CREATE INDEX IF NOT EXISTS current_entries ON entries (id) WHERE replaced IS NULL;
CREATE INDEX IF NOT EXISTS replaced_entries ON entries (replaced) WHERE replaced IS NOT NULL;
CREATE TABLE IF NOT EXISTS layouts (number INTEGER PRIMARY KEY, layout BLOB UNIQUE, used INTEGER);
"""
_FIND = """
SELECT kind, made, layouts.layout, value FROM entries LEFT JOIN layouts ON number = entries.layout
WHERE id = ? AND replaced IS NULL AND made > ?
"""
_NUMBER = """
INSERT INTO layouts VALUES (NULL, ?, ?) ON CONFLICT (layout) DO UPDATE SET used = excluded.used
RETURNING number
"""
_EARLY_LABEL = msgspec.json.Decoder(tuple[Label, Record])


class JoinState(msgspec.Struct):
    """The part of the join that a checkpoint holds."""

    clock: int = 0
    horizon: int = 0
    """Entries made at or before this time have expired."""
    rows_waiting: int = 0
    labels_waiting: int = 0
    duplicates: int = 0
    rows_expired: int = 0
    labels_unknown: int = 0


class _Kind(IntEnum):
    ROW = 0
    LABEL = 1
    LEARNED = 2


@dataclass
class _Entry:
    """What is known of one id: as stored, or as the batch in hand leaves it."""

    kind: _Kind
    made: int
    layout: bytes | None = None
    value: bytes | None = None
    row: int | None = None
    step: int | None = None
    """The step that brings its label."""
    unlabelled: "_Entry | None" = None
    """What stands if the engine rejects that label."""


@dataclass
class Joined:
    """One batch for the engine, and where its parts came from."""

    records: list[Record] = field(default_factory=list)
    """One for each step."""
    asked: dict[int, str] = field(default_factory=dict)
    """By row, the id of each one whose prediction is to be emitted."""
    rows: list[Event] = field(default_factory=list)
    steps: list[int] = field(default_factory=list)
    labels: list[Label | None] = field(default_factory=list)
    tickets: list[Ticket] = field(default_factory=list)
    served: dict[int, Answer] = field(default_factory=dict)
    stored: dict[str, _Entry | None] = field(default_factory=dict)
    """By id, the entry before this batch."""
    changed: dict[str, _Entry] = field(default_factory=dict)
    """By id, the entry after it."""

    def batch(self) -> Batch:
        return Batch(rows_of(self.rows), self.steps, self.labels, self.tickets, self.served)

    def add_step(self, step: int, label: Label | None, record: Record) -> int:
        self.steps.append(step)
        self.labels.append(label)
        self.records.append(record)
        return len(self.steps) - 1

    def add_row(self, event: Event, record: Record) -> int:
        row = len(self.rows)
        self.rows.append(event)
        if event.served is not None:
            self.served[row] = event.served
        elif event.id is not None and event.label is None:
            self.asked[row] = event.id
        self.add_step(row, event.label, record)
        return row

    def add_label(self, waiting: _Entry, label: Label, record: Record, clock: int) -> _Entry:
        step = waiting.row
        if step is None:
            assert waiting.layout is not None and waiting.value is not None
            step = ~len(self.tickets)
            self.tickets.append(Ticket(waiting.layout, waiting.value))
        return _Entry(_Kind.LEARNED, clock, step=self.add_step(step, label, record), unlabelled=waiting)


def rows_of(events: Sequence[Event]) -> Rows:
    features = [event.features or {} for event in events]
    return Rows.from_records(features, [event.time for event in events], [event.key for event in events])


class Join:
    """Remembers each id until `window` further events with an id have come."""

    def __init__(self, path: Path, state: JoinState, window: int) -> None:
        """Open the join as it was when a checkpoint recorded `state`."""
        self.state = msgspec.structs.replace(state)
        self._window = window
        if state.clock and not path.exists():
            raise UserError(f"{path} is missing, and the checkpoint needs it; restore it from a backup")
        self._sql = sqlite3.connect(path)
        self._sql.executescript(_SCHEMA)
        self._sql.execute("DELETE FROM entries WHERE made > ?", [state.clock])
        self._sql.execute("UPDATE entries SET replaced = NULL WHERE replaced > ?", [state.clock])
        self._sql.commit()

    def batches(self, events: Sequence[tuple[Record, Event]]) -> Iterator[Joined]:
        """The events as batches, usually one. Run and `settle` each before taking the next."""
        joined, start = Joined(), self.state.clock
        for record, event in events:
            if event.id is None:
                joined.add_row(event, record)
                continue
            # What a further event for an id means depends on whether the engine takes its label.
            known = joined.changed.get(event.id)
            if (known and known.kind is _Kind.LEARNED) or self.state.clock - start >= self._window:
                yield joined
                joined, start = Joined(), self.state.clock
            self.state.clock += 1
            if entry := self._advance(joined, self._find(joined, event.id), event, record):
                joined.changed[event.id] = entry
        if events:
            yield joined

    def settle(self, joined: Joined, outcome: Outcome) -> None:
        """Store what the batch has left waiting and what it has learned."""
        rejected = {step for step, _ in outcome.rejected}
        layouts: dict[bytes | None, int | None] = {None: None}
        for id_, changed in joined.changed.items():
            entry = changed.unlabelled if changed.step in rejected else changed
            stored = joined.stored[id_]
            if entry is None or entry is stored:
                continue
            if entry.row is not None:
                if entry.row not in outcome.tickets:
                    continue
                entry.layout, entry.value = outcome.tickets[entry.row]
            if entry.layout not in layouts:
                layouts[entry.layout] = self._number(entry.layout)
            if stored:
                self._sql.execute("UPDATE entries SET replaced = ? WHERE made = ?", [entry.made, stored.made])
                self._count(stored.kind, -1)
            values = [entry.made, id_, entry.kind, layouts[entry.layout], entry.value]
            self._sql.execute("INSERT INTO entries VALUES (?, ?, ?, NULL, ?, ?)", values)
            self._count(entry.kind, 1)
        self._expire()

    def save(self) -> JoinState:
        """Make the entries durable, and give the state that restores them."""
        self._sql.commit()
        return msgspec.structs.replace(self.state)

    def trim(self, oldest: JoinState) -> None:
        """Delete what not even the oldest kept checkpoint needs."""
        self._sql.execute("DELETE FROM entries WHERE replaced <= ?", [oldest.clock])
        self._sql.execute("DELETE FROM entries WHERE made <= ?", [oldest.horizon])
        self._sql.execute("DELETE FROM layouts WHERE used <= ?", [oldest.horizon])
        self._sql.commit()

    def close(self) -> None:
        self._sql.close()

    def _advance(self, joined: Joined, known: _Entry | None, event: Event, record: Record) -> _Entry | None:
        """Add the event's steps to the batch, and give its id's new entry, if it has one."""
        clock, kind = self.state.clock, known and known.kind
        if kind is _Kind.LEARNED or (kind is _Kind.LABEL and event.features is None):
            self.state.duplicates += 1
            return None
        if event.label is None:
            waiting = _Entry(_Kind.ROW, clock, row=joined.add_row(event, record))
            if known and known.kind is _Kind.LABEL:
                return joined.add_label(waiting, *_EARLY_LABEL.decode(known.value or b""), clock)
            return waiting
        if known and known.kind is _Kind.ROW:
            return joined.add_label(known, event.label, record, clock)
        if event.features is None:
            return _Entry(_Kind.LABEL, clock, value=msgspec.json.encode((event.label, record)))
        joined.add_row(event, record)
        return _Entry(_Kind.LEARNED, clock, step=len(joined.records) - 1, unlabelled=known)

    def _find(self, joined: Joined, id_: str) -> _Entry | None:
        if id_ in joined.changed:
            return joined.changed[id_]
        horizon = max(self.state.horizon, self.state.clock - 1 - self._window)
        found = self._sql.execute(_FIND, [id_, horizon]).fetchone()
        joined.stored[id_] = found and _Entry(_Kind(found[0]), *found[1:])
        return joined.stored[id_]

    def _number(self, layout: bytes | None) -> int:
        return self._sql.execute(_NUMBER, [layout, self.state.clock]).fetchone()[0]

    def _count(self, kind: int, change: int) -> None:
        self.state.rows_waiting += change * (kind == _Kind.ROW)
        self.state.labels_waiting += change * (kind == _Kind.LABEL)

    def _expire(self) -> None:
        state = self.state
        horizon = max(state.horizon, state.clock - self._window)
        query = "SELECT kind FROM entries WHERE made > ? AND made <= ? AND replaced IS NULL"
        for (kind,) in self._sql.execute(query, [state.horizon, horizon]):
            self._count(kind, -1)
            state.rows_expired += kind == _Kind.ROW
            state.labels_unknown += kind == _Kind.LABEL
        state.horizon = horizon
