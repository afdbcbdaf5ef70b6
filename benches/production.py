"""Monotonic constraints, `store_rows=False` and `check_drift` on real tables.

DATA holds tables/NAME.csv.gz and general/NAME.csv.gz, with the label in the column "target".
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss

import peers
from measure import silence_warnings
from probsvm import PVMClassifier
from real_tables import make_split
from scoreboard import HELD_OUT, MEDIUM_ROW_COUNT

# The columns that raise and that lower the probability of the second class, a good loan.
CONSTRAINTS = {
    "general/heloc": (
        "ExternalRiskEstimate MSinceOldestTradeOpen MSinceMostRecentTradeOpen AverageMInFile "
        "NumSatisfactoryTrades PercentTradesNeverDelq",
        "NumTrades60Ever2DerogPubRec NumTrades90Ever2DerogPubRec NumTradesOpeninLast12M "
        "NumInqLast6M NumInqLast6Mexcl7days NetFractionRevolvingBurden NetFractionInstallBurden "
        "NumBank2NatlTradesWHighUtilization",
    ),
    "tables/lending": (
        "annual_inc",
        "int_rate delinq_2yrs inq_last_6mths revol_util all_util inq_last_12m open_il_12m",
    ),
}
BATCH_SIZES = (30, 300, 3000)


def read_tables(arguments):
    for path in sorted([*arguments.data.glob("tables/*.gz"), *arguments.data.glob("general/*.gz")]):
        name = path.name.removesuffix(".csv.gz")
        if name in (arguments.only or {name} - HELD_OUT):
            yield name, pd.read_csv(path)


def compute_loss(split, predict_proba):
    return log_loss(split.y_test, predict_proba(split.X_test), labels=np.unique(split.y))


def compare_monotonic(arguments):
    print("table            PVM  constrained  constrained LightGBM (mean of 3 splits)")
    for path, (increasing, decreasing) in CONSTRAINTS.items():
        table, losses = pd.read_csv(arguments.data / f"{path}.csv.gz"), []
        signs = dict.fromkeys(increasing.split(), 1) | dict.fromkeys(decreasing.split(), -1)
        for split in (make_split(path, table, len(table), seed) for seed in range(3)):
            ordered = [signs.get(name, 0) for name in split.X]
            train = partial(peers.train_lightgbm, monotone_constraints=ordered)
            encode = peers.make_category_encoder(split.X)
            predictors = [
                PVMClassifier().fit(split.X, split.y).predict_proba,
                PVMClassifier(monotonic_cst=signs).fit(split.X, split.y).predict_proba,
                peers.fit_fold_ensemble(train, encode, split.X, split.y),
            ]
            losses.append([compute_loss(split, predict) for predict in predictors])
        print(f"{path:14}", *(f"{loss:.4f}" for loss in np.mean(losses, axis=0)), sep="  ")


def compare_store_rows(arguments):
    print("table                  log loss with store_rows=False over the default's")
    ratios = []
    for name, table in read_tables(arguments):
        split = make_split(name, table, MEDIUM_ROW_COUNT)
        models = [
            PVMClassifier(store_rows=stores).fit(split.X, split.y) for stores in (True, False)
        ]
        default_loss, loss = (compute_loss(split, model.predict_proba) for model in models)
        ratios.append(loss / default_loss)
        print(f"{name:22} {ratios[-1]:.3f}", flush=True)
    print(f"median {np.median(ratios):.3f}, worst {max(ratios):.3f}")


def count_false_alarms(arguments):
    flags = []
    for name, table in read_tables(arguments):
        for row_count in (500, MEDIUM_ROW_COUNT):
            split = make_split(name, table, row_count)
            model = PVMClassifier().fit(split.X, split.y)
            for size in BATCH_SIZES:
                frame = model.check_drift(split.X_test[:size]).to_frame()
                flags.append(frame.assign(table=name, training_rows=row_count, new_rows=size))
    frame = pd.concat(flags)
    print(frame[frame["is_drifted"]][["table", "training_rows", "new_rows", "psi"]].to_string())
    print(frame.groupby("kind")["is_drifted"].agg(["sum", "size", "mean"]))


MEASURES = {
    "monotonic": compare_monotonic,
    "store_rows": compare_store_rows,
    "drift": count_false_alarms,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("measures", nargs="*", choices=MEASURES)
    parser.add_argument("--only", nargs="+", metavar="TABLE")
    arguments = parser.parse_args()
    silence_warnings()
    for name in arguments.measures or MEASURES:
        MEASURES[name](arguments)


if __name__ == "__main__":
    main()
