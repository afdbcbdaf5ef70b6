"""`evaluate` adds folds of clusters and forward folds where the rows are not independent."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import accuracy_score, brier_score_loss
from sklearn.naive_bayes import BernoulliNB, GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from probsvm import PVMClassifier, evaluate
from probsvm.evaluation._dependence import split_forward


def simulate_visits(patient_count, seed):
    """Four noisy measurements of each patient, who has one label."""
    rng = np.random.default_rng(seed)
    patients = rng.normal(size=(patient_count, 6))
    labels = rng.random(patient_count) < expit(patients[:, 0])
    groups = rng.permutation(np.repeat(np.arange(patient_count), 4))
    return patients[groups] + rng.normal(0, 0.05, (len(groups), 6)), labels[groups], groups


def simulate_orders(first_day, day_count, seed=1):
    """Three orders a day, whose return rate has a random level in each fortnight."""
    rng = np.random.default_rng(first_day)
    days = first_day + rng.permutation(np.repeat(np.arange(day_count), 3))
    levels = 3 * np.random.default_rng(seed).choice([-1, 1], 1000)
    X = pd.DataFrame({"date": pd.Timestamp("2022") + pd.to_timedelta(days, "D")})
    X["value"] = rng.normal(size=len(days))
    return X, rng.random(len(days)) < expit(levels[days // 14] + X["value"].to_numpy())


VISITS, DIAGNOSES, PATIENTS = simulate_visits(150, 0)
ORDERS, RETURNS = simulate_orders(0, 420)


def make_forest():
    to_numbers = FunctionTransformer(lambda X: X.assign(date=X["date"].astype(int)))
    forest = RandomForestClassifier(10, min_samples_leaf=10, max_features=None, random_state=0)
    return make_pipeline(to_numbers, forest)


def test_clustered_folds_estimate_the_score_on_new_groups():
    report = evaluate(KNeighborsClassifier(3), VISITS, DIAGNOSES)
    X_new, y_new, _ = simulate_visits(1000, 1)
    expected = accuracy_score(y_new, report.model.predict(X_new))
    low, high = report.clustered.intervals["accuracy"]
    assert low < expected < high < report.intervals["accuracy"][0]
    assert report.forward is None
    restored = pickle.loads(pickle.dumps(report))
    assert restored.to_frame().loc["auc", "clustered"] == report.clustered.pooled["auc"]
    assert "Random folds  Clustered folds" in str(restored)


def test_forward_folds_estimate_the_score_on_later_rows():
    """One series has few fortnights after each cutoff, so the scores are averaged over several."""
    scores = []
    for seed in range(6):
        report = evaluate(make_forest(), *simulate_orders(0, 420, seed))
        X_later, y_later = simulate_orders(420, 420, seed)
        later = brier_score_loss(y_later, report.model.predict_proba(X_later))
        scores.append([report.pooled["brier"], report.forward.pooled["brier"], later])
    random_score, forward_score, expected = np.mean(scores, axis=0)
    assert random_score < expected / 2
    assert forward_score == pytest.approx(expected, rel=0.25)
    assert "Random folds  Forward folds" in str(report)
    saved = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert saved["forward"]["log_loss"] == report.forward.pooled["log_loss"]


def test_dates_as_strings_are_recognised():
    records = ORDERS[:300].astype({"date": str}).to_dict("records")
    report = evaluate(PVMClassifier(C=1, gamma="median", n_jobs=1), records, RETURNS[:300])
    scored_dates = ORDERS["date"][report.forward.rows]
    assert scored_dates.min() >= ORDERS["date"][:300].median()


@pytest.mark.parametrize("options", [{"cv": 5}, {"groups": PATIENTS}])
def test_given_folds_and_groups_are_followed_alone(options):
    report = evaluate(GaussianNB(), VISITS, DIAGNOSES, **options)
    assert (report.clustered, report.forward) == (None, None)


def test_independent_rows_and_images_get_random_folds_alone():
    first_visits = np.unique(PATIENTS, return_index=True)[1]
    flatten = FunctionTransformer(lambda images: images.reshape(len(images), -1))
    for report in (
        evaluate(GaussianNB(), VISITS[first_visits], DIAGNOSES[first_visits]),
        evaluate(make_pipeline(flatten, GaussianNB()), VISITS.reshape(-1, 2, 3), DIAGNOSES),
    ):
        assert (report.clustered, report.forward, report.notes) == (None, None, [])


def test_a_failure_in_forward_folds_becomes_a_note():
    X = ORDERS.assign(year=ORDERS["date"].dt.year.astype(str))
    encoder = make_column_transformer((OneHotEncoder(), ["year"]))
    report = evaluate(make_pipeline(encoder, BernoulliNB()), X, RETURNS)
    assert report.forward is None
    assert "forward folds failed: Found unknown categories" in report.notes[-1]


@pytest.mark.parametrize("distinct_count", [2, 3, 50])
@pytest.mark.parametrize("skew", [0.1, 1, 10])
def test_forward_folds_train_only_on_earlier_rows(distinct_count, skew):
    rng = np.random.default_rng(distinct_count)
    times = np.floor(distinct_count * rng.random(200) ** skew)
    times[:4] = np.nan, np.nan, 0, distinct_count - 1
    splits = split_forward(times)
    for train, test in splits:
        assert np.nanmax(times[train]) < times[test].min()
    scored = np.sort(np.concatenate([test for _, test in splits]))
    np.testing.assert_array_equal(scored, np.flatnonzero(times >= times[scored].min()))
