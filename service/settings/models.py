"""Many models from one settings file: a table `[models.NAME]` for each, over the settings that they share."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from service.errors import UserError
from service.settings.commands import ServeSettings
from service.settings.loading import load, read_file

_SHARED = ("host", "port", "token", "workers", "data_dir", "only", "name")


class ListedSettings(ServeSettings):
    """A model with a table in the file. Its data folder lies in the one that all the models share."""


def load_models(flags: Mapping[str, Any], config: Path | None) -> list[ServeSettings]:
    """The settings of each model that this instance runs. A model's table beats all else."""
    tables = read_file(config).get("models")
    if tables is None:
        models = [load(ServeSettings, flags, config)]
    elif isinstance(tables, dict) and tables and all(isinstance(table, dict) for table in tables.values()):
        models = [_model(name, table, flags, config) for name, table in tables.items()]
    else:
        raise UserError(f"{config}: models must have a table for each model, as in [models.price]")
    # Each would learn the other's events and obey its commands. They may share a topic of labels.
    topics = Counter((m.kafka, topic) for m in models for topic in (m.topic, m.write_topic) if topic)
    if shared := [topic for (_, topic), count in topics.items() if count > 1]:
        raise UserError(f"{config}: two models have the topic {shared[0]}, and each needs its own")
    wanted = models[0].only
    if unknown := [name for name in wanted if name not in {model.name for model in models}]:
        raise UserError(f"--only: there is no model {unknown[0]!r} in the settings file")
    return [model for model in models if not wanted or model.name in wanted]


def _model(name: str, table: dict[str, Any], flags: Mapping[str, Any], config: Path | None) -> ServeSettings:
    place = f"{config}: models.{name}"
    for key in table:
        if key not in ServeSettings.model_fields:
            raise UserError(f"{place}: no such setting: {key!r}")
        if key in _SHARED:
            raise UserError(f"{place}: {key} is not a setting of one model; put it at the top of the file")
    try:
        model = load(ListedSettings, flags, config, table | {"name": name})
    except UserError as error:
        raise UserError(f"{place}: {error}") from None
    return model.model_copy(update={"data_dir": model.data_dir / name})
