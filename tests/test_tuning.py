"""Hyperparameter tuning: hard cases for the defaults, and the parameters that control it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.datasets import load_breast_cancer, load_wine, make_blobs, make_classification
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import GroupKFold, StratifiedKFold, cross_val_score, train_test_split

from probsvm import MulticlassSVM, PVMClassifier, kernel_matrix

WINE = load_wine(return_X_y=True)
NOISY = make_classification(300, 6, n_informative=4, n_classes=3, flip_y=0.1, random_state=0)


def split_in_half(X, y):
    X, X_new, y, y_new = train_test_split(X, y, test_size=0.5, stratify=y, random_state=0)
    return (X, y), (X_new, y_new)


@pytest.mark.parametrize("rate", [0.01, 0.002])
@pytest.mark.parametrize("rare_label", [1, 2])
def test_rare_class_gets_its_rate(rate, rare_label):
    def generate_data(row_count, seed):
        y = np.where(
            np.arange(row_count) < rate * row_count, rare_label, np.arange(row_count) % rare_label
        )
        return np.random.default_rng(seed).normal(size=(row_count, 4)) + np.eye(4)[y] * 2, y

    X_new, y_new = generate_data(20_000, 1)
    p = PVMClassifier().fit(*generate_data(5000, 0)).predict_proba(X_new)[:, -1]
    assert p.mean() == pytest.approx(rate, rel=0.25)
    assert roc_auc_score(y_new == rare_label, p) > 0.75


@pytest.mark.parametrize("priors", [[0.5, 0.5], [0.7, 0.2, 0.1]])
@pytest.mark.parametrize("column_count", [3, 60])
def test_noise_stays_near_the_priors(priors, column_count):
    rng = np.random.default_rng(0)
    y = np.repeat(range(len(priors)), np.multiply(priors, 300).astype(int))
    model = PVMClassifier().fit(rng.normal(size=(300, column_count)), y)
    assert np.abs(model.predict_proba(rng.normal(size=(1000, column_count))) - priors).mean() < 0.05


def test_nearly_separable_data_has_no_confident_errors():
    train, (X, y) = split_in_half(*load_breast_cancer(return_X_y=True))
    p = PVMClassifier().fit(*train).predict_proba(X)
    assert log_loss(y, p) < 0.12
    assert p[np.arange(len(y)), y].min() > 1e-3


@pytest.mark.parametrize("decoder", ["smooth", "lp"])
@pytest.mark.parametrize("sizes", [(20, 20, 1), (20, 2), (2, 2, 1), (1, 1, 1)])
def test_tiny_classes_fit(decoder, sizes):
    X, y = make_blobs(sizes, cluster_std=0.3, random_state=1)
    p = PVMClassifier(decoder=decoder).fit(X, y).predict_proba(X)
    assert_allclose(p.sum(axis=1), 1)
    assert (p.argmax(axis=1) == y).mean() > 0.9


def test_many_classes():
    train, (X, y) = split_in_half(
        *make_blobs(26 * 40, 8, centers=26, cluster_std=2, random_state=0)
    )
    assert log_loss(y, PVMClassifier().fit(*train).predict_proba(X)) < 0.15


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_more_columns_than_rows(kernel):
    y = np.arange(120) % 4
    X = np.random.default_rng(0).normal(size=(120, 2300))
    X[:, :200] += 1.5 * np.eye(4)[y].repeat(50, axis=1)
    train, (X, y) = split_in_half(X, y)
    assert log_loss(y, PVMClassifier(kernel=kernel).fit(*train).predict_proba(X)) < 0.25


@pytest.mark.parametrize("estimator", [PVMClassifier, MulticlassSVM])
def test_linear_kernel_separates_three_classes_on_a_line(estimator):
    X, y = make_blobs(90, centers=[[-5], [0], [5]], cluster_std=0.5, random_state=0)
    assert estimator(kernel="linear").fit(X, y).score(X, y) == 1


def test_informative_columns_get_larger_weights():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(600, 7)), rng.lognormal(sigma=2, size=600)]
    smoothing = PVMClassifier().fit(X, X[:, 0] * X[:, 1] > 0).smoothing_
    columns = smoothing["columns"]
    rbf_weights = [column["weight"] for column in columns]
    l1_weights = [weights["value"] for weights in smoothing["l1_weights"]]
    assert all(min(weights[:2]) > max(weights[2:7]) for weights in (rbf_weights, l1_weights))
    # Only the term with most of the mixture weight has a strong gradient.
    weights = l1_weights if sum(smoothing["l1_mix"]) > 0.5 else rbf_weights
    assert min(weights[:2]) > 2 * max(weights[2:7])
    assert columns[7]["warp"] >= 3


def test_classes_that_differ_in_spread_are_not_warped():
    y = np.arange(800) % 2
    X = np.random.default_rng(0).uniform(-1, 1, size=(800, 5)) * np.where(y, 1, 20)[:, None]
    assert {column["warp"] for column in PVMClassifier().fit(X, y).smoothing_["columns"]} == {0}


def test_mixing_finds_a_signal_under_shared_noise():
    rng = np.random.default_rng(0)
    y = np.arange(2600) % 4
    X = rng.normal(size=(2600, 12)) + 2 * np.eye(12)[y]
    X += 4 * rng.normal(size=(2600, 4)) @ rng.normal(size=(4, 12))
    model = PVMClassifier().fit(X[:600], y[:600])
    kernel_params = {name: model.smoothing_[name] for name in ("columns", "width_mix")}
    unmixed = PVMClassifier(smoothing=kernel_params).fit(X[:600], y[:600])
    mixed_loss, unmixed_loss = (
        log_loss(y[600:], each.predict_proba(X[600:])) for each in (model, unmixed)
    )
    assert mixed_loss < 0.97 * unmixed_loss


def test_a_kernel_scale_without_neighbours_gets_no_weight():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 30))
    learnt = PVMClassifier().fit(X, X.sum(1) + rng.normal(0, 10, 1000) > 0).smoothing_
    assert learnt["width_mix"][-1] == 0
    assert sum(learnt["width_mix"] + learnt["l1_mix"]) == pytest.approx(1)


def test_mixing_is_a_product_with_the_rows():
    X, y = NOISY
    mixing, params = np.random.default_rng(0).normal(size=(6, 6)), {"C": 1, "gamma": 0.02}
    params |= {"scale": False, "tol": 1e-7, "cv": StratifiedKFold(5)}
    mixed = PVMClassifier(**params, smoothing={"mixing": mixing.tolist()}).fit(X, y)
    plain = PVMClassifier(**params).fit(X @ mixing, y)
    assert_allclose(mixed.predict_proba(X), plain.predict_proba(X @ mixing), atol=1e-5)
    with pytest.raises(ValueError, match="mixing must be 6 by 6"):
        PVMClassifier(smoothing={"mixing": mixing[:5].tolist()}).fit(X, y)


def test_confidence_keeps_rising_beyond_the_training_rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000)
    # The farthest rows are mislabelled, which favours a non-monotonic calibrator.
    y = (x + 0.3 * rng.normal(size=4000) > 0) ^ (np.abs(x) > 1.8)
    model = PVMClassifier(kernel="linear").fit(x[:, None], y)
    assert (np.diff(model.predict_proba(np.linspace(0, 6, 13)[:, None])[:, 1]) > 0).all()


@pytest.mark.parametrize("params", [{}, {"decoder": "lp"}, {"kernel": "poly", "coef0": 1}])
def test_tuned_values_refit_the_same_model_without_tuning(params):
    tuned = PVMClassifier(**params).fit(*NOISY)
    refitted = PVMClassifier(C=tuned.C_, gamma=tuned.gamma_, smoothing=tuned.smoothing_, **params)
    assert_array_equal(refitted.fit(*NOISY).predict_proba(NOISY[0]), tuned.predict_proba(NOISY[0]))
    assert pd.DataFrame(refitted.tuning_results_).empty


@pytest.mark.parametrize("estimator", [PVMClassifier, MulticlassSVM])
def test_explicit_candidates_are_all_tried_and_the_best_is_chosen(estimator):
    search = {"C": [0.01, 10, 1e4], "gamma": [0.1, 5]}
    model = estimator(C="tune", gamma="tune", search=search).fit(*NOISY)
    results = pd.DataFrame(model.tuning_results_)
    assert {*zip(results.C, results.gamma, strict=True)} == {
        (C, gamma) for C in search["C"] for gamma in search["gamma"]
    }
    best = results.loc[results.loss.idxmin()]
    assert (model.C_, model.gamma_) == (best.C, best.gamma) == (10, 0.1)


def test_dominated_candidates_are_pruned():
    model = PVMClassifier(C=10, search={"gamma": [0.1, 100]}).fit(*NOISY)
    assert model.tuning_results_["folds"].tolist() == [5, 2]


def test_one_parameter_is_tuned_alone():
    assert {*PVMClassifier(gamma=0.2).fit(*WINE).tuning_results_["gamma"]} == {0.2}
    assert {*PVMClassifier(lam=1e-3).fit(*WINE).tuning_results_["C"]} == {1 / (2 * 178 * 1e-3)}
    assert PVMClassifier(gamma=0.2, search={"lam": [1e-3]}).fit(*WINE).lam_ == pytest.approx(1e-3)


def test_scores_are_out_of_fold():
    X, y = NOISY
    folds, params = StratifiedKFold(3), {"gamma": 0.3, "scale": False, "tol": 1e-6}
    # One at a time, since a pruned candidate is not scored on every fold.
    for C in [1, 100]:
        model = MulticlassSVM(C="tune", search={"C": [C]}, cv=folds, **params).fit(X, y)
        [loss] = model.tuning_results_["loss"]
        accuracy = cross_val_score(MulticlassSVM(C=C, **params), X, y, cv=folds).mean()
        assert loss == pytest.approx(1 - accuracy)


@pytest.mark.parametrize("precomputed", [False, True])
def test_a_validation_set_replaces_the_folds(precomputed):
    (X, y), (X_val, y_val) = split_in_half(*NOISY)
    params = {"gamma": 0.1, "tol": 1e-6}
    if precomputed:
        X, X_val = kernel_matrix(X), kernel_matrix(X_val, X)
        params["kernel"] = "precomputed"
    model = MulticlassSVM(C="tune", **params).fit(X, y, X_val=X_val, y_val=y_val)
    assert {*model.tuning_results_["folds"]} == {1}
    assert model.tuning_results_["loss"].min() == pytest.approx(1 - model.score(X_val, y_val))


@pytest.mark.parametrize("cv", [5, GroupKFold(4), {"folds": 3, "repeats": 2, "stratify": False}])
def test_groups_keep_replicates_together(cv):
    rng = np.random.default_rng(0)
    groups = np.arange(80).repeat(5)
    X, y = rng.normal(size=(80, 4))[groups] + rng.normal(0, 0.01, (400, 4)), groups % 2
    assert PVMClassifier(cv=cv).fit(X, y, groups=groups).tuning_results_["loss"].min() > 0.55
    # Splits that ignore the groups leak, which shows that the data can detect leakage.
    leaky = StratifiedKFold(5, shuffle=True, random_state=0)
    assert PVMClassifier(cv=leaky).fit(X, y).tuning_results_["loss"].min() < 0.2


def test_repeats_multiply_the_folds():
    model = PVMClassifier(cv={"folds": 3, "repeats": 4}).fit(*WINE)
    assert model.tuning_results_["folds"].max() == 12


@pytest.mark.parametrize("search", ["auto", {"base": 2, "points": 3, "loops": 2}])
def test_search_extends_beyond_its_initial_range(search):
    X = np.random.default_rng(0).uniform(size=(500, 1))
    y = np.sin(80 * X[:, 0]) > 0
    model = PVMClassifier(scale=False, search=search).fit(X, y)
    assert model.gamma_ > 8 * model.tuning_results_["gamma"][0]
    assert model.score(X, y) > 0.95


def test_power_search_refines():
    model = PVMClassifier(gamma=0.1, search={"base": 8, "points": 5, "loops": 2}).fit(*NOISY)
    steps = np.diff(np.log2(np.sort(model.tuning_results_["C"])))
    assert {*steps.round(6)} == {1, 3}


@pytest.mark.parametrize("total", [1, 1e7])
def test_predictions_are_invariant_to_the_scale_of_sample_weight(total):
    X, y = NOISY
    weighted = PVMClassifier().fit(X, y, np.full(len(y), total / len(y)))
    assert_allclose(
        weighted.predict_proba(X), PVMClassifier().fit(X, y).predict_proba(X), atol=1e-6
    )


def test_svms_fit_the_additive_residuals_on_large_additive_data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 4))
    expected = expit(2 * np.sin(2 * X[:, 0]) + 2 * X[:, 1])
    y = rng.random(len(X)) < expected
    # The row counts lie on both sides of the threshold for the residual fit.
    below, above = (PVMClassifier().fit(X[:count], y[:count]) for count in (4900, 5100))
    assert below.smoothing_["mean_slope"] == 0 < above.smoothing_["mean_slope"]
    actual = [model.predict_proba(X[5100:])[:, 1] for model in (below, above)]
    assert max(np.abs(p - expected[5100:]).mean() for p in actual) < 0.025
    assert np.abs(actual[0] - actual[1]).mean() < 0.015


def test_verbose_shows_progress(capsys):
    PVMClassifier(verbose=True).fit(*WINE)
    assert "100%" in capsys.readouterr().err
