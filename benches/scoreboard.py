"""`PVMClassifier()` against LightGBM, on tables whose columns interact and on tables in time order.

DATA holds general/NAME.csv.gz and time/NAME.csv.gz, with the label in the column "target". Peers'
log losses are read from DATA/peer_scores.csv if it lists them, and are otherwise computed.
OMP_NUM_THREADS sets the thread count of both sides.
"""

import argparse
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss

import peers
import real_tables
from measure import compute_geometric_mean, measure_seconds, silence_warnings
from probsvm import PVMClassifier
from tables import make_categorical_batch

# No default may be chosen by the scores of these general tables.
HELD_OUT = {
    "bioresponse",
    "diabetes130",
    "eeg_eye_state",
    "jm1",
    "nursery",
    "online_shoppers",
    "student_dropout",
    "theorem_proving",
}
MEDIUM_ROW_COUNT = 4000
MIN_LARGE_ROW_COUNT = 8000
TIME_ROW_COUNT = 20_000
SEED_COUNT = 4
SCALING_TABLE = "airline_satisfaction"
PEERS = {"lightgbm": peers.fit_lightgbm, "calendar_lightgbm": peers.fit_calendar_lightgbm}


@dataclass(frozen=True)
class Case:
    """A table in the subdirectory `suite`, at a size: "medium", "large", "tenth" or "all"."""

    suite: str
    table: str
    size: str


class Experiment:
    """The splits and fits of one run, each made once and shared between the measures."""

    def __init__(self, arguments):
        self.arguments = arguments
        self.clock = time.process_time if arguments.cpu_time else time.perf_counter
        self.load_split, self.fit_model = cache(self.load_split), cache(self.fit_model)
        self.fit_single_peer = cache(self.fit_single_peer)
        self.stored_losses = {}
        if (path := arguments.data / "peer_scores.csv").exists() and not arguments.recompute:
            scores = pd.read_csv(path).set_index(["suite", "table", "rows", "peer"])
            self.stored_losses = scores["loss"].to_dict()

    def list_cases(self, suite, sizes):
        """Return the selected cases of a suite, and print the tables that are skipped."""
        directory, only = self.arguments.data / suite, self.arguments.only
        names = [path.name.removesuffix(".csv.gz") for path in sorted(directory.glob("*.csv.gz"))]
        if not names:
            print(f"skipped {suite}: {directory} has no .csv.gz files")
        if "tenth" in sizes:
            only = {SCALING_TABLE} & set(only or [SCALING_TABLE])
        if only is not None:
            names = [name for name in names if name in only]
        if suite == "general" and self.arguments.held_out:
            names = [name for name in names if name in HELD_OUT]
        elif held_out := sorted(HELD_OUT.intersection(names)):
            print(f"skipped, held out: {', '.join(held_out)}")
            names = [name for name in names if name not in HELD_OUT]
        sizes = [size for size in sizes if self.arguments.size in (None, size) or len(sizes) == 1]
        cases = [Case(suite, name, size) for size in sizes for name in names]
        if too_small := [case.table for case in cases if self.load_split(case) is None]:
            print(f"skipped as large, {MIN_LARGE_ROW_COUNT} rows or fewer: {', '.join(too_small)}")
        return [case for case in cases if self.load_split(case) is not None]

    def load_split(self, case):
        table = pd.read_csv(self.arguments.data / case.suite / f"{case.table}.csv.gz")
        if case.suite == "time":
            return real_tables.make_time_split(case.table, table, TIME_ROW_COUNT)
        row_count = 2 * len(table) // 3
        if case.size == "large" and row_count <= MIN_LARGE_ROW_COUNT:
            return None
        row_counts = {"medium": MEDIUM_ROW_COUNT, "large": row_count, "tenth": row_count // 10}
        return real_tables.make_split(case.table, table, row_counts[case.size])

    def fit_model(self, case, seed):
        """Return the fitted model and the seconds of its fit."""
        split, start = self.load_split(case), self.clock()
        model = PVMClassifier(**self.arguments.params, random_state=seed).fit(split.X, split.y)
        return model, self.clock() - start

    def fit_single_peer(self, case):
        """Return one LightGBM model of the five, its encoder, and the seconds of its fit."""
        split, start = self.load_split(case), self.clock()
        fit = partial(peers.train_single_lightgbm, split.X, split.y)
        return *fit(), measure_seconds(fit, self.clock() - start, self.clock)

    def compute_loss(self, case, predict_proba):
        split = self.load_split(case)
        return log_loss(split.y_test, predict_proba(split.X_test), labels=np.unique(split.y))

    def get_peer_loss(self, case, peer_name):
        split = self.load_split(case)
        stored_loss = self.stored_losses.get((case.suite, case.table, len(split.y), peer_name))
        return stored_loss or self.compute_loss(case, PEERS[peer_name](split.X, split.y))

    def time_fit(self, case):
        split, (model, first_seconds) = self.load_split(case), self.fit_model(case, 0)
        return measure_seconds(partial(model.fit, split.X, split.y), first_seconds, self.clock)

    def time_prediction(self, case):
        model, batch = self.fit_model(case, 0)[0], make_categorical_batch(self.load_split(case))
        return measure_seconds(partial(model.predict_proba, batch), clock=self.clock)


def compare_losses(experiment, case, peer_name="lightgbm"):
    model, fit_seconds = experiment.fit_model(case, 0)
    loss = experiment.compute_loss(case, model.predict_proba)
    peer_loss = experiment.get_peer_loss(case, peer_name)
    return loss / peer_loss, f"{loss:.5f} / {peer_loss:.5f}, fit {fit_seconds:.2f} s"


def compare_seeds(experiment, case):
    models = [experiment.fit_model(case, seed)[0] for seed in range(SEED_COUNT)]
    losses = [experiment.compute_loss(case, model.predict_proba) for model in models]
    return max(losses) / min(losses), " ".join(f"{loss:.5f}" for loss in losses)


def compare_fit_times(experiment, case):
    seconds, peer_seconds = experiment.time_fit(case), experiment.fit_single_peer(case)[2]
    return peer_seconds / seconds, f"{seconds:.2f} s against {peer_seconds:.2f} s"


def compare_prediction_times(experiment, case):
    peer, encode, _ = experiment.fit_single_peer(case)
    batch = encode(make_categorical_batch(experiment.load_split(case)))
    peer_seconds = measure_seconds(partial(peer.predict_proba, batch), clock=experiment.clock)
    seconds = experiment.time_prediction(case)
    return peer_seconds / seconds, f"{1e3 * seconds:.1f} ms against {1e3 * peer_seconds:.1f} ms"


def compare_sizes(experiment, case, time_operation):
    tenth_seconds = time_operation(experiment, case)
    seconds = time_operation(experiment, Case(case.suite, case.table, "large"))
    return seconds / tenth_seconds, f"{seconds:.3f} s over {tenth_seconds:.3f} s"


@dataclass(frozen=True)
class Measure:
    """A ratio for each case, with the limits on its summary and on its worst case."""

    description: str
    compare: Callable[[Experiment, Case], tuple[float, str]]
    suite: str
    sizes: tuple[str, ...]
    summary_limit: float | None
    worst_limit: float
    is_speedup: bool = False

    def format_summary(self, ratios):
        sign, values = (-1 if self.is_speedup else 1), list(ratios.values())
        worst_case = max(ratios, key=lambda case: sign * ratios[case])
        # A few tables are nearly free of noise, and would dominate a mean of loss ratios.
        summary = compute_geometric_mean(values) if self.is_speedup else np.median(values)
        checks = (self.summary_limit, summary), (self.worst_limit, ratios[worst_case])
        verdicts = [
            f"{limit}: {'met' if sign * actual <= sign * limit else 'missed'}"
            for limit, actual in checks
            if limit is not None
        ]
        win_count = sum(sign * ratio < sign for ratio in values)
        wins = "" if self.summary_limit is None else f"{win_count} of {len(values)}"
        worst = f"{ratios[worst_case]:.3f}, {worst_case.table} ({worst_case.size})"
        return f"{self.description} | {summary:.3f} | {worst} | {wins} | {'; '.join(verdicts)}"


MEDIUM, LARGE, TENTH = ("medium",), ("large",), ("tenth",)
MEASURES = {
    "G1": Measure("Log loss / LightGBM, medium", compare_losses, "general", MEDIUM, 0.98, 1.03),
    "G2": Measure("Log loss / LightGBM, large", compare_losses, "general", LARGE, 0.96, 1.02),
    "G3": Measure("Largest / smallest loss of seeds", compare_seeds, "general", MEDIUM, None, 1.03),
    "D1": Measure(
        "Log loss / calendar LightGBM, out of time",
        partial(compare_losses, peer_name="calendar_lightgbm"),
        *("time", ("all",), 0.99, 1.05),
    ),
    "S13": Measure(
        "Fit, speedup over one LightGBM model",
        *(compare_fit_times, "general", MEDIUM + LARGE, 1, 0.4),
        is_speedup=True,
    ),
    "S14": Measure(
        "Prediction of 10,000 rows, speedup over that model",
        *(compare_prediction_times, "general", MEDIUM + LARGE, 3, 1),
        is_speedup=True,
    ),
    "S15 fit": Measure(
        "Fit time, all rows / a tenth",
        partial(compare_sizes, time_operation=Experiment.time_fit),
        *("general", TENTH, None, 12),
    ),
    "S15 predict": Measure(
        "Prediction time, all rows / a tenth",
        partial(compare_sizes, time_operation=Experiment.time_prediction),
        *("general", TENTH, None, 1.5),
    ),
}


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    names = list(dict.fromkeys(name.split()[0] for name in MEASURES))
    add = parser.add_argument
    add("data", type=Path, metavar="DATA")
    add("measures", nargs="*", choices=names, help="all by default")
    add("--only", nargs="+", metavar="TABLE")
    add("--size", choices=["medium", "large"], help="restrict S13 and S14 to one size")
    add("--held-out", action="store_true", help="the general tables on which no default was chosen")
    add("--cpu-time", action="store_true", help="measure CPU time in place of wall time")
    add("--params", type=json.loads, default={}, help="arguments of PVMClassifier, as JSON")
    add("--recompute", action="store_true", help="compute the peers' losses even if stored")
    arguments = parser.parse_args()
    arguments.measures = arguments.measures or names
    available = {path.name.removesuffix(".csv.gz") for path in arguments.data.glob("*/*.csv.gz")}
    if unknown := set(arguments.only or ()) - available:
        parser.error(f"--only: {arguments.data} has no table {', '.join(sorted(unknown))}")
    return arguments


def main():
    arguments = parse_arguments()
    silence_warnings()
    experiment, summaries = Experiment(arguments), []
    for name, measure in MEASURES.items():
        if name.split()[0] not in arguments.measures:
            continue
        ratios = {}
        for case in experiment.list_cases(measure.suite, measure.sizes):
            ratios[case], details = measure.compare(experiment, case)
            label = f"{name:4} {case.table:21} {len(experiment.load_split(case).y):6} rows"
            print(f"{label} {ratios[case]:7.3f}   {details}", flush=True)
        if ratios:
            summaries.append(f"| {name} | {measure.format_summary(ratios)} |")
        else:
            print(f"skipped {name}: no table to measure")
    print("\nThe summary is the median, or for a speedup the geometric mean.\n")
    print("| # | Measure | Summary | Worst | Wins | Bars |\n|---|---|---|---|---|---|")
    print(*summaries, sep="\n")


if __name__ == "__main__":
    main()
