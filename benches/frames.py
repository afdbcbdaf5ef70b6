"""How long a table takes to reach the kernel: python benches/frames.py [ROWS]

A batch is measured against the time that a default LightGBM takes to predict it.
"""

import sys
import timeit

import numpy as np
import pandas as pd
import polars as pl
from lightgbm import LGBMClassifier

from probsvm import PVMClassifier

LEVEL_COUNTS = (2, 3, 4, 7, 12, 30, 100, 1000)


def make_table(row_count, seed):
    """Twelve columns of numbers and eight of text, with labels that depend on both."""
    rng = np.random.default_rng(seed)
    columns = {f"size{index}": rng.normal(size=row_count) for index in range(8)}
    columns |= {f"count{index}": rng.poisson(3, row_count) for index in range(4)}
    codes = {level_count: rng.integers(level_count, size=row_count) for level_count in LEVEL_COUNTS}
    score = columns["size0"] * columns["size1"] + np.sin(codes[12]) + rng.logistic(size=row_count)
    columns |= {
        f"kind{level_count}": [f"level {code}" for code in codes[level_count]]
        for level_count in LEVEL_COUNTS
    }
    return pd.DataFrame(columns), score > 0


def make_input_formats(frame):
    names = [f"kind{level_count}" for level_count in LEVEL_COUNTS]
    text = pl.DataFrame(frame.to_dict("list"))
    return {
        "pandas, categorical": frame.astype(dict.fromkeys(names, "category")),
        "pandas, text": frame,
        "pandas, objects": frame.astype(dict.fromkeys(names, object)),
        "polars, categorical": text.cast(dict.fromkeys(names, pl.Categorical)),
        "polars, text": text,
        "list of dicts": frame.to_dict("records"),
    }


def measure_min_seconds(function, *arguments, number):
    """Return the minimum of several rounds, which is least affected by other processes."""
    return min(timeit.repeat(lambda: function(*arguments), number=number, repeat=9)) / number


def main(row_count=10_000):
    (X, y), batches = make_table(10_000, 0), make_input_formats(make_table(row_count, 1)[0])
    model = PVMClassifier(C=1.0, gamma="median").fit(X[:300], y[:300])
    booster = LGBMClassifier(verbose=-1).fit(make_input_formats(X)["pandas, categorical"], y)
    peer = measure_min_seconds(booster.predict_proba, batches["pandas, categorical"], number=1)
    print(f"LightGBM predicts {row_count:,} rows in {1e3 * peer:.1f} ms")
    print(f"{'':20} {'read a batch':>13} {'of LightGBM':>12} {'read a row':>12} {'predict it':>12}")
    for name, batch in batches.items():
        row = batch[0] if isinstance(batch, list) else batch[:1]
        batch_seconds = measure_min_seconds(model._prepare_rows, batch, number=3)
        read, predict = (
            measure_min_seconds(f, row, number=200)
            for f in (model._prepare_rows, model.predict_proba)
        )
        times = f"{1e6 * read:9.1f} µs {1e6 * predict:9.1f} µs"
        print(f"{name:20} {1e3 * batch_seconds:10.2f} ms {batch_seconds / peer:12.3f} {times}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
