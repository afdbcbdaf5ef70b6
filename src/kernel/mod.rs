//! Kernel functions, rules for γ, and the kernel matrix that the solvers read.

mod basis;
mod cache;
mod function;
mod gamma;
mod gram;
mod low_rank;
mod matrix;
mod points;
mod precomputed;
mod spec;
pub(crate) mod terms;
#[cfg(test)]
mod tests;

pub(crate) use basis::{Basis, InvertedIndex};
pub(crate) use cache::Arena;
pub use function::Kernel;
pub(crate) use function::{KernelFunction, L1Term};
pub use gamma::GammaRule;
pub(crate) use gram::{CoefficientChange, Gram, SubKernel};
pub(crate) use low_rank::LowRank;
pub use matrix::{estimate_gamma, kernel_matrix};
pub(crate) use points::Points;
pub(crate) use precomputed::{PrecomputedRows, Symmetry};
pub(crate) use spec::{KernelParams, KernelSpec};
pub(crate) use terms::{WIDTH_COUNT, WIDTH_RATIO, compute_l1_distance, expand_widths};
