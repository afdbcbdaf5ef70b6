"""From the graph's inputs to the coded rows that the model takes, as in `src/data/table`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._derived import derive_columns, list_derived_columns
from ._file import ModelFile
from ._graph import Value, concatenate, merge_columns
from ._levels import encode_levels


class InputBlock(NamedTuple):
    """An input tensor, and the index of the field in each of its columns."""

    value: Value
    field_indices: Sequence[int]


def encode_inputs(file: ModelFile, inputs: Sequence[InputBlock]) -> Value:
    """Return a float64 matrix with a column for each field. `inputs` omit the ignored fields."""
    blocks = []
    for dtype in dict.fromkeys(block.value.dtype for block in inputs):
        group = [block for block in inputs if block.value.dtype == dtype]
        field_indices = [index for block in group for index in block.field_indices]
        if dtype == np.dtype(object):
            columns = [column for block in group for column in _split_columns(block)]
            values = encode_levels(columns, [file.fields[index].levels for index in field_indices])
            missing_codes = np.array([file.fields[index].missing_code for index in field_indices])
            if not np.isnan(missing_codes).all():
                values = values.fill_nan(missing_codes)
        else:
            values = concatenate([block.value for block in group]).cast(np.float64)
        blocks.append((values, field_indices))
    if ignored_indices := [index for index, field in enumerate(file.fields) if field.is_ignored]:
        # These columns are never read, so any column serves as a placeholder.
        blocks.append((blocks[0][0].take([0] * len(ignored_indices)), ignored_indices))
    return merge_columns(blocks)


def _split_columns(block: InputBlock) -> list[Value]:
    if len(block.field_indices) == 1:
        return [block.value]
    return [block.value.take([column]) for column in range(len(block.field_indices))]


def get_source_fields(file: ModelFile) -> NDArray[np.intp]:
    """Return the field index of each column of `to_model_layout`."""
    if not file.document["takes_indicators"]:
        derived_sources = [params["field"] for _, params in list_derived_columns(file)]
        return np.array([*range(len(file.document["schema"]["fields"])), *derived_sources])
    widths = [0 if field.is_ignored else len(field.levels) or 1 for field in file.fields]
    return np.repeat(np.arange(len(widths)), widths)


def to_model_layout(file: ModelFile, rows: Value) -> Value:
    """Add the derived columns, or one-hot encode the categories if the model takes indicators."""
    rows = derive_columns(file, rows) if file.fields else rows
    is_numeric = not any(field.levels or field.is_ignored for field in file.fields)
    if is_numeric or not file.document["takes_indicators"]:
        return rows
    sources = get_source_fields(file)
    level_codes = np.arange(len(sources)) - np.searchsorted(sources, sources)
    is_categorical = np.array([bool(field.levels) for field in file.fields])[sources]
    repeated = rows.take(sources)
    indicators = repeated.apply("Equal", level_codes).cast(np.float64)
    # A missing category is NaN in its first indicator.
    is_copied = repeated.apply("IsNaN").apply("And", level_codes == 0).apply("Or", ~is_categorical)
    return indicators.replace(is_copied, repeated)


def find_invalid_values(file: ModelFile, rows: Value) -> Value:
    """Return where the model would raise: infinity, and NaN unless it accepts missing values."""
    is_infinite = rows.apply("Abs").apply("Greater", np.finfo(np.float64).max)
    if file.document["takes_gaps"]:
        return is_infinite
    return is_infinite.apply("Or", rows.apply("IsNaN"))
