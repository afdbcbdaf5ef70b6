"""Conversion of `monotonic_cst` for the core."""

from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np


def as_monotonic_signs(constraints: Any, column_names: Sequence[str]) -> list[int]:
    """Convert a dict or series by column name or index, or a sequence, to one sign per column."""
    if not (isinstance(constraints, Mapping) or hasattr(constraints, "iloc")):
        if np.ndim(constraints) != 1:
            raise ValueError(f"monotonic_cst must be a dict or a sequence; got {constraints!r:.80}")
        return [_check_sign(sign, index) for index, sign in enumerate(constraints)]
    signs: dict[int, int] = {}
    index_by_name = {name: index for index, name in enumerate(column_names)}
    for key, sign in constraints.items():
        # A data frame with integer labels has them as names, which take precedence over indices.
        index = index_by_name.get(str(key), key)
        if not isinstance(index, Integral) or not 0 <= int(index) < len(column_names):
            raise ValueError(
                f"monotonic_cst names {key!r}, which is not a column of X; use a name from "
                f"{list(column_names)!r:.200}, or an index below {len(column_names)}"
            )
        if signs.setdefault(int(index), _check_sign(sign, key)) != sign:
            raise ValueError(f"monotonic_cst gives column {key!r} two different signs")
    return [signs.get(index, 0) for index in range(len(column_names))]


def _check_sign(sign: Any, column: Any) -> int:
    if not isinstance(sign, Real) or sign not in (-1, 0, 1):
        raise ValueError(f"monotonic_cst must be -1, 0 or 1; got {sign!r} for column {column!r}")
    return int(float(sign))
