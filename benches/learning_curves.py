"""How the error against known probabilities falls as the rows grow.

The error, L1, is the mean over new rows of the summed absolute errors of their probabilities.
"""

import argparse
import time

import numpy as np

import datasets
from probsvm import PVMClassifier

SIMULATIONS = {
    "smooth": datasets.simulate,
    "additive": datasets.simulate_additive,
    "ripples": datasets.simulate_ripples,
}
ROW_COUNTS = [500, 2000, 6000, 20_000, 50_000, 100_000, 300_000, 1_000_000]


def compute_l1_errors(simulate, row_count):
    """The error of each of several draws; fewer of them where a fit takes long."""
    X_test, _, true_probabilities = simulate(10_000, seed=100)
    draw_count = 5 if row_count <= 10_000 else 3 if row_count <= 100_000 else 1
    models = (PVMClassifier().fit(*simulate(row_count, seed)[:2]) for seed in range(draw_count))
    return [
        np.abs(model.predict_proba(X_test) - true_probabilities).sum(1).mean() for model in models
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=[*SIMULATIONS], choices=[*SIMULATIONS])
    parser.add_argument("--rows", nargs="+", default=ROW_COUNTS, type=int)
    arguments = parser.parse_args()
    print(f"{'simulation':10} {'rows':>9} {'L1':>7} {'worst':>7} {'draws':>5} {'s each':>7}")
    for name in arguments.only:
        for row_count in arguments.rows:
            start = time.perf_counter()
            errors = compute_l1_errors(SIMULATIONS[name], row_count)
            seconds_per_draw = (time.perf_counter() - start) / len(errors)
            formatted = (
                f"{np.mean(errors):7.4f} {max(errors):7.4f} {len(errors):5} {seconds_per_draw:7.1f}"
            )
            print(f"{name:10} {row_count:9,} {formatted}", flush=True)


if __name__ == "__main__":
    main()
