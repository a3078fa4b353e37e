import numpy as np
import pytest

from service.study.estimates import differences, estimate
from service.study.report import markdown
from service.study.results import Key, Result
from service.study.runs import equation_4

KEY = Key("small", 0, "shift", 0, "proposed", "")


def test_equation_4_is_the_mean_of_each_steps_r_squared():
    y = np.concatenate([np.tile([-1.0, 1.0], 50), np.tile([-2.0, 2.0], 50)])
    assert equation_4(y + 1, y, steps=2) == pytest.approx((0 + 0.75) / 2)


def test_steps_too_short_for_r_squared_are_scored_together():
    y = np.tile([-2.0, 2.0], 60)
    assert equation_4(y + 1, y, steps=120) == pytest.approx(0.75)


def test_equation_2_and_its_relative_form():
    result = Result(KEY, initial=0.8, equation_4=0.5, cpu_seconds=0)
    assert result.equation_2 == pytest.approx(0.8 - 0.6 * 0.3)
    assert result.relative == pytest.approx(0.62 / 0.8)
    assert Result(KEY, initial=-0.2, equation_4=-0.5, cpu_seconds=0).relative is None


def test_the_interval_is_students():
    assert estimate([1, 2, 3]) == pytest.approx((2, 1, 4.303 / 3**0.5, 3), abs=1e-3)


def test_differences_pair_the_data_sets():
    grid = {"a": {"c": {0: 1.0, 1: 5.0}}, "b": {"c": {1: 7.0, 2: 9.0}}}
    assert differences(grid, "a") == {"b": {"c": {1: 2.0}}}


def test_a_cell_without_results_shows_no_figure():
    grid = {"row": {"a": {0: 1, 1: 2, 2: 3}, "b": {0: 0.5}, "c": {}, "d": {}}}
    last = markdown(grid, "", {("row", "c"): "not installed"}).splitlines()[-1]
    assert last == "| row | 2.00 ± 2.48 (1.00; 3) | 0.50 (1 data set) | not installed | no result |"
