"""The settings of the model, which `serve` and `replay` share."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from service.settings.base import Flag, Name, Seed, Settings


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
