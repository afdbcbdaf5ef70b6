//! The SVM duals, solved by decomposition.
//!
//! Each is `max vᵀx − ½ xᵀQx` over a box, where `Q` is the kernel times a pattern that depends only
//! on the classes. The state holds `x` and the scores, from which every gradient `g = v − Qx`
//! follows. A round scans all gradients, selects a small working set, optimises it on a dense block
//! of `Q` that fits in the CPU cache, and applies the net changes to the scores. Variables that are
//! optimal at a bound are never selected, so no separate shrinking is needed. Where a block costs
//! more than it saves, `relaxation` or `sweep` runs the round instead.

mod block;
mod descent;
mod form;
mod newton;
mod primal;
mod problem;
mod relaxation;
mod selection;
mod solve;
mod start;
mod sweep;
#[cfg(test)]
mod tests;
mod totals;
mod violation;

pub(crate) use form::Form;
pub(crate) use problem::{Dual, Problem, State};
pub use solve::{Report, Status};
pub(crate) use solve::{Solver, Stopping};
