"""How the cost of a default fit grows with its rows, columns, levels and classes.

Each case runs in a new process. Its memory is what the fit and a prediction add to the data's.
"""

import time

import numpy as np
import pandas as pd
from scipy.special import softmax

from datasets import draw_labels
from measure import measure_seconds, read_memory_mb, run_in_subprocess
from probsvm import PVMClassifier
from tables import PREDICTED_ROW_COUNT

BASE_SIZES = {"rows": 4000, "columns": 20, "levels": 30, "classes": 3}


def make_table(rows, columns, levels, classes):
    """Numeric columns with missing values, and two categorical columns, one of them informative."""
    rng = np.random.default_rng(0)
    numbers, codes = rng.normal(size=(rows, columns)), rng.integers(levels, size=(2, rows))
    signals = np.c_[numbers[:, :6], numbers[:, 0] * numbers[:, 1]]
    logits = (
        signals @ rng.normal(0, 0.6, (7, classes)) + rng.normal(size=(levels, classes))[codes[0]]
    )
    numbers[rng.random(numbers.shape) < 0.03] = np.nan
    names = np.array([f"level {code}" for code in range(levels)])
    X = pd.DataFrame(numbers).add_prefix("x").assign(a=names[codes[0]], b=names[codes[1]])
    return X, draw_labels(softmax(logits, axis=1), rng)


def measure_cost(sizes):
    X, y = make_table(**sizes)
    X_new = X.iloc[np.arange(PREDICTED_ROW_COUNT) % len(X)]
    memory_before, start = read_memory_mb("VmRSS"), time.perf_counter()
    model = PVMClassifier().fit(X, y)
    fit_seconds = time.perf_counter() - start
    predict_seconds = measure_seconds(lambda: model.predict_proba(X_new))
    return {
        "fit s": fit_seconds,
        "predict ms": 1000 * predict_seconds,
        "MB": read_memory_mb() - memory_before,
    }


def main():
    cases = {"base": BASE_SIZES}
    for name, size in BASE_SIZES.items():
        cases |= {
            f"{factor * size:,} {name}": BASE_SIZES | {name: factor * size} for factor in (10, 100)
        }
    costs = {case: run_in_subprocess(measure_cost, sizes) for case, sizes in cases.items()}
    print(pd.DataFrame(costs).T.round(2).to_string())


if __name__ == "__main__":
    main()
