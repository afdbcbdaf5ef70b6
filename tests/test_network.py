"""The network component: when a model gets one, and every method of a model that has one."""

import pickle
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.metrics import log_loss
from sklearn.model_selection import TimeSeriesSplit

from onnx_checks import assert_matches, generate_table
from probsvm import PVMClassifier

FIXED = {"C": 1.0, "gamma": 0.1}
# The logits of such a model are those of its network.
NETWORK_ALONE = {"network_steps": 60, "network_weight": 1.0, "temperature": 0.0}


def generate_rules(row_count, seed, selector_count=3):
    """The signs of the first columns select the column that the label follows. The last is noise.

    With two selectors the learnt kernel suffices, and with three the model needs the network.
    """
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 12))
    offsets = (X[:, :selector_count] > 0) @ 2 ** np.arange(selector_count)[::-1]
    selected = X[np.arange(row_count), selector_count + offsets]
    p = expit(4 * selected)
    return X, rng.random(row_count) < p, p


@cache
def fit_rules(selector_count=3):
    return PVMClassifier().fit(*generate_rules(1500, 0, selector_count)[:2])


@cache
def fit_table(class_count):
    X, y = generate_table(300, 0, class_count)
    return PVMClassifier(**FIXED, smoothing={"network_steps": 30, "network_weight": 0.5}).fit(X, y)


def test_network_lowers_the_loss_on_four_way_interactions():
    X, y, _ = generate_rules(1500, 0)
    without_network = PVMClassifier(smoothing={"network_weight": 0}).fit(X, y)
    X_test, y_test, _ = generate_rules(5000, 1)
    actual, baseline = (
        log_loss(y_test, model.predict_proba(X_test)) for model in (fit_rules(), without_network)
    )
    assert "network_steps" not in without_network.smoothing_
    assert actual < 0.95 * baseline


@pytest.mark.parametrize("slope", [0, 1])
def test_network_is_dropped_without_interactions(slope):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 6))
    model = PVMClassifier().fit(X, rng.random(1500) < expit(slope * X[:, 0]))
    assert "network_steps" not in model.smoothing_


def test_refit_from_smoothing_is_identical_on_one_thread():
    model, (X, y, _) = fit_rules(), generate_rules(1500, 0)
    params = {"C": model.C_, "gamma": model.gamma_, "smoothing": model.smoothing_}
    refitted = PVMClassifier(**params, n_jobs=1).fit(X, y)
    assert model.smoothing_["network_weight"] > 0
    assert_array_equal(refitted.predict_proba(X), model.predict_proba(X))


def test_memory_limit_does_not_change_the_network():
    """The knot positions take 1.9 MB, which is more than half of the limit."""
    X, y, _ = generate_rules(20_000, 0)
    params = {"C": 1e-3, "kernel": "linear", "smoothing": NETWORK_ALONE | {"network_steps": 5}}
    cached, uncached = (
        PVMClassifier(**params, memory_limit=limit).fit(X, y).predict_proba(X[:50])
        for limit in ("auto", "3.7MB")
    )
    assert_array_equal(cached, uncached)


@pytest.mark.parametrize("validation", ["rows", "groups", "time"])
def test_trial_uses_the_given_validation(validation):
    (X, y, _), (X_test, y_test, _) = generate_rules(1500, 0), generate_rules(2000, 1)
    fit_params = {
        "rows": {"X_val": X_test[:500], "y_val": y_test[:500]},
        "groups": {"groups": np.arange(1500) // 10},
    }
    model = PVMClassifier(**({"cv": TimeSeriesSplit(3)} if validation == "time" else {}))
    model.fit(X, y, **fit_params.get(validation, {}))
    assert model.smoothing_["network_weight"] > 0
    assert log_loss(y_test[500:], model.predict_proba(X_test[500:])) < 0.45


def test_network_follows_sample_weights():
    """The weights differ within a class and between the classes, and alone carry the signal."""
    rng = np.random.default_rng(0)
    x, y = rng.integers(2, size=(2, 2000))
    weights = np.array([[1.0, 2.0], [1.0, 8.0]])[x, y]
    model = PVMClassifier(**FIXED, smoothing=NETWORK_ALONE | {"offsets": [0, 0]})
    model.fit(np.c_[x, rng.normal(size=2000)], y, sample_weight=weights)
    assert_allclose(model.predict_proba([[0, 0], [1, 0]])[:, 1], [2 / 3, 8 / 9], atol=0.05)


def test_wide_sparse_input_is_screened():
    rng = np.random.default_rng(0)
    X = rng.random((600, 400)) * (rng.random((600, 400)) < 0.05)
    X[:, -1] = y = rng.integers(2, size=600)
    model = PVMClassifier(**FIXED, smoothing=NETWORK_ALONE).fit(sparse.csr_array(X[:400]), y[:400])
    assert model.score(sparse.csr_array(X[400:]), y[400:]) > 0.95


@pytest.mark.parametrize("class_count", [2, 3])
def test_outputs_agree_across_batches_files_and_onnx(class_count):
    model, X = fit_table(class_count), generate_table(150, 1, class_count)[0]
    X.loc[::5, "town"] = "unseen"
    loaded = pickle.loads(pickle.dumps(model))
    assert loaded.smoothing_ == model.smoothing_
    for method in ("predict_proba", "predict_interval"):
        expected = getattr(model, method)(X)
        assert_array_equal(getattr(loaded, method)(X), expected)
        assert_array_equal(getattr(model, method)(X.iloc[[70]]), expected[[70]])
    explanation = model.explain(X)
    logits = explanation.base_values + explanation.values.sum(axis=1)
    assert_allclose(softmax(logits, axis=1), model.predict_proba(X), atol=1e-9)
    assert_matches(model, X)


@pytest.mark.parametrize(("selector_count", "used_count"), [(2, 6), (3, 11)])
def test_importances_rank_the_noise_columns_last(selector_count, used_count):
    importances = fit_rules(selector_count).feature_importances_
    assert importances[:used_count].min() > 2 * importances[used_count:].max()


@pytest.mark.parametrize(
    "selector_count",
    [2, pytest.param(3, marks=pytest.mark.xfail(reason="The variance omits the bias at steps"))],
)
def test_intervals_cover_the_true_probabilities(selector_count):
    X, _, p = generate_rules(2000, 1, selector_count)
    low, high = fit_rules(selector_count).predict_interval(X)[:, 1].T
    assert 0.8 < ((low <= p) & (p <= high)).mean() < 0.99


@pytest.mark.parametrize(
    ("smoothing", "message"),
    [
        ({"network_steps": 0}, "network_steps.*from 1 to"),
        ({"network_weight": 0.5}, "network_weight.*must be 0 unless"),
        ({"network_steps": 5, "network_weight": np.inf}, "network_weight.*finite"),
    ],
)
def test_invalid_network_parameters_are_rejected(smoothing, message):
    with pytest.raises(ValueError, match=message):
        PVMClassifier(smoothing=smoothing).fit(*generate_rules(50, 0)[:2])


def test_fixed_network_on_constant_columns_is_rejected():
    with pytest.raises(ValueError, match="no column that a network can read"):
        PVMClassifier(**FIXED, smoothing=NETWORK_ALONE).fit(np.ones((20, 2)), np.arange(20) % 2)
