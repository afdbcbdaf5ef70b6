//! The constants that set the interval width.
//!
//! The Laplace approximation gives each term's variance. These constants correct it where the fit
//! departs from the assumed Gaussian process. They were chosen for the coverage of 90% intervals on
//! the `CHOOSING` simulations of `benches/simulations.py`; `benches/decisions.py` validates them on
//! the others.

/// Variance factor for pairwise terms, which are coarse and were selected on the same rows.
pub(crate) const PAIR_FACTOR: f64 = 2.0;
/// Variance factor for the SVMs: the hinge loss is less statistically efficient than the
/// likelihood.
pub(crate) const HINGE_FACTOR: f64 = 1.4;
/// The degrees of freedom of the hyperparameters: C, γ and the calibrator's shape.
pub(crate) const TUNING_DEGREES_OF_FREEDOM: f64 = 1.2;
/// The irreducible variance of a logit, from misspecification of the calibrator.
pub(crate) const MIN_VARIANCE: f64 = 0.002;
/// Tiny probabilities are poorly identified, and the calibrator is conservative there. So the outer
/// bound adds the variance `(log odds / TAIL_LOG_ODDS)^TAIL_POWER`.
pub(crate) const TAIL_LOG_ODDS: f64 = 4.3;
pub(crate) const TAIL_POWER: i32 = 8;

/// Variance factor for the landmark features if there is an additive model, whose trends account
/// for much of the same error.
pub(crate) const OVERLAP_FACTOR: f64 = 0.5;
/// Variance factor for the kernel's residual in such a model, if the columns do not interact.
pub(crate) const ADDITIVE_FACTOR: f64 = 0.15;
/// The increase of that factor per effective column, if the columns interact.
pub(crate) const FACTOR_PER_COLUMN: f64 = 0.4;
/// The cap on the effective column count.
pub(crate) const MAX_EFFECTIVE_COLUMNS: f64 = 12.0;
/// The fraction of the logit variance due to interactions at which that increase is halved.
pub(crate) const HALF_SATURATION_FRACTION: f64 = 0.05;

/// The prior Fisher information of the intercept and of the overall slope.
pub(crate) const PRIOR_INFORMATION: [f64; 2] = [0.5, 10.0];
/// Added to a fitted term's energy, to allow for an effect too weak to be detected.
pub(crate) const ENERGY_OFFSET: f64 = 0.1;
/// Above this many variables, the total energy offset is constant, because the fit estimates how
/// many variables have an effect.
pub(crate) const ENERGY_OFFSET_VARIABLES: f64 = 3.0;
/// The cap on the prior variance of a level's logit.
pub(crate) const MAX_LEVEL_VARIANCE: f64 = 4.0;
/// A main effect's variance decays as this power of the frequency, as a cubic spline's does.
pub(crate) const CURVE_DECAY: f64 = 4.0;
/// The decay exponent of a pairwise term, which has more basis functions per frequency.
pub(crate) const PAIR_DECAY: f64 = 2.5;

/// The cap on the dimension of the kernel's residual. Noise columns add dimensions to the kernel,
/// but not to the true function.
pub(crate) const MAX_RESIDUAL_DIMENSION: f64 = 50.0;
/// The efficiency of a low-rank kernel's random directions, relative to the leading eigenvectors.
pub(crate) const RANK_EFFICIENCY: f64 = 0.5;
