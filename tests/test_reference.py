"""Parity with values that the R package ProbSVMs computed."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import pairwise_kernels

import probsvm

REFERENCE_DIRECTORY = Path(
    os.environ.get("PROBSVM_REFERENCE", Path(__file__).parent / "data" / "probsvms")
)


def read_reference(name):
    return json.loads((REFERENCE_DIRECTORY / f"{name}.json").read_text())


@pytest.fixture(params=[(name, case) for name in ("iris", "crabs", "sonar") for case in range(4)])
def reference(request):
    data = read_reference(request.param[0])
    case = data["cases"][request.param[1]]
    params = {"gamma": data["gamma"], "loss": case["loss"].lower(), "C": case["C"]}
    return data, case, params | {"bias": "none", "scale": False, "tol": 1e-7}


def test_votes_and_their_probabilities(reference):
    data, case, params = reference
    model = probsvm.PVMClassifier(decoder="lp", grid=data["grid"], **params)
    votes = model.fit(data["X_train"], data["y_train"]).predict_votes(data["X_test"])
    assert model.lam_ == pytest.approx(case["lambda"])
    differing = np.argwhere(votes != case["votes"]).tolist()
    assert [vote for vote in differing if vote not in case["close_votes"]] == []

    has_same_votes = (votes == case["votes"]).all(axis=1)
    assert has_same_votes.mean() > 0.7
    for expected in case["probabilities"]:
        p = model.predict_proba(data["X_test"], eta=expected["eta"])
        assert_allclose(
            p[has_same_votes], np.array(expected["proba"])[has_same_votes], atol=1e-6, rtol=0
        )


@pytest.mark.parametrize("solver", ["simplex", "highs"])
def test_decoder(reference, solver):
    data, case, _ = reference
    for eta, expected in zip((15, "auto"), case["probabilities"], strict=True):
        p = probsvm.probabilities_from_votes(case["votes"], data["grid"], eta=eta, solver=solver)
        assert_allclose(p, expected["proba"], atol=1e-6, rtol=0)


def test_single_svms(reference):
    data, case, params = reference
    weights = [svm["weights"] for svm in case["svms"]]
    grid = probsvm.MulticlassSVM(**params).fit_grid(data["X_train"], data["y_train"], weights)
    values = grid.decision_function(data["X_test"])
    for index, expected in enumerate(case["svms"]):
        assert_allclose(values[:, index], expected["decision"], atol=1e-3, rtol=0)
        assert_array_equal(grid[index].predict(data["X_test"]), expected["predicted"])
        assert 2 * grid[index].lam_ * grid[index].objective_ == pytest.approx(
            expected["dual_value"], 1e-6
        )


def test_kernels():
    data = read_reference("kernels")
    X, gamma = data["X"], data["rbf"]["sigma"] ** -2
    assert_allclose(probsvm.kernel_matrix(X, gamma=gamma), data["rbf"]["K"], rtol=1e-11)
    new = probsvm.kernel_matrix(data["X_new"], X, kernel="linear")
    assert_allclose(new, data["linear"]["K_new"], rtol=1e-11)
    for poly in data["poly"]:
        params = {"gamma": poly["scale"], "coef0": poly["offset"], "degree": poly["degree"]}
        # ProbSVMs takes the absolute value.
        assert_allclose(abs(probsvm.kernel_matrix(X, kernel="poly", **params)), poly["K"], 1e-10)


def test_gamma_rules():
    data = read_reference("kernels")["sigma_heuristics"]
    # ProbSVMs' names for the two means are swapped.
    names = {"median": "d2median", "quantile_mean": "d2q01q09hmean"}
    for rule, name in (names | {"quantile_harmonic": "d2q01q09mean"}).items():
        assert 1 / probsvm.estimate_gamma(data["X"], rule) == pytest.approx(data["raw"][name])
        scaled = probsvm.MulticlassSVM(gamma=rule).fit(data["X"], np.arange(150) // 50)
        # R's standard deviation divides by n - 1.
        assert 149 / 150 / scaled.gamma_ == pytest.approx(data["standardised"][name])


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid"])
@pytest.mark.parametrize(("column_count", "density"), [(1, 1), (37, 1), (300, 0.03)])
def test_kernel_matrix_matches_scikit_learn(kernel, column_count, density):
    X, Y = (sparse.random(n, column_count, density, "csr", random_state=n) for n in (41, 1100))
    params = {"gamma": 0.3, "degree": 3, "coef0": -0.5}
    expected = pairwise_kernels(X, Y, metric=kernel, filter_params=True, **params)
    assert_allclose(probsvm.kernel_matrix(X, Y, kernel=kernel, **params), expected, atol=1e-11)
