"""The network: the mean of several multilayer perceptrons on interpolated embedding tables."""

from typing import Any

import numpy as np

from .._expansion import expand_to_classes
from .._file import ModelFile
from .._graph import Value
from .._variables import KnotPositions

_LAYER_COUNT = 3


def compute_score_features(
    file: ModelFile, record: dict[str, Any], rows: Value, preceding: list[dict[str, Value]]
) -> dict[str, Value]:
    values = _look_up_embeddings(file, rows)
    for index in range(_LAYER_COUNT):
        weights, biases = file[f"network.weights.{index}"], file[f"network.biases.{index}"]
        rows.graph.record_row_size(biases.size)
        inputs = values.apply("Relu") if index else values
        values = inputs @ weights.transpose(0, 2, 1) + biases[:, None, :]
    return {"score": expand_to_classes(file, values.cast(np.float64).reduce("Mean", 0))}


def _look_up_embeddings(file: ModelFile, rows: Value) -> Value:
    """Return members × rows × inputs."""
    variables, tables = file.read_variables("network.variables"), file["network.tables"]
    positions = KnotPositions(file.read_all_variables(), rows)
    inputs, table_start = [], 0
    for variable, width in zip(variables, file.document["network.widths"], strict=True):
        inputs += [(positions.index_of[variable], width, table_start + j) for j in range(width)]
        table_start += width * variable.table_length
    variable_indices, strides, offsets = np.array(inputs).T
    rows.graph.record_row_size(len(tables) * len(inputs))
    entries = positions.nodes.take(variable_indices) * strides + offsets
    table_constant = rows.graph.to_value(tables, np.float32)
    low, high = table_constant.take(entries), table_constant.take(entries + strides)
    return low + positions.fractions.take(variable_indices).cast(np.float32) * (high - low)
