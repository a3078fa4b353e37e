import numpy as np

from ensemble import Batch, Engine, Rows


def test_intervals_hold_their_coverage_within_a_few_long_delays():
    rng, delay = np.random.default_rng(0), 6_000
    x = rng.gamma(6, 1, 7 * delay)
    y = (8 + 3 * x) * rng.lognormal(0, 0.25, len(x))
    said = Engine("regression", delay).run(Batch.labelled(Rows.from_columns({"x": x}), y)).predictions.values
    covered = (said[:, 1] <= y) & (y <= said[:, 2])
    assert 0.88 < covered[3 * delay :].mean() < 0.92
