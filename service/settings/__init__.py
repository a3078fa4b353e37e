"""Every setting, declared once. Each is a flag, a `SUREFOOT_*` variable and a key of a TOML file."""

from service.settings.base import Settings
from service.settings.commands import DemoSettings, ReplaySettings, SendSettings, ServeSettings
from service.settings.experiments import GenerateSettings, StudySettings
from service.settings.loading import flag_of, load
from service.settings.model import ModelSettings

__all__ = [
    "DemoSettings",
    "GenerateSettings",
    "ModelSettings",
    "ReplaySettings",
    "SendSettings",
    "ServeSettings",
    "Settings",
    "StudySettings",
    "flag_of",
    "load",
]
