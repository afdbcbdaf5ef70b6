//! The unit of work of cross-validation: one warm-start path of the grid on one fold.

use std::borrow::Cow;

use ndarray::ArrayView2;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::parallel::Job;
use crate::simd::Real;
use crate::solver::{Problem, Solver, State};
use crate::svm::Training;
use crate::validation::Fold;

#[derive(Serialize, Deserialize)]
#[serde(bound = "T: Real")]
pub(crate) struct FoldTask<'t, T> {
    pub(super) fold: Cow<'t, Fold>,
    /// The logits whose residuals the SVMs fit; empty if there are none.
    pub(super) mean_logits: Cow<'t, [f32]>,
    /// Rows of the grid.
    pub(super) path: Cow<'t, [usize]>,
    pub(super) warm_start: Option<State<T>>,
    /// Whether to return a warm start for the next candidate.
    pub(super) returns_warm_start: bool,
}

/// The decision values by SVM, held-out row and score column, and the first SVM's solution.
pub(crate) type FoldResult<T> = (Vec<f64>, Option<State<T>>);

impl<T: Real> FoldTask<'_, T> {
    pub fn run(
        self,
        training: &Training,
        problem: Problem<T>,
        c: f64,
        grid: ArrayView2<f64>,
        job: &Job,
    ) -> Result<FoldResult<T>> {
        let Self { fold, mean_logits, path, warm_start, returns_warm_start } = self;
        let column_count = problem.form.column_count();
        let mut solver = Solver::new(problem, &|| false);
        let mut state =
            warm_start.unwrap_or_else(|| State::zeros(problem.form, problem.gram.len()));
        let values_per_svm = fold.held_out.len() * column_count;
        let mut values = vec![0.0; path.len() * values_per_svm];
        let mut first_solution = None;
        let class_factors = fold.compute_class_factors(&training.sample);
        for (&svm_index, values) in path.iter().zip(values.chunks_exact_mut(values_per_svm)) {
            let class_weights = &grid.row(svm_index) * &class_factors;
            let compute_bound = |index: usize| match fold.is_training.get(index) {
                Some(true) => training.compute_bound(c, class_weights.view(), index),
                _ => 0.0,
            };
            training.set_mean(&mut state, grid.row(svm_index), &mean_logits);
            solver.set_bounds(&mut state, compute_bound, job)?;
            solver.solve(&mut state, training.stopping(), job)?;
            for (&index, values) in fold.held_out.iter().zip(values.chunks_exact_mut(column_count))
            {
                state.write_decision_values(index, values);
            }
            if returns_warm_start && first_solution.is_none() {
                first_solution = Some(state.clone());
            }
        }
        Ok((values, first_solution))
    }
}
