"""One order for the records of many partitions."""

import heapq
from collections import deque
from dataclasses import dataclass, field

from streams.log import Record

IDLE_SECONDS = 5.0

Key = tuple[str, int]
"""A topic's name and a partition's number."""


@dataclass
class Partition:
    fetched: int
    """The next offset to fetch."""
    end: int = 0
    """The end of its committed records, when last asked."""
    queue: deque[Record] = field(default_factory=deque)
    waited: float = 0.0
    """Seconds spent fetching since it last gave a record or was caught up."""

    @property
    def position(self) -> int:
        """The next offset to hand on."""
        return self.queue[0].offset if self.queue else self.fetched

    @property
    def awaited(self) -> bool:
        """Whether its next record is still on the broker, and worth waiting for."""
        return not self.queue and self.fetched < self.end and self.waited < IDLE_SECONDS


def merge(partitions: dict[Key, Partition], limit: int) -> list[Record]:
    """Take queued records, oldest first, for as long as no awaited partition could hold an older one.

    Otherwise one partition's backlog would run ahead, and rows would meet labels from their future.
    """
    if any(partition.awaited for partition in partitions.values()):
        return []
    heads = [_head(key, partition) for key, partition in partitions.items() if partition.queue]
    heapq.heapify(heads)
    records: list[Record] = []
    while heads and len(records) < limit:
        key = heads[0][-1]
        partition = partitions[key]
        records.append(partition.queue.popleft())
        if partition.queue:
            heapq.heapreplace(heads, _head(key, partition))
        elif partition.awaited:
            break
        else:
            heapq.heappop(heads)
    return records


def _head(key: Key, partition: Partition) -> tuple[float, bool, Key]:
    """Within one millisecond, rows go before labels."""
    record = partition.queue[0]
    return record.timestamp, record.label_only, key
