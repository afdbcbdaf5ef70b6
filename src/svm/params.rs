//! The parameters of the all-in-one SVMs.

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use crate::data::ClassWeight;
use crate::error::{Error, Result, check_positive, ensure};
use crate::kernel::{GammaRule, Kernel};
use crate::solver::Form;
use crate::terms::{COMPONENTS, EXACT_BIAS, KERNEL_BIAS};

/// The cost C of a margin violation. A number converts into it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", expecting = "expected a number or \"tune\"")]
#[non_exhaustive]
pub enum Cost {
    /// Selected by cross-validation.
    Tune,
    /// A fixed value.
    #[serde(untagged)]
    Value(f64),
}

impl From<f64> for Cost {
    fn from(value: f64) -> Self {
        Self::Value(value)
    }
}

/// The kernel coefficient γ; a larger γ is a narrower RBF kernel. A number or a [`GammaRule`]
/// converts into it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(
    rename_all = "snake_case",
    expecting = "expected a number, \"tune\", \"median\", \"quantile_mean\", \"quantile_harmonic\", \"scale\" or \"auto\""
)]
#[non_exhaustive]
pub enum Gamma {
    /// Selected by cross-validation.
    Tune,
    /// Estimated from the training rows by a rule.
    #[serde(untagged)]
    Rule(GammaRule),
    /// A fixed value.
    #[serde(untagged)]
    Value(f64),
}

impl From<f64> for Gamma {
    fn from(value: f64) -> Self {
        Self::Value(value)
    }
}

impl From<GammaRule> for Gamma {
    fn from(rule: GammaRule) -> Self {
        Self::Rule(rule)
    }
}

impl Gamma {
    /// γ for an estimator without a hyperparameter search. `estimate` applies a rule to its rows.
    pub(super) fn resolve_fixed(
        self,
        kernel: Kernel,
        estimate: impl FnOnce(GammaRule) -> Result<f64>,
    ) -> Result<f64> {
        match self {
            Self::Tune => Err(Error::Parameter(
                "gamma is \"tune\", but this model does not tune; pass a number or a rule".into(),
            )),
            Self::Rule(rule) if kernel.has_gamma() => estimate(rule),
            Self::Rule(_) => Ok(1.0),
            Self::Value(gamma) => Ok(gamma),
        }
    }
}

/// The multiclass loss. With two classes both are the hinge loss.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Loss {
    /// Weston and Watkins: sparse, fast, and usually the more accurate.
    #[default]
    #[serde(rename = "ww")]
    WestonWatkins,
    /// Lee, Lin and Wahba: Fisher consistent.
    #[serde(rename = "llw")]
    LeeLinWahba,
}

/// The intercept of the decision functions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Bias {
    /// The default, which is [`Bias::Kernel`].
    #[default]
    Auto,
    /// No intercept.
    None,
    /// A tenth of the kernel's mean diagonal is added to it.
    Kernel,
    /// The unpenalised intercept of the classic SVM; two classes only.
    Exact,
}

/// The rank of the kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(
    rename_all = "snake_case",
    expecting = "expected a positive integer, \"auto\", \"grow\" or None"
)]
#[non_exhaustive]
pub enum Components {
    /// Exact for a moderate row count; above it, the rank at which the validation loss plateaus.
    #[default]
    Auto,
    /// The rank at which the validation loss plateaus, at any row count.
    Grow,
    /// The exact kernel.
    Exact,
    /// An approximation of at most this rank.
    #[serde(untagged)]
    Rank(usize),
}

/// The solver's initialisation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(
    rename_all = "snake_case",
    expecting = "expected \"lower\", \"upper\", \"best\" or an array shaped like dual_coef_"
)]
#[non_exhaustive]
pub enum Start {
    /// All dual variables at 0.
    #[default]
    Lower,
    /// All at their upper bounds.
    Upper,
    /// Whichever of `Lower` and `Upper` has the higher dual objective.
    Best,
    /// Coefficients `A`, training rows by classes, clipped to the bounds.
    #[serde(untagged)]
    Given(Array2<f64>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AllInOneParams {
    pub kernel: Kernel,
    #[serde(rename = "C")]
    pub c: Cost,
    pub lam: Option<f64>,
    pub gamma: Gamma,
    pub degree: u32,
    pub coef0: f64,
    pub loss: Loss,
    pub bias: Bias,
    pub scale: bool,
    pub class_weight: ClassWeight,
    pub start: Start,
    /// `None` is 1e-3, unless the estimator sets another default.
    pub tol: Option<f64>,
    pub max_iter: Option<u64>,
    pub n_components: Components,
    pub random_state: u64,
}

impl Default for AllInOneParams {
    fn default() -> Self {
        Self {
            kernel: Kernel::Rbf,
            c: Cost::Value(1.0),
            lam: None,
            gamma: Gamma::Rule(GammaRule::Median),
            degree: 3,
            coef0: 0.0,
            loss: Loss::WestonWatkins,
            bias: Bias::Auto,
            scale: true,
            class_weight: ClassWeight::None,
            start: Start::Lower,
            tol: None,
            max_iter: None,
            n_components: Components::Auto,
            random_state: 0,
        }
    }
}

impl AllInOneParams {
    /// `lam` is allowed only while C has the estimator's default value, `default_c`.
    pub fn check(&self, default_c: Cost) -> Result<()> {
        if let Some(lam) = self.lam {
            ensure!(
                self.c == default_c,
                Parameter,
                "both C and lam are given (lam is {lam}), and lam = 1/(2 n C); pass only one"
            );
        }
        if let Cost::Value(c) = self.c {
            check_positive("C", c)?;
        }
        if let Gamma::Value(gamma) = self.gamma {
            check_positive("gamma", gamma)?;
        }
        self.lam.map(|lam| check_positive("lam", lam)).transpose()?;
        check_positive("tol", self.tol())?;
        ensure!(self.degree > 0, Parameter, "degree is 0; choose 1 or more");
        ensure!(self.max_iter != Some(0), Parameter, "max_iter is 0; choose 1 or more, or none");
        ensure!(
            self.n_components != Components::Rank(0),
            Parameter,
            "{COMPONENTS} is 0; choose 1 or more"
        );
        Ok(())
    }

    pub fn tol(&self) -> f64 {
        self.tol.unwrap_or(1e-3)
    }

    /// C, or `None` if the search selects it.
    pub fn fixed_cost(&self, total_weight: f64) -> Option<f64> {
        match (self.lam, self.c) {
            (Some(lam), _) => Some(1.0 / (2.0 * total_weight * lam)),
            (None, Cost::Value(c)) => Some(c),
            (None, Cost::Tune) => None,
        }
    }

    pub fn get_dual_form(&self, class_count: usize) -> Result<Form> {
        let exact_bias = self.bias == Bias::Exact;
        ensure!(
            !exact_bias || class_count == 2,
            Parameter,
            "{EXACT_BIAS} needs two classes, and y has {class_count}; use {KERNEL_BIAS}"
        );
        Ok(match self.loss {
            _ if class_count == 2 => Form::Hinge { exact_bias },
            Loss::WestonWatkins => Form::WestonWatkins { classes: class_count },
            Loss::LeeLinWahba => Form::LeeLinWahba { classes: class_count },
        })
    }
}
