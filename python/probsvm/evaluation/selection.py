"""The steps of the model that `evaluate(select_features=...)` returns.

An estimator that calibrates itself on folds of its rows is misled by a selection that has seen
them all: even among noise, the selected columns separate the classes in every fold. So the whole
pipeline is cross-validated, and its probabilities p are shrunk towards the class priors π:

    p′ ∝ π (p / π)^a,   with the a in [0, 1] that gives the least held-out log loss.
"""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, clone
from sklearn.feature_selection import SelectorMixin, VarianceThreshold
from sklearn.metrics import accuracy_score
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, _safe_indexing
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, has_fit_parameter, validate_data

from .._analysis.association import compute_association_scores
from .._analysis.checks import as_labels, as_weights, check_count
from .._analysis.columns import ColumnDict, as_table, select_columns
from .._analysis.models import get_final_estimator
from .._columns import get_column_labels
from .._decisions import Costs, Decisions, Priors
from .._explanation import Explanation
from .._tables import create_default_names
from ._fitting import Trainer
from ._metrics import Predictions, pool_predictions
from ._resampling import make_splitter
from ._routing import fit_with_metadata

__all__ = ["BestColumns", "SelectionPipeline"]

_INNER_FOLD_COUNT = 5
_MIN_PROBABILITY = 1e-15
# The parameters that are keyed by column name or index, or have an entry for each column.
_COLUMN_PARAMS = ("column_types", "monotonic_cst")


class BestColumns(SelectorMixin, BaseEstimator):
    """Keep the `k` columns most related to the class: by ANOVA for numbers, by χ² for text.

    Missing values count as a level. The selected columns are returned unchanged.
    """

    def __init__(self, k: int = 10) -> None:
        self.k = k

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Score each column; see `scores_`."""
        X = as_table(X)
        check_count(self.k, "select_features", 1)
        if self.k > X.shape[1]:
            raise ValueError(
                f"select_features={self.k} needs that many columns; X has shape {X.shape}."
            )
        validate_data(self, X, skip_check_array=True)
        if isinstance(X, ColumnDict):
            self.n_features_in_ = X.shape[1]
            self.feature_names_in_ = np.array(X.columns, dtype=object)
        row_count = X.shape[0]
        self.scores_ = compute_association_scores(
            X, as_labels(y, "y", row_count), as_weights(sample_weight, row_count)
        )
        return self

    def transform(self, X: Any) -> Any:
        """Return the selected columns, matched by name if they have names."""
        selected = self.get_support(indices=True).tolist()
        if (input_names := get_column_labels(X)) is not None and hasattr(self, "feature_names_in_"):
            names = self.feature_names_in_[selected].tolist()
            if absent := [name for name in names if name not in input_names]:
                raise ValueError(f"X lacks the column {absent[0]!r}, which the model needs.")
            return select_columns(X, names)
        X = as_table(X)
        validate_data(self, X, reset=False, skip_check_array=True)
        return _safe_indexing(X, selected, axis=1)

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return np.argsort(np.argsort(-self.scores_, kind="stable")) < self.k

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def _has_probabilities(pipeline: Pipeline) -> bool:
    return hasattr(pipeline[-1], "predict_proba")


def _has_pvm(pipeline: Pipeline) -> bool:
    return isinstance(pipeline[-1], Decisions)


class SelectionPipeline(Pipeline):
    """A selector and a classifier, whose probabilities are corrected for selection bias.

    With a `PVMClassifier` it takes priors and costs, and explains itself. It has no
    `predict_interval`, since the classifier's intervals know nothing of the selection.

    Attributes
    ----------
    shrinkage_ : float or None
        The power `a`, from 0 (uninformative columns) to 1 (no shrinkage). None for
        a classifier that does not cross-validate itself, whose output is left as it is.
    shares_ : ndarray of shape (classes,)
        The probabilities at a power of 0.
    """

    _fits_shrinkage = True

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Select and fit on all the rows, then fit the shrinkage on inner folds."""
        y = as_labels(y, "y")
        weights = None if sample_weight is None else as_weights(sample_weight, len(y))
        groups = None if groups is None else as_labels(groups, "groups", len(y))
        selector, classifier = self[0], self[-1]
        takes_weights = has_fit_parameter(selector, "sample_weight")
        fit_with_metadata(selector, X, y, weights if takes_weights else None, groups)
        X_selected = selector.transform(X)
        with _restrict_column_params(classifier, selector.get_support(), X, X_selected):
            fit_with_metadata(classifier, X_selected, y, weights, groups)
        self.shrinkage_: float | None = None
        if self._fits_shrinkage and _has_probabilities(self) and _cross_validates(classifier):
            unshrunk = _Unshrunk(self.steps)
            self._fit_shrinkage(Trainer(unshrunk, X, y, weights, groups, np.asarray(self.classes_)))
        return self

    def _fit_shrinkage(self, trainer: Trainer) -> None:
        y = trainer.y
        true_indices = np.searchsorted(trainer.classes, y)
        weights = as_weights(trainer.weights, len(y))
        weights = weights * _get_class_weights(self[-1], trainer.classes, y)[true_indices]
        self.shares_ = np.bincount(true_indices, weights) / weights.sum()
        if not (fold_predictions := _predict_inner_folds(trainer, weights)):
            warnings.warn(
                "There are too few rows to cross-validate the selection of columns, so the "
                "probabilities may be too confident; add rows, or give the classifier a lower cv.",
                stacklevel=2,
            )
            return
        held_out = pool_predictions(fold_predictions)

        def compute_loss(power: float) -> float:
            logs = self._shrink_log_probabilities(held_out.probabilities, power)
            true_logs = logs[np.arange(len(logs)), held_out.true_indices]
            return -np.average(true_logs, weights=weights[held_out.rows])

        self.shrinkage_ = float(minimize_scalar(compute_loss, bounds=(0, 1), method="bounded").x)

    def _shrink_log_probabilities(self, probabilities: Any, power: float) -> np.ndarray:
        log_probabilities, log_priors = (
            np.log(np.maximum(p, _MIN_PROBABILITY)) for p in (probabilities, self.shares_)
        )
        return log_softmax(power * log_probabilities + (1 - power) * log_priors, axis=1)

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any, *, priors: Priors | None = None) -> np.ndarray:
        """Predict each class's probability.

        Parameters
        ----------
        X : table of shape (rows, columns)
            With every column, kept or not.
        priors : dict or array of shape (classes,), optional
            As in `PVMClassifier.predict_proba`, which the classifier must then be.

        Returns
        -------
        ndarray of shape (rows, classes)
        """
        probabilities = super().predict_proba(X)
        if self.shrinkage_ is not None:
            probabilities = np.exp(self._shrink_log_probabilities(probabilities, self.shrinkage_))
        if priors is None:
            return probabilities
        return self._require_pvm("priors")._apply_priors(probabilities, priors)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any, *, priors: Priors | None = None) -> np.ndarray:
        """Return the logarithm of `predict_proba`, for the same arguments."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X, priors=priors))

    def predict(
        self, X: Any, *, priors: Priors | None = None, costs: Costs | None = None
    ) -> np.ndarray:
        """Predict each row's most probable class, or with `costs` the one of least expected cost.

        Parameters
        ----------
        X : table of shape (rows, columns)
        priors, costs : dict or array, optional
            As in `PVMClassifier.predict`, which the classifier must then be.

        Returns
        -------
        ndarray of shape (rows,)
        """
        check_is_fitted(self)
        if priors is not None or costs is not None:
            pvm = self._require_pvm("priors and costs")
            return pvm._select_labels(self.predict_proba(X, priors=priors), costs)
        if self.shrinkage_ is None:
            return super().predict(X)
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    @available_if(_has_pvm)
    def estimate_priors(self, X: Any) -> np.ndarray:
        """Estimate the class priors of unlabelled rows, as `PVMClassifier` does.

        Parameters
        ----------
        X : table of shape (rows, columns)

        Returns
        -------
        ndarray of shape (classes,)
        """
        return self[-1]._estimate_priors_from_probabilities(self.predict_proba(X))

    @available_if(_has_pvm)
    def explain(self, X: Any) -> Explanation:
        """Split each prediction into a contribution from each column that was kept.

        Parameters
        ----------
        X : table of shape (rows, columns)

        Returns
        -------
        Explanation
            It adds up to this pipeline's `predict_proba`, shrinkage included.
        """
        check_is_fitted(self)
        explanation = self[-1].explain(self[0].transform(X))
        explanation = replace(explanation, feature_names=self[0].get_feature_names_out().tolist())
        if (power := self.shrinkage_) is None:
            return explanation
        with np.errstate(divide="ignore"):
            base_values = power * explanation.base_values + (1 - power) * np.log(self.shares_)
        return replace(explanation, values=power * explanation.values, base_values=base_values)

    def _require_pvm(self, parameter_name: str) -> Decisions:
        if not _has_pvm(self):
            raise ValueError(
                f"{type(self[-1]).__name__} takes no {parameter_name}; use a PVMClassifier."
            )
        return self[-1]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the accuracy of `predict`."""
        return accuracy_score(y, self.predict(X), sample_weight=sample_weight)

    def __getitem__(self, index: Any) -> Any:
        return (
            Pipeline(self.steps[index]) if isinstance(index, slice) else super().__getitem__(index)
        )


class _Unshrunk(SelectionPipeline):
    """The pipeline as it is fitted on each inner fold."""

    _fits_shrinkage = False


@contextmanager
def _restrict_column_params(
    classifier: Any, support: np.ndarray, X: Any, X_selected: Any
) -> Iterator[None]:
    """Make the classifier's `_COLUMN_PARAMS`, which describe `X`, describe `X_selected` instead."""
    params = classifier.get_params(deep=False)
    original = {name: params[name] for name in _COLUMN_PARAMS if params.get(name) is not None}
    names = list(map(str, get_column_labels(X) or create_default_names(len(support))))
    new_keys = get_column_labels(X_selected) or range(support.sum())
    new_key_by_index = dict(zip(np.flatnonzero(support).tolist(), new_keys, strict=True))

    def restrict(values: Any) -> Any:
        if not isinstance(values, Mapping):
            return np.asarray(values)[support] if np.shape(values) == support.shape else values
        restricted = {}
        for key, value in values.items():
            index = names.index(str(key)) if str(key) in names else key
            if not (isinstance(index, Integral) and -len(names) <= int(index) < len(names)):
                restricted[key] = value  # The classifier rejects an unknown column.
            elif support[int(index)]:
                restricted[new_key_by_index[int(index) % len(names)]] = value
        return restricted

    classifier.set_params(**{name: restrict(values) for name, values in original.items()})
    try:
        yield
    finally:
        classifier.set_params(**original)


def _predict_inner_folds(trainer: Trainer, weights: np.ndarray) -> list[Predictions]:
    """Predict the held-out rows of each inner fold whose class it could learn."""
    y, groups = trainer.y, trainer.groups
    group_count = len(y) if groups is None else len(np.unique(groups))
    largest_class = int(np.unique(y, return_counts=True)[1].max())
    if (fold_count := min(_INNER_FOLD_COUNT, group_count, largest_class)) < 2:
        return []
    splitter = make_splitter(fold_count, stratify=True, is_grouped=groups is not None, seed=0)
    fold_predictions = []
    for train, test in splitter.split(y, y, groups):
        trained_classes = trainer.get_weighted_classes(train)
        test = test[np.isin(y[test], trained_classes)]
        if len(trained_classes) > 1 and weights[test].any():
            # The fit on all rows succeeded, so a ValueError here means too few rows.
            with suppress(ValueError):
                fold_predictions.append(trainer.predict_split(trainer.fit(train), (train, test)))
    return fold_predictions


def _cross_validates(classifier: Any) -> bool:
    """Recognise one that tunes or calibrates itself, by its `cv` or Platt's `probability`."""
    settings = [(name.split("__")[-1], value) for name, value in classifier.get_params().items()]
    return any(
        name == "cv" or (name == "probability" and value is True) for name, value in settings
    )


def has_leaking_selector(estimator: Any) -> bool:
    """Return whether a pipeline selects columns by `y` before a self-calibrating classifier."""
    if not isinstance(estimator, Pipeline) or isinstance(estimator, SelectionPipeline):
        return False
    *steps, classifier = (step for _, step in estimator.steps)
    selectors = [step for step in steps if isinstance(step, SelectorMixin)]
    is_supervised = any(not isinstance(selector, VarianceThreshold) for selector in selectors)
    return is_supervised and hasattr(classifier, "predict_proba") and _cross_validates(classifier)


def _get_class_weights(classifier: Any, classes: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The weights of the classes that the probabilities refer to. Platt's scaling undoes them."""
    final = get_final_estimator(classifier)
    requested = None if hasattr(final, "probability") else getattr(final, "class_weight", None)
    if requested is None or isinstance(requested, str | dict):
        return compute_class_weight(requested, classes=classes, y=y)
    return np.asarray(requested, dtype=float)


def add_feature_selection(estimator: Any, selector: Any, X: Any) -> SelectionPipeline:
    """Put a selector, or `BestColumns` for a count, in front of the estimator."""
    if isinstance(selector, Real):
        selector = BestColumns(selector)  # type: ignore[arg-type]
    elif hasattr(selector, "get_support"):
        selector = clone(selector)
        library = type(X).__module__.partition(".")[0]
        if library in ("pandas", "polars") and hasattr(selector, "set_output"):
            # The estimator may pick its columns by name.
            selector.set_output(transform=library)
    else:
        raise ValueError(
            f"select_features must be a count or a scikit-learn selector; got {selector!r}."
        )
    return SelectionPipeline([("select", selector), ("classify", estimator)])
