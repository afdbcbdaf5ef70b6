//! Support vector machines: all-in-one multiclass, classic (LIBSVM's formulations) and comparison.

mod all_in_one;
mod binary;
mod binary_params;
mod classic;
mod comparison;
mod hyperparameters;
mod params;
mod preparation;
#[cfg(feature = "highs")]
mod separation;

pub(crate) use all_in_one::count_by_class;
pub use all_in_one::{Fit, MulticlassSvm, SvmGrid, Trial};
pub(crate) use all_in_one::{
    GridPlan, KernelRowCache, MAX_GRID_ROWS, TrainedGrid, Training, WorkerSetup, WorkerStage,
    check_grid,
};
#[cfg(feature = "python")]
pub(crate) use classic::MIN_PLATT_PROBABILITY;
pub(crate) use classic::{ClassicParams, ClassicSvm, Formulation, Scheme, Sigmoid};
pub use classic::{
    Multiclass, NuSvc, NuSvr, OneClassSvm, RegressionDataset, Svc, Svr, UnlabelledDataset,
};
pub(crate) use comparison::ComparisonParams;
pub use comparison::{ComparisonSvm, Comparisons};
pub(crate) use hyperparameters::{Hyperparameters, with_precision};
pub(crate) use params::AllInOneParams;
pub use params::{Bias, Components, Cost, Gamma, Loss, Start};
