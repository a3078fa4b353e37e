"""Reading every partition of a topic, from a checkpoint's offsets."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from kafka import KafkaAdminClient, KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaError, LogTruncationError, NoError, OffsetOutOfRangeError, RetriableError

from streams.errors import Unavailable
from streams.kafka.cluster import connect, describe
from streams.kafka.merge import Partition, merge
from streams.log import Positions, Record

logger = logging.getLogger(__name__)

_REFRESH_SECONDS = 1.0
_FETCH_RECORDS = 5_000
_QUEUED_RECORDS = 2_000
# A broker answers one connection in order, so a long wait on idle partitions would hold up busy ones.
_FETCH_WAIT_MS = 50


class KafkaSource:
    """A `Source`. After a failure it drops its connections, and the next call goes on from its position."""

    def __init__(self, address: str, topic: str) -> None:
        self.gaps = 0
        self.group = f"surefoot.{topic}"
        self._address = address
        self._topic = topic
        self._cluster = ""
        self._identity: Positions = {}
        self._partitions: dict[int, Partition] = {}
        self._led: list[int] = []
        self._uncommitted: Positions = {}
        self._refreshed = -math.inf
        self._admin: KafkaAdminClient = None
        self._consumer: KafkaConsumer = None

    def poll(self, max_records: int, timeout: float) -> list[Record]:
        deadline = time.monotonic() + timeout
        with self._connected():
            self._refresh_if_due()
            self._fetch(0)
            while not (records := merge(self._partitions, max_records)):
                if (left := deadline - time.monotonic()) <= 0:
                    break
                self._refresh_if_due()
                self._fetch(min(left, 2 * _FETCH_WAIT_MS / 1000))
            return records

    def seek(self, positions: Positions) -> None:
        self.close()
        self._identity = {name: value for name, value in positions.items() if name != "offsets"}
        self._partitions = {int(p): Partition(offset) for p, offset in positions.get("offsets", {}).items()}

    def positions(self) -> Positions:
        offsets = {str(number): partition.position for number, partition in self._partitions.items()}
        return {**self._identity, "offsets": offsets}

    def commit(self, positions: Positions) -> None:
        self._uncommitted = positions
        if self._admin is not None:
            self._try_commit()

    def trim(self, positions: Positions) -> None:
        """The topic's own retention does this."""

    def lag(self) -> dict[int, int]:
        with self._connected():
            self._refresh_if_due()
        return {number: max(0, part.end - part.position) for number, part in self._partitions.items()}

    def close(self) -> None:
        for client in (self._consumer, self._admin):
            if client is not None:
                client.close()
        self._consumer = self._admin = None
        self._partitions = {number: Partition(part.position) for number, part in self._partitions.items()}
        self._refreshed = -math.inf

    @contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            if self._consumer is None:
                self._admin = connect(KafkaAdminClient, self._address)
                self._cluster = self._admin.describe_cluster()["cluster_id"]
                self._consumer = self._new_consumer()
            yield
        except KafkaError as error:
            self.close()
            raise Unavailable(
                f'cannot read "{self._topic}" from Kafka at {self._address}: {error}'
            ) from error
        except Unavailable:
            self.close()
            raise

    def _new_consumer(self) -> KafkaConsumer:
        # No group: one would share a model's partitions out among learners.
        return connect(
            KafkaConsumer,
            self._address,
            enable_auto_commit=False,
            allow_auto_create_topics=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            fetch_max_wait_ms=_FETCH_WAIT_MS,
            metrics_enabled=False,
        )

    def _refresh_if_due(self) -> None:
        if time.monotonic() - self._refreshed >= _REFRESH_SECONDS:
            self._refresh()

    def _refresh(self) -> None:
        """Notice a replaced topic, new partitions and new ends."""
        topic = describe(self._admin, self._topic)
        identity = {"cluster": self._cluster, "topic": self._topic, "topic_id": topic.id}
        if self._identity and self._identity != identity:
            self._count_gap("is not the one that was read before; going on from its earliest records")
            self._partitions = {}
            # The old consumer may hold records and leader epochs of the old topic.
            self._consumer.close()
            self._consumer = self._new_consumer()
        self._identity, self._led = identity, topic.led

        assigned = self._consumer.assignment()
        wanted = [self._named(p) for p in topic.partitions if p in topic.led or p in self._partitions]
        if added := [name for name in wanted if name not in assigned]:
            self._consumer.assign(wanted)
            unread = [name for name in added if name.partition not in self._partitions]
            for name, first in self._consumer.beginning_offsets(unread).items():
                self._partitions[name.partition] = Partition(first)
            for name in added:
                self._consumer.seek(name, self._partitions[name.partition].fetched)
        self._read_ends()
        self._try_commit()
        self._refreshed = time.monotonic()

    def _read_ends(self) -> None:
        for name, end in self._consumer.end_offsets([self._named(p) for p in self._led]).items():
            self._partitions[name.partition].end = end

    def _fetch(self, timeout: float) -> None:
        started = time.monotonic()
        assigned = {name: self._partitions[name.partition] for name in self._consumer.assignment()}
        for name, partition in assigned.items():
            ahead = len(partition.queue) >= _QUEUED_RECORDS
            (self._consumer.pause if ahead else self._consumer.resume)(name)
        try:
            fetched = self._consumer.poll(timeout * 1000, _FETCH_RECORDS)
            for name, messages in fetched.items():
                partition = assigned[name]
                partition.queue += [
                    Record(m.value or b"", m.partition, m.offset, m.timestamp / 1000) for m in messages
                ]
                partition.fetched, partition.waited = messages[-1].offset + 1, 0.0
            for name, partition in assigned.items():
                if partition.fetched >= partition.end:
                    partition.waited = 0.0
                elif not partition.queue:
                    # Only the consumer's position passes transaction markers and aborted records.
                    partition.fetched = self._consumer.position(name, timeout_ms=0)
                    partition.waited += time.monotonic() - started
        except OffsetOutOfRangeError as error:
            return self._pass_gaps(dict.fromkeys(error.args[0]))
        except LogTruncationError as error:
            return self._pass_gaps(error.divergent_offsets)
        # kafka-python fetches by name, so these records could be from the middle of a recreated topic.
        if fetched and describe(self._admin, self._topic).id != self._identity["topic_id"]:
            self._refresh()
        # A record newer than the known ends may have older ones beside it, in partitions that look idle.
        elif len(assigned) > 1 and any(assigned[name].fetched > assigned[name].end for name in fetched):
            self._read_ends()

    def _pass_gaps(self, lost: dict[TopicPartition, OffsetAndMetadata | None]) -> None:
        """Move each partition to where its log diverged, if that is known, or else to its earliest record."""
        gaps = self.gaps
        self._refresh()
        if self.gaps > gaps:
            return
        for name, first in self._consumer.beginning_offsets(list(lost)).items():
            partition, diverged = self._partitions[name.partition], lost[name]
            offset = first if diverged is None else diverged.offset
            self._count_gap(
                f"no longer holds offset {partition.fetched:,} of partition {name.partition}; "
                f"going on from {offset:,}"
            )
            partition.fetched = offset
            self._consumer.seek(name, offset)

    def _count_gap(self, problem: str) -> None:
        logger.warning('The Kafka topic "%s" %s.', self._topic, problem)
        self.gaps += 1

    def _try_commit(self) -> None:
        """A commit that fails is tried again at each refresh: a new cluster refuses its first."""
        offsets = {
            self._named(int(partition)): OffsetAndMetadata(offset, "", -1)
            for partition, offset in self._uncommitted.get("offsets", {}).items()
        }
        try:
            for error in self._admin.alter_group_offsets(self.group, offsets).values():
                if error is not NoError:
                    raise error()
        except KafkaError as error:
            logger.info("Offsets were not committed for lag tools: %s", error)
            if isinstance(error, RetriableError):
                return
        self._uncommitted = {}

    def _named(self, partition: int) -> TopicPartition:
        return TopicPartition(self._topic, partition)
