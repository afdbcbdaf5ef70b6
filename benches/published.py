"""Check SVC and ComparisonSVM against published results and against scikit-learn.

python benches/published.py [--data FOLDER] [--groups small medium large] [--seeds 3]
"""

import argparse
import warnings

import numpy as np
from scipy.stats import gmean
from sklearn import svm
from sklearn.metrics import log_loss

from datasets import iterate_splits, read_dataset
from probsvm import SVC, ComparisonSVM

MAX_LOG_LOSS_RATIO = 1.02


def check_value(name, actual, expected):
    agrees = np.allclose(actual, expected, rtol=0, atol=1e-8)
    print(f"{'ok  ' if agrees else 'FAIL'} {name}: {actual}, published {expected}")
    return agrees


def check_khan(directory):
    """Khan et al. (2001), as fitted in An Introduction to Statistical Learning."""
    train, test = read_dataset("khan_train", directory), read_dataset("khan_test", directory)
    if not (train and test):
        return
    model = SVC(kernel="linear", C=10, scale=True).fit(*train)
    errors = [int((model.predict(X) != y).sum()) for X, y in (train, test)]
    yield check_value("Khan, support vectors by class", model.n_support_.tolist(), [7, 20, 11, 20])
    yield check_value("Khan, training and test errors", errors, [0, 2])


def check_comparison_pairs(directory):
    """The `separable` pairs of T. D. Hocking's R package rankSVMcompare."""
    if not (data := read_dataset("comparison_pairs", directory)):
        return
    pairs, y = data[0].reshape(-1, 2, 2), data[1] - 1
    model = ComparisonSVM(C=np.inf, tol=1e-9).fit(pairs, y)
    yield check_value("pairs, errors", int((model.predict(pairs) != y).sum()), 0)
    yield check_value("pairs, margin", round(model.margin_, 8), 0.27452371)
    yield check_value(
        "pairs, coefficients", model.coef_.round(8).tolist(), [0.00829646, 0.18426415]
    )
    yield check_value("pairs, support vectors", len(model.support_), 3)


def print_parity(kernel):
    """The largest differences from scikit-learn on the small sets, at a tight tolerance."""
    max_decision_error, max_intercept_error, mismatch_count, row_count = 0.0, 0.0, 0, 0
    for split in iterate_splits("small"):
        ours, theirs = (
            svc_class(kernel=kernel, tol=1e-8, decision_function_shape="ovo").fit(split.X, split.y)
            for svc_class in (SVC, svm.SVC)
        )
        X = split.X_test[:500]
        max_decision_error = max(
            max_decision_error,
            np.abs(ours.decision_function(X) - theirs.decision_function(X)).max(),
        )
        max_intercept_error = max(
            max_intercept_error, np.abs(ours.intercept_ - theirs.intercept_).max()
        )
        mismatch_count, row_count = (
            mismatch_count + (ours.predict(X) != theirs.predict(X)).sum(),
            row_count + len(X),
        )
    print(
        f"     {kernel}: decision values within {max_decision_error:.0e}, "
        f"intercepts within {max_intercept_error:.0e}, "
        f"{mismatch_count} of {row_count} labels differ"
    )


def compute_platt_loss(svc_class, split, seed):
    model = svc_class(probability=True, random_state=seed).fit(split.X, split.y)
    return log_loss(split.y_test, model.predict_proba(split.X_test))


def check_probabilities(group, directory, seed_count):
    """Test log loss with `probability=True`, averaged over the seeds of the folds."""
    losses = {}
    for split in iterate_splits(group, directory):
        for seed in range(seed_count):
            loss_pair = [compute_platt_loss(svc_class, split, seed) for svc_class in (SVC, svm.SVC)]
            losses.setdefault(split.name, []).append(loss_pair)
    ratios = {}
    for name, values in losses.items():
        ours, theirs = np.mean(values, axis=0)
        ratios[name] = ours / theirs
        print(f"     {name:14} {ours:.4f} against {theirs:.4f}: {ratios[name]:.3f}")
    worst = max(ratios, key=ratios.get)
    agrees = ratios[worst] <= MAX_LOG_LOSS_RATIO
    print(
        f"{'ok  ' if agrees else 'FAIL'} log loss, {group}: {gmean(list(ratios.values())):.3f} "
        f"of scikit-learn's; worst {ratios[worst]:.3f} ({worst})"
    )
    return agrees


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a directory with the Khan, comparison and credit data")
    parser.add_argument("--groups", nargs="*", default=["small", "medium"])
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "The `probability` parameter", FutureWarning)
    results = [*check_khan(args.data), *check_comparison_pairs(args.data)]
    for kernel in ("rbf", "poly", "linear", "sigmoid"):
        print_parity(kernel)
    results += [check_probabilities(group, args.data, args.seeds) for group in args.groups]
    raise SystemExit(not all(results))


if __name__ == "__main__":
    main()
