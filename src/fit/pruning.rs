//! Cross-validation with early pruning: a candidate is scored on the first folds, and dropped if it
//! is significantly worse there than the incumbent.

use super::FitTask;
use super::objective::{HeldOutRows, Score};
use super::out_of_fold::{GridValidator, OutOfFoldScores, ScoreFolds};
use super::search::{BestPoint, CostSequence, ObjectiveFunction};
use crate::calibration::StackingInput;
use crate::error::Result;
use crate::kernel::KernelFunction;
use crate::svm::{Hyperparameters, KernelRowCache, Trial, with_precision};

/// A kernel whose C and γ are to be searched.
pub(super) struct Candidate<'c, 'd> {
    pub validator: GridValidator<'c, 'd>,
    /// How the calibrator treats each component.
    pub inputs: Vec<StackingInput>,
    pub initial: Hyperparameters,
    /// Of the learnt kernel.
    pub degrees_of_freedom: f64,
}

/// The best point so far.
pub(super) struct Incumbent {
    pub candidate_index: usize,
    pub hyperparameters: Hyperparameters,
    pub score: Score,
    /// Its score on the first folds.
    early_score: Score,
}

/// A point that was scored.
struct Record {
    candidate_index: usize,
    trial: Trial,
    objective: f64,
}

#[derive(Clone, Copy)]
pub(super) struct PruningRule {
    /// The fraction of the folds on which a point is scored first.
    pub early_fold_fraction: f64,
    /// The relative gain that a larger C needs to replace the incumbent on the same kernel.
    pub min_gain_of_larger_cost: f64,
}

/// Scores points of the candidates, and keeps the best.
pub(super) struct PrunedSearch<'s, 'd> {
    task: &'s FitTask<'s, 'd>,
    candidates: &'s [Candidate<'s, 'd>],
    rule: PruningRule,
    /// The candidate whose points are being scored.
    pub candidate_index: usize,
    records: Vec<Record>,
    pub incumbent: Option<Incumbent>,
    cache: &'s mut KernelRowCache,
}

impl<'s, 'd> PrunedSearch<'s, 'd> {
    pub fn new(
        task: &'s FitTask<'s, 'd>,
        candidates: &'s [Candidate<'s, 'd>],
        rule: PruningRule,
        cache: &'s mut KernelRowCache,
    ) -> Self {
        Self {
            task,
            candidates,
            rule,
            candidate_index: 0,
            records: Vec::new(),
            incumbent: None,
            cache,
        }
    }

    pub fn list_trials(&self) -> Vec<Trial> {
        self.records.iter().map(|record| record.trial).collect()
    }

    /// Advances `costs` past the points that are scored already, and returns the next value of C.
    fn skip_scored(&self, costs: &mut CostSequence, kernel: KernelFunction) -> Option<f64> {
        let is_close = |a: f64, b: f64| (a / b - 1.0).abs() < f64::EPSILON.sqrt();
        loop {
            let c = costs.peek()?;
            let is_same_point = |Record { candidate_index, trial, .. }: &&Record| {
                *candidate_index == self.candidate_index
                    && is_close(trial.c, c)
                    && trial.gamma.is_none_or(|gamma| is_close(gamma, kernel.gamma))
            };
            let Some(record) = self.records.iter().find(is_same_point) else { return Some(c) };
            costs.report(record.objective);
        }
    }

    fn replaces_incumbent(&self, point: Hyperparameters, score: &Score) -> bool {
        self.incumbent.as_ref().is_none_or(|incumbent| {
            let has_larger_cost = incumbent.candidate_index == self.candidate_index
                && incumbent.hyperparameters.kernel == point.kernel
                && incumbent.hyperparameters.c < point.c;
            let min_gain = if has_larger_cost { self.rule.min_gain_of_larger_cost } else { 0.0 };
            score.objective < incumbent.score.objective * (1.0 - min_gain)
        })
    }

    fn compute_score(&self, scores: &OutOfFoldScores, is_final: bool) -> Result<Score> {
        let Candidate { validator, inputs, degrees_of_freedom, .. } =
            &self.candidates[self.candidate_index];
        let (rows, indices) = (validator.rows, &scores.row_indices);
        // A row that repeated folds hold out several times keeps its total weight.
        let mut repeat_counts = vec![0.0; rows.labels.len()];
        indices.iter().for_each(|&index| repeat_counts[index] += 1.0);
        let get_weight = |&index: &usize| rows.effective_weights[index] / repeat_counts[index];
        let held_out = HeldOutRows {
            batches: &scores.batches,
            inputs,
            grid: validator.grid.view(),
            labels: indices.iter().map(|&index| rows.labels[index]).collect(),
            weights: indices.iter().map(get_weight).collect(),
            logit_shifts: &self.task.rows.weighted.logit_shifts,
            optimism: degrees_of_freedom / rows.effective_weights.iter().sum::<f64>(),
        };
        self.task.objective.score(&held_out, is_final)
    }

    /// Scores `point`, records it, and returns its objective.
    fn score_point(&mut self, point: Hyperparameters, score_folds: &mut ScoreFolds) -> Result<f64> {
        let (candidate_index, mut scores) = (self.candidate_index, OutOfFoldScores::default());
        let rows = self.candidates[candidate_index].validator.rows;
        let fold_count = rows.folds.len();
        let early_count = (self.rule.early_fold_fraction * fold_count as f64).ceil() as usize;
        score_folds(&mut scores, point.c, 0..early_count)?;
        let early_score = self.compute_score(&scores, early_count == fold_count)?;
        let better = self.incumbent.as_ref().filter(|incumbent| {
            early_count < fold_count && early_score.is_significantly_above(&incumbent.early_score)
        });
        let (loss, objective, scored_count) = if let Some(Incumbent {
            score,
            early_score: best,
            ..
        }) = better
        {
            // The first folds may be easier than the others, so only the difference is used.
            let difference = early_score.objective - best.objective;
            (score.loss + difference, score.objective + difference, early_count)
        } else {
            let mut score = early_score.clone();
            if early_count < fold_count {
                score_folds(&mut scores, point.c, early_count..fold_count)?;
                score = self.compute_score(&scores, true)?;
            }
            let result = (score.loss, score.objective, fold_count);
            if self.replaces_incumbent(point, &score) {
                self.incumbent =
                    Some(Incumbent { candidate_index, hyperparameters: point, score, early_score });
            }
            result
        };
        let gamma = point.kernel.kind.has_gamma().then_some(point.kernel.gamma);
        let trial = Trial { c: point.c, gamma, loss, folds: scored_count, rows: rows.sample.len() };
        self.records.push(Record { candidate_index, trial, objective });
        self.task.job.advance_stage("tuning");
        Ok(objective)
    }
}

impl ObjectiveFunction for PrunedSearch<'_, '_> {
    fn evaluate(&mut self, gamma: f64, mut costs: CostSequence) -> Result<()> {
        let Candidate { validator, initial, .. } = &self.candidates[self.candidate_index];
        if validator.rows.folds.is_empty() {
            return Ok(());
        }
        let base =
            Hyperparameters { kernel: KernelFunction { gamma, ..initial.kernel }, ..*initial };
        let (points, job) = (&validator.points, self.task.job);
        let allows_single = |c: f64| {
            validator.training.allows_single_precision(
                Hyperparameters { c, ..base },
                points,
                validator.grid.view(),
            )
        };
        let mut cache = std::mem::take(self.cache);
        // One kernel serves all values of C, until one needs double precision.
        while let Some(first_cost) = self.skip_scored(&mut costs, base.kernel) {
            let is_single = allows_single(first_cost)?;
            with_precision!(is_single, points => validator.with_kernel(base, points, &mut cache, job, |score_folds| {
                while let Some(c) = self.skip_scored(&mut costs, base.kernel) {
                    if is_single && c != first_cost && !allows_single(c)? {
                        break;
                    }
                    costs.report(self.score_point(Hyperparameters { c, ..base }, score_folds)?);
                }
                Ok(())
            }))?;
        }
        *self.cache = cache;
        Ok(())
    }

    fn best(&self) -> BestPoint {
        let (objective, point) = match &self.incumbent {
            Some(incumbent) => (incumbent.score.objective, incumbent.hyperparameters),
            None => (f64::INFINITY, self.candidates[self.candidate_index].initial),
        };
        BestPoint { objective, c: point.c, gamma: point.kernel.gamma }
    }
}
