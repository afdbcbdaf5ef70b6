"""`evaluate` accepts every table that `fit` accepts, and routes `groups` to what needs them."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from sklearn.feature_selection import SelectKBest, VarianceThreshold
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from probsvm import PVMClassifier, evaluate, plot

RNG = np.random.default_rng(0)
GROUPS = np.arange(120) // 2
Y = GROUPS % 2
FRAME = pd.DataFrame(
    {
        "noise": RNG.normal(size=120),
        "dose": np.where(np.arange(120) % 17, Y + RNG.normal(size=120), np.nan),
        "site": np.array(["east", "west", "north"])[(Y + (RNG.random(60) < 0.3)[GROUPS]) % 3],
    }
)
NUMBERS = RNG.normal(size=(120, 3)) + Y[:, None]
FORMATS = {
    "dict of lists": lambda frame: frame.to_dict("list"),
    "dict of series": lambda frame: dict(frame.items()),
    "records": lambda frame: frame.to_dict("records"),
    "polars": pl.from_pandas,
    "arrow table": pa.Table.from_pandas,
    "arrow batch": pa.RecordBatch.from_pandas,
    "dict of arrow arrays": lambda frame: {name: pa.array(frame[name]) for name in frame},
}


def make_model():
    return PVMClassifier(C=1, gamma="median", n_jobs=1)


@pytest.mark.parametrize("table_format", FORMATS)
@pytest.mark.parametrize(
    "options",
    [{"segments": "site"}, {"select_features": 2}, {"groups": GROUPS, "average_replicates": True}],
    ids=["segments", "selection", "replicates"],
)
def test_every_table_format_gives_the_same_report(table_format, options):
    expected = evaluate(make_model(), FRAME, Y, cv=2, **options)
    actual = evaluate(make_model(), FORMATS[table_format](FRAME), Y, cv=2, **options)
    np.testing.assert_allclose(actual.probabilities, expected.probabilities, atol=1e-6)
    assert actual.selected_features == expected.selected_features


@pytest.mark.parametrize("table_format", ["dict of lists", "records", "arrow table"])
def test_every_table_format_is_plotted(table_format, ax):
    table = FORMATS[table_format](FRAME)
    model = make_model().fit(table, Y)
    plot.effect(model, table, "site", ax=ax)
    assert [text.get_text() for text in ax.get_xticklabels()] == ["east", "north", "west"]
    plot.reasons(model, table, row=1, ax=ax)
    assert f"site = {FRAME['site'][1]}" in [text.get_text() for text in ax.get_yticklabels()]


def test_a_token_that_only_the_held_out_rows_have_is_read_as_missing():
    frame = pd.DataFrame({"assay": NUMBERS[:, 0].round(2).astype(str)})
    frame.loc[7, "assay"] = "haemolysed"
    model = make_pipeline(FunctionTransformer(), make_model())
    split = np.arange(20, 120), np.arange(20)
    expected = evaluate(model, frame.replace("haemolysed", None), Y, cv=[split])
    actual = evaluate(model, frame, Y, cv=[split])
    np.testing.assert_array_equal(actual.probabilities, expected.probabilities)


@pytest.mark.parametrize("convert", [list, pd.Series, pl.Series, lambda text: {"body": text}])
def test_text_alone_is_evaluated(convert):
    words = np.array([["refund", "invoice", "card"], ["password", "locked", "reset"]])
    text = [f"ticket {row} about my {words[label, row % 3]} today" for row, label in enumerate(Y)]
    assert evaluate(make_model(), convert(text), Y).pooled["accuracy"] > 0.95


@pytest.mark.parametrize(
    ("convert", "column_types", "monotonic_cst"),
    [
        (pd.DataFrame, {"noise": "ignore", "site": "categorical"}, {"noise": 1, "dose": -1}),
        (pd.DataFrame, {0: "ignore", -1: "categorical"}, [1, -1, 0]),
        (np.asarray, {0: "ignore", 2: "categorical"}, {0: 1, 1: -1}),
    ],
)
def test_column_parameters_follow_the_selected_columns(convert, column_types, monotonic_cst):
    X = FRAME.assign(site=FRAME["site"].map({"east": 0, "west": 1, "north": 2}))
    estimator = make_model().set_params(column_types=column_types, monotonic_cst=monotonic_cst)
    model = evaluate(estimator, convert(X), Y, select_features=2, cv=2).model
    assert list(model[-1].column_types_.values()) == ["numeric", "categorical"]
    assert model[-1].monotonic_cst == monotonic_cst
    # The true effect of the dose is positive, so only the constraint prevents a rise.
    low, high = (model.predict_proba(convert(X.assign(dose=dose)))[:, 1] for dose in (-1, 2))
    assert (high <= low + 1e-9).all()


def test_labels_with_a_permuted_index_are_rejected():
    with pytest.raises(ValueError, match="different orders"):
        evaluate(make_model(), FRAME, pd.Series(Y)[::-1])


def test_a_scalar_weight_applies_to_every_row():
    assert evaluate(GaussianNB(), NUMBERS, Y, sample_weight=2.0).confusion.sum() == 240


class GroupRecordingNB(GaussianNB):
    def fit(self, X, y, groups=None):
        self.groups_ = groups
        return super().fit(X, y)


@pytest.mark.parametrize("is_routing_enabled", [False, True])
def test_groups_reach_a_splitter_and_a_pipeline_inside_a_search(is_routing_enabled):
    pipeline = make_pipeline(StandardScaler(), GroupRecordingNB())
    search = GridSearchCV(pipeline, {}, cv=GroupKFold(2), scoring="accuracy")
    with sklearn.config_context(enable_metadata_routing=is_routing_enabled):
        direct, searched = (
            evaluate(estimator, NUMBERS, Y, groups=GROUPS, cv=2).model
            for estimator in (pipeline, search)
        )
    np.testing.assert_array_equal(direct[-1].groups_, GROUPS)
    np.testing.assert_array_equal(searched.best_estimator_[-1].groups_, GROUPS)


def test_a_declined_request_for_groups_is_respected():
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(GroupRecordingNB().set_fit_request(groups=False))
        assert evaluate(pipeline, NUMBERS, Y, groups=GROUPS, cv=2).model[-1].groups_ is None


def test_a_selection_pipeline_supports_set_output():
    model = evaluate(GaussianNB(), NUMBERS, Y, select_features=2, cv=2).model
    selected = model.set_output(transform="pandas")[0].transform(NUMBERS)
    assert selected.columns.tolist() == model[0].get_feature_names_out().tolist()


@pytest.mark.parametrize(
    ("selector", "note_count"), [(SelectKBest(k=1), 1), (VarianceThreshold(), 0)]
)
def test_supervised_selection_before_calibration_is_noted(selector, note_count):
    report = evaluate(make_pipeline(selector, make_model()), NUMBERS, Y, cv=2)
    assert sum("select_features" in note for note in report.notes) == note_count
