"""The contract that every learner in the catalogue keeps, and each scoring form against its library."""

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import ExtraTreeRegressor
from threadpoolctl import threadpool_limits

from ensemble.catalogue import LEARNERS
from ensemble.forms import Form
from ensemble.forms.maths import softmax
from ensemble.learners import forest, hoeffding
from ensemble.sample import Sample
from tests.ensemble.drifting import restored, same_state

CASES = [
    (name, classes)
    for name, learner in LEARNERS.items()
    for classes in (0, 2, 5)
    if ("classification" if classes else "regression") in learner.tasks
]
contract = pytest.mark.parametrize(("name", "classes"), CASES)


def sample(count, classes, seed=0, name=None):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(count, 4)).astype(np.float32)
    y = 0.8 * z[:, 0] + 0.5 * np.abs(z[:, 1]) - 0.4 + 0.1 * rng.normal(size=count)
    if classes:
        y = np.digitize(y, np.linspace(-1.2, 1.2, classes + 1)[1:-1]).astype(float)
    if name == "sequence":
        y = np.arange(count) // 7 % classes * 1.0
        z = np.column_stack([np.roll(y, 1), (np.arange(count) - 1) % 7 + 1, -np.ones(count)]).astype(
            np.float32
        )
    return Sample(z, y, classes, np.arange(z.shape[1]), 1000 if count <= 1000 else count, rng)


def fitted(name, data, **settings):
    learner = LEARNERS[name]
    return learner.fit(data, learner.settings(tuple(settings.items()))).form


def run(form, data, learn=False, width=None):
    steps = np.repeat(np.arange(len(data.y)), 1 + learn)
    labels = np.full(len(steps), np.nan)
    if learn:
        labels[1::2] = data.y
    outputs = np.zeros((len(data.y), 8, width or data.width))
    form.run(data.z, steps, labels, outputs, 0)
    return outputs


def skill(outputs, data):
    return (
        1 - ((outputs - data.targets()) ** 2).sum() / ((data.targets() - data.targets().mean(0)) ** 2).sum()
    )


@contract
def test_it_beats_a_constant(name, classes):
    new = sample(300, classes, 1, name)
    outputs = run(fitted(name, sample(1000, classes, 0, name)), new)[:, : LEARNERS[name].heads]
    assert skill(outputs[:, 0], new) > 0.25
    if classes:
        assert outputs.min() >= 0
        np.testing.assert_allclose(outputs.sum(axis=2), 1, atol=1e-4)


@contract
def test_predicting_changes_nothing_and_a_row_is_scored_as_in_a_batch(name, classes):
    form, new = fitted(name, sample(200, classes, 0, name)), sample(20, classes, 1, name)
    before = restored(form, Form)
    together = run(form, new)
    np.testing.assert_array_equal(
        together, np.vstack([run(form, new.part(slice(i, i + 1))) for i in range(20)])
    )
    assert same_state(form, before)


@contract
def test_a_restored_form_continues_identically(name, classes):
    form = fitted(name, sample(200, classes, 0, name))
    run(form, sample(50, classes, 1, name), learn=True)
    copy, new = restored(form, Form), sample(100, classes, 2, name)
    assert not np.array_equal(run(form, new), run(restored(form, Form), new, learn=True))
    np.testing.assert_array_equal(run(form, new, learn=True), run(copy, new, learn=True))


@contract
def test_every_setting_fits_the_smallest_and_dullest_windows(name, classes):
    data = sample(16, classes, 0, name)
    dull = Sample(data.z * 0, data.y * 0, classes, data.identities, 32, data.rng)
    choices = [{}, *({key: value} for key, values in LEARNERS[name].space.items() for value in values)]
    for settings in choices:
        for window in (data, dull):
            assert np.isfinite(run(fitted(name, window, **settings), data, learn=True)).all()


@pytest.mark.parametrize("name", [name for name, classes in CASES if classes == 2])
def test_a_new_class_is_learned_before_any_refit(name):
    form, new = fitted(name, sample(300, 2, 0, name)), sample(400, 2, 1, name)
    form.widen(3)
    new.y[:] = 2
    assert run(form, new, learn=True, width=3)[-50:, : LEARNERS[name].heads, 2].mean(axis=0).max() > 0.5


def test_exported_forests_predict_as_scikit_learn_does():
    data, new = sample(500, 0), sample(200, 0, 1)
    library = RandomForestRegressor(5, random_state=0).fit(data.z, data.y)
    np.testing.assert_allclose(
        run(forest.export(library, 0, 0.1), new)[:, 0, 0], library.predict(new.z), atol=1e-5
    )
    data, new = sample(500, 5), sample(200, 5, 1)
    tree = ExtraTreeRegressor(min_samples_leaf=5, random_state=0).fit(data.z, data.targets())
    np.testing.assert_allclose(run(forest.export([tree], 5, 0.1), new)[:, 0], tree.predict(new.z), atol=1e-4)


@pytest.mark.parametrize("classes", [0, 2])
def test_an_exported_hoeffding_tree_predicts_as_river_does(classes):
    new, library = sample(200, classes, 1), hoeffding.grow(sample(1000, classes), {"grace": 50})
    rows = [dict(enumerate(row)) for row in new.z.tolist()]
    expected = [library.predict_proba_one(row)[1.0] if classes else library.predict_one(row) for row in rows]
    assert library.n_leaves > 2
    np.testing.assert_allclose(
        run(hoeffding.export(library, classes, 0.1), new)[:, 0, -1], expected, atol=1e-5
    )


def test_the_linear_filter_agrees_with_ridge_and_logistic_regression():
    data, new = sample(1000, 0), sample(200, 0, 1)
    expected = Ridge(2.0).fit(data.z, data.y).predict(new.z)
    np.testing.assert_allclose(run(fitted("linear", data, drift=0), new)[:, 0, 0], expected, atol=0.01)
    data, new = sample(1000, 2), sample(200, 2, 1)
    expected = LogisticRegression().fit(data.z, data.y).predict_proba(new.z)
    assert np.abs(run(fitted("linear", data, drift=0), new)[:, 0] - expected).mean() < 0.02


def test_neighbours_are_the_ones_that_scikit_learn_finds():
    data, later, new = sample(1000, 0), sample(333, 0, 1), sample(100, 0, 2)
    form = fitted("neighbours", data, sharpness=0.0)
    run(form, later, learn=True)
    z, y = np.vstack([data.z, later.z]), np.concatenate([data.y, later.y])
    for head in np.flatnonzero(form.recencies == 1):
        depth = form.depths[head]
        library = KNeighborsRegressor(form.votes[head]).fit(z[-depth:], y[-depth:])
        np.testing.assert_allclose(run(form, new)[:, head, 0], library.predict(new.z), atol=1e-6)


@threadpool_limits.wrap(1)
def test_boosting_is_as_accurate_as_scikit_learn():
    data, new = sample(3000, 0), sample(1000, 0, 1)
    library = HistGradientBoostingRegressor(random_state=0).fit(data.z, data.y).predict(new.z)
    assert skill(run(fitted("boosting", data), new)[:, 0], new) > skill(library[:, None], new) - 0.01
    data, new = sample(3000, 5), sample(1000, 5, 1)
    library = ExtraTreesClassifier(random_state=0).fit(data.z, data.y).predict_proba(new.z)
    assert skill(run(fitted("boosting", data), new)[:, 0], new) > skill(library, new) - 0.03


@pytest.mark.parametrize("width", [1, 2, 7])
def test_softmax_is_exact_enough(width):
    for scores in np.random.default_rng(0).normal(0, 8, (50, width)):
        expected = np.exp(scores) / np.exp(scores).sum()
        softmax(scores)
        np.testing.assert_allclose(scores, expected, atol=1e-6)
