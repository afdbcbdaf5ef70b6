"""Exported graphs, run in ONNX Runtime, match the outputs of the models."""

import json

import numpy as np
import onnx
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError

import probsvm
import probsvm.onnx
from onnx_checks import (
    INPUT_DTYPES,
    assert_matches,
    create_session,
    generate_table,
    run_graph,
    to_tensor,
)
from probsvm import SVC, MulticlassSVM, PVMClassifier
from probsvm.onnx import _prediction
from probsvm.onnx._file import CONSTANTS, ModelFile
from probsvm.onnx._graph import Graph
from probsvm.onnx._levels import TEXT_OPSET
from probsvm.onnx._schema import InputBlock, encode_inputs
from zoo import FORMAT_1, fit_example_models, generate_blobs

FIXED = {"C": 4.0, "gamma": 0.1}
KERNELS = ["rbf", "linear", "poly", "sigmoid"]
EXPORTABLE = sorted(
    {path.stem for path in FORMAT_1.glob("*.safetensors")}
    - {"pvm_lp", "svm_grid", "comparison_svm"}
)


def add_unseen_values(X):
    """Add unseen levels, new missing values and outliers."""
    X = X.astype({"visits": float})
    X.loc[:9, "town"], X.loc[5:14, "plan"], X.loc[15:19, "town"] = "new", "trial", None
    X.loc[20:24, ["b", "visits"]] = np.nan
    X.loc[25:29, "b"], X.loc[30:34, "a"], X.loc[35, "when"] = 1e6, -50, pd.Timestamp("1950-05-06")
    return X


@pytest.mark.parametrize("name", EXPORTABLE)
def test_files_of_format_1(name):
    expected = json.loads((FORMAT_1 / f"{name}.json").read_text())
    X = pd.DataFrame(expected["frame"]) if expected.get("frame") else np.array(expected["rows"])
    assert_matches(probsvm.load(FORMAT_1 / f"{name}.safetensors"), X)


@pytest.mark.parametrize(
    "name", ["low_rank", "compressed", "residual", "residual_fixed", "linear", "partitioned"]
)
def test_files_of_format_2(name):
    model = probsvm.load(FORMAT_1.parent / "format_2" / "pickles" / f"pvm_{name}.safetensors")
    assert_matches(model, generate_blobs()[0])


@pytest.mark.parametrize("name", EXPORTABLE)
def test_every_section_of_the_model_file(name):
    assert_matches(*fit_example_models()[name])


@pytest.mark.parametrize("class_count", [2, 3])
def test_default_model_of_a_table(class_count):
    model = PVMClassifier().fit(*generate_table(900, 0, class_count))
    assert "additive.values" in ModelFile.from_bytes(model._to_bytes())
    assert_matches(model, add_unseen_values(generate_table(300, 1)[0]))


def test_l1_term_on_every_kind_of_variable():
    weights = {
        "a": {"value": 1.0, "gap": 0.5},
        "visits": {"value": 0.5},
        "plan": {"value": 1.0},
        "town": {"value": 0.7},
        "when": dict.fromkeys(["value", "hour", "weekday", "season"], 0.4),
    }
    mixes = {"width_mix": [0.2, 0, 0.1, 0], "l1_mix": [0.3, 0.2, 0.1, 0.1]}
    model = PVMClassifier(**FIXED, smoothing={"l1_weights": weights, **mixes}).fit(
        *generate_table(400, 0)
    )
    assert len(ModelFile.from_bytes(model._to_bytes())["l1.weights"]) == 9
    assert_matches(model, add_unseen_values(generate_table(100, 1)[0]))


@pytest.mark.parametrize("columns", [["plan", "town"], ["a", "b"]], ids=str)
@pytest.mark.parametrize("rbf_weight", [0.0, 0.5, 1.0])
def test_a_kernel_term_without_features(columns, rbf_weight):
    X, y = generate_table(150, 0)
    smoothing = {
        "width_mix": [rbf_weight, 0, 0, 0],
        "l1_mix": [0, 1 - rbf_weight, 0, 0],
        "l1_weights": {},
    }
    if "plan" in columns:
        smoothing |= {"columns": {}, "l1_weights": {"plan": {"value": 1.0}}}
    assert_matches(PVMClassifier(**FIXED, smoothing=smoothing).fit(X[columns], y), X[columns])


def test_no_support_vectors():
    X, y = generate_blobs()
    model = SVC(tol=10, probability=True).fit(X, y)
    assert not model.support_.size
    assert_matches(model, X)


@pytest.mark.parametrize("kernel", KERNELS)
def test_standard_kernels_on_a_table(kernel):
    (X, y), rows = (
        generate_table(150, 0, 3),
        add_unseen_values(generate_table(60, 1)[0]).drop(range(25, 30)),
    )
    assert_matches(PVMClassifier(kernel=kernel, C=1.0, gamma=0.02).fit(X, y), rows)
    assert_matches(MulticlassSVM(kernel=kernel, gamma=0.02).fit(X, y), rows)
    is_complete = X.notna().all(axis=1)
    assert_matches(
        SVC(kernel=kernel, scale=True).fit(X[is_complete], y[is_complete]), rows.dropna()
    )


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("kernel", KERNELS)
def test_sparse_models(kernel, scale):
    X = sparse.random(120, 90, density=0.05, format="lil", random_state=0)
    X[:, 3] = np.linspace(4, 5, 120)[:, None]
    X, y = X.tocsr(), np.arange(90) % 3
    options = {"kernel": kernel, "scale": scale, "gamma": 0.01, "C": 2.0, "coef0": 0.3}
    for model in (PVMClassifier(**options), SVC(**options, probability=True)):
        assert "scaler.full_columns" in ModelFile.from_bytes(model.fit(X[:90], y)._to_bytes())
        assert_matches(model, X)


@pytest.mark.parametrize(
    "model",
    [
        PVMClassifier(),
        PVMClassifier(**FIXED, n_components=30),
        PVMClassifier(**FIXED, min_probability=0.02, loss="llw"),
        MulticlassSVM(n_components=30),
        SVC(),
        SVC(probability=True, kernel="poly", degree=2),
        SVC(break_ties=True),
        SVC(decision_function_shape="ovo"),
        SVC(multiclass="ovr"),
        SVC(multiclass="ovr", probability=True),
    ],
    ids=repr,
)
@pytest.mark.parametrize("class_count", [2, 4, 20])
def test_options_and_numbers_of_classes(model, class_count):
    X, y = generate_blobs(400, 5, class_count)
    assert_matches(model.fit(X[:200], y[:200]), X[200:])


def test_precomputed_kernel_and_a_class_without_weight():
    X, y = generate_blobs(80, class_count=4)
    model = PVMClassifier(kernel="precomputed", C=1.0)
    model.fit(X[:60] @ X[:60].T, y[:60], sample_weight=y[:60] != 1)
    assert_matches(model, X[60:] @ X[:60].T)


def test_batches_of_any_size(monkeypatch):
    monkeypatch.setattr(_prediction, "_MAX_BATCH_ELEMENTS", 500)
    X, y = generate_blobs(101)
    model = SVC(probability=True).fit(X, y)
    session, expected = create_session(model.to_onnx()), model.predict_proba(X)
    for row_count in range(len(X)):
        labels, p = session.run(None, {"X": X[:row_count].astype(np.float32)})
        assert labels.shape == (row_count,)
        np.testing.assert_allclose(p, expected[:row_count], atol=1e-4)


def test_rows_that_the_model_rejects_get_nan():
    X, y = generate_blobs()
    rows = np.array([[np.inf, 0, 0], [np.nan, 0, 0], [3e38, -3e38, 0], [0, 0, 0]])
    for model, invalid_count in [(PVMClassifier(), 1), (SVC(probability=True), 2)]:
        p = run_graph(model.fit(X, y).to_onnx(), rows)[1]
        assert np.isnan(p[:invalid_count]).all()
        np.testing.assert_allclose(
            p[invalid_count:], model.predict_proba(rows[invalid_count:]), atol=1e-4
        )


@pytest.mark.parametrize("model", [PVMClassifier(), SVC(gamma=1.0, probability=True)], ids=repr)
def test_a_column_far_from_zero_gets_a_float64_input(model):
    X, y = generate_blobs(90, 2)
    frame = pd.DataFrame({"near": X[:, 0], "far": X[:, 1] + 1e7})
    inputs = create_session(model.fit(frame, y).to_onnx()).get_inputs()
    assert [graph_input.type for graph_input in inputs] == ["tensor(float)", "tensor(double)"]
    assert_matches(model, frame)
    assert_matches(model.fit(frame.to_numpy(), y), frame.to_numpy())
    assert create_session(model.to_onnx(dtype=np.float32)).get_inputs()[0].type == "tensor(float)"


@pytest.mark.parametrize("as_matrix", [False, True])
def test_a_narrow_cluster_beside_a_sentinel_gets_float64(as_matrix):
    X, y = generate_blobs(300, 2, 2)
    # The sentinel makes the column's spread as large as its mean.
    meter = np.where(np.arange(300) % 9 == 0, -1, 4e8 + 20 * X[:, 0])
    frame = pd.DataFrame({"meter": meter, "other": X[:, 1]})
    rows = frame.to_numpy() if as_matrix else frame
    model = PVMClassifier().fit(rows, y)
    assert create_session(model.to_onnx()).get_inputs()[0].type == "tensor(double)"
    assert_matches(model, rows)


def test_a_matrix_that_float32_represents_stays_float32():
    X, y = generate_blobs(300, 3, 2)
    X[:, 2] = 100_000 + X[:, 2].round()
    model = PVMClassifier().fit(X, y)
    assert create_session(model.to_onnx()).get_inputs()[0].type == "tensor(float)"
    assert_matches(model, X)


@pytest.mark.parametrize("columns", [slice(None), ["a", "b"], ["town", "plan"]], ids=str)
def test_combined_inputs_give_the_outputs_of_separate_inputs(columns):
    X, y = generate_table(150, 0)
    X = X.loc[:, columns]
    model = PVMClassifier().fit(X, y)
    exported = model.to_onnx(combine_inputs=True)
    session = create_session(exported)
    metadata, inputs = session.get_modelmeta().custom_metadata_map, {}
    for graph_input in session.get_inputs():
        names, dtype = json.loads(metadata[graph_input.name]), INPUT_DTYPES[graph_input.type]
        inputs[graph_input.name] = np.hstack([to_tensor(X[name], dtype) for name in names])
    assert set(inputs) <= {"X", "X_text"}
    np.testing.assert_allclose(session.run(None, inputs)[1], model.predict_proba(X), atol=1e-4)


def test_a_component_without_weight_is_not_in_the_graph():
    X, y = generate_blobs()
    smoothing = {"temperature": 0.0, "additive_weight": 1.0}
    model = PVMClassifier(**FIXED, smoothing=smoothing).fit(X, y)
    assert b"Clip" not in model.to_onnx().SerializeToString()
    assert_matches(model, X)


def test_names_levels_and_labels_stay_text():
    names = ['say "hi"', "it's", "größe", "名前", "_0", "a\\b\n<c>"]
    levels = np.array(['"q"', "o'clock", "東京", "Ελλάδα", "a|b)(", "\\d+", "🙂"])
    codes = np.random.default_rng(0).integers(0, 7, (150, 6))
    X, y = pd.DataFrame(levels[codes], columns=names), levels[codes[:, 0] % 3]
    exported = (model := PVMClassifier().fit(X, y)).to_onnx()
    assert [graph_input.name for graph_input in exported.graph.input] == names
    assert json.loads(exported.metadata_props[0].value) == model.classes_.tolist()
    assert_matches(model, X)
    assert_matches(model, " " + X + "\t")


def test_a_column_may_have_an_outputs_name():
    X, y = generate_blobs()
    frame = pd.DataFrame(X, columns=["label", "label_", "scores"])
    model = SVC().fit(frame, y)
    actual = run_graph(model.to_onnx(), pd.DataFrame(X, columns=["label__", "label_", "scores_"]))[
        0
    ]
    assert actual.tolist() == model.predict(frame).tolist()


@pytest.mark.parametrize("classes", [[False, True], [-3, 2**40], [1.0, 2.0], ["a", "b"]], ids=str)
def test_types_of_labels(classes):
    X, y = generate_blobs(class_count=2)
    assert_matches(SVC().fit(X, np.array(classes)[y]), X)


def assert_same_level_codes(levels, texts, estimator=MulticlassSVM):
    """Assert that the graph and the schema give `texts` the same codes."""
    column = pd.Categorical(levels).repeat(2)
    y = np.arange(len(column)) % 2
    model = estimator(kernel="linear").fit(pd.DataFrame({"c": column}), y)
    X = pd.DataFrame({"c": texts})
    graph = Graph(TEXT_OPSET, "_")
    file, column_input = ModelFile.from_bytes(model._to_bytes()), graph.create_value(object, "c")
    codes = encode_inputs(file, [InputBlock(column_input, [0])])
    infos = ([value.to_value_info([None, 1])] for value in (column_input, codes))
    exported = onnx.helper.make_model_gen_version(
        graph.to_proto("levels", *infos), opset_imports=model.to_onnx().opset_import
    )
    actual, expected = run_graph(exported, X)[0], model._read_input(X).matrix()
    np.testing.assert_equal(
        *(dict(zip(texts, codes.ravel(), strict=True)) for codes in (actual, expected))
    )


def test_levels_are_matched_as_the_schema_matches_them():
    words = ["New York", "Aa", "aa", "NA", "café", "?", "Ωμέγα"]
    numbers = ["10", "007", "7", "1.5", "-2", "0"]
    texts = [
        *words,
        *numbers,
        *["new  york", " NEW YORK\t", "newyork", "\ufeffNew\u00a0York", "AA", " Aa", "aa ", "na"],
        *["cafe\u0301", "CAFÉ", "cafe", "10.0", "010", "+10", "100", "07", " 7", "1.50", "15", "2"],
        *["-2.0", "0.0", "00", "-0", "??", " ? ", "ΩΜΈΓΑ", "", " ", ".", "other"],
        *map(str.upper, CONSTANTS.missing_markers),
        *CONSTANTS.missing_fillers,
    ]
    assert_same_level_codes(words + numbers, texts)


@pytest.mark.parametrize(
    ("levels", "texts", "estimator"),
    [
        (
            pd.to_datetime(["2020-01-01 00:00", "1955-03-14 12:30"]),
            ["2020-01-01", "2020-01-01 00:00:00", "1955-03-14T12:30:00Z", "2020-01-02"],
            MulticlassSVM,
        ),
        (pd.to_timedelta([1, 50], "h"), ["0 days 01:00:00", "2 days, 2:00:00"], MulticlassSVM),
        ([0, 1, 2], ["true", "False"], MulticlassSVM),
        (["", "a"], ["", " ", "a"], SVC),
    ],
    ids=["dates", "durations", "booleans", "blank"],
)
def test_other_notations_of_levels(levels, texts, estimator):
    assert_same_level_codes(levels, texts, estimator)


def test_spreadsheet_errors_are_missing_values():
    X, y = generate_table(150, 0)
    model = MulticlassSVM().fit(X[["plan"]], y)
    scores = run_graph(model.to_onnx(), pd.DataFrame({"plan": ["", "#DIV/0!", "unseen"]}))[1]
    np.testing.assert_array_equal(scores[0], scores[1])
    assert not np.allclose(scores[0], scores[2])


def test_many_levels_are_matched_without_runtime_warnings(capfd):
    rng = np.random.default_rng(0)
    levels = np.unique([" ".join(rng.choice(list("αβγέks"), 6)) for _ in range(1000)])
    X = pd.DataFrame({"c": np.tile(levels, 2)})
    model = MulticlassSVM(kernel="linear").fit(X, np.tile(rng.integers(0, 2, len(levels)), 2))
    assert_matches(model, X[:200].map(str.upper))
    assert not capfd.readouterr().err


def test_unsupported_models_raise_with_the_cause(monkeypatch):
    X, y = generate_blobs()
    with pytest.raises(NotFittedError):
        SVC().to_onnx()
    with pytest.raises(ValueError, match='decoder="smooth"'):
        fit_example_models()["pvm_lp"][0].to_onnx()
    with pytest.raises(ValueError, match="callable kernel"):
        SVC(kernel=lambda a, b: a @ b.T).fit(X, y).to_onnx()
    with pytest.raises(ValueError, match="dtype"):
        SVC().fit(X, y).to_onnx(dtype=np.int32)
    monkeypatch.setattr(onnx.checker, "MAXIMUM_PROTOBUF", 100)
    with pytest.raises(ValueError, match="2 GB"):
        SVC().fit(X, y).to_onnx()
