"""The one-class SVM."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import OutlierMixin

from . import _core
from ._base import warn_unless_converged
from ._classic import Kernel, SingleOutputSVM, fill_docstring
from ._inputs import Floats


@fill_docstring()
class OneClassSVM(OutlierMixin, SingleOutputSVM):
    """Novelty and outlier detection, with the interface of `sklearn.svm.OneClassSVM`.

    Parameters
    ----------
    nu : float in (0, 1], default=0.5
        An upper bound on the fraction of training rows that are outliers, and a lower bound on
        that of support vectors.
    {shared_parameters}

    Attributes
    ----------
    offset_ : ndarray of shape (1,)
        The threshold on `score_samples`, which equals ``-intercept_``.
    {shared_attributes}

    Examples
    --------
    >>> from probsvm import OneClassSVM
    >>> model = OneClassSVM(nu=0.2, gamma=0.5).fit([[row / 50] for row in range(50)])
    >>> model.predict([[0.5], [3.0]]).tolist()
    [1, -1]
    """

    _formulation, _hyperparameter_names = "one_class_svm", ("nu",)

    def __init__(
        self,
        *,
        nu: float = 0.5,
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

    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Estimate the region that contains the inliers.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            The training rows, without missing values; or a precomputed square kernel matrix.
        y : optional
            Ignored.
        sample_weight : array of shape (rows,), optional
            A weight of 2 is the same as repeating the row, and 0 as dropping it.

        Returns
        -------
        self
            The fitted estimator. A failed fit leaves it unchanged.
        """
        self._fit(X, None, sample_weight)
        warn_unless_converged(self._reports, "raise nu")
        return self

    def _set_fitted_attributes(self, model: _core.ClassicSvm) -> None:
        super()._set_fitted_attributes(model)
        self.offset_ = -self.intercept_

    def decision_function(self, X: ArrayLike) -> Floats:
        """Compute the decision value of each row.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            The rows to predict, or their precomputed kernel values against the training rows.

        Returns
        -------
        ndarray of shape (rows,)
            Positive for an inlier, and negative for an outlier.
        """
        return self._compute_decision_values(X)

    def score_samples(self, X: ArrayLike) -> Floats:
        """Compute the score of each row, which is lower for a more anomalous one.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            The rows to predict, or their precomputed kernel values against the training rows.

        Returns
        -------
        ndarray of shape (rows,)
            ``decision_function(X) + offset_``.
        """
        return self.decision_function(X) + self.offset_

    def predict(self, X: ArrayLike) -> NDArray[np.intp]:
        """Predict whether each row is an inlier.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            The rows to predict, or their precomputed kernel values against the training rows.

        Returns
        -------
        ndarray of shape (rows,)
            1 for an inlier, and -1 for an outlier.
        """
        return np.where(self.decision_function(X) > 0, 1, -1)
