"""AutoML back ends. Each searches the catalogue's components and gives a gene, which the engine fits."""

from ga.automl import builtin
from ga.automl.problem import Backend, Problem, Unavailable

__all__ = ["NAMES", "Backend", "Problem", "Unavailable", "backend"]

NAMES = ("builtin", "flaml", "tpot", "autogluon", "pycaret", "autosklearn")


def backend(name: str) -> Backend:
    """The back end of this name, which can be sent to another process. Raises `Unavailable`."""
    if name == "builtin":
        return Backend(builtin.start, windows=12)
    raise Unavailable(f"there is no AutoML back end called {name!r}; choose builtin")
