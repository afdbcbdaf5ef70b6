//! The worker's side of a distributed fit: reconstructs the problem and runs its tasks of a batch.

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use super::convert::{Resources, TrainingData};
use crate::fit::FoldTask;
use crate::parallel::{self, Job};
use crate::remote::{decode, encode};
use crate::svm::{KernelRowCache, Training, WorkerSetup, WorkerStage, with_precision};
use crate::{Dataset, Result};

#[pyfunction]
pub(super) fn run_tasks(
    py: Python,
    data: TrainingData,
    setup: &[u8],
    tasks: Vec<PyBackedBytes>,
    resources: Resources,
) -> PyResult<Vec<Vec<u8>>> {
    let data = data.view()?;
    resources
        .run(py, || Job::run(f64::INFINITY, |job| run_batch(&data, decode(setup)?, &tasks, job)))
}

fn run_batch(
    data: &Dataset,
    setup: WorkerSetup,
    tasks: &[PyBackedBytes],
    job: &Job,
) -> Result<Vec<Vec<u8>>> {
    let WorkerSetup {
        stage,
        params,
        symmetry,
        sample,
        map,
        mean_slope,
        hyperparameters,
        grid,
        single_precision,
        reserved_bytes,
    } = setup;
    let form = params.get_dual_form(sample.class_count())?;
    let training = Training { x: data.x, symmetry, params, sample, map, form, mean_slope };
    let (labels, validation) = match &stage {
        WorkerStage::Tuning { labels } => (labels, data.validation.map(|validation| validation.0)),
        WorkerStage::Training { .. } => (&training.sample.labels, None),
    };
    let (points, grid, row_cache) =
        (&training.build_points(validation), grid.view(), &mut KernelRowCache::default());
    with_precision!(single_precision, points => training.with_problem(hyperparameters, points, labels, reserved_bytes, row_cache, job, |problem, low_rank| {
        match &stage {
            WorkerStage::Tuning { .. } => parallel::map(tasks, |task| {
                encode(&decode::<FoldTask<_>>(task)?.run(&training, problem, hyperparameters.c, grid, job)?)
            }),
            WorkerStage::Training { additive } => {
                let paths = tasks.iter().map(|task| decode(task)).collect::<Result<_>>()?;
                let solved = training.solve_paths(problem, low_rank, (hyperparameters.c, additive), grid, paths, job)?;
                solved.into_iter().map(|path| encode(&path)).collect()
            }
        }
    }))
}
