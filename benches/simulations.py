"""Data whose true probabilities are known.

Each simulation takes a generator and a number of rows, and returns `X` and the classes' logits.
`CHOOSING` were used to choose the constants of `predict_interval`, and `HELD_BACK` were not.
"""

import numpy as np
import pandas as pd
from scipy.special import softmax
from scipy.stats import multivariate_normal


def to_binary_logits(log_odds):
    return np.column_stack([np.zeros(len(log_odds)), log_odds])


def linear(rng, row_count):
    X = rng.normal(size=(row_count, 8))
    return X, to_binary_logits(X @ [1.0, -0.8, 0.6, 0.4, -0.2, 0, 0, 0])


def curves(rng, row_count):
    X = rng.uniform(-2, 2, size=(row_count, 6))
    return X, to_binary_logits(
        np.sin(2 * X[:, 0]) + 0.6 * X[:, 1] ** 2 - np.abs(X[:, 2]) + 0.4 * X[:, 3]
    )


def products(rng, row_count):
    X = rng.normal(size=(row_count, 5))
    return X, to_binary_logits(1.2 * X[:, 0] * X[:, 1] + np.sin(X[:, 2] + X[:, 3]) + 0.3 * X[:, 4])


def ring(rng, row_count):
    X = rng.normal(size=(row_count, 2))
    return X, to_binary_logits(2 * np.cos(2.5 * np.hypot(X[:, 0] - 0.3, X[:, 1])))


def rare(rng, row_count):
    X = rng.normal(size=(row_count, 6))
    return X, to_binary_logits(-3 + X[:, 0] + 0.7 * np.tanh(2 * X[:, 1]) + 0.4 * X[:, 2] * X[:, 0])


def table(rng, row_count):
    income, age = rng.lognormal(size=row_count), rng.uniform(18, 80, row_count)
    plan, region = (
        rng.choice(3, row_count, p=[0.6, 0.3, 0.1]),
        np.minimum(rng.geometric(0.15, row_count), 20),
    )
    is_missing = rng.random(row_count) < 0.15
    log_odds = np.where(is_missing, 0.5, -0.8 * np.log(income)) + ((age - 45) / 25) ** 2 - 1
    log_odds += 0.5 * plan + 0.5 * np.sin(7.0 * region)
    columns = {
        "income": np.where(is_missing, np.nan, income),
        "age": age,
        "plan": np.array(["basic", "plus", "gold"])[plan],
        "region": [f"region {chr(96 + code)}" for code in region],
        "noise": rng.normal(size=row_count),
    }
    return pd.DataFrame(columns), to_binary_logits(log_odds)


def three_linear(rng, row_count):
    X = rng.normal(size=(row_count, 5))
    return X, X[:, :3] @ np.array([[1.0, -1, 0], [0.5, 0.5, -1], [0, 0.4, -0.4]])


def four_bumps(rng, row_count):
    X = rng.normal(size=(row_count, 4))
    centres = np.array([[1, 1, 0], [-1, 1, 0.5], [0, -1, 1], [0, 0, -1]])
    return X, 3.5 * np.exp(-((X[:, None, :3] - centres) ** 2).sum(axis=2) / 2.5)


def network(rng, row_count, columns=10, classes=2, seed=1):
    parameter_rng = np.random.default_rng(seed)
    first, second = parameter_rng.normal(size=(columns, 8)), parameter_rng.normal(size=(8, classes))
    X = rng.normal(size=(row_count, columns))
    return X, 0.7 * np.tanh(1.5 * X @ first / columns**0.5 + parameter_rng.normal(size=8)) @ second


def five_network(rng, row_count):
    return network(rng, row_count, 6, 5, seed=2)


def correlated(rng, row_count):
    X = 0.8 * rng.normal(size=(row_count, 1)) + 0.6 * rng.normal(size=(row_count, 20))
    return X, to_binary_logits(X[:, :10] @ np.linspace(-0.6, 0.9, 10))


def steps(rng, row_count):
    X = rng.uniform(size=(row_count, 5))
    high = X > [0.5, 0.3, 0.7, 0.5, 0.5]
    return X, to_binary_logits(1.5 * high[:, 0] - 2.0 * (high[:, 1] & high[:, 2]) + X[:, 3] - 0.8)


def friedman(rng, row_count):
    X = rng.uniform(size=(row_count, 10))
    signal = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2
    return X, to_binary_logits((signal + 10 * X[:, 3] + 5 * X[:, 4] - 14.4) / 3)


def waves(rng, row_count):
    X = rng.uniform(-2, 2, size=(row_count, 3))
    return X, to_binary_logits(2 * np.sin(1.5 * X[:, 0] + X[:, 1]) * np.cos(X[:, 2]))


def skewed(rng, row_count):
    X = rng.exponential(size=(row_count, 7))
    return X, to_binary_logits(
        np.log1p(3 * X[:, 0]) - np.sqrt(X[:, 1] * X[:, 2]) + 0.3 * X[:, 3] - 1.5
    )


def three_curves(rng, row_count):
    X = rng.uniform(-2, 2, size=(row_count, 6))
    logits = [np.sin(1.5 * X[:, 0]) + 0.5 * X[:, 1], X[:, 2] ** 2 / 2 - 1, np.tanh(X[:, 3]) - 1]
    return X, np.column_stack(logits)


def six_gaussians(rng, row_count):
    parameter_rng = np.random.default_rng(3)
    means, widths = (
        0.8 * parameter_rng.normal(size=(6, 4)),
        parameter_rng.uniform(0.8, 1.4, size=(6, 4)),
    )
    components = rng.integers(6, size=row_count)
    X = means[components] + widths[components] * rng.normal(size=(row_count, 4))
    return X, -(((X[:, None] - means) / widths) ** 2 / 2 + np.log(widths)).sum(axis=2)


def three_network(rng, row_count):
    return network(rng, row_count, 15, 3, seed=4)


def shops(rng, row_count):
    shop, kind = np.minimum(rng.geometric(0.06, row_count), 40), rng.integers(4, size=row_count)
    spend, visits = rng.gamma(2, 30, row_count), rng.poisson(3, row_count)
    log_odds = 0.6 * np.cos(11.0 * shop) + (kind - 1.5) * np.log(spend / 50) / 2 - 0.2 * visits
    columns = {
        "shop": [f"shop {chr(97 + code // 26)}{chr(97 + code % 26)}" for code in shop],
        "kind": np.array(["food", "tools", "toys", "books"])[kind],
        "spend": spend,
        "visits": np.where(rng.random(row_count) < 0.05 * (visits == 0), np.nan, visits),
    }
    return pd.DataFrame(columns), to_binary_logits(log_odds)


def four_linear(rng, row_count):
    X = rng.uniform(-2, 2, size=(row_count, 12))
    return X, X @ np.random.default_rng(5).normal(0, 0.3, size=(12, 4))


def wide(rng, row_count):
    X = rng.normal(size=(row_count, 60))
    return X, to_binary_logits(X @ np.random.default_rng(6).normal(0, 0.2, size=60))


def draw_gaussian_mixture(rng, row_count, means, covariances, priors):
    components = rng.choice(len(means), row_count, p=priors)
    noise = rng.normal(size=(row_count, means.shape[1], 1))
    X = means[components] + (np.linalg.cholesky(covariances)[components] @ noise)[..., 0]
    densities = map(multivariate_normal, means, covariances, strict=True)
    return X, np.column_stack([density.logpdf(X) for density in densities]) + np.log(priors)


def three_blobs(rng, row_count):
    means = np.array([[0, 0, 0], [3, 0, 1], [1, 3.5, 0]])
    return draw_gaussian_mixture(
        rng, row_count, means, np.tile(np.eye(3), (3, 1, 1)), [0.5, 0.3, 0.2]
    )


def sines(rng, row_count):
    X = rng.normal(size=(row_count, 6))
    return X, to_binary_logits(1.5 * np.sin(1.5 * X[:, 0]) + X[:, 1] * X[:, 2] - 0.5 * X[:, 3])


def sparse_linear(rng, row_count):
    X = rng.standard_t(6, size=(row_count, 25))
    return X, to_binary_logits(X[:, :4] @ [1.2, -0.7, 0.5, 0.3] - 1)


def moons(rng, row_count):
    X = rng.uniform(-2, 2, size=(row_count, 2))
    return X, to_binary_logits(2.5 * (X[:, 1] - np.sin(2 * X[:, 0])))


def two_gaussians(rng, row_count):
    covariances = np.array([np.eye(5), 0.5 + 0.8 * np.eye(5)])
    return draw_gaussian_mixture(
        rng, row_count, np.array([np.zeros(5), np.linspace(-1, 1, 5)]), covariances, [0.6, 0.4]
    )


def patients(rng, row_count):
    age, marker, ward = (
        rng.normal(60, 14, row_count),
        rng.lognormal(0, 0.7, row_count),
        rng.integers(8, size=row_count),
    )
    smokes = rng.random(row_count) < 0.3
    log_odds = (age - 75) / 20 + np.log(marker) * (0.5 + 0.7 * smokes) + 0.4 * np.cos(2.0 * ward)
    columns = {
        "age": age,
        "marker": marker,
        "ward": np.array(list("abcdefgh"))[ward],
        "smokes": smokes,
        "weight": np.where(rng.random(row_count) < 0.2, np.nan, rng.normal(75, 12, row_count)),
    }
    return pd.DataFrame(columns), to_binary_logits(log_odds)


def three_products(rng, row_count):
    X = rng.normal(size=(row_count, 5))
    return X, np.column_stack([X[:, 0], 0.8 * X[:, 1] * X[:, 2], np.cos(1.5 * X[:, 3]) - 0.5])


def four_sectors(rng, row_count):
    X = rng.uniform(-2, 2, size=(row_count, 3))
    angles = np.arctan2(X[:, :1], X[:, 1:2]) + 0.5 * X[:, 2:] - np.pi / 2 * np.arange(4)
    return X, np.hypot(X[:, :1], X[:, 1:2]) * np.cos(angles)


def four_network(rng, row_count):
    return network(rng, row_count, 8, 4, seed=7)


def five_linear(rng, row_count):
    X = rng.normal(size=(row_count, 7))
    return X, X @ np.random.default_rng(8).normal(0, 0.5, size=(7, 5))


CHOOSING = [
    *(linear, curves, products, ring, rare, table, network, correlated),
    *(steps, friedman, waves, skewed, shops, wide),
    *(three_linear, four_bumps, five_network, three_curves, six_gaussians, three_network),
    *(four_linear, three_blobs),
]
HELD_BACK = [
    *(sines, sparse_linear, moons, two_gaussians, patients),
    *(three_products, four_sectors, four_network, five_linear),
]
# Those that a linear kernel can fit.
LINEAR = [
    *(linear, correlated, wide, sparse_linear),
    *(three_linear, four_linear, three_blobs, five_linear),
]


def draw(simulation, row_count, seed):
    """`X`, labels, and the true probabilities."""
    rng = np.random.default_rng(seed)
    X, logits = simulation(rng, row_count)
    true_probabilities = softmax(logits, axis=1)
    return (
        X,
        (rng.random((row_count, 1)) > true_probabilities.cumsum(axis=1)[:, :-1]).sum(axis=1),
        true_probabilities,
    )
