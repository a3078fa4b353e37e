import math
from pathlib import Path

import pytest

from benchmarks.replay import replay
from benchmarks.scaling import Shape, generate
from benchmarks.scoring import score
from benchmarks.streams import Stream


def scores(folder: Path, task: str, header: str, rows: list[tuple[object, str]]) -> dict[str, float]:
    """Each row is a label and its line of predictions. 200 unanswered rows come first."""
    rows = [(rows[0][0], ",,")] * 200 + rows
    stream, predictions = Stream("toy", folder / "toy.csv", task, "y"), folder / "predictions.csv"
    stream.path.write_text("x,y\n" + "".join(f"0,{label}\n" for label, _ in rows))
    predictions.write_text(f"{header}\n" + "".join(f"{n},{line}\n" for n, (_, line) in enumerate(rows, 1)))
    return score(stream, predictions)


def test_an_unanswered_number_is_a_zero_outside_its_interval(tmp_path: Path) -> None:
    rows = [(5, "5,4,6"), (5, "5,5,5"), (5, "2,1,3"), (4, ",,")]
    assert scores(tmp_path, "regression", "row,prediction,lower,upper", rows) == {
        "error": 2.5,
        "coverage": 50,
        "unanswered": 1,
    }


def test_classes_are_matched_to_their_columns_by_name(tmp_path: Path) -> None:
    rows = [(1, "1,0.25,0.75"), (1, "2,0.75,0.25"), (2, "2,1,0"), (2, ",,")]
    assert scores(tmp_path, "classification", "row,prediction,p_2,p_1", rows) == pytest.approx(
        {
            "error": 50,
            "log_loss": -math.log(0.75 * 0.25 * 1e-15) / 4,
            "calibration_error": 12.5,
            "unanswered": 1,
        }
    )


def test_a_real_replay_is_scored(tmp_path: Path) -> None:
    stream, predictions = generate(Shape(rows=500, classes=3), tmp_path / "toy.csv"), tmp_path / "out.csv"
    replayed = replay(stream, delay=100, search=False, predictions=predictions)
    scored = score(stream, predictions)
    assert scored["error"] < 30
    assert scored["log_loss"] < math.log(3)
    assert replayed.peak_mb > 20
