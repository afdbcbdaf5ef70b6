"""The SVMs' decision values, as in `src/predict`: kernel values times coefficients."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._features import compute_scaled_features, compute_sparse_offset
from ._file import ModelFile
from ._graph import Value, concatenate
from ._kernel import STREAMING_DISCOUNT, compute_kernel_values, get_basis_size


def compute_decision_values(file: ModelFile, rows: Value) -> Value:
    """Return rows × score columns × SVMs."""
    intercepts = file["intercepts"]
    rows.graph.record_row_size(2 * intercepts.size)
    if file.document.get("kernel") is None:
        x = compute_scaled_features(file, rows)
        if "scaler.full_columns" in file:
            x = concatenate([x, compute_sparse_offset(file, x)])
        sums = (x @ file["linear_weights"]).reshape(0, *intercepts.shape)
    elif get_basis_size(file):
        sums = _multiply_coefficients(file, compute_kernel_values(file, rows)).cast(np.float64)
    else:
        sums = rows.make_zeros(1).unsqueeze(2)
    return sums + intercepts


def expand_to_classes(file: ModelFile, scores: Value) -> Value:
    """Two classes share one score column, which is that of the second class."""
    return concatenate([-scores, scores]) if len(file["intercepts"]) == 1 else scores


def _multiply_coefficients(file: ModelFile, kernel_values: Value) -> Value:
    """The coefficients are one block, or one block with its own support for each score column."""
    (column_count, svm_count), basis_size = file["intercepts"].shape, get_basis_size(file)
    block_count = column_count if "block.1.support" in file else 1
    supports = [file[f"block.{index}.support"] for index in range(block_count)]
    blocks = [file[f"block.{index}.coefficients"] for index in range(block_count)]
    max_length = max(map(len, supports))
    if block_count == 1 or 2 * max_length >= basis_size:
        shape = basis_size, block_count, blocks[0].shape[1]
        dense: NDArray[Any] = np.zeros(shape, file.kernel_dtype)
        for index, (support, block) in enumerate(zip(supports, blocks, strict=True)):
            dense[support, index] = block
        return (kernel_values @ dense.reshape(basis_size, -1)).reshape(0, column_count, svm_count)
    kernel_values.graph.record_row_size(block_count * max_length // STREAMING_DISCOUNT)
    indices = [np.pad(support, (0, max_length - len(support))) for support in supports]
    padded = np.array([np.pad(block.T, [(0, 0), (0, max_length - len(block))]) for block in blocks])
    return (padded @ kernel_values.transpose(1, 0).take(indices, axis=0)).transpose(2, 0, 1)
