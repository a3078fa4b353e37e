"""The join against a plain model of it, with a stand-in engine that records what it is given."""

import sqlite3
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ensemble.batch import Outcome, Ticket
from service.errors import UserError
from service.join import Join, JoinState
from streams.events import Event
from streams.log import Record

REFUSED = "a label that the engine rejects"


def stream(shapes):
    """Events from (id, has a row, label). A row's one feature is its event's offset."""
    return [
        (Record(b"", 0, offset, 0.0), Event({"n": offset} if has_row else None, label, id_))
        for offset, (id_, has_row, label) in enumerate(shapes)
    ]


def run(join, events):
    """The (row's offset, label's offset) of each pair learned."""
    learned = []
    for joined in join.batches(events):
        tickets, rejected = {}, []
        for index, (step, label) in enumerate(zip(joined.steps, joined.labels, strict=True)):
            row = joined.rows[step].features["n"] if step >= 0 else int(joined.tickets[~step].values)
            assert step >= 0 or joined.tickets[~step].layout == b"layout %d" % (row % 3)
            if label is None:
                tickets[step] = Ticket(b"layout %d" % (row % 3), b"%d" % row)
            elif label == REFUSED:
                rejected.append((index, REFUSED))
            else:
                learned.append((row, joined.records[index].offset))
                tickets.pop(step, None)
        join.settle(joined, Outcome(None, tickets, rejected, []))
    return learned


def expected(events, window):
    """The same, one event at a time in a dictionary; and the counts."""
    learned, known, counts, clock = [], {}, Counter(), 0
    for record, event in events:
        if event.id is None:
            learned += [] if event.label == REFUSED else [(record.offset, record.offset)]
            continue
        clock += 1
        kind, _, earlier, early_label = known.get(event.id, (None,) * 4)
        pair = None
        if kind == "learned" or (kind == "label" and event.features is None):
            counts["duplicates"] += 1
        elif event.label is None:
            known[event.id] = ("row", clock, record.offset, None)
            pair = (record.offset, earlier) if kind == "label" and early_label != REFUSED else None
        elif kind != "row" and event.features is None:
            known[event.id] = ("label", clock, record.offset, event.label)
        elif event.label != REFUSED:
            pair = (earlier if kind == "row" else record.offset, record.offset)
        if pair:
            learned.append(pair)
            known[event.id] = ("learned", clock, None, None)
        for id_, (kind, made, *_) in list(known.items()):
            if made <= clock - window:
                counts.update({"row": ["rows_expired"], "label": ["labels_unknown"]}.get(kind, []))
                del known[id_]
    counts.update(f"{kind}s_waiting" for kind, *_ in known.values() if kind != "learned")
    return learned, JoinState(clock, max(0, clock - window), **counts)


ids, labels = st.sampled_from("abcdef"), st.sampled_from([0, 1.5, "cat", False, REFUSED])
shapes = st.one_of(
    st.tuples(ids, st.just(True), st.none()),
    st.tuples(ids, st.just(False), labels),
    st.tuples(st.none() | ids, st.just(True), labels),
)


@settings(max_examples=300)
@given(st.lists(shapes, min_size=10, max_size=60), st.integers(1, 20), st.randoms(use_true_random=False))
def test_batches_checkpoints_and_restores_change_nothing(shapes, window, rng):
    events = stream(shapes)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "join"
        join, place, learned = Join(path, JoinState(), window), 0, []
        kept, crashes = [(0, 0, JoinState())], 3
        while place < len(events):
            size = rng.randint(1, 15)
            learned += run(join, events[place : place + size])
            place += size
            if rng.random() < 0.5:
                kept = [*kept[-2:], (place, len(learned), join.save())]
                join.trim(kept[0][2])
            if crashes and rng.random() < 0.3:
                crashes -= 1
                join.close()
                del kept[rng.randrange(len(kept)) + 1 :]
                place, count, state = kept[-1]
                join, learned = Join(path, state, window), learned[:count]
        join.close()
    assert (learned, join.state) == expected(events, window)


def test_a_label_joins_in_its_rows_batch_or_later_or_early_and_only_once(tmp_path):
    first = [("same", True, None), ("same", False, 1), ("late", True, None), ("early", False, 0)]
    second = [("late", False, 2), ("early", True, None), ("same", False, 3), ("nobody", False, 4)]
    events = stream(first + second)
    with closing(Join(tmp_path / "join", JoinState(), 100)) as join:
        assert run(join, events[:4]) == [(0, 1)]
        assert run(join, events[4:]) == [(2, 4), (5, 3)]
        assert (join.state.duplicates, join.state.labels_waiting, join.state.rows_waiting) == (1, 1, 0)


def test_the_store_is_bounded(tmp_path):
    events = stream([(f"order {n}", True, None) for n in range(5_000)])
    with closing(Join(tmp_path / "join", JoinState(), 100)) as join:
        run(join, events)
        join.trim(join.save())
        assert (join.state.rows_waiting, join.state.rows_expired) == (100, 4_900)
    with closing(sqlite3.connect(tmp_path / "join")) as sql:
        assert sql.execute("SELECT count(*) FROM entries").fetchone() == (100,)
        assert sql.execute("SELECT count(*) FROM layouts").fetchone() == (3,)


def test_a_lost_store_is_refused_by_name(tmp_path):
    with pytest.raises(UserError, match="join is missing"):
        Join(tmp_path / "join", JoinState(clock=5), 100)
