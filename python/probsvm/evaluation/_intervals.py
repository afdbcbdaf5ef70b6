"""Confidence intervals for held-out scores, by the delete-a-group jackknife.

The groups, or else the rows, are assigned at random to B batches. With θ_b the score without
batch b, the variance of the score is (B − 1) / B · Σ_b (θ_b − mean θ)².

That treats the held-out losses as independent, but in cross-validation row i trains the model that
scores row j, and the reverse. For a linear smoother with hat matrix H and noise variance σ², this
adds 4σ⁴ tr(H²) / n² to the variance of the mean squared error. The optimism (held-out minus
training error) is ω = 2σ² tr(H) / n, and tr(H²) ≈ tr(H), so the covariance is about 2σ²ω / n. It is
estimated for the Brier score, or without probabilities for the error rate, and the variance of
every metric is inflated in the same ratio. By the Cauchy-Schwarz inequality it at most doubles.
"""

from typing import NamedTuple

import numpy as np
from scipy import stats

from .._analysis.proportions import (
    assign_calibration_bins,
    compute_effective_count,
    compute_wilson_interval,
    summarise_bins,
)
from ._metrics import METRICS, Scorer, Scores

CONFIDENCE_LEVEL = 0.95
# With 100 batches a standard error is itself good to about 7%, for 100 passes over the rows.
_MAX_BATCH_COUNT = 100

Interval = tuple[float, float]
# The value of each metric without each batch. Only their variance is used.
Replicates = dict[str, np.ndarray]


class StandardError(NamedTuple):
    """A standard error, and the degrees of freedom of Student's t that go with it."""

    error: float
    degrees_of_freedom: int

    @property
    def margin(self) -> float:
        return float(stats.t.ppf((1 + CONFIDENCE_LEVEL) / 2, self.degrees_of_freedom) * self.error)


def compute_jackknife(scorer: Scorer, group_indices: np.ndarray) -> Replicates:
    """Return each metric without each batch in turn, NaN where it is undefined."""
    weights = scorer.predictions.weights
    counted = np.unique(group_indices[weights > 0])
    batch_count = min(len(counted), _MAX_BATCH_COUNT)
    batch_by_group = np.zeros(group_indices.max() + 1, dtype=int)
    batch_by_group[counted] = np.random.default_rng(0).permutation(len(counted)) % batch_count
    batch = batch_by_group[group_indices]
    scores = [
        scorer.compute_scores(weights * (batch != left_out)) for left_out in range(batch_count)
    ]
    return {
        name: np.array([batch_scores[name] for batch_scores in scores], dtype=float)
        for name in METRICS
    }


def estimate_fold_covariances(
    held_out: Scores, training: Scores, class_count: int, observation_count: float
) -> Scores:
    """Return the variance that dependence between folds adds to the Brier score and accuracy."""
    covariances: Scores = dict.fromkeys(("brier", "accuracy"))
    for name in covariances:
        score, training_score = held_out[name], training[name]
        if score is not None and training_score is not None:
            noise_variance = score / (class_count - 1) if name == "brier" else 1 - score
            optimism = score - training_score if name == "brier" else training_score - score
            covariances[name] = 2 * noise_variance * max(optimism, 0) / observation_count
    return covariances


def inflate_replicates(replicates: Replicates, *covariances: Scores | None) -> Replicates:
    """Scale the `replicates` of one score, or of a difference, to include the fold covariances."""
    name = "accuracy" if np.isnan(replicates["brier"]).all() else "brier"
    covariance = sum(values[name] or 0 for values in covariances if values is not None)
    standard_error = estimate_standard_error(replicates[name])
    if standard_error is None or covariance == 0:
        return replicates
    scale = np.sqrt(1 + covariance / max(standard_error.error**2, covariance))
    return {name: scale * values for name, values in replicates.items()}


def estimate_standard_error(replicates: np.ndarray) -> StandardError | None:
    """Return None for a metric that is undefined without some batch."""
    if len(replicates) < 2 or np.isnan(replicates).any():
        return None
    degrees_of_freedom = len(replicates) - 1
    return StandardError(
        float(np.sqrt(degrees_of_freedom * np.var(replicates))), degrees_of_freedom
    )


def compute_intervals(
    scorer: Scorer, group_indices: np.ndarray, replicates: Replicates
) -> dict[str, Interval | None]:
    """Bound every metric, each within the range that it can take."""
    bounds: dict[str, Interval | None] = dict.fromkeys(METRICS)
    for name, value in scorer.compute_scores().items():
        standard_error = estimate_standard_error(replicates[name])
        if value is None or standard_error is None or name == "gini":
            continue
        if name == "cost":
            low, high = value - standard_error.margin, value + standard_error.margin
        elif name == "calibration_error":
            low = max(
                value
                - standard_error.margin
                - _compute_noise_calibration_error(scorer, group_indices),
                0,
            )
            high = min(value + standard_error.margin, 1)
        elif name in ("log_loss", "brier"):
            # Losses are positive and skewed, so the interval is symmetric on a log scale.
            ratio = np.exp(standard_error.margin / value) if value > 0 else 1
            low, high = value / ratio, value * ratio
        else:
            low, high = compute_wilson_interval(
                value,
                _compute_effective_row_count(name, value, standard_error, scorer, group_indices),
                CONFIDENCE_LEVEL,
            )
        bounds[name] = float(low), float(high)
    if (auc := bounds["auc"]) and (ks := bounds["ks"]):
        bounds["gini"] = 2 * auc[0] - 1, 2 * auc[1] - 1
        # KS is a maximum, so noise alone makes it positive: 0 is plausible if an AUC of ½ is.
        bounds["ks"] = (0.0, ks[1]) if auc[0] <= 0.5 <= auc[1] else ks
    return bounds


def _compute_effective_row_count(
    name: str,
    proportion: float,
    standard_error: StandardError,
    scorer: Scorer,
    group_indices: np.ndarray,
) -> float:
    """Return the size of an independent sample whose proportion has this standard error."""
    if standard_error.error > 1e-12 and 0 < proportion < 1:
        return (
            proportion
            * (1 - proportion)
            * (stats.norm.ppf((1 + CONFIDENCE_LEVEL) / 2) / standard_error.margin) ** 2
        )
    # A perfect score has no variance, so count the groups in the metric's denominator.
    held_out, counted = scorer.predictions, np.ones(len(group_indices), dtype=bool)
    if scorer.positive is not None and name != "accuracy":
        is_positive = held_out.true_indices == scorer.positive
        masks = {"precision": held_out.predicted == scorer.positive, "specificity": ~is_positive}
        counted = masks.get(name, is_positive)
    return compute_effective_count(np.bincount(group_indices, held_out.weights * counted))


def _compute_noise_calibration_error(scorer: Scorer, group_indices: np.ndarray) -> float:
    """The calibration error that sampling alone would give to perfect probabilities."""
    weights = scorer.predictions.weights
    predicted, is_event = scorer.predictions.get_top_class()
    bins = summarise_bins(
        assign_calibration_bins(predicted), predicted, is_event, weights, group_indices
    )
    variances = [max(b.predicted * (1 - b.predicted), 0) / b.effective_row_count for b in bins]
    # The mean absolute value of a normal variable is √(2 / π) times its deviation.
    return float(
        np.average(np.sqrt(2 / np.pi * np.array(variances)), weights=[b.weight for b in bins])
    )
