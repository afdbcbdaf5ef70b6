"""`evaluate` against scikit-learn's own cross-validation and metrics, and on edge cases."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    RepeatedKFold,
    StratifiedKFold,
    cross_val_predict,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from probsvm.evaluation import evaluate

X, CODES = load_iris(return_X_y=True)
X = X[:, :2]
Y = np.array(["setosa", "versicolor", "virginica"])[CODES]
GROUPS = np.arange(150) // 5
FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)


def to_strict_json(report):
    return json.loads(json.dumps(report.to_dict(), allow_nan=False))


def test_multiclass_scores_match_scikit_learn():
    report = evaluate(GaussianNB(), X, Y)
    probabilities = cross_val_predict(GaussianNB(), X, Y, cv=FOLDS, method="predict_proba")
    predicted = report.classes[probabilities.argmax(axis=1)]
    np.testing.assert_allclose(report.probabilities, probabilities)
    np.testing.assert_array_equal(report.confusion, metrics.confusion_matrix(Y, predicted))
    expected = {
        "accuracy": metrics.accuracy_score(Y, predicted),
        "precision": metrics.precision_score(Y, predicted, average="macro"),
        "recall": metrics.recall_score(Y, predicted, average="macro"),
        "f1": metrics.f1_score(Y, predicted, average="macro"),
        "specificity": np.mean([np.mean(predicted[c != Y] != c) for c in report.classes]),
        "auc": metrics.roc_auc_score(Y, probabilities, multi_class="ovr"),
        "log_loss": metrics.log_loss(Y, probabilities),
        "brier": sum(metrics.brier_score_loss(c == CODES, probabilities[:, c]) for c in range(3)),
    }
    assert {name: to_strict_json(report)[name] for name in expected} == pytest.approx(expected)
    accuracies = [np.mean(predicted[test] == Y[test]) for _, test in FOLDS.split(X, Y)]
    assert [fold.scores["accuracy"] for fold in report.folds] == pytest.approx(accuracies)
    assert report.mean["accuracy"] == pytest.approx(np.mean(accuracies))
    assert report.std["accuracy"] == pytest.approx(np.std(accuracies, ddof=1))
    assert report.training["accuracy"] == GaussianNB().fit(X, Y).score(X, Y)


def test_positive_class_swaps_sensitivity_and_specificity():
    x, y = X[50:130], Y[50:130]
    second = evaluate(GaussianNB(), x, y)
    first = evaluate(GaussianNB(), x, y, positive_class="versicolor")
    assert second.positive_class == "virginica"
    assert first.pooled["sensitivity"] == second.pooled["specificity"]
    assert first.pooled["sensitivity"] == np.mean(first.predictions[:50] == "versicolor")
    brier = metrics.brier_score_loss(y == "virginica", second.probabilities[:, 1])
    assert second.pooled["brier"] == pytest.approx(brier)


def test_calibration_error_is_the_difference_between_confidence_and_accuracy():
    y = np.repeat([0, 1], [120, 30])
    assert evaluate(DummyClassifier(), X, y).pooled["calibration_error"] == pytest.approx(0)
    certain = evaluate(DummyClassifier(strategy="most_frequent"), X, y)
    assert certain.pooled["calibration_error"] == pytest.approx(0.2)
    assert certain.pooled["precision"] == 0


def test_decision_values_give_an_auc_but_no_probability_scores():
    report = evaluate(SVC(), X[50:], Y[50:])
    decisions = cross_val_predict(SVC(), X[50:], Y[50:], cv=FOLDS, method="decision_function")
    assert report.pooled["auc"] == pytest.approx(metrics.roc_auc_score(Y[50:], decisions))
    assert report.probabilities is None
    assert to_strict_json(report)["log_loss"] is None
    assert "Log loss" not in str(report)
    assert evaluate(SVC(decision_function_shape="ovo"), X, Y).pooled["auc"] is None


@pytest.mark.parametrize("stratify", [True, False])
def test_groups_stay_in_one_fold(stratify):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), 3)
    copies, y = rng.normal(size=(60, 4))[groups], groups % 2
    leaky = evaluate(KNeighborsClassifier(1), copies, y)
    report = evaluate(KNeighborsClassifier(1), copies, y, groups=groups, stratify=stratify)
    assert leaky.pooled["accuracy"] > 0.9 > 0.7 > report.pooled["accuracy"]


class GroupRecordingNB(GaussianNB):
    def fit(self, X, y, groups=None):
        self.groups_ = groups
        return super().fit(X, y)


def test_groups_reach_a_fit_that_takes_them():
    report = evaluate(GroupRecordingNB(), X, Y, groups=GROUPS, select_features=1)
    np.testing.assert_array_equal(report.model[-1].groups_, GROUPS)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, sparse.coo_matrix, pd.DataFrame])
def test_replicates_are_averaged(convert):
    report = evaluate(SVC(), convert(X), Y, groups=GROUPS, average_replicates=True)
    expected = evaluate(SVC(), X.reshape(30, 5, 2).mean(axis=1), Y[::5])
    np.testing.assert_allclose(report.decisions, expected.decisions, atol=1e-2)
    np.testing.assert_array_equal(report.groups, np.arange(30))


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("average", [False, True])
def test_text_columns_reach_the_estimator(library, average):
    frame = library.DataFrame({"site": Y.tolist(), "length": X[:, 0]})
    model = make_pipeline(make_column_transformer((OneHotEncoder(), ["site"])), SVC())
    report = evaluate(model, frame, Y, groups=GROUPS, average_replicates=average, cv=2)
    assert report.pooled["accuracy"] == 1


def test_a_precomputed_kernel_is_sliced_on_both_axes():
    kernel = metrics.pairwise.rbf_kernel(X, gamma=1)
    report = evaluate(SVC(kernel="precomputed"), kernel, Y)
    np.testing.assert_array_equal(report.predictions, evaluate(SVC(gamma=1), X, Y).predictions)


@pytest.mark.parametrize("estimator", [LogisticRegression(), SVC()])
@pytest.mark.parametrize("rows", [100, 150])
def test_folds_may_lack_a_class(estimator, rows):
    report = evaluate(estimator, X[:rows], Y[:rows], cv=KFold(rows // 50))
    assert to_strict_json(report)["accuracy"] == 0
    assert all(fold.scores["auc"] is None for fold in report.folds)
    assert "Class setosa had no training rows in 1 of" in str(report)
    if report.probabilities is not None:
        np.testing.assert_allclose(report.probabilities.sum(axis=1), 1)
        assert not report.probabilities[:50, 0].any()


def test_repeated_folds_pool_every_prediction():
    report = evaluate(GaussianNB(), X, Y, cv=RepeatedKFold(n_splits=2, n_repeats=2, random_state=0))
    np.testing.assert_array_equal(report.rows, np.repeat(np.arange(150), 2))
    assert report.confusion.sum() == 300


@pytest.mark.parametrize("groups", [None, GROUPS, np.arange(150) % 10])
def test_permutation_test_detects_signal(groups):
    report = evaluate(GaussianNB(), X, Y, groups=groups, cv=2, permutations=9)
    assert report.p_value == 0.1
    assert report.permutation_scores.mean() == pytest.approx(1 / 3, abs=0.1)


def test_ties_count_against_the_p_value():
    assert evaluate(DummyClassifier(), X, Y, cv=2, permutations=4).p_value == 1


def test_result_depends_on_random_state_but_not_on_n_jobs():
    def run_evaluation(**options):
        return evaluate(GaussianNB(), X, Y, cv=2, permutations=3, **options).to_dict()

    assert run_evaluation() == run_evaluation(n_jobs=2) != run_evaluation(random_state=1)


def test_text_is_escaped_in_a_notebook_and_kept_in_print():
    y = np.where(CODES == 0, "<b>bold</b>", "a & b")
    frame = pd.DataFrame(X, columns=["<i>", "<u>"])
    report = pickle.loads(pickle.dumps(evaluate(GaussianNB(), frame, y, select_features=2)))
    html = report._repr_html_()
    assert "&lt;b&gt;bold" in html
    assert not any(raw in html for raw in ("<b>", "<i>", "a & b"))
    assert "<b>bold</b>" in str(report)
    assert "Training set" in str(report)


def test_dates_as_groups_become_json_text():
    days = np.datetime64("2020-01-01") + GROUPS.astype("m8[D]")
    assert to_strict_json(evaluate(GaussianNB(), X, Y, groups=days))["groups"][0] == "2020-01-01"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"estimator": LinearRegression()}, "classifier"),
        ({"y": Y[1:]}, "inconsistent numbers"),
        ({"y": [None, *Y[1:]]}, "missing"),
        ({"y": np.where(CODES, CODES, np.nan)}, "missing"),
        ({"y": np.zeros(150)}, "one class"),
        ({"y": X[:, 0]}, "continuous"),
        ({"cv": 1}, "cv must"),
        ({"cv": []}, "no folds"),
        ({"cv": [(np.arange(100), np.arange(90, 150))]}, "both"),
        ({"cv": list(FOLDS.split(X, Y)), "groups": GROUPS}, "splits a group"),
        ({"groups": [1, 2]}, "groups has 2"),
        ({"permutations": -1}, "permutations"),
        ({"positive_class": "rose"}, "'rose'"),
        ({"select_features": 3}, "that many columns"),
        ({"select_features": 0.5}, "an integer"),
        ({"select_features": "anova"}, "selector"),
        ({"sample_weight": np.ones(3)}, "for 150 rows"),
        ({"sample_weight": -np.ones(150)}, "not negative"),
        ({"sample_weight": np.zeros(150)}, "not all zero"),
        ({"sample_weight": np.ones(150), "estimator": KNeighborsClassifier()}, "no sample_weight"),
        ({"costs": np.ones((2, 2))}, "a row and a column"),
        ({"costs": {"setosa": {"rose": 1}}}, "'rose'"),
        ({"costs": {"setosa": {"virginica": 1}}}, r"costs\['setosa'\]\['versicolor'\]"),
        ({"costs": {"setosa": 1}}, "must be a dict"),
        ({"average_replicates": True}, "needs groups"),
        ({"average_replicates": True, "groups": np.arange(150) % 10}, "several labels"),
        (
            {"average_replicates": True, "groups": GROUPS, "X": pd.DataFrame(X.astype(str))},
            "varies among replicates",
        ),
        ({"estimator": SVC(kernel="precomputed")}, "square"),
        ({"estimator": SVC(kernel="precomputed"), "select_features": 1}, "need features"),
    ],
)
def test_bad_input_names_its_cause(change, message):
    with pytest.raises(ValueError, match=message):
        evaluate(**{"estimator": GaussianNB(), "X": X, "y": Y, **change})


def make_rare_class_data(row_count=600, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(row_count, 3))
    return x, np.where(rng.random(row_count) < 1 / (1 + np.exp(3 - 1.5 * x[:, 0])), "sick", "fit")


def get_width(interval):
    return interval[1] - interval[0]


def test_the_baseline_is_what_a_constant_scores():
    x, y = make_rare_class_data()
    report, prevalence = evaluate(GaussianNB(), x, y), np.mean(y == "sick")
    expected = {
        "accuracy": 1 - prevalence,
        "auc": 0.5,
        "average_precision": prevalence,
        "recall": 0,
        "brier": prevalence * (1 - prevalence),
        "log_loss": metrics.log_loss(y, np.full(len(y), prevalence)),
    }
    assert {name: to_strict_json(report)["baseline"][name] for name in expected} == pytest.approx(
        expected
    )
    assert str(report).count("sensitivity") + str(report).count("Sensitivity") == 1
    assert evaluate(SVC(), x, y).baseline["log_loss"] is None


def test_intervals_match_the_wald_width_and_contain_the_score():
    report = evaluate(GaussianNB(), *make_rare_class_data())
    accuracy = report.pooled["accuracy"]
    wald_width = 2 * 1.96 * np.sqrt(accuracy * (1 - accuracy) / 600)
    assert get_width(report.intervals["accuracy"]) == pytest.approx(wald_width, rel=0.2)
    for name, value in report.pooled.items():
        if value is not None:
            assert report.intervals[name][0] <= value <= report.intervals[name][1]


def test_copies_in_a_group_and_repeated_folds_do_not_narrow_an_interval():
    x, y = make_rare_class_data(300)
    copies = np.repeat(np.arange(300), 9)
    original_width = get_width(evaluate(GaussianNB(), x, y).intervals["brier"])
    grouped = evaluate(GaussianNB(), x[copies], y[copies], groups=copies)
    repeated = evaluate(GaussianNB(), x, y, cv=RepeatedKFold(n_repeats=9, random_state=0))
    assert get_width(grouped.intervals["brier"]) == pytest.approx(original_width, rel=0.1)
    assert get_width(repeated.intervals["brier"]) == pytest.approx(original_width, rel=0.1)
    assert (
        get_width(evaluate(GaussianNB(), x[copies], y[copies]).intervals["brier"])
        < original_width / 2
    )


def test_intervals_include_the_covariance_between_folds():
    """On unrelated labels, mutual nearest neighbours make the same error in both their folds."""
    accuracies, widths = [], []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        x = np.repeat(rng.normal(size=(30, 3)), 2, axis=0)
        report = evaluate(
            KNeighborsClassifier(1), x, rng.integers(2, size=60), cv=3, stratify=False
        )
        accuracies.append(report.pooled["accuracy"])
        if seed < 5:
            widths.append(get_width(report.intervals["accuracy"]))
    assert np.mean(widths) > 1.15 * 3.92 * np.sqrt(0.25 / 60)
    assert np.mean(widths) == pytest.approx(3.92 * np.std(accuracies), rel=0.25)


def test_a_perfect_score_on_few_rows_is_not_certain():
    report = evaluate(GaussianNB(), CODES[40:100, None] + X[40:100, :1] / 100, CODES[40:100] == 0)
    assert report.pooled["recall"] == 1
    # Wilson's bound for 10 of 10.
    assert report.intervals["recall"] == pytest.approx((0.722, 1), abs=0.001)


def test_calibration_error_interval_separates_noise_from_miscalibration():
    x, y = make_rare_class_data(2000)
    assert evaluate(LogisticRegression(), x, y).intervals["calibration_error"][0] == 0
    skewed = evaluate(LogisticRegression(class_weight={"fit": 1, "sick": 50}), x, y)
    assert skewed.intervals["calibration_error"][0] > 0.05


def test_weights_reach_the_fit_and_every_metric():
    weights = np.random.default_rng(0).integers(0, 5, 150) / 2
    report = evaluate(GaussianNB(), X, Y, sample_weight=weights)
    p = cross_val_predict(
        GaussianNB(), X, Y, cv=FOLDS, method="predict_proba", params={"sample_weight": weights}
    )
    predicted, one_hot = report.classes[p.argmax(axis=1)], np.eye(3)[CODES]
    np.testing.assert_allclose(report.probabilities, p)
    np.testing.assert_allclose(
        report.confusion, metrics.confusion_matrix(Y, predicted, sample_weight=weights)
    )
    expected = {
        "accuracy": metrics.accuracy_score(Y, predicted, sample_weight=weights),
        "f1": metrics.f1_score(Y, predicted, average="macro", sample_weight=weights),
        "auc": metrics.roc_auc_score(one_hot, p, sample_weight=weights),
        "average_precision": metrics.average_precision_score(one_hot, p, sample_weight=weights),
        "log_loss": metrics.log_loss(Y, p, sample_weight=weights),
    }
    assert {name: to_strict_json(report)[name] for name in expected} == pytest.approx(expected)
    recalls = metrics.recall_score(Y, predicted, average=None, sample_weight=weights)
    assert [row["recall"] for row in report.per_class.values()] == pytest.approx(recalls)
    assert to_strict_json(report)["per_class"]["setosa"]["rows"] == 50


def test_tied_scores_match_scikit_learn_auc_and_average_precision():
    x, y = make_rare_class_data()
    report = evaluate(KNeighborsClassifier(3), x, y)
    sick = y == "sick", report.probabilities[:, 1]
    assert report.pooled["auc"] == pytest.approx(metrics.roc_auc_score(*sick))
    assert report.pooled["average_precision"] == pytest.approx(
        metrics.average_precision_score(*sick)
    )


@pytest.mark.filterwarnings("ignore:The scoring")
def test_weights_pass_through_pipelines_and_searches():
    model = GridSearchCV(make_pipeline(StandardScaler(), GaussianNB()), {}, cv=2)
    report = evaluate(model, X, Y, sample_weight=1 + 7 * (CODES == 0), cv=2)
    np.testing.assert_allclose(report.model.best_estimator_[-1].class_prior_, [0.8, 0.1, 0.1])


@pytest.mark.parametrize(
    "costs",
    [
        [[0, 1], [9, 0]],
        {"sick": {"fit": 9}, "fit": {"sick": 1}},
        pd.DataFrame([[0, 9], [1, 0]], ["sick", "fit"], ["sick", "fit"]),
    ],
)
def test_costs_set_the_threshold(costs):
    x, y = make_rare_class_data()
    report = evaluate(LogisticRegression(), x, y, costs=costs, permutations=4, cv=2)
    assert report.threshold == pytest.approx(0.1)
    np.testing.assert_array_equal(report.predictions == "sick", report.probabilities[:, 1] > 0.1)
    assert report.pooled["cost"] == pytest.approx(np.sum(report.confusion * [[0, 1], [9, 0]]) / 600)
    assert report.baseline["cost"] == pytest.approx(
        min(np.mean(y == "fit"), 9 * np.mean(y == "sick"))
    )
    assert report.p_value == 0.2


def test_paired_comparison_detects_a_difference_despite_overlapping_intervals():
    x, y = make_rare_class_data()
    well_fitted, underfitted = (evaluate(LogisticRegression(C=C), x, y) for C in (1, 0.02))
    assert well_fitted.intervals["log_loss"][1] > underfitted.intervals["log_loss"][0]
    paired = well_fitted.compare(underfitted)
    loss_differences = np.log(underfitted.probabilities / well_fitted.probabilities)[
        np.arange(600), (y == "sick") * 1
    ]
    assert paired.difference["log_loss"] == pytest.approx(loss_differences.mean())
    assert get_width(paired.intervals["log_loss"]) == pytest.approx(
        3.92 * loss_differences.std() / 600**0.5, rel=0.2
    )
    assert paired.p_values["log_loss"] < 0.05
    assert next(line for line in str(paired).splitlines() if "Log loss" in line).endswith("first")
    assert well_fitted.compare(well_fitted).p_values["log_loss"] == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [({"random_state": 1}, "different folds"), ({"sample_weight": X[:, 0]}, "sample_weight")],
)
def test_only_reports_on_the_same_rows_are_compared(change, message):
    with pytest.raises(ValueError, match=message):
        evaluate(GaussianNB(), X, Y).compare(evaluate(GaussianNB(), X, Y, **change))


def test_folds_of_groups_are_stratified_and_follow_the_seed():
    groups = np.arange(150) // 3
    y = groups < 10
    reports = [evaluate(GaussianNB(), X, y, groups=groups, random_state=seed) for seed in (0, 1)]
    assert [y[fold.rows].sum() for report in reports for fold in report.folds] == [6] * 10
    assert not np.array_equal(reports[0].folds[0].rows, reports[1].folds[0].rows)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, pd.DataFrame, pl.DataFrame])
def test_replicates_are_averaged_by_weight_ignoring_missing_values(convert):
    class RecordingClassifier(DummyClassifier):
        def fit(self, X, y, sample_weight):
            self.rows_ = X.toarray() if sparse.issparse(X) else np.asarray(X)
            self.weights_ = sample_weight
            return super().fit(X, y)

    x = np.tile([[1, np.nan, np.nan], [5, 2, np.nan]], (4, 1))
    groups = np.arange(8) // 2
    options = {"groups": groups, "sample_weight": [3, 1] * 4, "average_replicates": True, "cv": 2}
    model = evaluate(RecordingClassifier(), convert(x), groups % 2, **options).model
    np.testing.assert_allclose(model.rows_, [[2, 2, np.nan]] * 4)
    np.testing.assert_allclose(model.weights_, 2)


def test_missing_value_among_replicates_is_not_a_distinct_level():
    site = pd.Categorical([None if row % 5 == 0 else Y[row] for row in range(150)])
    model = make_pipeline(OneHotEncoder(), LogisticRegression())
    frame = pd.DataFrame({"site": site})
    assert evaluate(model, frame, Y, groups=GROUPS, average_replicates=True).pooled["auc"] == 1


def test_importing_does_not_load_matplotlib():
    code = "import sys, probsvm.evaluation; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
