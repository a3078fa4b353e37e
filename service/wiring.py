"""Which log the settings name: a Kafka topic, or the embedded log in the data folder."""

from service.folder import DataFolder
from service.settings import ServeSettings
from service.settings.kafka import KafkaSettings
from streams.embedded import EmbeddedOutputs, EmbeddedSource, EmbeddedWriter
from streams.kafka import KafkaOutputs, KafkaSource, KafkaWriter
from streams.log import Outputs, Source, Writer

_COMMAND_PATIENCE_SECONDS = 30


def open_source(settings: ServeSettings) -> Source:
    if settings.kafka and settings.topic:
        return KafkaSource(
            settings.kafka,
            settings.topic,
            settings.kafka_access(),
            settings.label_topic,
            settings.write_topic,
        )
    return EmbeddedSource(DataFolder(settings.data_dir).log)


def open_writer(settings: ServeSettings) -> Writer:
    if settings.kafka and settings.topic:
        topic = settings.write_topic or settings.topic
        return KafkaWriter(settings.kafka, topic, settings.kafka_access(), create=bool(settings.write_topic))
    return EmbeddedWriter(DataFolder(settings.data_dir).log)


def open_outputs(settings: ServeSettings) -> Outputs:
    if settings.kafka and settings.topic:
        return KafkaOutputs(settings.kafka, settings.topic, settings.kafka_access())
    return EmbeddedOutputs(DataFolder(settings.data_dir).log)


def kafka_writer(settings: KafkaSettings) -> Writer:
    """For a command that feeds a topic. No client waits on it, so it sits out a change of leader."""
    assert settings.kafka and settings.topic
    access = settings.kafka_access()
    return KafkaWriter(settings.kafka, settings.topic, access, patience=_COMMAND_PATIENCE_SECONDS)
