"""Which search the settings name, and where it runs."""

from functools import partial

from ga import automl, search
from ga.background import Method, Searches
from ga.improved import improved_search
from service.errors import UserError
from service.settings import ModelSettings


def open_searches(settings: ModelSettings, wait: bool) -> Searches:
    """A context manager. With `wait`, a search lands at a fixed label count, as a replay needs."""
    return Searches(wait=wait, method=search_method(settings))


def search_method(settings: ModelSettings) -> Method:
    if settings.automl is None:
        return search
    try:
        return partial(improved_search, backend=automl.backend(settings.automl))
    except automl.Unavailable as error:
        raise UserError(f"--automl: {error}") from None
