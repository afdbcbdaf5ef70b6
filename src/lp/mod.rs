//! The published decoder (Duarte Silva 2025): probabilities from votes, by a linear program.
//!
//! Grid row `m` of `M` has weights `π_m` over `k` classes and votes for class `y`. The vote implies
//! the soft constraint `d_mc = π_mc p_c − π_my p_y ≤ 0` for every other class `c`. The decoder
//! minimises
//!
//! `Σ_m Σ_{c≠y} d_mc + (η − 1) max(d_mc, 0)`   subject to   `Σ p = 1`, `p ≥ ε`,
//!
//! so a violated constraint has `η` times the slope of a satisfied one.
//!
//! `highs` passes this program to a general solver. For the specialised solver, `table` sorts the
//! grid once. Then, for each row of votes, `screen` selects the constraints that can be active,
//! `breakpoints` lists them, `start` builds an initial `basis`, and `simplex` improves it by
//! repeated `line_search`.

mod basis;
mod breakpoints;
#[cfg(feature = "highs")]
mod highs;
mod line_search;
mod screen;
mod simplex;
mod start;
mod table;
#[cfg(test)]
mod tests;

use ndarray::{Array2, ArrayView2};
use serde::{Deserialize, Serialize};

use self::simplex::Simplex;
use self::table::BreakpointTable;
use crate::error::{Result, ensure};

/// Above this η, rounding error in the penalty would exceed the linear part of the objective.
const MAX_ETA: f64 = 1e9;
/// The tolerance within which `kε` counts as 1.
const FULL_FLOOR_TOLERANCE: f64 = 1e-12;

/// The solver of the LP decoder's linear program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LpSolver {
    /// A simplex method specialised to this program. Of several optima it returns the most uniform.
    #[default]
    Simplex,
    /// The general solver HiGHS, which is far slower. Needs the Cargo feature `highs`.
    Highs,
}

/// The settings of the LP decoder. Changing them needs no refit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LpOptions {
    /// η, the cost of contradicting a vote: at least 1, and values above 1e9 act as 1e9.
    /// `None` is the number of classes times the number of grid rows.
    pub eta: Option<f64>,
    /// ε, the minimum probability of any class: from 0 to `1/k` for `k` classes. `None` is half the
    /// grid's smallest weight, or half of `1/k` if that is less.
    pub min_probability: Option<f64>,
    /// The solver.
    pub solver: LpSolver,
}

/// The decoder's state that depends only on the grid.
#[derive(Clone, Debug)]
pub(crate) struct LpDecoder {
    /// The grid divided by its largest weight, which leaves the optimum unchanged and prevents
    /// overflow.
    grid: Array2<f64>,
    min_weight: f64,
    table: BreakpointTable,
}

impl LpDecoder {
    /// Checks the `M × k` grid and prepares its tables.
    pub fn new(grid: ArrayView2<f64>) -> Result<Self> {
        check_grid(grid)?;
        let min_weight = grid.fold(f64::INFINITY, |min, &weight| min.min(weight));
        let max_weight = grid.fold(0.0, |max: f64, &weight| max.max(weight));
        let grid = Array2::from_shape_fn(grid.dim(), |index| grid[index] / max_weight);
        let table = BreakpointTable::new(grid.view());
        Ok(Self { grid, min_weight, table })
    }

    /// Checks the options and returns a decoder for one thread to use on many rows.
    pub fn new_row_decoder(&self, options: &LpOptions) -> Result<RowDecoder<'_>> {
        let program = self.build_program(options)?;
        let method = match options.solver {
            LpSolver::Simplex => Method::Simplex(Box::new(Simplex::new(&program, &self.table))),
            #[cfg(feature = "highs")]
            LpSolver::Highs => Method::Highs,
            #[cfg(not(feature = "highs"))]
            LpSolver::Highs => {
                return Err(crate::error::Error::Parameter(
                    "this build has no HiGHS; enable the Cargo feature `highs`, or choose the \
                     simplex solver"
                        .into(),
                ));
            }
        };
        Ok(RowDecoder { program, method })
    }

    fn build_program(&self, options: &LpOptions) -> Result<LinearProgram<'_>> {
        let class_count = self.grid.ncols() as f64;
        let eta = options.eta.unwrap_or(self.grid.len() as f64);
        ensure!(
            eta.is_finite() && eta >= 1.0,
            Parameter,
            "eta is {eta}; choose a finite value of at least 1"
        );
        // Only a grid whose rows sum to more than one can have a smallest weight above 1/k.
        let floor = options.min_probability.unwrap_or(self.min_weight.min(1.0 / class_count) / 2.0);
        ensure!(
            floor >= 0.0 && class_count * floor <= 1.0 + FULL_FLOOR_TOLERANCE,
            Parameter,
            "min_probability is {floor}; with {class_count} classes choose a value from 0 to \
             1/{class_count}"
        );
        Ok(LinearProgram { grid: self.grid.view(), eta: eta.min(MAX_ETA), floor })
    }
}

fn check_grid(grid: ArrayView2<f64>) -> Result<()> {
    let (row_count, class_count) = grid.dim();
    ensure!(
        row_count >= 1 && class_count >= 2,
        Parameter,
        "the grid has shape ({row_count}, {class_count}); give at least one row, with a weight for \
         each of at least two classes"
    );
    ensure!(
        u32::try_from(row_count + class_count).is_ok(),
        Parameter,
        "the grid has {row_count} rows; use fewer than 4 billion"
    );
    for (row, weights) in grid.outer_iter().enumerate() {
        for weight in weights {
            ensure!(
                weight.is_finite() && *weight >= 0.0,
                Parameter,
                "grid row {row} has the weight {weight}; use finite weights of at least 0"
            );
        }
        ensure!(
            weights.iter().any(|&weight| weight > 0.0),
            Parameter,
            "grid row {row} is all zeros; remove it, or give a class a weight above 0"
        );
    }
    Ok(())
}

/// The linear program, without the votes.
#[derive(Clone, Copy)]
struct LinearProgram<'a> {
    grid: ArrayView2<'a, f64>,
    eta: f64,
    /// ε.
    floor: f64,
}

enum Method<'a> {
    Simplex(Box<Simplex<'a>>),
    #[cfg(feature = "highs")]
    Highs,
}

/// Decodes rows sequentially, reusing its scratch memory. Results do not depend on earlier rows.
pub(crate) struct RowDecoder<'a> {
    program: LinearProgram<'a>,
    method: Method<'a>,
}

impl RowDecoder<'_> {
    /// Turns one vote for each grid row into one probability for each class.
    pub fn decode(&mut self, votes: &[u32], probabilities: &mut [f64]) -> Result<()> {
        let (row_count, class_count) = self.program.grid.dim();
        ensure!(
            votes.len() == row_count,
            Data,
            "there are {} votes for {row_count} grid rows; give one vote for each grid row",
            votes.len()
        );
        let max_vote = votes.iter().fold(0, |max, &vote| max.max(vote));
        ensure!(
            (max_vote as usize) < class_count,
            Data,
            "a vote is {max_vote}; with {class_count} classes use class indices from 0 to {}",
            class_count - 1
        );
        ensure!(
            probabilities.len() == class_count,
            Data,
            "the output must have length {class_count}, one entry per class; got {}",
            probabilities.len()
        );

        let floor = self.program.floor;
        let free_mass = 1.0 - class_count as f64 * floor;
        if free_mass <= FULL_FLOOR_TOLERANCE {
            probabilities.fill(1.0 / class_count as f64);
            return Ok(());
        }
        match &mut self.method {
            Method::Simplex(simplex) => simplex.solve(votes, probabilities)?,
            #[cfg(feature = "highs")]
            Method::Highs => highs::solve(&self.program, votes, probabilities)?,
        }
        // Either solver meets the bounds only to within its tolerance.
        for probability in probabilities {
            *probability = probability.clamp(floor, 1.0);
        }
        Ok(())
    }
}
