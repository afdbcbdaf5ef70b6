"""The comparison SVM."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.validation import check_is_fitted

from . import _core, _params
from ._base import Estimator, warn_unless_converged
from ._inputs import Floats, as_floats
from ._summary import Summary, build_summary, format_class_counts

_LABELS = (-1, 0, 1)


def _as_pairs(pairs: ArrayLike) -> Floats:
    return as_floats("pairs, shaped (pairs, 2, features),", pairs, 3)


def _as_labels(y: ArrayLike) -> NDArray[np.int8]:
    labels = column_or_1d(y, warn=True)
    if unknown := [label for label in labels.tolist() if label not in _LABELS]:
        raise ValueError(f"y has the label {unknown[0]!r}; use -1, 0 or 1")
    return labels.astype(np.int8)


class ComparisonSVM(ClassifierMixin, Estimator):
    """Learning to rank from pairwise comparisons that may be ties.

    Pairs have the shape (pairs, 2, features). A label is 1 if the second item is better, -1 if the
    first is, and 0 for a tie. Items whose ranks differ by at most 1 are predicted to tie.

    Parameters
    ----------
    kernel : {"linear", "rbf", "poly", "sigmoid"}, default="linear"
        The kernel. A non-linear kernel stores the full kernel matrix of the pairs.
    C : float, default=1.0
        The cost of a margin violation. Infinity is the hard margin.
    gamma : float or a rule of `estimate_gamma`, default="median"
        The kernel coefficient. A larger value is a narrower RBF kernel.
    degree : int, default=3
        The degree of the polynomial kernel.
    coef0 : float, default=0.0
        The constant of the polynomial and sigmoid kernels.
    scale : bool, default=True
        Whether columns are standardised, over all items.
    tie_weight : float or "auto", default="auto"
        The multiplier of `C` for ties. "auto" raises it above 1 if ties are rare, which prevents
        a reversed ranking.
    tol : float, default=1e-3
        The tolerance on the KKT violation of a pair of examples.
    max_iter : int, optional
        The maximum number of solver steps.
    memory_limit : int, str or "auto", default="auto"
        The memory that a fit may use, in bytes or as text like "2GB". "auto" is half of what is
        available.
    n_jobs : int, optional
        The number of threads; all cores by default. It does not change the model.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    margin_ : float
        The half-width of the margin around the differences in rank of -1 and 1.
    coef_ : ndarray of shape (features,)
        For a linear kernel, the rank's weights on the unscaled columns.
    scale_ : ndarray of shape (features,)
        The divisor of each column.
    support_ : ndarray
        The indices of the support pairs.
    support_pairs_ : ndarray of shape (support pairs, 2, features)
        The support pairs.
    support_labels_ : ndarray
        Their labels.
    n_support_ : ndarray of shape (3,)
        Their number for each label.
    classes_ : ndarray of shape (3,)
        The labels -1, 0 and 1.
    tie_weight_ : float
        The tie weight that was used.
    gamma_ : float or None
        The kernel coefficient that was used, if the kernel has one.
    n_iter_ : int
        The number of solver steps.
    objective_ : float
        The final dual objective.
    status_ : {"converged", "iteration_limit", "stalled"}
        Why the solver stopped.
    shape_fit_ : tuple
        The shape of the training pairs.
    n_features_in_ : int
        The number of features of an item.

    Examples
    --------
    >>> from probsvm import ComparisonSVM
    >>> pairs = [[[0], [3]], [[5], [1]], [[2], [2.5]]]
    >>> ranker = ComparisonSVM(C=100).fit(pairs, [1, -1, 0])
    >>> ranker.predict([[[1], [6]], [[4], [4.2]]]).tolist()
    [1, 0]
    """

    def __init__(
        self,
        *,
        kernel: str = "linear",
        C: float = 1.0,
        gamma: float | str = "median",
        degree: int = 3,
        coef0: float = 0.0,
        scale: bool = True,
        tie_weight: float | str = "auto",
        tol: float = 1e-3,
        max_iter: int | None = None,
        memory_limit: int | str | None = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.scale = scale
        self.tie_weight = tie_weight
        self.tol = tol
        self.max_iter = max_iter
        self.memory_limit = memory_limit
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = tags.input_tags.sparse = False
        tags.input_tags.three_d_array = True
        return tags

    def fit(self, pairs: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the ranking function.

        Parameters
        ----------
        pairs : array of shape (pairs, 2, features)
            The two items of each pair.
        y : array of shape (pairs,)
            The labels -1, 0 and 1, with at least one tie and one pair that is not.
        sample_weight : array of shape (pairs,), optional
            The multiplier of each pair's `C`.

        Returns
        -------
        self
            The fitted estimator. A failed fit leaves it unchanged.
        """
        params = _params.build_binary_params(self, "C") | {
            "tie_weight": _params.auto_to_none(self.tie_weight)
        }
        weights = None if sample_weight is None else as_floats("sample_weight", sample_weight, 1)
        data = _as_pairs(pairs), _as_labels(y), weights
        with _params.open_fit_resources(self) as resources:
            self._set_fitted_attributes(_core.ComparisonSvm.train(params, *data, resources))
        warn_unless_converged(self._reports)
        return self

    def _set_fitted_attributes(self, model: _core.ComparisonSvm) -> None:
        super()._set_fitted_attributes(model)
        self._reports = [report := model.report()]
        self.n_iter_, self.objective_ = report["iterations"], report["objective"]
        self.status_, self.gamma_ = report["status"], model.gamma()
        self.margin_, self.tie_weight_ = model.margin(), model.tie_weight()
        self.classes_, self.scale_ = np.array(_LABELS), model.scale()
        self.support_ = model.support().astype(np.intp)
        self.support_labels_ = model.support_labels().astype(int)
        self.n_support_ = np.bincount(self.support_labels_ + 1, minlength=len(_LABELS))
        self.shape_fit_ = model.shape()
        self.n_features_in_ = self.shape_fit_[2]

    @property
    def support_pairs_(self) -> Floats:
        """The support pairs, of shape (support pairs, 2, features)."""
        check_is_fitted(self)
        return self._model.support_pairs()

    @property
    def coef_(self) -> Floats:
        """A linear kernel's weights on the unscaled columns."""
        return self._get_linear_coef()

    def rank(self, X: ArrayLike) -> Floats:
        """Compute the rank of each item.

        Parameters
        ----------
        X : array of shape (items, features)
            Single items, not pairs.

        Returns
        -------
        ndarray of shape (items,)
            Higher is better. Ranks are defined up to an additive constant.
        """
        rows = self._prepare_rows(X)
        return self._model.rank(rows, self._get_resources())

    def decision_function(self, pairs: ArrayLike) -> Floats:
        """Compute how much better each pair's second item is.

        Parameters
        ----------
        pairs : array of shape (pairs, 2, features)
            The two items of each pair.

        Returns
        -------
        ndarray of shape (pairs,)
            The rank of the second item minus that of the first.
        """
        check_is_fitted(self)
        return self._model.decision_function(_as_pairs(pairs), self._get_resources())

    def predict(self, pairs: ArrayLike) -> NDArray[np.int_]:
        """Predict which item of each pair is better.

        Parameters
        ----------
        pairs : array of shape (pairs, 2, features)
            The two items of each pair.

        Returns
        -------
        ndarray of shape (pairs,)
            The label 1 where the second is better, -1 where the first is, and 0 for a tie.
        """
        check_is_fitted(self)
        return self._model.predict(_as_pairs(pairs), self._get_resources()).astype(int)

    def summary(self) -> Summary:
        """Describe the fitted model.

        Returns
        -------
        str
            The parameters, the margin, the support pairs of each label, and the solver's status.
        """
        check_is_fitted(self)
        facts = {
            "pairs": self.shape_fit_[0],
            "features": self.n_features_in_,
            "C": self.C,
            "gamma": self.gamma_,
            "tie weight": self.tie_weight_,
            "margin": self.margin_,
            "support pairs": format_class_counts(_LABELS, self.n_support_.tolist()),
        }
        return build_summary(self, facts, self._reports)
