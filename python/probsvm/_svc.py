"""The classic support vector classifiers."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from . import _core, _params
from ._base import warn_unless_converged
from ._classic import ClassicSVM, Kernel, fill_docstring
from ._inputs import Floats
from ._summary import format_class_counts

_CLASSIFIER_PARAMETERS = """\
probability : bool, default=False
    Whether to fit Platt scaling for `predict_proba`, on five folds.
class_weight : dict, array or "balanced", optional
    A multiplier of the sample weights of each class.
decision_function_shape : {"ovr", "ovo"}, default="ovr"
    Whether `decision_function` has a column per class or per pair of classes.
break_ties : bool, default=False
    Whether tied votes go to the more confident class, and not to the first.
random_state : int or generator, optional
    The seed of the folds of Platt scaling. None is 0.
multiclass : {"ovo", "ovr"}, default="ovo"
    Whether there is a machine per pair of classes, or per class against the rest."""

_CLASSIFIER_ATTRIBUTES = """\
classes_ : ndarray of shape (classes,)
    The sorted labels, which give the order of every result.
class_weight_ : ndarray of shape (classes,)
    The multiplier of each class.
probA_ : ndarray of shape (machines,)
    The slopes of Platt's sigmoids; empty without `probability`.
probB_ : ndarray of shape (machines,)
    Their offsets."""


def _check_has_probabilities(classifier: _Classifier) -> bool:
    if not classifier._resolve_probability():
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class _Classifier(ClassifierMixin, ClassicSVM):
    """Binary SVMs that are joined one-vs-one or one-vs-rest."""

    _convergence_advice: str

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train the machines, and with `probability` their sigmoids.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            The training rows, without missing values; or a precomputed square kernel matrix.
        y : array of shape (rows,)
            The labels, of two classes or more.
        sample_weight : array of shape (rows,), optional
            A weight of 2 is the same as repeating the row, and 0 as dropping it.

        Returns
        -------
        self
            The fitted estimator. A failed fit leaves it unchanged.
        """
        self._scores_by_class()
        self._fit(X, y, sample_weight)
        warn_unless_converged(self._reports, self._convergence_advice)
        return self

    def _build_core_params(self) -> dict[str, Any]:
        seed = 0 if self.random_state is None else _params.resolve_seed(self.random_state)
        return super()._build_core_params() | {
            "multiclass": _params.to_builtin(self.multiclass),
            "probability": _params.check_bool("probability", self._resolve_probability()),
            "class_weight": _params.resolve_class_weights(self.class_weight, self.classes_),
            "random_state": seed,
        }

    def _resolve_probability(self) -> Any:
        # "deprecated" is scikit-learn's default, which a copy of its `get_params()` contains.
        return False if self.probability == "deprecated" else _params.to_builtin(self.probability)

    def _scores_by_class(self) -> bool:
        """Validate `decision_function_shape` on each use, since it may change without a refit."""
        shape = self.decision_function_shape
        if shape != "ovr" and (shape != "ovo" or self.multiclass == "ovr"):
            raise ValueError(
                f'decision_function_shape is {shape!r}; pass "ovr", or "ovo" with multiclass="ovo"'
            )
        return bool(shape == "ovr")

    def _set_fitted_attributes(self, model: _core.ClassicSvm) -> None:
        super()._set_fitted_attributes(model)
        self.class_weight_ = np.array(model.class_weights())
        self.probA_, self.probB_ = np.reshape(model.sigmoids(), (-1, 2)).T.copy()

    def _collect_summary_facts(self) -> dict[str, Any]:
        counts = format_class_counts(self.classes_.tolist(), self.n_support_.tolist())
        facts = {"classes": len(self.classes_), "machines": len(self._reports)}
        return facts | super()._collect_summary_facts() | {"support vectors": counts}

    def decision_function(self, X: ArrayLike) -> Floats:
        """Compute a score for each class, or for each pair of classes.

        A class's score is its votes, plus less than 1/3 for confidence. With ``multiclass="ovr"``
        it is its machine's value.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            The rows to predict, or their precomputed kernel values against the training rows.

        Returns
        -------
        ndarray of shape (rows, classes), (rows, pairs) or (rows,)
            Set by `decision_function_shape`. Two classes have one value, positive for the second.
        """
        rows, by_class = self._prepare_rows(X), self._scores_by_class()
        if len(self.classes_) == 2:
            return self._model.decision_function(rows, False, self._get_resources()).ravel()
        return self._model.decision_function(rows, by_class, self._get_resources())

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Predict the class that the machines vote for, which need not be the most probable one.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            The rows to predict, or their precomputed kernel values against the training rows.

        Returns
        -------
        ndarray of shape (rows,)
            Labels from `classes_`.
        """
        break_ties = bool(self.break_ties)
        if break_ties and not self._scores_by_class():
            raise ValueError('break_ties must be False when decision_function_shape is "ovo"')
        rows = self._prepare_rows(X)
        return self.classes_[self._model.predict(rows, break_ties, self._get_resources())]

    @available_if(_check_has_probabilities)
    def predict_proba(self, X: ArrayLike) -> Floats:
        """Predict each class's probability, after a fit with ``probability=True``.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            The rows to predict, or their precomputed kernel values against the training rows.

        Returns
        -------
        ndarray of shape (rows, classes)
            They assume the class priors of the training rows, without weights.
        """
        rows = self._prepare_rows(X)
        if not self.probA_.size:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False; fit again "
                "with probability=True"
            )
        return self._model.predict_proba(rows, self._get_resources())

    @available_if(_check_has_probabilities)
    def predict_log_proba(self, X: ArrayLike) -> Floats:
        """Predict the logarithm of each class's probability.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            The rows to predict, or their precomputed kernel values against the training rows.

        Returns
        -------
        ndarray of shape (rows, classes)
            The logarithm of `predict_proba`, which is always finite.
        """
        return np.log(self.predict_proba(X))


@fill_docstring(parameters=_CLASSIFIER_PARAMETERS, attributes=_CLASSIFIER_ATTRIBUTES)
class SVC(_Classifier):
    """C-support vector classification, with the interface of `sklearn.svm.SVC`.

    `C`, `gamma` and `scale` matter most, and none is tuned. `multiclass`, `scale`, `n_jobs` and
    `memory_limit` are additions to scikit-learn's parameters.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a margin violation. Infinity is the hard margin.
    {parameters}
    {shared_parameters}

    Attributes
    ----------
    {attributes}
    {shared_attributes}

    See Also
    --------
    PVMClassifier : Calibrated probabilities from self-tuning SVMs, which allow missing values.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from probsvm import SVC
    >>> X, y = load_wine(return_X_y=True)
    >>> model = SVC(scale=True, probability=True).fit(X, y)
    >>> model.predict(X[[0, 100]]).tolist(), model.predict_proba(X).shape
    ([0, 1], (178, 3))
    """

    _formulation, _hyperparameter_names = "svc", ("C",)
    _convergence_advice = "lower C"

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Kernel = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        multiclass: str = "ovo",
        scale: bool = False,
        n_jobs: int | None = None,
        memory_limit: int | str | None = "auto",
    ) -> None:
        self._store_params(locals())


@fill_docstring(parameters=_CLASSIFIER_PARAMETERS, attributes=_CLASSIFIER_ATTRIBUTES)
class NuSVC(_Classifier):
    """Nu-support vector classification, with the interface of `sklearn.svm.NuSVC`.

    Parameters
    ----------
    nu : float in (0, 1], default=0.5
        In each machine, an upper bound on the fraction of margin errors, and a lower bound on that
        of support vectors. It is at most twice the fraction of the machine's smaller class.
    {parameters}
    {shared_parameters}

    Attributes
    ----------
    {attributes}
    {shared_attributes}

    Examples
    --------
    >>> from probsvm import NuSVC
    >>> NuSVC().fit([[0], [1], [3], [4]], ["a", "a", "b", "b"]).predict([[2.5]]).tolist()
    ['b']
    """

    _formulation, _hyperparameter_names = "nu_svc", ("nu",)
    _convergence_advice = "raise nu (overlapping classes have no margin at a small nu)"

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: Kernel = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        multiclass: str = "ovo",
        scale: bool = False,
        n_jobs: int | None = None,
        memory_limit: int | str | None = "auto",
    ) -> None:
        self._store_params(locals())
