"""Asking a cluster about topics."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from kafka import KafkaAdminClient
from kafka.errors import TopicAlreadyExistsError, UnknownTopicOrPartitionError, for_code

from streams.errors import Unavailable


@dataclass(frozen=True)
class Topic:
    id: str | None
    """It changes when the topic is recreated. Brokers before 2.8 have none."""
    partitions: list[int]
    led: list[int]
    """The partitions that have a leader now."""


def describe(admin: KafkaAdminClient, names: Iterable[str]) -> dict[str, Topic]:
    return {topic["name"]: _topic(topic) for topic in admin.describe_topics(list(names))}


def _topic(topic: dict[str, Any]) -> Topic:
    name, error = topic["name"], for_code(topic["error_code"])
    if error is UnknownTopicOrPartitionError:
        raise Unavailable(f'the Kafka topic "{name}" does not exist; create it, or check its name')
    if topic["error_code"]:
        raise Unavailable(f'cannot use the Kafka topic "{name}": {error.message}')
    leaders = {part["partition_index"]: part["leader_id"] for part in topic["partitions"]}
    return Topic(topic.get("topic_id"), sorted(leaders), [p for p in sorted(leaders) if leaders[p] >= 0])


def create_if_absent(admin: KafkaAdminClient, name: str, configs: Mapping[str, str] | None = None) -> None:
    """Create a topic with the broker's defaults, or given `configs`, with those and one partition.

    One that exists needs no right to create.
    """
    (topic,) = admin.describe_topics([name])
    if for_code(topic["error_code"]) is not UnknownTopicOrPartitionError:
        return
    wanted = [name] if configs is None else {name: {"num_partitions": 1, "configs": dict(configs)}}
    (answer,) = admin.create_topics(wanted, raise_errors=False)["topics"]
    error = for_code(answer["error_code"])
    if answer["error_code"] and error is not TopicAlreadyExistsError:
        cause = answer.get("error_message") or error.message
        raise Unavailable(f'cannot create the Kafka topic "{name}" ({cause}); have it created for Surefoot')
    admin.wait_for_topics([name])
