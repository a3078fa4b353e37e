"""The settings that say how to reach Kafka."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from service.settings.base import Flag, Name, Settings


class KafkaSettings(Settings):
    kafka: Annotated[Name | None, Flag("HOST:PORT")] = Field(
        None, description="Kafka's bootstrap servers, separated by commas."
    )
    topic: Annotated[Name | None, Flag("NAME")] = Field(None, description="The topic that holds the events.")

    @model_validator(mode="after")
    def _kafka_has_a_topic(self) -> Self:
        if (self.kafka is None) != (self.topic is None):
            raise ValueError("--kafka and --topic go together: give both or neither")
        return self


class TopicSettings(KafkaSettings):
    """What a service reads and writes beside its topic."""
