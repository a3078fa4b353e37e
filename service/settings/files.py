"""The settings that say how to read a file of events."""

from service.settings.base import File, Settings, Target


class FileSettings(Settings):
    file: File
    target: Target
