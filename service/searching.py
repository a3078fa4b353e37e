"""Which search the settings name, and where it runs."""

import os
from concurrent.futures import Executor
from functools import partial

from ga import automl, search
from ga.background import Method, Searches
from ga.cluster import Cluster, spread_search
from ga.improved import improved_search
from ga.pool import LocalPool
from service.errors import UserError
from service.settings import ModelSettings
from service.settings.models import ListedSettings

_MOST_AT_ONCE = 4
"""A container sees all of its machine's cores, however little of them and of the memory it may use."""


def open_searches(settings: ModelSettings, wait: bool) -> Searches:
    """A context manager. With `wait`, a search lands at a fixed label count, as a replay needs."""
    method = search_method(settings)
    return Searches(wait, _executor(settings, wait), method)


def search_method(settings: ModelSettings) -> Method:
    if settings.automl is None:
        return spread_search if settings.dask else search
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
    at_once = min(_MOST_AT_ONCE, max(1, (os.cpu_count() or 1) - 1))
    return LocalPool(keep=wait, turns=[settings.data_dir.parent / f"search-{n}.lock" for n in range(at_once)])
