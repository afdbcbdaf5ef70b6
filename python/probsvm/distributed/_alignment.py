"""Checks that collections which are matched by position have their rows in the same order.

Dask optimises each array that comes from a data frame separately, so two arrays from one frame
can go through separate shuffles, whose row orders differ. Frames and series are optimised
together, and their indexes can be compared.
"""

import re
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd

# The task names of dask.dataframe's shuffles and joins. Those of dask.array are deterministic.
_SHUFFLE_TASK = re.compile(r"(p2p|disk|simple|task)shuffle|hashjoinp2p|broadcastjoin")
_HASH_MODULUS = 2**64

# The sums of the index's hashes, and of each hash times its row number.
IndexDigest = tuple[int, int]


def check_shuffles(X_name: str, X: Any, **vectors: Any) -> None:
    """Raise if `X` and one of `vectors` may be ordered by different shuffles."""
    for name, vector in vectors.items():
        if vector is None or np.isscalar(vector) or (_is_dask_frame(X) and _is_dask_frame(vector)):
            continue
        if _find_shuffle_tasks(X) != _find_shuffle_tasks(vector):
            raise ValueError(
                f"{X_name} ({type(X).__name__}) and {name} ({type(vector).__name__}) do not come "
                "from the same Dask shuffle (merge, set_index, sort_values), so their row orders "
                f"may differ; pass {X_name} as a Dask frame and {name} as a Dask series of the "
                "same frame, or call frame = frame.persist() before taking them from it"
            )


def _is_dask_frame(values: Any) -> bool:
    return isinstance(values, dd.DataFrame | dd.Series)


def _find_shuffle_tasks(values: Any) -> set[str]:
    if _is_dask_frame(values):
        values = values.optimize()
    elif not isinstance(values, da.Array):
        return set()
    names = {str(key[0] if isinstance(key, tuple) else key) for key in values.__dask_graph__()}
    return set(filter(_SHUFFLE_TASK.search, names))


def digest_index(block: Any) -> IndexDigest | None:
    """Return the digest of the index of a pandas object, and None for any other block."""
    if not isinstance(block, pd.DataFrame | pd.Series):
        return None
    hashes = pd.util.hash_pandas_object(block.index).to_numpy()
    return int(hashes.sum()), int(hashes @ np.arange(len(hashes), dtype=np.uint64))


def combine_digests(digests: list[IndexDigest | None], starts: list[int]) -> IndexDigest | None:
    """Return the digest of consecutive blocks that begin at the rows `starts`."""
    total = weighted_total = 0
    for digest, start in zip(digests, starts, strict=True):
        if digest is None:
            return None
        total += digest[0]
        weighted_total += digest[1] + start * digest[0]
    return total % _HASH_MODULUS, weighted_total % _HASH_MODULUS


def check_index_order(name: str, expected: IndexDigest | None, actual: IndexDigest | None) -> None:
    """Raise if the index of the vector `name` is a permutation of the index of X."""
    if expected and actual and expected[0] == actual[0] and expected[1] != actual[1]:
        raise ValueError(
            f"X and {name} have the same index labels in different orders, and rows are matched "
            f"by position; join {name} to X, and take both from the result"
        )
