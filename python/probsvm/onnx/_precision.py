"""Finds the columns in which rounding the input to float32 would change the predictions."""

from collections.abc import Iterator

import numpy as np

from ._derived import list_derived_columns
from ._features import count_slot_features
from ._file import ModelFile, Variable
from ._schema import get_source_fields

# At this many standard deviations from 0, float32 rounds by 3e-5 standard deviations.
_MAX_STANDARDIZED_OFFSET = 500
# The largest rounding error, as a fraction of an interval between knots. A logit changes by less
# than 1 over a typical interval.
_MAX_INTERVAL_ERROR = 3e-4


def find_float64_columns(file: ModelFile) -> set[int]:
    """Return field indices, or column indices after a fit on a matrix."""
    models = list(_iterate_models(file))
    variables = [v for m in models for v in m.read_all_variables() if v.part == "value" and v.knots]
    exact_columns = {v.column for v in variables}
    exact_columns -= {v.column for v in variables if _compute_rounding_errors(v).any()}
    columns = {v.column for v in variables if _is_distant(v) or _has_narrow_interval(v)}
    for model in models:
        columns |= _find_distant_columns(model) | (_list_gate_columns(model) - exact_columns)
    if file.fields:
        codes = [params for kind, params in list_derived_columns(file) if kind == "code"]
        inexact = {c["field"] for c in codes if (np.float32(c["values"]) != c["values"]).any()}
        return inexact | set(get_source_fields(file)[list(columns)].tolist())
    # One column would change the dtype of the whole matrix, so columns like years do not count.
    return columns - exact_columns


def _iterate_models(file: ModelFile) -> Iterator[ModelFile]:
    yield file
    for route in file.routes:
        yield from _iterate_models(route)


def _list_gate_columns(file: ModelFile) -> set[int]:
    """A gate tests for equality with a training value, or with the end of a range."""
    match file.document.get("gate"):
        case {"time": ranges}:
            return {time_range["column"] for time_range in ranges}
        case {"distance": {"metric": metric}}:
            return {column for coordinate in metric for column, _ in coordinate["terms"]}
    return set()


def _find_distant_columns(file: ModelFile) -> set[int]:
    """Return the columns whose mean is far from 0 on the kernel's length scale."""
    inverse_length = np.sqrt((file.document.get("kernel") or {"gamma": 1.0})["gamma"])
    offsets = np.abs(file["scaler.centre"] * file["scaler.factor"]) * inverse_length
    columns = np.arange(len(offsets))
    if slots := file.document["encoder"]:
        columns = np.repeat(np.arange(len(slots)), [count_slot_features(slot) for slot in slots])
    return set(columns[offsets > _MAX_STANDARDIZED_OFFSET].tolist())


def _is_distant(variable: Variable) -> bool:
    return bool(abs(np.median(variable.knots)) > _MAX_STANDARDIZED_OFFSET * np.std(variable.knots))


def _has_narrow_interval(variable: Variable) -> bool:
    """Unlike the spread of a column, this is not masked by outliers or sentinel values."""
    errors = _compute_rounding_errors(variable)
    intervals = np.diff(variable.knots)
    return bool((np.maximum(errors[:-1], errors[1:]) > _MAX_INTERVAL_ERROR * intervals).any())


def _compute_rounding_errors(variable: Variable) -> np.ndarray:
    """Knots are training values, so their errors are 0 in a column that float32 represents."""
    knots = np.array(variable.knots)
    with np.errstate(over="ignore"):
        return np.abs(knots.astype(np.float32) - knots)
