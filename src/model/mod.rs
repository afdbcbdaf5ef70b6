//! The fitted Probabilistic Vector Machine, its decoders, and the decisions made from it.

mod decisions;
mod decoder;
mod grid;
mod marginalisation;
mod mixture;
mod monitoring;
mod monotonic;
mod priors;
mod pvm;
mod routing;
mod smoothing;
mod words;

pub(crate) use decisions::TrainingProfile;
pub(crate) use decoder::FittedDecoder;
pub use decoder::{Decoder, probabilities_from_votes};
pub use grid::Grid;
pub(crate) use marginalisation::ColumnDraws;
pub(crate) use monotonic::{check_monotonic, resolve_monotonic_signs};
pub use pvm::Pvm;
pub(crate) use routing::{Gate, Route};
pub use smoothing::{ByColumn, RouteParams, Smoothing};
pub use words::WordContribution;
