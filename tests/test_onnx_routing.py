"""The export of routes and of the averaging over missing or unseen values."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from onnx_checks import assert_matches, create_session
from probsvm import PVMClassifier
from probsvm.onnx._file import CONSTANTS, ModelFile


def generate_orders(customer_count, order_count, column_count=4):
    """Training rows and labels of recurring customers, and queries at all distances from them."""
    rng = np.random.default_rng(0)
    customers = np.tile(np.arange(customer_count), order_count)
    profiles = rng.normal(size=(customer_count, column_count))
    X = np.c_[profiles[customers], rng.normal(size=len(customers))]
    logits = (profiles[:, 0] + 5 * rng.normal(size=customer_count))[customers] + X[:, -1]
    queries = X[:200] + np.geomspace(1e-7, 3, 200)[:, None] * rng.normal(size=X[:200].shape)
    queries[::9, 1] = queries[::13, 0] = np.nan
    return X, rng.random(len(X)) < expit(logits), np.r_[X[:20], queries]


def list_gate_kinds(model):
    routes = ModelFile.from_bytes(model._to_bytes()).routes
    return [kind for route in routes for kind in route.document["gate"]]


def assert_matches_in_any_batch(model, X):
    """A model is skipped if no row of the batch needs it, so single rows take other branches."""
    exported = model.to_onnx()
    for rows in (X, X[:1], X[-1:]):
        assert_matches(model, rows, exported)


@pytest.mark.parametrize(
    ("customer_count", "column_count"),
    [(80, 4), (80, 40), (CONSTANTS.neighbor_window_size // 7, 4)],
    ids=["small", "sketched columns", "search window"],
)
def test_distance_route(customer_count, column_count):
    X, y, queries = generate_orders(customer_count, 8, column_count)
    model = PVMClassifier().fit(X, y)
    assert "distance" in list_gate_kinds(model)
    assert_matches_in_any_batch(model, queries)


def test_time_route():
    rng = np.random.default_rng(0)
    days = np.r_[np.sort(rng.integers(150, size=900)), 0, 149, -1, np.arange(150, 200)]
    X = pd.DataFrame({"day": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")})
    X["price"] = rng.normal(size=len(X))
    y = np.digitize(X["price"] + 2 * rng.normal(size=30)[days // 7], [-1, 1])
    model = PVMClassifier(min_probability=0.01).fit(X[:900], y[:900])
    assert "time" in list_gate_kinds(model)
    X.loc[860:870, "day"] = pd.NaT
    assert_matches_in_any_batch(model, X[850:])


def test_averaging_over_missing_and_unseen_values():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"dose": rng.normal(size=400), "site": rng.choice(list("abc"), 400)})
    y = np.digitize(3 * X["dose"] + 4 * (X["site"] == "a") + rng.normal(size=400), [0, 3])
    model = PVMClassifier().fit(X, y)
    assert len(ModelFile.from_bytes(model._to_bytes()).document["draws"]) == 2
    X.loc[100:250, "dose"], X.loc[200:300, "site"], X.loc[350:, "site"] = np.nan, "new", None
    assert_matches_in_any_batch(model, X)
    no_rows = {"dose": np.empty((0, 1), np.float32), "site": np.empty((0, 1), object)}
    assert create_session(model.to_onnx()).run(None, no_rows)[1].shape == (0, 3)
