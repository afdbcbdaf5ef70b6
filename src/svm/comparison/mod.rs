//! The comparison SVM of Hocking et al. (arXiv 1401.8008): learning to rank from pairs with ties.
//!
//! An unequal pair, worse item first, is a positive example; a tie, in both orders, is two negative
//! ones. A binary SVM on `φ(x′) − φ(x)` gives `b + g(x′) − g(x)`, and `rank = −g/b` if `b < 0`.
//!
//! Let U and T be the total weights of the unequal and the tied pairs. Wherever `b ≥ 0`, the loss
//! increases with b at a rate of at least `T − U`, so `T > U` ensures `b < 0`. Near `b = −1` both
//! orders of a tie contribute, and `T > U/2` is usually enough.

mod examples;
mod model;
mod pairs;
mod training;

pub use model::ComparisonSvm;
pub use pairs::Comparisons;
pub(crate) use training::ComparisonParams;
