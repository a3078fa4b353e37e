"""The errors that a replay reports, over every labelled row that had a prediction."""

import math
from collections.abc import Sequence

import numpy as np

from ensemble.batch import Label, Predictions
from ensemble.labels import Labels

_LEAST_PROBABILITY = 1e-15


class RegressionScores:
    def __init__(self) -> None:
        self.rows = 0
        self._root_of_squares = self._absolute = 0.0
        self._covered = 0

    def add(self, predictions: Predictions, labels: Sequence[Label | None]) -> None:
        truth = np.array(labels, np.float64)
        scored = ~np.isnan(truth) & ~np.isnan(predictions.values[:, 0])
        truth, (point, lower, upper) = truth[scored], predictions.values[scored].T
        errors = np.abs(truth - point).tolist()
        self.rows += len(errors)
        self._root_of_squares = math.hypot(self._root_of_squares, *errors)
        self._absolute += sum(errors)
        self._covered += int(np.count_nonzero((lower <= truth) & (truth <= upper)))

    def means(self) -> dict[str, float]:
        return {
            "rmse": self._root_of_squares / math.sqrt(self.rows),
            "mae": self._absolute / self.rows,
            "percent_in_interval": 100 * self._covered / self.rows,
        }


class ClassificationScores:
    def __init__(self) -> None:
        self.rows = self._wrong = 0
        self._loss = 0.0

    def add(self, predictions: Predictions, labels: Sequence[Label | None]) -> None:
        if not predictions.classes:
            return
        truth, _ = Labels(classify=True, classes=list(predictions.classes)).encode(labels)
        scored = ~np.isnan(truth) & ~np.isnan(predictions.values[:, 0])
        places, probabilities = truth[scored].astype(int), predictions.values[scored]
        # A class that the model has not learned yet had no probability.
        given = (probabilities * (np.arange(probabilities.shape[1]) == places[:, None])).sum(axis=1)
        self.rows += len(places)
        self._wrong += int(np.count_nonzero(probabilities.argmax(axis=1) != places))
        self._loss -= float(np.log(np.maximum(given, _LEAST_PROBABILITY)).sum())

    def means(self) -> dict[str, float]:
        return {"percent_wrong": 100 * self._wrong / self.rows, "log_loss": self._loss / self.rows}
