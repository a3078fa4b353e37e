"""Array types, and the options that every numba kernel shares."""

import inspect
import sys
import zlib
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]
Array = NDArray[Any]


def kernel(function: Callable[..., Any]) -> Any:
    """Compile with numba, and cache the result. Sums may be reordered, so they vectorise; NaN is kept."""
    # Numba's cache notices a change only in the kernel's own file, though it holds all that the kernel calls.
    function.__qualname__ += f"_{_fingerprint(function.__module__):08x}"
    fastmath = {"reassoc", "contract", "arcp", "nsz"}
    return numba.njit(function, cache=True, nogil=True, error_model="numpy", fastmath=fastmath)


@cache
def _fingerprint(name: str) -> int:
    """A hash of a module's source and of the sources that it imports from this package."""
    module = sys.modules[name]
    homes = {
        value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", "")
        for value in vars(module).values()
    }
    imported = [_fingerprint(home) for home in sorted(homes - {name, None}) if home.startswith("ensemble.")]
    return zlib.crc32(f"{inspect.getsource(module)}{imported}".encode())
