"""The CSV file that `replay --predictions` writes."""

import csv
import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from ensemble.batch import Label, Predictions
from service.errors import UserError
from streams.values import number

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\n")


class PredictionsFile:
    """The header needs the file's last new class, so predictions wait in a temporary file until the end."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._decisions: list[tuple[int, float]] = []
        self.classes: Sequence[Label] | None = None
        """Every class of the file, in the engine's order; None for regression. Set it before `write`."""

    def add(self, size: int, places: Sequence[int], predictions: Predictions) -> None:
        """The next `size` rows, of which those at `places` were predicted."""
        values = np.full((size, predictions.values.shape[1]), np.nan)
        values[places] = predictions.values
        np.save(self._spool, values)
        self._decisions.append(predictions.decision)

    def write(self, out: IO[str]) -> None:
        writer = csv.writer(out, lineterminator="\n")
        classes = self.classes
        columns = ["lower", "upper"] if classes is None else [f"p_{_spelling(label)}" for label in classes]
        writer.writerow(["row", "prediction", *columns])
        empty = [""] * (1 + len(columns))
        for row, cells in enumerate(self._cells(), 1):
            writer.writerow([row, *(cells or empty)])

    def _cells(self) -> Iterator[list[Label] | None]:
        self._spool.seek(0)
        names = None if self.classes is None else tuple(_inert(_spelling(c)) for c in self.classes)
        for decision in self._decisions:
            values = np.load(self._spool)
            # A class that had not come yet had no probability.
            later = [] if names is None else [0.0] * (len(names) - values.shape[1])
            known = None if names is None else names[: values.shape[1]]
            points = Predictions(values, known, decision).points()
            for point, row in zip(points, values.tolist(), strict=True):
                yield None if point is None else row if names is None else [point, *row, *later]


@contextmanager
def predictions_file(path: Path) -> Iterator[PredictionsFile]:
    """Opens the path at once, so that a bad one fails before the work, and writes it on the way out."""
    try:
        with path.open("w", encoding="utf-8", newline="") as out, tempfile.TemporaryFile() as spool:
            predictions = PredictionsFile(spool)
            yield predictions
            predictions.write(out)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from error


def _spelling(label: Label) -> str:
    # The writer does not quote a lone carriage return, after which a spreadsheet would begin a new row.
    return label.replace("\r\n", "\n").replace("\r", "\n") if isinstance(label, str) else json.dumps(label)


def _inert(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) and number(text) is None else text
