"""Which search the settings name, and where it runs."""

from concurrent.futures import Executor
from functools import partial

from joblib import cpu_count

from ga import automl, search
from ga.background import Method, Searches
from ga.cluster import Cluster, spread_search
from ga.improved import improved_search
from ga.pool import LocalPool
from service.errors import UserError
from service.settings import ModelSettings
from service.settings.models import ListedSettings

_MOST_AT_ONCE = 4
"""Each search is a process of some hundreds of megabytes."""


def open_searches(settings: ModelSettings, wait: bool) -> Searches:
    """A context manager. With `wait`, a search lands at a fixed label count, as a replay needs."""
    return Searches(wait, _executor(settings, wait), search_method(settings, wait))


def search_method(settings: ModelSettings, wait: bool = False) -> Method:
    if settings.automl is None:
        return spread_search if settings.dask else partial(search, cores=_cores(settings, wait))
    try:
        return partial(improved_search, backend=automl.backend(settings.automl))
    except automl.Unavailable as error:
        raise UserError(f"--automl: {error}") from None


def working_cluster(address: str) -> Cluster:
    """For a command that can do nothing without it: a cluster that has just run a job."""
    cluster = Cluster(address)
    if error := cluster.submit(int).exception():
        cluster.shutdown()
        raise UserError(f"--dask: {error}")
    return cluster


def _executor(settings: ModelSettings, wait: bool) -> Executor:
    if settings.dask:
        return working_cluster(settings.dask) if wait else Cluster(settings.dask)
    if not isinstance(settings, ListedSettings):
        return LocalPool(keep=wait)
    turns = [settings.data_dir.parent / f"search-{n}.lock" for n in range(min(_MOST_AT_ONCE, _spare_cores()))]
    return LocalPool(keep=wait, turns=turns)


def _cores(settings: ModelSettings, wait: bool) -> int:
    """For one search. Those of many models run side by side."""
    if wait:
        return int(cpu_count())
    return max(1, _spare_cores() // _MOST_AT_ONCE) if isinstance(settings, ListedSettings) else _spare_cores()


def _spare_cores() -> int:
    """However low its priority, a thread holds its core for a time slice, which a request would wait out."""
    return max(1, int(cpu_count()) - 1)
