"""The all-in-one solver, checked against optimality conditions that are computed in NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning

from probsvm import MulticlassSVM, PVMClassifier, kernel_matrix

LOSSES = ["ww", "llw"]


def generate_problem(seed, class_count, row_count=120, column_count=3):
    """Overlapping classes, with rows that repeat under any label, and weights."""
    rng = np.random.default_rng(seed)
    y = np.arange(row_count) % class_count
    X = rng.normal(size=(class_count, column_count))[y] + rng.normal(size=(row_count, column_count))
    X[: row_count // 10] = X[rng.integers(row_count, size=row_count // 10)]
    return X, y, rng.uniform(0.2, 3, row_count)


def compute_gradients(model, y, f):
    """The dual variables and their gradients, for the classes other than each row's own."""
    A, rows = model.dual_coef_, np.arange(len(y))
    others = np.arange(A.shape[1]) != y[:, None]
    if model.loss == "ww":
        a, g = -2 * A, 1 - (f[rows, y, None] - f) / 2
    else:
        a, g = A[rows, y, None] - A, f + 1 / (A.shape[1] - 1)
    return a[others].reshape(len(y), -1), g[others].reshape(len(y), -1)


def compute_violation(model, y, f, bounds):
    a, g = compute_gradients(model, y, f)
    slack = 1e-5 * bounds.max()
    assert a.min() >= -slack and (a <= bounds[:, None] + slack).all()
    return max(g[a < bounds[:, None] - slack].max(initial=0), -g[a > slack].min(initial=0))


def expand_binary_scores(values):
    return np.c_[-values, values] if values.ndim == 1 else values


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize(("seed", "class_count", "C"), [(0, 2, 100), (1, 3, 0.05), (2, 5, 10)])
def test_duality_gap_closes(loss, kernel, seed, class_count, C):
    X, y, weights = generate_problem(seed, class_count)
    factors = np.linspace(0.5, 2, class_count)
    params = {"kernel": kernel, "gamma": 0.3, "coef0": 1}
    model = MulticlassSVM(
        C=C, loss=loss, bias="none", scale=False, class_weight=factors, tol=1e-7, **params
    ).fit(X, y, weights)
    f = kernel_matrix(X, **params) @ model.dual_coef_
    a, g = compute_gradients(model, y, f)
    half_norm = (model.dual_coef_ * f).sum() / 2
    primal = half_norm + C * (weights * factors[y]) @ np.maximum(g, 0).sum(axis=1)
    dual = a.sum() / (1 if loss == "ww" else class_count - 1) - half_norm
    assert model.status_ == "converged"
    assert primal == pytest.approx(dual, rel=1e-5)
    assert model.objective_ == pytest.approx(dual, rel=1e-8)
    assert_allclose(expand_binary_scores(model.decision_function(X)), f, atol=1e-7)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    ("class_count", "C", "tol"), [(2, 30, 1e-3), (4, 20, 1e-2), (4, 2000, 5e-2)]
)
def test_tolerance_holds_for_the_exact_kernel(loss, class_count, C, tol):
    """These fits take many working sets, in single precision, so rounding errors can accumulate."""
    X, y, _ = generate_problem(3, class_count, row_count=1200, column_count=6)
    model = MulticlassSVM(C=C, gamma=0.1, loss=loss, scale=False, tol=tol).fit(X, y)
    f = kernel_matrix(X, gamma=0.1) @ model.dual_coef_ + model.intercept_
    assert compute_violation(model, y, f, np.full(len(y), C)) < 2 * tol


@pytest.mark.parametrize(("loss", "class_count"), [("ww", 2), ("ww", 4), ("llw", 3)])
def test_linear_kernel_with_many_rows(loss, class_count):
    X, y, weights = generate_problem(4, class_count, row_count=6000, column_count=20)
    model = MulticlassSVM(kernel="linear", C=0.1, loss=loss, scale=False).fit(X, y, weights)
    f = X @ (X.T @ model.dual_coef_) + model.intercept_
    assert compute_violation(model, y, f, 0.1 * weights) < 2e-3


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("class_count", [2, 4])
def test_every_start_reaches_one_optimum(loss, class_count):
    X, y, _ = generate_problem(5, class_count)
    params = {"C": 5, "loss": loss, "tol": 1e-7}
    cold = MulticlassSVM(**params).fit(X, y)
    other = MulticlassSVM(**params | {"C": 50}).fit(X, y).dual_coef_
    for start in ("upper", "best", other):
        warm = MulticlassSVM(start=start, **params).fit(X, y)
        assert warm.objective_ == pytest.approx(cold.objective_, rel=1e-9)
        assert_allclose(warm.decision_function(X), cold.decision_function(X), atol=1e-4)
    assert MulticlassSVM(start=cold.dual_coef_, **params).fit(X, y).n_iter_ < cold.n_iter_ / 20


@pytest.mark.parametrize(("class_count", "bias"), [(2, "exact"), (2, "kernel"), (4, "kernel")])
def test_a_grid_equals_its_machines_trained_alone(class_count, bias):
    X, y, _ = generate_problem(6, class_count)
    weights = np.random.default_rng(0).dirichlet(np.ones(class_count), 12)
    params = {"C": 20, "bias": bias, "tol": 1e-7}
    grid = MulticlassSVM(**params).fit_grid(X, y, weights)
    assert len(grid) == 12
    for m, row in enumerate(weights):
        single = MulticlassSVM(class_weight=row, **params).fit(X, y)
        assert grid[m].objective_ == pytest.approx(single.objective_, rel=1e-8)
        expected = expand_binary_scores(single.decision_function(X))
        assert_allclose(grid.decision_function(X)[:, m], expected, atol=1e-4)
        assert_allclose(expand_binary_scores(grid[m].decision_function(X)), expected, atol=1e-4)


def test_exact_bias_is_the_classic_svm_at_half_the_cost():
    X, y, _ = generate_problem(7, 2)
    actual = MulticlassSVM(C=4, gamma=0.5, bias="exact", scale=False, tol=1e-8).fit(X, y)
    expected = svm.SVC(C=2, gamma=0.5, tol=1e-8).fit(X, y)
    assert_allclose(actual.decision_function(X), expected.decision_function(X), atol=1e-5)
    with pytest.raises(ValueError, match="two classes"):
        PVMClassifier(bias="exact").fit(*generate_problem(7, 3)[:2])


def test_iteration_limit_is_reported():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = MulticlassSVM(max_iter=7).fit(*generate_problem(8, 3)[:2])
    assert (model.status_, model.n_iter_) == ("iteration_limit", 7)
    assert "iteration limit" in model.summary()


@pytest.mark.parametrize(
    "params", [{}, {"n_components": 40}, {"decoder": "lp", "grid": "uniform", "C": 3, "gamma": 1}]
)
def test_threads_do_not_change_the_model(params):
    X, y, _ = generate_problem(9, 3, row_count=700)
    one, two = (PVMClassifier(n_jobs=n, **params).fit(X, y) for n in (1, 2))
    assert_array_equal(one.objective_, two.objective_)
    assert_array_equal(one.predict_proba(X), two.predict_proba(X))


@pytest.mark.parametrize("class_count", [2, 3])
def test_uniform_grid_is_the_published_one(class_count):
    X, y, _ = generate_problem(10, class_count, row_count=50)
    grid = PVMClassifier(decoder="lp", grid="uniform", C=1, gamma=1).fit(X, y).grid_
    steps = np.arange(1, 36) / 36
    assert len(grid) == len(steps) * (1 if class_count == 2 else class_count)
    assert_allclose(grid.sum(axis=1), 1)
    for lead_class, rows in enumerate(grid.reshape(-1, len(steps), class_count)):
        assert_allclose(rows[:, lead_class], steps)
