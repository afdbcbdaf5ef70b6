"""Normalisation over axis 1, the classes."""

from ._graph import Value


def normalize_rows(weights: Value) -> Value:
    return weights / weights.reduce("Sum", 1, keepdims=True)


def compute_softmax(logits: Value, min_exponent: float) -> Value:
    """The difference between a logit and the maximum is clamped to at least `min_exponent`."""
    shifted = logits - logits.reduce("Max", 1, keepdims=True)
    return normalize_rows(shifted.apply("Max", min_exponent).apply("Exp"))
