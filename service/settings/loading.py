"""Reading settings from flags, variables and a TOML file."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails
from pydantic_settings import EnvSettingsSource

from service.errors import UserError
from service.settings.base import Flag, Settings
from service.settings.commands import ReplaySettings, SendSettings, ServeSettings
from service.settings.experiments import GenerateSettings, StudySettings

S = TypeVar("S", bound=Settings)
_KINDS = ServeSettings, ReplaySettings, SendSettings, GenerateSettings, StudySettings
_KEYS = {name for kind in _KINDS for name in kind.model_fields}


def flag_of(kind: type[Settings], name: str) -> Flag:
    """A setting's declared flag, with its name filled in."""
    flag = next(item for item in kind.model_fields[name].metadata if isinstance(item, Flag))
    default = flag.value if flag.positional else "--" + name.replace("_", "-")
    return Flag(flag.value, flag.name or default, flag.positional)


def load(kind: type[S], flags: Mapping[str, Any], config: Path | None = None) -> S:
    """Read one command's settings. A flag beats a variable, which beats the file."""
    variables = EnvSettingsSource(kind)()
    keys = {name: value for name, value in _read(config).items() if name in kind.model_fields}
    try:
        return kind(**{**keys, **variables, **flags})
    except ValidationError as error:
        origins = {name: f"{config}: {name}" for name in keys}
        origins |= {name: f"SUREFOOT_{name.upper()}" for name in variables}
        origins |= {name: str(flag_of(kind, name).name) for name in flags}
        raise UserError("; ".join(_explain(kind, fault, origins) for fault in error.errors())) from None


def _read(config: Path | None) -> dict[str, Any]:
    if config is None:
        return {}
    try:
        keys = tomllib.loads(config.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UserError(f"{config}: {error.strerror}") from None
    except ValueError as error:
        raise UserError(f"{config} is not TOML: {error}") from None
    # One file may serve several commands, so only a key that none of them has is a mistake.
    if unknown := sorted(keys.keys() - _KEYS):
        raise UserError(f"{config}: no such setting: {', '.join(map(repr, unknown))}")
    return keys


def _explain(kind: type[Settings], fault: ErrorDetails, origins: Mapping[str, str]) -> str:
    if not fault["loc"]:
        return str(fault["ctx"]["error"])
    name = str(fault["loc"][0])
    if fault["type"] == "missing":
        return f"{flag_of(kind, name).name} is required"
    return f"{origins[name]} {fault['input']!r}: {fault['msg'][0].lower()}{fault['msg'][1:]}"
