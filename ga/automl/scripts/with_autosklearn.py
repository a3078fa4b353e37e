"""auto-sklearn's Bayesian search, over its equivalents of our learners and feature steps."""

from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
from autosklearn import metrics
from autosklearn.classification import AutoSklearnClassifier
from autosklearn.regression import AutoSklearnRegressor
from sklearn.model_selection import PredefinedSplit

# Its model: our learner, and our name for those of its hyperparameters that mean the same.
MODELS = {
    "sgd": ("linear", {}),
    "k_nearest_neighbors": ("neighbours", {"n_neighbors": "neighbours"}),
    "decision_tree": ("tree", {"min_samples_leaf": "least"}),
    "extra_trees": ("forest", {"min_samples_leaf": "least"}),
    "gradient_boosting": (
        "boosting",
        {"learning_rate": "shrinkage", "max_leaf_nodes": "leaves", "min_samples_leaf": "least"},
    ),
    "mlp": ("network", {"learning_rate_init": "rate", "num_nodes_per_layer": "units"}),
}
STEPS = {
    "no_preprocessing": "standard",
    "pca": "principal",
    "polynomial": "interactions",
    "select_percentile_{task}": "selected",
}
TRIAL_SECONDS = 30


def search(
    x: np.ndarray, y: np.ndarray, split: int, classify: bool, options: dict, trials: int, seed: int
) -> dict[str, Any]:
    kind, task = ("classifier", "classification") if classify else ("regressor", "regression")
    models = [model for model, (learner, _) in MODELS.items() if learner in options]
    steps = {theirs.format(task=task): ours for theirs, ours in STEPS.items()}
    automl = (AutoSklearnClassifier if classify else AutoSklearnRegressor)(
        # The count of trials ends the search, long before this time.
        time_left_for_this_task=2 * TRIAL_SECONDS * (trials + 1),
        per_run_time_limit=TRIAL_SECONDS,
        smac_scenario_args={"runcount_limit": trials},
        include={kind: models, "feature_preprocessor": list(steps)},
        resampling_strategy=PredefinedSplit(np.where(np.arange(len(y)) < split, -1, 0)),
        metric=metrics.log_loss if classify else metrics.mean_squared_error,
        initial_configurations_via_metalearning=0,
        ensemble_class=None,
        load_models=False,
        disable_evaluator_output=True,
        tmp_folder=str(Path.cwd() / uuid4().hex),
        seed=seed,
    )
    automl.fit(x, y)
    history = automl.automl_.runhistory_
    finished = [run for run, result in history.data.items() if result.status.name == "SUCCESS"]
    if not finished:
        raise RuntimeError(f"no trial finished: {[run.additional_info for run in history.data.values()]}")
    best = history.ids_config[min(finished, key=lambda run: history.data[run].cost).config_id]
    model = best[f"{kind}:__choice__"]
    learner, names = MODELS[model]
    settings = {ours: float(best[f"{kind}:{model}:{theirs}"]) for theirs, ours in names.items()}
    return {"learner": learner, "step": steps[best["feature_preprocessor:__choice__"]], **settings}
