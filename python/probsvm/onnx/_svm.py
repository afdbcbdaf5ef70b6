"""The decision function, votes and probabilities of the classic SVMs, as in `src/svm/classic`."""

from typing import Any

import numpy as np

from ._expansion import compute_decision_values
from ._file import CONSTANTS, ModelFile
from ._graph import Value, concatenate, fold_items
from ._probabilities import normalize_rows


def predict_classic(
    file: ModelFile, rows: Value, estimator: Any, use_probabilities: bool
) -> tuple[Value, Value]:
    """Return the probabilities or the decision values, and scores whose argmax is the class."""
    class_count = len(file["class_weights"])
    values = compute_decision_values(file, rows).apply("Flatten")
    if class_count > 2 and file.document["params"]["multiclass"] == "ovr":
        if use_probabilities:
            return _normalize_with_floor(_apply_sigmoids(file, values)), values
        return values, values
    rows.graph.record_row_size(class_count * (class_count + 1))
    if len(file["intercepts"]) > 1:
        # A pair's decision value is split between the score columns of its two classes.
        first, second = np.triu_indices(class_count, 1)
        stride = class_count - 1
        values = values.take(first * stride + second - 1) + values.take(second * stride + first)
    class_scores = _count_votes(values, class_count, "Greater")
    if class_count == 2:
        decisions = concatenate([values, -values])
    else:
        # scikit-learn's one-vs-rest shape: the votes, with ties broken by the summed values.
        sums = _arrange_by_opponent(values, -values, class_count).reduce("Sum", 2)
        votes = _count_votes(values, class_count, "GreaterOrEqual")
        ovr_values = votes + sums / (sums.apply("Abs") * 3 + 3)
        decisions = ovr_values if estimator._scores_by_class() else values
        class_scores = ovr_values if estimator.break_ties else class_scores
    if use_probabilities:
        return _couple_pairwise(_apply_sigmoids(file, values), class_count), class_scores
    return decisions, class_scores


def _arrange_by_opponent(for_first: Value, for_second: Value, class_count: int) -> Value:
    """Return rows × classes × opponents, from each pair's values for its two classes."""
    first, second = np.triu_indices(class_count, 1)
    indices = np.full((class_count, class_count), 2 * len(first))
    indices[first, second], indices[second, first] = np.arange(2 * len(first)).reshape(2, -1)
    return concatenate([for_first, for_second]).apply_indexed("Pad", [0, 0, 0, 1]).take(indices)


def _count_votes(values: Value, class_count: int, comparison: str) -> Value:
    """The first class of a pair wins if `comparison` holds between its value and 0."""
    wins = values.apply(comparison, 0).cast(np.float64)
    return _arrange_by_opponent(wins, 1 - wins, class_count).reduce("Sum", 2)


def _apply_sigmoids(file: ModelFile, values: Value) -> Value:
    (slopes, intercepts), floor = file["sigmoids"].T, CONSTANTS.min_platt_probability
    return (values * -slopes - intercepts).apply("Sigmoid").apply("Clip", floor, 1 - floor)


def _normalize_with_floor(weights: Value) -> Value:
    return normalize_rows(weights.apply("Max", np.finfo(np.float64).eps))


def _couple_pairwise(pairwise: Value, class_count: int) -> Value:
    """Solve the positive definite `(Q + 11ᵀ) p = 1` by Gauss-Jordan steps, without pivoting."""
    if class_count == 2:
        return concatenate([pairwise, 1 - pairwise])
    r, identity = _arrange_by_opponent(pairwise, 1 - pairwise, class_count), np.eye(class_count)
    q = (r * r).reduce("Sum", 1, keepdims=True) * identity - r * r.transpose(0, 2, 1)

    def eliminate_column(system: Value, index: Value) -> Value:
        row, column = system.take(index, axis=1), system.take(index, axis=2)
        unit_vector = index.look_up(identity).transpose(1, 0)
        return system - (column - unit_vector) * (row / row.take(index, axis=2))

    system = q.apply_indexed("Pad", [0, 0, 0, 0, 0, 1]) + 1
    indices = r.graph.to_value(np.arange(class_count)[:, None], np.int64)
    solved = fold_items(system, indices, eliminate_column)
    return _normalize_with_floor(solved.take(class_count, axis=2))
