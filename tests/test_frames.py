"""pandas and polars frames."""

import datetime as dt
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import OneHotEncoder

import probsvm
from probsvm import SVC, MulticlassSVM
from zoo import assert_same_outputs, compute_outputs, generate_blobs

X, y = generate_blobs(60, class_count=2)
COLOURS = np.array(["red", "green", "blue"])[np.digitize(X[:, 1], [-1, 1])]
DAYS = np.datetime64("2024-01-01", "us") + np.arange(60) * np.timedelta64(1, "D")
SECONDS = DAYS.astype("M8[s]").astype(float)
COUNTS = np.arange(60) % 4
DATA = {"size": X[:, 0], "colour": COLOURS, "flag": X[:, 2] > 0, "when": DAYS}
libraries = pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])


def encode_one_hot(values):
    return OneHotEncoder(sparse_output=False).fit_transform(values[:, None])


def fit_and_encode(frame):
    return MulticlassSVM().fit(frame, y).encode(frame)


@libraries
def test_svc_fits_a_frame_like_its_one_hot_matrix(library, tmp_path):
    model = SVC(scale=True)
    matrix = np.column_stack([X[:, 0], encode_one_hot(COLOURS), X[:, 2] > 0, SECONDS])
    expected = compute_outputs(model.fit(library.DataFrame(DATA), y).fit(matrix, y), matrix)
    model.fit(library.DataFrame(DATA), y).save(tmp_path / "model")
    for fitted in (model, probsvm.load(tmp_path / "model")):
        assert fitted.feature_names_in_.tolist() == list(DATA) and fitted.n_features_in_ == 4
        assert fitted.encoded_names_[:3] == ["size", "colour_blue", "colour_green"]
        for other in (pd, pl):
            assert_same_outputs(compute_outputs(fitted, other.DataFrame(DATA)), expected)
        single_row = compute_outputs(fitted, library.DataFrame(DATA)[7:8])
        assert_same_outputs(single_row, {name: values[7:8] for name, values in expected.items()})


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        *[
            (pd.Series(COLOURS, dtype=t), encode_one_hot(COLOURS))
            for t in (object, "string", "category")
        ],
        (
            pd.Series(pd.Categorical(COLOURS, ["red", "no", "green", "blue"])),
            encode_one_hot(COLOURS),
        ),
        (pd.Series(COUNTS, dtype="category"), encode_one_hot(COUNTS)),
        (pd.Series(2**60 + COUNTS, dtype="category"), encode_one_hot(COUNTS)),
        (pd.Series(pd.cut(COUNTS, [-1, 1, 3])), encode_one_hot(COUNTS // 2)),
        (pd.Series(2**60 + COUNTS, dtype="Int64").astype("category"), encode_one_hot(COUNTS)),
        (pd.Series(DAYS[COUNTS], dtype="category"), encode_one_hot(COUNTS)),
        (pd.Series([1, "a"] * 30), encode_one_hot(COUNTS % 2)),
        *[(pd.Series(COUNTS, dtype=t), COUNTS) for t in ("Int64", "Float32", object, "Sparse")],
        *[(pd.Series(COUNTS > 1, dtype=t), COUNTS > 1) for t in ("boolean", object)],
        (pd.Series([Decimal(int(count)) for count in COUNTS]), COUNTS),
        (pd.Series(DAYS).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"), SECONDS),
        (pd.Series(DAYS).dt.as_unit("ns"), SECONDS),
        (pd.Series(DAYS).dt.to_period("D"), SECONDS),
        (pd.Series(DAYS).dt.date, SECONDS),
        (pd.Series([dt.date.max, *DAYS[1:].tolist()]), np.r_[253402214400, SECONDS[1:]]),
        (pd.Series(DAYS).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo").astype(object), SECONDS),
        (pd.Series(DAYS - DAYS[0]), SECONDS - SECONDS[0]),
        (pd.Series([dt.timedelta(seconds=int(n)) for n in COUNTS], dtype=object), COUNTS),
        (pl.Series(COLOURS).cast(pl.Categorical), encode_one_hot(COLOURS)),
        (pl.Series(COLOURS).cast(pl.Enum(["red", "no", "green", "blue"])), encode_one_hot(COLOURS)),
        *[(pl.Series(COUNTS).cast(t), COUNTS) for t in (pl.UInt8, pl.Int128, pl.Decimal(9, 2))],
        (pl.Series(X[:, 1].tolist(), dtype=pl.Object), X[:, 1]),
        (pl.Series([dt.time(n) for n in COUNTS]), 3600 * COUNTS),
        (pl.Series(COLOURS).cast(pl.Binary), encode_one_hot(COLOURS)),
        (
            pl.concat([pl.Series(c).cast(pl.Categorical) for c in np.split(COLOURS, 3)]),
            encode_one_hot(COLOURS),
        ),
        (pl.Series(DAYS).cast(pl.Date), SECONDS),
        (pl.Series(DAYS).dt.convert_time_zone("Asia/Tokyo"), SECONDS),
        (pl.Series(DAYS - DAYS[0]), SECONDS - SECONDS[0]),
    ],
    ids=lambda value: str(value.dtype)[:16],
)
def test_each_type_of_column_with_and_without_missing_values(column, expected):
    is_polars, expected = isinstance(column, pl.Series), np.column_stack([expected, X[:, 0]])
    frame = (pl if is_polars else pd).DataFrame({"a": column, "b": X[:, 0]})
    model = MulticlassSVM().fit(frame, y)
    np.testing.assert_array_equal(model.encode(frame), expected)
    np.testing.assert_array_equal(model.encode(frame[7:8]), expected[7:8])

    with_missing = (
        column.shift(1) if is_polars else column.reindex(range(-1, 59)).set_axis(range(60))
    )
    actual = model.encode(type(frame)({"a": with_missing, "b": np.roll(X[:, 0], 1)}))
    np.testing.assert_array_equal(actual[1:], expected[:-1])
    assert np.isnan(actual[0, 0])


def test_integers_that_numpy_lacks():
    assert (fit_and_encode(pl.DataFrame({"a": COUNTS}).cast(pl.Int128)).ravel() == COUNTS).all()


def test_arrow_columns():
    frame = pl.DataFrame(DATA | {"span": DAYS - DAYS[0]}).with_columns(
        day=pl.col("when").cast(pl.Date), shade=pl.col("colour").cast(pl.Categorical)
    )
    arrow = frame.to_pandas(use_pyarrow_extension_array=True)
    np.testing.assert_array_equal(fit_and_encode(arrow), fit_and_encode(frame))
    np.testing.assert_array_equal(fit_and_encode(frame.to_arrow()), fit_and_encode(frame))


def test_a_sparse_frame_stays_sparse():
    frame = pd.DataFrame(encode_one_hot(COUNTS)).astype(pd.SparseDtype(float, 0))
    model = MulticlassSVM().fit(frame, y)
    for table in (frame, frame.iloc[:, ::-1]):
        np.testing.assert_array_equal(model.encode(table).toarray(), encode_one_hot(COUNTS))


@libraries
def test_an_unseen_category_sets_no_indicator(library):
    model = SVC().fit(library.DataFrame({"colour": COLOURS}), y)
    actual = model.encode(library.DataFrame({"colour": ["pink", "green"]}))
    assert actual.tolist() == [[0, 0, 0], [0, 1, 0]]


def test_a_zero_weight_row_adds_no_category():
    frame = pd.DataFrame({"colour": ["pink", *COLOURS[1:]]})
    assert "colour_pink" not in SVC().fit(frame, y, np.arange(60) > 0).encoded_names_


@libraries
@pytest.mark.parametrize("names", [["size"], *[[name, "other"] for name in DATA]], ids=str)
def test_svc_rejects_a_missing_value_and_names_its_column(library, names):
    data = {name: DATA.get(name, COUNTS).tolist() for name in names}
    model = SVC().fit(library.DataFrame(data), y)
    data[names[0]][5] = None
    for call in (model.predict, lambda frame: SVC().fit(frame, y)):
        with pytest.raises(ValueError, match=f"column '{names[0]}' has a missing .* row 5; impute"):
            call(library.DataFrame(data))


@libraries
@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({name: DATA[name] for name in list(DATA)[1:]}, "lacks the column 'size'"),
        ({"other": COUNTS}, "lacks the columns 'size', 'colour', 'flag', 'when'"),
        (DATA | {"colour": COUNTS}, "'colour' holds the number 0.* as categories"),
        (DATA | {"when": SECONDS}, "'when' holds the number .* as dates"),
        (
            DATA | {"size": DAYS},
            "'size' holds the date 2024-01-01 00:00:00 in row 0, .* as numbers",
        ),
        (DATA | {"size": COLOURS}, "'size' holds \"[a-z]+\" in row 0, .* as numbers"),
        (DATA | {"size": np.full(60, np.inf)}, "'size' holds infinity"),
        (DATA | {"colour": [[1, 2]] * 60}, "'colour' holds .*; convert it"),
        ({name: values[:0] for name, values in DATA.items()}, "at least one row"),
    ],
)
def test_other_columns_are_never_misread(library, data, message):
    with pytest.raises(ValueError, match=message):
        SVC().fit(library.DataFrame(DATA), y).predict(library.DataFrame(data))


def test_names_that_are_not_text_are_matched_too():
    frame = pd.DataFrame(X)
    model = SVC().fit(frame, y)
    np.testing.assert_array_equal(model.predict(X), model.predict(frame))
    np.testing.assert_array_equal(model.encode(frame[[2, 1, 0]]), X)


def test_two_columns_of_one_name_are_rejected():
    frame = pd.DataFrame(X, columns=["a", "b", "a"])
    for call in (SVC().fit, SVC().fit(frame.iloc[:, :2], y).score):
        with pytest.raises(ValueError, match="two columns named 'a'"):
            call(frame, y)


def test_an_array_cannot_replace_encoded_columns():
    model = SVC().fit(pd.DataFrame(DATA), y)
    with pytest.raises(ValueError, match=r"'colour' holds the number 0\.0"):
        model.predict(np.zeros((1, 4)))
    with pytest.raises(ValueError, match="6 features, but SVC is expecting 4"):
        model.predict(np.zeros((1, 6)))


def test_validation_rows_and_folds_are_encoded():
    frame = pd.DataFrame({"colour": np.array(["red", "blue"])[y], "noise": COUNTS})
    model = MulticlassSVM(C="tune").fit(frame[:40], y[:40], X_val=frame[40:], y_val=y[40:])
    assert model.tuning_results_["loss"].min() == 0
    assert cross_val_score(MulticlassSVM(), frame, y).min() == 1


def test_many_categories_take_little_memory():
    rows = np.arange(50_000)
    frame = "no. " + pd.DataFrame({"id": rows, "town": rows % 5000, "shop": rows % 100}).astype(str)
    model = SVC(max_iter=1)
    with pytest.warns(match="converging"):
        model.fit(frame[:10_000], rows[:10_000] % 2)
    assert len(model.encoded_names_) == 0 + 100 + 100
    tracemalloc.start()
    matrix = model.encode(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sparse.issparse(matrix) and peak < 20e6
    np.testing.assert_array_equal(matrix[:9].toarray(), model.encode(frame[:9]))
    with pytest.raises(ValueError, match="'id' is left out as identifiers"):
        SVC().fit(frame[["id"]], rows % 2)


def test_a_series_in_place_of_a_row_gets_the_remedy():
    table = pd.DataFrame({"age": range(20), "plan": ["basic", "plus"] * 10})
    model = probsvm.PVMClassifier().fit(table, table["age"] > 9)
    with pytest.raises(ValueError, match=r"Series.*iloc\[\[row\]\]"):
        model.predict(table.iloc[0])


@pytest.mark.parametrize(
    "convert",
    [
        pa.Table.from_pandas,
        pa.RecordBatch.from_pandas,
        pl.from_pandas,
        lambda frame: {name: pa.array(frame[name]) for name in frame},
    ],
    ids=["table", "record batch", "polars", "dict of arrays"],
)
def test_arrow_containers_match_pandas_by_name(convert):
    frame = pd.DataFrame({"size": X[:, 0], "count": COUNTS, "colour": COLOURS})
    frame["week"] = pd.period_range("2021-03-01", periods=60, freq="W")
    model = MulticlassSVM().fit(frame, y)
    np.testing.assert_array_equal(model.encode(convert(frame.iloc[:, ::-1])), model.encode(frame))


def test_interval_categories_survive_arrow():
    frame = pd.DataFrame({"band": pd.cut(COUNTS, [-1, 1, 3])})
    model = MulticlassSVM().fit(frame, y)
    np.testing.assert_array_equal(
        model.encode(pa.Table.from_pandas(frame)), encode_one_hot(COUNTS // 2)
    )


def test_sparse_frame_with_na_fill_value_has_missing_values():
    values = np.where(COUNTS == 0, np.nan, COUNTS)
    frame = pd.DataFrame({"count": values}).astype(pd.SparseDtype(float, pd.NA))
    np.testing.assert_array_equal(fit_and_encode(frame).ravel(), values)


@pytest.mark.parametrize("name", ["y", "sample_weight"])
def test_permuted_index_is_rejected(name):
    frame = pd.DataFrame(X).sample(frac=1, random_state=0)
    vectors = {"y": pd.Series(y), "sample_weight": pd.Series(1.0 + COUNTS)}
    aligned = {key: vector.loc[frame.index] for key, vector in vectors.items()}
    assert SVC().fit(frame, **aligned).score(X, y) > 0.8
    with pytest.raises(ValueError, match=rf"row 0 is \d+ in X and 0 in {name}; pass {name}\.loc"):
        SVC().fit(frame, **aligned | {name: vectors[name]})


def test_unrelated_indexes_are_matched_by_position():
    frame = pd.DataFrame(X, index=range(30, 90))
    assert SVC().fit(frame, pd.Series(y)).score(X, y) > 0.8


def test_labels_that_differ_only_in_white_space_are_rejected():
    with pytest.raises(ValueError, match="labels 'on hold' and 'on hold ', which differ only"):
        SVC().fit(X, ["open", "on hold", "on hold "] * 20)
