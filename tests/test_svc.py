import inspect
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn import config_context, get_config, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_blobs, make_classification, make_moons
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from onnx_checks import run_graph
from probsvm import SVC, load, plot

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

E1071 = json.loads((Path(__file__).parent / "data" / "classic_svm.json").read_text())["cases"]
TIGHT_TOL = 1e-9


def generate_data(class_count=3, row_count=160, seed=0):
    return make_classification(
        row_count, 8, n_informative=6, n_classes=class_count, random_state=seed
    )


def generate_sparse_data(class_count=3):
    X = sparse.random(90, 300, 0.04, "csr", random_state=0)
    return X, np.arange(90) % class_count


def to_dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def assert_parity(X, y, sample_weight=None, **params):
    """scikit-learn keeps its kernel in single precision, which limits the agreement."""
    actual, expected = (
        svc_type(tol=TIGHT_TOL, **params).fit(X, y, sample_weight=sample_weight)
        for svc_type in (SVC, svm.SVC)
    )
    for name in ("support_", "n_support_", "classes_", "support_vectors_"):
        assert_array_equal(
            to_dense(getattr(actual, name)), to_dense(getattr(expected, name)), strict=True
        )
    linear = ["coef_"] if params.get("kernel") == "linear" else []
    for name in ("dual_coef_", "intercept_", "class_weight_", *linear):
        actual_value, expected_value = getattr(actual, name), getattr(expected, name)
        assert sparse.issparse(actual_value) == sparse.issparse(expected_value)
        assert_allclose(
            to_dense(actual_value),
            to_dense(expected_value),
            atol=3e-4 * max(actual.C, 1),
            err_msg=name,
        )
    assert (actual.shape_fit_, actual.fit_status_) == (expected.shape_fit_, expected.fit_status_)
    assert actual.n_iter_.shape == expected.n_iter_.shape
    for shape, break_ties in (("ovo", False), ("ovr", False), ("ovr", True)):
        for model in (actual, expected):
            model.set_params(decision_function_shape=shape, break_ties=break_ties)
        assert_allclose(actual.decision_function(X), expected.decision_function(X), atol=3e-4)
        assert_array_equal(actual.predict(X), expected.predict(X))


def get_expected_failures(estimator):
    reason = 'As in scikit-learn, gamma="scale" and Platt scaling ignore sample weights.'
    return {f"check_sample_weight_equivalence_on_{x}_data": reason for x in ("dense", "sparse")}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(
    [SVC(), SVC(probability=True), SVC(multiclass="ovr", scale=True)],
    expected_failed_checks=get_expected_failures,
)
def test_estimator_contract(estimator, check):
    check(estimator)


def test_takes_the_parameters_and_defaults_of_scikit_learn():
    actual = inspect.signature(SVC).parameters
    for name, parameter in inspect.signature(svm.SVC).parameters.items():
        assert actual[name].default == (False if name == "probability" else parameter.default)


@pytest.mark.parametrize("name", E1071)
def test_finds_the_support_vectors_of_e1071(name):
    case = E1071[name]
    kernel = "rbf" if case["kernel"] == "radial" else case["kernel"]
    model = SVC(kernel=kernel, C=case["cost"], gamma=case.get("gamma", 1.0), tol=1e-8)
    model.fit(case["X"], case["y"])
    assert sorted(model.support_) == sorted(case["support"])
    assert_array_equal(model.predict(case["X"]), case["predicted"])


@pytest.mark.parametrize("class_count", [2, 3, 8])
@pytest.mark.parametrize(
    "params",
    [
        {"kernel": "rbf", "C": 3},
        {"kernel": "rbf", "gamma": "auto", "class_weight": "balanced"},
        {"kernel": "linear", "C": 0.3, "class_weight": {1: 2.5}},
        {"kernel": "poly", "degree": 2, "coef0": 1},
        {"kernel": "sigmoid", "gamma": 0.01, "coef0": -2, "C": 10},
    ],
    ids=lambda params: params["kernel"],
)
def test_agrees_with_scikit_learn(class_count, params):
    X, y = generate_data(class_count)
    assert_parity(X + 0.5, y, **params)
    assert_parity(X, y, np.random.default_rng(0).uniform(0.2, 3, len(y)), **params)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("class_count", [2, 3])
def test_agrees_with_scikit_learn_on_sparse_rows(kernel, class_count):
    assert_parity(*generate_sparse_data(class_count), kernel=kernel)


def test_agrees_with_scikit_learn_on_custom_kernels():
    X, y = generate_data()
    assert_parity(X, y, kernel=laplacian_kernel)
    assert_parity(laplacian_kernel(X), y, kernel="precomputed")


def test_a_callable_kernel_takes_any_objects():
    def count_shared_letters(first, second):
        return np.array([[len(set(a) & set(b)) for b in second] for a in first])

    model = SVC(kernel=count_shared_letters).fit(["ab", "abc", "xy", "xyz"], [0, 0, 1, 1])
    assert_array_equal(model.predict(["cab", "zyx"]), [0, 1])


def test_a_precomputed_kernel_is_split_by_cross_validation():
    X, y = generate_data()
    given = cross_val_score(SVC(kernel="precomputed", tol=TIGHT_TOL), rbf_kernel(X, gamma=0.1), y)
    assert_array_equal(given, cross_val_score(SVC(gamma=0.1, tol=TIGHT_TOL), X, y))


def test_one_vs_rest_is_a_machine_per_class():
    X, y = generate_data(4)
    actual = SVC(multiclass="ovr", gamma=0.1, tol=TIGHT_TOL).fit(X, y)
    expected = OneVsRestClassifier(svm.SVC(gamma=0.1, tol=TIGHT_TOL)).fit(X, y)
    recomputed = (
        rbf_kernel(X, actual.support_vectors_, 0.1) @ actual.dual_coef_.T + actual.intercept_
    )
    assert_allclose(actual.decision_function(X), expected.decision_function(X), atol=1e-5)
    assert_allclose(actual.decision_function(X), recomputed, atol=1e-10)
    assert_array_equal(actual.predict(X), expected.predict(X))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("C", [0.1, 100])
def test_duality_gap_closes_over_many_working_sets(kernel, C):
    X, y = make_moons(1500, noise=0.4, random_state=0)
    model = SVC(kernel=kernel, C=C, gamma=1.0, tol=1e-6).fit(X, y)
    coef, values = model.dual_coef_[0], model.decision_function(X)
    half_norm = coef @ (values[model.support_] - model.intercept_) / 2
    hinge = np.maximum(0, 1 - (2 * y - 1) * values).sum()
    assert half_norm + C * hinge == pytest.approx(np.abs(coef).sum() - half_norm, rel=1e-6)
    assert coef.sum() == pytest.approx(0, abs=1e-8 * C)


@pytest.mark.parametrize("factory", [generate_data, generate_sparse_data])
def test_scale_standardises_and_coef_is_for_the_given_columns(factory):
    X, y = factory()
    model = SVC(kernel="linear", scale=True, tol=TIGHT_TOL, decision_function_shape="ovo").fit(X, y)
    scaled = StandardScaler().fit_transform(to_dense(X))
    unscaled = SVC(kernel="linear", tol=TIGHT_TOL, decision_function_shape="ovo").fit(scaled, y)
    assert_allclose(model.decision_function(X), unscaled.decision_function(scaled), atol=1e-6)
    recomputed = to_dense(X) @ to_dense(model.coef_).T + model.intercept_
    assert_allclose(model.decision_function(X), recomputed, atol=1e-9)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_rows_far_from_the_origin_fit_as_centred_ones(kernel):
    X, y = generate_data(2)
    near, far = (SVC(kernel=kernel, gamma=0.1).fit(X + shift, y) for shift in (0, 1e9))
    assert_allclose(far.decision_function(X + 1e9), near.decision_function(X), atol=0.02)


def test_weights_drop_and_repeat_rows():
    X, y = generate_data()
    counts = np.arange(len(y)) % 3
    model = SVC(gamma=0.1, tol=TIGHT_TOL, decision_function_shape="ovo")
    repeated = model.fit(X.repeat(counts, axis=0), y.repeat(counts)).decision_function(X)
    model.fit(X, y, sample_weight=counts)
    assert_allclose(model.decision_function(X), repeated, atol=1e-6)
    assert_array_equal(model.support_vectors_, X[model.support_])


@pytest.mark.parametrize("multiclass", ["ovo", "ovr"])
def test_classes_without_weight_keep_their_columns(multiclass):
    X, y = generate_data(4)
    model = SVC(gamma=0.1, probability=True, multiclass=multiclass).fit(X, y, sample_weight=y % 2)
    probabilities = model.predict_proba(X)
    assert set(model.predict(X)) == {1, 3}
    assert probabilities[:, [0, 2]].max() < 1e-5
    assert_allclose(probabilities.sum(axis=1), 1)


@pytest.mark.parametrize("params", [{}, {"multiclass": "ovr"}, {"C": 1e4}])
@pytest.mark.parametrize("class_count", [2, 3])
def test_the_model_does_not_depend_on_threads_memory_or_batch(class_count, params):
    X, y = make_classification(1500, 60, n_informative=9, n_classes=class_count, random_state=0)
    first, *others = (
        SVC(probability=True, **params, **resources).fit(X, y)
        for resources in ({"n_jobs": 1}, {"n_jobs": 2, "cache_size": 1}, {"memory_limit": 10**6})
    )
    for model in others:
        assert_array_equal(model.dual_coef_, first.dual_coef_)
        assert_array_equal(model.predict_proba(X[:1]), first.predict_proba(X)[:1])


class TestProbabilities:
    @pytest.mark.parametrize("multiclass", ["ovo", "ovr"])
    @pytest.mark.parametrize("class_count", [2, 4])
    def test_are_as_good_as_a_calibrated_svc(self, class_count, multiclass):
        X, y = generate_data(class_count, 2000)
        actual = SVC(probability=True, multiclass=multiclass).fit(X[:600], y[:600])
        expected = CalibratedClassifierCV(svm.SVC(), ensemble=False).fit(X[:600], y[:600])
        actual_value, reference_loss = (
            log_loss(y[600:], model.predict_proba(X[600:])) for model in (actual, expected)
        )
        assert actual_value < 1.02 * reference_loss

    def test_come_from_held_out_scores(self):
        X, y = generate_data(2, 300)
        y = np.random.default_rng(0).permutation(y)
        model = SVC(C=1e3, gamma=1.0, probability=True).fit(X, y)
        assert model.score(X, y) == 1
        assert model.predict_proba(X).max() < 0.9

    @pytest.mark.parametrize("params", [{"gamma": 1e4}, {"C": 1e-8}])
    @pytest.mark.parametrize("row_count", [100, 101, 102])
    def test_are_not_overconfident_on_nearly_constant_scores(self, params, row_count):
        X, y = generate_data(2, 400)
        model = SVC(probability=True, **params).fit(X[:row_count], y[:row_count])
        assert log_loss(y[row_count:], model.predict_proba(X[row_count:])) < 0.75

    def test_follow_prob_a_and_prob_b_with_the_signs_of_scikit_learn(self):
        X, y = generate_data(2)
        model = SVC(probability=True, class_weight={0: 5}).fit(X, y)
        expected = expit(model.probA_ * model.decision_function(X) - model.probB_)
        assert_allclose(model.predict_proba(X)[:, 0], expected)
        assert_allclose(model.predict_log_proba(X)[:, 0], np.log(expected))

    def test_depend_on_the_seed_alone(self):
        X, y = generate_data()
        fits = [SVC(probability=True, random_state=s).fit(X, y) for s in (None, None, 1)]
        assert_array_equal(fits[0].probA_, fits[1].probA_)
        assert not np.array_equal(fits[0].probA_, fits[2].probA_)
        assert_array_equal(fits[0].dual_coef_, fits[2].dual_coef_)

    @pytest.mark.parametrize("sizes", [(1, 1), (2, 2), (5, 5), (20, 20, 1), (3, 3, 3)])
    @pytest.mark.parametrize("C", [1, np.inf])
    def test_favour_the_true_class_of_any_size(self, sizes, C):
        centres = 10 * np.eye(len(sizes))
        X, y = make_blobs(list(sizes), centers=centres, cluster_std=0.5, random_state=0)
        probabilities = SVC(C=C, probability=True).fit(X, y).predict_proba(X)
        assert_array_equal(probabilities.argmax(axis=1), y)
        assert_allclose(probabilities.sum(axis=1), 1)

    @pytest.mark.parametrize("C", [1e-6, 1e6])
    def test_are_the_prior_for_equal_rows(self, C):
        X, y = np.ones((40, 2)), np.arange(40) % 4 == 0
        probabilities = SVC(C=C, probability=True).fit(X, y).predict_proba(X)
        assert_allclose(probabilities[:, 1], 0.25, atol=0.02)

    def test_require_probability_true(self):
        model = SVC().fit(*generate_data())
        assert not hasattr(model, "predict_proba")
        assert model.probA_.size == 0
        with pytest.raises(NotFittedError, match="probability=True"):
            model.set_params(probability=True).predict_proba(generate_data()[0])


class TestHardMargin:
    @pytest.mark.parametrize("unit", [1e-4, 1, 1e6])
    def test_maximises_the_margin(self, unit):
        X = unit * np.array([[0, 0], [1, 0], [3, 0], [4, 1]])
        model = SVC(kernel="linear", C=np.inf, tol=TIGHT_TOL).fit(X, [0, 0, 1, 1])
        assert_allclose(model.coef_ * unit, [[1, 0]], atol=1e-8)
        assert_allclose(model.intercept_, [-2])

    def test_separates_with_a_kernel(self):
        X, y = make_moons(100, noise=0.25, random_state=0)
        margins = (2 * y - 1) * SVC(C=np.inf, gamma=5).fit(X, y).decision_function(X)
        assert margins.min() == pytest.approx(1, abs=1e-3)

    def test_one_misplaced_row_among_many_is_found(self):
        X, y = make_blobs(3000, centers=[[0, 0], [20, 0]], random_state=0)
        assert SVC(kernel="linear", C=np.inf).fit(X, y).score(X, y) == 1
        with pytest.raises(ValueError, match=r"no hyperplane.*finite C"):
            SVC(kernel="linear", C=np.inf).fit(np.r_[X, [[0, 0]]], np.r_[y, 1])

    @pytest.mark.parametrize("kernel", ["rbf", "poly", "sigmoid", lambda a, b: a @ b.T])
    def test_overlapping_classes_are_an_error(self, kernel):
        X, y = make_moons(60, noise=0.4, random_state=0)
        if kernel == "rbf":
            X, y = np.r_[X, X[:1]], np.r_[y, 1 - y[0]]
        with pytest.raises(ValueError, match="finite C"):
            SVC(kernel=kernel, C=np.inf).fit(X, y)


def test_max_iter_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = SVC(max_iter=5).fit(*generate_data())
    assert model.fit_status_ == 1
    assert_array_equal(model.n_iter_, [5, 5, 5])


def test_an_unscaled_polynomial_kernel_stalls_with_a_warning():
    with pytest.warns(ConvergenceWarning, match="Scale"):
        model = SVC(kernel="poly", gamma=1).fit([[1, 99999], [2, 99999], [3, 99999]], [0, 1, 0])
    assert list(model.status_) == ["stalled"]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"C": 0}, "C is 0"),
        ({"C": np.nan}, "C is NaN"),
        ({"C": 1e300}, "overflows"),
        ({"gamma": -1.0}, "gamma"),
        ({"gamma": "tune"}, "does not tune"),
        ({"kernel": "cubic"}, "kernel"),
        ({"kernel": "precomputed"}, "square"),
        ({"kernel": lambda a, b: np.ones((2, 2))}, "kernel"),
        ({"kernel": "poly", "degree": 500, "gamma": 10}, "overflows"),
        ({"degree": -1}, "degree"),
        ({"tol": 0}, "tol"),
        ({"cache_size": 0}, "cache_size"),
        ({"max_iter": -2}, "max_iter"),
        ({"multiclass": "all"}, "multiclass"),
        ({"decision_function_shape": "all"}, "decision_function_shape"),
        ({"decision_function_shape": "ovo", "break_ties": True}, "break_ties"),
        ({"decision_function_shape": "ovo", "multiclass": "ovr"}, "decision_function_shape"),
    ],
)
def test_bad_parameters_are_named(params, message):
    X, y = generate_data()
    with pytest.raises(ValueError, match=message):
        SVC(**params).fit(X, y).predict(X)


def test_summary_counts_the_support_vectors():
    X, y = generate_data()
    model = SVC(C=2.5).fit(X, np.array(["ant", "bee", "cat"])[y])
    text = str(model.summary())
    assert all(word in text for word in ("2.5", "bee", str(model.n_support_[1]), "onverged"))


def test_coef_needs_a_linear_kernel():
    with pytest.raises(AttributeError, match="linear"):
        _ = SVC().fit(*generate_data()).coef_


def test_decision_regions_mark_the_support_vectors():
    X, y = make_moons(60, noise=0.2, random_state=0)
    model = SVC().fit(X, y)
    ax = plot.decision_regions(model, X, y, resolution=20, ax=Figure().subplots())
    rings = X[model.support_]
    assert any(np.array_equal(drawn.get_offsets(), rings) for drawn in ax.collections)


def test_a_far_row_of_weight_zero_changes_nothing():
    X, y = generate_data()
    with_outlier = SVC().fit(np.r_[X, X[:1] + 1e5], [*y, 0], [1] * len(y) + [0])
    assert_array_equal(with_outlier.decision_function(X), SVC().fit(X, y).decision_function(X))


@pytest.mark.parametrize("jitter", [0, 0.01, 0.15])
def test_repeated_rows_are_calibrated_as_in_scikit_learn(jitter):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(150, 12)).repeat(4, axis=0), (np.arange(150) % 2).repeat(4)
    X_train = X + jitter * rng.normal(size=X.shape)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    reference = CalibratedClassifierCV(svm.SVC(C=10), cv=folds, ensemble=False).fit(X_train, y)
    model = SVC(C=10, probability=True).fit(X_train, y)
    for X_test, y_test in (X, y), (rng.normal(size=(500, 12)), np.arange(500) % 2):
        actual, expected = (log_loss(y_test, m.predict_proba(X_test)) for m in (model, reference))
        assert actual < 1.1 * expected + 0.01


def test_sparse_attributes_are_laid_out_as_in_scikit_learn():
    model = SVC(kernel="linear").fit(sparse.csr_array(generate_data()[0]), generate_data()[1])
    assert model.dual_coef_.nnz == 2 * len(model.support_) > model.dual_coef_.count_nonzero()
    assert sparse.isspmatrix(model.coef_) and not model.coef_.data.flags.writeable
    if "sparse_interface" in get_config():
        with config_context(sparse_interface="sparray"):
            for matrix in (model.coef_, model.dual_coef_, model.support_vectors_):
                assert isinstance(matrix, sparse.csr_array)


@pytest.mark.parametrize(
    ("weights", "message"),
    [([0, 0, -1], "all samples have zero or negative"), ([1, 1, 0], "belong to the same class")],
)
def test_degenerate_weights_raise_the_errors_of_scikit_learn(weights, message):
    with pytest.raises(ValueError, match=message):
        SVC().fit([[0], [1], [2]], [0, 0, 1], weights)


@pytest.mark.parametrize("column_count", [8, 200])
def test_a_linear_fit_on_many_rows_agrees_with_scikit_learn(column_count):
    """Narrow rows start from the primal, and wide sparse ones use coordinate descent sweeps."""
    rng = np.random.default_rng(0)
    X = sparse.random_array((4500, column_count), density=5 / column_count, format="csr", rng=rng)
    y = X @ rng.normal(size=column_count) + rng.normal(size=4500) > 0.3
    actual, expected = (
        factory(kernel="linear", C=0.3, tol=1e-6).fit(X, y) for factory in (SVC, svm.SVC)
    )
    np.testing.assert_allclose(
        actual.decision_function(X), expected.decision_function(X), atol=1e-3
    )


@pytest.mark.parametrize("params", [{}, {"multiclass": "ovr"}, {"scale": True}], ids=str)
def test_a_wide_sparse_linear_model_keeps_its_dual_form(params, tmp_path):
    X = sparse.random_array((120, 4000), density=0.003, format="csr", rng=0)
    model = SVC(kernel="linear", tol=TIGHT_TOL, **params).fit(X, np.arange(120) % 12)
    model.save(path := tmp_path / "model.safetensors")
    assert path.stat().st_size < 8 * np.prod(model.coef_.shape) / 2
    model = load(path).set_params(decision_function_shape=model.multiclass)
    expected = to_dense(X @ model.coef_.T) + model.intercept_
    assert_allclose(model.decision_function(X), expected, atol=1e-8)
    assert_allclose(run_graph(model.to_onnx(dtype=np.float64), X)[1], expected, atol=1e-8)


@pytest.mark.parametrize(
    ("column_count", "class_count", "max_ratio"), [(5000, 25, 2), (2**18, 2, 3)]
)
def test_a_sparse_linear_pickle_is_near_scikit_learns_size(column_count, class_count, max_ratio):
    """With two classes, the weights and the column means add to the support vectors."""
    X = sparse.random(500, column_count, 30 / column_count, "csr", rng=np.random.default_rng(0))
    y = np.arange(500) % class_count
    actual, expected = (cls(kernel="linear").fit(X, y) for cls in (SVC, svm.SVC))
    assert len(pickle.dumps(actual)) < max_ratio * len(pickle.dumps(expected))
    restored = pickle.loads(pickle.dumps(actual))
    assert_array_equal(restored.decision_function(X), actual.decision_function(X))
