"""Code paths for large data: the kernel cache, low rank, sparse rows and subsampling."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.datasets import make_classification

from probsvm import SVC, MulticlassSVM, PVMClassifier, kernel_matrix
from zoo import generate_blobs

X, y = make_classification(2500, 30, n_informative=6, n_classes=3, random_state=0)


def generate_ring(row_count, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 2))
    p = expit(2 * (X**2).sum(axis=1) - 3)
    return X, rng.random(row_count) < p, p


@pytest.mark.parametrize("limit", ["20MB", "5MB"])
def test_memory_limit_does_not_change_the_model(limit):
    dense, cached = (
        PVMClassifier(C=20, gamma=0.02, memory_limit=m).fit(X, y) for m in ("auto", limit)
    )
    assert_array_equal(cached.predict_proba(X), dense.predict_proba(X))


def test_an_insufficient_memory_limit_raises():
    with pytest.raises(ValueError, match="memory_limit"):
        PVMClassifier(n_components=500, memory_limit="1MB").fit(X, y)


@pytest.mark.parametrize("loss", ["ww", "llw"])
def test_full_rank_is_exact(loss):
    params = {"C": 5, "loss": loss, "tol": 1e-7}
    exact = MulticlassSVM(**params).fit(X[:200], y[:200])
    full = MulticlassSVM(n_components=10_000, **params).fit(X[:200], y[:200])
    assert (exact.n_components_, full.n_components_) == (None, 200)
    assert_allclose(full.decision_function(X), exact.decision_function(X), atol=1e-4)


def test_an_integer_rank_gives_a_small_model(tmp_path):
    sizes = {}
    for rank in (None, 50):
        model = PVMClassifier(C=20, gamma=0.02, n_components=rank).fit(X, y)
        model.save(tmp_path / "model")
        sizes[rank] = (tmp_path / "model").stat().st_size
    assert sizes[50] < sizes[None] / 5
    assert model.score(X, y) > 0.6
    assert "kernel rank 50" in " ".join(model.summary().split())


@pytest.mark.parametrize(
    ("row_count", "n_components"), [(8000, "grow"), (45_000, "auto"), (101_000, "auto")]
)
def test_large_data_is_tuned_on_a_sample_at_low_rank(row_count, n_components):
    model = PVMClassifier(n_components=n_components).fit(*generate_ring(row_count, 0)[:2])
    X_new, _, p = generate_ring(2000, 1)
    assert model.n_components_ <= 256
    assert model.tuning_results_["rows"].max() < 4100
    assert np.abs(model.predict_proba(X_new)[:, 1] - p).mean() < 0.025


@pytest.mark.parametrize(("kernel", "row_count"), [("rbf", 300), ("poly", 300), ("linear", 4500)])
def test_sparse_rows_give_the_model_of_the_scaled_dense_ones(kernel, row_count):
    X = sparse.random(row_count, 150, 0.04, "lil", random_state=0)
    X[:, 7] = 1e6 + np.arange(row_count)[:, None]
    X = X.tocsr()
    y = np.asarray(X[:, 8:80].sum(axis=1) > X[:, 80:].sum(axis=1)).ravel()
    dense = (X.toarray() - X.toarray().mean(axis=0)) / X.toarray().std(axis=0)
    params = {"kernel": kernel, "C": 0.1, "gamma": 0.01, "tol": 1e-7}
    expected = MulticlassSVM(scale=False, **params).fit(dense, y).decision_function(dense)
    assert_allclose(MulticlassSVM(**params).fit(X, y).decision_function(X), expected, atol=1e-4)


@pytest.mark.parametrize("class_count", [2, 3])
def test_a_large_linear_fit_is_invariant_to_an_orthonormal_embedding(class_count):
    X, y = generate_blobs(13_000, 6, class_count)
    wide = X @ np.linalg.qr(np.random.default_rng(0).normal(size=(520, 6)))[0].T
    model = MulticlassSVM(kernel="linear", C=0.01, scale=False, tol=1e-5)
    narrow = model.fit(X, y).decision_function(X[:100])
    assert_allclose(model.fit(wide, y).decision_function(wide[:100]), narrow, atol=1e-3)


@pytest.mark.parametrize("estimator", [PVMClassifier, partial(SVC, probability=True)])
def test_a_precomputed_kernel_larger_than_the_limit_gives_the_same_model(estimator):
    X, y = make_classification(1000, 6, random_state=0)
    kernel = kernel_matrix(X)
    unlimited, limited = (
        estimator(kernel="precomputed", memory_limit=limit).fit(kernel, y)
        for limit in (None, "5MB")
    )
    assert_array_equal(limited.predict_proba(kernel), unlimited.predict_proba(kernel))
