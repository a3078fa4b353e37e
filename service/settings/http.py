"""The settings of the HTTP edge."""

from typing import Annotated

from pydantic import Field

from service.settings.base import Flag, Name, Port, Settings


class HttpSettings(Settings):
    host: Annotated[Name, Flag("H")] = Field("127.0.0.1", description="The address to listen on.")
    port: Port = 8000


class ClientSettings(Settings):
    """For the commands that call a running service."""

    url: Annotated[Name | None, Flag("URL")] = Field(None, description="The address of a running service.")
