//! The out-of-fold scores of a grid of SVMs.
//!
//! A held-out row is a row whose bound is 0, so all folds share one kernel, and the solver's own
//! scores are the predictions. A fold's solution warm-starts its next solve, never another fold's.

use std::borrow::Cow;
use std::ops::Range;

use ndarray::Array2;

use super::fold_task::{FoldResult, FoldTask};
use super::subset::{FoldedRows, ScoredFold};
use crate::calibration::ComponentScores;
use crate::components::MeanFunction;
use crate::data::Features;
use crate::error::Result;
use crate::kernel::Points;
use crate::parallel::{self, Job};
use crate::predict::{BATCH_SIZE, Layout, ScoreBatch};
use crate::remote;
use crate::simd::Real;
use crate::solver::State;
use crate::svm::{GridPlan, Hyperparameters, KernelRowCache, Training, WorkerSetup, WorkerStage};

/// Only this many folds keep warm starts, which bounds the memory of leave-one-out.
const MAX_WARM_STARTED_FOLDS: usize = 10;
/// The stacking regression holds about this many numbers for each row and class.
const STACKING_VALUES_PER_CLASS: usize = 12;

/// Held-out rows with the scores of all components, in the order of the folds.
#[derive(Default)]
pub(super) struct OutOfFoldScores {
    /// Indices of the [`FoldedRows`]. With repeated folds, a row occurs more than once.
    pub row_indices: Vec<usize>,
    /// For each batch of those rows, the scores of the logit components and then of the grid.
    pub batches: Vec<Vec<ComponentScores>>,
}

/// Trains a grid on the folds of some rows, under one feature map.
pub(super) struct GridValidator<'v, 'd> {
    pub training: Training<'d>,
    pub rows: &'v FoldedRows,
    pub grid: &'v Array2<f64>,
    pub mean: Option<MeanFunction>,
    /// Of the sample, and then of the validation rows.
    pub points: Points<'d, f64>,
    paths: Vec<Vec<usize>>,
}

/// The last solution on each path of each fold.
type WarmStarts<T> = Vec<Option<State<T>>>;

/// Trains the grid at a value of C on a range of folds, and appends their held-out rows.
pub(super) type ScoreFolds<'f> =
    dyn FnMut(&mut OutOfFoldScores, f64, Range<usize>) -> Result<()> + 'f;

impl<'v, 'd> GridValidator<'v, 'd> {
    pub fn new(
        training: Training<'d>,
        rows: &'v FoldedRows,
        grid: &'v Array2<f64>,
        mean: Option<MeanFunction>,
        validation: Option<Features<'d>>,
    ) -> Self {
        let (points, paths) =
            (training.build_points(validation), GridPlan::for_folds(grid.view()).paths);
        Self { training, rows, grid, mean, points, paths }
    }

    /// The memory of the folds' scores and warm starts.
    fn estimate_bytes<T>(&self) -> usize {
        let (folds, column_count) = (&self.rows.folds, self.training.form.column_count());
        let held_out_count: usize = folds.iter().map(|scored| scored.fold.held_out.len()).sum();
        // The decision values are held by SVM and again by row.
        let values_per_row =
            2 * self.grid.nrows() * column_count + STACKING_VALUES_PER_CLASS * self.grid.ncols();
        let solution_bytes = self.points.len() * (3 * column_count + 2) * size_of::<T>();
        let warm_start_count = folds.len().min(MAX_WARM_STARTED_FOLDS) * self.paths.len();
        held_out_count * values_per_row * size_of::<f64>() + warm_start_count * solution_bytes
    }

    /// Builds the kernel of `hyperparameters`, here or on the job's workers, and lets `work` score
    /// any values of C with it.
    pub fn with_kernel<T: Real>(
        &self,
        hyperparameters: Hyperparameters,
        points: &Points<T>,
        cache: &mut KernelRowCache,
        job: &Job,
        work: impl FnOnce(&mut ScoreFolds) -> Result<()>,
    ) -> Result<()> {
        let (training, grid, labels) = (&self.training, self.grid.view(), &self.rows.labels);
        let (mut warm_starts, reserved_bytes) =
            (WarmStarts::<T>::new(), self.estimate_bytes::<T>());
        job.require_memory(reserved_bytes, "scoring the held-out rows")?;
        if let Some(workers) = job.workers.as_deref() {
            return work(&mut |scores, c, folds| {
                let stage = WorkerStage::Tuning { labels: labels.clone() };
                let hyperparameters = Hyperparameters { c, ..hyperparameters };
                let setup =
                    WorkerSetup::new::<T>(stage, training, hyperparameters, grid, reserved_bytes);
                self.score_folds(scores, folds, &mut warm_starts, |tasks| {
                    remote::map_tasks(workers, &setup, tasks, job)
                })
            });
        }
        training.with_problem(
            hyperparameters,
            points,
            labels,
            reserved_bytes,
            cache,
            job,
            |problem, _| {
                work(&mut |scores, c, folds| {
                    self.score_folds(scores, folds, &mut warm_starts, |tasks| {
                        parallel::map(tasks, |task| task.run(training, problem, c, grid, job))
                    })
                })
            },
        )
    }

    fn score_folds<T: Real>(
        &self,
        scores: &mut OutOfFoldScores,
        fold_range: Range<usize>,
        warm_starts: &mut WarmStarts<T>,
        run_tasks: impl FnOnce(Vec<FoldTask<T>>) -> Result<Vec<FoldResult<T>>>,
    ) -> Result<()> {
        let (folds, path_count) = (&self.rows.folds, self.paths.len());
        warm_starts.resize_with(folds.len() * path_count, || None);
        let task_range = fold_range.start * path_count..fold_range.end * path_count;
        let tasks = task_range.clone().map(|task_index| {
            let ScoredFold { fold, logits } = &folds[task_index / path_count];
            FoldTask {
                fold: Cow::Borrowed(fold),
                mean_logits: Cow::Borrowed(
                    self.mean.map_or(&[], |mean| &logits[mean.component_index]),
                ),
                path: Cow::Borrowed(&self.paths[task_index % path_count]),
                warm_start: warm_starts[task_index].take(),
                returns_warm_start: task_index / path_count < MAX_WARM_STARTED_FOLDS,
            }
        });
        let (values, solutions): (Vec<_>, Vec<_>) = run_tasks(tasks.collect())?.into_iter().unzip();
        warm_starts.splice(task_range, solutions);
        for (scored, path_values) in folds[fold_range].iter().zip(values.chunks(path_count)) {
            self.append_fold(scores, scored, path_values);
        }
        Ok(())
    }

    /// Appends the held-out rows of a fold, whose decision values are in `path_values`.
    fn append_fold(
        &self,
        scores: &mut OutOfFoldScores,
        scored: &ScoredFold,
        path_values: &[Vec<f64>],
    ) {
        let (svm_count, column_count) = (self.grid.nrows(), self.training.form.column_count());
        let held_out = &scored.fold.held_out;
        let mut values = vec![0.0; held_out.len() * column_count * svm_count];
        let values_by_svm = path_values
            .iter()
            .flat_map(|values| values.chunks_exact(held_out.len() * column_count));
        for (&svm_index, svm_values) in self.paths.iter().flatten().zip(values_by_svm) {
            let outputs = values[svm_index..].iter_mut().step_by(svm_count);
            outputs.zip(svm_values).for_each(|(output, &value)| *output = value);
        }
        let value_batches = values.chunks(BATCH_SIZE * column_count * svm_count);
        for (indices, values) in held_out.chunks(BATCH_SIZE).zip(value_batches) {
            let select_logits = |logits: &Vec<f32>| {
                let rows = indices
                    .iter()
                    .flat_map(|index| &logits[index * column_count..][..column_count]);
                ComponentScores::Logits(rows.map(|&logit| f64::from(logit)).collect())
            };
            let grid =
                ScoreBatch::unpadded(values.to_vec(), Layout::packed(svm_count, column_count));
            let logits = scored.logits.iter().map(select_logits);
            scores.batches.push(logits.chain([ComponentScores::Grid(grid)]).collect());
        }
        scores.row_indices.extend(held_out);
    }
}
