//! Fitting the network to all rows, and one member to each fold.
//!
//! A step count always refers to all rows. A fold takes as many epochs, and so fewer steps.

use std::ops::Range;

use super::Network;
use super::problem::Problem;
use super::screening::can_embed;
use super::trainer::Trainer;
use crate::components::LogitTrainingData;
use crate::data::create_rng;
use crate::error::{Result, ensure};
use crate::parallel;

/// The limit on a step count that the user gives.
pub(crate) const MAX_STEP_COUNT: usize = 1_000_000;
/// Averaging lowers the loss, and the members' disagreement gives the variance. Time is linear in this.
const MEMBER_COUNT: usize = 4;
/// Held-out rows are scored in tasks of this size.
const SCORING_ROWS: usize = 1024;

/// Trains each member on all rows for `step_count` steps. The result does not depend on the folds.
pub(crate) fn fit_network(data: &LogitTrainingData, step_count: usize) -> Result<Network> {
    ensure!(
        can_embed(data.marginals),
        Parameter,
        "smoothing has network_steps, but X has no column that a network can read; leave out \
         network_steps and network_weight"
    );
    data.job.begin_stage("training the network", 0);
    let problem = Problem::new(data, None, 1);
    let fit_member = |index: usize| {
        let mut trainer = Trainer::new(&problem, create_rng(data.seed, &format!("member {index}")));
        trainer.train_until(&problem, step_count, data.job)?;
        Ok(trainer.build_averaged_member(&problem))
    };
    let members: Result<_> = parallel::map(0..MEMBER_COUNT, fit_member);
    Ok(Network { members: members?, embedding: problem.embedding, step_count })
}

/// One member in training for each of some folds.
pub(crate) struct FoldNetworks<'t, 'd> {
    data: &'t LogitTrainingData<'t, 'd>,
    folds: Vec<(usize, Problem<'t, 'd>, Trainer)>,
}

impl<'t, 'd> FoldNetworks<'t, 'd> {
    pub fn new(data: &'t LogitTrainingData<'t, 'd>, fold_indices: Range<usize>) -> Self {
        let fold_count = fold_indices.len();
        let create_fold = |index: usize| {
            let problem = Problem::new(data, Some(index), fold_count);
            let trainer = Trainer::new(&problem, create_rng(data.seed, &format!("fold {index}")));
            (index, problem, trainer)
        };
        Self { data, folds: parallel::map(fold_indices, create_fold) }
    }

    /// The result of [`Self::train_until`], with only as many folds in memory as there are threads.
    pub fn predict(
        data: &'t LogitTrainingData<'t, 'd>,
        fold_indices: Range<usize>,
        step_count: usize,
    ) -> Result<Vec<Vec<f32>>> {
        let (end, thread_count) = (fold_indices.end, parallel::threads());
        let mut logits = Vec::new();
        for start in fold_indices.step_by(thread_count) {
            logits.extend(
                Self::new(data, start..end.min(start + thread_count)).train_until(step_count)?,
            );
        }
        Ok(logits)
    }

    /// Continues to `step_count`. Returns each fold's logits on its held-out rows, in their order.
    pub fn train_until(&mut self, step_count: usize) -> Result<Vec<Vec<f32>>> {
        let data = self.data;
        parallel::map(&mut self.folds, |(fold_index, problem, trainer)| {
            let fold_steps = (step_count * problem.row_count()).div_ceil(data.rows.sample.len());
            trainer.train_until(problem, fold_steps, data.job)?;
            let (embedding, member) =
                (problem.embedding.clone(), trainer.build_averaged_member(problem));
            let network = Network { embedding, members: vec![member], step_count };
            Ok(predict_held_out(&network, data, &data.folds[*fold_index].held_out))
        })
    }
}

/// A fold holds out either rows of the sample, or validation rows, whose indices follow those.
fn predict_held_out(network: &Network, data: &LogitTrainingData, indices: &[usize]) -> Vec<f32> {
    let training_rows = &data.rows.sample.rows;
    let x = data.dataset.validation.map_or(data.dataset.x, |(x, _)| x);
    let get_row = |&index: &usize| {
        training_rows.get(index).map_or_else(|| index - training_rows.len(), |&row| row)
    };
    let scores: Vec<Vec<f64>> = parallel::map(indices.chunks(SCORING_ROWS), |indices| {
        network.predict_scores(x, &indices.iter().map(get_row).collect::<Vec<_>>())
    });
    scores.into_iter().flatten().map(|score| score as f32).collect()
}
