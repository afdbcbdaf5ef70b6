"""The hot loops as fractions of this computer's peak throughput, on all cores."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from measure import measure_seconds
from probsvm import MulticlassSVM

RNG = np.random.default_rng(0)


def make_saturated_fit(row_count, column_count, svm_count):
    """A fit at so small a C that every variable moves once, to its bound, in every SVM."""
    X, y = RNG.normal(size=(row_count, column_count)), np.arange(row_count) % 2
    weights = np.linspace(1, 2, svm_count)[:, None] * [1, 1]
    svm = MulticlassSVM(C=1e-4, gamma=1 / column_count, scale=False)
    return lambda: svm.fit_grid(X, y, weights)


def measure_prediction_rate(column_count, svm_count):
    """Terms a second: one per support vector and column, and one per support vector and SVM."""
    support_count, X = 6144, RNG.normal(size=(2048, column_count)).astype(np.float32)
    grid = make_saturated_fit(support_count, column_count, svm_count)()
    return (
        len(X)
        * support_count
        * (column_count + svm_count)
        / measure_seconds(lambda: grid.predict(X))
    )


def run_benchmarks():
    A = RNG.normal(size=(3072, 3072)).astype(np.float32)
    peak = len(A) ** 3 / measure_seconds(lambda: A @ A)
    print(f"single-precision matrix product: {2 * peak / 1e9:.0f} GFLOP/s")
    print(f"kernel block, 512 columns: {measure_prediction_rate(512, 1) / peak:.0%} of that")
    print(f"prediction product, 512 SVMs: {measure_prediction_rate(2, 512) / peak:.0%} of that")

    row_count, core_count = 12_000, os.cpu_count()
    blocks = np.ones((core_count, row_count * row_count // core_count), np.float32)
    with ThreadPoolExecutor(core_count) as pool:
        bandwidth = blocks.nbytes / measure_seconds(lambda: [*pool.map(np.max, blocks)])
    few_svms_seconds, many_svms_seconds = (
        measure_seconds(make_saturated_fit(row_count, 20, svm_count)) for svm_count in (8, 40)
    )
    solver = 32 * blocks.nbytes / (many_svms_seconds - few_svms_seconds)
    print(f"memory: {bandwidth / 1e9:.0f} GB/s; the solver reads rows at {solver / bandwidth:.0%}")
