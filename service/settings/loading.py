"""Reading settings from flags, variables and a TOML file."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import SecretStr, ValidationError
from pydantic_core import ErrorDetails
from pydantic_settings import EnvSettingsSource

from service.errors import UserError
from service.settings.base import Flag, Settings
from service.settings.commands import DemoSettings, ReplaySettings, SendSettings, ServeSettings
from service.settings.control import RollbackSettings
from service.settings.experiments import GenerateSettings, StudySettings

S = TypeVar("S", bound=Settings)
_KINDS = (
    DemoSettings,
    ServeSettings,
    ReplaySettings,
    SendSettings,
    RollbackSettings,
    GenerateSettings,
    StudySettings,
)
_KEYS = {"models"} | {name for kind in _KINDS for name in kind.model_fields}


def flag_of(kind: type[Settings], name: str) -> Flag:
    """A setting's declared flag, with its name filled in."""
    flag = next(item for item in kind.model_fields[name].metadata if isinstance(item, Flag))
    default = flag.value if flag.positional else "--" + name.replace("_", "-")
    return Flag(flag.value, flag.name or default, flag.positional)


def load(
    kind: type[S], flags: Mapping[str, Any], config: Path | None = None, table: Mapping[str, Any] = {}
) -> S:
    """Read one command's settings. A flag beats a variable, which beats the file. A model's own
    `table` in the file beats them all.
    """
    variables = EnvSettingsSource(kind)()
    keys = {name: value for name, value in read_file(config).items() if name in kind.model_fields}
    try:
        return kind(**{**keys, **variables, **flags, **table})
    except ValidationError as error:
        origins = {name: f"{config}: {name}" for name in keys}
        origins |= {name: f"SUREFOOT_{name.upper()}" for name in variables}
        origins |= {name: str(flag_of(kind, name).name) for name in flags}
        origins |= {name: name for name in table}
        causes = (_explain(kind, fault, origins) for fault in error.errors())
        raise UserError("; ".join(map(without_credentials, causes))) from None


def without_credentials(message: str) -> str:
    """A message in which no URL has its user, its password or its query.

    >>> without_credentials("cannot reach https://me:p@ss@registry/ids?key=k now")
    'cannot reach https://***@registry/ids?*** now'
    """
    message = re.sub(r"(?<=://)\S*@", "***@", message)
    return re.sub(r"(://[^\s?]*\?)[^\s'\"]+", r"\1***", message)


def read_file(config: Path | None) -> dict[str, Any]:
    if config is None:
        return {}
    try:
        keys = tomllib.loads(config.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UserError(f"{config}: {error.strerror}") from None
    except ValueError as error:
        # Only the place is told: the parser's own words can quote part of a secret.
        place = re.search(r" \(at [\w ,]+\)$", str(error))
        raise UserError(f"{config} is not TOML{place[0] if place else ' in UTF-8'}") from None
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
    is_secret = _holds_secret(kind.model_fields[name].annotation)
    # A table or an array in the wrong place may hold anything, as [kafka] might a password.
    shown = "" if is_secret or isinstance(fault["input"], dict | list) else f" {_masked(fault['input'])!r}"
    return f"{origins[name]}{shown}: {fault['msg'][0].lower()}{fault['msg'][1:]}"


def _masked(value: object) -> object:
    """A wrong address may have lost its scheme, or have a space in its password."""
    return re.sub(r"(?s)^(\w+://)?.*@", r"\1***@", value) if isinstance(value, str) else value


def _holds_secret(annotation: object) -> bool:
    return annotation is SecretStr or any(map(_holds_secret, get_args(annotation)))
