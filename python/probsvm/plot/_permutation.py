"""A score against the scores of shuffled labels."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from ._arguments import as_finite_array
from ._canvas import add_legend, label_axes, open_axes


def permutation(
    score: float,
    permutation_scores: ArrayLike,
    p_value: float | None = None,
    *,
    metric: str = "Accuracy",
    ax: Axes | None = None,
) -> Axes:
    """Draw a histogram of the scores on shuffled labels, and a line at the real score.

    The arguments are in the order that scikit-learn's `permutation_test_score` returns them.

    Parameters
    ----------
    score : float
        On the real labels.
    permutation_scores : array of shape (shuffles,)
        On each shuffle of the labels.
    p_value : float, optional
        Shown beside the real score.
    metric : str, default="Accuracy"
        The name of the score.
    ax : Axes, optional
        The target axes; by default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the plot.

    Examples
    --------
    >>> from probsvm import plot
    >>> ax = plot.permutation(0.9, [0.45, 0.5, 0.52, 0.6], 0.2)
    """
    observed = as_finite_array(score, "score")
    null_scores = as_finite_array(permutation_scores, "permutation_scores").ravel()
    if observed.ndim != 0:
        raise ValueError(f"score must be one number; got shape {observed.shape}.")
    if null_scores.size == 0:
        raise ValueError("permutation_scores is empty; call evaluate with permutations above 0.")

    with open_axes(ax) as ax:
        ax.hist(
            null_scores,
            bins=_compute_bin_edges(null_scores),
            color="0.7",
            edgecolor="0.5",
            linewidth=0.5,
        )
        line = ax.axvline(float(observed), color="black", linewidth=2)
        result = f"Real labels: {score:.3f}" + ("" if p_value is None else f", p = {p_value:.3g}")
        entries = [(ax.patches[-1], f"{null_scores.size} shuffles"), (line, result)]
        ax.margins(y=0.2)
        ax.yaxis.set_major_locator(MaxNLocator(integer=True))
        add_legend(ax, entries, location="upper center")
        label_axes(ax, metric, "Shuffles")
    return ax


def _compute_bin_edges(scores: np.ndarray) -> list[float]:
    """Accuracies lie on a lattice; bins of whole lattice steps avoid aliasing."""
    distinct = np.unique(scores.round(12))
    step = np.diff(distinct).min() if len(distinct) > 1 else 0.01
    span = distinct[-1] - distinct[0] + step
    width = step * np.ceil(span / step / np.sqrt(len(scores)))
    return (distinct[0] - step / 2 + width * np.arange(np.ceil(span / width) + 1)).tolist()
