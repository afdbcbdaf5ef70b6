"""Seeded random problems: each gives valid results or an error whose cause it has."""

import faulthandler
import pickle
import re

import numpy as np
import pytest
from scipy import sparse

from probsvm import SVC, ComparisonSVM, MulticlassSVM, PVMClassifier
from zoo import assert_same_outputs, assert_valid_outputs, compute_outputs

# The first choice of each parameter is drawn half of the time.
KERNEL_PARAMS = {
    "kernel": ["rbf", "linear", "poly", "sigmoid"],
    "C": [1.0, 1e-300, 1e-6, 0.1, 30.0, 1e5, 1e300],
    "gamma": ["median", "scale", "quantile_mean", "quantile_harmonic", 1e-200, 0.5, 1e6],
    "degree": [3, 1, 2, 50],
    "coef0": [0.0, 1.0, -3.0],
    "scale": [True, False],
    "tol": [1e-3, 1e-7, 0.5, 10.0],
    "max_iter": [2000, 1, 50],
}
ALL_IN_ONE_PARAMS = KERNEL_PARAMS | {
    "C": [*KERNEL_PARAMS["C"], "tune", "tune"],
    "gamma": [*KERNEL_PARAMS["gamma"], "tune", "tune"],
    "loss": ["ww", "llw"],
    "bias": ["auto", "none", "kernel", "exact"],
    "class_weight": [None, "balanced", {0: 1e-9}, {1: 0}, {0: 1e9}],
    "n_components": ["auto", 1, 5, 1000, "grow"],
    "cv": [3, 2, {"folds": 2, "repeats": 2, "stratify": False}, 100],
}
PARAMETER_SPACES = {
    PVMClassifier: ALL_IN_ONE_PARAMS
    | {
        "decoder": ["smooth", "lp", "lp"],
        "grid": ["auto", "uniform"],
        "resolution": [5, 2, 12],
        "eta": ["auto", 1.0, 1e30],
        "min_probability": ["auto", 0.0, 0.1],
    },
    MulticlassSVM: ALL_IN_ONE_PARAMS | {"start": ["lower", "upper", "best"]},
    SVC: KERNEL_PARAMS
    | {
        "C": [*KERNEL_PARAMS["C"], np.inf],
        "probability": [True, False],
        "multiclass": ["ovo", "ovr"],
        "class_weight": ALL_IN_ONE_PARAMS["class_weight"],
    },
    ComparisonSVM: KERNEL_PARAMS
    | {"C": [*KERNEL_PARAMS["C"], np.inf], "tie_weight": ["auto", 1e-3, 50.0]},
}


def generate_problem(estimator_type, seed):
    rng = np.random.default_rng(seed)

    def choose(*choices):
        return choices[rng.integers(len(choices)) if rng.random() < 0.5 else 0]

    row_count, column_count = choose(20, 2, 3, 15, 16, 17, 65), choose(3, 1, 16, 17, 70)
    y = rng.integers(choose(3, 2, 2, 5, 18), size=row_count)
    X = rng.normal(size=(2 * row_count, column_count)) + np.repeat(y, 2)[:, None]
    X = choose(X, X.round(), X * (rng.random(X.shape) < 0.04), X[:1] + 0 * X, np.exp(X))
    X = X * choose(1, 1e-150, 1e-8, 1e8, 1e150, 10.0 ** rng.integers(-9, 9, column_count))
    X = X + choose(0, 0, 1e9)
    magnitudes = 10.0 ** rng.integers(-12, 12, row_count)
    counts = rng.integers(3, size=row_count)
    weights = choose(None, counts, magnitudes, 1e-200, 1e200, 1 / row_count)
    weights = None if weights is None else np.broadcast_to(weights, row_count)
    space = PARAMETER_SPACES[estimator_type]
    model = estimator_type(**{name: choose(*choices) for name, choices in space.items()})
    if estimator_type is ComparisonSVM:
        return model, X.reshape(row_count, 2, column_count), y % 3 - 1, weights
    container = choose(np.asarray, np.float32, np.asfortranarray, sparse.csr_array)
    return model, container(X[::2]), y, weights


def list_permitted_errors(model, X, y, weights):
    """Return a pattern for the message of each defect that the problem has."""
    params = model.get_params()
    values = np.abs(X.toarray() if sparse.issparse(X) else X).astype(float)
    class_weight = params.get("class_weight")
    class_weight = class_weight if isinstance(class_weight, dict) else {}
    labels = set(y)
    weighted_labels = set(y if weights is None else y[weights > 0])
    weighted_labels -= {label for label, weight in class_weight.items() if weight == 0}
    has_extreme_values = values.max() > 1e100 or 0 < values.max() < 1e-100
    has_extreme_costs = params["C"] == 1e300 or (weights is not None and weights.max() > 1e100)
    # A power overflows if its base, which grows with gamma and the values, or its degree is large.
    has_large_power = params["kernel"] == "poly" and (
        params["degree"] == 50 or params["gamma"] == 1e6 or values.max() > 1e6
    )
    is_indefinite = params["kernel"] == "sigmoid" or (
        params["kernel"] == "poly" and params["coef0"] < 0
    )
    is_comparison = isinstance(model, ComparisonSVM)
    defects = {
        "infinit": np.isinf(values).any(),
        "overflow": has_extreme_values or has_extreme_costs or has_large_power,
        "class": len(weighted_labels) < 2,
        "class_weight": not set(class_weight) <= labels,
        "bias": params.get("bias") == "exact" and len(labels) > 2,
        "min_probability": params.get("min_probability") == 0.1 and len(labels) > 10,
        "semidefinite": is_indefinite and params.get("n_components", "auto") != "auto",
        "hard margin": params["C"] == np.inf,
        "pair": is_comparison and (0 not in weighted_labels or weighted_labels == {0}),
        # Only the solution shows whether the tie threshold of a ComparisonSVM is positive.
        "tie_weight": is_comparison,
    }
    return [pattern for pattern, is_present in defects.items() if is_present]


def check_problem(estimator_type, seed):
    """Assert valid outputs or a permitted error, and return whether the fit succeeded."""
    model, X, y, weights = generate_problem(estimator_type, seed)
    try:
        outputs = compute_outputs(model.fit(X, y, weights), X)
    except ValueError as error:
        patterns = list_permitted_errors(model, X, y, weights)
        assert any(re.search(pattern, str(error)) for pattern in patterns), patterns
        return False
    assert_valid_outputs(model, X)
    assert_same_outputs(compute_outputs(pickle.loads(pickle.dumps(model)), X), outputs)
    return True


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("estimator_type", "min_fit_count"),
    [(PVMClassifier, 195), (MulticlassSVM, 190), (SVC, 225), (ComparisonSVM, 150)],
)
def test_valid_results_or_a_permitted_error(estimator_type, min_fit_count):
    # A hang in the extension module cannot be interrupted from Python, so it aborts the process.
    faulthandler.dump_traceback_later(120, exit=True)
    fit_count = 0
    try:
        for seed in range(300):
            fit_count += check_problem(estimator_type, seed)
    except BaseException as error:
        error.add_note(f"seed {seed}: {generate_problem(estimator_type, seed)[0]}")
        raise
    finally:
        faulthandler.cancel_dump_traceback_later()
    assert fit_count >= min_fit_count


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("estimator_type", "seed", "is_fitted"),
    [(PVMClassifier, 702, True), (SVC, 1385, True), (ComparisonSVM, 918, False)],
)
def test_problems_with_huge_rows_or_gradients(estimator_type, seed, is_fitted):
    assert check_problem(estimator_type, seed) == is_fitted
