"""The distance to the nearest stored point, as in `src/neighbors.rs`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._file import CONSTANTS
from ._graph import Value

type Metric = list[dict[str, Any]]


def compute_nearest_distances(metric: Metric, points: NDArray[np.float32], rows: Value) -> Value:
    """Return rows × 1. `points` are sorted by their keys."""
    queries = _embed_rows(metric, rows)
    differences = (_select_window(metric, points, queries) - queries.reshape(0, 1, -1, 1)).apply(
        "Abs"
    )
    weights = np.array([[coordinate["weight"]] for coordinate in metric])
    tie_weights = weights * CONSTANTS.tie_bonus / CONSTANTS.tie_tolerance
    # Each factor's range is centred on 1, so that the product fits in float32.
    scales = (1 + weights) ** -0.5
    factors = (
        differences.apply("Min", 1) * (weights * scales)
        + differences.apply("Min", CONSTANTS.tie_tolerance) * (tie_weights * scales)
        + scales
    )
    products = factors.reduce("Prod", 2).apply("Flatten").reduce("Min", 1, keepdims=True)
    return products.cast(np.float64).apply("Log") - np.log(scales).sum()


def _embed_rows(metric: Metric, rows: Value) -> Value:
    """Return the float32 coordinates. Each is a weighted sum of the values that are not missing."""
    columns = sorted({column for coordinate in metric for column, _ in coordinate["terms"]})
    coefficients = np.zeros((len(columns), len(metric)))
    for index, coordinate in enumerate(metric):
        for column, coefficient in coordinate["terms"]:
            coefficients[columns.index(column), index] = coefficient
    x, bound = rows.take(columns), CONSTANTS.max_coordinate
    sums = x.fill_nan(0) @ coefficients - [coordinate["offset"] for coordinate in metric]
    term_counts = x.apply("IsNaN").apply("Not").cast(np.float64) @ (coefficients != 0)
    coordinates = sums.apply("Clip", -bound, bound)
    is_missing = term_counts.apply("Less", 1)
    return coordinates.replace(is_missing, CONSTANTS.missing_coordinate).cast(np.float32)


def _select_window(metric: Metric, points: NDArray[np.float32], queries: Value) -> Value:
    """Return the tiles around each query's key: rows (or 1) × tiles × coordinates × tile size."""
    tile_size, graph = CONSTANTS.neighbor_tile_size, queries.graph
    window_length = CONSTANTS.neighbor_window_size // tile_size
    graph.record_row_size(points[: CONSTANTS.neighbor_window_size].size)
    if len(points) <= CONSTANTS.neighbor_window_size:
        return graph.to_value(points.T[None, None], np.float32)
    padded = np.pad(points, [(0, -len(points) % tile_size), (0, 0)], "edge")
    tiles = padded.reshape(-1, tile_size, len(metric)).transpose(0, 2, 1)
    key_factors = np.array([[coordinate["key_factor"]] for coordinate in metric])
    last_keys = (points[tile_size - 1 :: tile_size] @ key_factors).ravel()
    is_preceding = (queries.cast(np.float64) @ key_factors).apply("Greater", last_keys)
    middle_tiles = is_preceding.cast(np.int64).reduce("Sum", 1, keepdims=True)
    first_tiles = (middle_tiles - window_length // 2).apply("Clip", 0, len(tiles) - window_length)
    return (first_tiles + np.arange(window_length)).look_up(tiles, np.float32)
