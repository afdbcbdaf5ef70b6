"""Default fits on duplicates, sentinel values, few groups, spectra and sparse text features."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.datasets import load_wine
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from probsvm import MulticlassSVM, PVMClassifier


def compute_test_loss(train, test, **fit_params):
    return log_loss(test[1], PVMClassifier().fit(*train, **fit_params).predict_proba(test[0]))


def generate_shifted_classes(row_count, seed, shift=1.0):
    y = np.arange(row_count) % 2
    X = np.random.default_rng(seed).normal(size=(row_count, 5))
    X[:, 0] += shift * y
    return X, y


@pytest.mark.parametrize("seed", range(3))
def test_duplicated_noise_predicts_the_priors(seed):
    X, y = generate_shifted_classes(100, seed, shift=0)
    assert (
        compute_test_loss(
            (X.repeat(3, axis=0), y.repeat(3)), generate_shifted_classes(1000, 9, shift=0)
        )
        < 0.75
    )


@pytest.mark.parametrize(("flip_rate", "max_loss"), [(0, 0.05), (0.2, 0.62)])
def test_repeated_levels_of_a_factor_are_learnt(flip_rate, max_loss):
    rng = np.random.default_rng(0)
    levels = rng.integers(40, size=1400)
    X, y = np.eye(40)[levels], levels % 2 ^ (rng.random(1400) < flip_rate)
    assert compute_test_loss((X[:400], y[:400]), (X[400:], y[400:])) < max_loss


@pytest.mark.parametrize("code", [-999, 99_999, 2**31 - 1])
@pytest.mark.parametrize("indices", [np.s_[0], np.diag_indices(13)], ids=["row", "diagonal"])
def test_sentinel_values_barely_raise_the_loss(code, indices):
    X, X_test, y, y_test = train_test_split(*load_wine(return_X_y=True), random_state=0)
    clean_loss = compute_test_loss((X, y), (X_test, y_test))
    X[indices] = code
    model = PVMClassifier().fit(X, y)
    assert log_loss(y_test, model.predict_proba(X_test)) < clean_loss + 0.05
    refitted = PVMClassifier(C=model.C_, gamma=model.gamma_, smoothing=model.smoothing_).fit(X, y)
    assert_array_equal(refitted.predict_proba(X), model.predict_proba(X))


def test_rare_outlying_classes_are_separated():
    def generate_rows(seed):
        X, y = (
            generate_shifted_classes(3000, seed, shift=0)[0],
            np.r_[[1, 2] * 15, np.zeros(2970, int)],
        )
        X[:, 0] += 100 * y
        return X, y

    X_test, y_test = generate_rows(1)
    assert_array_equal(PVMClassifier().fit(*generate_rows(0)).predict(X_test), y_test)


@pytest.mark.parametrize(("row_count", "groups_per_class"), [(600, 2), (600, 3), (6000, 3)])
def test_few_groups_of_one_class_each(row_count, groups_per_class):
    (X, y), test = generate_shifted_classes(row_count, 0), generate_shifted_classes(2000, 1)
    groups = y * groups_per_class + np.arange(row_count) // 2 % groups_per_class
    assert compute_test_loss((X, y), test, groups=groups) < 1.05 * compute_test_loss((X, y), test)


def test_a_class_within_one_group_keeps_its_rate():
    X, y = generate_shifted_classes(300, 0, shift=1.5)
    model = PVMClassifier().fit(X, y, groups=np.where(y, -1, np.arange(300) % 10))
    p = model.predict_proba(generate_shifted_classes(2000, 1, shift=1.5)[0])
    assert p[:, 1].mean() == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize("column_count", [50, 200])
def test_a_small_peak_on_a_drifting_baseline(column_count):
    rng, wavelength = np.random.default_rng(1), np.linspace(0, 1, column_count)
    y = rng.integers(2, size=1000)
    X = rng.normal(size=(1000, 5)) @ np.cos(3 * np.outer(range(5), wavelength))
    X += rng.normal(0, 0.02, X.shape) + 0.1 * np.outer(y, np.exp(-500 * (wavelength - 0.5) ** 2))
    assert compute_test_loss((X[:300], y[:300]), (X[300:], y[300:])) < 0.1


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_scaling_does_not_inflate_rare_sparse_features(kernel):
    rng, y = np.random.default_rng(0), np.arange(1200) % 3
    rates = rng.lognormal(0, 0.5, (3, 4000)) / np.arange(1, 4001) * 8
    X = sparse.csr_array(TfidfTransformer().fit_transform(rng.poisson(rates[y])))
    train, test = (X[:600], y[:600]), (X[600:], y[600:])
    model, unscaled = (PVMClassifier(kernel=kernel, scale=s).fit(*train) for s in (True, False))
    p = model.predict_proba(test[0])
    assert log_loss(test[1], p) < log_loss(test[1], unscaled.predict_proba(test[0]))
    tuned = {"C": model.C_, "gamma": model.gamma_ or 1.0, "smoothing": model.smoothing_}
    assert_array_equal(PVMClassifier(kernel=kernel, **tuned).fit(*train).predict_proba(test[0]), p)


@pytest.mark.parametrize("model", [PVMClassifier(), MulticlassSVM(C="tune", gamma="tune")])
def test_fine_stripes_are_learnt(model):
    X = np.random.default_rng(0).uniform(size=(2000, 1))
    y = np.floor(60 * X[:, 0]) % 2
    assert model.fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.9


def test_a_validation_set_needs_two_classes():
    X, y = generate_shifted_classes(100, 0)
    with pytest.raises(ValueError, match="y_val holds 1 class"):
        PVMClassifier().fit(X, y, X_val=X[y == 1], y_val=y[y == 1])
