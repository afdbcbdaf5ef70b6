"""Dask collections as partitions that stay on their workers, each with its labels and weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.dataframe.dispatch import concat
from dask.sizeof import sizeof
from distributed import Client, Future
from numpy.typing import NDArray
from scipy import sparse

from .. import _inputs
from .._inputs import Floats
from ._alignment import IndexDigest, check_index_order, combine_digests, digest_index

# Some entries of a vector: a block, or the future of one, with a start and a stop.
Span = list[Any]


class Targets(NamedTuple):
    """What a partition holds beside its rows."""

    partition_index: int
    classes: NDArray[Any]
    codes: NDArray[np.unsignedinteger]
    weights: Floats | None

    def encode_labels(self, classes: NDArray[Any]) -> _inputs.Indices:
        """The labels as indices into the `classes` of all partitions."""
        return np.searchsorted(classes, self.classes).astype(np.uintp)[self.codes]


def has_partitions(values: Any) -> bool:
    return isinstance(values, da.Array | dd.DataFrame | dd.Series)


@contextmanager
def annotate_row_errors(location: str) -> Iterator[None]:
    """Note on a ValueError that its row indices are relative to `location`."""
    try:
        yield
    except ValueError as error:
        error.add_note(f"Row indices are relative to the start of {location}.")
        raise


class Blocks:
    """The blocks of rows of a collection, computed and kept on the workers."""

    def __init__(self, client: Client, collection: Any) -> None:
        if isinstance(collection, da.Array):
            whole_rows = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
            delayed = whole_rows.to_delayed().ravel().tolist()
        else:
            delayed = collection.to_delayed()
        self.futures: list[Future] = client.compute(delayed)
        # A filter leaves the lengths unknown until the blocks exist.
        descriptions = client.gather(client.map(_describe_block, self.futures))
        row_counts, byte_counts, digests = zip(*descriptions, strict=True)
        self.edges = np.cumsum([0, *row_counts])
        self.row_count, self.byte_count = sum(row_counts), sum(byte_counts)
        self.index_digest = combine_digests(list(digests), self.edges[:-1].tolist())

    def get_spans(self, start: int, stop: int) -> list[Span]:
        first = int(np.searchsorted(self.edges, start, side="right")) - 1
        last = int(np.searchsorted(self.edges, stop, side="left"))
        return [
            [future, max(start - int(edge), 0), stop - int(edge)]
            for future, edge in zip(self.futures[first:last], self.edges[first:last], strict=True)
        ]


class Vector:
    """One entry for each row, in memory or on the workers, in blocks of any lengths."""

    def __init__(self, client: Client, name: str, values: Any, X: Blocks) -> None:
        self.source: Blocks | NDArray[Any]
        if has_partitions(values):
            self.source = Blocks(client, values)
            row_count, index_digest = self.source.row_count, self.source.index_digest
        else:
            (values,) = dask.compute(values, scheduler=client, traverse=False)
            array = np.array(values)
            self.source = np.broadcast_to(array, X.row_count) if np.isscalar(values) else array
            row_count, index_digest = len(np.atleast_1d(self.source)), digest_index(values)
        if row_count != X.row_count:
            raise ValueError(f"{name} has {row_count} entries for {X.row_count} rows of X")
        check_index_order(name, X.index_digest, index_digest)

    def get_spans(self, start: int, stop: int) -> list[Span]:
        if isinstance(self.source, Blocks):
            return self.source.get_spans(start, stop)
        return [[self.source[start:stop], 0, stop - start]]


class Partitions:
    """The blocks of `X` that have rows. Labels and weights are matched to them by position."""

    def __init__(self, client: Client, X: Blocks, y: Any, sample_weight: Any) -> None:
        indices = np.flatnonzero(np.diff(X.edges)).tolist()
        self.blocks = X
        self.client, self.X = client, [X.futures[partition_index] for partition_index in indices]
        self.bounds = [
            (int(X.edges[partition_index]), int(X.edges[partition_index + 1]))
            for partition_index in indices
        ]
        labels, weights = (
            self.align_values("y", y),
            self.align_values("sample_weight", sample_weight),
        )
        self.targets: list[Future] = [
            client.submit(_build_targets, *arguments, pure=False)
            for arguments in zip(indices, labels, weights, strict=True)
        ]

    def align_values(self, name: str, values: Any) -> list[list[Span] | None]:
        """For each partition, the spans of `values` at its row positions."""
        if values is None:
            return [None] * len(self.bounds)
        vector = Vector(self.client, name, values, self.blocks)
        return [vector.get_spans(start, stop) for start, stop in self.bounds]


def concatenate_spans(get_spans: list[Span]) -> NDArray[Any]:
    # An empty block may have another type than the rest.
    return np.concatenate(
        [np.asarray(block)[start:stop] for block, start, stop in get_spans if len(block)]
    )


def stack_blocks(blocks: list[Any]) -> Any:
    """Concatenate the rows of frames, series, sparse matrices or arrays."""
    if isinstance(blocks[0], pd.DataFrame):
        blocks = _unify_category_dtypes(blocks)
    if isinstance(blocks[0], pd.DataFrame | pd.Series):
        # Unlike pandas, Dask keeps a column categorical whose blocks have different levels.
        return concat(blocks)
    return sparse.vstack(blocks, "csr") if sparse.issparse(blocks[0]) else np.concatenate(blocks)


def _unify_category_dtypes(frames: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """Dask's `concat` needs categories of one dtype, and an all-null partition infers another."""
    frames = [frame.copy(deep=False) for frame in frames]
    for index in range(frames[0].shape[1]):
        columns = [frame.iloc[:, index] for frame in frames]
        if all(isinstance(column.dtype, pd.CategoricalDtype) for column in columns) and (
            len({column.cat.categories.dtype for column in columns}) > 1
        ):
            for frame, column in zip(frames, columns, strict=True):
                categories = column.cat.categories.astype(object)
                frame.isetitem(index, column.cat.rename_categories(categories))
    return frames


def _describe_block(block: Any) -> tuple[int, int, IndexDigest | None]:
    return block.shape[0], sizeof(block), digest_index(block)


def _build_targets(
    partition_index: int, y: list[Span] | None, sample_weight: list[Span] | None
) -> Targets:
    weights = None
    with annotate_row_errors(f"partition {partition_index}"):
        classes, codes = _inputs.encode_labels(concatenate_spans(y) if y else None)
        if sample_weight:
            weights = _inputs.as_floats("sample_weight", concatenate_spans(sample_weight), 1)
            if not (is_valid := np.isfinite(weights) & (weights >= 0)).all():
                raise ValueError(
                    f"sample_weight is {weights[is_valid.argmin()]} at index "
                    f"{is_valid.argmin()}; weights must be finite and not negative"
                )
    return Targets(
        partition_index, classes, codes.astype(np.min_scalar_type(len(classes))), weights
    )
