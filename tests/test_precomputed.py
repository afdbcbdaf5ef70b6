"""A precomputed kernel is read without a copy, in any memory layout and dtype."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel

from probsvm import SVC, MulticlassSVM, PVMClassifier
from zoo import generate_blobs

X, y = generate_blobs(200)
# Single precision holds these values exactly.
KERNEL = rbf_kernel(X, gamma=0.3).astype(np.float32).astype(float)
KERNEL = np.tril(KERNEL) + np.tril(KERNEL, -1).T

parametrize_estimators = pytest.mark.parametrize(
    "estimator", [partial(model, kernel="precomputed") for model in (SVC, MulticlassSVM)]
)


@parametrize_estimators
@pytest.mark.parametrize("convert", [np.asfortranarray, np.float32, sparse.csr_array])
def test_layout_and_dtype_do_not_change_the_result(estimator, convert):
    expected = estimator().fit(KERNEL, y).decision_function(KERNEL[:50])
    actual = estimator().fit(convert(KERNEL), y).decision_function(convert(KERNEL[:50]))
    assert_array_equal(actual, expected)


@parametrize_estimators
def test_a_nearly_symmetric_matrix_uses_its_lower_triangle(estimator):
    noise = np.random.default_rng(0).uniform(-1e-5, 1e-5, KERNEL.shape)
    perturbed, exact = (estimator(tol=1e-8).fit(K, y) for K in (KERNEL + np.triu(noise, 1), KERNEL))
    assert_array_equal(perturbed.decision_function(KERNEL), exact.decision_function(KERNEL))


@parametrize_estimators
@pytest.mark.parametrize("cell", [(1, 0), (63, 64), (199, 3), (198, 199)])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_an_asymmetric_entry_is_named(estimator, cell, convert):
    kernel = KERNEL.copy()
    kernel[cell] += 0.1
    with pytest.raises(ValueError, match=rf"not symmetric: .*X\[{cell[0]}, {cell[1]}\]"):
        estimator().fit(convert(kernel), y)


def test_a_tuning_set_is_scored_as_with_the_built_in_kernel():
    def compute_losses(train, held_out, **params):
        model = PVMClassifier(search={"C": [1, 10]}, tol=1e-6, scale=False, **params)
        return model.fit(train, y[:150], X_val=held_out, y_val=y[150:]).tuning_results_["loss"]

    expected = compute_losses(X[:150], X[150:], gamma=0.3)
    actual = compute_losses(KERNEL[:150, :150], KERNEL[150:, :150], kernel="precomputed")
    assert_allclose(actual, expected, rtol=1e-3)
