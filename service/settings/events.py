"""The settings that say what an event's fields mean."""

from service.settings.base import Settings


class FieldSettings(Settings):
    """For events and files alike."""


class MessageSettings(FieldSettings):
    """For messages in a topic or a request."""
