"""`evaluate`: validates its arguments, then cross-validates or scores a fitted model."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from .._analysis.checks import as_labels, as_weights, check_count, resolve_target_class
from .._analysis.columns import count_rows
from .._analysis.costs import as_costs
from .._analysis.models import takes_kernel_matrix
from .._inputs import check_index_alignment
from ._dependence import add_dependent_folds
from ._fitting import Trainer
from ._replicates import average_groups
from ._report import Report
from ._resampling import make_splitter, split_rows
from ._segments import as_segments, get_group_segments
from ._study import Study
from .selection import add_feature_selection, has_leaking_selector

_SEED_LIMIT = 2**31 - 1
_DEFAULT_FOLD_COUNT = 5


def evaluate(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    *,
    cv: Any = None,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    segments: ArrayLike | str | None = None,
    costs: Any = None,
    stratify: bool = True,
    average_replicates: bool = False,
    select_features: Any = None,
    positive_class: Any = None,
    permutations: int = 0,
    n_jobs: int | None = None,
    random_state: int | np.random.RandomState | None = 0,
) -> Report:
    """Cross-validate a classifier and refit it on all rows, or score a fitted one as it is.

    Parameters
    ----------
    estimator : scikit-learn classifier
        Cloned, never changed. Without `predict_proba`, the probability scores are None.
    X : array, data frame or sparse matrix
        The rows, in any form that the estimator takes; square for a precomputed kernel.
    y : array of shape (rows,)
        Class labels.
    cv : int, splitter, iterable of (train, test) or "prefit", optional
        A number gives that many shuffled folds. The default is 5, and without `groups` also
        `Report.clustered` and `Report.forward` where rows are dependent. With "prefit", or a
        `FrozenEstimator`, nothing is fitted, and `y` may lack some of the model's classes.
    groups : array of shape (rows,), optional
        Rows of one group stay in one fold. Also passed to a `fit` that takes `groups`.
        The intervals count each group as one observation.
    sample_weight : array of shape (rows,), optional
        Weights the rows in every fit and every metric.
    segments : array of shape (rows,) or str, optional
        Each row's segment, such as its region or month, or the name of a column of `X`.
        The report then has the metrics of each segment.
    costs : array of shape (classes, classes) or dict of dicts, optional
        ``costs[true][predicted]``. Each prediction is then the class of least expected cost, if
        the estimator gives probabilities, and the report gains the mean cost.
    stratify : bool, default=True
        Keep the class proportions in each fold, when `cv` is a number.
    average_replicates : bool, default=False
        First replace the rows of each group by their mean.
    select_features : int or selector, optional
        Keep that many columns, by ANOVA for numbers and χ² for text, or those that the selector
        keeps. Fitted in each fold. See `selection.SelectionPipeline` for the probabilities.
    positive_class : label, optional
        The class that precision, recall, specificity, F1 and the ranking metrics describe.
        By default the second of two classes, or the mean over more than two.
    permutations : int, default=0
        Repeat the cross-validation on this many shuffles of `y`, for a p-value of the accuracy,
        or with `costs` of the cost.
    n_jobs : int, optional
        Folds and permutations to run at once, as in joblib. It does not change the result.
    random_state : int, RandomState or None, default=0
        Seeds the folds and the shuffles, not the estimator.

    Returns
    -------
    Report
        Print it for the metrics, each with its interval and its baseline.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from probsvm import evaluate
    >>> report = evaluate(GaussianNB(), *load_iris(return_X_y=True))
    >>> report.pooled["accuracy"] > report.baseline["accuracy"]
    True
    """
    if not hasattr(estimator, "__sklearn_tags__") or not is_classifier(estimator):
        raise ValueError(f"estimator must be a scikit-learn classifier; got {estimator!r}.")
    check_count(permutations, "permutations", 0)
    is_prefit = isinstance(estimator, FrozenEstimator) or (isinstance(cv, str) and cv == "prefit")
    if isinstance(estimator, FrozenEstimator):
        estimator = estimator.estimator
    if is_prefit and select_features is not None:
        raise ValueError(
            f"select_features must be None for a prefit model; got {select_features!r}."
        )
    check_index_alignment(X, y=y, sample_weight=sample_weight, groups=groups, segments=segments)
    y = as_labels(y, "y")
    check_classification_targets(y)
    X = X.tocsr() if hasattr(X, "tocsr") else X
    if (row_count := count_rows(X)) != len(y):
        raise ValueError(f"X and y have inconsistent numbers of rows: {row_count} and {len(y)}.")
    groups = None if groups is None else as_labels(groups, "groups", row_count)
    weights = None if sample_weight is None else as_weights(sample_weight, row_count)
    row_segments = None if segments is None else as_segments(segments, X, row_count)
    classes = _get_model_classes(estimator, y) if is_prefit else _get_label_classes(y)
    positive = resolve_target_class(positive_class, classes, "positive_class")
    costs = None if costs is None else as_costs(costs, classes)

    if takes_kernel_matrix(estimator):
        if average_replicates or select_features is not None:
            raise ValueError(
                "average_replicates and select_features need features, not a precomputed kernel."
            )
        X = X if is_prefit else _as_square_kernel(X, row_count)
    row_groups = groups
    if average_replicates:
        if groups is None:
            raise ValueError("average_replicates=True needs groups; got groups=None.")
        row_segments = None if row_segments is None else get_group_segments(row_segments, groups)
        X, y, weights, row_groups = average_groups(X, y, weights, groups)
        groups = None
    name, notes = type(estimator).__name__, _describe_estimator(estimator)
    if select_features is not None:
        estimator = add_feature_selection(estimator, select_features, X)

    trainer = Trainer(estimator, X, y, weights, groups, classes, costs, select_features is not None)
    study = Study(trainer, name, positive, row_groups, row_segments, n_jobs)
    rng = check_random_state(random_state)
    if is_prefit:
        return study.score_fitted_model(permutations, rng)

    seed = random_state if isinstance(random_state, int) else rng.randint(_SEED_LIMIT)
    fold_rule = _DEFAULT_FOLD_COUNT if cv is None else cv
    splitter = make_splitter(fold_rule, stratify=stratify, is_grouped=groups is not None, seed=seed)
    splits = split_rows(splitter, X, y, groups)
    all_rows = np.arange(len(y))
    model = trainer.fit(all_rows)
    training = trainer.predict_split(model, (all_rows, all_rows))
    report = study.cross_validate(splits, model, training)
    if cv is None and row_groups is None:
        group_splitter = make_splitter(fold_rule, stratify=stratify, is_grouped=True, seed=seed)
        report = add_dependent_folds(report, study, group_splitter, training)
    null_scores = study.run_permutations(splitter, permutations, training, rng)
    return replace(report, permutation_scores=null_scores, notes=[*report.notes, *notes])


def _get_label_classes(y: np.ndarray) -> np.ndarray:
    if len(classes := np.unique(y)) < 2:
        raise ValueError(
            f"y has only one class, {classes.tolist()[0]!r}; cross-validation needs at least two. "
            'To score a fitted model, pass cv="prefit".'
        )
    return classes


def _get_model_classes(model: Any, y: np.ndarray) -> np.ndarray:
    check_is_fitted(model, msg='cv="prefit" needs a fitted estimator; this %(name)s is not fitted.')
    classes = np.unique(model.classes_)
    if unknown := set(np.unique(y).tolist()) - set(classes.tolist()):
        raise ValueError(
            f"y contains {sorted(unknown)!r:.100}, but the model's classes are {classes.tolist()}."
        )
    return classes


def _as_square_kernel(X: Any, row_count: int) -> Any:
    if np.shape(X) != (row_count, row_count):
        raise ValueError(f"A precomputed kernel must be square; X has shape {np.shape(X)}.")
    return X if hasattr(X, "tocsr") else np.asarray(X)


def _describe_estimator(estimator: Any) -> list[str]:
    """Return the notes on `estimator` that a cross-validated report needs."""
    notes = []
    with suppress(NotFittedError):
        check_is_fitted(estimator)
        notes.append(
            "The estimator was already fitted, but these scores are those of refitted copies. "
            'To score it as it is, pass cv="prefit".'
        )
    if has_leaking_selector(estimator):
        notes.append(
            "The pipeline selects columns before a classifier that calibrates itself on the same "
            "rows, which makes it overconfident. Pass the selector as select_features instead."
        )
    return notes
