"""Which log the settings name: a Kafka topic, or the embedded log in the data folder."""

from service.folder import DataFolder
from service.settings import ServeSettings
from streams.embedded import EmbeddedOutputs, EmbeddedSource, EmbeddedWriter
from streams.events import Decoder
from streams.kafka import KafkaOutputs, KafkaSource, KafkaWriter
from streams.log import Outputs, Source, Writer


def decoder_for(settings: ServeSettings) -> Decoder:
    return Decoder(settings.task, settings.target, settings.time, settings.key)


def open_source(settings: ServeSettings) -> Source:
    if settings.kafka and settings.topic:
        return KafkaSource(settings.kafka, settings.topic)
    return EmbeddedSource(DataFolder(settings.data_dir).log)


def open_writer(settings: ServeSettings) -> Writer:
    if settings.kafka and settings.topic:
        return KafkaWriter(settings.kafka, settings.topic)
    return EmbeddedWriter(DataFolder(settings.data_dir).log)


def open_outputs(settings: ServeSettings) -> Outputs:
    if settings.kafka and settings.topic:
        return KafkaOutputs(settings.kafka, settings.topic)
    return EmbeddedOutputs(DataFolder(settings.data_dir).log)
