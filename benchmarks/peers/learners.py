"""Each peer prepares its input and returns the run itself, so that only the run is timed.

Libraries are imported late: the project's own environment has none of them, and CapyMOA starts Java.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from benchmarks.peers.inputs import Inputs
from benchmarks.protocol import UNSCORED, in_order, last_known

Run = Callable[[], np.ndarray]
"""Gives a prediction for every row."""

MOA_TREES = 30
RIVER_TREES = 10
WINDOW = 5000


def last_label(inputs: Inputs, delay: int) -> Run:
    return lambda: last_known(inputs.labels, delay)


def moa_arf(inputs: Inputs, delay: int) -> Run:
    name = "AdaptiveRandomForestClassifier" if inputs.classes else "AdaptiveRandomForestRegressor"
    return _moa(name, inputs, delay, ensemble_size=MOA_TREES)


def moa_srp(inputs: Inputs, delay: int) -> Run:
    return _moa("StreamingRandomPatches", inputs, delay, ensemble_size=MOA_TREES)


def moa_soknl(inputs: Inputs, delay: int) -> Run:
    return _moa("SOKNL", inputs, delay, ensemble_size=MOA_TREES)


def moa_samknn(inputs: Inputs, delay: int) -> Run:
    return _moa("SAMkNN", inputs, delay, limit=1000)


def river_arf(inputs: Inputs, delay: int) -> Run:
    from river.forest import ARFClassifier, ARFRegressor

    forest = ARFClassifier if inputs.classes else ARFRegressor
    return one_by_one(forest(n_models=RIVER_TREES, seed=1), inputs, delay)


def one_by_one(model: Any, inputs: Inputs, delay: int) -> Run:
    """Any model that follows river's protocol."""
    records, labels = [dict(enumerate(row)) for row in inputs.features.tolist()], inputs.labels.tolist()
    return lambda: in_order(
        lambda row: model.predict_one(records[row]),
        lambda row: model.learn_one(records[row], labels[row]),
        len(labels),
        delay,
    )


def lightgbm_window(inputs: Inputs, delay: int) -> Run:
    from lightgbm import LGBMClassifier, LGBMRegressor

    model = (LGBMClassifier if inputs.classes else LGBMRegressor)(reg_lambda=1, n_jobs=1, verbose=-1)
    return lambda: refitted(model, inputs, delay)


def lightgbm_history(inputs: Inputs, delay: int) -> Run:
    return lightgbm_window(inputs.with_history(delay), delay)


def lightgbm_change(inputs: Inputs, delay: int) -> Run:
    """Learns how far the label is from the last known one."""
    level = last_known(inputs.labels, delay)
    change = lightgbm_window(replace(inputs.with_history(delay), labels=inputs.labels - level), delay)
    return lambda: level + change()


def refitted(model: Any, inputs: Inputs, delay: int) -> np.ndarray:
    """Refits on the newest labels that have arrived: every 100 rows up to row 1,000, then every 500."""
    rows = len(inputs.labels)
    predictions = np.zeros(rows)
    refits = [row for row in range(UNSCORED, rows, 100) if row < 1000 or row % 500 == 0]
    for first, end in pairwise([*refits, rows]):
        arrived = first - delay
        model.fit(inputs.features[:arrived][-WINDOW:], inputs.labels[:arrived][-WINDOW:])
        predictions[first:end] = model.predict(inputs.features[first:end])
    return predictions


def _moa(name: str, inputs: Inputs, delay: int, **settings: int) -> Run:
    from capymoa import classifier, regressor
    from capymoa.stream import NumpyStream

    kind, module = ("categorical", classifier) if inputs.classes else ("numeric", regressor)
    stream = NumpyStream(inputs.features, inputs.labels, target_type=kind)
    model = getattr(module, name)(stream.get_schema(), **settings)
    instances = list(stream)
    return lambda: in_order(
        lambda row: model.predict(instances[row]),
        lambda row: model.train(instances[row]),
        len(instances),
        delay,
    )
