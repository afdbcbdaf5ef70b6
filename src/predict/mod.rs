//! The prediction path that all SVM models share.

mod batch;
mod expansion;
mod machines;
mod predictor;
mod runner;
mod transposed;

pub(crate) use batch::ScoreBatch;
pub(crate) use expansion::{
    CoefficientBlock, Expansion, Layout, Scores, Terms, find_support_rows, invert_indices,
};
pub(crate) use machines::{DecisionFunctions, KernelMachines, with_expansion};
pub(crate) use predictor::Predictor;
pub(crate) use runner::BatchRunner;
pub(crate) use transposed::{BATCH_SIZE, Scorer};
