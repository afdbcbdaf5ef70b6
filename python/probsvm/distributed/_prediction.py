"""Lazy prediction over Dask arrays and frames, one partition at a time."""

import copy
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from .._base import Estimator


def predict(model: Any, X: Any) -> Any:
    """Predict each row's class, lazily.

    Parameters
    ----------
    model : fitted classifier
        Each worker gets one copy.
    X : Dask array or frame
        The rows to predict.

    Returns
    -------
    Dask array or series
        A series if `X` is a frame.
    """
    check_is_fitted(model)
    return _map_partitions(model, "predict", X, model.classes_[:0])


def predict_proba(model: Any, X: Any) -> Any:
    """Predict each row's probabilities, lazily.

    Parameters
    ----------
    model : fitted classifier
        Each worker gets one copy.
    X : Dask array or frame
        The rows to predict.

    Returns
    -------
    Dask array or frame
        Of the same kind as `X`, with a column for each class. A frame's column names are the
        classes as strings, which Parquet requires.
    """
    check_is_fitted(model)
    if not hasattr(model, "predict_proba"):
        raise TypeError(f"this {type(model).__name__} has no probabilities; fit a PVMClassifier")
    return _map_partitions(model, "predict_proba", X, np.empty((0, len(model.classes_))))


def _map_partitions(model: Any, method: str, X: Any, empty: Any) -> Any:
    """`empty` is the result for no rows."""
    if isinstance(model, Estimator):
        # Dask already runs one partition on each thread.
        model = copy.copy(model).set_params(n_jobs=1)
    # As a task of its own, the model travels once to each worker, not once per partition.
    shared = dask.delayed(model, traverse=False)
    if isinstance(X, dd.DataFrame | dd.Series):
        meta = _predict_frame(X._meta, model, method, empty)
        return X.map_partitions(_predict_frame, shared, method, empty, meta=meta)
    if not isinstance(X, da.Array) or X.ndim != 2:
        raise TypeError(
            "X must be a Dask frame or a Dask array of rows by columns; for data in memory, call "
            f"the model's own {method}"
        )
    return da.blockwise(
        _predict_rows,
        "ik"[: empty.ndim],
        *(X.rechunk({1: -1}), "ij", shared, None, method, None),
        new_axes=dict(zip("k", empty.shape[1:], strict=False)),
        concatenate=True,
        meta=empty,
        empty=empty,
    )


def _predict_rows(rows: Any, model: Any, method: str, empty: Any) -> Any:
    # A filter can leave a partition with no rows, which estimators refuse.
    return getattr(model, method)(rows) if rows.shape[0] else empty


def _predict_frame(frame: pd.DataFrame | pd.Series, model: Any, method: str, empty: Any) -> Any:
    values = _predict_rows(frame, model, method, empty)
    if values.ndim == 1:
        # pandas infers a type from the values, and an empty partition has no values.
        return pd.Series(values, frame.index, pd.Series(model.classes_).dtype)
    return pd.DataFrame(values, index=frame.index, columns=list(map(str, model.classes_)))
