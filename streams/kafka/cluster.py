"""Connecting to a cluster, and asking it about topics."""

from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from kafka import KafkaAdminClient
from kafka.errors import (
    KafkaError,
    TopicAlreadyExistsError,
    UnknownTopicOrPartitionError,
    for_code,
)
from kafka.net.compat import KafkaNetClient

from streams.errors import Unavailable

REQUEST_MS = 10_000
_BOOTSTRAP_MS = 5_000


@dataclass(frozen=True)
class Topic:
    id: str | None
    """It changes when the topic is recreated. Brokers before 2.8 have none."""
    partitions: list[int]
    led: list[int]
    """The partitions that have a leader now."""


def connect(client: type, address: str, **settings: object) -> Any:
    """A kafka-python consumer, producer or admin client."""
    with ExitStack() as on_failure:
        # A client that fails to connect leaves its thread running, and callers retry for hours.
        def network(**config: object) -> KafkaNetClient:
            opened = KafkaNetClient(**config)
            on_failure.callback(opened.close)
            return opened

        try:
            connected = client(
                bootstrap_servers=address.split(","),
                client_id="surefoot",
                bootstrap_timeout_ms=_BOOTSTRAP_MS,
                request_timeout_ms=REQUEST_MS,
                reconnect_backoff_max_ms=1_000,
                kafka_client=network,
                **settings,
            )
        except (KafkaError, ValueError) as error:
            raise Unavailable(f"cannot reach Kafka at {address}: {error}") from error
        on_failure.pop_all()
        return connected


def describe(admin: KafkaAdminClient, name: str) -> Topic:
    (topic,) = admin.describe_topics([name])
    error = for_code(topic["error_code"])
    if error is UnknownTopicOrPartitionError:
        raise Unavailable(f'the Kafka topic "{name}" does not exist; create it, or check its name')
    if topic["error_code"]:
        raise Unavailable(f'cannot use the Kafka topic "{name}": {error.message}')
    leaders = {part["partition_index"]: part["leader_id"] for part in topic["partitions"]}
    return Topic(topic.get("topic_id"), sorted(leaders), [p for p in sorted(leaders) if leaders[p] >= 0])


def create_if_absent(admin: KafkaAdminClient, name: str) -> None:
    """Create a topic with the broker's defaults. One that exists needs no right to create."""
    (topic,) = admin.describe_topics([name])
    if for_code(topic["error_code"]) is not UnknownTopicOrPartitionError:
        return
    (answer,) = admin.create_topics([name], raise_errors=False)["topics"]
    error = for_code(answer["error_code"])
    if answer["error_code"] and error is not TopicAlreadyExistsError:
        cause = answer.get("error_message") or error.message
        raise Unavailable(f'cannot create the Kafka topic "{name}" ({cause}); have it created for Surefoot')
    admin.wait_for_topics([name])
