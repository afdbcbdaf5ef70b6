"""The grid of class-weighted kernel SVMs."""

from typing import Any

from .._expansion import compute_decision_values, expand_to_classes
from .._file import CONSTANTS, ModelFile
from .._graph import Value
from .._probabilities import compute_softmax


def compute_score_features(
    file: ModelFile, record: dict[str, Any], rows: Value, preceding: list[dict[str, Value]]
) -> dict[str, Value]:
    """Return the mean decision value, the soft vote, and the part of the mean beyond ±1."""
    values = expand_to_classes(file, compute_decision_values(file, rows))
    if mean := record["mean"]:
        # The SVMs were fitted to the residuals of an earlier component.
        values = values + (preceding[mean["component_index"]]["score"] * mean["slope"]).unsqueeze(2)
    scores, sharpness = values.reduce("Mean", 2), file.document["calibrator"]["sharpness"]
    votes = compute_softmax(values * sharpness, CONSTANTS.min_vote_exponent).reduce("Mean", 2)
    return {
        "score": scores,
        "vote": votes.apply("Log") / sharpness - scores,
        "tail": scores - scores.apply("Clip", -1, 1),
    }
