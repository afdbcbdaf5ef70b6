"""Selecting columns inside `evaluate`."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.dummy import DummyClassifier
from sklearn.feature_selection import VarianceThreshold, f_classif
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

from probsvm import PVMClassifier
from probsvm.evaluation import evaluate
from probsvm.evaluation.selection import BestColumns

X, CODES = load_iris(return_X_y=True)
X = X[:, :2]
Y = np.array(["setosa", "versicolor", "virginica"])[CODES]
GROUPS = np.arange(150) // 5


def test_selection_on_noise_reports_chance():
    noise, y = np.random.default_rng(0).normal(size=(80, 2000)), np.arange(80) % 2
    report = evaluate(GaussianNB(), noise, y, select_features=20)
    assert report.training["accuracy"] > 0.9
    assert report.pooled["accuracy"] == pytest.approx(0.5, abs=0.15)
    assert len({tuple(fold.selected_features) for fold in report.folds}) == 5
    assert report.model.predict(noise).shape == (80,)


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("selector", [1, VarianceThreshold(0.3)])
def test_selected_columns_keep_their_names(library, selector):
    frame = library.DataFrame({"width": X[:, 1], "length": X[:, 0]})
    by_name = make_pipeline(make_column_transformer(("passthrough", ["length"])), GaussianNB())
    report = evaluate(by_name, frame, Y, select_features=selector, cv=2)
    assert report.selected_features == ["length"]


@pytest.mark.parametrize("shift", [0, 2.5])
def test_shrinkage_follows_the_signal_in_the_selected_columns(shift):
    y = np.arange(580) % 2
    x = np.random.default_rng(0).normal(size=(580, 1000))
    x[:, :5] += shift * y[:, None]
    report = evaluate(PVMClassifier(), x[:80], y[:80], select_features=15, cv=2)
    p = pickle.loads(pickle.dumps(report.model)).predict_proba(x[80:])
    assert metrics.log_loss(y[80:], p) < (0.2 if shift else 0.73)
    assert report.pooled["log_loss"] < (0.3 if shift else 0.8)
    assert p.max(axis=1).mean() > 0.9 if shift else p.max(axis=1).mean() < 0.6
    np.testing.assert_array_equal(report.model.predict(x[80:]), p.argmax(axis=1))


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_numbers_are_ranked_as_anova_ranks_them(convert):
    x = np.random.default_rng(0).normal(size=(150, 30)) + np.outer(CODES, np.arange(30) / 20)
    scores = BestColumns(3).fit(convert(x), Y).scores_
    np.testing.assert_array_equal(np.argsort(scores), np.argsort(f_classif(x, Y)[0]))


def test_a_selected_model_reads_a_record_by_name():
    frame = pd.DataFrame(X, columns=["length", "width"])
    model = evaluate(PVMClassifier(), frame, Y, select_features=1, cv=2).model
    np.testing.assert_allclose(
        model.predict_proba({"length": X[0, 0]}), model.predict_proba(frame[:1]), atol=1e-5
    )
    with pytest.raises(ValueError, match="'length'"):
        model.predict({"width": 3})


def test_rows_too_few_for_inner_folds_are_still_evaluated():
    with pytest.warns(UserWarning, match="too few rows"):
        report = evaluate(
            CalibratedClassifierCV(GaussianNB()), X[::5], Y[::5], select_features=1, cv=2
        )
    assert report.pooled["log_loss"] < report.baseline["log_loss"]


def make_mixed_frame(library):
    rng, sick = np.random.default_rng(0), CODES > 0
    columns = {
        "name": [f"row {row}" for row in range(150)],
        "town": rng.choice([f"town {town}" for town in range(40)], 150).tolist(),
        "site": [None if row % 9 == 0 else "ab"[int(s)] for row, s in enumerate(sick)],
        "noise": rng.normal(size=150).tolist(),
        "test": [None if s and row % 4 else rng.normal() for row, s in enumerate(sick)],
        "typed": [
            "?" if row % 30 == 0 else f"{s + rng.normal():.3f}" for row, s in enumerate(sick)
        ],
        "empty": [None] * 150,
    }
    return library.DataFrame(columns), sick


@pytest.mark.parametrize("library", [pd, pl])
def test_informative_categories_and_missingness_are_selected(library):
    frame, sick = make_mixed_frame(library)
    report = evaluate(DummyClassifier(), frame, sick, select_features=3)
    assert report.selected_features == ["site", "test", "typed"]
    selected = report.model[0].transform(frame[list(frame.columns)[::-1]])
    assert selected.equals(frame[report.selected_features])


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("option", [{}, {"select_features": 3}, {"costs": [[0, 2], [1, 0]]}])
def test_a_raw_frame_reaches_the_pvm_under_weights_and_groups(library, option):
    frame, sick = make_mixed_frame(library)
    shared = {"groups": GROUPS, "sample_weight": X[:, 0], "cv": 2}
    report = evaluate(PVMClassifier(), frame, sick, **shared, **option)
    assert report.intervals["log_loss"][1] < report.baseline["log_loss"]
    assert report.model.score(frame, sick) > 0.9
