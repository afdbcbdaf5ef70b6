"""Introspection of scikit-learn estimators."""

from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags


def get_final_estimator(model: Any) -> Any:
    """Unwrap pipelines and fitted searches."""
    if isinstance(model, Pipeline):
        return get_final_estimator(model[-1])
    if hasattr(model, "best_estimator_"):
        return get_final_estimator(model.best_estimator_)
    return model


def takes_kernel_matrix(estimator: Any) -> bool:
    """Return whether X is a precomputed kernel, with a column for each training row."""
    return get_tags(estimator).input_tags.pairwise
