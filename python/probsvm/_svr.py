"""Support vector regression."""

from typing import Self

from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import column_or_1d

from ._base import warn_unless_converged
from ._classic import Kernel, SingleOutputSVM, fill_docstring
from ._inputs import Floats, as_floats


class _Regressor(RegressorMixin, SingleOutputSVM):
    """A kernel regression with the epsilon-insensitive loss."""

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the regression function.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            The training rows, without missing values; or a precomputed square kernel matrix.
        y : array of shape (rows,)
            The targets, which must be finite.
        sample_weight : array of shape (rows,), optional
            A weight of 2 is the same as repeating the row, and 0 as dropping it.

        Returns
        -------
        self
            The fitted estimator. A failed fit leaves it unchanged.
        """
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None")
        self._fit(X, y, sample_weight, as_floats("y", column_or_1d(y, warn=True), 1))
        warn_unless_converged(self._reports)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Predict the target of each row.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            The rows to predict, or their precomputed kernel values against the training rows.

        Returns
        -------
        ndarray of shape (rows,)
            The predictions, in the units of `y`.
        """
        return self._compute_decision_values(X)


@fill_docstring()
class SVR(_Regressor):
    """Epsilon-support vector regression, with the interface of `sklearn.svm.SVR`.

    `C`, `epsilon` and `tol` are in the units of the target, which is never scaled.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a unit of error outside the tube.
    epsilon : float, default=0.1
        The half-width of the tube within which errors cost nothing.
    {shared_parameters}

    Attributes
    ----------
    {shared_attributes}

    Examples
    --------
    >>> from probsvm import SVR
    >>> model = SVR(kernel="linear", C=10, epsilon=0).fit([[0], [1], [2]], [1, 3, 5])
    >>> model.predict([[3]]).round(2).tolist()
    [7.0]
    """

    _formulation, _hyperparameter_names = "svr", ("C", "epsilon")

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        kernel: Kernel = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        scale: bool = False,
        n_jobs: int | None = None,
        memory_limit: int | str | None = "auto",
    ) -> None:
        self._store_params(locals())


@fill_docstring()
class NuSVR(_Regressor):
    """Nu-support vector regression, with the interface of `sklearn.svm.NuSVR`.

    It is an `SVR` whose `epsilon` is fitted, so that `nu` controls the number of support vectors.

    Parameters
    ----------
    nu : float in (0, 1], default=0.5
        An upper bound on the fraction of rows outside the tube, and a lower bound on that of
        support vectors.
    C : float, default=1.0
        The cost of a unit of error outside the tube.
    {shared_parameters}

    Attributes
    ----------
    {shared_attributes}

    Examples
    --------
    >>> from probsvm import NuSVR
    >>> model = NuSVR(kernel="linear", C=10).fit([[0], [1], [2]], [1, 3, 5])
    >>> model.predict([[3]]).round(2).tolist()
    [7.0]
    """

    _formulation, _hyperparameter_names = "nu_svr", ("nu", "C")

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: Kernel = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        scale: bool = False,
        n_jobs: int | None = None,
        memory_limit: int | str | None = "auto",
    ) -> None:
        self._store_params(locals())
