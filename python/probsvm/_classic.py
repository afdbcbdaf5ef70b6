"""What the five estimators of `sklearn.svm` share: fitting, kernels and fitted attributes."""

import zlib
from collections.abc import Callable, Mapping, Sized
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn import get_config
from sklearn.utils.validation import check_is_fitted

from . import _core, _params
from ._base import Estimator
from ._exportable import Exportable
from ._inputs import Floats, Indices, Rows, TrainingData, as_rows
from ._summary import Summary, build_summary

Kernel = str | Callable[[Any, Any], Any]

_SHARED_PARAMETERS = """\
kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
    A callable takes two collections of rows and returns their kernel matrix.
gamma : float, "scale", "auto" or a rule of `estimate_gamma`, default="scale"
    The kernel coefficient. A larger value is a narrower RBF kernel.
degree : int, default=3
    The degree of the polynomial kernel.
coef0 : float, default=0.0
    The constant of the polynomial and sigmoid kernels.
shrinking : bool, default=True
    Has no effect: working set selection already skips the variables that are optimal.
tol : float, default=1e-3
    The tolerance on the KKT violation of a pair of variables.
cache_size : float, default=200
    The maximum size of the kernel cache, in megabytes.
verbose : bool, default=False
    Whether to show a progress bar.
max_iter : int, default=-1
    The maximum number of steps of one solve. With -1, it runs until it converges or stalls.
scale : bool, default=False
    Whether columns are standardised.
n_jobs : int, optional
    The number of threads; all cores by default. It does not change the model.
memory_limit : int, str or "auto", default="auto"
    The memory that a fit may use, in bytes or as text like "2GB". "auto" is half of what is
    available."""

_SHARED_ATTRIBUTES = """\
support_ : ndarray
    The row indices of the support vectors, sorted by class and then by index.
support_vectors_ : ndarray or sparse matrix
    The support vectors, which are never scaled.
n_support_ : ndarray
    The number of support vectors in each class; one entry if there are no classes.
dual_coef_ : ndarray or sparse matrix
    The coefficients, with a column per support vector. A one-vs-one classifier has a row per
    opposing class, and every other model a row per machine.
intercept_ : ndarray of shape (machines,)
    The constant of each decision function.
coef_ : ndarray or sparse matrix of shape (machines, features)
    For a linear kernel, the weights on the unscaled columns. It is read-only.
gamma_ : float or None
    The kernel coefficient that was used, if the kernel has one.
n_iter_ : int or ndarray
    The number of solver steps. A classifier has an entry per machine.
objective_ : float or ndarray
    The final dual objective, likewise.
status_ : str or ndarray
    Why the solver stopped, likewise: "converged", "iteration_limit" or "stalled".
fit_status_ : int
    0 if every solve converged, else 1.
shape_fit_ : tuple
    The shape of the training rows.
n_features_in_ : int
    The number of columns in the fit.
feature_names_in_ : ndarray of shape (columns,)
    The column names, if all of them are strings.
encoded_names_ : list of str
    The columns of `encode`, after a fit on a data frame."""


def fill_docstring[T: type](**sections: str) -> Callable[[T], T]:
    """Return a class decorator that replaces each ``{name}`` in the docstring by that section."""
    sections |= {"shared_parameters": _SHARED_PARAMETERS, "shared_attributes": _SHARED_ATTRIBUTES}

    def decorate(estimator_type: T) -> T:
        for name, text in sections.items():
            estimator_type.__doc__ = (estimator_type.__doc__ or "").replace(f"{{{name}}}", text)
        return estimator_type

    return decorate


def _count_rows(X: Any) -> int:
    if isinstance(X, Mapping) and not sparse.issparse(X):
        X = next(iter(X.values()), ())
    if isinstance(X, Sized) and not hasattr(X, "shape"):
        return len(X)
    shape = X.shape if hasattr(X, "shape") else np.asarray(X).shape
    return int(shape[0]) if shape else 0


def _check_weights(data: TrainingData) -> None:
    """Raise scikit-learn's messages, which programs match on, for weights that the core rejects."""
    weights = data.weights
    if weights is None or weights.shape != data.y.shape or not np.isfinite(weights).all():
        return
    if not (labels := data.y[weights > 0]).size:
        raise ValueError(
            "Invalid input - all samples have zero or negative weights. Rows are dropped if their "
            "weights are zero; give some a positive weight"
        )
    if (labels == labels[0]).all() and (data.y != labels[0]).any():
        raise ValueError(
            "Invalid input - all samples with positive weights belong to the same class. They "
            "hold 1 class; at least 2 are needed"
        )


def _create_csr(*arguments: Any) -> Any:
    """Create a sparse array or matrix, as scikit-learn's `sparse_interface` setting specifies."""
    as_array = get_config().get("sparse_interface") == "sparray"
    return (sparse.csr_array if as_array else sparse.csr_matrix)(*arguments)


class ClassicSVM(Exportable, Estimator):
    """One of LIBSVM's formulations, fitted by `_core.ClassicSvm`."""

    _formulation: ClassVar[str]
    # The numeric parameters of that formulation, besides those of the kernel and the solver.
    _hyperparameter_names: ClassVar[tuple[str, ...]]

    def _store_params(self, arguments: dict[str, Any]) -> None:
        """Store the `locals()` of a constructor as attributes."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def _fit(
        self, X: ArrayLike, y: Any, sample_weight: ArrayLike | None, targets: Floats | None = None
    ) -> None:
        with self._rollback_on_error(), _params.open_fit_resources(self) as resources:
            for name in ("_kernel_rows", "n_features_in_", "feature_names_in_"):
                self.__dict__.pop(name, None)
            if callable(self.kernel):
                self._kernel_rows = X
            data = self._prepare_training_data(X, y, sample_weight)
            _check_weights(data)
            targets = np.empty(0) if targets is None else targets
            model = _core.ClassicSvm.train(self._build_core_params(), data, targets, resources)
            self._set_fitted_attributes(model)

    def _build_core_params(self) -> dict[str, Any]:
        params = _params.build_binary_params(self, "cache_size", *self._hyperparameter_names)
        if callable(self.kernel):
            params["kernel"] = "precomputed"
        return params | {"formulation": self._formulation}

    def _set_fitted_attributes(self, model: _core.ClassicSvm) -> None:
        super()._set_fitted_attributes(model)
        self._reports = model.reports()
        self.support_ = model.support().astype(np.int32)
        self.n_support_ = np.array(model.support_counts(), dtype=np.int32)
        self.intercept_, self.gamma_ = model.intercept(), model.gamma()
        self.n_iter_ = self._get_report_values("iterations")
        self.objective_ = self._get_report_values("objective")
        self.status_ = self._get_report_values("status")
        self.fit_status_ = int(np.any(self.status_ != "converged"))
        self.shape_fit_ = getattr(self.__dict__.get("_kernel_rows"), "shape", model.shape())

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        # A model has a few values for each column, which are constant in the many empty columns
        # of hashed or rare features.
        if "_model" in state and self._model.is_sparse():
            state["_compressed_model"] = zlib.compress(state.pop("_model"), level=1)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if "_compressed_model" in state:
            state["_model"] = zlib.decompress(state.pop("_compressed_model"))
        super().__setstate__(state)

    def _prepare_rows(self, X: ArrayLike) -> Rows:
        if "_kernel_rows" in self.__dict__:
            return self._validate_rows(X, reset=False)
        return super()._prepare_rows(X)

    def _validate_rows(self, X: ArrayLike, *, reset: bool) -> Rows:
        if "_kernel_rows" not in self.__dict__:
            return super()._validate_rows(X, reset=reset)
        matrix = self.kernel(X, self._kernel_rows)
        expected = (_count_rows(X), _count_rows(self._kernel_rows))
        if np.shape(matrix) != expected:
            raise ValueError(f"kernel returned the shape {np.shape(matrix)}; it must be {expected}")
        return as_rows(matrix)

    @property
    def _gamma(self) -> float:
        """scikit-learn's name for `gamma_`, which its exporters read."""
        return float(self.gamma_ or 0)

    @property
    def support_vectors_(self) -> Any:
        """The support vectors, unscaled; empty for a precomputed kernel."""
        check_is_fitted(self)
        vectors = self._model.support_vectors()
        if isinstance(vectors, tuple):
            return _create_csr(vectors, (len(self.support_), self._model.shape()[1]))
        return np.empty((0, 0)) if vectors is None else vectors

    @property
    def dual_coef_(self) -> Any:
        """The support vectors' coefficients, in scikit-learn's layout."""
        check_is_fitted(self)
        coefficients = self._model.dual_coef()
        if not self._model.is_sparse():
            return coefficients
        # Zeros are stored too, so that `.data` has an entry for each support vector in each row.
        row_count, vector_count = coefficients.shape
        indices = np.tile(np.arange(vector_count), row_count)
        starts = np.arange(row_count + 1) * vector_count
        return _create_csr((coefficients.ravel(), indices, starts), coefficients.shape)

    @property
    def coef_(self) -> Any:
        """A linear kernel's weights on the unscaled columns."""
        coef = self._get_linear_coef()
        coef = _create_csr(coef) if self._model.is_sparse() else coef
        # It is a copy, so a write would have no effect on the model.
        (coef.data if sparse.issparse(coef) else coef).flags.writeable = False
        return coef

    def summary(self) -> Summary:
        """Describe the fitted model.

        Returns
        -------
        str
            The hyperparameters, the number of support vectors, and the solver's status.
        """
        check_is_fitted(self)
        return build_summary(self, self._collect_summary_facts(), self._reports)

    def _collect_summary_facts(self) -> dict[str, Any]:
        return {
            "features": getattr(self, "n_features_in_", None),
            **{name: getattr(self, name) for name in self._hyperparameter_names},
            "gamma": self.gamma_,
            "support vectors": len(self.support_),
        }


class SingleOutputSVM(ClassicSVM):
    """A formulation without classes, which has one machine."""

    def _encode_labels(self, X: ArrayLike, y: ArrayLike) -> Indices:
        return np.zeros(_count_rows(X), dtype=np.uintp)

    def _get_report_values(self, name: str) -> Any:
        return self._reports[0][name]

    def _compute_decision_values(self, X: ArrayLike) -> Floats:
        rows = self._prepare_rows(X)
        values: Floats = self._model.decision_function(rows, False, self._get_resources())
        return values.ravel()
