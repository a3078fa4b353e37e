"""Reading a source as the learner does."""

import time

from streams.errors import Unavailable


def numbered(count, start=0):
    return [b"%d" % number for number in range(start, start + count)]


def values(records):
    return [record.value for record in records]


def until(condition):
    deadline = time.monotonic() + 60
    while True:
        try:
            if condition():
                return
        except Unavailable:
            time.sleep(0.1)
        assert time.monotonic() < deadline, "the condition never held"


def read(source, count, batch=1_000):
    records = []

    def complete():
        records.extend(source.poll(min(batch, count - len(records)), 0.2))
        return len(records) == count

    until(complete)
    return records
