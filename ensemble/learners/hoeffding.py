"""River's Hoeffding tree, which splits only when the evidence for the split is clear."""

from typing import Any

import numpy as np
from river import tree

from ensemble.arrays import Floats
from ensemble.forms.trees import Trees
from ensemble.learners.exported import SPEEDS, Split, average_of
from ensemble.learners.learner import Fitted, Learner, Settings
from ensemble.sample import Sample


def grow(sample: Sample, settings: Settings) -> Any:
    shared = {"grace_period": int(settings["grace"]), "delta": 0.05, "tau": 0.3, "max_depth": 12}
    if sample.classes:
        model = tree.HoeffdingTreeClassifier(leaf_prediction="mc", **shared)
    else:
        splitter = tree.splitter.QOSplitter(allow_multiway_splits=False)
        model = tree.HoeffdingTreeRegressor(leaf_prediction="mean", splitter=splitter, **shared)
    for row, label in zip(sample.z.tolist(), sample.y.tolist(), strict=True):
        model.learn_one(dict(enumerate(row)), label)
    return model


def export(model: Any, classes: int, adaptation: float) -> Trees:
    def visit(node: Any) -> Split | Floats:
        if hasattr(node, "children"):
            return Split(node.feature, node.threshold, node.children)
        said = node.prediction({}, tree=model)
        return np.array([said.get(k, 0.0) for k in range(classes)] if classes else [said])

    # River has no public way to reach a tree's nodes.
    return average_of([model._root], visit, classes, adaptation)


def fit(sample: Sample, settings: Settings) -> Fitted:
    sample = sample.thinned(1500)
    form = export(grow(sample, settings), sample.classes, settings["adaptation"])
    return Fitted(form, sample.z.size * (4000 + 400 * sample.width))


LEARNER = Learner(fit, len(SPEEDS), {"grace": (50, 25, 100), "adaptation": (0.1, 0.02, 0.3)}, most_inputs=12)
