"""Kernel values between the rows and the basis, as in `src/kernel`.

Squared distances come from one matrix product, `‖x‖² + ‖z‖² − 2 x·z`. Its terms cancel, so it is
computed in float64. The kernel values then have the model's own precision.
"""

from typing import Any

import numpy as np
from scipy import sparse

from ._features import compute_scaled_features, compute_sparse_offset
from ._file import CONSTANTS, ModelFile
from ._graph import Value, add_all, concatenate
from ._variables import KnotPositions

# A tensor that is read once need not stay in cache, so it counts as this many times smaller.
STREAMING_DISCOUNT = 8
# Up to this many distinct values of an L1 coordinate, a matrix product computes distances faster.
_MAX_TABULATED_VALUES = 16
# Keeps a squared norm finite, so that its product with 0 is not NaN.
_MAX_SQUARED_NORM = 1e300


def get_basis_size(file: ModelFile) -> int:
    names = "basis.rows", "basis.corrections", "basis.columns"
    return next(len(file[name]) for name in names if name in file)


def compute_kernel_values(file: ModelFile, rows: Value) -> Value:
    """Return rows × basis vectors."""
    rows.graph.record_row_size(get_basis_size(file))
    kernel = file.document["kernel"]
    if kernel["kind"] == "rbf":
        return _compute_distance_kernel(file, kernel, rows)
    x = compute_scaled_features(file, rows)
    if kernel["kind"] == "precomputed":
        return x.take(file["basis.columns"]).cast(file.kernel_dtype)
    x = _compute_dot_products(file, x) * kernel["gamma"] + kernel["coef0"]
    values = x.apply("Pow", kernel["degree"]) if kernel["kind"] == "poly" else x.apply("Tanh")
    return values.cast(file.kernel_dtype)


def _compute_distance_kernel(file: ModelFile, kernel: dict[str, Any], rows: Value) -> Value:
    """Return the sum of the RBF term and the L1 term. A term without features is constant."""
    gamma, rbf_weights, l1 = kernel["gamma"], kernel.get("mix") or [1.0], kernel.get("l1")
    terms, constant = [], 0.0
    if any(rbf_weights) and len(file["scaler.centre"]):
        exponents = _compute_rbf_exponents(file, compute_scaled_features(file, rows), gamma)
        terms += _expand_mixture(exponents.cast(file.kernel_dtype), rbf_weights)
    else:
        constant += sum(rbf_weights)
    if l1 and any(l1["mix"]) and "l1.weights" in file:
        coordinates = _compute_l1_coordinates(file, rows).cast(file.kernel_dtype)
        distances = _compute_l1_distances(file, coordinates, l1["numbers"])
        terms += _expand_mixture(distances * -gamma, l1["mix"])
    elif l1:
        constant += sum(l1["mix"])
    if constant or not terms:
        terms.append(rows.make_zeros(get_basis_size(file)).cast(file.kernel_dtype) + constant)
    return add_all(terms)


def _expand_mixture(exponents: Value, weights: list[float]) -> list[Value]:
    """Return the terms of `Σ_j weights_j exp(4ʲ exponents)`. The clamps avoid slow subnormals."""
    term, terms = exponents.apply("Clip", CONSTANTS.min_kernel_exponent, 0).apply("Exp"), []
    for index, weight in enumerate(np.trim_zeros(weights, "b")):
        if index:
            term = term.apply("Clip", CONSTANTS.min_width_base)
            for _ in range(int(np.log2(CONSTANTS.width_ratio))):
                term = term * term
        if weight:
            terms.append(term * weight)
    return terms


def _compute_rbf_exponents(file: ModelFile, x: Value, gamma: float) -> Value:
    """Return `−γ ‖x − z‖²`."""
    if "basis.corrections" in file:
        half_norms = (x * x).reduce("Sum", 1, keepdims=True) * 0.5 + file["basis.corrections"]
        return (_compute_sparse_products(file, x) - half_norms) * (2 * gamma)
    basis = file["basis.rows"][:, : len(file["scaler.centre"])]
    mean = basis.mean(axis=0, dtype=np.float64)
    x, basis_norms = x - mean, np.square(basis - mean).sum(axis=1)
    # The graph stores the basis in the file's dtype. The runtime folds the rest when it loads.
    stored_basis = x.graph.to_value(basis.T, basis.dtype).cast(np.float64)
    norm_terms = -gamma * np.array([np.ones_like(basis_norms), basis_norms])
    factors = [(stored_basis - mean[:, None]) * (2 * gamma), x.graph.to_value(norm_terms, x.dtype)]
    row_norms = (x * x).reduce("Sum", 1, keepdims=True).apply("Min", _MAX_SQUARED_NORM)
    return concatenate([x, row_norms * [1, 0] + [0, 1]]) @ concatenate(factors, axis=0)


def _compute_dot_products(file: ModelFile, x: Value) -> Value:
    if "basis.rows" in file:
        return x @ x.graph.to_value(file["basis.rows"].T, file.kernel_dtype).cast(np.float64)
    products = _compute_sparse_products(file, x)
    return products - compute_sparse_offset(file, x) - file["basis.corrections"]


def _compute_sparse_products(file: ModelFile, x: Value) -> Value:
    """ONNX has no sparse product, so each dot product is a difference of two prefix sums."""
    arrays = tuple(file[f"basis.{name}"] for name in ("values", "indices", "starts"))
    basis = sparse.csc_array(arrays, (get_basis_size(file), len(file["scaler.centre"]))).tocsr()
    x.graph.record_row_size(basis.nnz // STREAMING_DISCOUNT)
    terms = x.transpose(1, 0).take(np.r_[0, basis.indices], 0) * np.r_[0, basis.data][:, None]
    sums = terms.apply_indexed("CumSum", 0)
    return (sums.take(basis.indptr[1:], 0) - sums.take(basis.indptr[:-1], 0)).transpose(1, 0)


def _compute_l1_coordinates(file: ModelFile, rows: Value) -> Value:
    """The coordinates are float32, so that a level equals its stored coordinate exactly."""
    variables, table = file.read_variables("l1.variables"), file["l1.tables"]
    positions = KnotPositions(file.read_all_variables(), rows)
    columns = [positions.index_of[variable] for variable in variables]
    lengths = np.array([variable.table_length for variable in variables])
    indices = positions.nodes.take(columns) + (np.cumsum(lengths) - lengths)
    fractions = positions.fractions.take(columns).cast(np.float32)
    increments = indices.look_up(np.diff(table), np.float32) * fractions
    return indices.look_up(table, np.float32) + increments


def _compute_coordinate_distances(a: Value, b: Any, is_categorical: bool) -> Value:
    """Return `|a − b|` for numbers. For levels, return the star metric: `a + b` if they differ."""
    if not is_categorical:
        return (a - b).apply("Abs")
    return (a + b) * a.apply("Equal", b).apply("Not").cast(a.dtype)


def _compute_l1_distances(file: ModelFile, coordinates: Value, numeric_count: int) -> Value:
    basis, graph = file["basis.rows"][:, len(file["scaler.centre"]) :].T, coordinates.graph
    distinct_values = [np.unique(values) for values in basis]
    distinct_counts = np.array([len(values) for values in distinct_values])
    is_tabulated, terms = distinct_counts <= _MAX_TABULATED_VALUES, []
    for is_categorical in (False, True):
        is_selected = (np.arange(len(basis)) >= numeric_count) == is_categorical
        if (columns := np.flatnonzero(is_selected & ~is_tabulated)).size:
            graph.record_row_size(basis[columns].size // STREAMING_DISCOUNT)
            x = coordinates.take(columns).unsqueeze(2)
            distances = _compute_coordinate_distances(x, basis[columns], is_categorical)
            terms.append(distances.reduce("Sum", 1))
        if (columns := np.flatnonzero(is_selected & is_tabulated)).size:
            # The distance to each distinct value, times the basis vectors' one-hot encoding.
            sources = np.repeat(np.arange(len(columns)), distinct_counts[columns])
            values = np.concatenate([distinct_values[column] for column in columns])
            stored = graph.to_value(basis[columns], coordinates.dtype).take(sources, axis=0)
            indicators = stored.apply("Equal", values[:, None]).cast(coordinates.dtype)
            x = coordinates.take(columns[sources])
            terms.append(_compute_coordinate_distances(x, values, is_categorical) @ indicators)
    return add_all(terms)
