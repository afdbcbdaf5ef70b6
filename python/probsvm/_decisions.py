"""PVM methods beyond prediction: label shift, costs, intervals, explanations and drift."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from . import _core, _explanation, _tables
from ._all_in_one import AllInOne
from ._analysis.checks import check_level, get_class_index
from ._analysis.costs import as_costs
from ._drift import DriftReport
from ._explanation import Explanation
from ._inputs import Floats

Priors = Mapping[Any, float] | ArrayLike
Costs = Mapping[Any, Mapping[Any, float]] | ArrayLike

# The maximum number of columns in the summary's importance section.
_MAX_IMPORTANCES = 10


class UnavailableError(ValueError, AttributeError):
    """A fitted attribute that this model cannot have. `hasattr` then says False."""


def as_priors(priors: Any, classes: NDArray[Any]) -> list[float]:
    """Convert a dict or series by label, or a sequence, to one prior for each of `classes`."""
    if isinstance(priors, Mapping) or hasattr(priors, "iloc"):
        by_index = {
            get_class_index(label, classes, "priors"): prior for label, prior in priors.items()
        }
        if missing := [
            label for index, label in enumerate(classes.tolist()) if index not in by_index
        ]:
            raise ValueError(f"priors lacks {missing}; give every class a prior, which may be 0")
        priors = [by_index[index] for index in range(len(classes))]
    try:
        values = np.asarray(priors, dtype=float)
    except TypeError, ValueError:
        raise ValueError(f"priors must hold a number for each class; got {priors!r:.80}") from None
    if values.shape != classes.shape:
        raise ValueError(
            f"priors has the shape {values.shape}; give one prior for each of {classes.tolist()}"
        )
    return values.tolist()


class Decisions(AllInOne):
    predict_proba: Callable[..., Floats]

    def _apply_priors(self, probabilities: Floats, priors: Priors | None) -> Floats:
        if priors is None:
            return probabilities
        return self._model.with_priors(probabilities, as_priors(priors, self.classes_))

    def _encode_priors(self, priors: Priors | None) -> list[float] | None:
        return None if priors is None else as_priors(priors, self.classes_)

    def _select_labels(self, probabilities: Floats, costs: Costs | None) -> NDArray[Any]:
        if costs is None:
            return self.classes_[probabilities.argmax(axis=1)]
        return self.classes_[self._model.cheapest(probabilities, as_costs(costs, self.classes_))]

    def _estimate_priors_from_probabilities(self, probabilities: Floats) -> Floats:
        return self._model.estimate_priors(probabilities, self._get_resources())

    @property
    def priors_(self) -> Floats:
        """The weighted class proportions of the training rows, which probabilities refer to."""
        return self._get_fitted_attribute("priors")

    @property
    def feature_importances_(self) -> Floats:
        """Each column's normalised mean absolute contribution, on a sample of training rows."""
        return self._get_fitted_attribute("feature_importances")

    def _get_fitted_attribute(self, name: str) -> Floats:
        check_is_fitted(self)
        try:
            return getattr(self._model, name)()
        except ValueError as error:
            raise UnavailableError(str(error)) from None

    def estimate_priors(self, X: ArrayLike) -> Floats:
        """Estimate the class priors of unlabelled rows.

        It assumes label shift: only the priors have changed, and the class-conditional
        distributions are those of the training rows. The mean of `predict_proba` would be biased
        towards the training priors. Where the model is weak or the rows are few, the estimate
        stays near `priors_`.

        Parameters
        ----------
        X : array, sparse matrix or table of shape (rows, columns)
            Rows of the new population. The less the classes differ, the more rows it takes.

        Returns
        -------
        ndarray of shape (classes,)
            Priors in the order of `classes_`, ready to pass as `priors`.

        Raises
        ------
        ValueError
            If version 0.1 fitted the model.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from probsvm import PVMClassifier
        >>> X, y = load_iris(return_X_y=True)
        >>> model = PVMClassifier().fit(X, y)
        >>> model.estimate_priors(X[:100]).round(1)
        array([0.5, 0.5, 0. ])
        """
        return self._estimate_priors_from_probabilities(self.predict_proba(X))

    def predict_interval(
        self, X: ArrayLike, *, level: float = 0.9, priors: Priors | None = None
    ) -> Floats:
        """Predict an interval for each true probability.

        Intervals are wider where training rows are sparse, and shrink as their number grows.

        Parameters
        ----------
        X : array, sparse matrix or table of shape (rows, columns)
            The rows to predict.
        level : float, default=0.9
            The nominal coverage, over rows from the training distribution.
        priors : dict or array of shape (classes,), optional
            As in `predict_proba`. They are taken as exact.

        Returns
        -------
        ndarray of shape (rows, classes, 2)
            The lower and the upper bound, which enclose `predict_proba`.

        Raises
        ------
        ValueError
            If `level` is not between 0 and 1, the kernel is precomputed, the decoder is "lp", or
            version 0.1 fitted the model.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from probsvm import PVMClassifier
        >>> X, y = load_iris(return_X_y=True)
        >>> model = PVMClassifier().fit(X, y)
        >>> low, high = model.predict_interval(X[:1])[0, 0]
        >>> bool(low < model.predict_proba(X[:1])[0, 0] < high)
        True
        """
        check_level(level)
        rows = self._prepare_rows(X)
        return self._model.predict_interval(
            rows, self._get_resources(), float(level), self._encode_priors(priors)
        )

    def explain(
        self, X: ArrayLike, *, priors: Priors | None = None, words: bool = False
    ) -> Explanation:
        """Split each prediction into a contribution from each original column.

        The contributions add up exactly, and a column that the model does not use gets 0.
        Identical columns share their contribution equally.

        Parameters
        ----------
        X : array, sparse matrix or table of shape (rows, columns)
            The rows to explain.
        priors : dict or array of shape (classes,), optional
            As in `predict_proba`. They change only the base values.
        words : bool, default=False
            Whether to also list the words that count in the text columns, as `words`.

        Returns
        -------
        Explanation
            With `values` of shape (rows, columns, classes), `base_values`, `data` and
            `feature_names`. The softmax of ``base_values + values.sum(axis=1)`` is
            `predict_proba`.

        Raises
        ------
        ValueError
            If the kernel is precomputed, the decoder is "lp", or version 0.1 fitted the model.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from probsvm import PVMClassifier
        >>> X, y = load_iris(return_X_y=True)
        >>> model = PVMClassifier().fit(X, y)
        >>> model.explain(X[:2]).values.shape
        (2, 4, 3)
        """
        rows = self._prepare_rows(X)
        values, base_values = self._model.explain(
            rows, self._get_resources(), self._encode_priors(priors)
        )
        data = _explanation.extract_values(X, self._reader, len(values))
        classes = list(map(str, self.classes_))
        names = self._get_column_names()
        by_row: Any = [{} for _ in values] if words else None
        if words and isinstance(rows, _core.CodedTable):
            contributions = self._model.explain_words(rows)
            contributions.sort(key=lambda contribution: -max(map(abs, contribution[3])))
            for row, column, word, word_values in contributions:
                by_row[row].setdefault(names[column], {})[word] = np.array(word_values)
        return Explanation(values, base_values, data, names, classes, by_row)

    def check_drift(self, X: ArrayLike) -> DriftReport:
        """Compare new rows with the training distribution, which the model stores as histograms.

        It needs no labels. A value that prediction would reject as unparsable counts as missing.

        Parameters
        ----------
        X : array, sparse matrix or table of shape (rows, columns)
            The new rows.

        Returns
        -------
        DriftReport
            The population stability index (PSI) of each column and of the probabilities, and the
            rates of missing and unseen values.

        Raises
        ------
        ValueError
            If the kernel is precomputed, or version 0.2 or earlier fitted the model.

        Examples
        --------
        >>> from probsvm import PVMClassifier
        >>> table = {"age": range(20, 80), "plan": ["basic", "plus"] * 30}
        >>> model = PVMClassifier().fit(table, [0] * 30 + [1] * 30)
        >>> report = model.check_drift(table | {"plan": ["basic", "gold"] * 30})
        >>> report.drifted_columns, report.columns["plan"]["unseen_rate"]
        (['plan'], 0.5)
        """
        with _tables.read_unparsable_as_missing():
            rows = self._prepare_rows(X)
        report = self._model.check_drift(rows, self._get_resources())
        names, labels = self._get_column_names(), self.classes_.tolist()
        return DriftReport(
            report["row_count"],
            {names[index]: drift for index, drift in report["columns"]},
            {labels[index]: drift for index, drift in report["probabilities"]},
        )

    def _get_column_names(self) -> list[str]:
        if self._reader is not None:
            return list(self._reader.names)
        return list(
            getattr(self, "feature_names_in_", _tables.create_default_names(self.n_features_in_))
        )

    def _describe_quality(self) -> list[str]:
        results, constant = self.tuning_results_, self._model.constant_loss()
        if not len(results["loss"]):
            return ["not measured, since nothing was tuned; see probsvm.evaluate"]
        best = results["loss"].argmin()
        loss, row_count = results["loss"][best], results["rows"][best]
        lines = [f"log loss {loss:.4f}, in tuning on {row_count:,} rows"]
        if constant:
            gain = 1 - loss / constant
            # Selecting the best of several candidates gains up to 3 in log likelihood by chance.
            is_significant = gain >= 0.005 and (constant - loss) * row_count > 3
            comparison = f"{gain:.0%} lower" if is_significant else "no better"
            lines.append(f"the class priors alone give {constant:.4f}: the model is {comparison}")
        return lines

    def _describe_importances(self) -> list[str]:
        importances, names = getattr(self, "feature_importances_", None), self._get_column_names()
        if importances is None:
            return []
        used = np.argsort(-importances, kind="stable")[: np.count_nonzero(importances)]
        lines = [
            f"{importances[index]:6.1%}  {names[index]!r}" for index in used[:_MAX_IMPORTANCES]
        ]
        if len(remaining := used[_MAX_IMPORTANCES:]):
            lines.append(f"{importances[remaining].sum():6.1%}  {len(remaining):,} more")
        if unused := len(importances) - len(used):
            lines.append(f"{'none':>6}  {unused:,} of the {len(importances):,} columns")
        return lines
