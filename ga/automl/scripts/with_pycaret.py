"""PyCaret compares its equivalents of our learners, then tunes the best over the catalogue's values."""

from typing import Any

import numpy as np
import pandas as pd
from pycaret.classification import ClassificationExperiment
from pycaret.regression import RegressionExperiment
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import PredefinedSplit

# Our learner: PyCaret's model, and for each of our settings its parameter and how to convert a value.
Equivalents = dict[str, tuple[str, dict[str, tuple[str, Any]]]]
EQUIVALENTS: Equivalents = {
    "linear": ("ridge", {"penalty": ("alpha", float)}),
    "neighbours": ("knn", {"neighbours": ("n_neighbors", int)}),
    "tree": ("dt", {"depth": ("max_depth", int), "least": ("min_samples_leaf", int)}),
    "forest": ("et", {"trees": ("n_estimators", int), "least": ("min_samples_leaf", int)}),
    "boosting": (
        "lightgbm",
        {
            "trees": ("n_estimators", int),
            "leaves": ("num_leaves", int),
            "shrinkage": ("learning_rate", float),
            "least": ("min_child_samples", int),
        },
    ),
    "network": ("mlp", {"rate": ("learning_rate_init", float)}),  # tuning its layers fails in PyCaret 3.3
}
FOR_CLASSES: Equivalents = {"linear": ("lr", {"penalty": ("C", lambda penalty: 1 / penalty)})}


def search(
    x: np.ndarray, y: np.ndarray, split: int, classify: bool, options: dict, trials: int, seed: int
) -> dict[str, Any]:
    experiment = _experiment(x, y, split, classify, seed)
    equivalents = {**EQUIVALENTS, **(FOR_CLASSES if classify else {})}
    learners = {equivalents[name][0]: name for name in options if name in equivalents}
    model = experiment.compare_models(list(learners), sort="Loss", turbo=False, verbose=False)
    learner = learners[experiment.pull().index[0]]
    settings, values = equivalents[learner][1], options[learner]
    grid = {key: [convert(v) for v in values[name]] for name, (key, convert) in settings.items()}
    tuned = experiment.tune_model(
        model,
        n_iter=max(2, trials - len(learners)),
        custom_grid=grid,
        optimize="Loss",
        choose_better=False,
        verbose=False,
    ).get_params()
    chosen = {name: values[name][grid[key].index(tuned[key])] for name, (key, _) in settings.items()}
    return {"learner": learner, **chosen}


def _experiment(x: np.ndarray, y: np.ndarray, split: int, classify: bool, seed: int) -> Any:
    table = pd.DataFrame(x).add_prefix("x").assign(label=y)
    experiment = ClassificationExperiment() if classify else RegressionExperiment()
    experiment.setup(
        table,
        target="label",
        test_data=table[split:],  # never read, but without it PyCaret would set rows aside
        index=False,
        preprocess=False,
        fold_strategy=PredefinedSplit(np.where(np.arange(len(y)) < split, -1, 0)),
        n_jobs=1,
        session_id=seed,
        html=False,
        verbose=False,
        system_log=False,
        memory=False,
    )
    if classify:
        experiment.add_metric("loss", "Loss", log_loss, target="pred_proba", greater_is_better=False)
    else:
        experiment.add_metric("loss", "Loss", mean_squared_error, greater_is_better=False)
    return experiment
