"""The decoder that a service's settings describe."""

from service.settings import ServeSettings
from streams.events import Decoder


def decoder_for(settings: ServeSettings) -> Decoder:
    return Decoder(settings.task, settings.target, settings.time, settings.key, settings.id, settings.ignore)
