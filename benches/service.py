"""Resource use and latency in a long-running service: python benches/service.py

Memory and threads over 1,000 fits and 100,000 predictions, then over HiGHS on 20,000 rows from
many threads, and the time of one row as an array and as a frame.
"""

import gc
import pickle
import timeit
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import psutil
from sklearn.datasets import make_classification

from probsvm import SVC, ComparisonSVM, MulticlassSVM, PVMClassifier

X, y = make_classification(300, 8, n_informative=5, n_classes=3, random_state=0)
COLUMNS = {f"x{index}": X[:, index] for index in range(6)}
MIXED = COLUMNS | {"text": np.where(X[:, 6] > 0, "yes", "no"), "flag": X[:, 7] > 0}


def print_usage(stage):
    gc.collect()
    process = psutil.Process()
    print(f"{stage:<36}{process.memory_info().rss / 1e6:8.1f} MB{process.num_threads():4} threads")


def run_fits_and_predictions():
    frame = pd.DataFrame(MIXED)
    tasks = [
        (PVMClassifier(), frame, y),
        (PVMClassifier(C=4, gamma="median", decoder="lp"), X, y),
        (MulticlassSVM(), X, y),
        (SVC(probability=True), X, y),
        (ComparisonSVM(), X.reshape(-1, 2, 8), y[::2] - 1),
    ]
    for round_number in range(1, 11):
        for model, rows, labels in tasks * 20:
            loaded = pickle.loads(pickle.dumps(model.fit(rows, labels)))
            predict = getattr(loaded, "predict_proba", loaded.predict)
            for start in range(100):
                predict(rows[start : start + (1 if start else 300)])
        print_usage(f"{100 * round_number} fits, {10_000 * round_number} predictions")


def run_highs_concurrently():
    model = PVMClassifier(C=4, gamma="median", decoder="lp", resolution=6, lp_solver="highs")
    model.fit(X, y)
    for repeat in range(1, 4):
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(model.predict_proba, [X[:250]] * 80))
        print_usage(f"HiGHS on {20_000 * repeat} rows")


def time_one_row():
    numeric = {f"x{index}": X[:, index] for index in range(8)}
    inputs = {"array": X} | {
        f"{library.__name__}, {name}": library.DataFrame(columns)
        for library in (pd, pl)
        for name, columns in {"numbers": numeric, "with text": MIXED}.items()
    }
    for name, rows in inputs.items():
        names = {"predict": PVMClassifier().fit(rows, y).predict_proba, "row": rows[:1]}
        best = min(timeit.repeat("predict(row)", number=100, repeat=30, globals=names))
        print(f"one row, {name:<27}{best * 1e4:8.1f} µs")


if __name__ == "__main__":
    run_fits_and_predictions()
    run_highs_concurrently()
    time_one_row()
