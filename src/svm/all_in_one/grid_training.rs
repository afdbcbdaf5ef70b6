//! Trains a grid of class-weighted SVMs on one shared kernel.

use std::sync::atomic::{AtomicUsize, Ordering};

use ndarray::ArrayView2;
use serde::{Deserialize, Serialize};

use super::{Fit, GridPlan, KernelRowCache, Training, WorkerSetup, WorkerStage, count_by_class};
use crate::error::Result;
use crate::kernel::{LowRank, Points};
use crate::parallel::{self, Job};
use crate::predict::find_support_rows;
use crate::predict::{Expansion, KernelMachines};
use crate::remote;
use crate::simd::Real;
use crate::solver::{Dual, Form, Problem, Report, Solver, State};
use crate::svm::{Hyperparameters, Start, with_precision};

/// The fitted SVMs of a grid.
pub(crate) struct TrainedGrid {
    pub machines: KernelMachines,
    pub fit: Fit,
    /// Indexed by dataset row; empty unless `keep_duals` was set.
    pub duals: Vec<Dual<f64>>,
}

/// The solution for one row of the grid.
#[derive(Serialize, Deserialize)]
pub(crate) struct MachineSolution<T> {
    machine: usize,
    dual: Dual<T>,
    report: Report,
    /// The same function in terms of the landmarks, for a low-rank kernel.
    on_landmarks: Option<Dual<T>>,
}

impl Training<'_> {
    /// Trains one SVM per row of `grid`. `additive` is passed to [`Training::set_mean`].
    pub fn train_grid(
        &self,
        (hyperparameters, mut row_cache): (Hyperparameters, KernelRowCache),
        additive: &[f32],
        grid: ArrayView2<f64>,
        keep_duals: bool,
        job: &Job,
    ) -> Result<TrainedGrid> {
        let hyperparameters = Hyperparameters {
            rank: hyperparameters.rank.map(|rank| rank.min(self.sample.len())),
            ..hyperparameters
        };
        let points = &self.build_points(None);
        job.begin_stage("training", grid.nrows());
        let single_precision = self.allows_single_precision(hyperparameters, points, grid)?;
        let setup = (hyperparameters, &mut row_cache);
        with_precision!(single_precision, points => {
            self.train_grid_with_precision(setup, additive, points, grid, keep_duals, job)
        })
    }

    fn train_grid_with_precision<T: Real>(
        &self,
        (hyperparameters, row_cache): (Hyperparameters, &mut KernelRowCache),
        additive: &[f32],
        points: &Points<T>,
        grid: ArrayView2<f64>,
        keep_duals: bool,
        job: &Job,
    ) -> Result<TrainedGrid> {
        // The solutions are stored twice: as sparse duals, and as dense coefficient blocks.
        let model_bytes =
            points.len() * self.form.column_count().min(8) * grid.nrows() * 3 * size_of::<T>();
        job.require_memory(model_bytes / 3, "the model")?;
        let paths = GridPlan::new(grid).paths;
        let paths: Vec<Vec<MachineSolution<T>>> = if let Some(workers) = job.workers.as_deref() {
            let setup = WorkerSetup::new::<T>(
                WorkerStage::Training { additive: additive.to_vec() },
                self,
                hyperparameters,
                grid,
                model_bytes,
            );
            remote::map_tasks(workers, &setup, paths, job)?
        } else {
            self.with_problem(
                hyperparameters,
                points,
                &self.sample.labels,
                model_bytes,
                row_cache,
                job,
                |problem, low_rank| {
                    self.solve_paths(
                        problem,
                        low_rank,
                        (hyperparameters.c, additive),
                        grid,
                        paths,
                        job,
                    )
                },
            )?
        };
        let mut solutions: Vec<_> = paths.into_iter().flatten().collect();
        solutions.sort_unstable_by_key(|solution| solution.machine);
        let on_landmarks: Option<Vec<_>> =
            solutions.iter_mut().map(|solution| solution.on_landmarks.take()).collect();
        let (duals, reports): (Vec<_>, _) =
            solutions.into_iter().map(|solution| (solution.dual, solution.report)).unzip();
        let expansion =
            Expansion::new(hyperparameters.kernel, points, on_landmarks.as_ref().unwrap_or(&duals));
        let fit = self.build_fit(
            hyperparameters,
            reports,
            find_support_rows(&duals, 0..self.form.column_count(), points.len()),
        );
        let rows = &self.sample.rows;
        let duals = duals
            .into_iter()
            .filter(|_| keep_duals)
            .map(|dual| dual.reindex_rows(|index| rows[index as usize] as u32))
            .collect();
        let machines = KernelMachines { map: self.map.clone(), functions: expansion.into() };
        Ok(TrainedGrid { machines, fit, duals })
    }

    /// Solves each of `paths`, which are lists of row indices of `grid`.
    pub fn solve_paths<T: Real>(
        &self,
        problem: Problem<T>,
        low_rank: Option<(&LowRank, &Points<T>)>,
        (c, additive): (f64, &[f32]),
        grid: ArrayView2<f64>,
        paths: Vec<Vec<usize>>,
        job: &Job,
    ) -> Result<Vec<Vec<MachineSolution<T>>>> {
        let unfinished_count = AtomicUsize::new(paths.len());
        let has_idle_threads = || unfinished_count.load(Ordering::Relaxed) < parallel::threads();
        let paths: Result<Vec<Vec<_>>> = parallel::map(paths, |path| {
            let mut solver = Solver::new(problem, &has_idle_threads);
            let mut state = State::zeros(self.form, problem.gram.len());
            let solve = |(step, &machine): (usize, &usize)| {
                self.set_mean(&mut state, grid.row(machine), additive);
                solver.set_bounds(
                    &mut state,
                    |index| self.compute_bound(c, grid.row(machine), index),
                    job,
                )?;
                if step == 0 {
                    self.initialise_state(&mut solver, &mut state, job)?;
                }
                let mut report = solver.solve(&mut state, self.stopping(), job)?;
                report.objective /= self.dual_scale();
                job.advance_stage("training");
                let mut dual =
                    Dual::new(self.form, problem.labels, &state, problem.gram.constant.wide());
                dual.intercepts
                    .iter_mut()
                    .zip(self.compute_mean_offsets(grid.row(machine)))
                    .for_each(|(b, offset)| *b += offset);
                Ok(MachineSolution { machine, dual, report, on_landmarks: None })
            };
            let solutions = path.iter().enumerate().map(solve).collect();
            unfinished_count.fetch_sub(1, Ordering::Relaxed);
            solutions
        });
        let mut paths = paths?;
        if let Some((low_rank, z)) = low_rank {
            parallel::for_each(paths.iter_mut().flatten(), |solution| {
                solution.on_landmarks = Some(solution.dual.project_on_landmarks(low_rank, z));
            });
        }
        Ok(paths)
    }

    fn initialise_state<T: Real>(
        &self,
        solver: &mut Solver<T>,
        state: &mut State<T>,
        job: &Job,
    ) -> Result<()> {
        let Start::Given(coefficients) = &self.params.start else {
            if self.params.start != Start::Lower {
                let zero_state = state.clone();
                solver.set_magnitudes(state, |_, _| f64::INFINITY, job)?;
                if self.params.start == Start::Best && solver.compute_objective(state) <= 0.0 {
                    *state = zero_state;
                }
            }
            return Ok(());
        };
        let magnitude = |index: usize, class: usize| {
            let (row, label) =
                (coefficients.row(self.sample.rows[index]), self.sample.labels[index] as usize);
            match self.form {
                Form::WestonWatkins { .. } => -2.0 * row[class],
                Form::LeeLinWahba { .. } => row[label] - row[class],
                _ => row[label],
            }
        };
        solver.set_magnitudes(state, magnitude, job)
    }

    pub fn build_fit(
        &self,
        hyperparameters: Hyperparameters,
        reports: Vec<Report>,
        mut support: Vec<u32>,
    ) -> Fit {
        support.sort_unstable_by_key(|&index| self.sample.rows[index as usize]);
        // Replicas of a row are one support vector.
        support.dedup_by_key(|index| self.sample.rows[*index as usize]);
        let support_classes: Vec<u32> =
            support.iter().map(|&index| self.sample.labels[index as usize]).collect();
        Fit {
            c: hyperparameters.c,
            lam: 1.0 / (2.0 * self.sample.total_weight() * hyperparameters.c),
            gamma: hyperparameters.kernel.kind.has_gamma().then_some(hyperparameters.kernel.gamma),
            components: hyperparameters.rank,
            trials: Vec::new(),
            plan: Vec::new(),
            reports,
            support_counts: count_by_class(&support_classes, self.sample.class_count()),
            support_classes,
            support: support.iter().map(|&index| self.sample.rows[index as usize]).collect(),
        }
    }
}
