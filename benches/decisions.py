"""The accuracy and cost of prior correction, intervals and explanations.

Times are CPU times on one thread.
"""

import argparse
import time

import numpy as np
import pandas as pd
from scipy.stats import spearmanr
from threadpoolctl import threadpool_limits

import real_tables
import simulations
from measure import silence_warnings
from probsvm import PVMClassifier

TEST_ROW_COUNT = 1000
# The fits to average at each size. Errors within one fit are correlated, so several are needed.
FIT_COUNTS = {300: 10, 2000: 3, 20_000: 2}
# A model's parameters, the number of added noise columns, and the maximum row count.
SETTINGS = {
    "default": ({}, 0, 20_000),
    "30 noise columns": ({}, 30, 2000),
    "rank 100": ({"n_components": 100}, 0, 2000),
    "C=1, gamma=scale": ({"C": 1, "gamma": "scale"}, 0, 2000),
    "linear kernel": ({"kernel": "linear"}, 0, 20_000),
}


def measure_cpu_seconds(function, repeats=5):
    def time_call():
        start = time.process_time()
        function()
        return time.process_time() - start

    return min(time_call() for _ in range(repeats))


def draw_frame(simulation, row_count, seed, noise_column_count=0):
    X, y, true_probabilities = simulations.draw(simulation, row_count, seed)
    added = np.random.default_rng([seed, noise_column_count]).normal(
        size=(row_count, noise_column_count)
    )
    return (
        pd.DataFrame(X).join(pd.DataFrame(added).add_prefix("noise")).rename(columns=str),
        y,
        true_probabilities,
    )


def measure_coverage(simulation, row_count, params, noise_column_count, fit_count):
    """Return the fraction of true probabilities that 90% intervals cover, and their mean width."""
    X, _, true_probabilities = draw_frame(simulation, TEST_ROW_COUNT, fit_count, noise_column_count)
    samples = (
        draw_frame(simulation, row_count, seed, noise_column_count)[:2] for seed in range(fit_count)
    )
    models = (PVMClassifier(n_jobs=1, **params).fit(*sample) for sample in samples)
    low, high = np.moveaxis([model.predict_interval(X) for model in models], -1, 0)
    return ((low <= true_probabilities) & (true_probabilities <= high)).mean(), (high - low).mean()


def report_intervals(options):
    print("The percentage of true probabilities within their 90% interval")
    chosen = simulations.CHOOSING if options.choosing else simulations.HELD_BACK
    for name in SETTINGS if options.settings else ["default"]:
        params, noise_column_count, max_row_count = SETTINGS[name]
        is_linear = params.get("kernel") == "linear"
        cases = [case for case in chosen if not is_linear or case in simulations.LINEAR]
        results = {
            (row_count, case.__name__): measure_coverage(
                case, row_count, params, noise_column_count, fit_count * options.repeats
            )
            for row_count, fit_count in FIT_COUNTS.items()
            for case in cases
            if row_count <= max_row_count
        }
        covered, widths = (pd.DataFrame(results).loc[index].unstack(sort=False) for index in (0, 1))
        table = (100 * covered.assign(mean=covered.mean(axis=1))).round().astype(int)
        print(
            f"\n{name}\n{table.assign(width=widths.mean(axis=1).round(3)).to_string()}", flush=True
        )


def report_priors(options):
    print("The first class is made ten times rarer; 4,000 training rows")
    print(f"{'':16} {'new rate':>9} {'as fitted':>9} {'given':>9} {'estimate':>9}")
    for simulation in simulations.HELD_BACK:
        model = PVMClassifier(n_jobs=1).fit(*draw_frame(simulation, 4000, 0)[:2])
        X, y, _ = draw_frame(simulation, 30_000, 1)
        is_sampled = (y != 0) | (np.arange(len(y)) % 10 == 0)
        X, proportions = X[is_sampled], np.bincount(y[is_sampled]) / is_sampled.sum()
        means = [
            model.predict_proba(X, priors=priors_argument)[:, 0].mean()
            for priors_argument in (None, proportions)
        ]
        rates = [proportions[0], *means, model.estimate_priors(X)[0]]
        print(f"{simulation.__name__:16}", *(f"{figure:9.4f}" for figure in rates), flush=True)


def report_explanations(options, row_count=20, background_row_count=50):
    import shap

    if (table := real_tables.read_table("credit_scoring", options.data)) is None:
        return
    split = real_tables.make_split("credit_scoring", table, 4000)
    model, X = PVMClassifier(n_jobs=1).fit(split.X, split.y), split.X_test
    predict_seconds, interval_seconds = (
        measure_cpu_seconds(lambda method=method: method(X))
        for method in (model.predict_proba, model.predict_interval)
    )
    slowdown = interval_seconds / predict_seconds
    print(f"credit_scoring: intervals take {slowdown:.1f} times a prediction")

    # shap needs numbers, so text goes to it as codes and comes back as categoricals.
    levels = {name: table[name].dropna().unique() for name in real_tables.get_string_columns(X)}

    def encode_levels(frame):
        codes = {
            name: pd.Categorical(frame[name], categories).codes
            for name, categories in levels.items()
        }
        return frame.assign(**codes).to_numpy(float)

    def predict_log_odds(codes):
        columns = dict(zip(X, codes.T, strict=True))
        for name, categories in levels.items():
            columns[name] = pd.Categorical.from_codes(columns[name].astype(int), categories)
        return model.predict_log_proba(pd.DataFrame(columns)) @ [-1, 1]

    start = time.process_time()
    explainer = shap.KernelExplainer(
        predict_log_odds, encode_levels(split.X[:background_row_count])
    )
    shap_values = explainer.shap_values(encode_levels(X[:row_count]), silent=True, l1_reg=False)
    shap_seconds, explain_seconds = (
        time.process_time() - start,
        measure_cpu_seconds(lambda: model.explain(X[:row_count])),
    )
    contributions = model.explain(X[:row_count]).values @ [-1, 1]
    ranks = spearmanr(
        np.abs(contributions).mean(axis=0), np.abs(shap_values).mean(axis=0)
    ).statistic
    print(
        f"{row_count} rows: explain {explain_seconds:.2g} s, "
        f"KernelExplainer {shap_seconds:.2g} s, {shap_seconds / explain_seconds:,.0f}×"
    )
    print(f"rank correlation of the columns' importances {ranks:.2f}")
    correlation = np.corrcoef(contributions.ravel(), shap_values.ravel())[0, 1]
    print(f"correlation of the contributions {correlation:.2f}")


REPORTS = {"priors": report_priors, "reasons": report_explanations, "intervals": report_intervals}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=REPORTS)
    parser.add_argument("--data", help="a directory with credit_scoring.csv.gz")
    parser.add_argument("--repeats", type=int, default=1, help="multiplies the intervals' fits")
    parser.add_argument("--settings", action="store_true", help="try the intervals' other SETTINGS")
    parser.add_argument("--choosing", action="store_true", help="use the simulations CHOOSING")
    options = parser.parse_args()
    silence_warnings()
    with threadpool_limits(1):
        for name in [options.only] if options.only else REPORTS:
            REPORTS[name](options)
            print()
