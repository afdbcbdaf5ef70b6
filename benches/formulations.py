"""S16: fit and prediction times of NuSVC, SVR, NuSVR and OneClassSVM against the fastest peer.

Each estimator runs with its defaults and with one other setting, on standardised columns and
targets. The small and medium cases take under a minute; the large ones take several.
"""

import argparse
import json
import logging
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import sklearn.svm
import sklearnex.svm
from safetensors.numpy import save_file
from sklearn.datasets import load_diabetes, make_friedman1
from sklearn.preprocessing import scale

import probsvm
from datasets import read_dataset
from measure import Ratios, silence_warnings

ROW_COUNTS = {"small": 400, "medium": 3000, "large": 20_000}
PREDICTED_ROW_COUNT = 2000
CLASSIFICATION_SETS = {
    "small": ["wdbc", "vehicle", "banana"],
    "medium": ["spambase", "satimage", "phoneme"],
    "large": ["magic", "letter"],
}
REGRESSION_SETS = {
    "small": ["diabetes", "concrete"],
    "medium": ["friedman", "abalone", "cpu_activity"],
    "large": ["friedman", "king_county_houses"],
}
SETTINGS = {
    "NuSVC": [{}, {"nu": 0.35}],
    "SVR": [{}, {"C": 10.0}],
    "NuSVR": [{}, {"nu": 0.2, "C": 5.0}],
    "OneClassSVM": [{}, {"nu": 0.1}],
}


def read_regression_set(name, directory):
    """Return X and y, or None for a set that needs a data directory and has none."""
    if name == "diabetes":
        return load_diabetes(return_X_y=True)
    if name == "friedman":
        return make_friedman1(ROW_COUNTS["large"], noise=1, random_state=0)
    if directory is None:
        return None
    frame = pd.read_csv(Path(directory) / "regression" / f"{name}.csv.gz").select_dtypes("number")
    return frame.drop(columns="target").to_numpy(float), frame["target"].to_numpy(float)


def iterate_cases(estimator, size, directory):
    is_regressor = estimator.endswith("SVR")
    for name in (REGRESSION_SETS if is_regressor else CLASSIFICATION_SETS)[size]:
        if data := (read_regression_set if is_regressor else read_dataset)(name, directory):
            rows = np.random.default_rng(0).permutation(len(data[1]))[: ROW_COUNTS[size]]
            X, y = np.ascontiguousarray(scale(data[0][rows])), data[1][rows]
            yield name, X, scale(y) if is_regressor else np.unique(y, return_inverse=True)[1]


def measure_short_seconds(function, clock):
    """Return the median time of the calls that fit in 0.1 s, of which there is at least one."""
    times = []
    while sum(times) < 0.1:
        start = clock()
        function()
        times.append(clock() - start)
    return float(np.median(times))


def time_estimator(model, X, y, X_new, clock):
    return {
        "fit": measure_short_seconds(lambda: model.fit(X, y), clock),
        "predict": measure_short_seconds(lambda: model.predict(X_new), clock),
    }


def time_crate(estimator, params, X, y, X_new):
    case = json.dumps({"estimator": estimator, "C": 1.0, "nu": 0.5} | params)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "case.safetensors"
        save_file({"x": X, "y": y[:, None].astype(float), "new": X_new}, path)
        command = ["cargo", "bench", "--quiet", "--bench", "cases", "--", path, case]
        return json.loads(subprocess.check_output(command, cwd=Path(__file__).parent))


def time_case(ratios, estimator, params, case, options):
    name, X, y = case
    X_new = X[np.arange(PREDICTED_ROW_COUNT) % len(X)]
    clock = time.process_time if options.cpu_time else time.perf_counter
    threads = {"n_jobs": 1} if options.cpu_time else {}
    peers = [getattr(sklearn.svm, estimator)(**params)]
    if hasattr(sklearnex.svm, estimator):
        peers.append(getattr(sklearnex.svm, estimator)(**params, **threads))
    peer_times = [time_estimator(peer, X, y, X_new, clock) for peer in peers]
    model = getattr(probsvm, estimator)(**params, **threads)
    our_times = {"": time_estimator(model, X, y, X_new, clock)}
    if options.crate:
        our_times[", crate"] = time_crate(estimator, params, X, y, X_new)
    label = " ".join([name, str(len(X)), *(f"{key}={value}" for key, value in params.items())])
    for suffix, times in our_times.items():
        for step, seconds in times.items():
            fastest = min(peer[step] for peer in peer_times)
            ratios.add(f"{estimator} {step}{suffix}", label, seconds, fastest)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a directory with regression/*.csv.gz, for more sets")
    parser.add_argument("--sizes", nargs="+", choices=ROW_COUNTS, default=["small", "medium"])
    parser.add_argument("--only", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--crate", action="store_true", help="also time the Rust crate")
    parser.add_argument("--cpu-time", action="store_true", help="CPU seconds on one thread")
    options = parser.parse_args()
    silence_warnings()
    logging.getLogger("sklearnex").setLevel(logging.ERROR)
    ratios = Ratios()
    for estimator in options.only:
        for size in options.sizes:
            for case in iterate_cases(estimator, size, options.data):
                for params in SETTINGS[estimator]:
                    time_case(ratios, estimator, params, case, options)
    ratios.print_summary()


if __name__ == "__main__":
    main()
