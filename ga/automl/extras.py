"""Back ends whose libraries install beside Surefoot, as its optional extras."""

import io
import logging
import pkgutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from importlib import metadata

from threadpoolctl import threadpool_limits

from ga.automl.problem import Find, Unavailable


def require(name: str, distribution: str) -> None:
    try:
        metadata.version(distribution)
    except metadata.PackageNotFoundError:
        advice = f"run pip install -c ga/automl/requirements/extras.lock -e '.[{name}]' in Surefoot's folder"
        raise Unavailable(f"{name} is not installed: {advice}") from None


@contextmanager
def start(name: str) -> Iterator[Find]:
    """Only the process that searches imports the library, which takes seconds."""
    with _quiet(), pkgutil.resolve_name(f"ga.automl.with_{name}:start")() as find, threadpool_limits(1):
        yield find


@contextmanager
def _quiet() -> Iterator[None]:
    """Whatever their settings, the libraries print advice and progress bars. A failure still raises."""
    level, unread = logging.root.manager.disable, io.StringIO()
    logging.disable(logging.CRITICAL)
    try:
        with redirect_stdout(unread), redirect_stderr(unread), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)
