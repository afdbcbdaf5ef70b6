"""Helpers that run exported graphs in ONNX Runtime, and a generator of test tables."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd
from scipy import sparse

onnxruntime.disable_telemetry_events()
INPUT_DTYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(string)": object}


def create_session(exported):
    onnx.checker.check_model(exported, full_check=True)
    assert {opset.domain for opset in exported.opset_import} <= {"", "ai.onnx.ml"}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(exported.SerializeToString(), options)


def to_tensor(column, dtype):
    if dtype is object:
        return np.array([["" if pd.isna(value) else str(value)] for value in column], object)
    if column.dtype.kind in "mM":
        column = column - pd.Timestamp(0, tz=column.dt.tz) if column.dtype.kind == "M" else column
        column = column.dt.total_seconds()
    return column.to_numpy(dtype)[:, None]


def run_graph(exported, X):
    session = create_session(exported)
    types = {
        graph_input.name: INPUT_DTYPES[graph_input.type] for graph_input in session.get_inputs()
    }
    if isinstance(X, pd.DataFrame):
        return session.run(None, {name: to_tensor(X[name], dtype) for name, dtype in types.items()})
    return session.run(None, {"X": (X.toarray() if sparse.issparse(X) else X).astype(types["X"])})


def assert_matches(model, X, exported=None):
    labels, values = run_graph(exported or model.to_onnx(), X)
    if hasattr(model, "predict_proba"):
        np.testing.assert_allclose(values, model.predict_proba(X), rtol=0, atol=1e-4)
    else:
        scores = model.decision_function(X)
        scores = np.c_[-scores, scores] if scores.ndim == 1 else scores
        np.testing.assert_allclose(values, scores, rtol=1e-4, atol=1e-4)
    assert labels.tolist() == model.predict(X).tolist()


def generate_table(row_count, seed, class_count=2):
    """Missing values, categories, dates and an identifier; the labels depend on most of them."""
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, row_count))
    town, plan = rng.integers(0, 30, row_count), rng.integers(0, 3, row_count)
    when = pd.to_datetime(rng.uniform(1.5e9, 1.7e9, row_count).round(), unit="s")
    X = pd.DataFrame(
        {
            "id": [f"c{seed}-{row}" for row in range(row_count)],
            "a": np.where(rng.random(row_count) < 0.15, np.nan, a),
            "plan": np.array(["basic", "plus", None])[plan],
            "b": np.exp(b),
            "town": [f"town {code}" for code in town],
            "visits": rng.poisson(1, row_count),
            "when": when.where(rng.random(row_count) > 0.05),
            "wait": pd.to_timedelta(rng.integers(0, 900, row_count), unit="s"),
        }
    )
    score = 2 * a * b + np.sin(3 * a) + (plan == 1) * b + town % 3 + 2 * X["a"].isna()
    score += 2 * (when.day_of_week > 4) + np.cos(when.hour / 4) + 2 * np.sin(when.day_of_year / 58)
    return X, pd.qcut(score + rng.normal(size=row_count), class_count, labels=False).to_numpy()
