"""Intervals for the true probabilities."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from probsvm import PVMClassifier
from simulated_models import SIMULATIONS, fit_simulation, reconstruct_probabilities, simulate


@pytest.mark.parametrize("level", [0, 1, 90, -0.5, np.nan, "0.9", None])
def test_invalid_level_raises(level):
    with pytest.raises(ValueError, match="level"):
        fit_simulation("three_linear").predict_interval(np.zeros((1, 5)), level=level)


def measure_intervals(name, row_count, fit_count):
    """The coverage and the mean width of 90% intervals, over `fit_count` training samples."""
    X, _, truth = simulate(name, 1000, seed=100)
    samples = (simulate(name, row_count, seed)[:2] for seed in range(fit_count))
    bounds = [PVMClassifier().fit(*sample).predict_interval(X) for sample in samples]
    low, high = np.moveaxis(bounds, -1, 0)
    return ((low <= truth) & (truth <= high)).mean(), (high - low).mean()


@pytest.mark.parametrize("name", ["linear", "products", "table", "four_bumps"])
def test_intervals_cover_and_shrink_on_simulations_that_chose_the_constants(name):
    coverages, widths = np.transpose([measure_intervals(name, size, 8) for size in (300, 2000)])
    assert ((coverages >= 0.85) & (coverages <= 0.97)).all(), coverages
    assert widths[1] < 0.75 * widths[0]


@pytest.mark.parametrize(("row_count", "fit_count"), [(300, 4), (2000, 2)])
def test_intervals_cover_on_average_over_held_back_simulations(row_count, fit_count):
    """The nominal level is an average over problems; a single problem can fall below it."""
    names = [simulation.__name__ for simulation in SIMULATIONS["HELD_BACK"]]
    coverages = {name: measure_intervals(name, row_count, fit_count)[0] for name in names}
    assert 0.85 <= np.mean(list(coverages.values())) <= 0.97, coverages
    assert min(coverages.values()) > 0.7, coverages


def test_intervals_are_nested_around_the_prediction():
    model, X = fit_simulation("four_bumps"), simulate("four_bumps", 200, seed=1)[0]
    inner, outer = (model.predict_interval(X, level=level) for level in (0.5, 0.99))
    steps = [outer[..., 0], inner[..., 0], model.predict_proba(X), inner[..., 1], outer[..., 1]]
    assert (np.diff([0 * steps[0], *steps, 0 * steps[0] + 1], axis=0) > 0).all()


def test_intervals_are_wider_in_sparse_regions():
    def log_odds_width(model, row):
        low, high = model.predict_interval(row)[0, 1]
        return np.log(high / (1 - high)) - np.log(low / (1 - low))

    typical_row = {"income": 1.0, "age": 45, "plan": "basic", "region": "region a", "noise": 0.0}
    model = fit_simulation("table")
    for change in ({"region": "region q"}, {"region": "abroad"}, {"age": 130}):
        assert log_odds_width(model, typical_row | change) > 1.2 * log_odds_width(
            model, typical_row
        )
    plain = PVMClassifier(C=1, gamma=0.5).fit(*simulate("ring", 1000)[:2])
    assert log_odds_width(plain, [[3.0, 3.0]]) > 2 * log_odds_width(plain, [[0.0, 0.5]])


@pytest.mark.parametrize("X", [[[1.0], [-1.0]], [[1.0, 2.0], [1.0, 2.0]]])
def test_two_rows_give_wide_intervals(X):
    model = PVMClassifier().fit(X, [0, 1])
    assert (np.diff(model.predict_interval(X)) > 0.5).all()
    assert_allclose(reconstruct_probabilities(model.explain(X)), model.predict_proba(X))


def test_forced_compression_widens_the_intervals():
    (X, y, _), (new, _, truth) = simulate("ring", 1500), simulate("ring", 1000, seed=1)
    bounds = PVMClassifier(C=1, gamma=2, compress=8).fit(X, y).predict_interval(new)
    assert ((bounds[..., 0] <= truth) & (truth <= bounds[..., 1])).mean() > 0.85
