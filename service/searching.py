"""Which search the settings name."""

from functools import partial

from ga import automl, search
from ga.background import Method
from ga.improved import improved_search
from service.errors import UserError
from service.settings import ModelSettings


def search_method(settings: ModelSettings) -> Method:
    if settings.automl is None:
        return search
    try:
        return partial(improved_search, backend=automl.backend(settings.automl))
    except automl.Unavailable as error:
        raise UserError(f"--automl: {error}") from None
