from dataclasses import replace

import numpy as np
import pytest

from benchmarks.peers.inputs import Inputs
from benchmarks.peers.learners import refitted
from benchmarks.protocol import DELAYS, error, in_order, last_known, ratio


class NewestLabel:
    def fit(self, features: np.ndarray, labels: np.ndarray) -> None:
        self.newest = labels[-1]

    def predict(self, features: np.ndarray) -> np.ndarray:
        return np.full(len(features), self.newest)


def numbered(rows: int) -> Inputs:
    return Inputs(np.ones((rows, 2)), np.arange(rows, dtype=float), classes=False)


@pytest.mark.parametrize("delay", DELAYS)
def test_a_row_is_predicted_with_just_the_labels_that_have_arrived(delay: int) -> None:
    learned: list[int] = []
    newest = in_order(lambda row: learned[-1], learned.append, 300, delay)
    assert newest[250] == 250 - delay - 1
    assert learned == list(range(300 - delay - 1))
    assert newest.tolist() == last_known(np.arange(300), delay).tolist()


@pytest.mark.parametrize("delay", DELAYS)
def test_a_window_is_refitted_on_schedule_with_the_labels_that_have_arrived(delay: int) -> None:
    newest = refitted(NewestLabel(), numbered(2100), delay)[200:]
    assert (np.unique(newest) + delay + 1).tolist() == [*range(200, 1001, 100), 1500, 2000]
    assert (newest <= np.arange(200, 2100) - delay - 1).all()


@pytest.mark.parametrize("delay", DELAYS)
def test_history_features_hold_no_label_that_has_not_arrived(delay: int) -> None:
    inputs = numbered(900)
    changed = replace(inputs, labels=np.where(inputs.labels >= 500, -1, inputs.labels))
    before, after = (np.nan_to_num(each.with_history(delay).features) for each in (inputs, changed))
    assert np.flatnonzero((before != after).any(axis=1))[0] == 500 + delay + 1


def test_scoring_starts_at_row_201() -> None:
    labels, predictions = np.zeros(204), np.r_[np.ones(200), 6, 0, 0, 0]
    assert error(predictions, labels, classes=True) == 25
    assert error(predictions, labels, classes=False) == 3


def test_only_percentages_have_a_floor_in_a_ratio() -> None:
    assert ratio(0.1, 0.4, classes=True) == 1
    assert ratio(1.0, 0.0, classes=True) == 2
    assert ratio(0.1, 0.4, classes=False) == 0.25
