"""Kernel SVMs whose class probabilities can be trusted."""

import importlib
from typing import TYPE_CHECKING, Any

from ._comparison import ComparisonSVM
from ._drift import DriftReport
from ._explanation import Explanation
from ._functions import estimate_gamma, kernel_matrix, probabilities_from_votes
from ._load import load
from ._multiclass import MulticlassSVM, SVMGrid
from ._one_class import OneClassSVM
from ._pvm import PVMClassifier
from ._svc import SVC, NuSVC
from ._svr import SVR, NuSVR

if TYPE_CHECKING:
    from .evaluation import Report, evaluate

__version__ = "0.3.0"
__all__ = [
    "SVC",
    "SVR",
    "ComparisonSVM",
    "DriftReport",
    "Explanation",
    "MulticlassSVM",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "PVMClassifier",
    "Report",
    "SVMGrid",
    "estimate_gamma",
    "evaluate",
    "kernel_matrix",
    "load",
    "probabilities_from_votes",
]

# Pickles then name these, and survive a move of the private modules.
for _public in (
    SVC,
    NuSVC,
    SVR,
    NuSVR,
    OneClassSVM,
    ComparisonSVM,
    DriftReport,
    Explanation,
    MulticlassSVM,
    PVMClassifier,
    SVMGrid,
):
    _public.__module__ = __name__


def __getattr__(name: str) -> Any:
    # These import matplotlib, Dask, ONNX and much of scikit-learn, which a service does not need.
    if name in ("plot", "distributed", "onnx", "evaluation"):
        return importlib.import_module(f".{name}", __name__)
    if name in ("Report", "evaluate"):
        return getattr(importlib.import_module(".evaluation", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
