"""Second representations of a column, columns derived from dates, and declared types."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

from onnx_checks import assert_matches, create_session, run_graph
from probsvm import PVMClassifier

TRAINING_ROW_COUNT, ROW_COUNT = 600, 1200
GRADES = [f"{letter}{sign}" for letter in "FEDCBA" for sign in ("-", "", "+")]


def draw_times(rng):
    return pd.Timestamp("2019-06-01") + pd.to_timedelta(rng.integers(6e7, size=ROW_COUNT), "s")


def generate_codes(rng):
    indices = rng.integers(60, size=ROW_COUNT)
    return {"branch": 20_000_001 + 7 * indices}, rng.random(60)[indices] < 0.5


def generate_censored(rng):
    values = rng.normal(size=ROW_COUNT)
    texts = np.where(values < -0.7, "<=-0.7", np.where(values > 0.7, "> 0.7", values.astype(str)))
    return {"titre": texts}, values > 0


def generate_tokens(rng):
    texts = rng.choice(["never", "Z12", "Z13", ""], ROW_COUNT).astype(object)
    texts[texts == ""] = rng.uniform(0, 50, np.sum(texts == "")).round(2).astype(str)
    return {"onset": texts}, np.isin(texts, ["never", "Z13"])


def generate_long_integers(rng):
    indices = rng.integers(8, size=ROW_COUNT)
    return {"account": 2**60 + indices}, indices % 3 == 0


def generate_frequent_level(rng):
    is_guest = rng.random(ROW_COUNT) < 0.08
    return {"user": np.where(is_guest, "guest", [f"u{row}" for row in range(ROW_COUNT)])}, is_guest


def generate_optional_identifier(rng):
    is_missing = rng.random(ROW_COUNT) < 0.4
    return {
        "voucher": np.where(is_missing, None, [f"v{row}" for row in range(ROW_COUNT)])
    }, is_missing


def generate_grades(rng):
    ranks = rng.integers(18, size=ROW_COUNT)
    # The grades at both ends occur only in the test rows.
    ranks[:TRAINING_ROW_COUNT] = ranks[:TRAINING_ROW_COUNT].clip(3, 14)
    return {"grade": pd.Categorical.from_codes(ranks, GRADES, ordered=True)}, ranks > 8


def generate_date_pairs(rng):
    opened, hours = draw_times(rng), rng.integers(200, size=ROW_COUNT)
    return {"closed": opened + pd.to_timedelta(hours, "h"), "opened": opened}, hours > 100


def generate_paydays(rng):
    times = draw_times(rng)
    return {"paid": times}, times.day > 20


def generate_zoned_times(rng):
    times = draw_times(rng).tz_localize("UTC").tz_convert("Australia/Sydney")
    return {"seen": times}, times.day_of_week > 4


def generate_offsets(rng):
    times = draw_times(rng)
    offsets = rng.choice([" -0500", " +0530", " +1200"], ROW_COUNT)
    return {"seen": times.strftime("%a, %d %b %Y %H:%M:%S") + offsets}, times.hour > 11


EXPORTABLE = [
    generate_codes,
    generate_frequent_level,
    generate_optional_identifier,
    generate_grades,
    generate_date_pairs,
    generate_paydays,
    generate_zoned_times,
]
WITH_TEXT_INPUT = [generate_censored, generate_tokens, generate_long_integers]


def fit_on_generated(generate, **params):
    """Return a model, the test rows and their noiseless labels."""
    rng = np.random.default_rng(0)
    columns, is_positive = generate(rng)
    X = pd.DataFrame(columns | {"noise": rng.normal(size=ROW_COUNT)})
    y = rng.random(ROW_COUNT) < expit(np.where(is_positive, 3.5, -3.5))
    model = PVMClassifier(n_jobs=1, **params).fit(X[:TRAINING_ROW_COUNT], y[:TRAINING_ROW_COUNT])
    return model, X[TRAINING_ROW_COUNT:], np.asarray(is_positive)[TRAINING_ROW_COUNT:]


@pytest.mark.parametrize("generate", [*EXPORTABLE, *WITH_TEXT_INPUT, generate_offsets])
def test_the_signal_in_a_column_is_learnt_and_served(generate):
    model, X, expected = fit_on_generated(generate)
    assert model.score(X, expected) > 0.97
    assert model.feature_importances_.shape == (X.shape[1],)
    assert model.feature_importances_[-1] < 0.1

    rows = X[:40]
    p, explanation = model.predict_proba(rows), model.explain(rows)
    assert explanation.values.shape == (*rows.shape, 2)
    assert_allclose(softmax(explanation.base_values + explanation.values.sum(axis=1), axis=1), p)
    restored = pickle.loads(pickle.dumps(model))
    for table in (rows.to_dict("records"), pl.from_pandas(rows), pa.Table.from_pandas(rows)):
        assert_array_equal(restored.predict_proba(table), p)
    assert_array_equal(restored.predict_proba(rows[5:6]), p[5:6])

    if generate in EXPORTABLE:
        if generate is generate_zoned_times:
            X = X.assign(seen=X["seen"].dt.tz_convert("UTC"))
            assert_array_equal(model.predict_proba(X[:40]), p)
        assert_matches(model, X.assign(**{X.columns[0]: X.iloc[:, 0].shift()}))


@pytest.mark.parametrize("generate", WITH_TEXT_INPUT)
def test_onnx_takes_tokens_and_long_integers_as_a_second_input(generate):
    model, X, _ = fit_on_generated(generate)
    name, values = X.columns[0], X.iloc[:, 0].astype(str).shift()
    if generate is generate_long_integers:
        values.iloc[1] = str(2**60 + 99)
        inputs = {name: values.astype(float), f"{name}_digits": values}
    else:
        values.iloc[1] = "unseen"
        numbers = pd.to_numeric(values.str.lstrip("<=> "), errors="coerce")
        signs = values.str.extract("^([<>])")[0]
        inputs = {name: numbers, f"{name}_token": values.where(numbers.isna(), signs)}
    actual = run_graph(model.to_onnx(), X.assign(**inputs))[1]
    assert_allclose(actual, model.predict_proba(X.assign(**{name: values})), atol=1e-4)


def test_onnx_takes_varying_offsets_as_an_input():
    model, X, _ = fit_on_generated(generate_offsets)
    times = [pd.Timestamp(text) for text in X["seen"]]
    inputs = {
        "seen": np.array([[time.timestamp()] for time in times]),
        "seen_utc_offset": np.float32([[time.utcoffset().total_seconds()] for time in times]),
        "noise": X[["noise"]].to_numpy(np.float32),
    }
    actual = create_session(model.to_onnx()).run(["probabilities"], inputs)[0]
    assert_allclose(actual, model.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("copy_count", [1, 4])
def test_a_smooth_integer_column_is_read_as_an_array_is(copy_count):
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(18, 80, 400), rng.integers(1000, size=400), rng.normal(size=400)]
    y = rng.random(400) < expit((X[:, 0] - 50) / 8)
    X, y = X.repeat(copy_count, axis=0), y.repeat(copy_count)
    expected, actual = (PVMClassifier(n_jobs=1).fit(rows, y) for rows in (X, pd.DataFrame(X)))
    assert_array_equal(actual.predict_proba(X), expected.predict_proba(X))


def test_a_refit_ignores_derived_columns_that_the_rows_do_not_give():
    model, X, expected = fit_on_generated(generate_paydays)
    is_early = (X["paid"] < "2019-07-20").to_numpy()
    refitted = PVMClassifier(C=model.C_, gamma=model.gamma_, smoothing=model.smoothing_)
    assert refitted.fit(X[is_early], expected[is_early]).n_features_in_ == 2


def test_a_missing_value_matches_a_level_that_readers_convert_to_nan():
    table = pd.DataFrame({"damage": ["None", "minor", "major"] * 20})
    model = PVMClassifier(n_jobs=1).fit(table, table["damage"] == "None")
    rows = pd.DataFrame({"damage": [None, "None", "minor"]})
    p = model.predict_proba(rows)[:, 1]
    assert p[0] == p[1] > 0.9 > p[2]
    assert_matches(model, rows)


ROWS = np.arange(60)
TABLE = pd.DataFrame(
    {
        "zone": ROWS % 4,
        "note": np.array(["fine", "late", "very late"])[ROWS % 3],
        "day": 20210101 + ROWS % 28,
        "epoch": 1.6e9 + 1000 * ROWS,
        "wait": ROWS * 1.5,
        "rooms": np.array(["1", "2", "3", "many"])[ROWS % 4],
        "blob": [[row] for row in ROWS],
        "size": np.sin(ROWS),
    }
)
TYPES = {
    "zone": "categorical",
    "note": "text",
    "day": "datetime",
    "epoch": "datetime",
    "wait": "duration",
    "rooms": "numeric",
    "blob": "ignore",
}


@pytest.mark.parametrize("is_by_index", [False, True])
def test_declared_types_replace_inference(is_by_index):
    column_types = dict(enumerate(TYPES.values())) if is_by_index else TYPES
    model = PVMClassifier(n_jobs=1, column_types=column_types).fit(TABLE, ROWS % 2)
    assert model.column_types_ == TYPES | {"size": "numeric"}
    record = TABLE.drop(columns="blob").iloc[3].to_dict()
    expected = [0, 0, 0, 1, 1, 0, 0, 1_609_718_400, 1.6e9 + 3000, 4.5, np.nan, np.sin(3)]
    assert_array_equal(model.encode(record), [expected])
    assert_array_equal(model.encode(record | {"day": "2021-01-04", "wait": "4.5s"}), [expected])


def test_an_array_takes_declared_types_by_index():
    X = TABLE[["zone", "size", "wait"]].to_numpy()
    model = PVMClassifier(n_jobs=1, column_types={0: "categorical", -1: "ignore"}).fit(X, ROWS % 2)
    assert model.column_types_ == {"x0": "categorical", "x1": "numeric", "x2": "ignore"}
    assert model.score(X, ROWS % 2) == 1
    assert PVMClassifier(n_jobs=1).fit(X, ROWS % 2).column_types_["x0"] == "numeric"


@pytest.mark.parametrize(
    ("column_types", "message"),
    [
        ({"zone": "category"}, r"column_types\['zone'\] must be one of .*; got 'category'"),
        ({"zones": "text"}, "the key 'zones', which is neither"),
        ({9: "text"}, "the key 9, which is neither"),
        ({0: "text", "zone": "numeric"}, "'zone' as both 'text' and 'numeric'"),
        ({"note": "numeric"}, "'note' is declared to hold numbers, but holds \"fine\""),
        ({"note": "datetime"}, "'note' is declared to hold dates"),
        ({"millis": "datetime"}, "'millis' holds the number 16.*, which is too large"),
        (["zone"], "column_types must be a dict"),
    ],
)
def test_invalid_declarations_are_rejected(column_types, message):
    table = TABLE[["zone", "note"]].assign(millis=1000 * TABLE["epoch"])
    with pytest.raises(ValueError, match=message):
        PVMClassifier(column_types=column_types).fit(table, ROWS % 2)


def test_a_monotonic_constraint_covers_the_derived_columns():
    model, X, _ = fit_on_generated(generate_codes, monotonic_cst={"branch": 1})
    p = model.predict_proba(X.assign(noise=0).sort_values("branch"))[:, 1]
    assert (np.diff(p) >= -1e-12).all()
