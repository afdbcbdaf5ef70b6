"""`evaluate` on a fitted model, by segment, as a data frame, and with KS and Gini."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit
from scipy.stats import ks_2samp
from sklearn import metrics
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from probsvm import PVMClassifier, evaluate


def simulate_loans(row_count, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {"debt": rng.normal(size=row_count), "branch": rng.integers(3, size=row_count)}
    )
    return X, np.where(rng.random(row_count) < expit(1.5 * X["debt"] - 1), "late", "paid")


X, Y = simulate_loans(400, 0)
MODEL = LogisticRegression().fit(*simulate_loans(300, 1))


@pytest.mark.parametrize(
    ("estimator", "options"), [(MODEL, {"cv": "prefit"}), (FrozenEstimator(MODEL), {})]
)
def test_prefit_scores_the_model_without_refitting(estimator, options):
    rescaled = X.assign(debt=100 * X["debt"])
    report = evaluate(estimator, rescaled, Y, **options)
    np.testing.assert_array_equal(report.probabilities, MODEL.predict_proba(rescaled))
    assert report.pooled["log_loss"] > 2 * evaluate(MODEL, rescaled, Y).pooled["log_loss"]
    assert report.model is MODEL
    assert str(report).startswith("LogisticRegression, not refitted (prefit): 400 predictions")
    assert "Out of fold" not in str(report)
    assert report.to_dict()["is_refitted"] is False


def test_cross_validating_a_fitted_model_says_that_it_was_refitted():
    report = evaluate(MODEL, X, Y, cv=2)
    assert str(report).startswith("LogisticRegression, refitted on each of 2 folds")
    assert 'cv="prefit"' in report.notes[0]
    assert evaluate(LogisticRegression(), X, Y, cv=2).notes == []


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("label", ["late", "paid"])
def test_prefit_accepts_rows_that_lack_a_class(label):
    rows = X[label == Y]
    report = evaluate(MODEL, rows, Y[label == Y], cv="prefit", segments="branch")
    expected = metrics.log_loss(report.y, MODEL.predict_proba(rows), labels=MODEL.classes_)
    saved = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert saved["log_loss"] == pytest.approx(expected)
    assert (saved["auc"], saved["ks"], saved["classes"]) == (None, None, ["late", "paid"])
    assert "Log loss" in str(report)
    assert len(report.plot().axes) == 2


def test_prefit_takes_a_rectangular_kernel_and_permutations():
    kernel = metrics.pairwise.rbf_kernel(X, X[:100])
    model = SVC(kernel="precomputed").fit(kernel[:100], Y[:100])
    report = evaluate(model, kernel[100:], Y[100:], cv="prefit", permutations=19)
    assert report.pooled["accuracy"] == model.score(kernel[100:], Y[100:])
    assert report.p_value == 0.05


def test_prefit_rejects_a_value_that_the_model_rejects():
    model = PVMClassifier(C=1, gamma="median").fit(X, Y)
    with pytest.raises(ValueError, match="'debt'"):
        evaluate(model, X.assign(debt="high"), Y, cv="prefit")


def test_ks_and_gini_match_their_definitions():
    report = evaluate(KNeighborsClassifier(9), X, Y)
    scores, is_paid = report.probabilities[:, 1], Y == "paid"
    assert report.pooled["ks"] == pytest.approx(ks_2samp(scores[is_paid], scores[~is_paid])[0])
    assert report.pooled["gini"] == pytest.approx(2 * metrics.roc_auc_score(is_paid, scores) - 1)
    assert (report.baseline["ks"], report.baseline["gini"]) == pytest.approx((0, 0))
    assert report.intervals["gini"] == pytest.approx(2 * np.array(report.intervals["auc"]) - 1)
    assert 0 < report.intervals["ks"][0] < report.pooled["ks"] < report.intervals["ks"][1]


def test_the_ks_interval_of_unrelated_labels_includes_zero():
    report = evaluate(MODEL, X, simulate_loans(400, 2)[1], cv="prefit")
    assert report.intervals["ks"][0] == 0 < report.pooled["ks"]


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_each_segment_is_scored_on_its_own_rows(convert):
    weights = 1 + np.arange(400) % 3
    report = evaluate(GaussianNB(), convert(X), Y, segments="branch", sample_weight=weights)
    assert list(report.per_segment) == [0, 1, 2]
    for branch, actual in report.per_segment.items():
        mask = (X["branch"] == branch).to_numpy()
        is_paid, scores, subset_weights = (
            Y[mask] == "paid",
            report.probabilities[mask, 1],
            weights[mask],
        )
        expected = {
            "rows": mask.sum(),
            "share": np.average(is_paid, weights=subset_weights),
            "mean_probability": np.average(scores, weights=subset_weights),
            "log_loss": metrics.log_loss(is_paid, scores, sample_weight=subset_weights),
            "auc": metrics.roc_auc_score(is_paid, scores, sample_weight=subset_weights),
        }
        assert {name: actual[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("segments", "expected_text"),
    [
        (["<b>", None, np.nan, "a"] * 100, "&lt;b&gt;"),
        (pd.Series(np.array(["2024-01", "NaT", "NaT", "2024-02"] * 100, "M8[ns]")), "2024-02-01"),
        (pd.cut(np.tile([1, 9, 9, 3], 100), [0, 2, 4]), "(0.0, 2.0]"),
    ],
)
def test_missing_segments_are_listed_last(segments, expected_text):
    report = evaluate(MODEL, X, Y, cv="prefit", segments=segments)
    assert report.to_frame("segment")["rows"].tolist() == [100, 100, 200]
    assert expected_text in report._repr_html_()
    assert "(missing)" in str(report)
    assert len(json.loads(json.dumps(report.to_dict(), allow_nan=False))["per_segment"]) == 3


def test_averaged_replicates_keep_their_segments():
    groups = np.repeat(np.arange(100)[::-1], 2)
    options = {"groups": groups, "average_replicates": True, "cv": "prefit"}
    report = evaluate(MODEL, X.iloc[groups], Y[groups], segments=groups < 30, **options)
    np.testing.assert_array_equal(report.segments, np.arange(100) < 30)
    with pytest.raises(ValueError, match="constant within each group"):
        evaluate(MODEL, X.iloc[groups], Y[groups], segments=np.arange(200), **options)


def test_frames_hold_the_values_of_the_report():
    report = evaluate(GaussianNB(), X, Y, cv=3)
    expected = [report.pooled["auc"], *report.intervals["auc"], 0.5]
    expected += [report.mean["auc"], report.std["auc"], report.training["auc"]]
    assert report.to_frame().loc["auc"].tolist() == pytest.approx(expected)
    assert "cost" not in report.to_frame().index
    assert report.to_frame("class").loc["late", "recall"] == report.per_class["late"]["recall"]
    assert report.to_frame("fold")["ks"].tolist() == [fold.scores["ks"] for fold in report.folds]
    with pytest.raises(ValueError, match=r"segments=.*got 'segment'"):
        report.to_frame("segment")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"estimator": GaussianNB()}, "GaussianNB is not fitted"),
        ({"y": np.where(Y == "late", "lost", Y)}, r"\['lost'\].*\['late', 'paid'\]"),
        ({"select_features": 1}, "select_features must be None"),
        ({"cv": "fitted"}, "\"prefit\"; got 'fitted'"),
        ({"segments": "region"}, "'region' must name a column"),
        ({"segments": [1, 2]}, r"shape \(400,\)"),
        ({"segments": X["branch"][::-1]}, "different orders"),
    ],
)
def test_bad_input_names_its_cause(change, message):
    with pytest.raises(ValueError, match=message):
        evaluate(**{"estimator": MODEL, "X": X, "y": Y, "cv": "prefit", **change})
