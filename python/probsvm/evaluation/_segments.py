"""Scores on subsets of the rows, such as regions or months."""

from typing import Any

import numpy as np

from .._analysis.columns import as_table, get_column, is_missing
from .._columns import get_column_labels
from ._metrics import Scorer, Scores


def as_segments(segments: Any, X: Any, row_count: int) -> np.ndarray:
    """Return each row's segment as an object, None if missing. A string names a column of `X`."""
    if isinstance(segments, str):
        if segments not in (labels := get_column_labels(X) or []):
            raise ValueError(
                f"segments={segments!r} must name a column of X; its columns are {labels!r:.200}."
            )
        segments = get_column(as_table(X), labels.index(segments))
    values = np.asarray(segments, dtype=object if isinstance(segments, list | tuple) else None)
    if values.shape != (row_count,):
        raise ValueError(
            f"segments must be a column name or have shape ({row_count},); got {values.shape}."
        )
    if values.dtype.kind in "mM" and np.datetime_data(values.dtype)[0] == "ns":
        # NumPy converts nanoseconds to integers, and coarser units to datetime objects.
        values = values.astype(f"{values.dtype.kind}8[us]")
    labels = [None if is_missing(value) else value for value in values.tolist()]
    return np.fromiter(labels, dtype=object, count=row_count)


def get_group_segments(segments: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the segment of each group, in sorted order of the groups."""
    _, first_rows, group_indices = np.unique(groups, return_index=True, return_inverse=True)
    group_segments = segments[first_rows]
    is_mixed = segments != group_segments[group_indices]
    if mixed := groups[is_mixed].tolist():
        raise ValueError(
            "With average_replicates, segments must be constant within each group; "
            f"group {mixed[0]!r} has several."
        )
    return group_segments


def score_segments(scorer: Scorer, segments: np.ndarray) -> dict[Any, Scores]:
    """Score the predictions of each segment, in sorted order with None last."""
    rows_by_segment: dict[Any, list[int]] = {}
    for row_index, segment in enumerate(segments.tolist()):
        rows_by_segment.setdefault(segment, []).append(row_index)
    try:
        order = sorted(rows_by_segment, key=lambda segment: (segment is None, segment))
    except TypeError:
        order = sorted(rows_by_segment, key=lambda segment: (segment is None, str(segment)))
    return {key: _score_subset(scorer.select_rows(rows_by_segment[key])) for key in order}


def _score_subset(scorer: Scorer) -> Scores:
    predictions, positive = scorer.predictions, scorer.positive
    scores: Scores = {"rows": len(predictions.rows), "share": None, "mean_probability": None}
    if positive is not None and predictions.weights.any():
        weights = predictions.weights / predictions.weights.sum()
        scores["share"] = float(weights @ (predictions.true_indices == positive))
        if predictions.probabilities is not None:
            scores["mean_probability"] = float(weights @ predictions.probabilities[:, positive])
    return scores | scorer.compute_scores()
