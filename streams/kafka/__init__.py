"""The log's protocols on Kafka."""

from streams.kafka.producer import KafkaOutputs, KafkaWriter
from streams.kafka.source import KafkaSource

__all__ = ["KafkaOutputs", "KafkaSource", "KafkaWriter"]
