"""The mixture of a model and its routes' models, as in `src/model/routing.rs`."""

from functools import partial
from typing import Any

import numpy as np

from ._calibrator import compute_calibrated_probabilities
from ._file import ModelFile
from ._graph import Value, add_all, evaluate_if
from ._neighbors import compute_nearest_distances


def compute_routed_probabilities(file: ModelFile, rows: Value) -> Value:
    """Return rows × present classes. A model is skipped for a batch in which it has no weight."""
    if not file.routes:
        return compute_calibrated_probabilities(file, rows)
    remainder, weighted_models = rows.make_zeros(1) + 1, []
    for route in file.routes:
        weights = remainder * _compute_gate_weights(route, rows)
        weighted_models.append((weights, partial(compute_routed_probabilities, route)))
        remainder = remainder - weights
    weighted_models.append((remainder, partial(compute_calibrated_probabilities, file)))
    terms = [
        weights * evaluate_if(weights.reduce("Max", 0).apply("Greater", 0), predict, rows)
        for weights, predict in weighted_models
    ]
    return add_all(terms)


def _compute_gate_weights(route: ModelFile, rows: Value) -> Value:
    """Return rows × 1."""
    gate = route.document["gate"]
    if "time" in gate:
        return _is_out_of_range(gate["time"], rows)
    distances = compute_nearest_distances(gate["distance"]["metric"], route["gate.points"], rows)
    knots, weights = np.transpose(gate["distance"]["knots"])
    # A piecewise linear function is a sum of ramps. The last has length 0, so that there is one.
    lengths = np.diff(knots, append=knots[-1])
    slopes = np.append(np.diff(weights) / lengths[:-1], 0)
    return (distances - knots).apply("Max", 0).apply("Min", lengths) @ slopes[:, None] + weights[0]


def _is_out_of_range(ranges: list[dict[str, Any]], rows: Value) -> Value:
    columns, minima, maxima = ([item[key] for item in ranges] for key in ("column", "min", "max"))
    times = rows.take(columns)
    is_outside = times.apply("Less", minima).apply("Or", times.apply("Greater", maxima))
    return is_outside.cast(np.float64).reduce("Max", 1, keepdims=True)
