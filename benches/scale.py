"""Time, memory and loss on large data. Each case runs in a process of its own."""

import argparse
import time

import numpy as np
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale

import datasets
from measure import read_memory_mb, run_in_subprocess, silence_warnings
from peers import estimate_median_gamma
from probsvm import SVC, PVMClassifier


def time_fit(estimator, X, y):
    start = time.perf_counter()
    estimator.fit(X, y)
    return time.perf_counter() - start


def report_fit(case, estimator, X, y, format_quality):
    memory_before = read_memory_mb("VmRSS")
    fit_seconds = time_fit(estimator, X, y)
    rank = getattr(estimator, "n_components_", None)
    memory = f"peak {read_memory_mb():.0f} MB, {memory_before:.0f} MB before the fit"
    print(
        f"{case}: {fit_seconds:.2f} s, {memory}, rank {rank}, {format_quality(estimator)}",
        flush=True,
    )


def make_loss_formatter(X, y):
    return lambda model: f"log loss {log_loss(y, model.predict_proba(X)):.4f}"


def simulation(row_count):
    X_test, _, true_probabilities = datasets.simulate(10_000, seed=100)

    def format_error(model):
        return f"L1 {np.abs(model.predict_proba(X_test) - true_probabilities).sum(1).mean():.4f}"

    report_fit(
        f"simulation, {row_count} rows",
        PVMClassifier(),
        *datasets.simulate(row_count, 0)[:2],
        format_error,
    )


def low_rank(name, directory):
    for split in datasets.iterate_splits("large", directory, only=[name]):
        for components in ("grow", None):
            model, loss = (
                PVMClassifier(n_components=components),
                make_loss_formatter(split.X_test, split.y_test),
            )
            report_fit(f"{name}, n_components={components}", model, split.X, split.y, loss)


def nystroem(rank):
    X, y = make_classification(220_000, 50, n_informative=10, flip_y=0.05, random_state=0)
    X = scale(X)
    train, loss = (X[20_000:], y[20_000:]), make_loss_formatter(X[:20_000], y[:20_000])
    model = PVMClassifier(n_components=rank)
    report_fit("200,000 × 50, tuned", model, *train, loss)
    model.set_params(C=model.C_, gamma=model.gamma_, smoothing=model.smoothing_)
    report_fit("200,000 × 50, at its tuned values", model, *train, loss)
    features = Nystroem(gamma=estimate_median_gamma(X), n_components=rank, random_state=0)
    peer = make_pipeline(features, LogisticRegression(max_iter=1000))
    report_fit(f"200,000 × 50, Nystroem({rank}) and logistic regression", peer, *train, loss)


def svc_in_limit(limit):
    X, y, _ = datasets.simulate(50_000, 0)
    model = SVC(memory_limit=limit, cache_size=1e6)
    report_fit(
        f"SVC, 50,000 rows, {limit}", model, X, y > 0, lambda m: f"{len(m.support_)} vectors"
    )


def sparse_rows(kernel):
    """Word counts: 100 words a row from a Zipf law, a tenth of them shifted by the class."""
    rng, row_count, column_count = np.random.default_rng(0), 22_000, 100_000
    y = rng.integers(2, size=row_count)
    words = (column_count ** rng.random((row_count, 100))).astype(int) - 1
    words[:, :10] = np.minimum(words[:, :10] // 2 * 2 + y[:, None], column_count - 1)
    starts = np.arange(row_count + 1) * 100
    X = sparse.csr_array(
        (np.ones(words.size), words.ravel(), starts), shape=(row_count, column_count)
    )
    model, loss = PVMClassifier(kernel=kernel), make_loss_formatter(X[:2000], y[:2000])
    report_fit(f"sparse 20,000 × 100,000, {kernel}", model, X[2000:], y[2000:], loss)


def uniform_grid(row_count):
    split = datasets.make_split("satimage", *datasets.read_dataset("satimage"), row_count)
    model = PVMClassifier(decoder="lp", grid="uniform", C=0.25, gamma="median", bias="none")
    loss = make_loss_formatter(split.X_test, split.y_test)
    report_fit(f"satimage, {row_count} rows, uniform grid", model, split.X, split.y, loss)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="names of the functions to run; all by default")
    parser.add_argument("--data", help="a directory that holds credit.csv.gz")
    arguments = parser.parse_args()
    silence_warnings()
    cases = [
        *((simulation, row_count) for row_count in (100_000, 1_000_000)),
        *((low_rank, name, arguments.data) for name in ("magic", "letter", "credit")),
        *((nystroem, rank) for rank in (256, 512)),
        (svc_in_limit, "500MB"),
        *((sparse_rows, kernel) for kernel in ("linear", "rbf")),
        (uniform_grid, 4000),
    ]
    for case in cases:
        if not arguments.parts or case[0].__name__ in arguments.parts:
            run_in_subprocess(*case)


if __name__ == "__main__":
    main()
