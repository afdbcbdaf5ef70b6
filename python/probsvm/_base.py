"""The base class of all estimators: input validation, persistence and the Rust model."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from . import _annotations, _columns, _core, _inputs, _tables
from ._inputs import Floats, Rows, TrainingData
from ._params import Resources, resolve_thread_count

_CORE_TYPES = (np.dtype(np.float64), np.dtype(np.float32))


class Estimator(BaseEstimator):
    """Wraps a Rust model, `_model`, from which the fitted attributes are derived."""

    kernel: Any
    n_jobs: int | None
    n_features_in_: int
    _allows_missing = False
    # Converts data frames by the training schema; None after a fit on a numeric matrix.
    _reader: _tables.Reader | None = None
    _model: Any
    _reports: list[dict[str, Any]]

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in self.__dict__

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self._is_pairwise()
        tags.input_tags.allow_nan = self._allows_missing and not tags.input_tags.pairwise
        return tags

    def _is_pairwise(self) -> bool:
        return isinstance(self.kernel, str) and self.kernel == "precomputed"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file for `probsvm.load` or for Rust, replacing any old one atomically.

        A parameter that is not plain data, such as a splitter, is stored by its description.

        Parameters
        ----------
        path : str or path
            The file to write. By convention its name ends in ".safetensors".

        Raises
        ------
        ValueError
            If the kernel is a callable.
        """
        check_is_fitted(self)
        if callable(self.kernel) or "_kernel_rows" in self.__dict__:
            raise ValueError(
                "a model file holds no code, so it cannot hold a callable kernel; pickle the "
                'model, or fit it with kernel="precomputed"'
            )
        _core.write_file(path, self._to_bytes())

    def _to_bytes(self, *, as_grid: bool = False) -> bytes:
        return _core.model_to_bytes(self._model, _annotations.dump_annotations(self), as_grid)

    def __getstate__(self) -> dict[str, Any]:
        # The model's bytes hold its schema, so a pickle refers to no private class.
        state = {name: v for name, v in super().__getstate__().items() if name != "_reader"}
        return state | {"_model": self._to_bytes()} if "_model" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        # 0.1.0 kept a second description of the columns as `_encoding`.
        super().__setstate__({name: v for name, v in state.items() if name != "_encoding"})
        if "_model" in state:
            self._set_model(_core.model_from_bytes(state["_model"])[1])

    def __copy__(self) -> Self:
        # The Rust model never changes, so a copy shares it and skips `__getstate__`.
        duplicate = type(self).__new__(type(self))
        duplicate.__dict__.update(self.__dict__)
        return duplicate

    def _set_fitted_attributes(self, model: Any) -> None:
        self._set_model(model)

    def _set_model(self, model: Any) -> None:
        schema = _core.schema_of(model)
        self._model, self._reader = model, schema and _tables.Reader(schema)

    def _get_report_values(self, name: str) -> Any:
        return np.array([report[name] for report in self._reports])

    def _get_linear_coef(self) -> Any:
        check_is_fitted(self)
        if (coef := self._model.coef()) is None:
            raise AttributeError("coef_ is only available when using a linear kernel")
        return coef

    @contextmanager
    def _rollback_on_error(self) -> Iterator[None]:
        """Restore the previous state if the fit fails or is interrupted."""
        previous_state = dict(self.__dict__)
        try:
            yield
        except BaseException:
            self.__dict__ = previous_state
            raise

    def _prepare_training_data(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> TrainingData:
        """Validate the arguments of `fit`, and set `classes_` and the column attributes."""
        if len(shape := getattr(X, "shape", ())) == 2:
            _core.check_size(*shape)
        _inputs.check_index_alignment(X, y=y, sample_weight=sample_weight, groups=groups)
        _inputs.check_index_alignment(X_val, y_val=y_val)
        codes = self._encode_labels(X, y)
        weights = None
        if sample_weight is not None:
            values: Any = (
                [sample_weight] * len(codes) if np.isscalar(sample_weight) else sample_weight
            )
            weights = _inputs.as_floats("sample_weight", values, 1)
        rows = self._prepare_training_rows(X, weights)
        schema = self._reader.schema if self._reader else None
        data = TrainingData(rows, codes, weights, schema=schema)
        if self._is_pairwise() or callable(self.kernel):
            _inputs.warn_if_indefinite(data.x)
        if groups is not None:
            data.groups = _inputs.encode_groups(groups)
        if X_val is not None and y_val is not None:
            labels = _inputs.encode_known_labels("y_val", y_val, self.classes_)
            data.validation = self._validate_rows(X_val, reset=False), labels
        elif X_val is not None or y_val is not None:
            name = "y_val" if X_val is None else "X_val"
            raise ValueError(f"X_val and y_val must be given together; got only {name}")
        return self._convert_to_matrices(data)

    def _convert_to_matrices(self, data: TrainingData) -> TrainingData:
        """Replace coded tables by their matrices, which Dask can send to its workers."""
        if data.validation and isinstance(data.validation[0], _core.CodedTable):
            data.validation = data.validation[0].matrix(), data.validation[1]
        return data

    def _encode_labels(self, X: ArrayLike, y: ArrayLike) -> _inputs.Indices:
        """Set `classes_`, and return each row's class index."""
        self.classes_, codes = _inputs.encode_labels(y)
        return codes

    def _prepare_training_rows(self, X: ArrayLike, weights: Floats | None) -> Rows:
        self._reader = None
        is_kernel = callable(self.kernel) or self._is_pairwise()
        table = None if is_kernel else self._infer_schema(X, weights)
        if table is None:
            return self._validate_rows(X, reset=True)
        self._reader, rows = table
        self.n_features_in_ = len(self._reader.names)
        self.__dict__.pop("feature_names_in_", None)
        if (labels := _columns.get_column_labels(X)) and all(
            isinstance(label, str) for label in labels
        ):
            self.feature_names_in_ = np.array(labels, dtype=object)
        return rows if isinstance(rows, _core.CodedTable) else _inputs.to_core_rows(rows)

    def _infer_schema(self, X: Any, weights: Floats | None) -> tuple[_tables.Reader, Any] | None:
        return _tables.infer_schema(X, weights, for_svc=not self._allows_missing)

    def _validate_rows(self, X: ArrayLike, *, reset: bool) -> Rows:
        if reset:
            return _inputs.to_core_rows(validate_data(self, X, **_inputs.ARRAY_CHECKS))
        rows = self._read_input(X)
        return rows if isinstance(rows, _core.CodedTable) else _inputs.to_core_rows(rows)

    def _read_input(self, X: Any) -> Any:
        """Return an encoded table, or a matrix if all columns of the model are numeric."""
        reader, labels, estimator_name = (
            self._reader,
            _columns.get_column_labels(X),
            type(self).__name__,
        )
        if labels is not None and reader is not None and reader.is_named:
            return reader.read_by_name(X, labels)
        if labels is not None and not hasattr(X, "shape"):
            raise ValueError(
                f"this {estimator_name} was fitted on columns without names, so it cannot read a "
                "dict; pass a list of rows, or fit on a data frame"
            )
        if reader is not None and len(reader.names) == 1:
            X = X if (text := _columns.as_single_text_column(X)) is None else text
        if hasattr(X, "iloc") and X.ndim == 1:
            raise ValueError(
                "Expected a 2-dimensional container but got a Series; for one row of a frame pass "
                "frame.iloc[[row]], and for one column frame[[name]]"
            )
        if self._is_pairwise():
            return validate_data(self, X, reset=False, **_inputs.ARRAY_CHECKS)
        raw = _columns.as_non_numeric_array(X)
        if labels is not None and _columns.as_numeric_matrix(X) is None:
            raw = X
        if raw is None and reader is not None and not reader.is_numeric:
            raw = check_array(X, ensure_all_finite=False, estimator=self)
        if raw is None:
            return validate_data(self, X, reset=False, **_inputs.ARRAY_CHECKS)
        if reader is None:
            return (
                _tables.Reader.create_numeric(self.n_features_in_)
                .read_by_position(raw, estimator_name)
                .matrix()
            )
        return reader.read_by_position(raw, estimator_name)

    def encode(self, X: ArrayLike) -> Any:
        """One-hot encode a table, with an indicator column for each category level.

        Parameters
        ----------
        X : array, sparse matrix or table of shape (rows, columns)
            Rows with the columns of the fit.

        Returns
        -------
        ndarray or sparse array
            Its columns are `encoded_names_`. A missing value is NaN, in a category's first
            indicator.
        """
        check_is_fitted(self)
        rows = self._read_input(X)
        return _tables.encode_one_hot(rows) if isinstance(rows, _core.CodedTable) else rows

    @property
    def encoded_names_(self) -> list[str]:
        """The columns of `encode` and `coef_`, for a model that was fitted on a table."""
        if self._reader is None:
            raise AttributeError("encoded_names_ is only available after a fit on a data frame")
        return self._reader.schema.indicator_names()

    def _prepare_rows(self, X: ArrayLike) -> Rows:
        """Validate rows to predict. A float array skips scikit-learn's slower checks."""
        fitted = self.__dict__
        if "_model" not in fitted:
            check_is_fitted(self)
        if (
            type(X) is np.ndarray
            and X.dtype in _CORE_TYPES
            and X.shape[1:] == (self.n_features_in_,)
            and len(X)
            and X.flags.aligned
            and "feature_names_in_" not in fitted
            and self._reader is None
        ):
            return X
        if type(X) is dict and self._reader and (record := self._reader.read_record(X)):
            return record
        return self._validate_rows(X, reset=False)

    def _get_resources(self) -> Resources:
        return resolve_thread_count(self.n_jobs), None, None


def warn_unless_converged(reports: Sequence[dict[str, Any]], advice: str = "lower C") -> None:
    """Call this directly from `fit`, so that the warning points at the caller of `fit`."""
    if unconverged := [report for report in reports if report["status"] != "converged"]:
        max_violation = max(report["violation"] for report in unconverged)
        hit_max_iter = any(report["status"] == "iteration_limit" for report in unconverged)
        warnings.warn(
            f"{len(unconverged)} of {len(reports)} solves stopped before converging, with "
            f"gradients up to {max_violation:.1e}. Scale the columns (scale=True), {advice} or "
            f"raise {'max_iter' if hit_max_iter else 'tol'}.",
            ConvergenceWarning,
            stacklevel=3,
        )
