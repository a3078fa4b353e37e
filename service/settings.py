"""Every setting, declared once. Each is a flag, a `SUREFOOT_*` variable and a key of a TOML file."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar, get_args

from pydantic import AfterValidator, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails, PydanticCustomError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict

from service.errors import UserError


@dataclass(frozen=True)
class Flag:
    """How a setting looks on the command line, where its name does not say."""

    value: str | None = None
    name: str | None = None
    positional: bool = False


Name = Annotated[str, Field(min_length=1)]
TaskName = Literal["regression", "classification"]
TASK = Flag("regression|classification")
Port = Annotated[int, Field(ge=1, le=65535, description="The port to listen on."), Flag("P")]
File = Annotated[
    Path, Field(description="A CSV or JSON Lines file, one event a row."), Flag("FILE", positional=True)
]
Target = Annotated[Name, Field(description="The column that holds the label."), Flag("NAME")]
Seed = Annotated[int, Field(ge=0, lt=2**32, description="The seed of every random choice."), Flag("S")]
BackendName = Literal["builtin", "flaml", "tpot", "autogluon", "pycaret", "autosklearn"]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SUREFOOT_", env_ignore_empty=True, frozen=True)


class ModelSettings(Settings):
    time: Annotated[Name | None, Flag("NAME")] = Field(
        None, description="The field that holds a row's own time, for calendar features and lags."
    )
    key: Annotated[Name | None, Flag("NAME")] = Field(
        None, description="The field that names a row's series. History is kept for each."
    )
    label_delay: Annotated[int | None, Flag("N")] = Field(
        None, ge=0, le=100_000, description="Treat an already labelled row's label as arriving N rows later."
    )
    seed: Seed = 0
    search: Annotated[bool, Flag(name="--search/--no-search")] = Field(
        True, description="Search for a better ensemble after warm-up and after each global alarm."
    )
    automl: Annotated[Name | None, Flag("NAME")] = Field(
        None,
        description="Search windows only, and let this AutoML back end find the pipelines: "
        "builtin, flaml, tpot, autogluon, pycaret or autosklearn.",
    )

    @model_validator(mode="after")
    def _automl_has_a_search(self) -> Self:
        if self.automl and not self.search:
            raise ValueError("--automl names a way to search, so it cannot go with --no-search")
        return self


class KafkaSettings(Settings):
    kafka: Annotated[Name | None, Flag("HOST:PORT")] = Field(
        None, description="Kafka's bootstrap servers, separated by commas."
    )
    topic: Annotated[Name | None, Flag("NAME")] = Field(None, description="The topic that holds the events.")

    @model_validator(mode="after")
    def _kafka_has_a_topic(self) -> Self:
        if (self.kafka is None) != (self.topic is None):
            raise ValueError("--kafka and --topic go together: give both or neither")
        return self


class ServeSettings(KafkaSettings, ModelSettings):
    task: Annotated[TaskName, TASK] = Field(description="Whether labels are numbers or classes.")
    target: Annotated[Name | None, Flag("NAME")] = Field(
        None, description="The field that holds the label in flat events."
    )
    data_dir: Annotated[Path, Flag("DIR")] = Field(
        Path("surefoot-data"), description="The folder for checkpoints, the join and the embedded log."
    )
    host: Annotated[Name, Flag("H")] = Field("127.0.0.1", description="The address to listen on.")
    port: Port = 8000
    checkpoint_interval: Annotated[float, Flag("SECONDS")] = Field(
        10, gt=0, allow_inf_nan=False, description="The time between checkpoints while events arrive."
    )
    join_window: Annotated[int, Flag("N")] = Field(
        1_000_000, ge=1, description="Remember an id until N further events with an id have come."
    )


class DemoSettings(Settings):
    port: Port = 8000


class ReplaySettings(ModelSettings):
    file: File
    target: Target
    task: Annotated[TaskName | None, TASK] = Field(
        None, description="Whether labels are numbers or classes. Without it, the labels decide."
    )
    predictions: Annotated[Path | None, Flag("OUT.csv")] = Field(
        None, description="Write each row's prediction to this CSV file."
    )
    json_output: Annotated[bool, Flag(name="--json")] = Field(
        False, description="Print the summary as one JSON object."
    )


class SendSettings(KafkaSettings):
    file: File
    target: Target
    url: Annotated[Name | None, Flag("URL")] = Field(None, description="The address of a running service.")
    rate: Annotated[float | None, Flag("N")] = Field(
        None, gt=0, allow_inf_nan=False, description="Events a second. Without it, as fast as possible."
    )

    @model_validator(mode="after")
    def _has_one_destination(self) -> Self:
        if (self.url is None) == (self.kafka is None):
            raise ValueError("give either --url, or --kafka and --topic")
        return self


class GenerateSettings(KafkaSettings):
    out: Annotated[Path | None, Flag("FILE")] = Field(
        None, description="The file to write: JSON Lines if it ends in .jsonl, otherwise CSV."
    )
    truth: Annotated[Path | None, Flag("FILE")] = Field(
        None, description="Where to write the true drifts. Without it, OUT.drifts.json or TOPIC.drifts.json."
    )
    drift: Annotated[Literal["shift", "moving", "mixed", "random"], Flag("KIND")] = Field(
        "random", description="One fast drift (shift), one slow (moving), or 2 to 10 (mixed, random)."
    )
    drift_rate: Annotated[float | None, Flag("R")] = Field(
        None, ge=1e-6, le=1, description="Each drift takes 1/R steps. Without it, its kind decides."
    )
    rows: Annotated[int | None, Flag("N")] = Field(
        None, ge=100, le=10**9, description="The rows before the first step. Without it, 100 to 100,000."
    )
    features: Annotated[int | None, Flag("N")] = Field(
        None, ge=3, le=200, description="How many features. Without it, 3 to 50."
    )
    steps: Annotated[int, Flag("N")] = Field(200, ge=1, le=10**9, description="The steps in time.")
    growth: Annotated[int, Flag("N")] = Field(20, ge=1, le=10**9, description="The rows of each step.")
    complexity: Annotated[float | None, Flag("C")] = Field(
        None, ge=0.05, le=0.95, description="The share of the target's variance that a linear fit misses."
    )
    seed: Seed = 0

    @model_validator(mode="after")
    def _has_one_destination(self) -> Self:
        if (self.out is None) == (self.kafka is None):
            raise ValueError("give either --out, or --kafka and --topic")
        return self


def _some_of(*options: str) -> AfterValidator:
    def check(text: str) -> str:
        chosen = dict.fromkeys(part.strip() for part in text.split(","))
        if not chosen.keys() <= set(options):
            raise PydanticCustomError("choice", f"choose among {','.join(options)}, with commas between")
        return ",".join(chosen)

    return AfterValidator(check)


class StudySettings(Settings):
    preset: Annotated[Literal["small", "full"], Flag("small|full")] = Field(
        "small", description="Small data sets and searches, or the paper's 1,000 data sets a cell."
    )
    tables: Annotated[str, _some_of(*"23456"), Flag("LIST")] = Field(
        "2,3,4,5,6", description="Which of the paper's tables to make."
    )
    datasets: Annotated[int | None, Flag("N")] = Field(
        None, ge=1, le=10_000, description="The data sets of each cell, in the place of the preset's."
    )
    automl: Annotated[BackendName | None, Flag("NAME")] = Field(
        None, description="The AutoML back end of Tables 2 to 5. Without it, builtin (small) or tpot (full)."
    )
    libraries: Annotated[str, _some_of(*get_args(BackendName)), Flag("LIST")] = Field(
        ",".join(get_args(BackendName)), description="The AutoML back ends of Table 6."
    )
    results: Annotated[Path, Flag("DIR")] = Field(
        Path("surefoot-study"), description="The folder for results. A study goes on from what it holds."
    )
    workers: Annotated[int, Flag("N")] = Field(2, ge=1, le=256, description="The runs to make at once.")
    seed: Seed = 0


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
