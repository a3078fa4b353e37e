"""Arrays as plain data, for checkpoints and snapshots. Reading one runs no code."""

import msgspec
import numpy as np


class PackedArray(msgspec.Struct, frozen=True, tag="array"):
    dtype: str
    shape: tuple[int, ...]
    data: memoryview

    @classmethod
    def of(cls, array: np.ndarray) -> "PackedArray":
        """A view of the array, not a copy."""
        return cls(array.dtype.str, array.shape, array.reshape(-1).view(np.uint8).data)

    def unpack(self) -> np.ndarray:
        """An aligned, writable copy."""
        return np.frombuffer(self.data, self.dtype).reshape(self.shape).copy()
