"""A compressed PVM has the log loss of the uncompressed one, and has the same API."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.metrics import log_loss

import probsvm
from probsvm import PVMClassifier


def generate_noisy_data(row_count, seed):
    """A smooth boundary under so much noise that most rows become support vectors."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 4))
    return X, (rng.random(row_count) < expit(X[:, 0] + X[:, 1] * X[:, 2])).astype(int)


X, y = generate_noisy_data(2000, 0)
X_new, y_new = generate_noisy_data(20_000, 1)


# With the exact kernel, since a low rank would leave nothing to compress.
@pytest.fixture(scope="module")
def compressed():
    return PVMClassifier(n_components=None).fit(X, y)


@pytest.fixture(scope="module")
def uncompressed():
    return PVMClassifier(n_components=None, compress=None).fit(X, y)


def test_noisy_data_needs_few_centres_for_the_same_log_loss(compressed, uncompressed):
    assert uncompressed.n_centres_ == len(uncompressed.support_) > 1000
    assert compressed.n_centres_ <= uncompressed.n_centres_ / 4
    losses = [log_loss(y_new, model.predict_proba(X_new)) for model in (compressed, uncompressed)]
    assert losses[0] < 1.015 * losses[1]


def test_the_fitted_attributes_still_describe_the_training(compressed, uncompressed):
    for name in ("n_support_", "grid_", "n_iter_", "objective_", "C_", "gamma_"):
        np.testing.assert_array_equal(getattr(compressed, name), getattr(uncompressed, name))
    assert np.mean(compressed.predict_votes(X_new) == uncompressed.predict_votes(X_new)) > 0.95


def test_files_and_pickles_are_smaller_and_predict_the_same(compressed, uncompressed, tmp_path):
    compressed.save(tmp_path / "compressed")
    uncompressed.save(tmp_path / "uncompressed")
    assert (tmp_path / "compressed").stat().st_size < (tmp_path / "uncompressed").stat().st_size / 2
    for loaded in (probsvm.load(tmp_path / "compressed"), pickle.loads(pickle.dumps(compressed))):
        assert loaded.n_centres_ == compressed.n_centres_
        np.testing.assert_array_equal(loaded.support_, compressed.support_)
        np.testing.assert_array_equal(loaded.n_support_, compressed.n_support_)
        np.testing.assert_array_equal(loaded.predict_proba(X), compressed.predict_proba(X))


def test_threads_and_a_refit_give_the_same_centres(compressed):
    tuned = {"C": compressed.C_, "gamma": compressed.gamma_, "smoothing": compressed.smoothing_}
    serial, parallel = (
        clone(compressed).set_params(**tuned, n_jobs=n).fit(X, y).predict_proba(X) for n in (1, 2)
    )
    np.testing.assert_array_equal(serial, parallel)
    np.testing.assert_allclose(serial, compressed.predict_proba(X), atol=1e-6)


def test_a_row_gets_the_same_bits_alone_and_in_a_large_batch(compressed, uncompressed):
    for model in (compressed, uncompressed):
        alone = [model.predict_proba(row[None])[0] for row in X_new[:1000:37]]
        np.testing.assert_array_equal(alone, model.predict_proba(X_new[:1000])[::37])


def test_a_model_that_needs_its_support_vectors_is_not_compressed():
    rows = np.random.default_rng(0).uniform(0, 20, (1500, 2))
    squares = np.floor(rows).sum(axis=1) % 2
    model = PVMClassifier(C=100, gamma=100).fit(rows, squares)
    assert model.n_centres_ == len(model.support_) > 1000


@pytest.mark.parametrize("max_centre_count", [1, 20, 200])
@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_centre_count_does_not_exceed_the_limit(max_centre_count, kernel):
    labels = y[:600] + (X[:600, 3] > 1)
    model = PVMClassifier(C=1, gamma=0.2, kernel=kernel, compress=max_centre_count).fit(
        X[:600], labels
    )
    assert model.n_centres_ <= max_centre_count
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_sparse_rows_are_compressed_as_their_dense_form_is():
    rows = sparse.random_array((600, 100), density=0.05, format="csr", rng=0)
    model = PVMClassifier(C=1, gamma=0.01, compress=32)
    fitted = [clone(model).fit(form, y[:600]) for form in (rows, rows.toarray())]
    assert fitted[0].n_centres_ <= 32
    np.testing.assert_allclose(*(model.predict_proba(rows) for model in fitted), atol=1e-9)


def test_the_lp_decoder_and_a_linear_kernel_are_not_compressed():
    published = PVMClassifier(C=1, gamma=0.2, decoder="lp").fit(X, y)
    assert published.n_centres_ == len(published.support_)
    assert PVMClassifier(C=1, kernel="linear", compress=8).fit(X, y).n_centres_ is None


@pytest.mark.parametrize("compress", [0, -1, 0.5, "yes"])
def test_an_invalid_value_raises_with_the_parameter_name(compress):
    with pytest.raises(ValueError, match="compress"):
        PVMClassifier(compress=compress).fit(X[:50], y[:50])


def test_collinear_columns_keep_their_loss():
    """Synthetic rows fall off the data manifold, so the error on them is a poor criterion."""
    rng = np.random.default_rng(0)
    y = rng.integers(8, size=9000)
    factors = rng.normal(size=(8, 12))[y] * 1.7 + rng.normal(size=(9000, 12))
    factors[:, :2] = 30 * rng.normal(size=(9000, 2))
    X = factors @ rng.normal(size=(12, 30)) + 0.3 * rng.normal(size=(9000, 30))
    uncompressed, default = (
        PVMClassifier(compress=c).fit(X[:3000], y[:3000]) for c in (None, "auto")
    )
    losses = [
        log_loss(y[3000:], model.predict_proba(X[3000:])) for model in (uncompressed, default)
    ]
    assert losses[1] < 1.015 * losses[0]
