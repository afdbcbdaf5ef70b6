"""Checks that a refactoring leaves predictions unchanged, on both sides of the size thresholds.

Run `record FILE` before the change and `compare FILE` after it, on the same machine. `compare`
prints each case's largest absolute difference and CPU seconds, and exits with status 1 if a
difference exceeds the tolerance. Names after FILE select the cases that start with them.
"""

import argparse
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.model_selection import TimeSeriesSplit

from probsvm import SVC, MulticlassSVM, PVMClassifier

CREDIT_PATH = Path(__file__).parents[1] / "examples" / "data" / "credit.csv"
QUERY_COUNT = 50
ATTRIBUTES = ("C_", "gamma_", "n_components_", "n_centres_")


def simulate(row_count, column_count=4, class_count=2, interaction=0.0):
    """Return `row_count + QUERY_COUNT` rows: an additive signal plus a weighted interaction."""
    rng = np.random.default_rng(row_count)
    X = rng.normal(size=(row_count + QUERY_COUNT, column_count))
    score = np.sin(2 * X[:, 0]) + X[:, 1] + interaction * np.sin(2 * X[:, :3].sum(axis=1))
    score += 0.5 * rng.logistic(size=len(X))
    return X, pd.qcut(score, class_count, labels=False)


def simulate_sparse(row_count, column_count):
    rng = np.random.default_rng(column_count)
    X = sparse.random_array((row_count + QUERY_COUNT, column_count), density=0.04, rng=rng).tocsr()
    score = X @ rng.normal(size=column_count)
    return X, score > np.median(score)


def simulate_table(row_count):
    X, y = simulate(row_count, class_count=3, interaction=1.0)
    table = {
        "amount": np.where(X[:, 3] > 1, np.nan, np.exp(X[:, 0])),
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta((X[:, 1] * 4e3).round(), unit="h"),
        "region": np.array(list("abcdefgh"))[np.digitize(X[:, 2], np.linspace(-1.5, 1.5, 7))],
    }
    return pd.DataFrame(table), y


def simulate_replicates(row_count):
    X, y = simulate(row_count // 3, column_count=6)
    X = X.repeat(3, axis=0)
    return X + 0.01 * np.random.default_rng(0).normal(size=X.shape), y.repeat(3)


def load_credit(row_count):
    table = pd.read_csv(CREDIT_PATH)[: row_count + QUERY_COUNT]
    return table.drop(columns="Status"), table["Status"].to_numpy()


def run_case(data, estimator=PVMClassifier, fit_params=None, refit=False, **params):
    """Fit on all but the last `QUERY_COUNT` rows of `data`, and return the outputs on those."""
    X, y = data
    X_train, y_train, queries = X[:-QUERY_COUNT], y[:-QUERY_COUNT], X[-QUERY_COUNT:]
    model = estimator(n_jobs=1, **params).fit(X_train, y_train, **(fit_params or {}))
    if refit:
        model = estimator(n_jobs=1, C=model.C_, gamma=model.gamma_, smoothing=model.smoothing_)
        model.fit(X_train, y_train)
    outputs = {name: getattr(model, name, None) or 0 for name in ATTRIBUTES}
    for method in ("predict_proba", "decision_function"):
        if hasattr(model, method):
            outputs[method] = getattr(model, method)(queries)
    if estimator is PVMClassifier and model.decoder == "smooth":
        outputs["predict_interval"] = model.predict_interval(queries)
        outputs["explain"] = model.explain(queries[:5]).values
        outputs["feature_importances_"] = model.feature_importances_
        outputs["mean_slope"] = model.smoothing_.get("mean_slope", 0)
    return outputs


def list_cases():
    """Return a function that computes the outputs of each case, by name."""
    small = simulate(400, interaction=2.0)
    row_indices = np.arange(400)
    X_val, y_val = simulate(100, interaction=2.0)
    case = partial(partial, run_case)
    cases = {}
    for row_count in (19, 20, 999, 1001, 1599, 1600, 1870, 1880, 4400, 4600, 13_000, 45_000):
        cases[f"additive_{row_count}"] = case(simulate(row_count))
    for row_count in (300, 1600, 5200):
        cases[f"interaction_{row_count}"] = case(simulate(row_count, interaction=2.0))
    for row_count in (1000, 4400):
        cases[f"credit_{row_count}"] = case(load_credit(row_count))
    for class_count in (3, 4, 11, 17):
        cases[f"classes_{class_count}"] = case(simulate(340, 4, class_count, 1.0))
    for column_count in (41, 130, 5001):
        cases[f"columns_{column_count}"] = case(simulate(120, column_count))
    for column_count in (63, 200, 1001):
        cases[f"sparse_{column_count}"] = case(simulate_sparse(200, column_count))
    return cases | {
        "additive_101000": case(simulate(101_000, 3)),
        "weak_interaction_9000": case(simulate(9000, interaction=0.35)),
        "fixed_mean_slope": case(small, smoothing={"mean_slope": 0.7}),
        "additive_3_classes_5000": case(simulate(5000, class_count=3)),
        "table": case(simulate_table(500)),
        "replicates": case(simulate_replicates(450)),
        "weights": case(small, fit_params={"sample_weight": row_indices % 4}),
        "class_weight": case(small, class_weight={0: 3.0}),
        "groups": case(small, fit_params={"groups": row_indices // 5}),
        "groups_5000": case(simulate(5000), fit_params={"groups": np.arange(5000) // 5}),
        "splits": case(small, cv=TimeSeriesSplit(3)),
        "splits_5000": case(simulate(5000), cv=TimeSeriesSplit(3)),
        "repeats": case(small, cv={"folds": 3, "repeats": 2}),
        "validation_rows": case(small, fit_params={"X_val": X_val, "y_val": y_val}),
        "fixed_C": case(small, C=4.0),
        "fixed_gamma": case(small, gamma=0.3),
        "fixed_C_and_gamma": case(small, C=4.0, gamma=0.3, min_probability=0.02),
        "fixed_C_and_gamma_5000": case(simulate(5000), C=1.0, gamma=0.3),
        "search": case(small, search={"C": [1, 10], "gamma": [0.1, 1]}),
        "refit": case(small, refit=True),
        "refit_residual": case(simulate(13_000), refit=True),
        "no_additive_model": case(small, smoothing={"columns": []}),
        "unscaled": case(small, scale=False),
        "linear": case(small, kernel="linear"),
        "poly": case(small, kernel="poly", degree=2, coef0=1.0),
        "llw": case(simulate(300, class_count=3), loss="llw"),
        "low_rank": case(small, n_components=32),
        "grown_rank": case(simulate(3000, interaction=2.0), n_components="grow"),
        "compressed": case(small, compress=24),
        "lp": case(simulate(200, class_count=3), decoder="lp", resolution=8),
        "lp_binary": case(small, decoder="lp"),
        "multiclass_svm": case(simulate(300, 4, 3), MulticlassSVM, C="tune", gamma="tune"),
        "multiclass_svm_2500": case(simulate(2500), MulticlassSVM, C="tune"),
        "svc": case(simulate(300, class_count=3), SVC, probability=True, random_state=0),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=["record", "compare"])
    parser.add_argument("file", type=Path, help="an .npz file")
    parser.add_argument("names", nargs="*", help="prefixes of case names; all cases by default")
    parser.add_argument("--tolerance", type=float, default=1e-6)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    reference = dict(np.load(arguments.file)) if arguments.mode == "compare" else {}
    failure_count, total_seconds = 0, 0.0
    for name, run in list_cases().items():
        if not name.startswith(tuple(arguments.names) or ""):
            continue
        start = time.process_time()
        outputs = run()
        seconds = time.process_time() - start
        total_seconds += seconds
        if arguments.mode == "record":
            for key, value in (outputs | {"seconds": seconds}).items():
                reference[f"{name}/{key}"] = value
            keys = ("n_components_", "n_centres_", "mean_slope")
            result = " ".join(f"{key}={outputs.get(key, 0):g}" for key in keys)
        else:
            differences = {
                key: np.nan_to_num(np.abs(value - reference[f"{name}/{key}"]).max(), nan=np.inf)
                for key, value in outputs.items()
            }
            key = max(differences, key=differences.get)
            result = f"(was {reference[f'{name}/seconds']:5.2f} s)  {differences[key]:.1e}"
            if differences[key] > arguments.tolerance:
                failure_count += 1
                result += "  DIFFERS: " + " ".join(
                    f"{key}={difference:.1e}"
                    for key, difference in differences.items()
                    if difference > arguments.tolerance
                )
        print(f"{name:26} {seconds:5.2f} s  {result}", flush=True)
    print(f"{total_seconds:.1f} CPU seconds; {failure_count} cases differ")
    if arguments.mode == "record":
        np.savez_compressed(arguments.file, **reference)
    return failure_count > 0


if __name__ == "__main__":
    sys.exit(main())
