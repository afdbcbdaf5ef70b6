"""Standalone functions: kernels and the published LP decoder."""

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._inputs import Floats, as_floats, as_rows
from ._params import build_lp_options, to_builtin


def kernel_matrix(
    X: ArrayLike,
    Y: ArrayLike | None = None,
    *,
    kernel: str = "rbf",
    gamma: float | str = "median",
    degree: int = 3,
    coef0: float = 0.0,
) -> Floats:
    """Compute the kernel between two sets of rows, without scaling them.

    Parameters
    ----------
    X : array or sparse matrix of shape (rows, columns)
        The first set.
    Y : array or sparse matrix of shape (other rows, columns), optional
        The second set; `X` by default.
    kernel : {"rbf", "linear", "poly", "sigmoid"}, default="rbf"
        The kind of kernel.
    gamma : float or a rule of `estimate_gamma`, default="median"
        The kernel coefficient. A rule is applied to `Y`, so ``kernel_matrix(X_new, X_train)`` uses
        the gamma of ``kernel_matrix(X_train)``.
    degree : int, default=3
        The degree of the polynomial kernel.
    coef0 : float, default=0.0
        The constant of the polynomial and sigmoid kernels.

    Returns
    -------
    ndarray of shape (rows, other rows)
        What an estimator with ``kernel="precomputed"`` takes as `X`.

    Examples
    --------
    >>> from probsvm import kernel_matrix
    >>> kernel_matrix([[0.0], [1.0]], gamma=1.0).round(3).tolist()
    [[1.0, 0.368], [0.368, 1.0]]
    """
    x = as_rows(X)
    z = x if Y is None else as_rows(Y)
    if isinstance(gamma, str):
        gamma = 1.0 if kernel == "linear" else _core.estimate_gamma(z, {"method": gamma})
    params = {"kernel": kernel, "gamma": gamma, "degree": degree, "coef0": coef0}
    return _core.kernel_matrix(x, z, to_builtin(params))


def estimate_gamma(X: ArrayLike, method: str = "median") -> float:
    """Choose the gamma of an RBF kernel by a rule, without scaling the rows.

    Parameters
    ----------
    X : array or sparse matrix of shape (rows, columns)
        The rows. Above 1,000, the quantiles come from a seeded sample.
    method : {"median", "quantile_mean", "quantile_harmonic", "scale", "auto"}, default="median"
        With q the quantiles of the squared distances between rows, the first three are ``1 / q50``,
        ``2 / (q10 + q90)`` and ``(1 / q10 + 1 / q90) / 2``. The others are scikit-learn's.

    Returns
    -------
    float
        The `gamma` of ``exp(-gamma * distance**2)``.

    Examples
    --------
    >>> from probsvm import estimate_gamma
    >>> estimate_gamma([[0.0], [2.0]])
    0.25
    """
    return _core.estimate_gamma(as_rows(X), {"method": method})


def probabilities_from_votes(
    votes: ArrayLike,
    grid: ArrayLike,
    *,
    eta: float | str = "auto",
    min_probability: float | str = "auto",
    solver: str = "simplex",
) -> Floats:
    """Turn the votes of class-weighted machines into probabilities, by the published LP.

    Parameters
    ----------
    votes : array of shape (rows, machines)
        Each machine's class, as an index.
    grid : array of shape (machines, classes)
        The machines' class weights.
    eta : float or "auto", default="auto"
        The cost of contradicting a vote; "auto" is classes times machines.
    min_probability : float or "auto", default="auto"
        A floor on every probability; "auto" is half the grid's smallest weight.
    solver : {"simplex", "highs"}, default="simplex"
        The built-in solver, or HiGHS as a check.

    Returns
    -------
    ndarray of shape (rows, classes)
        The probabilities.

    Examples
    --------
    >>> from probsvm import probabilities_from_votes
    >>> grid = [[0.2, 0.8], [0.4, 0.6], [0.6, 0.4], [0.8, 0.2]]
    >>> probabilities_from_votes([[1, 1, 1, 0]], grid).round(2).tolist()
    [[0.2, 0.8]]
    """
    indices = np.asarray(votes)
    if indices.dtype.kind not in "iu" or indices.ndim != 2:
        indices = as_floats("votes", votes, 2)
        invalid = indices[~np.isfinite(indices) | (indices != indices.round())]
        if invalid.size:
            raise ValueError(f"votes must be whole numbers (class indices); got {invalid[0]}")
    if indices.min(initial=0) < 0:
        raise ValueError(f"votes must not be negative (class indices); got {indices.min()}")
    unsigned = np.require(indices, np.intp, ["A", "E"]).view(np.uintp)
    options = build_lp_options(eta, min_probability, solver)
    return _core.probabilities_from_votes(unsigned, as_floats("grid", grid, 2), options)
