"""Test log loss of default fits on simulated data that are not tables, over three draws each."""

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import log_loss

from measure import silence_warnings
from probsvm import PVMClassifier

TEST_ROW_COUNT = 2000


def simulate_wide(rng, row_count):
    """5,000 columns, of which 100 are shifted a little by the class."""
    y, X = rng.integers(3, size=row_count), rng.normal(size=(row_count, 5000))
    X[:, :100] += 0.6 * rng.normal(size=(3, 100))[y]
    return X, y


def simulate_text(rng, row_count):
    """Weighted counts of 10,000 words, whose rates follow Zipf's law and differ by topic."""
    y = rng.integers(5, size=row_count)
    rates = rng.lognormal(0, 0.5, (5, 10_000)) * 8 / np.arange(1, 10_001)
    return sparse.csr_array(TfidfTransformer().fit_transform(rng.poisson(rates[y]))), y


def simulate_spectra(rng, row_count):
    """300 wavelengths, with a weak peak on a random smooth baseline."""
    y, wavelength = rng.integers(2, size=row_count), np.linspace(0, 1, 300)
    X = rng.normal(size=(row_count, 6)) @ np.cos(3 * np.outer(range(6), wavelength))
    peak = np.exp(-800 * (wavelength - 0.4) ** 2)
    return X + rng.normal(0, 0.05, X.shape) + 0.05 * np.outer(y, peak), y


def simulate_embeddings(rng, row_count):
    """Unit vectors of 384 columns around 50 centres, with noise that the columns share."""
    y = rng.integers(50, size=row_count)
    X = 0.25 * rng.normal(size=(50, 384))[y] + rng.normal(size=(row_count, 384))
    X += 0.3 * rng.normal(size=(row_count, 20)) @ rng.normal(size=(20, 384))
    return X / np.linalg.norm(X, axis=1, keepdims=True), y


def main():
    silence_warnings()
    for simulate, row_count in {
        simulate_wide: 100,
        simulate_text: 1500,
        simulate_spectra: 300,
        simulate_embeddings: 2000,
    }.items():
        losses = []
        for seed in range(3):
            X, y = simulate(np.random.default_rng(seed), row_count + TEST_ROW_COUNT)
            model = PVMClassifier().fit(X[:row_count], y[:row_count])
            losses.append(log_loss(y[row_count:], model.predict_proba(X[row_count:])))
        name = simulate.__name__.removeprefix("simulate_")
        print(f"{name:10} {row_count:5} rows: log loss {np.mean(losses):.3f}", flush=True)


if __name__ == "__main__":
    main()
