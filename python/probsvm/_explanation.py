"""The result of `explain`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import softmax

from . import _columns
from ._analysis.checks import check_count
from ._inputs import Floats
from ._tables import Reader


@dataclass(frozen=True, eq=False)
class Explanation:
    """Feature contributions to predictions, in the layout of `shap.Explanation`.

    The softmax over the classes of ``base_values + values.sum(axis=1)`` is `predict_proba`.

    Attributes
    ----------
    values : ndarray of shape (rows, columns, classes)
        Each value's contribution to each class's log probability, up to a constant that the
        classes share. The difference between two classes is the change in their log odds.
    base_values : ndarray of shape (rows, classes)
        The mean logits over the training rows.
    data : ndarray of shape (rows, columns)
        The input values; None in an ignored column that the input lacked.
    feature_names : list of str
    output_names : list of str
        The classes, as text.
    words : list of dict or None
        With ``explain(X, words=True)``, ``words[row][column][word]`` is what the word adds to each
        class's logit in the linear text model. The largest come first.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from probsvm import PVMClassifier
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> explanation = PVMClassifier().fit(X, y).explain(X[:1])
    >>> explanation.feature_names[explanation.values[0, :, 0].argmax()]
    'petal ...'
    """

    values: Floats
    base_values: Floats
    data: NDArray[Any]
    feature_names: list[str]
    output_names: list[str]
    words: list[dict[str, dict[str, Floats]]] | None = None

    def get_top_features(self, count: int, *, target: Any = None) -> list[list[str]]:
        """List the features that raise each row's probability of a class most, as reason codes.

        Parameters
        ----------
        count : int
            The maximum number of features for a row.
        target : label, optional
            The class to explain, such as the adverse outcome. By default it is each row's most
            probable class.

        Returns
        -------
        list of lists of str
            For each row, the names in descending order of their contribution to the log odds of
            `target` against the other classes. A feature that does not raise them is omitted.

        Examples
        --------
        >>> from probsvm import PVMClassifier
        >>> table = {"debt": range(60), "branch": ["north", "south"] * 30}
        >>> model = PVMClassifier().fit(table, ["repays"] * 40 + ["defaults"] * 20)
        >>> explanation = model.explain({"debt": 55, "branch": "north"})
        >>> explanation.get_top_features(1, target="defaults")
        [['debt']]
        """
        check_count(count, "count", 1)
        logits = self.base_values + self.values.sum(axis=1)
        targets = logits.argmax(axis=1) if target is None else self._get_class_index(target)
        is_target = np.arange(logits.shape[1]) == np.reshape(targets, (-1, 1))
        # The other classes count by their probability. The floor covers a prior of 0 for them all.
        other_weights = softmax(np.where(is_target, -np.inf, logits.clip(min=-1e300)), axis=1)
        log_odds = np.einsum("rfc,rc->rf", self.values, is_target - other_weights)
        ranked = np.argsort(-log_odds, axis=1, kind="stable")[:, :count]
        return [
            [self.feature_names[index] for index in indices if row[index] > 0]
            for row, indices in zip(log_odds, ranked, strict=True)
        ]

    def _get_class_index(self, label: Any) -> int:
        if str(label) not in self.output_names:
            raise ValueError(f"target must be one of {self.output_names}; got {label!r}")
        return self.output_names.index(str(label))

    def to_frame(self) -> Any:
        """Return the contributions as a pandas data frame in long form.

        Returns
        -------
        pandas.DataFrame
            One row for each explained row, feature and class, with the columns "row", "feature",
            "value", "class", "contribution" and "base_value".
        """
        import pandas as pd

        rows, features, classes = np.indices(self.values.shape).reshape(3, -1)
        return pd.DataFrame(
            {
                "row": rows,
                "feature": np.array(self.feature_names, dtype=object)[features],
                "value": self.data[rows, features],
                "class": np.array(self.output_names, dtype=object)[classes],
                "contribution": self.values.ravel(),
                "base_value": self.base_values[rows, classes],
            }
        )

    def to_shap(self) -> Any:
        """Convert it for the plots of the package `shap`, which must be installed.

        Returns
        -------
        shap.Explanation
            Index it by row, column and class, as in ``shap.plots.waterfall(converted[0, :, 1])``.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from probsvm import PVMClassifier
        >>> X, y = load_iris(return_X_y=True)
        >>> model = PVMClassifier().fit(X, y)
        >>> model.explain(X).to_shap()[:, :, 1].shape  # doctest: +SKIP
        (150, 4)
        """
        import shap

        return shap.Explanation(**{k: v for k, v in vars(self).items() if k != "words"})


def extract_values(X: Any, reader: Reader | None, row_count: int) -> NDArray[Any]:
    """Return the values of an already validated `X`, in the model's column order."""
    if sparse.issparse(X):
        return X.toarray()
    labels = _columns.get_column_labels(X)
    if labels is None:
        text = _columns.as_single_text_column(X)
        raw = _columns.as_non_numeric_array(X) if text is None else text
        return np.array(X if raw is None else raw)
    by_name = {str(label): label for label in labels}
    if reader is not None and reader.is_named:
        labels = [by_name.get(name) for name in reader.names]
    out = np.full((row_count, len(labels)), None, dtype=object)
    for index, label in enumerate(labels):
        if label is not None:
            out[:, index] = np.fromiter(
                _get_column_values(X, label, row_count), dtype=object, count=row_count
            )
    is_numeric = all(isinstance(value, int | float | np.number) for value in out.flat)
    return out.astype(float) if is_numeric else out


def _get_column_values(X: Any, label: Any, row_count: int) -> Any:
    if isinstance(X, list | tuple):
        return (record.get(label) for record in X)
    column = X[label]
    if isinstance(X, Mapping) and not _columns.is_column(column):
        return [column] * row_count
    return column.to_pylist() if hasattr(column, "to_pylist") else column
