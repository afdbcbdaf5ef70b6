"""Type inference, and the parsing of each type."""

import datetime as dt
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from probsvm import _core, _tables

ROW_COUNT = 200
RNG = np.random.default_rng(0)
AMOUNTS = RNG.integers(-50_000, 900_000, ROW_COUNT) / 100
INTEGERS = AMOUNTS.round()
DAYS = [
    dt.datetime(2019, 1, 1) + dt.timedelta(int(day)) for day in RNG.integers(900, size=ROW_COUNT)
]
SECONDS = np.array(DAYS, "M8[s]").astype(float)
SWAP = str.maketrans(",.", ".,")


def infer_column(values, weights=None, for_svc=False):
    """The column's kind, its coded values, and a function that codes others."""
    table = {"a": values, "other": np.zeros(len(values))}
    reader, matrix = _tables.infer_schema(table, weights, for_svc=for_svc)

    def read(*new_values):
        return reader.schema.read(
            ["a", "other"], [list(new_values), [0] * len(new_values)]
        ).matrix()[:, 0]

    return reader.schema.fields()[0][1], matrix[:, 0], read


def assert_reads(values, kind, expected):
    actual_kind, coded, read = infer_column(values)
    assert actual_kind == kind
    assert_array_equal(coded, expected)
    # Each row alone is read as it was among the others.
    assert_array_equal([read(value)[0] for value in values], expected)


@pytest.mark.parametrize(
    ("format_value", "expected"),
    [
        (str, AMOUNTS),
        (lambda v: f" {v:+.8e}\t", AMOUNTS),
        (lambda v: Decimal(str(v)), AMOUNTS),
        (lambda v: str(v) if v > 4000 else v, AMOUNTS),
        (lambda v: f"{v:,.2f}", AMOUNTS),
        (lambda v: f"{v:,.0f}", INTEGERS),
        (lambda v: f"{v:,.2f}".translate(SWAP), AMOUNTS),
        (lambda v: f"{v:,.0f}".translate(SWAP) + " €", INTEGERS),
        (lambda v: f"{v:,.2f}".replace(",", "\u202f").replace(".", ","), AMOUNTS),
        (lambda v: str(v).replace(".", ","), AMOUNTS),
        (lambda v: f"${v:,.2f}" if v >= 0 else f"(${-v:,.2f})", AMOUNTS),
        (lambda v: f"{v} kg".replace("-", "−"), AMOUNTS),
        (lambda v: f"{v}%", AMOUNTS),
        (lambda v: f"{v} m²", AMOUNTS),
        (lambda v: str(bool(v)).upper(), AMOUNTS > 4000),
    ],
)
def test_numbers_in_any_format(format_value, expected):
    assert_reads([format_value(value) for value in expected.tolist()], "numbers", expected)


@pytest.mark.parametrize(
    "date_format",
    [
        *["%Y-%m-%d", "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d 02:00:00+02:00", "%Y/%m/%d", "%d/%m/%Y"],
        *["%m/%d/%y", "%d.%m.%Y %H:%M", "%d %b %Y", "%B %d, %Y", "%m/%d/%Y %I:%M %p"],
        *["%a, %d %b %Y %H:%M:%S GMT", "%Y-%m-%d 01:00:00 +0100", "%Y%m%dT%H%M%SZ", "%c"],
        *["%a %b %d 03:00:00 +0300 %Y", "%d/%b/%Y:00:00:00 +0000", "%A, %B %d, %Y"],
        *["%Y-%m-%dT09:00[Asia/Tokyo]", "%a %b %d %Y 01:00:00 GMT+0100 (Central European Time)"],
    ],
)
def test_dates_in_any_format(date_format):
    assert_reads([day.strftime(date_format) for day in DAYS], "dates", SECONDS)


@pytest.mark.parametrize(
    "format_duration",
    [
        str,
        lambda duration: str(duration.to_pytimedelta()),
        lambda duration: str(duration).replace("1 days", "1 day"),
        lambda duration: duration.isoformat(),
        lambda duration: "{}d {}h {}m {}s".format(*duration.components),
    ],
    ids=["pandas", "Python", "PostgreSQL", "ISO 8601", "units"],
)
def test_durations_in_any_format(format_duration):
    seconds = 97 * abs(INTEGERS)
    assert_reads([format_duration(pd.Timedelta(seconds=n)) for n in seconds], "durations", seconds)


def test_a_censored_value_is_read_as_its_bound():
    values = ["<0.5", ">= 9,000.5", "≤3", *map(str, AMOUNTS)]
    assert_reads(values, "numbers", [0.5, 9000.5, 3, *AMOUNTS])


@pytest.mark.parametrize("value", ["10³", "12.5¹", "②"])
def test_superscripts_are_not_digits(value):
    assert_reads([value, *map(str, AMOUNTS)], "numbers", [np.nan, *AMOUNTS])


@pytest.mark.parametrize("convert", [pd.Series, list, lambda times: times.astype(str).tolist()])
def test_times_with_and_without_a_zone_do_not_mix(convert):
    naive = pd.DatetimeIndex(DAYS)
    zoned = naive.tz_localize("Europe/Lisbon")
    for training, other, cause in [(naive, zoned, "with"), (zoned, naive, "without")]:
        reader, _ = _tables.infer_schema({"a": convert(training)}, None, for_svc=False)
        with pytest.raises(ValueError, match=f"column 'a' holds .*20.* row 0, {cause} a time zone"):
            reader.read_by_name({"a": convert(other)}, ["a"])


def test_a_schema_of_format_2_parses_as_it_did():
    fields = [
        {"name": "n", "kind": "numbers", "spelling": {"from_text": True, "strays": ["<5"]}},
        {"name": "d", "kind": "dates", "spelling": {"from_text": True, "day_format": "%m/%d/%y"}},
    ]
    schema = _core.Schema(json.dumps({"fields": fields, "named": True}))
    actual = schema.read(["n", "d"], [["<5", "10³"], ["1/1/55", "1970-01-02T00:00[Asia/Tokyo]"]])
    assert_array_equal(actual.matrix(), [[np.nan, 2_682_374_400], [103, 86_400]])


def test_a_dictionary_of_decimals_is_categorical():
    codes = pa.array([30, 10, None] * 3).cast(pa.decimal128(20, 0)).dictionary_encode()
    assert_array_equal(infer_column(codes)[1], [1, 0, np.nan] * 3)


@pytest.mark.parametrize("word", ["?", "", " ", "-", "N/A", "#DIV/0!", "see note", "V5", None])
@pytest.mark.parametrize("count", [1, 80])
@pytest.mark.parametrize("kind", ["numbers", "dates"])
def test_tokens_have_no_value(word, count, kind):
    clean, expected = (AMOUNTS, AMOUNTS) if kind == "numbers" else (DAYS, SECONDS)
    values = [word] * count + [str(value) for value in clean[count:]]
    assert_reads(values, kind, np.where(np.arange(ROW_COUNT) < count, np.nan, expected))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([f"{n},{n + 100}" for n in range(1, 99)], '"1,101", where the separator .*; convert'),
        ([*map(str, AMOUNTS), "1200,5"], 'mixes decimal marks, as in "1200,5" .*; convert'),
        ([f"{n} {'kg' if n % 2 else 'g'}" for n in range(50)], 'different units.*"1 kg"; convert'),
        ([*map(str, range(100, 999)), "1.2K"], 'different units, such as "1.2K" .*; convert'),
        ([f"{1 + n % 12}/{1 + n % 7}/2020" for n in range(50)], "day and month .*; parse"),
        ([f"{day:%d/%m/%Y}" for day in DAYS] + ["12/31/2020"], '"12/31/2020" among .*; parse'),
        (["2020-01-01 10:00", "2020-01-02 10:00Z"], 'mixes times .*"2020-01-01 10:00"; give'),
        ([f"5/20/{year}" for year in range(60, 80)], '"5/20/60", whose century is unclear; parse'),
        ([[1, 2], [3]], r"a list, \[1, 2\]; convert"),
    ],
)
def test_ambiguous_columns_are_rejected_with_a_value_and_a_remedy(values, message):
    with pytest.raises(ValueError, match=f"column 'a' .*{message}"):
        infer_column(values)


def test_prediction_never_reads_a_number_as_missing():
    from_numbers, from_text = infer_column(AMOUNTS)[2], infer_column(["V5", *map(str, AMOUNTS)])[2]
    assert_array_equal(from_text("V5", "V6", "see note", ">9"), [np.nan] * 3 + [9])
    for read in (from_numbers, from_text):
        assert_array_equal(read("7", "1200,5", "1,200.5", "?"), [7, 1200.5, 1200.5, np.nan])
        for value in ("1,200", "12 kg", "$5"):
            with pytest.raises(ValueError, match=r"column 'a' holds .* in row 1, .* as numbers"):
                read(1, value)
    for value in ("twelve", ">9", "2020-01-01"):
        with pytest.raises(ValueError, match=f'"{value}" in row 0'):
            from_numbers(value)
    with pytest.raises(ValueError, match=r'"3/4/2020" in row 0, .* as dates'):
        infer_column(DAYS)[2]("3/4/2020")


@pytest.mark.parametrize(
    "levels",
    [
        [1, 2, 3, "4+"],
        ["0-0", "0-1", "1-2"],
        ["1-9km/h", "10-24", "55+"],
        ["1st", "2nd", "3rd"],
        ["1.2.10", "1.3.11"],
        ["NA", "EU", "None"],
        ["+", "-"],
        [f"Zone {n}" for n in range(50)],
        [f"{row}{seat}" for row in range(1, 30) for seat in "ABCDEF"],
        [f"{n}{chr(97 + n % 26)}x" for n in range(300)],
        [f"shop{n}" for n in range(5000)],
    ],
    ids=lambda levels: str(levels[-1]),
)
def test_levels_that_repeat_are_all_kept(levels):
    kind, coded, _ = infer_column(levels * 2)
    assert kind == "categories"
    assert sorted(coded[: len(levels)]) == list(range(len(levels)))


def test_spellings_of_a_level():
    read = infer_column(
        ["10.0", "Aa", "aa", "café", " New York", "New York ", "007", "7", "yes"] * 2
    )[2]
    for same in [
        ["10.0", "10", 10, 10.0, Decimal(10), np.int8(10), "１０"],
        ["café", "cafe\u0301", "CAFÉ"],
        ["New York", "new  york", "New\xa0York\n"],
    ]:
        assert len({*read(*same)}) == 1 and read(*same)[0] >= 0
    assert len({*read("Aa", "aa", "007", "7")} - {-1}) == 4
    assert_array_equal(read("AA", "pink", 11, "", None, "N/A"), [-1] * 3 + [np.nan] * 3)


def test_a_declared_category_stays_one_and_matches_plain_numbers():
    kind, coded, read = infer_column(pd.Categorical([10, 2, 2**60, 2**60 + 1]))
    assert kind == "categories" and coded.tolist() == [1, 0, 2, 3]
    assert read(2.0, "10", 2**60 + 1, 5).tolist() == [0, 1, 3, -1]


def test_levels_of_one_row_are_dropped():
    _, coded, _ = infer_column([0, *[f"v{n}" for n in range(150)], *["x", "y"] * 50])
    assert coded.tolist() == [-1] * 151 + [0, 1] * 50


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ([f"{n:04}-AB" for n in range(ROW_COUNT)], "identifiers"),
        ([f"id{n % 195}" for n in range(ROW_COUNT)], "identifiers"),
        ([f"the parcel came {n} days late" for n in range(ROW_COUNT)], "free text"),
        ([None] * 9, "empty"),
        (["?"] * 9, "empty"),
        (np.full(9, np.nan), "empty"),
    ],
)
def test_unusable_columns_are_left_out(values, reason):
    kind, coded, read = infer_column(values)
    assert kind == f"left out as {reason}"
    assert np.isnan(coded).all() and np.isnan(read("anything", 5)).all()


def test_zero_weight_rows_do_not_affect_inference():
    weights = np.array([0.0, 0.0, 1.0, 1.0])
    assert_array_equal(
        infer_column(["1,200", "pink", "3", "4"], weights)[1], [np.nan, np.nan, 3, 4]
    )
    assert infer_column(["ant", "bee", "cat", "dog"], weights)[1].tolist() == [-1, -1, 0, 1]
    assert infer_column([1, 2, None, None], weights)[0] == "left out as empty"


def test_the_order_of_the_rows_does_not_matter():
    values = ["b", "10", " a", "10.0", "B", "a"]
    assert_array_equal(infer_column(values)[1], infer_column(values[::-1])[1][::-1])


def test_svc_parses_numbers_as_scikit_learn_does():
    for values in (["1", " 2.5"], pd.Categorical([1, 2.5]), pd.Categorical(["1", "2.5"])):
        assert infer_column(values, for_svc=True)[1].tolist() == [1, 2.5]
    for values in (["36 months", "60 months"], ["2020-01-01", "2021-01-01"], ["1", "?"]):
        assert infer_column(values, for_svc=True)[0] == "categories"
