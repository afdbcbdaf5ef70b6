"""NuSVC, SVR, NuSVR and OneClassSVM, against scikit-learn and against their definitions."""

import inspect
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.datasets import load_diabetes, load_wine, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import parametrize_with_checks

import probsvm
from onnx_checks import assert_matches, run_graph
from probsvm import SVC, SVR, NuSVC, NuSVR, OneClassSVM

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

ESTIMATOR_TYPES = [NuSVC, SVR, NuSVR, OneClassSVM]
parametrize_types = pytest.mark.parametrize("estimator_type", ESTIMATOR_TYPES)
parametrize_regressors = pytest.mark.parametrize("estimator_type", [SVR, NuSVR])


def load_data(estimator_type):
    if estimator_type in (SVR, NuSVR):
        X, y = load_diabetes(return_X_y=True)
        return scale(X[:200]), scale(y[:200])
    X, y = load_wine(return_X_y=True)
    return scale(X), y


def compute_values(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def to_dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def assert_parity(estimator_type, X, y, sample_weight=None, **params):
    """scikit-learn stores its kernel in single precision, which limits the agreement."""
    actual, expected = (
        cls(tol=1e-8, **params).fit(X, y, sample_weight=sample_weight)
        for cls in (estimator_type, getattr(svm, estimator_type.__name__))
    )
    assert_allclose(compute_values(actual, X), compute_values(expected, X), rtol=1e-4, atol=2e-4)
    names = ["support_", "support_vectors_", "dual_coef_", "intercept_"]
    # Without classes, scikit-learn's `n_support_` of a sparse fit is the column count.
    counts = expected.n_support_ if estimator_type is NuSVC else [len(expected.support_)]
    assert_array_equal(actual.n_support_, counts)
    for name in names + [name for name in ("coef_", "offset_") if hasattr(expected, name)]:
        value, expected_value = getattr(actual, name), getattr(expected, name)
        assert sparse.issparse(value) == sparse.issparse(expected_value)
        assert_allclose(
            to_dense(value), to_dense(expected_value), 1e-4, 1e-3, err_msg=name, strict=True
        )
    assert (actual.shape_fit_, actual.fit_status_) == (expected.shape_fit_, expected.fit_status_)
    assert np.shape(actual.n_iter_) == np.shape(expected.n_iter_)
    assert hasattr(actual, "classes_") == hasattr(expected, "classes_")


def get_expected_failures(estimator):
    reason = 'As in scikit-learn, gamma="scale" and Platt scaling ignore sample weights.'
    failures = {f"check_sample_weight_equivalence_on_{x}_data": reason for x in ("dense", "sparse")}
    if isinstance(estimator, NuSVC):
        reason = "Class weights this uneven make nu=0.5 infeasible; scikit-learn fails it too."
        failures["check_class_weight_classifiers"] = reason
    return failures


@parametrize_with_checks(
    [estimator_type() for estimator_type in ESTIMATOR_TYPES],
    expected_failed_checks=get_expected_failures,
)
def test_estimator_contract(estimator, check):
    # Some checks use random labels, on which NuSVC has no margin.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        check(estimator)


@parametrize_types
def test_takes_the_parameters_and_defaults_of_scikit_learn(estimator_type):
    actual = inspect.signature(estimator_type).parameters
    for name, expected in inspect.signature(
        getattr(svm, estimator_type.__name__)
    ).parameters.items():
        assert actual[name].default == (False if name == "probability" else expected.default)


@parametrize_types
@pytest.mark.parametrize(
    "params",
    [{}, {"kernel": "linear"}, {"kernel": "poly", "degree": 2, "coef0": 1}, {"gamma": 0.3}],
    ids=str,
)
def test_agrees_with_scikit_learn(estimator_type, params):
    X, y = load_data(estimator_type)
    weights = np.random.default_rng(0).uniform(0.2, 3, len(y))
    assert_parity(estimator_type, X + 0.5, y, **params)
    other_setting = {"epsilon": 0.4, "C": 2} if estimator_type is SVR else {"nu": 0.213}
    assert_parity(estimator_type, X + 0.5, y, weights, **params, **other_setting)


@parametrize_types
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_agrees_with_scikit_learn_on_sparse_rows(estimator_type, kernel):
    X = sparse.random(90, 300, 0.04, "csr", random_state=0)
    assert_parity(estimator_type, X, np.arange(90) % 3, kernel=kernel)


@parametrize_types
def test_agrees_with_scikit_learn_on_custom_kernels(estimator_type):
    X, y = load_data(estimator_type)
    assert_parity(estimator_type, X, y, kernel=laplacian_kernel)
    assert_parity(estimator_type, laplacian_kernel(X), y, kernel="precomputed")


@parametrize_types
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_the_default_tolerance_holds_over_many_working_sets(estimator_type, kernel):
    X, labels = make_classification(1300, 6, random_state=0)
    y = np.sin(X[:, 0]) + X[:, 1] + labels if estimator_type in (SVR, NuSVR) else labels
    actual, exact = (estimator_type(kernel=kernel, tol=t).fit(X + 1, y) for t in (1e-3, 1e-8))
    assert_allclose(compute_values(actual, X + 1), compute_values(exact, X + 1), atol=1e-2)


@parametrize_types
def test_weights_drop_and_repeat_rows(estimator_type):
    X, y = load_data(estimator_type)
    counts, model = np.arange(len(y)) % 3, estimator_type(gamma=0.1, tol=1e-9)
    expected = compute_values(model.fit(X.repeat(counts, axis=0), y.repeat(counts)), X)
    assert_allclose(compute_values(model.fit(X, y, counts), X), expected, atol=1e-6)
    assert_array_equal(model.support_vectors_, X[model.support_])


@parametrize_types
def test_the_model_does_not_depend_on_threads_or_memory(estimator_type):
    X, y = make_classification(1200, 120, random_state=0)
    resources = ({"n_jobs": 1}, {"n_jobs": 2, "cache_size": 1}, {"memory_limit": 10**6})
    first, *others = (estimator_type(**options).fit(X, y) for options in resources)
    for model in others:
        assert_array_equal(model.dual_coef_, first.dual_coef_)


@parametrize_types
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_files_and_pickles_restore_the_model(estimator_type, container, tmp_path):
    X, y = load_data(estimator_type)
    model = estimator_type(scale=True, tol=1e-4).fit(X := container(X), y)
    model.save(tmp_path / "model.safetensors")
    for copy in (probsvm.load(tmp_path / "model.safetensors"), pickle.loads(pickle.dumps(model))):
        assert type(copy) is estimator_type and copy.get_params() == model.get_params()
        assert vars(copy).keys() == vars(model).keys()
        assert_array_equal(compute_values(copy, X), compute_values(model, X))
        assert copy.summary() == model.summary()
    assert f"{len(model.support_)}" in model.summary() and "converged" in model.summary()


@parametrize_types
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_onnx_gives_the_same_outputs(estimator_type, kernel):
    X, y = load_data(estimator_type)
    model, X_new = estimator_type(kernel=kernel).fit(X + 1, y), X + 1.25
    if estimator_type is NuSVC:
        assert_matches(model, X_new)
        assert_matches(model.set_params(probability=True).fit(X + 1, y), X_new)
        return
    *labels, values = run_graph(model.to_onnx(), X_new)
    assert_allclose(values, compute_values(model, X_new)[:, None], rtol=1e-4, atol=1e-3)
    assert_array_equal(labels, [model.predict(X_new)] if estimator_type is OneClassSVM else [])


@parametrize_types
def test_a_table_is_one_hot_encoded(estimator_type):
    X, y = load_data(estimator_type)
    columns = {"size": X[:, 0], "colour": np.where(X[:, 1] > 0, "red", "blue")}
    model = estimator_type().fit(columns, y)
    encoded = model.encode(columns)
    expected = compute_values(estimator_type().fit(encoded, y), encoded)
    assert_allclose(compute_values(model, columns), expected)


@pytest.mark.parametrize("estimator_type", [NuSVR, OneClassSVM, NuSVC])
@pytest.mark.parametrize("nu", [0.05, 0.4, 1.0])
def test_nu_bounds_the_fraction_of_support_vectors(estimator_type, nu):
    X = np.random.default_rng(0).normal(size=(400, 8))
    y = X[:, 0] > np.median(X[:, 0])
    magnitudes = np.abs(estimator_type(nu=nu).fit(X, y).dual_coef_[0])
    at_bound = magnitudes >= (magnitudes.max() if estimator_type is NuSVC else 1)
    assert at_bound.sum() <= nu * len(y) <= len(magnitudes)


@parametrize_types
def test_max_iter_warns(estimator_type):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = estimator_type(max_iter=1).fit(*load_data(estimator_type))
    assert model.fit_status_ == 1 and np.all(model.n_iter_ == 1)


@parametrize_types
@pytest.mark.parametrize("value", ["nonsense", -7.5, np.nan, -np.inf, None], ids=str)
def test_bad_hyperparameters_are_named(estimator_type, value):
    for name in estimator_type().get_params().keys() & {"C", "nu", "epsilon", "tol"}:
        with pytest.raises(ValueError, match=rf"(?<![A-Za-z]){name}\b"):
            estimator_type(**{name: value}).fit(*load_data(estimator_type))


class TestNuSVC:
    def test_is_an_svc_with_c_at_its_largest_coefficient(self):
        X, y = make_classification(200, random_state=0)
        model = NuSVC(tol=1e-9).fit(X, y)
        expected = SVC(C=np.abs(model.dual_coef_).max(), tol=1e-9).fit(X, y).decision_function(X)
        assert_allclose(model.decision_function(X), expected, atol=1e-6)

    @pytest.mark.parametrize(("multiclass", "max_nu"), [("ovo", 0.4), ("ovr", 0.25)])
    def test_an_infeasible_nu_is_an_error_with_the_limit(self, multiclass, max_nu):
        X, y = load_data(NuSVC)[0][:80], np.repeat([0, 1, 2], [10, 30, 40])
        with pytest.raises(ValueError, match=f"specified nu is infeasible.*at most {max_nu};"):
            NuSVC(nu=max_nu + 0.01, multiclass=multiclass).fit(X, y)
        model = NuSVC(nu=max_nu, multiclass=multiclass, probability=True).fit(X, y)
        assert np.isfinite(model.predict_log_proba(X)).all()

    def test_class_weights_multiply_the_sample_weights(self):
        X, y = make_classification(200, weights=[0.9], random_state=0)
        model = NuSVC(class_weight="balanced").fit(X, y)
        expected = NuSVC().fit(X, y, model.class_weight_[y]).decision_function(X)
        assert_allclose(model.decision_function(X), expected, atol=1e-2)

    def test_the_unit_of_the_weights_does_not_matter(self):
        X, y = load_data(NuSVC)
        tiny, unit = (NuSVC().fit(X, y, weight).decision_function(X) for weight in (1e-9, 1))
        assert_allclose(tiny, unit, atol=1e-2)

    def test_overlapping_classes_without_a_margin_warn(self):
        X, y = np.random.default_rng(0).normal(size=(100, 2)), np.arange(100) % 2
        with pytest.warns(ConvergenceWarning, match="raise nu"):
            model = NuSVC(nu=0.2, kernel="linear").fit(X, y)
        assert np.isfinite(model.decision_function(X)).all()

    @pytest.mark.filterwarnings("ignore::FutureWarning")
    @pytest.mark.parametrize("class_count", [2, 4])
    def test_probabilities_are_as_good_as_scikit_learns(self, class_count):
        X, y = make_classification(1500, 8, n_informative=6, n_classes=class_count, random_state=0)
        actual, expected = (
            log_loss(y[400:], model.fit(X[:400], y[:400]).predict_proba(X[400:]))
            for model in (NuSVC(probability=True), svm.NuSVC(probability=True, random_state=0))
        )
        assert actual < 1.03 * expected


class TestRegression:
    @parametrize_regressors
    @pytest.mark.parametrize(("shift", "unit"), [(1e9, 1), (0, 1e7), (0, 1e-6)])
    def test_is_equivariant_to_the_targets_unit_and_origin(self, estimator_type, shift, unit):
        X, y = load_data(estimator_type)
        expected = estimator_type(tol=1e-6).fit(X, y).predict(X)
        model = estimator_type(C=unit, tol=1e-6 * unit)
        model.set_params(**{"epsilon": 0.1 * unit} if estimator_type is SVR else {})
        assert_allclose(
            (model.fit(X, y * unit + shift).predict(X) - shift) / unit, expected, atol=1e-4
        )

    @parametrize_regressors
    @pytest.mark.parametrize("value", [np.nan, np.inf, -1e300, "text"])
    def test_an_invalid_target_is_an_error(self, estimator_type, value):
        with pytest.raises(ValueError, match=r"^y must"):
            estimator_type().fit([[0], [1], [2]], [0, value, 1])

    @parametrize_regressors
    @pytest.mark.parametrize("row_count", [1, 30])
    def test_a_constant_target_is_predicted(self, estimator_type, row_count):
        X = load_data(estimator_type)[0]
        assert_allclose(
            estimator_type().fit(X[:row_count], [7] * row_count).predict(X), 7, atol=2e-3
        )

    @pytest.mark.parametrize("kernel", ["linear", "rbf"])
    @pytest.mark.parametrize("epsilon", [10, 1e300])
    def test_a_tube_around_all_rows_has_no_support_vectors(self, kernel, epsilon):
        X, y = load_data(SVR)
        model = pickle.loads(pickle.dumps(SVR(kernel=kernel, epsilon=epsilon).fit(X, y)))
        assert model.support_vectors_.shape == (0, X.shape[1])
        assert_allclose(model.predict(X), (y.min() + y.max()) / 2, atol=1e-6)

    def test_an_infinite_c_keeps_every_row_inside_the_tube(self):
        X, y = load_data(SVR)
        assert np.abs(SVR(C=np.inf, gamma=1).fit(X, y).predict(X) - y).max() < 0.1 + 2e-3
        with pytest.raises(ValueError, match="use a finite C"):
            SVR(C=np.inf).fit([[0], [0], [1]], [0, 1, 0])
        with pytest.raises(ValueError, match="C is inf"):
            NuSVR(C=np.inf).fit(X, y)

    def test_nu_svr_interpolates_when_the_tube_closes(self):
        X, y = load_data(NuSVR)
        assert_allclose(NuSVR(C=100, gamma=1).fit(X, y).predict(X), y, atol=2e-3)


def test_one_class_outputs_are_consistent_and_find_outliers():
    X = np.random.default_rng(0).normal(size=(300, 3))
    model, X_new = OneClassSVM(nu=0.1, gamma=0.1).fit(X), np.r_[X / 10, X / 10 + 5]
    assert_array_equal(model.predict(X_new), np.repeat([1, -1], 300))
    assert_allclose(model.score_samples(X_new) - model.offset_, model.decision_function(X_new))
    assert np.mean(model.fit_predict(X) == -1) == pytest.approx(0.1, abs=0.02)
