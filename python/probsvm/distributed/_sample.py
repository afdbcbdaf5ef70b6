"""A sample of all partitions, stratified by class, that fits in the client's memory."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from .._inputs import Floats, Indices
from ._partitions import Blocks, Partitions, Span, Targets, concatenate_spans, stack_blocks

# A local fit chooses its rank and calibrator on about as many. The client stays under 0.5 GB.
MAX_SAMPLE_ROW_COUNT = 90_000
# Wide rows make the sample smaller, down to five times the rows that the kernel is searched on.
MAX_SAMPLE_BYTES = 128 << 20
MIN_SAMPLE_ROW_COUNT = 20_000
# A rare class gets at least this fraction of an equal allocation of the sample.
MIN_CLASS_FRACTION = 0.25

Counts = NDArray[np.int64]


class Sample(NamedTuple):
    X: Any
    y: NDArray[Any]
    # Rescaled so that each class has the same total weight fraction as in all rows.
    weights: Floats
    original_weights: Floats
    groups: NDArray[Any] | None
    positions: Indices


def choose_sample_size(X: Blocks) -> int:
    return min(
        MAX_SAMPLE_ROW_COUNT,
        max(MIN_SAMPLE_ROW_COUNT, MAX_SAMPLE_BYTES * X.row_count // max(X.byte_count, 1)),
    )


def draw_sample(partitions: Partitions, groups: Any, sample_size: int, seed: int) -> Sample:
    """Draw about `sample_size` rows, in order, in proportion to each partition's class counts."""
    client = partitions.client
    statistics = client.gather(client.map(_count_strata, partitions.targets))
    try:
        classes = np.unique(np.concatenate([labels for labels, _, _ in statistics]))
    except TypeError as error:
        raise ValueError(f"y has labels of mixed types: {error}") from None
    counts = np.zeros((len(statistics), len(classes), 2), np.int64)
    class_weights = np.zeros(len(classes))
    class_indices = [np.searchsorted(classes, labels) for labels, _, _ in statistics]
    for index, (_, partition_counts, partition_weights) in enumerate(statistics):
        counts[index, class_indices[index]] = partition_counts
        class_weights[class_indices[index]] += partition_weights
    total_counts = counts.sum(axis=0)
    total_quotas = _compute_quotas(total_counts, sample_size)
    # Rounding the cumulative sums distributes each quota exactly over the partitions.
    cumulative_quotas = counts.cumsum(axis=0) * total_quotas // np.maximum(total_counts, 1)
    all_quotas = np.diff(cumulative_quotas, axis=0, prepend=0)
    quotas = [all_quotas[index, indices] for index, indices in enumerate(class_indices)]
    sources = partitions.X, partitions.targets, partitions.align_values("groups", groups), quotas
    futures = [
        client.submit(_sample_partition, *arguments, seed, pure=False)
        for arguments in zip(*sources, strict=True)
    ]
    X, y, weights, sampled_groups, row_indices = zip(*client.gather(futures), strict=True)
    labels, original_weights = np.concatenate(y), np.concatenate(weights)
    codes = np.searchsorted(classes, labels)
    sampled_weights = np.bincount(codes, original_weights, len(classes))
    factors = class_weights / np.where(sampled_weights > 0, sampled_weights, 1)
    factors = factors * len(codes) / total_counts[:, 0].sum().clip(1)
    starts = (start for start, _ in partitions.bounds)
    positions = [indices + start for indices, start in zip(row_indices, starts, strict=True)]
    return Sample(
        stack_blocks(list(X)),
        labels,
        original_weights * factors[codes],
        original_weights,
        None if groups is None else np.concatenate(sampled_groups),
        np.concatenate(positions).astype(np.uintp),
    )


def _get_strata(targets: Targets) -> Counts:
    """Return each row's stratum. A class has two: positive weight, and zero weight."""
    return 2 * targets.codes.astype(np.int64) + (
        targets.weights is not None and targets.weights == 0
    )


def _count_strata(targets: Targets) -> tuple[NDArray[Any], Counts, Any]:
    """The classes, with the rows in their strata and their total weights."""
    counts = np.bincount(_get_strata(targets), minlength=2 * len(targets.classes)).reshape(-1, 2)
    return targets.classes, counts, np.bincount(targets.codes, targets.weights)


def _compute_quotas(counts: Counts, sample_size: int) -> Counts:
    """The rows to draw from each stratum. A class without weight gets one, to stay a class."""
    weighted, weightless = counts.T
    proportions = weighted / max(weighted.sum(), 1)
    min_counts = np.minimum(weighted, np.ceil(MIN_CLASS_FRACTION * sample_size / len(counts)))
    remaining_size = sample_size - np.maximum(min_counts - sample_size * proportions, 0).sum()
    quotas = np.clip(np.floor(remaining_size * proportions), min_counts, weighted)
    return np.stack([quotas, (weighted == 0) & (weightless > 0)], axis=1).astype(np.int64)


def _sample_partition(
    X: Any, targets: Targets, groups: list[Span] | None, quotas: Counts, seed: int
) -> tuple[Any, ...]:
    rng, strata = np.random.default_rng([seed, targets.partition_index]), _get_strata(targets)
    ends = np.bincount(strata, minlength=quotas.size).cumsum()
    stratum_rows = np.split(np.argsort(strata, kind="stable"), ends[:-1])
    strata_quotas = zip(stratum_rows, quotas.flat, strict=True)
    selected = [rng.choice(indices, quota, replace=False) for indices, quota in strata_quotas]
    rows = np.sort(np.concatenate(selected))
    if isinstance(X, pd.DataFrame):
        X = X.iloc
    elif sparse.issparse(X):
        X = X.tocsr()
    return (
        X[rows],
        targets.classes[targets.codes[rows]],
        np.ones(len(rows)) if targets.weights is None else targets.weights[rows],
        concatenate_spans(groups)[rows] if groups else None,
        rows,
    )
