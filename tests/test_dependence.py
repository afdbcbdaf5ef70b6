"""Dependent rows, time, counts and unseen values: the query decides how confident a model is."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from scipy.special import expit, softmax
from scipy.stats import norm
from sklearn import svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold

import probsvm
from probsvm import SVC, PVMClassifier

CONSTANT_LOSS = np.log(2)


def compute_loss(model, X, probabilities):
    """The expected log loss, where `probabilities` are the true ones of the second class."""
    log_probabilities = np.log(model.predict_proba(X))
    return -(np.c_[1 - probabilities, probabilities] * log_probabilities).sum(axis=1).mean()


def draw_labels(probabilities, seed=0):
    return np.random.default_rng(seed).random(len(probabilities)) < probabilities


def generate_visits(patient_count, visit_count, patient_seed, visit_seed):
    """Rows with 4 static and 3 varying columns, their true probabilities, and their patients."""
    rng = np.random.default_rng(patient_seed)
    static, effects = rng.normal(size=(patient_count, 4)), 4 * rng.normal(size=patient_count)
    patients = np.tile(np.arange(patient_count), visit_count)
    varying = np.random.default_rng(visit_seed).normal(size=(len(patients), 3))
    logits = (1.5 * static[:, 0] + effects)[patients] + varying[:, 0]
    return np.c_[static[patients], varying], expit(logits), patients


@pytest.fixture(scope="module")
def visits():
    X, probabilities, patients = generate_visits(200, 8, 0, 1)
    y = draw_labels(probabilities)
    return PVMClassifier().fit(X, y), X, y, patients


@pytest.fixture(scope="module")
def dated():
    """A model of 30 weeks with independent weekly effects, its rows, and rows of 60 weeks."""
    rng = np.random.default_rng(2)
    days = np.r_[rng.integers(210, size=1500), rng.integers(420, size=2000)]
    X = pd.DataFrame({"amount": rng.normal(size=len(days)), "noise": rng.normal(size=len(days))})
    X["day"] = pd.Timestamp("2023-01-02") + pd.to_timedelta(days, "D")
    effects = rng.normal(0, 1.5, 60)
    effects[29] = 4
    probabilities = expit(effects[days // 7] + X["amount"].to_numpy() + 2 * (days % 7 == 5))
    y = draw_labels(probabilities[:1500])
    return PVMClassifier().fit(X[:1500], y), X[:1500], y, X[1500:], probabilities[1500:]


def test_one_model_is_sharp_on_recurring_patients_and_cautious_on_new_ones(visits):
    model, X, y, patients = visits
    recurring, new = generate_visits(200, 5, 0, 2)[:2], generate_visits(2000, 1, 3, 4)[:2]
    shuffled = PVMClassifier(cv=KFold(5, shuffle=True, random_state=0)).fit(X, y)
    grouped = PVMClassifier().fit(X, y, groups=patients)
    assert compute_loss(model, *recurring) < compute_loss(shuffled, *recurring) + 0.03
    assert compute_loss(model, *new) < compute_loss(grouped, *new) + 0.03
    assert compute_loss(shuffled, *new) > CONSTANT_LOSS
    assert "distant" not in shuffled.smoothing_ and "distant" not in grouped.smoothing_


def test_independent_rows_get_no_second_model():
    X = np.random.default_rng(0).normal(size=(1000, 5))
    model = PVMClassifier().fit(X, draw_labels(expit(3 * X[:, 0] * X[:, 1])))
    assert not {"distant", "out_of_time"} & set(model.smoothing_)


def test_autocorrelated_rows_give_no_confidence_on_later_rows():
    innovations = np.random.default_rng(1).normal(size=(30_000, 9))
    series = lfilter([np.sqrt(1 - 0.95**2)], [1, -0.95], innovations, axis=0)[500:]
    model = PVMClassifier().fit(series[:2000, :8], 0.7 * series[:2000, 0] + series[:2000, 8] > 0)
    later = series[2500::10]
    assert compute_loss(model, later[:, :8], norm.cdf(0.7 * later[:, 0])) < CONSTANT_LOSS


@pytest.mark.xfail(reason="The trend and the calendar share a weight, which a noisy trend lowers")
def test_later_dates_keep_the_calendar_under_a_noisy_trend(dated):
    model, X, _, X_test, _ = dated
    later = X_test[X_test["day"] > X["day"].max()]
    predicted, is_saturday = model.predict_proba(later)[:, 1], later["day"].dt.day_of_week == 5
    assert predicted[is_saturday].mean() > predicted[~is_saturday].mean() + 0.1


def test_later_dates_do_not_get_the_last_weeks_effect(dated):
    model, X, y, X_test, probabilities = dated
    is_later = (X_test["day"] > X["day"].max()).to_numpy()
    predicted = model.predict_proba(X_test[is_later])[:, 1]
    # Reversing the last week's labels changes its rate by about 0.9.
    is_last_week = (X["day"] > X["day"].max() - pd.Timedelta(days=7)).to_numpy()
    reversed_predictions = PVMClassifier().fit(X, y ^ is_last_week).predict_proba(X_test[is_later])
    assert abs(predicted.mean() - reversed_predictions[:, 1].mean()) < 0.9 / 4
    inside, expected = X_test[~is_later], probabilities[~is_later]
    undated = PVMClassifier().fit(X.drop(columns="day"), y)
    undated_loss = compute_loss(undated, inside.drop(columns="day"), expected)
    assert compute_loss(model, inside, expected) < undated_loss - 0.05


def test_a_lasting_change_of_level_carries_over_to_later_rows():
    X = np.c_[np.random.default_rng(0).normal(size=3000), np.arange(3000)]
    probabilities = expit(X[:, 0] + np.minimum(X[:, 1], 1200) / 400 - 1.5)
    model = PVMClassifier().fit(X[:2000], draw_labels(probabilities[:2000]))
    assert abs(model.predict_proba(X[2000:])[:, 1].mean() - probabilities[2000:].mean()) < 0.06


@pytest.mark.parametrize("intercept", [0, -4])
def test_a_row_number_in_a_file_sorted_by_label_is_not_extrapolated(intercept):
    X = np.random.default_rng(0).normal(size=(1600, 3))
    probabilities = expit(2 * X[:, 0] + intercept)
    y = draw_labels(probabilities[:800])
    order = np.argsort(y, kind="stable")
    model = PVMClassifier().fit(np.c_[np.arange(800), X[order]], y[order])
    expected = compute_loss(PVMClassifier().fit(X[:800], y), X[800:], probabilities[800:])
    actual = compute_loss(model, np.c_[np.arange(800, 1600), X[800:]], probabilities[800:])
    assert actual < expected + 0.01


def test_counts_give_the_model_of_the_repeated_rows():
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(3000, 3)).astype(float)
    probabilities = expit(2 * (X[:, 0] == X[:, 1]) - X[:, 2])
    y = draw_labels(probabilities)
    distinct, counts = np.unique(np.c_[X, y], axis=0, return_counts=True)
    weighted = PVMClassifier().fit(distinct[:, :3], distinct[:, 3] > 0, sample_weight=counts)
    assert_array_equal(weighted.predict_proba(X), PVMClassifier().fit(X, y).predict_proba(X))
    entropy = -(
        probabilities * np.log(probabilities) + (1 - probabilities) * np.log1p(-probabilities)
    )
    assert compute_loss(weighted, X, probabilities) < entropy.mean() + 0.01


@pytest.mark.parametrize("point_count", [2, 8, 60])
def test_points_that_all_repeat_equally_often_are_learnt(point_count):
    points, y = np.random.default_rng(0).normal(size=(point_count, 3)), np.arange(point_count) % 2
    model = PVMClassifier().fit(np.repeat(points, 20, axis=0), np.repeat(y, 20))
    assert compute_loss(model, points, y) < 0.15


def test_large_whole_survey_weights_add_no_confidence_on_new_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 4))
    probabilities, weights = expit(X[:, 0] - X[:, 1]), rng.integers(500, 1500, 600)
    y = draw_labels(probabilities[:600])
    losses = [
        compute_loss(PVMClassifier().fit(X[:600], y, sample_weight=w), X[600:], probabilities[600:])
        for w in (weights, weights + 0.5)
    ]
    assert losses[0] < losses[1] + 0.01


def test_a_missing_value_or_level_that_training_lacked_is_averaged_over():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"dose": rng.normal(size=2000), "site": rng.choice(list("abcde"), 2000)})
    y = draw_labels(expit(6 * X["dose"].to_numpy() + 8 * (X["site"] == "a").to_numpy() - 7))
    model = PVMClassifier().fit(X, y)
    for changed in ({"dose": np.nan}, {"site": "new"}, {"site": None}):
        assert abs(model.predict_proba(X.assign(**changed))[:, 1].mean() - y.mean()) < 0.04


def test_a_fit_without_a_scorable_fold_is_not_confident():
    X = np.random.default_rng(0).normal(size=(400, 2)) + np.repeat([[0, 0], [6, 6]], 200, axis=0)
    y = np.arange(400) >= 200
    model = PVMClassifier().fit(X, y, groups=y)
    assert model.predict_proba(X).max() < 0.85 and model.score(X, y) == 1


def test_svc_on_repeated_points_is_as_sharp_as_scikit_learn():
    rng = np.random.default_rng(0)
    points, y = rng.normal(size=(60, 6)), rng.integers(2, size=60)
    X, labels = np.repeat(points, 10, axis=0), np.repeat(y, 10)
    peer = CalibratedClassifierCV(
        svm.SVC(C=30), cv=KFold(5, shuffle=True, random_state=0), ensemble=False
    )
    models = SVC(C=30, probability=True), peer
    actual, expected = (compute_loss(model.fit(X, labels), points, y) for model in models)
    assert actual < expected + 0.02


@pytest.fixture(scope="module", params=["visits", "dated"])
def routed(request):
    """A model with a route, its training data, and queries for each of its models."""
    model, X, y, *rest = request.getfixturevalue(request.param)
    if request.param == "dated":
        return model, X, y, pd.concat([rest[0][:40], rest[0][:5].assign(amount=np.nan)])
    offsets = np.linspace(0, 0.3, 40)[:, None] ** 2 * 8
    queries = X[:40] + offsets * np.random.default_rng(5).normal(size=(40, 7))
    queries[::7, 0] = np.nan
    return model, X, y, queries


def test_explanations_and_intervals_follow_the_mixture(routed):
    model, _, _, queries = routed
    probabilities, explanation = model.predict_proba(queries), model.explain(queries)
    logits = explanation.base_values + explanation.values.sum(axis=1)
    assert_allclose(softmax(logits, axis=1), probabilities, atol=1e-9)
    low, high = np.moveaxis(model.predict_interval(queries), 2, 0)
    assert ((low <= probabilities) & (probabilities <= high)).all()


def test_routes_survive_saving_refitting_and_batching(routed, tmp_path):
    model, X, y, queries = routed
    expected = model.predict_proba(queries)
    assert "second model" in model.summary()
    model.save(tmp_path / "model")
    assert_array_equal(probsvm.load(tmp_path / "model").predict_proba(queries), expected)
    refitted = PVMClassifier(C=model.C_, gamma=model.gamma_, smoothing=model.smoothing_).fit(X, y)
    assert_allclose(refitted.predict_proba(queries), expected, atol=1e-9)
    rows = [model.predict_proba(queries[index : index + 1]) for index in range(len(queries))]
    assert_array_equal(np.concatenate(rows), expected)


def test_one_row_with_many_copies_and_random_labels_costs_the_other_rows_nothing():
    for rng in map(np.random.default_rng, range(3)):
        X = rng.normal(size=(4600, 6))
        X[:200] = -9
        y = rng.random(len(X)) < np.where(X[:, 0] == -9, 0.5, expit(X[:, :3].sum(axis=1)))
        models = [PVMClassifier().fit(X[start:2800], y[start:2800]) for start in (0, 200)]
        loss, clean_loss = (log_loss(y[2800:], model.predict_proba(X[2800:])) for model in models)
        assert loss < 1.02 * clean_loss
