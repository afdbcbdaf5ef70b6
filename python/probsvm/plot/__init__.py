"""Plots of probabilities, models and data.

Each draws on `ax`, or on a new figure sized to fit its labels, and returns the Axes. None shows,
saves or changes matplotlib's settings.
"""

from ._bars import probability_bars
from ._comparison import comparison
from ._confusion import confusion
from ._drift import drift
from ._explanations import effect, importance, reasons
from ._features import features
from ._permutation import permutation
from ._ranking import precision_recall, roc
from ._regions import decision_regions
from ._reliability import reliability
from ._scatter import probability_scatter
from ._tuning import tuning

__all__ = [
    "comparison",
    "confusion",
    "decision_regions",
    "drift",
    "effect",
    "features",
    "importance",
    "permutation",
    "precision_recall",
    "probability_bars",
    "probability_scatter",
    "reasons",
    "reliability",
    "roc",
    "tuning",
]
