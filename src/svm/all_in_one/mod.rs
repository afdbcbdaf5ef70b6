//! All-in-one multiclass SVMs, singly and as grids that differ in their class weights.

mod fit;
mod grid;
mod grid_training;
mod multiclass;
mod row_cache;
mod training;
mod worker_setup;

pub(crate) use fit::count_by_class;
pub use fit::{Fit, Trial};
pub(crate) use grid::{GridPlan, MAX_GRID_ROWS, check_grid};
pub(crate) use grid_training::TrainedGrid;
pub use multiclass::{MulticlassSvm, SvmGrid};
pub(crate) use row_cache::KernelRowCache;
pub(crate) use training::Training;
pub(crate) use worker_setup::{WorkerSetup, WorkerStage};
