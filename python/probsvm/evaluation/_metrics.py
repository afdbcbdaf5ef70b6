"""Score a set of predictions. A metric that the rows do not define is None, never NaN."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import ArrayLike

from .._analysis.proportions import compute_calibration_error

# In the order of the report. "sensitivity" is a second key for "recall", and is not listed.
METRIC_TITLES = {
    "log_loss": "Log loss",
    "brier": "Brier score",
    "calibration_error": "Calibration error",
    "auc": "AUC",
    "gini": "Gini",
    "ks": "KS",
    "average_precision": "Average precision",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall (sensitivity)",
    "specificity": "Specificity",
    "f1": "F1",
    "cost": "Cost per row",
}
METRICS = [*METRIC_TITLES, "sensitivity"]
_RANKING_METRICS = ("auc", "average_precision", "gini", "ks")
LOWER_IS_BETTER = ("log_loss", "brier", "calibration_error", "cost")

Scores = dict[str, float | None]


@dataclass(frozen=True)
class Predictions:
    """A model's predictions for some rows, with classes given by index."""

    rows: np.ndarray
    true_indices: np.ndarray
    weights: np.ndarray
    predicted: np.ndarray
    probabilities: np.ndarray | None
    decisions: np.ndarray | None

    def compute_confusion(self, class_count: int, weights: np.ndarray | None) -> np.ndarray:
        """Count or weigh the rows by true class (down) and predicted class (across)."""
        pair_indices = np.bincount(
            self.true_indices * class_count + self.predicted, weights, class_count**2
        )
        return pair_indices.reshape(class_count, class_count)

    def select_rows(self, indices: ArrayLike) -> Predictions:
        """Return the predictions at `indices`."""
        subsets = {
            name: values[indices] for name, values in vars(self).items() if values is not None
        }
        return replace(self, **subsets)

    def get_top_class(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's largest probability, and whether that class was the true one."""
        assert self.probabilities is not None
        return self.probabilities.max(axis=1), self.probabilities.argmax(
            axis=1
        ) == self.true_indices


def pool_predictions(folds: Sequence[Predictions]) -> Predictions:
    """Join the folds' predictions in the order of the input rows."""
    order = np.argsort(np.concatenate([fold.rows for fold in folds]), kind="stable")

    def concatenate_field(name: str) -> np.ndarray | None:
        arrays = [getattr(fold, name) for fold in folds]
        return None if arrays[0] is None else np.concatenate(arrays)[order]

    columns: dict = {field.name: concatenate_field(field.name) for field in fields(Predictions)}
    return Predictions(**columns)


def select_classes(probabilities: np.ndarray, costs: np.ndarray | None) -> np.ndarray:
    """Return each row's class of least expected cost; by default the most probable."""
    return probabilities.argmax(axis=1) if costs is None else (probabilities @ costs).argmin(axis=1)


def make_baseline_predictions(
    held_out: Predictions, class_count: int, costs: np.ndarray | None
) -> Predictions:
    """Return the best predictions that ignore X: the class priors, for every row."""
    class_priors = (
        np.bincount(held_out.true_indices, held_out.weights, class_count) / held_out.weights.sum()
    )
    probabilities = np.tile(class_priors, (len(held_out.rows), 1))
    predicted = select_classes(probabilities, costs)
    return replace(held_out, predicted=predicted, probabilities=probabilities, decisions=None)


class Scorer:
    """Scores one set of predictions under any weights. Per-row terms are computed once.

    A metric of one class against the rest is that of `positive`, or for None the classes' mean.
    """

    def __init__(
        self,
        predictions: Predictions,
        class_count: int,
        positive: int | None,
        costs: np.ndarray | None,
    ) -> None:
        self.predictions, self.class_count, self.positive = predictions, class_count, positive
        self.costs = costs
        true_indices, probabilities = predictions.true_indices, predictions.probabilities
        ranking = predictions.decisions if probabilities is None else probabilities
        # Each row's descending dense rank in each class's scores.
        columns = () if ranking is None else ranking.T
        self._ranks = [np.unique(-column, return_inverse=True)[1] for column in columns]
        self._row_values = {"accuracy": (true_indices == predictions.predicted).astype(float)}
        if costs is not None:
            self._row_values["cost"] = costs[true_indices, predictions.predicted]
        if probabilities is not None:
            one_hot = true_indices[:, None] == np.arange(class_count)
            squared_error = np.sum((probabilities - one_hot) ** 2, axis=1)
            # With two classes the customary score counts one of the two equal columns.
            self._row_values["brier"] = squared_error / 2 if class_count == 2 else squared_error
            self._row_values["log_loss"] = np.log(
                1 / probabilities[one_hot].clip(np.finfo(float).eps)
            )
            self._top_class = predictions.get_top_class()

    def select_rows(self, indices: ArrayLike) -> Scorer:
        """Return a scorer of the predictions at `indices`."""
        subset = self.predictions.select_rows(indices)
        return Scorer(subset, self.class_count, self.positive, self.costs)

    def compute_scores(self, weights: np.ndarray | None = None) -> Scores:
        """Return every metric, by default under the rows' own weights."""
        weights = self.predictions.weights if weights is None else weights
        scores: Scores = dict.fromkeys(METRICS)
        if not weights.any():
            return scores
        for name, values in self._row_values.items():
            scores[name] = float(np.average(values, weights=weights))
        if self.predictions.probabilities is not None:
            scores["calibration_error"] = compute_calibration_error(*self._top_class, weights)
        class_indices = range(self.class_count) if self.positive is None else [self.positive]
        for name, values in self.score_classes(class_indices, weights).items():
            scores[name] = None if np.isnan(values).all() else float(np.nanmean(values))
        return scores | {"sensitivity": scores["recall"]}

    def score_classes(
        self, class_indices: Sequence[int], weights: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Score each of some classes against the rest, with NaN where that is undefined."""
        weights = weights / weights.max()
        confusion = self.predictions.compute_confusion(self.class_count, weights)
        true_positives, actual = np.diag(confusion), confusion.sum(axis=1)
        errors = confusion - np.diag(true_positives)
        false_positives = errors.sum(axis=0)
        predicted_positives, negatives = true_positives + false_positives, actual.sum() - actual
        with np.errstate(invalid="ignore", divide="ignore"):
            values_by_metric = {
                # A class that occurs but is never predicted scores 0, not NaN, and lowers the mean.
                "precision": np.where(
                    (predicted_positives == 0) & (actual > 0),
                    0,
                    true_positives / predicted_positives,
                ),
                "recall": true_positives / actual,
                "specificity": np.clip(1 - false_positives / negatives, 0, 1),
                "f1": 2 * true_positives / (actual + predicted_positives),
            }
        selected = {name: values[list(class_indices)] for name, values in values_by_metric.items()}
        ranking_scores = np.array([self._score_ranking(index, weights) for index in class_indices])
        return selected | dict(zip(_RANKING_METRICS, ranking_scores.T, strict=True))

    def _score_ranking(self, class_index: int, weights: np.ndarray) -> tuple[float, ...]:
        """Return the `_RANKING_METRICS` of one class against the rest.

        The areas equal scikit-learn's, which would sort the rows again for every set of weights.
        """
        undefined = (np.nan,) * len(_RANKING_METRICS)
        if not self._ranks:
            return undefined
        ranks, is_positive = self._ranks[class_index], self.predictions.true_indices == class_index
        positive_weights = np.bincount(ranks, weights * is_positive)
        negative_weights = np.bincount(ranks, weights * ~is_positive)
        true_positives, false_positives = positive_weights.cumsum(), negative_weights.cumsum()
        positive_total, negative_total = true_positives[-1], false_positives[-1]
        if positive_total == 0 or negative_total == 0:
            return undefined
        concordant = negative_weights @ (true_positives - positive_weights / 2)
        auc = min(concordant / positive_total / negative_total, 1)
        predicted_positives = np.maximum(true_positives + false_positives, np.finfo(float).tiny)
        precisions = true_positives / predicted_positives
        average_precision = min(positive_weights @ precisions / positive_total, 1)
        ks = np.abs(true_positives / positive_total - false_positives / negative_total).max()
        return auc, average_precision, 2 * auc - 1, ks


def compute_mean_and_std(folds: Sequence[Scores]) -> tuple[Scores, Scores]:
    """Return each metric's mean and sample standard deviation over the folds that define it."""
    mean: Scores = {}
    std: Scores = {}
    for name in METRICS:
        values = [value for fold in folds if (value := fold[name]) is not None]
        mean[name] = float(np.mean(values)) if values else None
        std[name] = float(np.std(values, ddof=1)) if len(values) > 1 else None
    return mean, std
