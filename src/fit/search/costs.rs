//! The values of C that are tried at one γ.

/// A line search multiplies or divides C by this.
const COST_STEP: f64 = 3.0;
/// A line search takes at most this many steps in one direction.
pub(super) const MAX_STEPS: usize = 8;

/// Whether `new` is below `old` by more than the fraction `min_gain`.
pub(super) fn improves(new: f64, old: f64, min_gain: f64) -> bool {
    new < old * (1.0 - min_gain)
}

/// A line search stops after `step_count` steps unless it has improved on `objective`.
#[derive(Clone, Copy)]
pub(super) struct Cutoff {
    pub objective: f64,
    pub step_count: usize,
}

impl Cutoff {
    pub const NONE: Self = Self { objective: f64::INFINITY, step_count: MAX_STEPS };
}

/// A sequence of values of C, each of which may depend on the objectives of those before it.
pub(crate) enum CostSequence {
    List(std::vec::IntoIter<f64>),
    LineSearch(LineSearch),
}

impl CostSequence {
    pub fn from_values(values: Vec<f64>) -> Self {
        Self::List(values.into_iter())
    }

    /// The value to score next; none at the end.
    pub fn peek(&self) -> Option<f64> {
        match self {
            Self::List(values) => values.as_slice().first().copied(),
            Self::LineSearch(search) => search.next_cost,
        }
    }

    /// Takes the `objective` of the value that [`Self::peek`] gave, and advances.
    pub fn report(&mut self, objective: f64) {
        match self {
            Self::List(values) => _ = values.next(),
            Self::LineSearch(search) => search.report(objective),
        }
    }
}

/// Steps up from an initial C while the objective falls, or down if the first step up does not pay.
pub(crate) struct LineSearch {
    initial_cost: f64,
    min_gain: f64,
    cutoff: Cutoff,
    next_cost: Option<f64>,
    factor: f64,
    /// The steps that lowered the objective.
    step_count: usize,
    /// None until the initial C is scored.
    best_objective: Option<f64>,
}

impl LineSearch {
    pub(super) fn new(initial_cost: f64, min_gain: f64, cutoff: Cutoff) -> Self {
        let next_cost = Some(initial_cost);
        Self {
            initial_cost,
            min_gain,
            cutoff,
            next_cost,
            factor: COST_STEP,
            step_count: 0,
            best_objective: None,
        }
    }

    fn report(&mut self, objective: f64) {
        let mut origin = self.next_cost;
        if self.best_objective.is_none_or(|best| improves(objective, best, self.min_gain)) {
            self.step_count += usize::from(self.best_objective.replace(objective).is_some());
        } else if self.step_count == 0 && self.factor == COST_STEP {
            (origin, self.factor) = (Some(self.initial_cost), 1.0 / COST_STEP);
        } else {
            origin = None;
        }
        let beats_cutoff = |best| improves(best, self.cutoff.objective, self.min_gain);
        let may_step = self.step_count < MAX_STEPS
            && (self.step_count < self.cutoff.step_count
                || self.best_objective.is_some_and(beats_cutoff));
        self.next_cost = origin.filter(|_| may_step).map(|cost| cost * self.factor);
    }
}
