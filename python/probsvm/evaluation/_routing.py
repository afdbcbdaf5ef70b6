"""Finds the keywords through which an estimator's `fit` receives weights and groups."""

from inspect import Parameter, signature
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter


def fit_with_metadata(
    estimator: Any, X: Any, y: np.ndarray, weights: np.ndarray | None, groups: np.ndarray | None
) -> Any:
    """Fit `estimator` in place, with `weights`, which it must accept, and `groups` if it can."""
    arguments: dict[str, np.ndarray] = {}
    # An estimator that tunes itself must not split groups in its own folds either.
    if groups is not None:
        arguments |= dict.fromkeys(_route_groups(estimator), groups)
    if weights is not None:
        if not (keyword := _find_weight_keyword(estimator)):
            raise ValueError(
                f"The fit of {estimator!r} takes no sample_weight; choose an estimator that does."
            )
        arguments[keyword] = weights
    return estimator.fit(X, y, **arguments)


def _is_routing_enabled() -> bool:
    return get_config()["enable_metadata_routing"]


def _route_groups(estimator: Any) -> list[str]:
    """Return the keywords of `fit` that lead to a `groups` parameter or to a group splitter."""
    if has_fit_parameter(estimator, "groups"):
        return ["groups"]
    if _is_routing_enabled():
        _request_groups(estimator)
        return list(get_routing_for_object(estimator).consumes("fit", ["groups"]))
    if isinstance(estimator, Pipeline):
        step, final = estimator.steps[-1]
        return [f"{step}__{keyword}" for keyword in _route_groups(final)]
    if isinstance(estimator, BaseSearchCV):
        # A search keeps `groups` for its splitter, and forwards every other keyword.
        forwarded = [name for name in _route_groups(estimator.estimator) if name != "groups"]
        return [*get_routing_for_object(estimator.cv).consumes("split", ["groups"]), *forwarded]
    return []


def _request_groups(estimator: Any) -> None:
    """Request `groups` for the final estimator, unless the user set or declined the request."""
    if has_fit_parameter(estimator, "groups"):
        requests = getattr(get_routing_for_object(estimator), "fit", None)
        if requests is not None and requests.requests.get("groups", False) is None:
            estimator.set_fit_request(groups=True)
    elif isinstance(estimator, Pipeline):
        _request_groups(estimator[-1])
    elif isinstance(estimator, BaseSearchCV):
        _request_groups(estimator.estimator)


def _find_weight_keyword(estimator: Any) -> str | None:
    if has_fit_parameter(estimator, "sample_weight"):
        return "sample_weight"
    if isinstance(estimator, Pipeline) and not _is_routing_enabled():
        step, final = estimator.steps[-1]
        keyword = _find_weight_keyword(final)
        return keyword and f"{step}__{keyword}"
    kinds = [parameter.kind for parameter in signature(estimator.fit).parameters.values()]
    if Parameter.VAR_KEYWORD not in kinds:
        return None
    # A search forwards its keywords unchanged, so they must suit the estimator that it wraps.
    wrapped = getattr(estimator, "estimator", None)
    return "sample_weight" if wrapped is None else _find_weight_keyword(wrapped)
