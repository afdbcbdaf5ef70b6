"""Inputs on which a default fit could be overconfident, with known true probabilities."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from probsvm import MulticlassSVM, PVMClassifier


def generate_data(row_count, seed, column_count=4):
    """Rows, labels and true probabilities of a linear, a quadratic and an interaction effect."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, column_count))
    p = softmax(np.c_[1.5 * X[:, 0], X[:, 1] ** 2 - 1, X[:, 0] * X[:, 2]], axis=1)
    return X, (rng.random((row_count, 1)) > p.cumsum(axis=1)[:, :-1]).sum(axis=1), p


X, y, _ = generate_data(600, 0)
X_TEST, _, TRUE_PROBABILITIES = generate_data(3000, 1)


def compute_loss(model, rows=X_TEST, truth=TRUE_PROBABILITIES):
    return -(truth * np.log(model.predict_proba(rows))).sum(axis=1).mean()


@pytest.fixture(scope="module")
def clean_loss():
    return compute_loss(PVMClassifier().fit(X, y))


@pytest.mark.parametrize(("C", "gamma"), [(0.01, 0.2), (1e4, 0.2), (1e3, 30.0)])
def test_a_poor_fixed_c_and_gamma_are_no_worse_than_the_priors(C, gamma):
    priors = TRUE_PROBABILITIES.mean(axis=0)
    assert compute_loss(PVMClassifier(C=C, gamma=gamma).fit(X, y)) < -priors @ np.log(priors) + 0.02


@pytest.mark.parametrize("jitter", [0, 1e-6, 0.01])
def test_uneven_near_copies_add_no_confidence(jitter, clean_loss):
    rng = np.random.default_rng(2)
    source = np.repeat(np.arange(600), rng.integers(1, 6, 600))
    rows = X[source] + jitter * rng.normal(size=(len(source), 4))
    assert compute_loss(PVMClassifier().fit(rows, y[source])) < clean_loss + 0.03


def test_interpolated_rows_do_not_rule_out_their_class():
    rng = np.random.default_rng(3)
    common, rare, new = (rng.normal(size=(rows, 6)) for rows in (600, 40, 500))
    rare[:, 0] += 1
    new[:, 0] += 1
    neighbours = np.linalg.norm(rare[:, None] - rare, axis=2).argsort(axis=1)[:, 1:4]
    first = rng.integers(40, size=560)
    second = neighbours[first, rng.integers(3, size=560)]
    synthetic = rare[first] + rng.random((560, 1)) * (rare[second] - rare[first])
    model = PVMClassifier().fit(np.r_[common, rare, synthetic], np.arange(1200) >= 600)
    assert (model.predict_proba(new)[:, 1] < 0.01).mean() < 0.1


def test_weights_that_undo_sampling_match_correcting_the_odds_afterwards():
    factors = np.array([30.0, 1.0, 1.0])
    truth = TRUE_PROBABILITIES * factors / (TRUE_PROBABILITIES @ factors)[:, None]
    corrected = PVMClassifier().fit(X, y).predict_proba(X_TEST) * factors
    corrected /= corrected.sum(axis=1, keepdims=True)
    weighted = PVMClassifier().fit(X, y, sample_weight=factors[y])
    assert (
        compute_loss(weighted, truth=truth) < 1.03 * -(truth * np.log(corrected)).sum(axis=1).mean()
    )


def test_a_few_rows_of_noise_give_about_the_priors():
    def compute_mean_maximum(rng):
        model = PVMClassifier().fit(rng.normal(size=(24, 30)), np.arange(24) % 3)
        return model.predict_proba(rng.normal(size=(100, 30))).max(axis=1).mean()

    maxima = [compute_mean_maximum(np.random.default_rng(seed)) for seed in range(30)]
    assert np.median(maxima) < 0.4 and max(maxima) < 0.75


def test_far_along_an_irrelevant_column_a_rare_class_stays_rare():
    labels = (y == 0) & (np.arange(600) % 6 == 0)
    far = np.array([[0, 0, 0, 1e6], [0, 0, 0, -50], [-1e3, 0, 0, 0]])
    assert PVMClassifier().fit(X, labels).predict_proba(far)[:, 1].max() < 2 * labels.mean()


def test_a_row_number_does_not_spoil_later_rows(clean_loss):
    model = PVMClassifier().fit(np.c_[X, np.arange(600)], y)
    assert compute_loss(model, np.c_[X_TEST, 5000 + np.arange(3000)]) < clean_loss + 0.02


def test_the_order_of_the_rows_does_not_matter():
    order = np.random.default_rng(0).permutation(600)
    first, second = PVMClassifier().fit(X, y), PVMClassifier().fit(X[order], y[order])
    assert_allclose(first.predict_proba(X_TEST), second.predict_proba(X_TEST), atol=1e-6)


def test_more_rows_do_not_hurt_across_the_limit_of_the_exact_kernel():
    losses = [
        compute_loss(PVMClassifier().fit(*generate_data(rows, 0)[:2]))
        for rows in (3000, 12_000, 45_000)
    ]
    assert losses == sorted(losses, reverse=True)


@pytest.mark.parametrize(
    "model",
    [
        PVMClassifier(C=1, lam=0.01),
        PVMClassifier(C=1, search={"C": [1, 2]}),
        PVMClassifier(decoder="lp", smoothing={"temperature": 2}),
        MulticlassSVM(kernel="linear", search={"gamma": [1]}),
    ],
    ids=repr,
)
def test_arguments_that_conflict_are_an_error(model):
    with pytest.raises(ValueError, match=r"give one|pass only one|leave them out"):
        model.fit(X, y)


def test_three_useful_columns_are_found_among_hundreds():
    (rows, labels, _), (new, _, truth) = generate_data(1500, 0, 300), generate_data(1500, 1, 300)
    reference_loss = compute_loss(PVMClassifier().fit(rows[:, :3], labels), new[:, :3], truth)
    assert compute_loss(PVMClassifier().fit(rows, labels), new, truth) < reference_loss + 0.05


def test_many_rows_reveal_many_levels_and_the_calendar():
    def generate_table(rows, seed):
        rng = np.random.default_rng(seed)
        shop, hours = rng.integers(300, size=rows), rng.integers(24 * 700, size=rows)
        time = pd.Timestamp("2021") + pd.to_timedelta(hours, "h")
        odds = np.random.default_rng(9).normal(size=300)[shop] + 1.5 * (time.day_of_week == 6)
        odds += np.cos(2 * np.pi * time.hour.to_numpy() / 24)
        p = softmax(np.c_[np.zeros(rows), odds], axis=1)
        frame = pd.DataFrame({"shop": [f"shop {number}" for number in shop], "time": time})
        return frame, rng.random(rows) < p[:, 1], p

    new, _, truth = generate_table(5000, 1)
    best = -(truth * np.log(truth)).sum(axis=1).mean()
    assert (
        compute_loss(PVMClassifier().fit(*generate_table(30_000, 0)[:2]), new, truth) < best + 0.01
    )
