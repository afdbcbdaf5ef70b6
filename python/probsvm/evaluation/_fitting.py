"""Fit an estimator on training rows and collect its predictions on held-out rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from .._analysis.checks import get_class_indices
from .._analysis.columns import select_rows
from .._analysis.models import takes_kernel_matrix
from .._columns import get_column_labels
from .._tables import read_unparsable_as_missing
from ._metrics import Predictions, select_classes
from ._resampling import Split
from ._routing import fit_with_metadata

# The decision value of a class that a fold never saw: below any real one, yet finite.
_LOWEST_DECISION = float(np.finfo(np.float32).min)


def _scores_class_pairs(model: Any) -> bool:
    """With three classes, one-vs-one and one-vs-rest decision values have the same shape."""
    return any(
        name.endswith("decision_function_shape") and value == "ovo"
        for name, value in model.get_params().items()
    )


@dataclass(frozen=True)
class Trainer:
    """An estimator and its data, to be fitted on any subset of the rows."""

    estimator: Any
    X: Any
    y: np.ndarray
    weights: np.ndarray | None
    groups: np.ndarray | None
    classes: np.ndarray
    costs: np.ndarray | None = None
    selects_features: bool = False

    def fit(self, train: np.ndarray) -> Any:
        """Fit a clone of the estimator on the rows `train`."""
        weights = None if self.weights is None else self.weights[train]
        groups = None if self.groups is None else self.groups[train]
        X = self._select_rows(train, train)
        return fit_with_metadata(clone(self.estimator), X, self.y[train], weights, groups)

    def predict_split(self, model: Any, split: Split) -> Predictions:
        """Predict the held-out rows of `split`, with a model fitted on its training rows."""
        train, test = split
        # The fit on all rows accepts tokens that the schema of a fold has never seen.
        with read_unparsable_as_missing():
            return self.predict(model, self._select_rows(test, train), test)

    def predict(self, model: Any, X: Any, row_indices: np.ndarray) -> Predictions:
        """Predict `X`, with a column for every class, whether or not `model` was trained on it."""
        seen_indices = get_class_indices(model.classes_, self.classes, "classes_")
        probabilities = decisions = None
        if hasattr(model, "predict_proba"):
            probabilities = self._expand_classes(model.predict_proba(X), seen_indices, 0.0)
        elif hasattr(model, "decision_function") and not (
            len(self.classes) > 2 and _scores_class_pairs(model)
        ):
            values = model.decision_function(X)
            values = np.column_stack([-values, values]) if values.ndim == 1 else values
            decisions = self._expand_classes(values, seen_indices, _LOWEST_DECISION)
        if probabilities is not None and self.costs is not None:
            predicted = select_classes(probabilities, self.costs)
        else:
            labels = np.ravel(model.predict(X))
            predicted = get_class_indices(labels, self.classes, "The prediction")
        return self._build_predictions(row_indices, predicted, probabilities, decisions)

    def run_fold(self, split: Split, template: Predictions) -> tuple[Predictions, Any]:
        """Return a fold's predictions, with the outputs of `template`, and its selected columns."""
        train, test = split
        if len(trained_classes := self.get_weighted_classes(train)) > 1:
            model = self.fit(train)
            return self.predict_split(model, split), self.get_selected_features(model)
        if len(trained_classes) == 0:
            raise ValueError("sample_weight is zero for every training row of a fold.")
        # Most classifiers reject a single class, and could only ever predict it.
        only_class = get_class_indices(trained_classes, self.classes, "y")
        ones, probabilities, decisions = np.ones((len(test), 1)), None, None
        if template.probabilities is not None:
            probabilities = self._expand_classes(ones, only_class, 0.0)
        if template.decisions is not None:
            decisions = self._expand_classes(ones, only_class, _LOWEST_DECISION)
        predicted = only_class.repeat(len(test))
        predictions = self._build_predictions(test, predicted, probabilities, decisions)
        return predictions, [] if self.selects_features else None

    def get_weighted_classes(self, rows: np.ndarray) -> np.ndarray:
        """Return the classes that have positive weight among `rows`."""
        labels = self.y[rows]
        if self.weights is not None:
            has_weight = self.weights[rows] > 0
            labels = labels[has_weight]
        return np.unique(labels)

    def get_selected_features(self, model: Any) -> list[Any] | None:
        """List the columns that a fitted model selected: names if X has them, else indices."""
        if not self.selects_features:
            return None
        selected = np.flatnonzero(model[0].get_support()).tolist()
        names = get_column_labels(self.X)
        return [names[column] for column in selected] if names else selected

    def _build_predictions(
        self,
        test: np.ndarray,
        predicted: np.ndarray,
        probabilities: np.ndarray | None,
        decisions: np.ndarray | None,
    ) -> Predictions:
        true_indices = get_class_indices(self.y[test], self.classes, "y")
        weights = np.ones(len(test)) if self.weights is None else self.weights[test]
        return Predictions(test, true_indices, weights, predicted, probabilities, decisions)

    def _select_rows(self, rows: np.ndarray, train: np.ndarray) -> Any:
        X = select_rows(self.X, rows)
        return _safe_indexing(X, train, axis=1) if takes_kernel_matrix(self.estimator) else X

    def _expand_classes(self, values: np.ndarray, indices: np.ndarray, fill: float) -> np.ndarray:
        if not np.isfinite(values).all():
            raise ValueError(
                f"{self.estimator!r} returned NaN or infinite probabilities or decision values."
            )
        expanded = np.full((len(values), len(self.classes)), fill)
        expanded[:, indices] = values
        return expanded
