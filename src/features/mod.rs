//! Maps an encoded row to the point that a kernel evaluates, and derives the variables of its
//! columns.

mod coordinate;
mod encoder;
mod map;
mod scaler;
mod screening;
#[cfg(test)]
mod tests;
mod variable;

pub(crate) use coordinate::L1Coordinate;
pub(crate) use encoder::{ColumnEncoding, Encoder, with_encoded};
pub(crate) use map::{FeatureMap, FeatureTransform};
pub use scaler::ColumnShape;
pub(crate) use scaler::{Moments, Scaler, SparseCentring};
pub(crate) use screening::ColumnLimits;
pub use variable::Part;
pub(crate) use variable::{KnotPosition, Marginal, Nodes, Variable};
#[cfg(feature = "python")]
pub(crate) use {
    encoder::MIN_IMPUTED_LEVEL_PROPORTION,
    variable::{DAY, WEEK, YEAR},
};
