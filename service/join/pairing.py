"""What each event with an id means, and when waiting rows are learned, expired or sampled.

Every decision follows from the events alone, so batches, checkpoints and restores change none.
"""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from ensemble import Label, Outcome
from ensemble.labels import Labels
from ensemble.state import clone
from service.join.index import SHARD_BITS, Kind, hash_of, is_sampled
from service.join.joined import Joined
from service.join.journal import Cursor, Entry, Journal
from service.join.state import JoinCounts, JoinRules, JoinState
from streams.events import Event
from streams.log import Record

logger = logging.getLogger(__name__)

ROW, EARLY, HELD, LEARNED, EXPIRED = Kind
_BATCH_ENTRIES = 4_096
_FAIR_LABELS = 512
"""A model that has fewer fairly drawn labels than this gives no answer while others are held."""
_UNFAIR = (
    "no model yet: labels come sooner for some values than for others, "
    "so it waits for the slow labels of the first rows"
)


class Join:
    def __init__(self, path: Path, state: JoinState, rules: JoinRules, labels: Labels) -> None:
        """Open the join as it was when a checkpoint recorded `state`."""
        self._state, self._rules, self._labels = clone(state), rules, labels
        self._journal = journal = Journal(path, self._state.extent)
        self._oldest = Cursor(journal, (ROW, EARLY))
        self._unripe = Cursor(journal, (ROW,), state.ripe)
        self._finished = Cursor(journal, (LEARNED, EXPIRED))
        self._joined = Joined()
        labels.number(rules.default_label)  # now, so that its place among the classes depends on no batch

    @property
    def counts(self) -> JoinCounts:
        alive = self._journal.index.counts
        waiting = {"rows_waiting": alive[ROW] - alive[HELD], "labels_waiting": alive[EARLY]}
        return msgspec.structs.replace(self._state.counts, **waiting, labels_held=alive[HELD])

    @property
    def sample(self) -> float:
        """The share of ids whose rows are kept."""
        return 0.5**self._state.halvings

    @property
    def usual_delay(self) -> float | None:
        """The median of the latest labels' delays, in seconds."""
        return self._state.delays.usual

    @property
    def withheld(self) -> str | None:
        """Why a model made of the labels so far would be biased, if it would."""
        state = self._state
        unfair = state.fair < _FAIR_LABELS and state.delays.ripe_age and self._journal.index.counts[HELD]
        return _UNFAIR if unfair and self._rules.default_label is None else None

    def batches(self, events: Sequence[tuple[Record, Event]]) -> Iterator[Joined]:
        """The events as batches, usually one. Run and `settle` each before taking the next."""
        self._joined, timeout = Joined(self.withheld), self._rules.timeout
        for record, event in events:
            stamp = event.time if self._rules.own_time else record.timestamp
            if stamp is not None:
                self._state.time.follow(stamp, timeout or 0.0)
            if timeout is not None:
                yield from self._tend()
            if event.id is None:
                self._joined.add_row(event, record)
            else:
                self._take(event, event.id, record)
                yield from self._tend()
        if events:
            yield self._joined

    def settle(self, joined: Joined, outcome: Outcome) -> None:
        """Store what the batch has left waiting."""
        self._journal.write({number: outcome.tickets[row] for number, row in joined.waiting.items()})

    def save(self) -> JoinState:
        """Make the entries durable, and give the state that restores them."""
        self._journal.save()
        return clone(self._state)

    def trim(self, oldest: JoinState) -> None:
        """Delete what not even the oldest kept checkpoint needs."""
        self._journal.trim(oldest.extent)

    def close(self) -> None:
        self._journal.close()

    def _take(self, event: Event, id_: str, record: Record) -> None:
        state, hash_ = self._state, hash_of(id_)
        state.clock += 1
        self._widen_sample()
        known = self._journal.find(hash_, id_)
        if LEARNED in known or HELD in known or (EARLY in known and event.features is None):
            state.counts.duplicates += 1
        elif EXPIRED in known and event.label is not None:
            state.counts.labels_late += 1
        elif EXPIRED in known and self._rules.default_label is not None:
            state.counts.duplicates += 1
        elif event.label is None:
            self._take_row(self._joined.add_row(event, record), hash_, id_, known)
        elif ROW in known:
            self._take_label(known[ROW], event.label)
        elif event.features is not None:
            self._joined.add_row(event, record)
            self._finish(LEARNED, hash_, id_, *known.values())
        elif is_sampled(hash_, state.halvings):
            self._add(EARLY, hash_, id_, event.label)
        else:
            state.counts.unsampled += 1

    def _take_row(self, row: int, hash_: int, id_: str, known: dict[int, Entry]) -> None:
        if EARLY in known:
            self._joined.add_label(row, _label_of(known[EARLY]))
            self._finish(LEARNED, hash_, id_, known[EARLY])
        elif not is_sampled(hash_, self._state.halvings):
            self._state.counts.unsampled += 1
        # Of an id's rows, the one with the lowest lot is kept. Each has the same chance, so long trips,
        # which are asked about more often, count no more than short ones, and late rows no more than early.
        elif ROW not in known or _lot(hash_, self._state.clock) < _lot(hash_, known[ROW].clock):
            for entry in known.values():
                self._remove(entry)
            self._joined.waiting[self._add(ROW, hash_, id_).number] = row

    def _take_label(self, row: Entry, label: Label) -> None:
        state, delays = self._state, self._state.delays
        number, seconds = self._labels.number(label), state.time.now - row.time
        delays.add(row.clock, state.clock - row.clock, seconds, number, self._labels.classify)
        if row.number > state.ripe and (delays.ripe_age or self._rules.default_label is not None):
            self._add(HELD, row.hash, row.id, label)
        else:
            self._learn(row, label, LEARNED)

    def _tend(self) -> Iterator[Joined]:
        """Do all that has fallen due. That can be much, so it may fill batches."""
        while True:
            if self._journal.unwritten >= _BATCH_ENTRIES or self._joined.withheld != self.withheld:
                yield self._joined
                self._joined = Joined(self.withheld)
            if not (self._ripen() or self._expire() or self._forget()):
                return

    def _ripen(self) -> bool:
        """Learn held labels in their rows' order. A row with none is passed once nearly all would have one."""
        state = self._state
        if not self._journal.index.counts[HELD] or not (row := self._unripe.peek()):
            return False
        if held := self._journal.find(row.hash, row.id, row).get(HELD):
            self._learn(row, _label_of(held), LEARNED, held)
        elif self._rules.default_label is None and state.clock - row.clock > state.delays.ripe_age:
            self._unripe.skip()
        else:
            return False
        state.ripe = row.number
        return True

    def _expire(self) -> bool:
        state, rules, alive = self._state, self._rules, self._journal.index.counts
        full = alive[ROW] + alive[EARLY] > rules.capacity
        if not (full or state.halvings or rules.timeout is not None) or not (oldest := self._oldest.peek()):
            return False
        if rules.timeout is not None:
            due = state.time.now - oldest.time > rules.timeout
        else:
            due = state.delays.is_overdue(state.clock - oldest.clock)
        if due or (full and state.halvings == SHARD_BITS):
            self._give_up(oldest)
        elif full:
            self._halve_sample()
        return due or full

    def _give_up(self, entry: Entry) -> None:
        counts = self._state.counts
        if entry.kind == EARLY:
            counts.labels_unknown += 1
            self._remove(entry)
        elif held := self._journal.find(entry.hash, entry.id, entry).get(HELD):
            self._learn(entry, _label_of(held), LEARNED, held)
        elif self._rules.default_label is None:
            counts.rows_expired += 1
            self._finish(EXPIRED, entry.hash, entry.id, entry)
        else:
            counts.rows_defaulted += 1
            self._learn(entry, self._rules.default_label, EXPIRED)

    def _halve_sample(self) -> None:
        """Dropping the oldest rows instead would drop each just before its label came."""
        state, index = self._state, self._journal.index
        state.halvings, before = state.halvings + 1, sum(index.counts)
        self._journal.evict(state.halvings)
        state.counts.unsampled += before - sum(index.counts)
        logger.warning("The join is full; it keeps the rows of one id in %d.", 2**state.halvings)

    def _widen_sample(self) -> None:
        state, capacity, alive = self._state, self._rules.capacity, self._journal.index.counts
        if state.halvings and state.clock % (capacity // 4 + 1) == 0:
            state.halvings -= alive[ROW] + alive[EARLY] < 0.4 * capacity

    def _forget(self) -> bool:
        alive = self._journal.index.counts
        if alive[LEARNED] + alive[EXPIRED] <= self._rules.window or not (oldest := self._finished.peek()):
            return False
        self._remove(oldest)
        return True

    def _learn(self, row: Entry, label: Label, end: Kind, *others: Entry) -> None:
        in_batch = self._joined.waiting.get(row.number)
        self._joined.add_label(self._journal.ticket(row) if in_batch is None else in_batch, label)
        self._state.fair += 1
        self._finish(end, row.hash, row.id, row, *others)

    def _finish(self, end: Kind, hash_: int, id_: str, *entries: Entry) -> None:
        for entry in entries:
            self._remove(entry)
        self._add(end, hash_, id_)

    def _add(self, kind: Kind, hash_: int, id_: str, label: Label | None = None) -> Entry:
        value = None if label is None else msgspec.json.encode(label)
        return self._journal.add(kind, hash_, id_, self._state.time.now, self._state.clock, value)

    def _remove(self, entry: Entry) -> None:
        self._joined.waiting.pop(entry.number, None)
        self._journal.remove(entry)


def _label_of(entry: Entry) -> Label:
    return msgspec.json.decode(entry.value or b"")


def _lot(hash_: int, clock: int) -> int:
    return hash_of(f"{hash_}/{clock}")
