"""Fits and predictions on raw tables."""

import io
from decimal import Decimal
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import svm
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import KFold
from sklearn.utils import get_tags

import probsvm
from probsvm import SVC, MulticlassSVM, PVMClassifier

FIXED = {"C": 2.0, "gamma": "median"}


def generate_patients(row_count, seed):
    """A table, labels, and the true probabilities of the second class."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        random.normal(size=(row_count, 4)), columns=["dose", "age", "pulse", "noise"]
    )
    truth = expit(2.5 * np.tanh(table["dose"]) + table["age"] * table["pulse"]).to_numpy()
    return table, (random.random(row_count) < truth).astype(int), truth


TRAIN, y, _ = generate_patients(600, 1)
TEST, _, TRUTH = generate_patients(2000, 2)
RAW = TRAIN.assign(
    ward=np.resize(["north", "south", None], 600),
    seen=(np.datetime64("2021-01-01") + (np.arange(600) % 90).astype("m8[D]")).astype(str),
    pulse=["?", *TRAIN["pulse"][1:].astype(str)],
    chart=[f"c{row}" for row in range(600)],
    unused=np.nan,
)


def compute_loss(model, table, truth=TRUTH):
    p = model.predict_proba(table).clip(1e-15)
    return -np.mean(truth * np.log(p[:, 1]) + (1 - truth) * np.log(p[:, 0]))


@cache
def compute_clean_loss():
    return compute_loss(PVMClassifier().fit(TRAIN, y), TEST)


@cache
def fit_raw_model():
    return PVMClassifier(**FIXED).fit(RAW, y)


def round_trip_csv(table, library=pd):
    return library.read_csv(io.StringIO(table.to_csv(index=False)))


@pytest.mark.parametrize("params", [{}, {"n_components": 128}], ids=["exact", "low rank"])
def test_a_few_missing_values_barely_raise_the_loss(params):
    with_missing = TRAIN.mask(np.random.default_rng(3).random(TRAIN.shape) < 0.04).to_numpy()
    clean, actual = (PVMClassifier(**params).fit(X, y) for X in (TRAIN.to_numpy(), with_missing))
    assert compute_loss(actual, TEST.to_numpy()) < compute_loss(clean, TEST.to_numpy()) + 0.025


@pytest.mark.parametrize("model", [MulticlassSVM(), PVMClassifier(kernel="linear")], ids=repr)
def test_missingness_may_carry_the_signal(model):
    table = TRAIN.assign(noise=TRAIN["noise"].mask(y == 1))
    assert get_tags(model).input_tags.allow_nan and model.fit(table, y).score(table, y) > 0.95


def test_missingness_absent_from_training_is_neutral():
    assert (
        compute_loss(PVMClassifier().fit(TRAIN, y), TEST.assign(noise=None))
        < compute_clean_loss() + 0.01
    )


@pytest.mark.parametrize(
    "reformat",
    [
        lambda dose: round_trip_csv(pd.DataFrame({"dose": ["n.a.", *dose[1:]]}))["dose"],
        lambda dose: [0, *map(Decimal, dose[1:])],
        lambda dose: [f"{3000 + 900 * value:,.1f} mg" for value in dose],
        lambda dose: (
            np.datetime64("2015-06-01") + (300 * dose).to_numpy(int).astype("m8[D]")
        ).astype(str),
    ],
    ids=["invalid token", "decimals", "locale format", "dates"],
)
def test_a_formatted_column_matches_the_numeric_one(reformat):
    train, test = (table.assign(dose=reformat(table["dose"])) for table in (TRAIN, TEST))
    assert compute_loss(PVMClassifier().fit(train, y), test) < compute_clean_loss() + 0.015


@pytest.mark.parametrize("levels", [7, 70, 200, 600])
def test_an_irrelevant_text_column_does_no_harm(levels):
    train, test = (t.assign(bed=[f"b{row % levels}" for row in t.index]) for t in (TRAIN, TEST))
    assert compute_loss(PVMClassifier().fit(train, y), test) < compute_clean_loss() + 0.02


def test_a_rare_or_unseen_level_does_no_harm():
    model = PVMClassifier().fit(TRAIN.assign(site=["abroad"] + ["home"] * 599), y)
    assert (
        max(compute_loss(model, TEST.assign(site=s)) for s in ("abroad", "sea"))
        < compute_clean_loss() + 0.02
    )


def test_hundreds_of_informative_levels_are_used():
    shops = np.arange(1800) % 300
    table = {"shop": [f"s{shop}" for shop in shops], "noise": np.sin(np.arange(1800))}
    model = PVMClassifier().fit(table, shops % 2)
    test_table = {"shop": table["shop"][:300], "noise": np.zeros(300)}
    assert model.score(test_table, shops[:300] % 2) > 0.95


def test_a_refit_follows_the_names_of_the_columns():
    train, test = TRAIN.assign(site=["abroad"] + ["home"] * 599), TEST.assign(site="home")
    tuned = PVMClassifier().fit(train, y)
    refitted = PVMClassifier(C=tuned.C_, gamma=tuned.gamma_, smoothing=tuned.smoothing_)
    assert (
        compute_loss(refitted.fit(train.iloc[1:, ::-1], y[1:]), test)
        < compute_loss(tuned, test) + 0.005
    )


FORMS = {
    "pandas from CSV": round_trip_csv,
    "polars from CSV": lambda table: round_trip_csv(table, pl),
    "nullable types": lambda table: table.convert_dtypes(),
    "dict of lists": lambda table: table.to_dict("list"),
    "dict of series": lambda table: dict(table.items()),
    "list of dicts": lambda table: table.to_dict("records"),
    "object array": lambda table: table.to_numpy(),
    "string array": lambda table: table.astype(object).fillna("").to_numpy().astype(str),
    "list of rows": lambda table: table.to_numpy().tolist(),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_of_a_table_is_read_alike(form):
    model = fit_raw_model()
    # pandas' own parser of floats may miss the last digit.
    for reader in (model, PVMClassifier(**FIXED).fit(form(RAW), y)):
        assert_allclose(reader.encode(form(RAW)), model.encode(RAW), rtol=1e-11)
    assert_allclose(model.predict_proba(form(RAW[:9])), model.predict_proba(RAW)[:9], atol=1e-6)


def test_records_are_matched_by_name(tmp_path):
    fit_raw_model().save(tmp_path / "model")
    model, expected = probsvm.load(tmp_path / "model"), fit_raw_model().predict_proba(RAW[1:2])
    record = {"tags": ["x"], **dict(reversed(RAW.iloc[1].to_dict().items())), "ward": " South"}
    del record["chart"], record["unused"]
    for rows in (record, [record], pd.DataFrame([record]), pl.DataFrame([record])):
        assert_array_equal(model.predict_proba(rows), expected)
    partial = {name: value for name, value in record.items() if name != "age"}
    for rows in (partial, [record, partial], [partial, record], pd.DataFrame([partial])):
        with pytest.raises(ValueError, match="lacks the column 'age'"):
            model.predict(rows)


def test_a_model_of_a_matrix_reads_values_but_not_names():
    model = MulticlassSVM().fit(TRAIN.to_numpy(), y)
    assert_array_equal(model.encode([["1.5", None, "?", 2]]), [[1.5, np.nan, np.nan, 2]])
    with pytest.raises(ValueError, match="without names"):
        model.predict({"dose": 1.0})


def test_validation_rows_are_read_by_the_schema_of_the_fit():
    model = MulticlassSVM(C="tune")
    losses = [
        model.fit(RAW[:400], y[:400], X_val=X_val, y_val=y[400:]).tuning_results_["loss"]
        for X_val in (RAW[400:], RAW.iloc[400:, ::-1].to_dict("records"))
    ]
    assert_array_equal(*losses)


def test_a_splitter_splits_the_rows_of_a_dict():
    model = MulticlassSVM(C="tune", cv=KFold(2))
    assert_array_equal(*(model.fit(X, y).tuning_results_["loss"] for X in (TRAIN, dict(TRAIN))))


def test_the_summary_says_how_each_column_was_read():
    columns = fit_raw_model().summary().split("Columns\n")[1].split("Importance\n")[0]
    assert columns.splitlines() == [
        "  numbers: 'dose', 'age', 'noise'",
        "  numbers (parsed from text): 'pulse'",
        "  categories: 'ward' (2 levels)",
        "  dates (parsed from text): 'seen'",
        "  left out as identifiers: 'chart'",
        "  left out as empty: 'unused'",
    ]


@pytest.mark.parametrize(
    "labels",
    [
        ["a", "b", np.nan, "a"],
        np.array([0, 1, np.nan, 0]),
        pd.Series(["a", "b", None, "a"], dtype="string"),
        pd.Series([0, 1, None, 0], dtype="Int64"),
        pd.Categorical(["a", "b", None, "a"]),
        pl.Series(["a", "b", None, "a"]),
    ],
)
def test_a_missing_label_names_its_row(labels):
    with pytest.raises(ValueError, match=r"y has missing labels .* row 2; drop"):
        PVMClassifier().fit(TRAIN[:4], labels)


def test_svc_reads_digits_and_integer_categories_as_scikit_learn_does():
    table = TRAIN.astype(str).assign(rooms=pd.Categorical(np.arange(600) % 5))
    ours, theirs = (kind(tol=1e-6).fit(table, y) for kind in (SVC, svm.SVC))
    assert_allclose(ours.decision_function(table), theirs.decision_function(table), atol=1e-3)
    assert SelectFromModel(SVC(kernel="linear")).fit(table, y).get_support().shape == (5,)
    assert not get_tags(ours).input_tags.allow_nan
    with pytest.raises(ValueError, match=r"column 'pulse' has a missing value .* row 0"):
        SVC().fit(RAW[["dose", "pulse"]], y)
