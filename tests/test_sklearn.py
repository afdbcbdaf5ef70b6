"""scikit-learn's contract, and its tools around our estimators."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from probsvm import SVC, MulticlassSVM, PVMClassifier
from zoo import generate_blobs

X, y = generate_blobs(90, spread=8)
CLASSIFIERS = [PVMClassifier(C=4, gamma="median"), MulticlassSVM(), SVC(probability=True)]
classifiers = pytest.mark.parametrize("model", CLASSIFIERS, ids=lambda model: type(model).__name__)


def get_expected_failures(estimator):
    reason = "it asks for more digits than tol gives; test_pitfalls.py checks it at a tight tol"
    if isinstance(estimator, PVMClassifier) and estimator.C == PVMClassifier().C:
        reason = "repeats change the folds; test_tuning_takes_weights_as_repeats bounds the effect"
    return {f"check_sample_weight_equivalence_on_{x}_data": reason for x in ("dense", "sparse")}


# SVC and ComparisonSVM meet these checks in their own test files.
@parametrize_with_checks(
    [PVMClassifier(), PVMClassifier(C=4, gamma="median", decoder="lp"), MulticlassSVM()],
    expected_failed_checks=get_expected_failures,
)
def test_estimator_contract(estimator, check):
    check(estimator)


def test_tuning_takes_weights_as_repeats():
    rows, labels = generate_blobs(600, spread=8)
    weights = np.random.default_rng(0).integers(0, 4, len(labels))
    weighted = PVMClassifier().fit(rows, labels, weights)
    repeated = PVMClassifier().fit(rows.repeat(weights, axis=0), labels.repeat(weights))
    assert np.abs(weighted.predict_proba(rows) - repeated.predict_proba(rows)).mean() < 0.03


def test_no_seed_follows_numpys_global_state():
    def fit_and_predict(seed):
        np.random.seed(seed)  # noqa: NPY002
        return PVMClassifier(random_state=None).fit(X, y).predict_proba(X)

    assert np.array_equal(fit_and_predict(1), fit_and_predict(1)) and not np.array_equal(
        fit_and_predict(1), fit_and_predict(2)
    )


@classifiers
def test_columns_are_matched_by_name(model):
    """scikit-learn's own check demands an error for another order, where we match the names."""
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    model = clone(model).fit(frame, y)
    np.testing.assert_array_equal(model.feature_names_in_, np.array([*"abc"], object), strict=True)
    np.testing.assert_array_equal(model.predict(frame[["c", "a", "b"]]), model.predict(frame))
    with pytest.raises(ValueError, match="lacks the column 'b'"):
        model.predict(frame[["a", "c"]])
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.predict(X)


@classifiers
@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: make_pipeline(PCA(2), model),
        lambda model: make_pipeline(StandardScaler().set_output(transform="polars"), model),
        lambda model: BaggingClassifier(model, n_estimators=3, random_state=0),
        lambda model: AdaBoostClassifier(model, n_estimators=3, random_state=0),
        lambda model: VotingClassifier([("a", model), ("b", SVC())]),
        lambda model: StackingClassifier([("a", model)], cv=2),
        lambda model: CalibratedClassifierCV(model, cv=2),
        lambda model: CalibratedClassifierCV(model, cv=2, ensemble=False, method="isotonic"),
        OneVsRestClassifier,
    ],
)
def test_works_inside_other_estimators(model, wrap):
    labels = np.array(["c", "a", "b"])[y]
    assert wrap(clone(model)).fit(X[:60], labels[:60]).score(X[60:], labels[60:]) > 0.85


def test_grid_search_finds_the_better_cost():
    search = GridSearchCV(CLASSIFIERS[0], {"C": [1e-4, 10]}, scoring="neg_log_loss", cv=3)
    assert search.fit(X, y).best_estimator_.C_ == 10


def test_permutation_importance_of_a_text_column():
    frame = pd.DataFrame({"signal": y.astype(str), "noise": np.arange(90) % 2})
    actual = permutation_importance(SVC().fit(frame, y), frame, y, n_repeats=2, random_state=0)
    assert actual.importances_mean[0] > 0.4 and actual.importances_mean[1] == 0


@pytest.mark.parametrize(
    "model", [MulticlassSVM(C="tune"), PVMClassifier(gamma="median")], ids=repr
)
def test_weights_and_groups_are_routed_to_fit(model):
    weights, groups = 1.0 + np.arange(90) % 4, np.arange(90) // 9
    with sklearn.config_context(enable_metadata_routing=True):
        routed = clone(model).set_fit_request(sample_weight=True, groups=True)
        results = cross_validate(
            make_pipeline(routed.set_score_request(sample_weight=True)),
            X,
            y,
            cv=GroupKFold(2),
            params={"sample_weight": weights, "groups": groups},
            return_estimator=True,
            return_indices=True,
        )
    rows, actual = results["indices"]["train"][0], results["estimator"][0][-1]
    direct = clone(model).fit(X[rows], y[rows], weights[rows], groups=groups[rows])
    np.testing.assert_equal(actual.tuning_results_, direct.tuning_results_)
    np.testing.assert_equal(actual.objective_, direct.objective_)
