"""The settings that say what an event's fields mean."""

from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, model_validator

from service.settings.base import Flag, Name, Settings
from service.settings.values import Names


class FieldSettings(Settings):
    """For events and files alike."""

    id: Annotated[Name, Flag("NAME")] = Field("id", description="The field that joins a row to its label.")
    ignore: Annotated[Names, Flag("A,B")] = Field(
        (), description="Fields that are never features, with all that is nested in them."
    )


class MessageSettings(FieldSettings):
    """For messages in a topic or a request."""

    # The URL may hold a password too.
    schema_registry: Annotated[Name | None, Flag("URL")] = Field(
        None, repr=False, description="The schema registry, for Avro and JSON Schema messages."
    )
    schema_registry_user: Annotated[Name | None, Flag("NAME")] = Field(
        None, description="The user or API key for the schema registry."
    )
    schema_registry_password: Annotated[SecretStr | None, Flag("SECRET")] = Field(
        None, description="That user's password. Prefer the variable: others can read a command line."
    )
    schema_registry_ca: Annotated[Path | None, Flag("FILE")] = Field(
        None, description="The PEM certificates to trust for the schema registry, in place of the system's."
    )

    @model_validator(mode="after")
    def _registry_is_whole(self) -> Self:
        if (self.schema_registry_user is None) != (self.schema_registry_password is None):
            raise ValueError("--schema-registry-user and --schema-registry-password go together")
        if self.schema_registry is None:
            if self.schema_registry_user or self.schema_registry_ca:
                raise ValueError("the schema registry's user and CA need --schema-registry")
        elif not _is_http(self.schema_registry):
            raise ValueError("--schema-registry is one URL, such as http://localhost:8081")
        return self


def _is_http(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
