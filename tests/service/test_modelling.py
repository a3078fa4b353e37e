import pytest

from ensemble import Batch, Rows
from service.modelling import new_engine, undecided
from service.settings import ModelSettings


@pytest.mark.parametrize(
    ("flags", "classes", "named"),
    [
        ({"positive": "fruad"}, ["ok", "fraud"], ['--positive "fruad"']),
        ({"threshold": 0.1}, ["ok", "fraud", "refund"], ["needs --positive"]),
        ({"threshold": 0.1, "positive": "fraud"}, ["ok", "fraud", "refund"], []),
        ({"threshold": 0.1}, ["ok", "ok", "fraud"], []),
        ({"threshold": 0.1}, ["up", "down"], ["needs --positive"]),
    ],
)
def test_a_threshold_or_positive_class_with_no_effect_is_named(flags, classes, named):
    engine = new_engine(settings := ModelSettings(**flags), "classification", None)
    labels = classes * 20
    engine.run(Batch.labelled(Rows.from_columns({"x": range(len(labels))}), labels))
    warnings = undecided(settings, engine.status())
    assert len(warnings) == len(named) and all(map(str.__contains__, warnings, named))
