"""From coded rows to the kernel's scaled features, as in `src/features/{encoder,scaler}.rs`."""

from typing import Any

import numpy as np

from ._file import CONSTANTS, ModelFile
from ._graph import Value, merge_columns

# The square of this bound is finite in float64.
_MAX_ASINH_ARGUMENT = 1e150


def count_slot_features(slot: Any) -> int:
    """Return the number of features that the encoder derives from one column."""
    if slot == "skipped":
        return 0
    return len(slot["levels"]) if "levels" in slot else 1 + ("flagged" in slot)


def compute_scaled_features(file: ModelFile, rows: Value) -> Value:
    """A model with sparse rows centres only its dense columns; see `compute_sparse_offset`."""
    means, slots = file["scaler.centre"], file.document["encoder"]
    rows.graph.record_row_size(len(means))
    x = _encode_rows(slots, rows) if slots else rows.fill_nan(means)
    x = (x - np.where(_get_centred_mask(file), means, 0)) * file["scaler.factor"]
    if "scaler.shapes" in file:
        x = _transform_features(file, x)
    return x @ file["scaler.mixing"] if "scaler.mixing" in file else x


def compute_sparse_offset(file: ModelFile, x: Value) -> Value:
    """Return `x·μ − μ·μ/2`, the correction for the mean μ that sparse rows still contain."""
    means = np.where(_get_centred_mask(file), 0, file["scaler.centre"] * file["scaler.factor"])
    return x @ means[:, None] - means @ means / 2


def _get_centred_mask(file: ModelFile) -> Any:
    if "scaler.full_columns" not in file:
        return True
    return np.isin(np.arange(len(file["scaler.centre"])), file["scaler.full_columns"])


def _encode_rows(slots: list[Any], rows: Value) -> Value:
    """Impute and flag missing values, and one-hot encode categories."""
    numbers, flags, categories, feature_index = [], [], [], 0
    for column, slot in enumerate(slots):
        match slot:
            case {"filled": mean} | {"flagged": mean}:
                numbers.append((feature_index, column, mean))
                if "flagged" in slot:
                    flags.append((feature_index + 1, column))
            case {"levels": proportions}:
                categories.append(
                    (feature_index + np.arange(len(proportions)), column, proportions)
                )
        feature_index += count_slot_features(slot)
    blocks: list[tuple[Value, Any]] = []
    if numbers:
        indices, columns, means = zip(*numbers, strict=True)
        values = rows if len(columns) == len(slots) else rows.take(columns)
        blocks.append((values.fill_nan(means), indices))
    if flags:
        indices, columns = zip(*flags, strict=True)
        blocks.append((rows.take(columns).apply("IsNaN").cast(np.float64), indices))
    if categories:
        indices, columns, level_proportions = zip(*categories, strict=True)
        indicators = _encode_one_hot(rows.take(columns), level_proportions)
        blocks.append((indicators, np.concatenate(indices)))
    return merge_columns(blocks)


def _encode_one_hot(codes: Value, level_proportions: tuple[list[float], ...]) -> Value:
    """Each column's last level is the missing value. An unseen level is the common levels' mean."""
    level_counts = np.array([len(proportions) for proportions in level_proportions])
    proportions = np.concatenate(level_proportions)
    source_columns = np.repeat(np.arange(len(level_counts)), level_counts)
    codes = codes.fill_nan(level_counts - 1)
    indices = codes.apply("Max", 0).cast(np.int64) + (np.cumsum(level_counts) - level_counts)
    is_unseen = codes.apply("Less", 0).apply("Or", indices.look_up(proportions == 0, bool))
    indicators = indices.take(source_columns).apply("Equal", np.arange(len(proportions)))
    unseen_values = np.where(proportions >= CONSTANTS.min_imputed_level_proportion, proportions, 0)
    return indicators.cast(np.float64).replace(is_unseen.take(source_columns), unseen_values)


def _transform_features(file: ModelFile, x: Value) -> Value:
    """Return `weight · asinh(warp · clip(x − pivot, ±limit)) / warp`."""
    weight, warp, pivot = file["scaler.shapes"].T
    x = x - pivot
    if "scaler.limits" in file:
        limit = np.where(file["scaler.limits"] > 0, file["scaler.limits"], np.inf)
        x = x.apply("Min", limit).apply("Max", -limit)
    if warp.any():
        # ONNX Runtime implements Asinh only for float32.
        magnitude = (x * warp).apply("Abs").apply("Min", _MAX_ASINH_ARGUMENT)
        asinh = (magnitude + (magnitude * magnitude + 1).apply("Sqrt")).apply("Log")
        warped = asinh * x.apply("Sign") / np.where(warp, np.abs(warp), 1)
        x = x.replace(x.graph.to_value(warp != 0, bool), warped)
    return x * weight
