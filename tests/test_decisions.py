"""Priors and costs, and the input checks of the methods that take them."""

import errno

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit
from sklearn.exceptions import NotFittedError
from sklearn.metrics import make_scorer
from sklearn.model_selection import TunedThresholdClassifierCV

import probsvm
from probsvm import PVMClassifier
from simulated_models import (
    ROOT,
    fit_simulation,
    generate_sparse_data,
    reconstruct_probabilities,
    simulate,
)


@pytest.mark.parametrize("name", ["curves", "three_linear"])
def test_tenfold_label_shift_is_corrected_and_estimated(name):
    model, (X, y, _) = fit_simulation(name, 4000), simulate(name, 30_000, seed=1)
    selected = (y != 0) | (np.random.default_rng(0).random(len(y)) < 0.1)
    X, proportions = X[selected], np.bincount(y[selected]) / selected.sum()
    assert model.predict_proba(X)[:, 0].mean() > 2 * proportions[0]
    assert model.predict_proba(X, priors=proportions)[:, 0].mean() == pytest.approx(
        proportions[0], abs=0.01
    )
    assert_allclose(model.estimate_priors(X), proportions, atol=0.03)


def test_priors_accept_counts_and_labels_and_default_to_training_priors():
    X, y, _ = simulate("three_linear", 300)
    model = PVMClassifier().fit(X, np.array(["c", "a", "b"])[y])
    assert_allclose(model.priors_, np.bincount(y)[[1, 2, 0]] / 300)
    assert_allclose(model.predict_proba(X, priors=model.priors_), model.predict_proba(X))
    adjusted = model.predict_proba(X, priors=[0.5, 0.0, 0.5])
    for priors in ({"c": 7, "a": 7, "b": 0}, pd.Series({"b": 0, "a": 1e308, "c": 1e308})):
        assert_allclose(model.predict_proba(X, priors=priors), adjusted)
        assert_array_equal(model.predict(X, priors=priors), model.classes_[adjusted.argmax(axis=1)])
    assert not adjusted[:, 1].any()


def test_priors_undo_class_weights():
    X, y, _ = simulate("rare", 2000)
    model = PVMClassifier(class_weight="balanced").fit(X, y)
    assert_allclose(model.priors_, [0.5, 0.5])
    assert model.predict_proba(X, priors=np.bincount(y))[:, 1].mean() == pytest.approx(
        y.mean(), abs=0.01
    )


def test_estimated_priors_of_an_informative_model_are_near_the_maximum_likelihood():
    model, (X, y, _) = fit_simulation("five_network"), simulate("five_network", 2000, seed=1)
    X, expected = X[y != 2], model.priors_
    for _ in range(300):  # The EM algorithm.
        expected = model.predict_proba(X, priors=expected).mean(axis=0)
    errors = [
        np.abs(priors - expected).sum() for priors in (model.estimate_priors(X), model.priors_)
    ]
    assert errors[0] < 0.2 * errors[1], errors


@pytest.mark.parametrize("slope", [0, 0.25])
def test_estimated_priors_of_a_weak_model_stay_near_the_training_priors(slope):
    errors = []
    for rng in map(np.random.default_rng, range(100, 106)):
        X = rng.uniform(-2, 2, size=(10_250, 4))
        model = PVMClassifier().fit(X[:250], rng.random(250) < expit(slope * X[:250, 0] - 1))
        errors.append(abs(model.estimate_priors(X[250:])[1] - model.priors_[1]))
    assert np.mean(errors) < 0.1 and max(errors) < 0.25, errors


@pytest.mark.parametrize("name", ["ring", "network"])
def test_refit_without_tuning_follows_a_new_base_rate(name):
    model, (X, y, _) = fit_simulation(name), simulate(name, 9000, seed=1)
    selected = (y == 0) | (np.random.default_rng(0).random(len(y)) < 0.25)
    X, y = X[selected], y[selected]
    refit = PVMClassifier(C=model.C_, gamma=model.gamma_, smoothing=model.smoothing_)
    mean = refit.fit(X[:1500], y[:1500]).predict_proba(X[1500:])[:, 1].mean()
    assert mean == pytest.approx(y[:1500].mean(), abs=0.015)


@pytest.mark.parametrize(("name", "priors"), [("linear", [9, 1]), ("three_linear", [1, 0, 5])])
def test_explanations_and_intervals_follow_priors(name, priors):
    model, X = fit_simulation(name), simulate(name, 50, seed=1)[0]
    p, explanation = model.predict_proba(X, priors=priors), model.explain(X, priors=priors)
    assert_allclose(reconstruct_probabilities(explanation), p, atol=1e-12)
    assert_array_equal(explanation.values, model.explain(X).values)
    bounds, unshifted = model.predict_interval(X, priors=priors), model.predict_interval(X)
    assert ((bounds[..., 0] <= p) & (p <= bounds[..., 1])).all()
    assert_allclose(np.diff(logit(bounds[:, 0])), np.diff(logit(unshifted[:, 0])))
    assert_allclose(model.predict_interval(X, priors=model.priors_), unshifted)
    certain = model.predict_interval(X, priors=np.eye(len(priors))[0])
    assert (certain[:, 0] == 1).all() and not certain[:, 1:].any()


def test_costs_minimize_expected_cost():
    model, (X, y, _) = fit_simulation("three_linear"), simulate("three_linear", 2000, seed=1)
    costs = np.array([[0, 1, 1], [10, 0, 4], [1, 2, 0]])
    chosen = model.predict(X, costs=costs)
    assert_array_equal(chosen, (model.predict_proba(X) @ costs).argmin(axis=1))
    assert costs[y, chosen].mean() < 0.8 * costs[y, model.predict(X)].mean()
    as_dict = {0: {1: 1, 2: 1}, 1: {0: 10, 2: 4}, 2: {0: 1, 1: 2}}
    assert_array_equal(model.predict(X, costs=as_dict), chosen)
    assert_array_equal(model.predict(X, costs=1 - np.eye(3)), model.predict(X))
    both = (model.predict_proba(X, priors=[8, 1, 1]) @ costs).argmin(axis=1)
    assert_array_equal(model.predict(X, costs=costs, priors=[8, 1, 1]), both)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"priors": [0.5, 0.5]}, "shape"),
        ({"priors": [[0.2, 0.3, 0.5]]}, "shape"),
        ({"priors": [-0.1, 0.5, 0.6]}, "negative"),
        ({"priors": [np.nan, 0.5, 0.6]}, "finite"),
        ({"priors": [0, 0, 0]}, "all 0"),
        ({"priors": "balanced"}, "a number for each class"),
        ({"priors": {0: 1, 1: 1}}, r"lacks \[2\]"),
        ({"priors": {0: 1, 1: 1, 2: 1, 7: 1}}, "not among the classes"),
        ({"costs": np.eye(2)}, "shape"),
        ({"costs": np.full((3, 3), np.inf)}, "finite"),
        ({"costs": {0: {1: 1}}}, "must be given"),
    ],
)
def test_invalid_priors_and_costs_raise(options, cause):
    with pytest.raises(ValueError, match=cause):
        fit_simulation("three_linear").predict(np.zeros((1, 5)), **options)


def test_zero_weight_class_keeps_its_index():
    X, y, _ = simulate("three_linear", 300)
    model = PVMClassifier().fit(X, y, sample_weight=y != 1)
    assert model.priors_[1] == model.estimate_priors(X)[1] == 0
    assert not model.predict_interval(X)[:, 1].any()
    assert_allclose(reconstruct_probabilities(model.explain(X)), model.predict_proba(X))
    with pytest.raises(ValueError, match="no weight"):
        model.predict_proba(X, priors=[1, 1, 1])


def test_a_model_of_format_1_takes_costs_and_asks_for_a_refit_otherwise():
    model = probsvm.load(ROOT / "tests" / "data" / "format_1" / "pvm_limited.safetensors")
    X, classes = np.zeros((1, model.n_features_in_)), len(model.classes_)
    assert model.predict(X, costs=1 - np.eye(classes)) == model.predict(X)
    for method in (model.explain, model.predict_interval, model.estimate_priors):
        with pytest.raises(ValueError, match="fit it again"):
            method(X)
    with pytest.raises(ValueError, match="fit it again"):
        model.predict_proba(X, priors=np.ones(classes))


def test_unfitted_model_raises():
    model = PVMClassifier()
    assert not hasattr(model, "feature_importances_")
    for method in (model.explain, model.predict_interval, model.estimate_priors):
        with pytest.raises(NotFittedError):
            method([[0.0]])


def test_a_tuned_threshold_agrees_with_the_costs():
    (X, y, _), new = simulate("linear", 2000), simulate("linear", 1000, seed=1)[0]
    costs = np.array([[0, 1], [4, 0]])
    scorer = make_scorer(lambda true, chosen: -costs[true, chosen].mean())
    tuned = TunedThresholdClassifierCV(PVMClassifier(), scoring=scorer, cv=3).fit(X, y)
    assert tuned.best_threshold_ == pytest.approx(0.2, abs=0.07)
    assert (tuned.predict(new) == tuned.estimator_.predict(new, costs=costs)).mean() > 0.9


def test_mapie_makes_prediction_sets():
    classification = pytest.importorskip("mapie.classification")
    X, y, _ = simulate("four_bumps", 4000, seed=1)
    sets = classification.SplitConformalClassifier(
        fit_simulation("four_bumps"), confidence_level=0.9
    )
    members = sets.conformalize(X[:2000], y[:2000]).predict_set(X[2000:])[1][..., 0]
    assert members[np.arange(2000), y[2000:]].mean() == pytest.approx(0.9, abs=0.03)
    assert members.sum(axis=1).mean() < 3


def test_a_sparse_dictionary_of_keys_is_a_matrix():
    X, y = generate_sparse_data(row_count=60)
    model = PVMClassifier(kernel="linear", C=1).fit(X.todok(), y)
    assert_array_equal(model.predict_proba(X.todok()), model.predict_proba(X))


def test_file_error_has_errno_and_filename(tmp_path):
    path = tmp_path / "absent" / "model"
    for method in (probsvm.load, fit_simulation("table").save):
        with pytest.raises(FileNotFoundError) as raised:
            method(path)
        assert (raised.value.errno, raised.value.filename) == (errno.ENOENT, str(path))


def test_a_column_name_as_y_raises_with_the_remedy():
    with pytest.raises(ValueError, match=r"got the string 'plan'.*X\['plan'\]"):
        PVMClassifier().fit(simulate("table", 50)[0], "plan")
