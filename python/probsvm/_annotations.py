"""The annotations of a model file: labels, column names and parameters."""

import json
import math
import re
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

# No dtype with an explicit item size, so that a small file cannot request a large allocation.
_ARRAY_TYPE = re.compile(r"[<>|]?([biuf]\d\d?|[OSTU]|[mM]8\[\w+\])")
# Larger parameters are stored as a description: safetensors limits its header to 100 MB.
_MAX_VALUE_COUNT = 1_000_000


def dump_annotations(estimator: Any) -> str:
    """Serialise the annotations of a fitted estimator as JSON."""
    params, fitted = estimator.get_params(deep=False), vars(estimator)
    cv = params.get("cv")
    if not isinstance(cv, Integral | Mapping | str | None) and not hasattr(cv, "split"):
        params["cv"] = "explicit splits"
    names = fitted.get("feature_names_in_")
    labels, label_type = _encode_array(fitted.get("classes_", np.empty(0)))
    return json.dumps(
        {
            "labels": labels,
            "label_type": label_type,
            "feature_names": None if names is None else names.tolist(),
            "params": {name: _encode_value(value) for name, value in params.items()},
        }
    )


def restore_annotations(estimator: Any, text: str, class_count: int, column_count: int) -> None:
    """Set the attributes that `dump_annotations` serialised, after validating their sizes."""
    try:
        _set_attributes(estimator, json.loads(text) or {}, class_count, column_count)
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        raise ValueError(
            f"bad model file: its annotations are inconsistent ({error}); restore the file, or "
            "save the model again"
        ) from None


def _set_attributes(
    estimator: Any, annotations: dict[str, Any], class_count: int, column_count: int
) -> None:
    params = annotations.get("params", {})
    for name in estimator.get_params(deep=False).keys() & params.keys():
        setattr(estimator, name, _decode_value(params[name]))
    labels = _decode_array(
        annotations.get("labels", range(class_count)), annotations.get("label_type")
    )
    if labels.shape != (class_count,) or len(np.unique(labels)) != class_count:
        raise ValueError(f"the model needs {class_count} different labels; got {labels!r:.80}")
    if class_count:
        estimator.classes_ = labels
    estimator.n_features_in_ = column_count
    if (names := annotations.get("feature_names")) is not None:
        if [type(name) for name in names] != [str] * estimator.n_features_in_:
            raise ValueError(f"the model needs {estimator.n_features_in_} column names")
        estimator.feature_names_in_ = np.array(list(names), dtype=object)


def _encode_array(array: NDArray[Any]) -> tuple[list[Any], str]:
    kind = array.dtype.kind
    values = array.astype(np.int64) if kind in "mM" else array
    return _encode_value(values.ravel().tolist()), kind if kind in "STU" else array.dtype.str


def _decode_array(values: Any, array_type: str | None) -> NDArray[Any]:
    if array_type is not None and not _ARRAY_TYPE.fullmatch(array_type):
        raise ValueError(f"the type {array_type!r} is unknown")
    return np.array([_decode_value(value) for value in values], dtype=array_type)


def _encode_value(value: Any) -> Any:
    """Keep JSON's types, tag the other supported ones, and describe the rest as text."""
    if isinstance(value, float | np.floating):
        return float(value) if math.isfinite(value) else {"float": str(float(value))}
    if isinstance(value, np.integer | np.bool_):
        return value.item()
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {"dict": [[_encode_value(key), _encode_value(item)] for key, item in value.items()]}
    if isinstance(value, list | tuple | range):
        if len(value) * (np.size(value[0]) if value else 0) > _MAX_VALUE_COUNT:
            return f"a sequence of {len(value)} items"
        items = [_encode_value(item) for item in value]
        return {"tuple": items} if isinstance(value, tuple) else items
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.dtype.kind not in "biuf" or array.size > _MAX_VALUE_COUNT:
            return f"an array of shape {array.shape}"
        return {"array": [*_encode_array(array), array.shape]}
    return repr(value)


def _decode_value(value: Any) -> Any:
    match value:
        case list():
            return [_decode_value(item) for item in value]
        case {"float": text}:
            return float(text)
        case {"dict": pairs}:
            return {_decode_value(key): _decode_value(item) for key, item in pairs}
        case {"tuple": items}:
            return tuple(_decode_value(item) for item in items)
        case {"array": [values, str(array_type), shape]} if not set(array_type) & set("STU"):
            return _decode_array(values, array_type).reshape(shape)
    return value
