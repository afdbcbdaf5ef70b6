"""Proportions of weighted, grouped rows: confidence intervals and calibration error.

Rows of one group may be correlated, so the precision of a proportion is given by its effective
sample size: the number of independent, unweighted rows with the same variance.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

_CALIBRATION_BIN_COUNT = 10


def compute_effective_count(weights: np.ndarray) -> float:
    """Return Kish's effective sample size."""
    if not weights.any():
        return 0.0
    relative = weights / weights.max()
    return float(relative.sum() ** 2 / (relative @ relative))


def format_count(count: float) -> str:
    """Format a row count or a sum of weights."""
    return f"{count:.0f}" if count >= 100 else f"{count:.3g}"


def compute_wilson_interval(proportion: Any, count: Any, level: float) -> tuple[Any, Any]:
    """Return the Wilson score interval, which unlike Wald's has positive width at 0 and 1."""
    z = ndtri((1 + level) / 2)
    centre = (count * proportion + z**2 / 2) / (count + z**2)
    half_width = z * np.sqrt(count * proportion * (1 - proportion) + z**2 / 4) / (count + z**2)
    return np.clip(centre - half_width, 0, proportion), np.clip(centre + half_width, proportion, 1)


class Bin(NamedTuple):
    """A probability bin: the weighted mean prediction and the observed event frequency."""

    predicted: float
    observed: float
    weight: float
    row_count: int
    event_count: int
    effective_row_count: float


def summarise_bins(
    bins: np.ndarray,
    predicted: np.ndarray,
    is_event: np.ndarray,
    weights: np.ndarray,
    group_indices: np.ndarray,
) -> list[Bin]:
    """Summarise each bin of positive weight, in order. `bins` is the bin index of each row."""
    masks = ((bins == bin_index) & (weights > 0) for bin_index in np.unique(bins[weights > 0]))
    return [
        _summarise_bin(predicted[mask], is_event[mask], weights[mask], group_indices[mask])
        for mask in masks
    ]


def _summarise_bin(
    predicted: np.ndarray, is_event: np.ndarray, weights: np.ndarray, group_indices: np.ndarray
) -> Bin:
    relative_weights = weights / weights.sum()
    observed = float(np.clip(relative_weights @ is_event, 0, 1))
    # The effective size lies between those of perfectly correlated and of independent rows.
    count = min_count = compute_effective_count(np.bincount(group_indices, relative_weights))
    variance = np.sum(np.bincount(group_indices, relative_weights * (is_event - observed)) ** 2)
    if 0 < is_event.sum() < len(is_event) and variance > 0 and min_count > 1:
        estimate = observed * (1 - observed) / variance * (min_count - 1) / min_count
        count = min(max(estimate, min_count), compute_effective_count(relative_weights))
    mean = float(relative_weights @ predicted)
    return Bin(mean, observed, weights.sum(), len(relative_weights), int(is_event.sum()), count)


def assign_calibration_bins(predicted: np.ndarray) -> np.ndarray:
    """Return the index of each probability's equal-width bin."""
    return np.minimum((predicted * _CALIBRATION_BIN_COUNT).astype(int), _CALIBRATION_BIN_COUNT - 1)


def compute_calibration_error(
    predicted: np.ndarray, is_event: np.ndarray, weights: np.ndarray
) -> float:
    """Return the expected calibration error: the weighted mean of |prediction − frequency|."""
    residual_sums = np.bincount(
        assign_calibration_bins(predicted), weights * (predicted - is_event)
    )
    return float(np.abs(residual_sums).sum() / weights.sum())
