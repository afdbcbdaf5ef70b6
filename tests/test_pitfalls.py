"""Defects that users have reported in other SVM libraries.

Those about frames, files, threads and processes are in test_frames.py, test_model_files.py and
test_concurrency.py.
"""

import time
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import StratifiedKFold, cross_val_score

from probsvm import SVC, MulticlassSVM, PVMClassifier
from zoo import assert_same_outputs, assert_valid_outputs, compute_outputs, generate_blobs

X, y = generate_blobs(spread=1)
FIXED = {
    "smooth": PVMClassifier(C=4, gamma="median"),
    "lp": PVMClassifier(C=4, gamma="median", decoder="lp"),
    "multiclass": MulticlassSVM(),
    "svc": SVC(probability=True),
}
TUNED = {
    "tuned smooth": PVMClassifier(),
    "tuned lp": PVMClassifier(decoder="lp", resolution=8),
    "tuned multiclass": MulticlassSVM(C="tune", gamma="tune"),
}
PVMS = ["smooth", "lp", "tuned smooth", "tuned lp"]


def parametrize_models(*names):
    return pytest.mark.parametrize("name", names or [*FIXED, *TUNED])


def make_model(name, **params):
    return clone((FIXED | TUNED)[name]).set_params(**params)


def compute_scores(model, rows):
    actual = compute_outputs(model, rows)
    return actual.get("predict_proba", actual.get("decision_function"))


@parametrize_models()
def test_a_row_does_not_depend_on_its_batch(name):
    model = make_model(name).fit(X, y)
    batch_outputs = compute_outputs(model, np.tile(X, (40, 1)))
    for row in (0, 17, 59):
        row_outputs = compute_outputs(model, X[[row]])
        assert_same_outputs(
            row_outputs, {key: actual[[row + 600]] for key, actual in batch_outputs.items()}
        )


@parametrize_models(*PVMS)
def test_predict_is_the_most_probable_class_even_on_ties(name):
    line = np.linspace(-3, 3, 61)[:, None]
    for rows in (np.array([[-1.0], [1.0]] * 5), np.zeros((10, 1))):
        model = make_model(name).fit(rows, ["b", "a"] * 5)
        most_probable = model.classes_[model.predict_proba(line).argmax(axis=1)]
        np.testing.assert_array_equal(model.predict(line), most_probable)


def test_scores_and_probabilities_rank_rows_alike():
    model = make_model("svc").fit(X, y > 0)
    assert (np.diff(model.predict_proba(X)[model.decision_function(X).argsort(), 1]) >= 0).all()


@parametrize_models(*PVMS, "svc")
def test_two_rows_each_favour_their_own_class(name):
    p = make_model(name).fit([[1], [-1]], [1, -1]).predict_proba([[1], [-1]])
    assert p[0, 1] > 0.5 and p[1, 0] > 0.5


@parametrize_models()
def test_a_class_of_one_row(name):
    model = make_model(name).fit(X[:41], [0] * 20 + [1] * 20 + [2])
    assert compute_scores(model, X).shape == (60, 3)
    assert_valid_outputs(model, X)


@parametrize_models(*FIXED)
@pytest.mark.parametrize(
    "labels",
    [
        np.array(["z", "a"]),
        np.array([True, False]),
        np.array([3.0, -2.0]),
        pd.Categorical(["z", "a"], ["z", "unused", "a"]),
        pd.array([5, 4], "Int64"),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_columns_follow_the_sorted_classes(name, labels):
    model = make_model(name).fit(X, labels[y % 2])
    assert model.classes_.tolist() == [labels[1], labels[0]]
    np.testing.assert_array_equal(
        compute_scores(model, X), compute_scores(make_model(name).fit(X, 1 - y % 2), X)
    )


@parametrize_models()
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("rows", "params"),
    [
        (X + 100 * y[:, None], {}),
        (np.repeat(X[:20], 3, axis=0), {}),
        (np.ones_like(X), {}),
        (np.column_stack([X, np.full(60, 7.0)]), {}),
        (X, {"C": 1e-6}),
        (X, {"C": 1e6}),
        (generate_blobs(12, 2000)[0], {}),
    ],
    ids=["separable", "contradictory", "constant", "a constant", "tiny C", "huge C", "wide"],
)
def test_degenerate_data_gives_valid_probabilities(name, rows, params):
    assert_valid_outputs(make_model(name, **params).fit(rows, y[: len(rows)]), rows)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("smooth", {}),
        ("lp", {}),
        ("lp", {"grid": "uniform"}),
        ("multiclass", {}),
        ("multiclass", {"gamma": "scale", "loss": "llw"}),
    ],
    ids=str,
)
def test_weights_drop_and_repeat_rows(name, params, container, class_weight):
    weights = np.random.default_rng(0).integers(0, 4, 60)
    model = make_model(name, tol=1e-8, class_weight=class_weight, **params)
    weighted = compute_outputs(model.fit(container(X), y, weights), X)
    repeated = compute_outputs(
        model.fit(container(X.repeat(weights, axis=0)), y.repeat(weights)), X
    )
    assert_same_outputs(weighted, repeated, 1e-5)


@parametrize_models()
def test_a_class_of_no_weight_keeps_its_column(name):
    model = make_model(name).fit(X, y, y != 1)
    assert compute_scores(model, X).shape == (60, 3) and 1 not in model.predict(X)
    assert_valid_outputs(model, X)


@parametrize_models(*PVMS)
def test_class_weight_moves_label_and_probability_together(name):
    unweighted, weighted = (
        make_model(name, class_weight=weight).fit(X, y) for weight in (None, {1: 9})
    )
    assert (weighted.predict(X) == 1).sum() > (unweighted.predict(X) == 1).sum()
    assert weighted.predict_proba(X)[:, 1].mean() > unweighted.predict_proba(X)[:, 1].mean() + 0.05
    np.testing.assert_array_equal(weighted.predict(X), weighted.predict_proba(X).argmax(axis=1))


def replace_value(values, index, value):
    values = np.array(values, dtype=float)
    values[index] = value
    return values


@parametrize_models("tuned smooth", "multiclass", "svc")
@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((X, y, np.zeros(60)), "weights are zero; give"),
        ((X, y, replace_value(y, 3, -1)), "sample_weight is -1 at position 3; weights must"),
        ((X, y, replace_value(y, 3, np.nan)), "sample_weight is NaN at position 3; weights must"),
        ((X, y, np.ones(5)), "sample_weight has 5 entries for 60"),
        ((X, y * 0), "1 class; at least 2"),
        ((X, y[1:]), "y has 59 entries for 60"),
        ((X, replace_value(y, 3, np.nan)), "NaN"),
        ((X, X[:, 0]), "continuous"),
        ((X, ["a", None] * 30), "missing labels|Unknown label"),
        ((X[:0], y[:0]), "0 sample"),
        ((X[:, 0], y), "Reshape your data"),
        ((replace_value(X, (4, 2), np.inf), y), "infinity in column 2, row 4; impute"),
        (
            (sparse.csr_array(replace_value(X, (4, 2), np.inf)), y),
            "infinity in column 2, row 4; impute",
        ),
    ],
)
def test_bad_data_is_named_and_leaves_the_model_unchanged(name, data, message):
    model = make_model(name).fit(X[:30], y[:30])
    before = compute_outputs(model, X)
    with pytest.raises(ValueError, match=message):
        model.fit(*data)
    assert_same_outputs(compute_outputs(model, X), before)


@parametrize_models(*FIXED)
def test_bad_rows_are_refused_in_prediction(name):
    model = make_model(name).fit(X, y)
    with pytest.raises(ValueError, match="infinity in column 2, row 4"):
        model.predict(replace_value(X, (4, 2), np.inf))
    with pytest.raises(ValueError, match="2 features"):
        model.predict(X[:, :2])


@pytest.mark.parametrize("estimator_type", [PVMClassifier, MulticlassSVM, SVC])
@pytest.mark.parametrize("value", ["nonsense", -7.5, np.nan, object()], ids=lambda v: type(v))
def test_every_bad_parameter_is_named(estimator_type, value):
    flags = {"verbose", "shrinking", "break_ties"} | ({"coef0"} if value == -7.5 else set())
    for parameter in sorted(estimator_type().get_params().keys() - flags):
        with pytest.raises(ValueError, match=rf"(?<![A-Za-z]){parameter.removeprefix('lp_')}\b"):
            estimator_type(**{parameter: value}).fit(X, y)


@parametrize_models()
def test_an_unscaled_polynomial_kernel_terminates(name):
    model, start = make_model(name, kernel="poly", gamma=0.5, scale=False), time.process_time()
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.fit([[1, 99999], [2, 99999]], [0, 1])
    assert time.process_time() - start < 5
    scale_warnings = [
        w for w in caught if w.category is ConvergenceWarning and "Scale" in str(w.message)
    ]
    assert len(scale_warnings) == (not np.all(model.status_ == "converged"))


@parametrize_models()
def test_a_kernel_overflow_is_an_error(name):
    model = make_model(name, kernel="poly", gamma=1.0, scale=False)
    with pytest.raises(ValueError, match="overflows"):
        model.fit(X * 1e120, y)
    with pytest.raises(ValueError, match="overflows"):
        model.set_params(gamma=0.1).fit(X, y).predict(X * 1e120)


@parametrize_models(*FIXED)
@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("shift", [np.float32(2**17), np.array([1.7e9, 0, 0])], ids=["f32", "time"])
def test_rows_far_from_the_origin_fit_as_centred_ones(name, shift, scale):
    near = ((X * 32).round() / 32).astype(shift.dtype)
    model = make_model(name, scale=scale, gamma=0.3, tol=1e-6)
    expected = compute_outputs(model.fit(near, y), near)
    assert_same_outputs(compute_outputs(model.fit(near + shift, y), near + shift), expected, 1e-4)


def build_array_formats(rows, directory):
    np.save(directory / "rows.npy", rows)
    wide, unsorted = sparse.csr_array(rows), sparse.csr_array(rows[:, ::-1])
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    flipped = (unsorted.data, rows.shape[1] - 1 - unsorted.indices, unsorted.indptr)
    unaligned = np.frombuffer(b"\0" + rows.tobytes(), offset=1).reshape(rows.shape)
    return [
        *(rows.astype(dtype) for dtype in (np.int16, np.float32, np.float16, ">f8", object)),
        *(np.asfortranarray(rows), rows.repeat(2, axis=1)[:, ::2], rows[::-1].copy()[::-1]),
        *(unaligned, np.load(directory / "rows.npy", mmap_mode="r"), rows.tolist()),
        *(wide, sparse.csr_matrix(flipped, rows.shape), sparse.coo_array(rows)),
    ]


@parametrize_models(*FIXED, "tuned smooth")
@pytest.mark.parametrize("empty_columns", [0, 80])
def test_every_array_format_gives_the_same_result(name, empty_columns, tmp_path):
    rows = np.pad((2 * X[:30]).round(), [(0, 0), (0, empty_columns)])
    expected = compute_outputs(make_model(name).fit(rows, y[:30]), rows)
    for array in build_array_formats(rows, tmp_path):
        assert_same_outputs(
            compute_outputs(make_model(name).fit(array, y[:30]), array), expected, 1e-9
        )


@parametrize_models(*FIXED)
def test_a_precomputed_kernel_scores_as_the_built_in_one(name):
    model = make_model(name, gamma=0.3, scale=False, tol=1e-7)
    if name == "smooth":
        # Its calibrator is fitted on folds, which by default depend on the feature values.
        model.set_params(cv=StratifiedKFold(5))
    scoring = "accuracy" if name == "multiclass" else "neg_log_loss"
    expected = cross_val_score(model, X, y, scoring=scoring, cv=3)
    model.set_params(kernel="precomputed")
    actual = cross_val_score(model, rbf_kernel(X, gamma=0.3), y, scoring=scoring, cv=3)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@parametrize_models()
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_an_invalid_kernel_matrix_is_an_error_or_a_warning(name):
    model, noise = (
        make_model(name, kernel="precomputed"),
        np.random.default_rng(0).normal(size=(60, 60)),
    )
    with pytest.raises(ValueError, match="square"):
        model.fit(X, y)
    with pytest.raises(ValueError, match="not symmetric"):
        model.fit(noise, y)
    for indefinite in (noise + noise.T, -rbf_kernel(X), np.abs(X[:, :1] - X[:, 0])):
        with pytest.warns(UserWarning, match="not positive semi-definite"):
            model.fit(indefinite, y)
        assert_valid_outputs(model, indefinite)


def test_the_full_rank_approximation_is_the_exact_kernel():
    rows, labels = generate_blobs(200)
    exact, full = (MulticlassSVM(n_components=rank, tol=1e-7) for rank in (None, 200))
    actual, expected = (compute_outputs(model.fit(rows, labels), rows) for model in (full, exact))
    assert_same_outputs(actual, expected, 1e-4)


@parametrize_models("smooth", "multiclass")
def test_a_memory_limit_below_the_kernel_changes_no_result(name):
    rows, labels = generate_blobs(1500, 8)
    expected = compute_outputs(make_model(name).fit(rows, labels), rows[:50])
    for fraction in (0.95, 0.3):
        model = make_model(name, memory_limit=int(fraction * 4 * 1500**2)).fit(rows, labels)
        assert_same_outputs(compute_outputs(model, rows[:50]), expected)


LINE = np.arange(3003.0)[:, None]


@pytest.mark.parametrize(
    ("params", "data", "message"),
    [
        ({}, (LINE, np.arange(3003) // 3), "1001 classes; the limit is 1000"),
        ({}, (sparse.csr_array((60, 10**8 + 1)), y), "columns; the limit is 100000000"),
        ({}, (np.broadcast_to(0.0, (10**8 + 1, 1)),) * 2, "rows; the limit is 100000000"),
        ({"resolution": 10**12}, (X, y), "the limit is 100000; lower resolution"),
        ({"resolution": 10**12, "grid": "uniform"}, (X, y), "the limit is 100000"),
        ({"grid": np.ones((100_001, 3))}, (X, y), "limits are 1 and 100000"),
        ({"cv": {"repeats": 10**12}}, (X, y), "repeats"),
        ({"search": {"points": 10**12}}, (X, y), "points"),
        ({"n_jobs": 10**6}, (X, y), "choose 1 to 1024"),
        ({"memory_limit": 100}, (X, y), "raise memory_limit"),
    ],
)
def test_limits_are_refused_at_once(params, data, message):
    start = time.process_time()
    with pytest.raises(ValueError, match=message):
        PVMClassifier(**params).fit(*data)
    assert time.process_time() - start < 0.5
