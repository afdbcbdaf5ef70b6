"""The additive model: a sum of lookup tables in one or two variables."""

import itertools
from typing import Any

import numpy as np

from .._expansion import expand_to_classes
from .._file import ModelFile
from .._graph import Value, concatenate
from .._variables import KnotPositions


def compute_score_features(
    file: ModelFile, record: dict[str, Any], rows: Value, preceding: list[dict[str, Value]]
) -> dict[str, Value]:
    return {"score": expand_to_classes(file, _compute_logits(file, rows))}


def _compute_logits(file: ModelFile, rows: Value) -> Value:
    """Return rows × score columns, by bilinear interpolation in all tables at once."""
    intercepts = file["additive.intercepts"]
    if not file.document["additive.tables"]:
        return rows.make_zeros(1) + intercepts
    positions = KnotPositions(file.read_all_variables(), rows)
    corners = _list_corners(file, positions)
    first, first_stride, second, second_stride, offset, first_factor, second_factor = corners.T
    rows.graph.record_row_size(len(corners) * len(intercepts))
    nodes, fractions = positions.nodes, positions.fractions
    indices = nodes.take(first) * first_stride + nodes.take(second) * second_stride + offset
    values = indices.look_up(file["additive.values"].reshape(-1, len(intercepts)), np.float32)
    factors = concatenate([1 - fractions, fractions, rows.make_zeros(1) + 1])
    weights = factors.take(first_factor) * factors.take(second_factor)
    return (weights.unsqueeze(1) @ values.cast(np.float64)).apply("Flatten") + intercepts


def _list_corners(file: ModelFile, positions: KnotPositions) -> np.ndarray:
    """Return one row for each corner of each table's interpolation cell.

    A row holds the index and the stride of both variables, the corner's offset in the values, and
    the indices in `[1 − fractions, fractions, 1]` of the two factors of the corner's weight.
    """
    variables, variable_count = file.read_variables("additive.variables"), len(positions.index_of)
    corners, table_start = [], 0
    for first_index, second_index in file.document["additive.tables"]:
        is_pair = second_index is not None
        first, second = variables[first_index], variables[second_index if is_pair else first_index]
        i, j = positions.index_of[first], positions.index_of[second]
        stride = second.table_length if is_pair else 1
        steps = range(2 if first.knots else 1), range(2 if is_pair and second.knots else 1)
        for first_step, second_step in itertools.product(*steps):
            offset = table_start + first_step * stride + second_step
            first_factor = i + first_step * variable_count
            second_factor = j + second_step * variable_count if is_pair else 2 * variable_count
            corners.append((i, stride, j, is_pair, offset, first_factor, second_factor))
        table_start += first.table_length * stride
    return np.array(corners)
