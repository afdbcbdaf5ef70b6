"""Conversion of estimator parameters for the Rust core, which validates their values."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any

import numpy as np
from joblib import cpu_count
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from ._inputs import as_floats
from ._threads import get_default_thread_count

Resources = tuple[int | None, int | None, Any]

_SVM_PARAMS = (
    *("kernel", "C", "lam", "gamma", "degree", "coef0"),
    *("loss", "bias", "max_iter"),
)


def to_builtin(value: Any) -> Any:
    """Convert NumPy scalars and arrays to built-in types, recursively."""
    if type(value) in (float, int, str):
        return value
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Mapping):
        return {key: to_builtin(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [item if type(item) is float else to_builtin(item) for item in value]
    return value


def check_bool(name: str, value: Any) -> bool:
    """Reject non-booleans, which the core would convert by truthiness."""
    if to_builtin(value) not in (False, True):
        raise ValueError(f"{name} is {value!r}; pass True or False")
    return bool(value)


def auto_to_none(value: Any) -> Any:
    return None if isinstance(value, str) and value == "auto" else to_builtin(value)


def encode_string_or_matrix(name: str, value: Any) -> Any:
    if isinstance(value, str):
        return value
    matrix = as_floats(name, value, 2)
    return {"v": 1, "dim": matrix.shape, "data": matrix.ravel().tolist()}


def resolve_seed(random_state: Any) -> Any:
    """As in scikit-learn, None draws from NumPy's global state."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**63))
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**31))
    return to_builtin(random_state)


def resolve_class_weights(class_weight: Any, classes: NDArray[Any]) -> str | list[float]:
    if class_weight is None:
        return "none"
    if isinstance(class_weight, str):
        if class_weight != "balanced":
            raise ValueError(f'class_weight is {class_weight!r}; pass "balanced", a dict or array')
        return class_weight
    if isinstance(class_weight, Mapping):
        labels = classes.tolist()
        unknown = [label for label in class_weight if label not in labels]
        # A fold of a cross-validation may lack a class; a misspelt label leaves one unweighted.
        if unknown and not all(label in class_weight for label in labels):
            raise ValueError(f"class_weight names {unknown}; use the classes of y, {labels}")
        class_weight = [class_weight.get(label, 1.0) for label in labels]
    weights: list[float] = as_floats("class_weight", class_weight, 1).tolist()
    return weights


def build_svm_params(estimator: Any) -> dict[str, Any]:
    components = estimator.n_components
    return {name: to_builtin(getattr(estimator, name)) for name in _SVM_PARAMS} | {
        "scale": check_bool("scale", estimator.scale),
        "tol": auto_to_none(estimator.tol),
        "class_weight": resolve_class_weights(estimator.class_weight, estimator.classes_),
        "n_components": "exact" if components is None else to_builtin(components),
        "random_state": resolve_seed(estimator.random_state),
        "max_iter": _resolve_max_iter(estimator.max_iter),
    }


def build_binary_params(estimator: Any, *extra_names: str) -> dict[str, Any]:
    """Collect the parameters that the classic and comparison SVMs share, plus `extra_names`."""
    names = ("kernel", "gamma", "degree", "coef0", "tol", *extra_names)
    params = {name: to_builtin(getattr(estimator, name)) for name in names}
    return params | {
        "scale": check_bool("scale", estimator.scale),
        "max_iter": _resolve_max_iter(estimator.max_iter),
    }


def _resolve_max_iter(max_iter: Any) -> Any:
    return None if to_builtin(max_iter) == -1 else to_builtin(max_iter)


def build_lp_options(eta: Any, min_probability: Any, solver: Any) -> dict[str, Any]:
    return {
        "eta": auto_to_none(eta),
        "min_probability": auto_to_none(min_probability),
        "solver": solver,
    }


def build_tuning_params(estimator: Any, X: Any, y: Any, groups: Any) -> dict[str, Any]:
    return {
        "cv": _encode_cv(estimator.cv, X, y, groups),
        "search": _encode_search(estimator.search),
    }


def _encode_cv(cv: Any, X: Any, y: Any, groups: Any) -> dict[str, Any]:
    if cv is None or isinstance(cv, Integral | Mapping):
        return {"random": to_builtin({"folds": cv} if isinstance(cv, Integral) else cv or {})}
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise ValueError(f"cv is {cv!r}; pass a number of folds, a dict, a splitter or splits")
    if isinstance(X, Mapping):
        X = np.empty((len(y), 0))  # A splitter would count a dict's columns as its rows.
    splits = cv.split(X, y, groups) if hasattr(cv, "split") else cv
    return {"splits": [[_to_indices(rows) for rows in split] for split in splits]}


def _to_indices(rows: Any) -> Any:
    rows = np.asarray(rows)
    return (np.flatnonzero(rows) if rows.dtype == bool else rows).tolist()


def _encode_search(search: Any) -> Any:
    if not isinstance(search, Mapping):
        return "auto" if search is None else search
    return {"candidates" if search.keys() & {"C", "lam", "gamma"} else "powers": to_builtin(search)}


def resolve_thread_count(n_jobs: Any) -> int:
    """Convert `n_jobs` to a thread count."""
    if n_jobs is None:
        return get_default_thread_count()
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs is {n_jobs!r}; pass a number of threads, or None or -1 for all")
    count = int(n_jobs)
    if count == -1:
        return get_default_thread_count()
    return min(count, 2**31) if count > 0 else max(1, cpu_count() + 1 + count)


def parse_memory_limit(limit: Any) -> int | None:
    if limit is None or limit == "auto":
        return None
    size = limit
    if isinstance(limit, str) and (
        match := re.fullmatch(r"\s*(\d+\.?\d*)\s*([kmgt])(i?)b?\s*", limit.lower())
    ):
        size = float(match[1]) * (1024 if match[3] else 1000) ** ("kmgt".index(match[2]) + 1)
    if not isinstance(size, Real) or not float(size) >= 1:
        raise ValueError(f'memory_limit is {limit!r}; pass a number of bytes, or text like "2GB"')
    return int(min(float(size), 2**62))


@contextmanager
def open_fit_resources(estimator: Any) -> Iterator[Resources]:
    """Threads and memory for a fit, with a progress bar if `verbose`."""
    limits = resolve_thread_count(estimator.n_jobs), parse_memory_limit(estimator.memory_limit)
    if not estimator.verbose:
        yield (*limits, None)
        return
    from tqdm.auto import tqdm

    with tqdm(desc="preparing") as bar:

        def update_progress(stage: str, done: int, total: int) -> None:
            bar.total, bar.n = total or None, done
            bar.set_description(stage or "preparing")

        yield (*limits, update_progress)
        update_progress("fitted", bar.total or 1, bar.total or 1)
