"""What every kind of file offers. Rows count from 1, without the header and empty rows."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from streams.errors import BadEvent, BadFile
from streams.events import Decoder
from streams.files.options import FileOptions
from streams.files.source import Source
from streams.values import Label, Task, Value, quoted

BATCH_ROWS = 4_096
BATCH_CELLS = 200_000
BATCH_CHARACTERS = 4_000_000
SURVEYED_ROWS = 128
"""The rows in one step of the survey that settles how a column is spelled."""
_STEP_ROWS = 16

T = TypeVar("T")
Columns = dict[str, NDArray[np.float64] | Sequence[Value]]


@dataclass(frozen=True)
class FileBatch:
    """A run of rows. All but `rejected` describe its good rows, in order."""

    numbers: list[int]
    features: Columns | list[dict[str, Value]]
    labels: list[Label | None]
    times: list[float | None]
    keys: list[str | None] | None
    rejected: list[tuple[int, str]]
    """Each bad row's number and reason."""


class EventFile(ABC):
    """A file that is known to have the named target, time, key and columns to ignore."""

    def __init__(self, source: Source, options: FileOptions) -> None:
        self._source, self._options = source, options
        self.path, self.target = source.path, options.target
        self.share_read = 0.0
        if len(set(options.required)) < len(options.required):
            raise BadFile("the target, the time and the key must be different columns")

    @abstractmethod
    def batches(self, task: Task) -> Iterator[FileBatch]:
        """The rows, to learn from."""

    @abstractmethod
    def objects(self) -> Iterator[dict[str, Any] | BadEvent]:
        """Each row as the JSON object of an event, with its values spelled as the service reads them."""

    def _decoder(self, task: Task) -> Decoder:
        options = self._options
        # A whole column tells better than one value whether its digits are dates.
        names = options.target, options.time, options.key, options.id
        return Decoder(task, *names, options.ignore, digit_dates=False)

    def _in_runs(self, rows: Iterator[T], size: int) -> Iterator[list[T]]:
        """Runs of `size` rows, or fewer where the rows are long."""
        while True:
            run: list[T] = []
            limit = self._source.characters + BATCH_CHARACTERS
            while self._source.characters < limit and (
                some := [*islice(rows, min(_STEP_ROWS, size - len(run)))]
            ):
                run += some
            if not run:
                return
            self.share_read = self._source.share_read
            yield run

    def _refuse_repeats(self, found: Sequence[str]) -> None:
        if repeated := [name for name, count in Counter(found).items() if count > 1]:
            raise BadFile(f"{self.path} has more than one column {quoted(repeated[0])}")

    def _refuse_absent(self, absent: Sequence[str], found: Sequence[str]) -> None:
        if absent:
            role = "" if absent[0] in self._options.required else " to ignore"
            some = ", ".join(map(quoted, found[:20])) + (", ..." if len(found) > 20 else "")
            raise BadFile(f"{self.path} has no column {quoted(absent[0])}{role}; it has {some}")
