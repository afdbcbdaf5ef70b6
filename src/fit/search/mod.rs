//! Search strategies for C and γ. All take one γ at a time, so that its kernel serves every C.

mod costs;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

pub(super) use self::costs::CostSequence;
use self::costs::{Cutoff, LineSearch, MAX_STEPS, improves};
use crate::error::{Result, check_positive, ensure};

const MAX_CANDIDATES: usize = 1000;
/// The line search multiplies or divides γ by this.
const GAMMA_STEP: f64 = 2.0;
/// A new γ may need another C, so it gets this many steps in C to beat the incumbent.
const COST_STEPS_PER_GAMMA: usize = 2;
/// A coarse-to-fine search moves its first grid at most this often while the best point is on an edge.
const MAX_GRID_SHIFTS: usize = 3;

/// A coarse-to-fine search over powers of a base, around the values that the data suggest.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PowerSearch {
    /// The ratio of adjacent candidates in the first loop; 4 by default.
    pub base: f64,
    /// The number of candidates for each parameter in a loop; 5 by default.
    pub points: usize,
    /// The number of loops; 2 by default. Each spans the neighbours of the last one's best point.
    pub loops: usize,
}

impl Default for PowerSearch {
    fn default() -> Self {
        Self { base: 4.0, points: 5, loops: 2 }
    }
}

/// The candidates for C and γ.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Search {
    /// A line search from estimated values. For a PVM with an RBF kernel, the kernel is learnt too.
    #[default]
    Auto,
    /// Every pair of the given values. A parameter without any gets a line search.
    Candidates {
        /// Values of C.
        #[serde(default, rename = "C")]
        c: Vec<f64>,
        /// Values of lam, which are converted to further values of C.
        #[serde(default)]
        lam: Vec<f64>,
        /// Values of γ.
        #[serde(default)]
        gamma: Vec<f64>,
    },
    /// Powers of a base.
    Powers(PowerSearch),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct BestPoint {
    pub objective: f64,
    pub c: f64,
    pub gamma: f64,
}

/// The function of C and γ that a search minimises.
pub(super) trait ObjectiveFunction {
    /// Scores all of `costs` at `gamma`.
    fn evaluate(&mut self, gamma: f64, costs: CostSequence) -> Result<()>;

    fn best(&self) -> BestPoint;
}

#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub initial: f64,
    pub is_tuned: bool,
}

pub(super) struct SearchSpace {
    pub c: Axis,
    pub gamma: Axis,
    /// The sum of the sample weights, which converts lam to C.
    pub total_weight: f64,
    /// A line search continues while a step lowers the objective by this fraction.
    pub min_gain: f64,
}

impl Search {
    pub(crate) fn has_costs(&self) -> bool {
        matches!(self, Self::Candidates { c, lam, .. } if !(c.is_empty() && lam.is_empty()))
    }

    pub(crate) fn has_gammas(&self) -> bool {
        matches!(self, Self::Candidates { gamma, .. } if !gamma.is_empty())
    }

    pub(super) fn has_gamma_line_search(&self) -> bool {
        !self.has_gammas() && !matches!(self, Self::Powers(_))
    }

    /// The given values of C, in ascending order.
    fn list_costs(&self, space: &SearchSpace) -> Vec<f64> {
        let Self::Candidates { c, lam, .. } = self else { return Vec::new() };
        let from_lam = lam.iter().map(|lam| 1.0 / (2.0 * space.total_weight * lam));
        let mut costs: Vec<f64> = c.iter().copied().chain(from_lam).collect();
        costs.sort_by(f64::total_cmp);
        costs
    }

    pub(crate) fn check(&self) -> Result<()> {
        match self {
            Self::Auto => {}
            Self::Candidates { c, lam, gamma } => {
                for (name, values) in [("C", c), ("lam", lam), ("gamma", gamma)] {
                    ensure!(
                        values.len() <= MAX_CANDIDATES,
                        Parameter,
                        "search takes at most {MAX_CANDIDATES} values of {name}; got {}",
                        values.len()
                    );
                    for &value in values {
                        check_positive(&format!("a candidate for {name} in search"), value)?;
                    }
                }
            }
            Self::Powers(PowerSearch { base, points, loops }) => {
                ensure!(
                    *base > 1.0 && *base <= 100.0,
                    Parameter,
                    "search's base must be above 1 and at most 100; got {base}"
                );
                ensure!(
                    (2..=41).contains(points),
                    Parameter,
                    "search's points must be 2 to 41; got {points}"
                );
                ensure!(
                    (1..=20).contains(loops),
                    Parameter,
                    "search's loops must be 1 to 20; got {loops}"
                );
            }
        }
        Ok(())
    }

    /// Scores one of several kernels at its initial point, and searches C only if it is the best.
    pub(super) fn screen_kernel(
        &self,
        space: &SearchSpace,
        function: &mut dyn ObjectiveFunction,
    ) -> Result<()> {
        let cutoff = Cutoff { objective: function.best().objective, step_count: 0 };
        let costs = space.make_costs(&self.list_costs(space), space.c.initial, cutoff);
        function.evaluate(space.gamma.initial, costs)
    }

    pub(super) fn minimise(
        &self,
        space: &SearchSpace,
        function: &mut dyn ObjectiveFunction,
    ) -> Result<()> {
        match self {
            Self::Auto => space.search(&[], &[], function),
            Self::Candidates { gamma, .. } => {
                let gammas = if space.gamma.is_tuned { gamma.as_slice() } else { &[] };
                space.search(&self.list_costs(space), gammas, function)
            }
            Self::Powers(powers) => powers.minimise(space, function),
        }
    }
}

impl SearchSpace {
    /// The given `costs` or, without any, a line search from `initial_cost`.
    fn make_costs(&self, costs: &[f64], initial_cost: f64, cutoff: Cutoff) -> CostSequence {
        match costs {
            [] if self.c.is_tuned => {
                CostSequence::LineSearch(LineSearch::new(initial_cost, self.min_gain, cutoff))
            }
            [] => CostSequence::from_values(vec![initial_cost]),
            _ => CostSequence::from_values(costs.to_vec()),
        }
    }

    /// Scores the given values. A parameter without any gets a line search.
    fn search(
        &self,
        costs: &[f64],
        gammas: &[f64],
        function: &mut dyn ObjectiveFunction,
    ) -> Result<()> {
        let make_initial_costs = || self.make_costs(costs, self.c.initial, Cutoff::NONE);
        if !gammas.is_empty() {
            return gammas
                .iter()
                .try_for_each(|&gamma| function.evaluate(gamma, make_initial_costs()));
        }
        function.evaluate(self.gamma.initial, make_initial_costs())?;
        for factor in [1.0 / GAMMA_STEP, GAMMA_STEP].into_iter().filter(|_| self.gamma.is_tuned) {
            for _ in 0..MAX_STEPS {
                let BestPoint { objective, c, gamma } = function.best();
                let cutoff = Cutoff { objective, step_count: COST_STEPS_PER_GAMMA };
                function.evaluate(gamma * factor, self.make_costs(costs, c, cutoff))?;
                if !improves(function.best().objective, objective, self.min_gain) {
                    break;
                }
            }
            if function.best().gamma != self.gamma.initial {
                break;
            }
        }
        Ok(())
    }
}

impl PowerSearch {
    fn minimise(&self, space: &SearchSpace, function: &mut dyn ObjectiveFunction) -> Result<()> {
        let (mut c, mut gamma, mut ratio) = (space.c.initial, space.gamma.initial, self.base);
        let half_span = (self.points - 1) as f64 / 2.0;
        let (mut shift_count, mut loop_count) = (0, 0);
        while loop_count < self.loops {
            let list_values = |axis: Axis, middle: f64| match axis.is_tuned {
                true => (0..self.points)
                    .map(|point| middle * ratio.powf(point as f64 - half_span))
                    .collect(),
                false => vec![middle],
            };
            let (costs, gammas) = (list_values(space.c, c), list_values(space.gamma, gamma));
            space.search(&costs, &gammas, function)?;
            BestPoint { c, gamma, .. } = function.best();
            let is_edge = |values: &[f64], best: f64| {
                values.len() > 2 && (best == values[0] || best == values[values.len() - 1])
            };
            let is_on_edge = is_edge(&costs, c) || is_edge(&gammas, gamma);
            if loop_count == 0 && shift_count < MAX_GRID_SHIFTS && is_on_edge {
                shift_count += 1;
            } else {
                (ratio, loop_count) = (ratio.powf(1.0 / (half_span + 1.0)), loop_count + 1);
            }
        }
        Ok(())
    }
}
