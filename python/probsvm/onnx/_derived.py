"""The columns that a PVM derives from its fields, as in `src/data/derived`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ._file import CONSTANTS, ModelFile
from ._graph import Value, concatenate


def check_exportable(file: ModelFile) -> None:
    """No standard ONNX operator splits a string into characters, which the n-grams need."""
    for field in file.fields:
        if field.secondary == "text":
            raise ValueError(
                f"ONNX export does not support the column {field.name!r}, which is read as text; "
                'declare it in column_types as "categorical" or "ignore" and fit again, or serve '
                "a model file"
            )


def list_derived_columns(file: ModelFile) -> list[tuple[str, dict[str, Any]]]:
    """Return the kind and the parameters of each derived column."""
    return [next(iter(entry.items())) for entry in file.document.get("derived_columns", [])]


def derive_columns(file: ModelFile, rows: Value) -> Value:
    """From a column for each of `file.fields` to those of the schema, and then the derived ones."""
    schema_fields, derived = file.document["schema"]["fields"], list_derived_columns(file)
    local_times = file.document.get("local_times", [])
    if not (derived or local_times):
        return rows
    inputs = [rows.take([index]) for index in range(len(file.fields))]
    # The extra inputs follow the schema's fields, in the order of their sources.
    extra_inputs = iter(inputs[len(schema_fields) :])
    coded, secondaries = inputs[: len(schema_fields)], {}
    for index, field in enumerate(schema_fields):
        match file.fields[index].secondary:
            case "utc_offset":
                secondaries[index] = next(extra_inputs).replace(coded[index].apply("IsNaN"), np.nan)
            case "tokens":
                tokens, number_code = next(extra_inputs), len(field["secondary"]["tokens"])
                secondaries[index] = tokens.fill_nan(coded[index] * 0 + number_code)
            case "exact_integers":
                secondaries[index] = next(extra_inputs)
            case "presence":
                secondaries[index] = next(extra_inputs) * 0
            case "rank":
                ranks, levels = coded[index], field["kind"]["categories"]
                secondaries[index] = ranks.replace(ranks.apply("Less", 0), np.nan)
                code_by_name = {name: code for code, name in enumerate(levels)}
                names = (name.strip() for name in file.fields[index].levels)
                codes = [code_by_name.get(name, CONSTANTS.unseen_code) for name in names]
                indices = (ranks.fill_nan(-1) + 1).cast(np.int64)
                coded[index] = indices.look_up([CONSTANTS.unseen_code, *codes]) + ranks * 0
    columns = list(coded)
    for entry in local_times:
        index = entry["field"]
        if entry["offsets"]:
            offsets = _count_not_above(entry["transitions"], coded[index]).look_up(entry["offsets"])
        else:
            offsets = secondaries[index]
        columns[index] = coded[index] + offsets
    for kind, params in derived:
        index = params["field"]
        match kind:
            case "secondary":
                columns.append(secondaries[index])
            case "code":
                columns.append(_encode_number(params["values"], coded[index]))
            case "is_rare":
                columns.append(coded[index].apply("Less", 0).cast(np.float64) + coded[index] * 0)
            case "difference":
                columns.append(coded[index] - coded[params["other"]])
            case _:
                columns.append(_compute_day_of_month(columns[index]))
    rows.graph.record_row_size(len(columns))
    # One gather selects all unchanged columns, so the node count does not grow with their number.
    index_of = {column: index for index, column in enumerate(inputs)}
    new_columns = [column for column in dict.fromkeys(columns) if column not in index_of]
    index_of |= {column: index for index, column in enumerate(new_columns, len(inputs))}
    return concatenate([rows, *new_columns]).take([index_of[column] for column in columns])


def _count_not_above(ascending: Sequence[float], values: Value) -> Value:
    """Return how many of `ascending` are at most each value; 0 for NaN."""
    values.graph.record_row_size(len(ascending))
    # NaN compares false, and keeps the table non-empty.
    is_not_above = values.apply("GreaterOrEqual", [*ascending, np.nan])
    return is_not_above.cast(np.float32).reduce("Sum", 1, keepdims=True).cast(np.int64)


def _encode_number(codes: Sequence[float], values: Value) -> Value:
    counts = _count_not_above(codes, values)
    is_unseen = counts.look_up([-np.inf, *codes]).apply("Less", values)
    indices = (counts - 1).cast(np.float64).replace(is_unseen, CONSTANTS.unseen_code)
    return indices.replace(values.apply("IsNaN"), np.nan)


def _compute_day_of_month(seconds: Value) -> Value:
    """In the Gregorian calendar, by eras of 400 years whose years start on 1 March."""

    def divide(integers: Value, divisor: int) -> Value:
        return ((integers + 0.5) / divisor).apply("Floor")

    days = (seconds / CONSTANTS.day).apply("Floor") + 719_468
    day_of_era = days - divide(days, 146_097) * 146_097
    leap_days = divide(day_of_era, 1460) - divide(day_of_era, 36_524) + divide(day_of_era, 146_096)
    year = divide(day_of_era - leap_days, 365)
    day_of_year = day_of_era - (year * 365 + divide(year, 4) - divide(year, 100))
    month = divide(day_of_year * 5 + 2, 153)
    return day_of_year - divide(month * 153 + 2, 5) + 1
