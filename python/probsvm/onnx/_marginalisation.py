"""Averages over a value that training lacked, as in `src/model/marginalisation.rs`."""

from collections.abc import Callable

import numpy as np

from ._file import ModelFile
from ._graph import Value, concatenate


def predict_with_averaging(
    file: ModelFile, rows: Value, predict: Callable[[Value], Value]
) -> Value:
    """The copies of the rows that need them are appended to the batch, so `predict` occurs once."""
    if not (draws := file.document.get("draws")):
        return predict(rows)
    draw_count, column_count = len(draws[0]["values"]), file.column_count
    values = np.zeros((draw_count, column_count))
    replaces_missing, replaces_negative = np.zeros((2, column_count), bool)
    for item in draws:
        column = item["column"]
        values[:, column] = item["values"]
        replaces_missing[column] = item["replaces_missing"]
        replaces_negative[column] = item["replaces_negative"]
    is_replaced = rows.apply("IsNaN").apply("And", replaces_missing)
    if replaces_negative.any():
        is_replaced = is_replaced.apply("Or", rows.apply("Less", 0).apply("And", replaces_negative))
    indices = is_replaced.cast(np.float32).reduce("Sum", 1).apply("NonZero").transpose(1, 0)
    # Both gathers give averaged rows × 1 × columns, which broadcasts over the draws.
    copies = rows.take(indices, axis=0).replace(is_replaced.take(indices, axis=0), values)
    probabilities = predict(concatenate([rows, copies.apply("Flatten", axis=2)], axis=0))
    row_count = rows.apply("Shape").take([0], axis=0)
    direct = probabilities.apply_indexed("Slice", [0], row_count)
    drawn = probabilities.apply_indexed("Slice", row_count, [np.iinfo(np.int64).max])
    means = drawn.reshape(-1, draw_count, len(file["present_classes"])).reduce("Mean", 1)
    return direct.apply("ScatterND", indices, means)
