"""Writing to Kafka: events to the input topic, predictions and dead letters beside it."""

import random
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from kafka import KafkaAdminClient, KafkaProducer
from kafka.errors import KafkaError

from streams.errors import Unavailable
from streams.kafka.cluster import REQUEST_MS, connect, create_if_absent, describe
from streams.log import Record, check_size, encode_dead_letter

_DELIVERY_MS = 30_000


class _Message(NamedTuple):
    topic: str
    value: bytes
    key: str | None = None


class _Producer:
    """Connects on first use, and afresh after a failure, which can leave a producer unusable."""

    def __init__(self, address: str, topics: Sequence[str], create: bool) -> None:
        self._address = address
        self._topics = topics
        self._create = create
        self._lock = threading.Lock()
        self._producer: KafkaProducer = None
        self._failure: Exception | None = None

    def deliver(self, messages: Sequence[_Message]) -> None:
        """Return once every in-sync replica has the messages."""
        try:
            producer = self._connect()
            # Messages with no key share one partition for each call, which keeps them in order.
            spare = {topic: random.choice(list(producer.partitions_for(topic))) for topic in self._topics}
            sent = [
                producer.send(topic, value, partition=spare[topic])
                if key is None
                else producer.send(topic, value, key.encode())
                for topic, value, key in messages
            ]
            for delivery in sent:
                delivery.get(timeout=(_DELIVERY_MS + REQUEST_MS) / 1000)
        except KafkaError as error:
            self.close()
            topics = " and ".join(f'"{topic}"' for topic in self._topics)
            raise Unavailable(f"cannot write to {topics} on Kafka at {self._address}: {error}") from error

    def close(self) -> None:
        with self._lock:
            producer, self._producer = self._producer, None
        if producer is not None:
            # Whoever still waits for a message hears of its failure in `deliver`.
            with suppress(KafkaError):
                producer.close(timeout=_DELIVERY_MS / 1000)

    def _connect(self) -> KafkaProducer:
        earlier = self._failure
        with self._lock:
            if self._producer is None:
                # Threads that queued behind a failed attempt share it, or each would wait out its own.
                if self._failure is not earlier:
                    raise Unavailable(str(self._failure))
                try:
                    self._producer = self._open()
                except (Unavailable, KafkaError) as error:
                    self._failure = error
                    raise
            return self._producer

    def _open(self) -> KafkaProducer:
        # A producer only times out on a missing topic; the admin client can name the cause.
        with connect(KafkaAdminClient, self._address) as admin:
            for topic in self._topics:
                if self._create:
                    create_if_absent(admin, topic)
                describe(admin, topic)
        return connect(
            KafkaProducer,
            self._address,
            enable_idempotence=True,
            allow_auto_create_topics=False,
            delivery_timeout_ms=_DELIVERY_MS,
            max_block_ms=REQUEST_MS,
            batch_size=256 * 1024,
            metrics_enabled=False,
        )


class KafkaWriter:
    """A `Writer` to a topic that exists. An event's id is its key. A failed append may be partly written."""

    def __init__(self, address: str, topic: str) -> None:
        self._topic = topic
        self._producer = _Producer(address, [topic], create=False)

    def append(self, events: Sequence[bytes], ids: Sequence[str | None] | None = None) -> None:
        for event in events:
            check_size(event)
        keys = ids or [None] * len(events)
        self._producer.deliver([_Message(self._topic, *pair) for pair in zip(events, keys, strict=True)])

    def close(self) -> None:
        self._producer.close()


class KafkaOutputs:
    """`Outputs` to `<topic>.predictions` and `<topic>.dead-letters`.

    The first flush creates them even if it has nothing to send, so that a missing right shows at the
    start and not at the first bad event. What a failed flush held is sent again by the next.
    """

    def __init__(self, address: str, topic: str) -> None:
        self._predictions = f"{topic}.predictions"
        self._dead_letters = f"{topic}.dead-letters"
        self._producer = _Producer(address, [self._predictions, self._dead_letters], create=True)
        self._unsent: list[_Message] = []

    def prediction(self, id: str, value: bytes) -> None:
        self._unsent.append(_Message(self._predictions, value, id))

    def dead_letter(self, record: Record, reason: str) -> None:
        self._unsent.append(_Message(self._dead_letters, encode_dead_letter(record, reason)))

    def flush(self) -> None:
        self._producer.deliver(self._unsent)
        self._unsent.clear()

    def close(self) -> None:
        self._producer.close()
