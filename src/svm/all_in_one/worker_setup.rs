//! What a worker process needs, besides the data, to reconstruct a problem.

use ndarray::{Array2, ArrayView2};
use serde::{Deserialize, Serialize};

use super::Training;
use crate::data::Sample;
use crate::features::FeatureMap;
use crate::kernel::Symmetry;
use crate::svm::{AllInOneParams, Hyperparameters};

/// The kind of the tasks in a batch.
#[derive(Serialize, Deserialize)]
pub(crate) enum WorkerStage {
    /// Paths of the grid on folds. The labels include those of the validation rows.
    Tuning { labels: Vec<u32> },
    /// Paths of the grid on all rows.
    Training { additive: Vec<f32> },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct WorkerSetup {
    pub stage: WorkerStage,
    pub params: AllInOneParams,
    pub symmetry: Symmetry,
    pub sample: Sample,
    pub map: std::sync::Arc<FeatureMap>,
    pub mean_slope: f64,
    pub hyperparameters: Hyperparameters,
    pub grid: Array2<f64>,
    /// Whether the tasks are solved in `f32`.
    pub single_precision: bool,
    /// The bytes of the memory limit that the kernel cache must not use.
    pub reserved_bytes: usize,
}

impl WorkerSetup {
    /// For tasks that are solved in the precision `T`.
    pub fn new<T>(
        stage: WorkerStage,
        training: &Training,
        hyperparameters: Hyperparameters,
        grid: ArrayView2<f64>,
        reserved_bytes: usize,
    ) -> Self {
        let Training { params, symmetry, sample, map, mean_slope, .. } = training.clone();
        let single_precision = size_of::<T>() == size_of::<f32>();
        Self {
            stage,
            params,
            symmetry,
            sample,
            map,
            mean_slope,
            hyperparameters,
            grid: grid.to_owned(),
            single_precision,
            reserved_bytes,
        }
    }
}
