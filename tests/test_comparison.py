import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.model_selection import GridSearchCV
from sklearn.utils import estimator_checks

from probsvm import ComparisonSVM, plot

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

COLUMN_SCALES = np.array([1.0, 50.0])


def compute_linear_rank(X):
    return X / COLUMN_SCALES @ [1.0, -0.5]


def compute_radial_rank(X):
    return ((X / COLUMN_SCALES) ** 2).sum(axis=-1)


def simulate_pairs(pair_count=150, rank=compute_linear_rank, noise=0.0, threshold=1.0, seed=0):
    rng = np.random.default_rng(seed)
    pairs = rng.normal(size=(pair_count, 2, 2)) * COLUMN_SCALES
    gains = rank(pairs[:, 1]) - rank(pairs[:, 0]) + noise * rng.normal(size=pair_count)
    return pairs, (np.sign(gains) * (np.abs(gains) > threshold)).astype(int)


def compute_rank_correlation(model, pairs):
    items = pairs.reshape(-1, 2)
    return np.corrcoef(model.rank(items), compute_linear_rank(items))[0, 1]


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_is_a_binary_svm_on_differences(kernel):
    pairs, y = simulate_pairs(noise=0.5)
    params = {"gamma": 0.5, "degree": 2, "coef0": 1}
    model = ComparisonSVM(kernel=kernel, C=2, tie_weight=1.5, tol=1e-9, **params).fit(pairs, y)

    items = pairs.reshape(-1, 2)
    scaled = (items - items.mean(axis=0)) / items.std(axis=0, ddof=1)
    gains = np.kron(np.eye(len(y)), [-1, 1])
    examples = np.r_[gains[y >= 0], -gains[y <= 0]]
    unequal = np.r_[y[y >= 0], y[y <= 0]] != 0
    gram = pairwise_kernels(scaled, metric=kernel, filter_params=True, **params)
    binary = svm.SVC(kernel="precomputed", C=2, tol=1e-9, class_weight={False: 1.5})
    bias = binary.fit(examples @ gram @ examples.T, unequal).intercept_[0]
    ranks = -gram @ examples[binary.support_].T @ binary.dual_coef_[0] / bias

    assert_allclose(model.rank(items), ranks, atol=1e-3)
    assert model.margin_ == pytest.approx(-1 / bias, rel=1e-4)
    assert_allclose(model.scale_, items.std(axis=0, ddof=1))
    assert_array_equal(model.support_, np.unique(examples[binary.support_].argmax(axis=1) // 2))
    assert_array_equal(model.support_pairs_, pairs[model.support_])


def test_hard_margin_puts_the_support_pairs_on_the_margin():
    pairs, y = simulate_pairs()
    model = ComparisonSVM(C=np.inf, tol=1e-9).fit(pairs, y)
    gains = (pairs[:, 1] - pairs[:, 0]) @ model.coef_
    distances = np.abs(np.abs(gains) - 1)
    assert_allclose(model.decision_function(pairs), gains, atol=1e-10)
    assert_array_equal(model.predict(pairs), y)
    assert_allclose(distances[model.support_], model.margin_, rtol=1e-6)
    assert distances.min() == pytest.approx(model.margin_, rel=1e-6)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_contradictions_have_no_hard_margin(kernel):
    pairs, y = simulate_pairs(30)
    with pytest.raises(ValueError, match="finite C"):
        ComparisonSVM(kernel=kernel, C=np.inf).fit(np.r_[pairs, pairs], np.r_[y, -y])


def test_grid_search_finds_the_kernel_for_a_curved_rank():
    grid = {"kernel": ["linear", "rbf"], "C": [1, 30]}
    search = GridSearchCV(ComparisonSVM(), grid, cv=3).fit(
        *simulate_pairs(rank=compute_radial_rank)
    )
    assert search.best_params_["kernel"] == "rbf"
    assert search.score(*simulate_pairs(rank=compute_radial_rank, seed=1)) > 0.85
    assert not hasattr(search.best_estimator_, "coef_")


@pytest.mark.parametrize("C", [1e-6, 1e-2, 1, 100])
@pytest.mark.parametrize("ties", [1, 3, 20])
def test_few_ties_never_reverse_the_ranks(C, ties):
    pairs, y = simulate_pairs(200, noise=1.0)
    is_selected = (y != 0) | (np.cumsum(y == 0) <= ties)
    model = ComparisonSVM(C=C).fit(pairs[is_selected], y[is_selected])
    assert model.margin_ > 0
    assert compute_rank_correlation(model, pairs) > 0


def test_outlying_ties_raise_the_tie_weight():
    pairs = np.array([[0, 1]] * 20 + [[0, 0.1], [0, 50]])[..., None]
    y = [1] * 20 + [0, 0]
    model = ComparisonSVM(C=100).fit(pairs, y)
    assert model.margin_ > 0
    assert model.tie_weight_ > 1
    with pytest.raises(ValueError, match="raise tie_weight"):
        ComparisonSVM(C=100, tie_weight=1).fit(pairs, y)


def test_no_ties_is_an_error_whose_remedy_works():
    pairs, y = simulate_pairs(threshold=0)
    with pytest.raises(ValueError, match="item with itself"):
        ComparisonSVM().fit(pairs, y)
    model = ComparisonSVM().fit(np.r_[pairs, np.zeros((1, 2, 2))], np.r_[y, 0])
    assert compute_rank_correlation(model, pairs) > 0.99


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_swapping_the_items_negates_the_prediction(kernel):
    pairs, y = simulate_pairs(noise=0.5)
    model, mirror = (ComparisonSVM(kernel=kernel, tol=1e-9) for _ in range(2))
    gains = model.fit(pairs, y).decision_function(pairs)
    assert_allclose(mirror.fit(pairs[:, ::-1], -y).decision_function(pairs), gains, atol=1e-6)
    assert_array_equal(model.predict(pairs[:, ::-1]), -model.predict(pairs))


def test_weights_drop_and_repeat_pairs():
    pairs, y = simulate_pairs(noise=0.5)
    counts = np.arange(len(y)) % 3
    model = ComparisonSVM(kernel="rbf", tol=1e-9)
    repeated = model.fit(pairs.repeat(counts, axis=0), y.repeat(counts)).decision_function(pairs)
    model.fit(pairs, y, sample_weight=counts)
    assert_allclose(model.decision_function(pairs), repeated, atol=1e-6)
    assert counts[model.support_].all()


def test_the_model_does_not_depend_on_threads():
    pairs, y = simulate_pairs(900, noise=0.5)
    one, two = (ComparisonSVM(kernel="rbf", n_jobs=jobs).fit(pairs, y) for jobs in (1, 2))
    assert_array_equal(one.decision_function(pairs), two.decision_function(pairs))


PAIRS, Y = simulate_pairs(30)


@pytest.mark.parametrize(
    ("params", "pairs", "y", "message"),
    [
        ({}, PAIRS, 0 * Y, "labelled 1 or -1"),
        ({}, PAIRS, 2 * Y, "-1, 0 or 1"),
        ({}, PAIRS, Y / 2, "-1, 0 or 1"),
        ({}, PAIRS, Y.astype(str), "-1, 0 or 1"),
        ({}, PAIRS, Y[1:], "29 entries"),
        ({}, PAIRS[:0], Y[:0], "no pair"),
        ({}, PAIRS[:, 0], Y, "pairs, 2, features"),
        ({}, PAIRS[:, :1], Y, "pairs, 2, features"),
        ({}, PAIRS * [1, np.nan], Y, "NaN in column 1"),
        ({"C": -1}, PAIRS, Y, "C is -1"),
        ({"tie_weight": 0}, PAIRS, Y, "tie_weight"),
        ({"tie_weight": "heavy"}, PAIRS, Y, "tie_weight"),
        ({"kernel": "precomputed"}, PAIRS, Y, "precomputed"),
        ({"kernel": "rbf", "memory_limit": 1000}, PAIRS, Y, "memory_limit"),
    ],
)
def test_bad_input_is_named(params, pairs, y, message):
    with pytest.raises(ValueError, match=message):
        ComparisonSVM(**params).fit(pairs, y)


def test_other_columns_are_refused():
    model = ComparisonSVM().fit(PAIRS, Y)
    for call, argument in ((model.predict, PAIRS[..., :1]), (model.rank, PAIRS[:, 0, :1])):
        with pytest.raises(ValueError, match="1 features"):
            call(argument)


def test_max_iter_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert ComparisonSVM(max_iter=40).fit(*simulate_pairs(noise=0.5)).n_iter_ == 40


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_estimator_cloneable,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
        estimator_checks.check_estimators_unfitted,
    ],
)
def test_estimator_contract(check):
    """The other checks feed it two-dimensional arrays."""
    check("ComparisonSVM", ComparisonSVM())


def test_summary_gives_the_margin():
    model = ComparisonSVM().fit(PAIRS, Y)
    assert f"{model.margin_:.4g}" in str(model.summary())


@pytest.mark.parametrize(("kernel", "label"), [("linear", "Difference"), ("rbf", "Rank")])
def test_plots_in_the_plane_only_if_linear(kernel, label):
    model = ComparisonSVM(kernel=kernel).fit(PAIRS, Y)
    ax = plot.comparison(model, PAIRS, Y, ax=Figure().subplots())
    assert ax.get_xlabel().startswith(label)
    assert len(ax.collections[-1].get_offsets()) == len(model.support_)
