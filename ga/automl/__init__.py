"""AutoML back ends. Each searches the catalogue's components and gives a gene, which the engine fits."""

from functools import partial

from ga.automl import builtin, extras, outside
from ga.automl.problem import Backend, Problem, Unavailable

__all__ = ["NAMES", "Backend", "Problem", "Unavailable", "backend"]

# Each library's distribution, and how many windows of a search it is run on: fewer for the slower.
EXTRAS = {"flaml": ("flaml", 12), "tpot": ("tpot", 8), "autogluon": ("autogluon.tabular", 6)}
OUTSIDE = {"pycaret": ("pycaret", 4), "autosklearn": ("auto-sklearn", 3)}
NAMES = ("builtin", *EXTRAS, *OUTSIDE)


def backend(name: str) -> Backend:
    """The back end of this name, which can be sent to another process. Raises `Unavailable`."""
    if name == "builtin":
        return Backend(builtin.start, windows=12)
    if name in EXTRAS:
        distribution, windows = EXTRAS[name]
        extras.require(name, distribution)
        return Backend(partial(extras.start, name), windows)
    if name in OUTSIDE:
        distribution, windows = OUTSIDE[name]
        return Backend(partial(outside.start, outside.interpreter(name, distribution), name), windows)
    raise Unavailable(f"there is no AutoML back end called {name!r}; choose from {', '.join(NAMES)}")
