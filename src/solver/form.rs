//! The duals, and the meaning of their variables.
//!
//! | form | variables | gradient | equalities | pattern of `Q` |
//! |---|---|---|---|---|
//! | hinge | `x_i = s_i α_i`, `s_i = ±1` by class | `s_i − f_i` | none, or `Σ x` | 1 |
//! | ν-hinge | the same | `−f_i` | `Σ x` for each sign | 1 |
//! | one-class | `x_i ≥ 0` | `−f_i` | `Σ x` | 1 |
//! | ε-regression | `x_i0 ≤ 0 ≤ x_i1` | `−f_i − s ε`, `s` the sign | `Σ x` | 1 |
//! | ν-regression | the same | `−f_i` | `Σ x` for each sign | 1 |
//! | Weston-Watkins | `a_ic`, `c ≠ y_i` | `1 − (f_iy − f_ic)/2` | none | `(e_y − e_c)·(e_y′ − e_c′)/4` |
//! | Lee-Lin-Wahba | `a_ic`, `c ≠ y_i` | `1/(k−1) + f_ic` | none | `[c = c′] − 1/k` |
//!
//! The scores are `f = mean + K x`, or `mean + K A` with a column per class. Regression has the
//! mean function `−y`, so its scores are residuals. The two variables of a row share that score,
//! so a kernel row is never longer than the row count.

use crate::kernel::CoefficientChange;
use crate::simd::Real;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Form {
    /// Two classes; class 1 is the positive one.
    Hinge {
        exact_bias: bool,
    },
    /// Two classes, with the margin as a variable.
    NuHinge,
    OneClass,
    Regression {
        epsilon: f64,
    },
    /// Regression with ε as a variable.
    NuRegression,
    WestonWatkins {
        classes: usize,
    },
    LeeLinWahba {
        classes: usize,
    },
}

impl Form {
    /// The number of columns of scores.
    pub fn column_count(self) -> usize {
        match self {
            Self::WestonWatkins { classes } | Self::LeeLinWahba { classes } => classes,
            _ => 1,
        }
    }

    /// The number of columns of variables.
    pub(super) fn variable_column_count(self) -> usize {
        if self.is_regression() { 2 } else { self.column_count() }
    }

    pub(super) fn is_regression(self) -> bool {
        matches!(self, Self::Regression { .. } | Self::NuRegression)
    }

    pub(super) fn is_multiclass(self) -> bool {
        matches!(self, Self::WestonWatkins { .. } | Self::LeeLinWahba { .. })
    }

    /// The number of equality constraints. Two of them split the variables by their sign.
    pub(super) fn equality_count(self) -> usize {
        match self {
            Self::NuHinge | Self::NuRegression => 2,
            Self::OneClass | Self::Regression { .. } => 1,
            _ => usize::from(self == Self::Hinge { exact_bias: true }),
        }
    }

    /// The index of the equality of a variable with this value or upper bound: 1 if it is positive
    /// and there are two.
    #[inline(always)]
    pub(super) fn get_group<T: Real>(self, value: T) -> usize {
        usize::from(self.equality_count() == 2 && value > T::zero())
    }

    pub fn has_equality(self) -> bool {
        self.equality_count() > 0
    }

    /// Whether the only equality is `Σ x = 0`. The others need [`super::Solver::set_totals`].
    pub(super) fn has_zero_sum(self) -> bool {
        matches!(self, Self::Hinge { exact_bias: true } | Self::Regression { .. })
    }

    /// The sign, ±1, of the variable in `column` of a row with `label`.
    #[inline(always)]
    pub(super) fn get_sign(self, label: u32, column: usize) -> f64 {
        match self {
            Self::Hinge { .. } | Self::NuHinge => f64::from(label) * 2.0 - 1.0,
            Self::Regression { .. } | Self::NuRegression => column as f64 * 2.0 - 1.0,
            _ => 1.0,
        }
    }

    /// The gradient is `base_i + gradient_offset(c) + slope · score_ic`.
    pub fn slope(self) -> f64 {
        match self {
            Self::WestonWatkins { .. } => 0.5,
            Self::LeeLinWahba { .. } => 1.0,
            _ => -1.0,
        }
    }

    /// The constant in the gradient of every variable of `column`.
    #[inline(always)]
    pub(super) fn gradient_offset(self, column: usize) -> f64 {
        match self {
            Self::Regression { epsilon } => -epsilon * self.get_sign(0, column),
            _ => 0.0,
        }
    }

    /// The pattern's diagonal.
    pub fn curvature(self) -> f64 {
        match self {
            Self::WestonWatkins { .. } => 0.5,
            Self::LeeLinWahba { classes } => 1.0 - 1.0 / classes as f64,
            _ => 1.0,
        }
    }

    /// The objective's coefficient of `|x|`.
    pub fn margin(self) -> f64 {
        match self {
            Self::Hinge { .. } | Self::WestonWatkins { .. } => 1.0,
            Self::LeeLinWahba { classes } => 1.0 / (classes - 1) as f64,
            Self::Regression { epsilon } => -epsilon,
            Self::NuHinge | Self::OneClass | Self::NuRegression => 0.0,
        }
    }

    /// The number of variables whose steps produced `changes`.
    pub(super) fn count_moved_variables<T>(
        self,
        changes: &[CoefficientChange<T>],
        labels: &[u32],
    ) -> usize {
        let is_variable = |change: &&CoefficientChange<T>| {
            self.column_count() == 1 || change.column != labels[change.row as usize]
        };
        changes.iter().filter(is_variable).count()
    }

    /// Appends the score changes of a step of `delta` on a variable. Calls must be grouped by row.
    #[inline(always)]
    pub(super) fn record_change<T: Real>(
        self,
        row: u32,
        column: u32,
        label: u32,
        delta: T,
        changes: &mut Vec<CoefficientChange<T>>,
    ) {
        match self {
            Self::LeeLinWahba { .. } => {
                changes.push(CoefficientChange { row, column, delta: -delta })
            }
            Self::WestonWatkins { .. } => {
                let half = delta * T::of(0.5);
                let label_term =
                    changes.pop_if(|last| last.row == row).map_or(half, |last| last.delta + half);
                changes.push(CoefficientChange { row, column, delta: -half });
                changes.push(CoefficientChange { row, column: label, delta: label_term });
            }
            _ => changes.push(CoefficientChange { row, column: 0, delta }),
        }
    }
}
