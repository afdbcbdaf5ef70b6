"""Check `evaluate`: interval coverage, false positives of `compare`, and selection on noise."""

import argparse

import numpy as np
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, log_loss, roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from probsvm import PVMClassifier, evaluate


def simulate(group_count, copy_count, seed):
    """Five columns, four of them equally informative, with noisy copies of each row."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(group_count, 5))
    y = rng.random(group_count) < expit(0.8 * X[:, :4].sum(axis=1) - 1)
    groups = np.repeat(np.arange(group_count), copy_count)
    return X[groups] + rng.normal(0, 0.1, (len(groups), 5)), y[groups], groups


def report_coverage(draw_count, copy_count):
    """How often an interval covers the score of the report's model on many new rows."""
    X_new, y_new, _ = simulate(20_000, 1, seed=draw_count)
    covered = []
    for seed in range(draw_count):
        X, y, groups = simulate(200, copy_count, seed)
        report = evaluate(
            LogisticRegression(), X, y, cv=5, groups=groups if copy_count > 1 else None
        )
        probabilities = report.model.predict_proba(X_new)[:, 1]
        true_scores = {
            "log_loss": log_loss(y_new, probabilities),
            "auc": roc_auc_score(y_new, probabilities),
            "accuracy": accuracy_score(y_new, probabilities > 0.5),
        }
        intervals = report.intervals
        covered.append(
            [
                intervals[name][0] <= value <= intervals[name][1]
                for name, value in true_scores.items()
            ]
        )
    rates = dict(zip(true_scores, np.mean(covered, axis=0).round(3).tolist(), strict=True))
    print(f"200 groups of {copy_count} rows: 95% intervals cover {rates}", flush=True)


def report_false_positives(draw_count, estimator):
    """How often two models that are equally good, on columns that mirror each other, differ."""
    models = [
        make_pipeline(make_column_transformer(("passthrough", columns)), estimator)
        for columns in ([0, 1], [2, 3])
    ]
    rejections = []
    for seed in range(draw_count):
        first, second = (evaluate(model, *simulate(200, 1, seed)[:2], cv=5) for model in models)
        rejections.append(first.compare(second).p_values["brier"] < 0.05)
    print(f"{estimator}: equal models differ at p < 0.05 in {np.mean(rejections):.3f}", flush=True)


def report_selection(draw_count, shift):
    """100 rows and 2,000 columns, five of which differ between the classes by `shift`."""
    results = []
    for seed in range(draw_count):
        y = np.arange(1100) % 2
        X = np.random.default_rng(seed).normal(size=(len(y), 2000))
        X[:, :5] += shift * y[:, None]
        model = evaluate(PVMClassifier(), X[:100], y[:100], select_features=20, cv=2).model
        predictions = (
            model.predict_proba(X[100:]),
            model[-1].predict_proba(model[0].transform(X[100:])),
        )
        results.append(
            [
                [probabilities.max(axis=1).mean(), log_loss(y[100:], probabilities)]
                for probabilities in predictions
            ]
        )
    for name, (confidence, loss) in zip(("model", "unshrunk"), np.mean(results, 0), strict=True):
        print(f"shift {shift}, {name}: mean confidence {confidence:.3f}, log loss {loss:.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=200)
    draw_count = parser.parse_args().draws
    for shift in (0, 1, 2):
        report_selection(max(draw_count // 20, 1), shift)
    for copy_count in (1, 5):
        report_coverage(draw_count, copy_count)
    for estimator in (LogisticRegression(), KNeighborsClassifier(5)):
        report_false_positives(draw_count, estimator)


if __name__ == "__main__":
    main()
