//! The fit of a grid of SVMs and of the components beside it.
//!
//! A [`FitPlan`](plan::FitPlan) says which stages run and on how many rows, and [`pipeline`] runs
//! them. The other modules are its stages and their parts.

mod candidates;
mod dependence;
mod fold_task;
mod network;
mod objective;
mod out_of_fold;
mod params;
mod pipeline;
mod plan;
mod preparation;
mod pruning;
mod rank;
mod search;
mod subset;
mod tuning;

#[cfg(feature = "python")]
pub(crate) use fold_task::FoldTask;
pub(crate) use objective::{CalibratedLogLoss, ErrorRate, LpLogLoss, Objective};
pub(crate) use params::{FitTask, FixedParams, Target, TuningParams};
pub(crate) use pipeline::{FittedComponents, fit_components};
pub(crate) use preparation::{PreparedRows, Validation};
pub use search::{PowerSearch, Search};
