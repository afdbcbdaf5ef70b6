"""Univariate association of each column with the class.

Each column gets a statistic that is χ² under independence: for numbers, the likelihood ratio of
a one-way ANOVA, which ranks as its F does; for categories, Pearson's. Missing values are a level
of a category, and add Pearson's statistic of their indicator to a numeric column. The degrees of
freedom differ, so each statistic is converted to a normal score by the Wilson-Hilferty transform.
"""

from typing import Any

import numpy as np
from scipy import sparse

from .columns import get_level_codes, is_numeric_matrix, read_column
from .proportions import compute_effective_count

# Keeps the logarithm finite when a column separates the classes perfectly.
_MIN_UNEXPLAINED_FRACTION = 1e-15


def compute_association_scores(X: Any, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each column's normal score: about 0 for noise, and minus infinity for a constant."""
    class_indices = np.unique(y, return_inverse=True)[1]
    weights = weights / weights.sum() * compute_effective_count(weights)
    # Multiplying by this sums the weighted rows of each class.
    class_indicator = sparse.csr_array((weights, (class_indices, np.arange(len(y)))))
    class_indicator = class_indicator[class_indicator.sum(axis=1) > 0]
    if is_numeric_matrix(X):
        return _compute_normal_score(*_test_numeric_columns(X.astype(float), class_indicator))
    tests = []
    for index in range(X.shape[1]):
        column = read_column(X, index)
        if column.kind == "levels":
            indicators = sparse.csr_array(
                (np.ones(len(y)), (np.arange(len(y)), get_level_codes(column)))
            )
            tests.append(_test_independence((class_indicator @ indicators).toarray()[:, :, None]))
        else:
            tests.append(_test_numeric_columns(column.values[:, None].copy(), class_indicator))
    return _compute_normal_score(*np.concatenate(tests, axis=1))


def _test_numeric_columns(X: Any, class_indicator: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the statistic and the degrees of freedom of each column. `X` is overwritten."""
    missing_mask = X.copy()
    if sparse.issparse(X):
        missing_mask.data, X.data = np.isnan(X.data).astype(float), np.nan_to_num(X.data)
        missing, sums, squares = (
            (class_indicator @ matrix).toarray() for matrix in (missing_mask, X, X.power(2))
        )
    else:
        missing_mask = np.isnan(X)
        # Centring avoids cancellation in the sums of squares of large values such as dates.
        X -= X[missing_mask.argmin(axis=0), np.arange(X.shape[1])]
        X[missing_mask] = 0
        missing, sums, squares = (class_indicator @ matrix for matrix in (missing_mask, X, X**2))
    present = (class_indicator @ np.ones(X.shape[0]))[:, None] - missing
    present[present < 1e-9] = 0
    row_counts, class_counts = present.sum(axis=0), np.count_nonzero(present, axis=0)
    offset = _divide_or_zero(sums.sum(axis=0) ** 2, row_counts)
    between = _divide_or_zero(sums**2, present).sum(axis=0) - offset
    total = squares.sum(axis=0) - offset
    varies = total > 1e-12 * offset
    unexplained = np.clip(1 - _divide_or_zero(between, total), _MIN_UNEXPLAINED_FRACTION, 1)
    # Bartlett's factor, in place of the number of rows, keeps the statistic χ² in small samples.
    statistic = -np.maximum(row_counts - 1 - class_counts / 2, 0) * np.log(unexplained)
    missing_statistic, missing_dof = _test_independence(np.stack([present, missing], axis=1))
    return varies * statistic + missing_statistic, varies * np.maximum(
        class_counts - 1, 0
    ) + missing_dof


def _test_independence(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Test tables of shape (classes, levels, columns) for independence."""
    class_totals, level_totals = (
        counts.sum(axis=1, keepdims=True),
        counts.sum(axis=0, keepdims=True),
    )
    expected = class_totals * level_totals / class_totals.sum(axis=0)
    degrees_of_freedom = (len(counts) - 1) * (np.count_nonzero(level_totals[0], axis=0) - 1)
    return _divide_or_zero((counts - expected) ** 2, expected).sum(axis=(0, 1)), degrees_of_freedom


def _compute_normal_score(statistic: np.ndarray, degrees_of_freedom: np.ndarray) -> np.ndarray:
    variance = 2 / (9 * np.maximum(degrees_of_freedom, 1))
    score = (np.cbrt(_divide_or_zero(statistic, degrees_of_freedom)) - 1 + variance) / np.sqrt(
        variance
    )
    return np.where(degrees_of_freedom > 0, score, -np.inf)


def _divide_or_zero(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return np.divide(numerator, denominator, out=np.zeros(numerator.shape), where=denominator > 0)
