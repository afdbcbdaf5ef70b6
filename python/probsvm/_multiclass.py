"""All-in-one multiclass SVMs, alone and in grids."""

import copy
import operator
import os
from typing import Any, Self

from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from . import _core, _params
from ._all_in_one import AllInOne
from ._base import warn_unless_converged
from ._inputs import Floats, as_floats
from ._summary import Summary


class MulticlassSVM(AllInOne):
    """One SVM for all classes at once, with the Weston-Watkins or the Lee-Lin-Wahba loss.

    It reads tables as `PVMClassifier` does, and gives no probabilities. `C` and `gamma` matter
    most, and either can be tuned for the error rate out of fold.

    Parameters
    ----------
    C : float or "tune", default=1.0
        The cost of a margin violation.
    gamma : float, "tune" or a rule of `estimate_gamma`, default="median"
        The kernel coefficient.
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"}, default="rbf"
        The kind of kernel. With "precomputed", `X` holds kernel values against the training rows.
    loss : {"ww", "llw"}, default="ww"
        The multiclass loss, of Weston and Watkins or of Lee, Lin and Wahba.
    bias : {"auto", "none", "kernel", "exact"}, default="auto"
        The intercept. "kernel" adds a constant to the kernel, and is what "auto" means. "exact" is
        the classic free intercept, and needs two classes.
    class_weight : dict, array or "balanced", optional
        A factor on each class's rows.
    lam : float, optional
        The penalty ``1 / (2 n C)``, in place of `C`. Giving both is an error.
    degree : int, default=3
        The degree of the polynomial kernel.
    coef0 : float, default=0.0
        The constant of the polynomial and sigmoid kernels.
    scale : bool, default=True
        Whether columns are standardised.
    cv : int, dict, splitter or iterable of splits, default=5
        The folds. A dict takes "folds", "repeats" and "stratify". For rows in time order, pass a
        splitter such as ``TimeSeriesSplit()``.
    search : "auto" or dict, default="auto"
        Candidates under "C", "lam" and "gamma", or the "base", "points" and "loops" of a
        coarse-to-fine search. A parameter cannot have both candidates and a fixed value.
    start : {"lower", "upper", "best"} or array shaped like `dual_coef_`, default="lower"
        Where the solver starts: at the dual variables' bounds, or at given coefficients.
    tol : float, default=1e-3
        The bound on the projected dual gradient.
    max_iter : int, optional
        The iteration limit of each solve.
    n_components : int, "auto", "grow" or None, default="auto"
        The Nyström rank. None is the exact kernel, and an integer is the number of landmarks.
        "grow" raises the rank while the held-out loss falls. "auto" chooses among these.
    memory_limit : int, str or "auto", default="auto"
        The memory that a fit may use, in bytes or as text like "2GB". "auto" is half of what is
        available.
    n_jobs : int, optional
        The number of threads; all cores by default. It does not change the model.
    random_state : int, generator or None, default=0
        The seed of the folds and of all sampling. None follows NumPy's global state.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        The sorted labels, which give the order of every result.
    dual_coef_ : ndarray of shape (training rows, classes)
        The decision values are ``K @ dual_coef_ + intercept_``.
    intercept_ : ndarray of shape (classes,)
        The constant in each class's decision value.
    C_ : float
        The cost that was used.
    lam_ : float
        The same, as a penalty.
    gamma_ : float or None
        The kernel coefficient that was used, if the kernel has one.
    n_components_ : int or None
        The rank of the kernel; None if it is exact.
    tuning_results_ : dict of arrays
        The "C", "gamma", "loss", "folds" and "rows" of each candidate.
    support_ : ndarray
        The indices of the training rows that are support vectors.
    n_support_ : ndarray of shape (classes,)
        Their number in each class.
    n_iter_ : int
        The iterations of the solve.
    objective_ : float
        The final dual objective.
    status_ : {"converged", "iteration_limit", "stalled"}
        The solver status.
    n_features_in_ : int
        The number of columns in the fit.
    feature_names_in_ : ndarray of shape (columns,)
        Their names, if all were strings.
    encoded_names_ : list of str
        The columns of `encode`, after a fit on a table.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from probsvm import MulticlassSVM
    >>> X, y = load_iris(return_X_y=True)
    >>> svm = MulticlassSVM(C=10).fit(X, y)
    >>> svm.predict(X[[0, 50, 100]]).tolist(), svm.status_
    ([0, 1, 2], 'converged')
    """

    def __init__(
        self,
        *,
        kernel: str = "rbf",
        C: float | str = 1.0,
        lam: float | None = None,
        gamma: float | str = "median",
        degree: int = 3,
        coef0: float = 0.0,
        loss: str = "ww",
        bias: str = "auto",
        scale: bool = True,
        class_weight: Any = None,
        start: str | ArrayLike = "lower",
        cv: Any = 5,
        search: str | dict[str, Any] = "auto",
        tol: float = 1e-3,
        max_iter: int | None = None,
        n_components: int | str | None = "auto",
        memory_limit: int | str | None = "auto",
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.lam = lam
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.loss = loss
        self.bias = bias
        self.scale = scale
        self.class_weight = class_weight
        self.start = start
        self.cv = cv
        self.search = search
        self.tol = tol
        self.max_iter = max_iter
        self.n_components = n_components
        self.memory_limit = memory_limit
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Tune whichever parameters are "tune", and train one SVM.

        Parameters
        ----------
        X : array, sparse matrix or table of shape (rows, columns)
            The training rows. A table is a pandas or polars frame, a pyarrow table, a dict of
            columns or a list of dicts, and may hold missing values, text and dates.
        y : array of shape (rows,)
            The labels, of two classes or more.
        sample_weight : array of shape (rows,), optional
            Row weights. A weight of 0 drops the row.
        X_val : array, sparse matrix or table, optional
            Rows to tune on, in place of folds.
        y_val : array, optional
            The labels of `X_val`.
        groups : array of shape (rows,), optional
            Rows of one group, such as one patient, stay in one fold. Copies and close replicates
            are found without it.

        Returns
        -------
        self
            The fitted estimator. A fit that fails leaves it as it was.
        """
        self._train(None, X, y, sample_weight, X_val, y_val, groups)
        warn_unless_converged(self._reports)
        return self

    def fit_grid(
        self,
        X: ArrayLike,
        y: ArrayLike,
        weights: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> SVMGrid:
        """Train one SVM for each row of class weights, after tuning once without them.

        Parameters
        ----------
        X : array, sparse matrix or table of shape (rows, columns)
            The training rows. A table is a pandas or polars frame, a pyarrow table, a dict of
            columns or a list of dicts, and may hold missing values, text and dates.
        y : array of shape (rows,)
            The labels, of two classes or more.
        weights : array of shape (machines, classes)
            Each machine's factors on the classes, in their sorted order.
        sample_weight : array of shape (rows,), optional
            Row weights. A weight of 0 drops the row.
        X_val : array, sparse matrix or table, optional
            Rows to tune on, in place of folds.
        y_val : array, optional
            The labels of `X_val`.
        groups : array of shape (rows,), optional
            Rows of one group, such as one patient, stay in one fold. Copies and close replicates
            are found without it.

        Returns
        -------
        SVMGrid
            The machines. This estimator is left as it is.
        """
        machines = clone(self)
        machines._train(as_floats("weights", weights, 2), X, y, sample_weight, X_val, y_val, groups)
        warn_unless_converged(machines._reports)
        return SVMGrid(machines)

    def _train(self, weights: Floats | None, X: Any, y: Any, *args: Any) -> None:
        with self._rollback_on_error(), _params.open_fit_resources(self) as resources:
            data = self._prepare_training_data(X, y, *args)
            start = _params.encode_string_or_matrix("start", self.start)
            params = {
                "machine": _params.build_svm_params(self) | {"start": start},
                "tuning": _params.build_tuning_params(self, X, y, groups=args[-1]),
            }
            self._set_fitted_attributes(_core.SvmGrid.train(params, data, resources, weights))

    def _set_fitted_attributes(self, model: _core.SvmGrid) -> None:
        super()._set_fitted_attributes(model)
        report = self._reports[0]
        self.n_iter_, self.objective_ = report["iterations"], report["objective"]
        self.status_, self.intercept_ = report["status"], model.intercept()

    @property
    def dual_coef_(self) -> Floats:
        """The coefficients, of shape (training rows, classes)."""
        check_is_fitted(self)
        return self._model.dual_coef()

    def decision_function(self, X: ArrayLike) -> Floats:
        """Compute each class's decision value.

        Parameters
        ----------
        X : array, sparse matrix or table of shape (rows, columns)
            The rows to predict. A table's columns are matched by name, and a dict may be one row.

        Returns
        -------
        ndarray of shape (rows, classes) or (rows,)
            With two classes, only the second one's values.
        """
        rows = self._prepare_rows(X)
        values = self._model.decision_function(rows, self._get_resources())[:, 0]
        return values[:, 1].copy() if len(self.classes_) == 2 else values

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Predict the class with the largest decision value, or the first on a tie.

        Parameters
        ----------
        X : array, sparse matrix or table of shape (rows, columns)
            The rows to predict. A table's columns are matched by name, and a dict may be one row.

        Returns
        -------
        ndarray of shape (rows,)
            Labels from `classes_`.
        """
        rows = self._prepare_rows(X)
        return self.classes_[self._model.predict(rows, self._get_resources())[:, 0]]


class SVMGrid:
    """The SVMs of `MulticlassSVM.fit_grid`, which share their kernel values.

    ``len(grid)`` counts them, and ``grid[m]`` is the `MulticlassSVM` of row m.

    Parameters
    ----------
    machines : MulticlassSVM
        The estimator that holds them. Get a grid from `fit_grid` or `load`, which pass this.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        The sorted labels, which give the order of every result.
    weights_ : ndarray of shape (machines, classes)
        The class weights of the machines.
    C_ : float
        The cost that they share.
    gamma_ : float or None
        The kernel coefficient that they share, if the kernel has one.
    n_iter_ : ndarray of shape (machines,)
        The iterations of each solve.
    objective_ : ndarray of shape (machines,)
        The final dual objective of each solve.
    status_ : ndarray of shape (machines,)
        The status of each solve: "converged", "iteration_limit" or "stalled".

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from probsvm import MulticlassSVM
    >>> X, y = load_iris(return_X_y=True)
    >>> grid = MulticlassSVM().fit_grid(X, y, weights=[[1, 1, 1], [1, 9, 1]])
    >>> len(grid), grid.predict(X).shape, grid[1].predict(X).shape
    (2, (150, 2), (150,))
    """

    def __init__(self, machines: MulticlassSVM) -> None:
        # One estimator holds the whole grid's model, with the labels and columns.
        self._machines = machines
        self.classes_, self.C_, self.gamma_ = machines.classes_, machines.C_, machines.gamma_
        self.weights_ = machines._model.weights()
        self.n_iter_ = machines._get_report_values("iterations")
        self.objective_ = machines._get_report_values("objective")
        self.status_ = machines._get_report_values("status")

    def __len__(self) -> int:
        return len(self.weights_)

    def __getitem__(self, index: int) -> MulticlassSVM:
        machine = copy.copy(self._machines)
        machine._set_fitted_attributes(
            machine._model.machine(range(len(self))[operator.index(index)])
        )
        return machine

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Predict each machine's class.

        Parameters
        ----------
        X : array, sparse matrix or table of shape (rows, columns)
            The rows to predict. A table's columns are matched by name, and a dict may be one row.

        Returns
        -------
        ndarray of shape (rows, machines)
            Labels from `classes_`.
        """
        machines = self._machines
        return self.classes_[
            machines._model.predict(machines._prepare_rows(X), machines._get_resources())
        ]

    def decision_function(self, X: ArrayLike) -> Floats:
        """Compute each machine's decision values.

        Parameters
        ----------
        X : array, sparse matrix or table of shape (rows, columns)
            The rows to predict. A table's columns are matched by name, and a dict may be one row.

        Returns
        -------
        ndarray of shape (rows, machines, classes)
            In the order of `weights_` and `classes_`.
        """
        machines = self._machines
        return machines._model.decision_function(
            machines._prepare_rows(X), machines._get_resources()
        )

    def summary(self) -> Summary:
        """Describe the fitted machines.

        Returns
        -------
        str
            The parameters, the support vectors of each class, and the solver statuses.
        """
        return self._machines.summary()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file, as `MulticlassSVM.save` does.

        Parameters
        ----------
        path : str or path
            The file to write. By convention its name ends in ".safetensors".
        """
        _core.write_file(path, self._machines._to_bytes(as_grid=True))
