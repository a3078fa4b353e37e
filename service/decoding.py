"""The decoder that a service's settings describe."""

from service.settings import ServeSettings
from streams.events import Decoder
from streams.registry import Registry


def decoder_for(settings: ServeSettings) -> Decoder:
    names = settings.target, settings.time, settings.key, settings.id
    return Decoder(settings.task, *names, settings.ignore, _registry(settings))


def _registry(settings: ServeSettings) -> Registry | None:
    if settings.schema_registry is None:
        return None
    user, password = settings.schema_registry_user, settings.schema_registry_password
    credentials = (user, password.get_secret_value()) if user and password is not None else None
    return Registry(settings.schema_registry, credentials, settings.schema_registry_ca)
