"""Runs a cross-validation, or scores a fitted model, and assembles the `Report`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from .._analysis.proportions import compute_effective_count
from ._fitting import Trainer
from ._intervals import estimate_fold_covariances
from ._metrics import METRICS, Predictions, Scorer, compute_mean_and_std, pool_predictions
from ._report import Fold, Report
from ._resampling import Split, permute_label_rows, split_rows

# A fold's predictions, and the columns that its model selected.
FoldResult = tuple[Predictions, Any]


@dataclass(frozen=True)
class Study:
    """The validated arguments of `evaluate`. `groups` define the observations of the intervals."""

    trainer: Trainer
    estimator_name: str
    positive: int | None
    groups: np.ndarray | None
    segments: np.ndarray | None
    n_jobs: int | None

    def cross_validate(self, splits: list[Split], model: Any, training: Predictions) -> Report:
        """`model` was fitted on all rows, and `training` holds its predictions for them."""
        results = Parallel(n_jobs=self.n_jobs)(
            delayed(self.trainer.run_fold)(split, training) for split in splits
        )
        report = self._build_report(results, model)
        training_scores = self._make_scorer(training).compute_scores()
        group_weights = np.bincount(report._get_group_indices(), report.sample_weight)
        covariances = estimate_fold_covariances(
            report.pooled,
            training_scores,
            len(report.classes),
            compute_effective_count(group_weights),
        )
        return replace(
            report,
            training=training_scores,
            fold_covariances=covariances,
            notes=_describe_unseen_classes(self.trainer.y, splits),
        )

    def score_fitted_model(self, permutation_count: int, rng: np.random.RandomState) -> Report:
        """Score the estimator as it is. A permutation test needs no fit either."""
        trainer = self.trainer
        predictions = trainer.predict(trainer.estimator, trainer.X, np.arange(len(trainer.y)))
        null_scores = []
        for _ in range(permutation_count):
            rows = permute_label_rows(trainer.y, trainer.groups, rng)
            true_indices, weights = predictions.true_indices[rows], predictions.weights[rows]
            permuted = replace(predictions, true_indices=true_indices, weights=weights)
            null_scores.append(_compute_tested_score(trainer, permuted))
        report = self._build_report([(predictions, None)], trainer.estimator)
        return replace(report, is_refitted=False, permutation_scores=np.array(null_scores, float))

    def run_permutations(
        self, splitter: Any, count: int, template: Predictions, rng: np.random.RandomState
    ) -> np.ndarray:
        """Return the tested score of a cross-validation on each of `count` label permutations."""
        tasks = (
            delayed(_score_permutation)(*_permute_labels(self.trainer, splitter, rng), template)
            for _ in range(count)
        )
        return np.array(Parallel(n_jobs=self.n_jobs)(tasks), dtype=float)

    def _make_scorer(self, predictions: Predictions) -> Scorer:
        return Scorer(predictions, len(self.trainer.classes), self.positive, self.trainer.costs)

    def _summarise_fold(self, predictions: Predictions, selected_features: Any) -> Fold:
        weights = None if self.trainer.weights is None else predictions.weights
        confusion = predictions.compute_confusion(len(self.trainer.classes), weights)
        scores = self._make_scorer(predictions).compute_scores()
        return Fold(predictions.rows, scores, confusion, selected_features)

    def _build_report(self, results: list[FoldResult], model: Any) -> Report:
        trainer, classes = self.trainer, self.trainer.classes
        pooled = pool_predictions([predictions for predictions, _ in results])
        if not pooled.weights.any():
            raise ValueError("sample_weight is zero for every held-out row.")
        folds = [self._summarise_fold(*result) for result in results]
        overall = self._summarise_fold(pooled, None)
        mean, std = compute_mean_and_std([fold.scores for fold in folds])
        return Report(
            estimator_name=self.estimator_name,
            classes=classes,
            positive_class=None if self.positive is None else classes.tolist()[self.positive],
            pooled=overall.scores,
            mean=mean,
            std=std,
            training=dict.fromkeys(METRICS),
            confusion=overall.confusion,
            folds=folds,
            rows=pooled.rows,
            groups=None if self.groups is None else self.groups[pooled.rows],
            segments=None if self.segments is None else self.segments[pooled.rows],
            sample_weight=None if trainer.weights is None else pooled.weights,
            costs=trainer.costs,
            y=trainer.y[pooled.rows],
            predictions=classes[pooled.predicted],
            probabilities=pooled.probabilities,
            decisions=pooled.decisions,
            selected_features=trainer.get_selected_features(model),
            permutation_scores=np.empty(0),
            notes=[],
            model=model,
        )


def _permute_labels(
    trainer: Trainer, splitter: Any, rng: np.random.RandomState
) -> tuple[Trainer, list[Split]]:
    """Permute the labels and split again, since stratified folds depend on them."""
    source_rows = permute_label_rows(trainer.y, trainer.groups, rng)
    # Weights often depend on the class, so they move with the labels.
    weights = None if trainer.weights is None else trainer.weights[source_rows]
    trainer = replace(trainer, y=trainer.y[source_rows], weights=weights)
    return trainer, split_rows(splitter, trainer.X, trainer.y, trainer.groups)


def _score_permutation(
    trainer: Trainer, splits: list[Split], template: Predictions
) -> float | None:
    pooled = pool_predictions([trainer.run_fold(split, template)[0] for split in splits])
    return _compute_tested_score(trainer, pooled)


def _compute_tested_score(trainer: Trainer, predictions: Predictions) -> float | None:
    labels_only = replace(predictions, probabilities=None, decisions=None)
    scores = Scorer(labels_only, len(trainer.classes), None, trainer.costs).compute_scores()
    return scores["accuracy" if trainer.costs is None else "cost"]


def _describe_unseen_classes(y: np.ndarray, splits: list[Split]) -> list[str]:
    notes = []
    for label in np.unique(y).tolist():
        fold_count = sum(not np.any(y[train] == label) for train, _ in splits)
        if fold_count:
            notes.append(
                f"Class {label} had no training rows in {fold_count} of {len(splits)} folds, "
                "where it could not be predicted."
            )
    return notes
