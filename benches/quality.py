"""The scoreboard: log loss, Brier score, calibration error, accuracy and time, beside the peers.

Peers' scores are cached between runs. Their times are shown only when measured in this run.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
import sklearn
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score

import datasets
import peers
from learning_curves import compute_l1_errors
from measure import compute_geometric_mean, silence_warnings
from probsvm import PVMClassifier
from probsvm._analysis.proportions import compute_calibration_error
from stored_scores import StoredScores

CACHE = Path(__file__).parent / ".cache" / f"peers-{sklearn.__version__}.csv"
MEASURES = ["log loss", "brier", "calibration", "accuracy"]
PROBSVM_MODELS = {
    "pvm": lambda X, y: PVMClassifier().fit(X, y).predict_proba,
    "pvm-lp": lambda X, y: PVMClassifier(decoder="lp").fit(X, y).predict_proba,
}
PEERS = {
    "platt": peers.fit_tuned_platt,
    "stock": peers.fit_stock,
    "logistic": peers.fit_logistic,
    "lightgbm": peers.fit_lightgbm,
}


def score_model(fit, split):
    start = time.perf_counter()
    predict = fit(split.X, split.y)
    seconds = time.perf_counter() - start
    y, probabilities = split.y_test, predict(split.X_test)
    scores = {
        "log loss": log_loss(y, probabilities),
        "brier": brier_score_loss(y, probabilities, scale_by_half=False),
        "calibration": compute_calibration_error(
            probabilities.max(1), probabilities.argmax(1) == y, np.ones(len(y))
        ),
        "accuracy": (probabilities.argmax(1) == y).mean(),
    }
    return scores, seconds


def score_group(group, directory, cache):
    rows = []
    for split in datasets.iterate_splits(group, directory):
        for name, fit in PROBSVM_MODELS.items():
            if name == "pvm" or group.endswith("small"):
                scores, seconds = score_model(fit, split)
                rows.append({"set": split.name, "model": name, **scores, "seconds": seconds})
        for name, fit in PEERS.items():
            scores, seconds = cache.get(fit, split), np.nan
            if not scores:
                scores, seconds = score_model(fit, split)
                cache.put(fit, split, scores)
            rows.append({"set": split.name, "model": name, **scores, "seconds": seconds})
    return pd.DataFrame(rows).groupby(["set", "model"], sort=False).mean().unstack(sort=False)


def print_scores(group, table):
    for measure in table.columns.unique(0):
        print(f"\n{group}: {measure}\n{table[measure].round(3).to_string(na_rep='cached')}")
    loss, accuracy = table["log loss"], table["accuracy"].mean()
    for model_name in [name for name in PROBSVM_MODELS if name in loss]:
        for peer in PEERS:
            ratio = loss[model_name] / loss[peer]
            print(
                f"{group}: {model_name} / {peer}: log loss {compute_geometric_mean(ratio):.3f}, "
                f"worst {ratio.max():.3f} ({ratio.idxmax()}), accuracy "
                f"{100 * (accuracy[model_name] - accuracy[peer]):+.1f} points"
            )


def report_known_probabilities():
    for row_count in (500, 6000, 100_000):
        errors = compute_l1_errors(datasets.simulate, row_count)
        print(f"Q5, {row_count} rows: L1 {np.mean(errors):.3f}, worst draw {max(errors):.3f}")


def report_credit(directory):
    if data := datasets.read_dataset("credit", directory):
        split = datasets.make_split("credit", *data, row_count=4000)
        probabilities = PVMClassifier().fit(split.X, split.y).predict_proba(split.X_test)
        auc = roc_auc_score(split.y_test, probabilities[:, 1])
        # The published figure bins the probability of a default, not that of the top class.
        error = compute_calibration_error(
            probabilities[:, 1], split.y_test == 1, np.ones(len(probabilities))
        )
        print(f"credit, 4,000 rows: AUC {auc:.3f}, calibration error {error:.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "groups", nargs="*", default=["small", "medium"], help=str([*datasets.SETS])
    )
    parser.add_argument("--data", help="a directory that holds credit.csv.gz")
    arguments = parser.parse_args()
    silence_warnings()
    cache = StoredScores(CACHE, MEASURES)
    for group in arguments.groups:
        print_scores(group, score_group(group, arguments.data, cache))
    report_known_probabilities()
    report_credit(arguments.data)


if __name__ == "__main__":
    main()
