"""The Probabilistic Vector Machine."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from . import _core, _params, _tables
from ._base import warn_unless_converged
from ._decisions import Costs, Decisions, Priors
from ._inputs import Floats, TrainingData
from ._monotonic import as_monotonic_signs


class PVMClassifier(Decisions):
    """Class probabilities from a grid of class-weighted SVMs.

    It reads a raw table, learns its kernel, tunes itself and calibrates its probabilities on
    held-out rows, so most jobs need no argument. The first eight parameters are those that you are
    most likely to set. The others fix hyperparameters, or select the published method.

    Parameters
    ----------
    column_types : dict, optional
        Maps column names or indices to "numeric", "categorical", "datetime", "duration", "text" or
        "ignore". The types of the other columns are inferred.
    cv : int, dict, splitter or iterable of splits, default=5
        The folds. A dict takes "folds", "repeats" and "stratify". A splitter or splits are
        followed as they are; otherwise dependent rows and dates get further folds of their own.
    monotonic_cst : dict or array of shape (columns,), optional
        By column name or index: 1 if the probability of ``classes_[1]`` must never fall as the
        column rises, and -1 if it must never rise. It holds for every input. It requires two
        classes, and columns of numbers, dates, durations or ordered categories.
    store_rows : bool, default=True
        Whether the model may hold training rows. If False, it holds no row or label, and its kernel
        is evaluated with at most 512 averages of several rows.
    compress : "auto", int or None, default="auto"
        "auto" replaces the support vectors by as few centres as keep the log loss, if any do. An
        integer caps the centres, and None keeps every support vector. The LP decoder and the linear
        and precomputed kernels are never compressed.
    n_jobs : int, optional
        The number of threads; all cores by default. It does not change the model.
    random_state : int, generator or None, default=0
        The seed of the folds and of all sampling. None follows NumPy's global state.
    verbose : bool, default=False
        Whether to show a progress bar.
    class_weight : dict, array or "balanced", optional
        A factor on each class's rows. The probabilities then refer to the reweighted classes. A
        rare class does not need it: pass `costs` to `predict` instead.
    memory_limit : int, str or "auto", default="auto"
        The memory that a fit may use, in bytes or as text like "2GB". "auto" is half of what is
        available.
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"}, default="rbf"
        The kind of kernel. With "precomputed", `X` holds kernel values against the training rows.
    C : float or "tune", default="tune"
        The cost of a margin violation. The smooth decoder is calibrated for a fixed value too.
    lam : float, optional
        The penalty ``1 / (2 n C)``, in place of `C`. Giving both is an error.
    gamma : float, "tune" or a rule of `estimate_gamma`, default="tune"
        The kernel coefficient. With "tune", the weight of each column is learnt too.
    degree : int, default=3
        The degree of the polynomial kernel.
    coef0 : float, default=0.0
        The constant of the polynomial and sigmoid kernels.
    scale : bool, default=True
        Whether columns are standardised.
    search : "auto" or dict, default="auto"
        Candidates under "C", "lam" and "gamma", or the "base", "points" and "loops" of a
        coarse-to-fine search. A parameter cannot have both candidates and a fixed value.
    smoothing : dict, optional
        Kernel and calibration parameters to hold fixed; see `smoothing_`.
    n_components : int, "auto", "grow" or None, default="auto"
        The Nyström rank. None is the exact kernel, and an integer is the number of landmarks.
        "grow" raises the rank while the held-out loss falls. "auto" chooses among these.
    loss : {"ww", "llw"}, default="ww"
        The multiclass loss, of Weston and Watkins or of Lee, Lin and Wahba.
    bias : {"auto", "none", "kernel", "exact"}, default="auto"
        The intercept. "kernel" adds a constant to the kernel, and is what "auto" means. "exact" is
        the classic free intercept, and needs two classes.
    decoder : {"smooth", "lp"}, default="smooth"
        How the SVMs' outputs become probabilities: from margins and soft votes, or from hard
        votes by the published linear program.
    grid : "auto", "uniform" or array of shape (machines, classes), default="auto"
        The class weights of the machines. "uniform" is the published grid.
    resolution : int, optional
        The steps of the uniform grid, or the rows of the automatic one.
    eta : float or "auto", default="auto"
        The LP's cost of contradicting a vote; "auto" is classes times machines.
    min_probability : float or "auto", default="auto"
        A floor on every probability. "auto" is half the grid's smallest weight for the LP, and 0
        for the smooth decoder.
    lp_solver : {"simplex", "highs"}, default="simplex"
        The LP's solver: the built-in one, or HiGHS as a check.
    tol : float or "auto", default="auto"
        The bound on each SVM's projected dual gradient.
    max_iter : int, optional
        The iteration limit of each solve.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        The sorted labels, which give the order of every result.
    priors_ : ndarray of shape (classes,)
        The weighted class proportions of the training rows, which the probabilities refer to.
    feature_importances_ : ndarray of shape (columns,)
        Each original column's normalised mean absolute `explain` value, on sampled training rows.
    n_features_in_ : int
        The number of columns in the fit.
    feature_names_in_ : ndarray of shape (columns,)
        Their names, if all were strings.
    column_types_ : dict
        The declared or inferred type of every column, by name.
    encoded_names_ : list of str
        The columns of `encode`, after a fit on a table.
    n_centres_ : int or None
        The number of basis vectors: the centres or landmarks, or else all support vectors.
    smoothing_ : dict
        The learnt kernel and the calibration. With `C_` and `gamma_`, it refits without tuning.
    grid_ : ndarray of shape (machines, classes)
        The class weights of the machines.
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
        The indices of the training rows that are support vectors, if the model holds those rows.
        It is empty for a linear, low-rank or compressed model, and with ``store_rows=False``.
    n_support_ : ndarray of shape (classes,)
        The number of support vectors of each class in training.
    n_iter_ : ndarray of shape (machines,)
        The iterations of each solve.
    objective_ : ndarray of shape (machines,)
        The final dual objective of each solve.
    status_ : ndarray of shape (machines,)
        The status of each solve: "converged", "iteration_limit" or "stalled".

    See Also
    --------
    evaluate : Measure a classifier on rows that it has not seen.
    SVC : The classic SVM, in place of scikit-learn's.

    Examples
    --------
    >>> from probsvm import PVMClassifier
    >>> table = {"age": [*range(20, 79), None], "plan": ["basic", "plus"] * 30}
    >>> labels = ["leaves"] * 30 + ["stays"] * 30
    >>> model = PVMClassifier().fit(table, labels)
    >>> model.predict({"age": 72, "plan": "plus"}).tolist()
    ['stays']
    >>> model.predict_proba(table).shape
    (60, 2)
    """

    # For pickles of earlier versions, which lack these parameters.
    compress: int | str | None = "auto"
    monotonic_cst: Any = None
    store_rows: bool = True
    column_types: dict[Any, str] | None = None

    def __init__(
        self,
        *,
        kernel: str = "rbf",
        C: float | str = "tune",
        lam: float | None = None,
        gamma: float | str = "tune",
        degree: int = 3,
        coef0: float = 0.0,
        loss: str = "ww",
        bias: str = "auto",
        decoder: str = "smooth",
        grid: str | ArrayLike = "auto",
        resolution: int | None = None,
        eta: float | str = "auto",
        min_probability: float | str = "auto",
        lp_solver: str = "simplex",
        scale: bool = True,
        class_weight: Any = None,
        cv: Any = 5,
        search: str | dict[str, Any] = "auto",
        smoothing: dict[str, Any] | None = None,
        tol: float | str = "auto",
        max_iter: int | None = None,
        n_components: int | str | None = "auto",
        compress: int | str | None = "auto",
        monotonic_cst: Any = None,
        store_rows: bool = True,
        memory_limit: int | str | None = "auto",
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
        column_types: dict[Any, str] | None = None,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.lam = lam
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.loss = loss
        self.bias = bias
        self.decoder = decoder
        self.grid = grid
        self.resolution = resolution
        self.eta = eta
        self.min_probability = min_probability
        self.lp_solver = lp_solver
        self.scale = scale
        self.class_weight = class_weight
        self.cv = cv
        self.search = search
        self.smoothing = smoothing
        self.tol = tol
        self.max_iter = max_iter
        self.n_components = n_components
        self.compress = compress
        self.monotonic_cst = monotonic_cst
        self.store_rows = store_rows
        self.memory_limit = memory_limit
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.column_types = column_types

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
        """Learn the kernel, tune, calibrate and train.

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
            Rows of one group, such as one patient, stay in one fold. Without it, the model
            serves both recurring and new groups.

        Returns
        -------
        self
            The fitted estimator. A fit that fails leaves it as it was.

        Raises
        ------
        ValueError
            If a column is ambiguous, a label is missing, or parameters conflict.
        """
        with self._rollback_on_error(), _params.open_fit_resources(self) as resources:
            data = self._prepare_training_data(X, y, sample_weight, X_val, y_val, groups)
            self._set_fitted_attributes(
                _core.Pvm.train(self._build_core_params(X, y, groups), data, resources)
            )
        warn_unless_converged(self._reports)
        return self

    def _build_core_params(
        self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None
    ) -> dict[str, Any]:
        return {
            "machine": _params.build_svm_params(self),
            "tuning": _params.build_tuning_params(self, X, y, groups),
            "decoder": self.decoder,
            "grid": _params.encode_string_or_matrix("grid", self.grid),
            "resolution": _params.auto_to_none(self.resolution),
            "lp": _params.build_lp_options(self.eta, self.min_probability, self.lp_solver),
            "smoothing": _params.auto_to_none(self.smoothing) or {},
            "compress": "never" if self.compress is None else _params.to_builtin(self.compress),
        } | self._build_constraint_params()

    def _build_constraint_params(self) -> dict[str, Any]:
        params: dict[str, Any] = {}
        if self.monotonic_cst is not None:
            params["monotonic_cst"] = as_monotonic_signs(
                self.monotonic_cst, self._get_column_names()
            )
        if not _params.check_bool("store_rows", self.store_rows):
            params["store_rows"] = False
        return params

    def _infer_schema(self, X: Any, weights: Floats | None) -> tuple[_tables.Reader, Any] | None:
        return _tables.infer_pvm_schema(X, weights, self.column_types)

    def _convert_to_matrices(self, data: TrainingData) -> TrainingData:
        resources = self._get_resources()[0], _params.parse_memory_limit(self.memory_limit), None
        if data.schema and (derived := _core.derive_columns(data, resources)):
            data.derivation, x, validation_x = derived
            data.x = data.x if x is None else x
            if data.validation and validation_x is not None:
                data.validation = validation_x, data.validation[1]
        return super()._convert_to_matrices(data)

    @property
    def column_types_(self) -> dict[str, str]:
        """The declared or inferred type of every column, by name."""
        check_is_fitted(self)
        names = self._get_column_names()
        types = self._reader.schema.column_types() if self._reader else ["numeric"] * len(names)
        return dict(zip(names, types, strict=True))

    @property
    def n_centres_(self) -> int | None:
        """The number of basis vectors; None for a linear kernel."""
        centres: int | None = self._model.centres()
        return centres

    def _set_fitted_attributes(self, model: _core.Pvm) -> None:
        super()._set_fitted_attributes(model)
        self.grid_ = model.grid()
        self.smoothing_ = _drop_unset_keys(model.smoothing())
        self.n_iter_ = self._get_report_values("iterations")
        self.objective_ = self._get_report_values("objective")
        self.status_ = self._get_report_values("status")

    def predict_proba(
        self,
        X: ArrayLike,
        *,
        priors: Priors | None = None,
        eta: float | str | None = None,
        min_probability: float | str | None = None,
    ) -> Floats:
        """Predict each class's probability.

        Parameters
        ----------
        X : array, sparse matrix or table of shape (rows, columns)
            The rows to predict. A table's columns are matched by name, and a dict may be one row.
        priors : dict or array of shape (classes,), optional
            The class priors of the target population (label shift), if they are not `priors_`.
            Only their ratios matter, so they may be counts.
        eta, min_probability : float or "auto", optional
            Overrides of the parameters of those names. The floor applies before `priors` do.

        Returns
        -------
        ndarray of shape (rows, classes)
            The probabilities, in the order of `classes_`.

        Examples
        --------
        >>> from probsvm import PVMClassifier
        >>> model = PVMClassifier().fit([[dose] for dose in range(40)], ["no"] * 20 + ["yes"] * 20)
        >>> usual = model.predict_proba([[21]])
        >>> where_rare = model.predict_proba([[21]], priors={"no": 0.99, "yes": 0.01})
        >>> bool(where_rare[0, 1] < usual[0, 1])
        True
        """
        rows, options = self._prepare_rows(X), None
        if eta is not None or min_probability is not None:
            overrides = {"eta": eta, "min_probability": min_probability}
            options = self._model.lp_options() | {
                name: _params.auto_to_none(value)
                for name, value in overrides.items()
                if value is not None
            }
        probabilities = self._model.predict_proba(rows, self._get_resources(), options)
        return self._apply_priors(probabilities, priors)

    def predict_log_proba(self, X: ArrayLike, *, priors: Priors | None = None) -> Floats:
        """Predict the logarithm of each class's probability.

        Parameters
        ----------
        X : array, sparse matrix or table of shape (rows, columns)
            The rows to predict. A table's columns are matched by name, and a dict may be one row.
        priors : dict or array of shape (classes,), optional
            As in `predict_proba`.

        Returns
        -------
        ndarray of shape (rows, classes)
            Natural logarithms, in the order of `classes_`.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X, priors=priors))

    def predict(
        self, X: ArrayLike, *, priors: Priors | None = None, costs: Costs | None = None
    ) -> NDArray[Any]:
        """Predict the most probable class, or with `costs` that of minimum expected cost.

        Parameters
        ----------
        X : array, sparse matrix or table of shape (rows, columns)
            The rows to predict. A table's columns are matched by name, and a dict may be one row.
        priors : dict or array of shape (classes,), optional
            As in `predict_proba`.
        costs : dict of dicts, data frame or array of shape (classes, classes), optional
            ``costs[true][predicted]`` is the cost of a prediction. In a dict, a correct
            prediction costs 0 unless it is listed.

        Returns
        -------
        ndarray of shape (rows,)
            Labels from `classes_`.

        Examples
        --------
        >>> from probsvm import PVMClassifier
        >>> model = PVMClassifier().fit([[dose] for dose in range(40)], ["no"] * 20 + ["yes"] * 20)
        >>> model.predict([[18]]).tolist()
        ['no']
        >>> model.predict([[18]], costs={"yes": {"no": 1000}, "no": {"yes": 1}}).tolist()
        ['yes']
        """
        if priors is None and costs is None:
            rows = self._prepare_rows(X)
            return self.classes_[self._model.predict(rows, self._get_resources())]
        return self._select_labels(self.predict_proba(X, priors=priors), costs)

    def predict_votes(self, X: ArrayLike) -> NDArray[np.intp]:
        """Predict each machine's class.

        Parameters
        ----------
        X : array, sparse matrix or table of shape (rows, columns)
            The rows to predict. A table's columns are matched by name, and a dict may be one row.

        Returns
        -------
        ndarray of shape (rows, machines)
            Indices into `classes_`, with a column for each row of `grid_`.
        """
        rows = self._prepare_rows(X)
        return self._model.predict_votes(rows, self._get_resources()).view(np.intp)


def _drop_unset_keys(smoothing: dict[str, Any]) -> dict[str, Any]:
    """Return `smoothing` without its None values, also in the models of its routes."""
    values = {name: value for name, value in smoothing.items() if value is not None}
    for name in values.keys() & {"distant", "out_of_time"}:
        values[name]["smoothing"] = _drop_unset_keys(values[name]["smoothing"])
    return values
