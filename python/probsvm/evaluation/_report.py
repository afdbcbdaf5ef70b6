"""The result of `evaluate`."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from .._analysis.checks import encode_group_indices, get_class_indices, resolve_target_class
from .._analysis.costs import compute_threshold
from ._intervals import Interval, compute_intervals, compute_jackknife, inflate_replicates
from ._layout import build_blocks
from ._metrics import METRIC_TITLES, Predictions, Scorer, Scores, make_baseline_predictions
from ._paired import PairedComparison, compare_paired
from ._rendering import render_html, render_text
from ._segments import score_segments

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

_CLASS_METRICS = ("precision", "recall", "specificity", "f1", "auc", "average_precision")


@dataclass(frozen=True, eq=False)
class Fold:
    """One fold's held-out rows, its scores on them, and the features that it selected."""

    rows: np.ndarray
    scores: Scores
    confusion: np.ndarray
    selected_features: list[Any] | None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Report:
    """Held-out scores and predictions, and the model refitted on all rows unless it was prefit.

    Attributes
    ----------
    pooled, mean, std, training : dict
        Each metric over all held-out predictions, its mean and standard deviation over the
        folds, and its optimistic value on the final model's own training rows. None if undefined.
    intervals, baseline, per_class, per_segment : dict
        See each.
    is_refitted : bool
        False if the model was scored as it is. There is then one fold, and no training score.
    fold_covariances : dict or None
        The variance that dependence between folds adds to the Brier score and the accuracy.
    clustered, forward : Report or None
        The same evaluation on folds of clusters, if neighbouring rows are dependent, and on
        folds forward in time, if the rows have a time order. Only without `cv` and `groups`.
    confusion : array of shape (classes, classes)
        Held-out counts or weights, true class down and predicted across, in the order of `classes`.
    folds : list
        Each fold's `rows`, `scores`, `confusion` and `selected_features`.
    rows, groups, segments, sample_weight, y, predictions, probabilities, decisions : array or None
        One entry per held-out prediction, in input order. `decisions` stands in for
        `probabilities` when the estimator has only a `decision_function`.
    costs : array of shape (classes, classes) or None
    selected_features : list or None
        The columns that the final model kept: names for a data frame, else indices.
    permutation_scores : array of shape (permutations,)
        Pooled accuracy, or with `costs` the cost, on each shuffle of the labels.
    notes : list of str
        Caveats on the scores.
    model : classifier
        Fitted on all rows, feature selection included, so it takes rows with every column.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from probsvm import PVMClassifier, evaluate
    >>> report = evaluate(PVMClassifier(), *load_iris(return_X_y=True))
    >>> report.pooled["log_loss"] < report.baseline["log_loss"]
    True
    """

    estimator_name: str
    classes: np.ndarray
    positive_class: Any
    pooled: Scores
    mean: Scores
    std: Scores
    training: Scores
    confusion: np.ndarray
    folds: list[Fold]
    rows: np.ndarray
    groups: np.ndarray | None
    y: np.ndarray
    predictions: np.ndarray
    probabilities: np.ndarray | None
    decisions: np.ndarray | None
    selected_features: list[Any] | None
    permutation_scores: np.ndarray
    notes: list[str]
    model: Any
    sample_weight: np.ndarray | None = None
    costs: np.ndarray | None = None
    segments: np.ndarray | None = None
    is_refitted: bool = True
    fold_covariances: Scores | None = None
    clustered: Report | None = None
    forward: Report | None = None

    @cached_property
    def intervals(self) -> dict[str, Interval | None]:
        """The 95% interval of each pooled metric, as (low, high). A group is one observation."""
        scorer, group_indices = self._make_scorer(), self._get_group_indices()
        replicates = inflate_replicates(self._jackknife_scores, self.fold_covariances)
        intervals = compute_intervals(scorer, group_indices, replicates)
        return {name: intervals[name] for name in self.pooled}

    @cached_property
    def baseline(self) -> Scores:
        """Each metric for a constant that ignores X, and gives every row the class priors."""
        constant = make_baseline_predictions(self._get_predictions(), len(self.classes), self.costs)
        scores = self._make_scorer(constant).compute_scores()
        return {
            name: None if value is None else scores[name] for name, value in self.pooled.items()
        }

    @cached_property
    def per_class(self) -> dict[Any, Scores]:
        """For each class: its rows, share and mean probability, and its scores against the rest."""
        held_out, count = self._get_predictions(), len(self.classes)
        relative_weights = held_out.weights / held_out.weights.sum()
        means = (
            np.full(count, np.nan)
            if self.probabilities is None
            else relative_weights @ self.probabilities
        )
        scores = self._make_scorer().score_classes(range(count), held_out.weights)
        columns = {
            "rows": np.bincount(held_out.true_indices, minlength=count),
            "share": np.bincount(held_out.true_indices, relative_weights, count),
            "mean_probability": means,
            **{name: scores[name] for name in _CLASS_METRICS},
        }
        return {
            label: {
                name: None if np.isnan(values[index]) else values[index].item()
                for name, values in columns.items()
            }
            for index, label in enumerate(self.classes.tolist())
        }

    @cached_property
    def per_segment(self) -> dict[Any, Scores] | None:
        """For each segment: its rows, metrics, and positive share and mean probability."""
        return None if self.segments is None else score_segments(self._make_scorer(), self.segments)

    @property
    def threshold(self) -> float | None:
        """With `costs` and two classes, the probability above which the positive one is chosen."""
        if self.costs is None or self.probabilities is None or len(self.classes) > 2:
            return None
        return compute_threshold(self.costs, self.classes.tolist().index(self.positive_class))

    @property
    def p_value(self) -> float | None:
        """The permutation p-value of the accuracy, or the cost; None without `permutations`."""
        if self.permutation_scores.size == 0:
            return None
        gains = (self.permutation_scores - self._get_tested_score()) * (
            1 if self.costs is None else -1
        )
        # Weighted sums that are equal may differ by rounding, and ties must count.
        exceedance_count = np.count_nonzero(gains >= -1e-12 * abs(self._get_tested_score()))
        return float((exceedance_count + 1) / (self.permutation_scores.size + 1))

    def compare(self, other: Report) -> PairedComparison:
        """Return this report's scores minus another's, with paired intervals and p-values.

        Both must come from the same rows and folds, as they do with the same `cv` and
        `random_state`. Pairing removes the sampling noise that the two models share.

        Parameters
        ----------
        other : Report
            The report to compare with.

        Returns
        -------
        PairedComparison
            Print it to see which model is better.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.dummy import DummyClassifier
        >>> from sklearn.naive_bayes import GaussianNB
        >>> from probsvm import evaluate
        >>> X, y = load_iris(return_X_y=True)
        >>> paired = evaluate(GaussianNB(), X, y).compare(evaluate(DummyClassifier(), X, y))
        >>> paired.p_values["accuracy"] < 0.01
        True
        """
        if not isinstance(other, Report):
            raise ValueError(f"compare needs another Report; got {type(other).__name__}.")
        if len(self.folds) != len(other.folds) or not all(
            np.array_equal(ours.rows, theirs.rows)
            for ours, theirs in zip(self.folds, other.folds, strict=True)
        ):
            raise ValueError(
                "The reports have different folds; evaluate both on the same rows, with the same "
                "cv, groups and random_state."
            )
        for name in ("y", "groups", "sample_weight", "costs", "positive_class"):
            if not np.array_equal(getattr(self, name), getattr(other, name)):
                raise ValueError(f"The reports differ in {name}; evaluate both with the same.")
        differences = {
            name: values - other._jackknife_scores[name]
            for name, values in self._jackknife_scores.items()
        }
        return compare_paired(
            (self.estimator_name, other.estimator_name),
            (self._make_scorer().compute_scores(), other._make_scorer().compute_scores()),
            inflate_replicates(differences, self.fold_covariances, other.fold_covariances),
        )

    def to_dict(self) -> dict[str, Any]:
        """Return all but the model as strict JSON values, the pooled scores at the top level.

        Returns
        -------
        dict
            An undefined metric is None, never NaN.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.naive_bayes import GaussianNB
        >>> from probsvm import evaluate
        >>> report = evaluate(GaussianNB(), *load_iris(return_X_y=True))
        >>> report.to_dict()["accuracy"] == report.pooled["accuracy"]
        True
        """
        stored = [field.name for field in fields(self) if field.name not in ("pooled", "model")]
        derived = ["p_value", "threshold", "intervals", "baseline", "per_class", "per_segment"]
        other_values = {name: getattr(self, name) for name in (*derived, *stored)}
        other_values["intervals"] = {
            name: bounds and list(bounds) for name, bounds in self.intervals.items()
        }
        other_values |= {
            name: report.to_dict() for name, report in self._get_other_reports().items()
        }
        return _to_json_value(
            {**self.pooled, **other_values, "folds": [vars(fold) for fold in self.folds]}
        )

    def to_frame(self, by: str = "metric") -> "DataFrame":
        """Return the scores as a pandas data frame, with NaN where they are undefined.

        Parameters
        ----------
        by : {"metric", "class", "segment", "fold"}
            What each row describes. By metric, the columns are "score", its interval "low" and
            "high", "baseline", "mean", "std" and "training", and any "clustered" or "forward".

        Returns
        -------
        pandas.DataFrame
            Its index is named `by`.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.naive_bayes import GaussianNB
        >>> from probsvm import evaluate
        >>> report = evaluate(GaussianNB(), *load_iris(return_X_y=True))
        >>> report.to_frame("class")["rows"].tolist()
        [50, 50, 50]
        """
        import pandas as pd

        records = self._build_records(by)
        index = pd.Index(list(records), name=by, tupleize_cols=False)
        frame = pd.DataFrame(list(records.values()), index, dtype=float)
        return frame if by == "metric" else frame.astype({"rows": int})

    def plot(self) -> "Figure":
        """Draw confusion and, where they apply, reliability, ROC, precision-recall and shuffles.

        Returns
        -------
        matplotlib.figure.Figure
            A new figure, which is not shown or saved.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.naive_bayes import GaussianNB
        >>> from probsvm import evaluate
        >>> report = evaluate(GaussianNB(), *load_iris(return_X_y=True))
        >>> figure = report.plot()
        """
        # Imported late, since it loads matplotlib.
        from ..plot._overview import draw_overview

        permutation_test = None
        if self.p_value is not None:
            permutation_test = self._get_tested_score(), self.permutation_scores, self.p_value
        return draw_overview(
            self.y,
            self.predictions,
            self.probabilities,
            ranking=None if self.pooled["auc"] is None else self._get_ranking(),
            classes=self.classes,
            target=self.positive_class,
            sample_weight=self.sample_weight,
            groups=self._get_group_indices(),
            permutation_test=permutation_test,
            permutation_metric=METRIC_TITLES[self._get_tested_metric()],
            title=f"{self.estimator_name}, {'out of fold' if self.is_refitted else 'not refitted'}",
        )

    def __repr__(self) -> str:
        return render_text(build_blocks(self))

    def _repr_html_(self) -> str:
        return render_html(build_blocks(self))

    def _get_other_reports(self) -> dict[str, Report]:
        reports = {"clustered": self.clustered, "forward": self.forward}
        return {name: report for name, report in reports.items() if report is not None}

    def _build_records(self, by: str) -> dict[Any, Scores]:
        match by:
            case "metric":
                names = [name for name in METRIC_TITLES if self.pooled.get(name) is not None]
                return {name: self._describe_metric(name) for name in names}
            case "class":
                return self.per_class
            case "fold":
                return {
                    index: {"rows": len(fold.rows), **fold.scores}
                    for index, fold in enumerate(self.folds)
                }
            case "segment" if self.per_segment is not None:
                return self.per_segment
        raise ValueError(
            'by must be "metric", "class", "fold" or, after evaluate(segments=...), "segment"; '
            f"got {by!r}."
        )

    def _describe_metric(self, name: str) -> Scores:
        low, high = self.intervals[name] or (None, None)
        record = {"score": self.pooled[name], "low": low, "high": high}
        record |= {key: getattr(self, key)[name] for key in ("baseline", "mean", "std", "training")}
        return record | {
            key: other.pooled[name] for key, other in self._get_other_reports().items()
        }

    def _get_predictions(self) -> Predictions:
        true_indices = get_class_indices(self.y, self.classes, "y")
        predicted = get_class_indices(self.predictions, self.classes, "predictions")
        weights = np.ones(len(true_indices)) if self.sample_weight is None else self.sample_weight
        return Predictions(
            self.rows, true_indices, weights, predicted, self.probabilities, self.decisions
        )

    def _get_ranking(self) -> np.ndarray | None:
        return self.decisions if self.probabilities is None else self.probabilities

    def _make_scorer(self, predictions: Predictions | None = None) -> Scorer:
        positive = resolve_target_class(self.positive_class, self.classes, "positive_class")
        return Scorer(
            predictions or self._get_predictions(), len(self.classes), positive, self.costs
        )

    def _get_group_indices(self) -> np.ndarray:
        """A row that repeated folds predict several times is still one observation."""
        return encode_group_indices(
            self.rows if self.groups is None else self.groups, len(self.rows)
        )

    @cached_property
    def _jackknife_scores(self) -> dict[str, np.ndarray]:
        return compute_jackknife(self._make_scorer(), self._get_group_indices())

    def _get_tested_metric(self) -> str:
        return "accuracy" if self.costs is None else "cost"

    def _get_tested_score(self) -> float:
        return cast(float, self.pooled[self._get_tested_metric()])


def _to_json_value(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and np.isfinite(value).all():
        return value.tolist()
    if isinstance(value, dict):
        return {str(key): _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | np.ndarray):
        return [_to_json_value(item) for item in value]
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    if isinstance(value, float) and np.isfinite(value):
        return value
    # Labels, groups and column names may be dates, tuples or anything else.
    return value if value is None or isinstance(value, str | int) else str(value)
