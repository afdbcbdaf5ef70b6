"""Cross-validate any scikit-learn classifier and report the result."""

from ._evaluate import evaluate
from ._paired import PairedComparison
from ._report import Fold, Report

__all__ = ["Fold", "PairedComparison", "Report", "evaluate"]

# Pickles then name these by their public path.
Fold.__module__ = PairedComparison.__module__ = __name__
Report.__module__ = "probsvm"
