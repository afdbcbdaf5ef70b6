"""Monotonic constraints hold for every input."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.metrics import log_loss

from onnx_checks import run_graph
from probsvm import PVMClassifier

EXTREMES = [-1e300, -1e12, -1e3, 1e3, 1e12, 1e300]
PARAMS = [
    {},
    {},
    {},
    {"compress": 8},
    {"n_components": 32},
    {"kernel": "linear"},
    {"C": 100, "gamma": "scale"},
    {"kernel": "poly", "C": 1, "gamma": "scale", "coef0": 1},
    {"class_weight": "balanced", "min_probability": 0.01},
    {"store_rows": False},
    {"scale": False, "loss": "llw"},
]


def generate_table(row_count, rng):
    """Every numeric column has a non-monotonic effect or an interaction, and rows recur."""
    a, b, c = rng.normal(size=(3, row_count))
    count, plan = rng.poisson(2, row_count), rng.integers(3, size=row_count)
    log_odds = a + 2 * np.sin(3 * a) + 2 * a * b - b**2 + np.cos(2 * count) * (plan - 1) + c
    table = pd.DataFrame(
        {
            "a": a,
            "b": np.where(rng.random(row_count) < 0.1, np.nan, b),
            "count": count.astype(float),
            "c": np.exp(3 * c),
            "plan": np.array(["basic", "plus", "gold"])[plan],
        }
    )
    rows = rng.integers(row_count // rng.choice([1, 4]), size=row_count)
    return table.iloc[rows].reset_index(drop=True), rng.random(row_count) < expit(log_odds[rows])


def sweep_column(predict, rows, column, values):
    """The probability of the second class for each of `rows` and each value of `column`."""
    repeated = rows.loc[rows.index.repeat(len(values))]
    return predict(repeated.assign(**{column: np.tile(values, len(rows))})).reshape(len(rows), -1)


@pytest.mark.parametrize("seed", range(2 * len(PARAMS)))
def test_probability_is_monotonic_for_random_models_and_extreme_inputs(seed):
    rng = np.random.default_rng(seed)
    X, y = generate_table(rng.choice([12, 60, 300, 900]), rng)
    y[:2] = False, True
    columns = rng.choice(["a", "b", "count", "c"], rng.integers(1, 5), replace=False)
    signs = {str(column): int(rng.choice([-1, 1])) for column in columns}
    model = PVMClassifier(monotonic_cst=signs, **PARAMS[seed % len(PARAMS)]).fit(X, y)
    queries = pd.concat([X[:8], generate_table(12, rng)[0]], ignore_index=True)
    queries.loc[17:, ["a", "c", "plan"]] = [[np.nan, 1e6, "new"], [-40, np.nan, None], [9, 0, "x"]]
    for column, sign in signs.items():
        known = X[column].dropna().to_numpy()[:60]
        values = np.unique([*EXTREMES, *known, *np.nextafter(known, -np.inf), *rng.normal(size=40)])
        p = sweep_column(lambda rows: model.predict_proba(rows)[:, 1], queries, column, values)
        assert (sign * np.diff(p)).min() >= -1e-14, (column, sign)


def test_onnx_graph_is_monotonic_too():
    X, y = generate_table(600, np.random.default_rng(0))
    graph = PVMClassifier(monotonic_cst={"a": 1}).fit(X, y).to_onnx()
    values = np.array([-1e30, *np.linspace(-4, 4, 200), 1e30])
    p = sweep_column(lambda rows: run_graph(graph, rows)[1][:, 1], X[:10], "a", values)
    assert np.diff(p).min() >= -1e-6 and np.ptp(p, axis=1).max() > 0.2


def generate_monotonic_data(row_count, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 4))
    log_odds = 2 * np.tanh(2 * X[:, 0]) - np.maximum(X[:, 1], 0) + 1.5 * X[:, 2] * X[:, 3]
    return X, rng.random(row_count) < expit(log_odds), expit(log_odds)


def test_true_constraints_keep_the_effects_and_the_other_interactions():
    (X, y, _), (X_new, y_new, truth) = (generate_monotonic_data(2000, seed) for seed in (0, 1))
    model = PVMClassifier(monotonic_cst=[1, -1, 0, 0]).fit(X, y)
    assert log_loss(y_new, model.predict_proba(X_new)) < 1.04 * log_loss(y_new, truth)
    refit = clone(model).set_params(C=model.C_, gamma=model.gamma_, smoothing=model.smoothing_)
    np.testing.assert_allclose(refit.fit(X, y).predict_proba(X), model.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_every_column_may_be_constrained(convert):
    X, y, _ = generate_monotonic_data(500, 0)
    model = PVMClassifier(monotonic_cst={0: 1, 1: 1}).fit(convert(X[:, :2]), y)
    values = np.linspace(-3, 3, 50)
    first, second = (model.predict_proba(np.outer(values, unit))[:, 1] for unit in np.eye(2))
    assert np.diff(first).min() >= -1e-14 and np.ptp(first) > 0.4
    # The second column's true effect is decreasing, so its increasing fit is nearly flat.
    assert np.diff(second).min() >= -1e-14 and np.ptp(second) < 0.2 * np.ptp(first)


def test_a_date_is_constrained_without_its_cycles():
    rng = np.random.default_rng(0)
    days = rng.integers(1000, size=800)
    X = pd.DataFrame({"day": pd.to_datetime(days, unit="D"), "x": rng.normal(size=800)})
    y = rng.random(800) < expit((days - 500) / 300 + 2 * (days % 7 == 0) + X["x"])
    model = PVMClassifier(monotonic_cst={"day": 1}).fit(X, y)
    values = pd.to_datetime(np.arange(-50, 1400), unit="D")
    p = sweep_column(lambda rows: model.predict_proba(rows)[:, 1], X[:3], "day", values)
    assert np.diff(p).min() >= -1e-14 and np.ptp(p, axis=1).min() > 0.2


def test_an_ordered_categorical_is_constrained_by_its_declared_order():
    rng, grades = np.random.default_rng(0), ["low", "fair", "good", "top"]
    ranks, x = rng.integers(4, size=800), rng.normal(size=800)
    X = pd.DataFrame({"grade": pd.Categorical.from_codes(ranks, grades, ordered=True), "x": x})
    y = rng.random(800) < expit(np.array([-2, 1, 0, 2])[ranks] + x * (ranks - 1))
    model = PVMClassifier(monotonic_cst={"grade": 1}).fit(X, y)
    p = sweep_column(lambda rows: model.predict_proba(rows)[:, 1], X[:20], "grade", grades)
    assert np.diff(p).min() >= -1e-14 and np.ptp(p, axis=1).min() > 0.2


def test_codes_and_date_differences_of_a_constrained_column_are_hidden_too():
    rng = np.random.default_rng(0)
    codes, (start, end) = rng.integers(40, size=1500), rng.integers(900, size=(2, 1500))
    X = pd.DataFrame({"code": codes, "start": start.astype("M8[D]"), "end": end.astype("M8[D]")})
    y = rng.random(1500) < expit(3 * np.sin(7.0 * codes) + 2 * np.sin((end - start) / 150))
    model = PVMClassifier(monotonic_cst={"code": 1, "end": -1}).fit(X, y)
    sweeps = [("code", 1, np.arange(-2, 45)), ("end", -1, np.arange(-99, 1500, 9).astype("M8[D]"))]
    for column, sign, values in sweeps:
        p = sweep_column(lambda rows: model.predict_proba(rows)[:, 1], X[:10], column, values)
        assert (sign * np.diff(p)).min() >= -1e-14, column


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"monotonic_cst": {"plan": 1}}, "column 'plan' has no order"),
        ({"monotonic_cst": {"income": 1}}, "names 'income'"),
        ({"monotonic_cst": {5: 1}}, "names 5"),
        ({"monotonic_cst": {"a": 2}}, "-1, 0 or 1; got 2"),
        ({"monotonic_cst": {"a": 1, 0: -1}}, "two different signs"),
        ({"monotonic_cst": [1, 0]}, "5 entries.*got 2"),
        ({"monotonic_cst": "a"}, "dict or a sequence"),
        ({"monotonic_cst": {"a": 1}, "decoder": "lp"}, "smooth"),
        (
            {"monotonic_cst": {"a": 1}, "smoothing": {"temperature": 1, "additive_weight": -9}},
            "net weight",
        ),
    ],
)
def test_invalid_constraints_raise(params, message):
    with pytest.raises(ValueError, match=f"monotonic_cst.*{message}"):
        PVMClassifier(**params).fit(*generate_table(200, np.random.default_rng(0)))


def test_three_classes_raise():
    X = np.random.default_rng(0).normal(size=(30, 2))
    with pytest.raises(ValueError, match="requires 2 classes; y has 3"):
        PVMClassifier(monotonic_cst=[1, 0]).fit(X, np.arange(30) % 3)
