//! The parameters of the classic SVMs. Names and defaults are scikit-learn's.

use serde::{Deserialize, Serialize};

use super::Multiclass;
use crate::data::ClassWeight;
use crate::error::{Result, check_positive, ensure};
use crate::kernel::{GammaRule, Kernel};
use crate::svm::Gamma;
use crate::svm::binary_params::binary_params;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Formulation {
    Svc,
    NuSvc,
    Svr,
    NuSvr,
    OneClassSvm,
}

impl Formulation {
    pub fn is_classifier(self) -> bool {
        matches!(self, Self::Svc | Self::NuSvc)
    }

    pub fn is_regressor(self) -> bool {
        matches!(self, Self::Svr | Self::NuSvr)
    }
}

// A parameter that a formulation lacks keeps its default.
binary_params!(ClassicParams {
    formulation: Formulation,
    nu: f64,
    epsilon: f64,
    probability: bool,
    multiclass: Multiclass,
    class_weight: ClassWeight,
    /// In megabytes.
    cache_size: f64,
    random_state: u64,
});

impl Default for ClassicParams {
    fn default() -> Self {
        Self {
            formulation: Formulation::Svc,
            kernel: Kernel::Rbf,
            c: 1.0,
            nu: 0.5,
            epsilon: 0.1,
            gamma: Gamma::Rule(GammaRule::Scale),
            degree: 3,
            coef0: 0.0,
            probability: false,
            multiclass: Multiclass::OneVsOne,
            scale: false,
            class_weight: ClassWeight::None,
            tol: 1e-3,
            max_iter: None,
            cache_size: 200.0,
            random_state: 0,
        }
    }
}

impl ClassicParams {
    pub(super) fn check(&self) -> Result<()> {
        let Self { nu, epsilon, .. } = *self;
        // ν-regression fixes the sum of its variables at a multiple of C.
        if self.formulation == Formulation::NuSvr {
            check_positive("C", self.c)?;
        }
        self.check_shared()?;
        ensure!(nu > 0.0 && nu <= 1.0, Parameter, "nu must be above 0 and at most 1; got {nu}");
        ensure!(
            epsilon.is_finite() && epsilon >= 0.0,
            Parameter,
            "epsilon must be finite and at least 0; got {epsilon}"
        );
        check_positive("cache_size", self.cache_size).map(drop)
    }
}
