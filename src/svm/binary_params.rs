//! The parameters and their validation that the classic SVMs and the comparison SVM share.

/// Declares a parameter struct with the shared fields, followed by the given ones.
///
/// The struct is flat because serde cannot name an invalid field of a flattened struct.
macro_rules! binary_params {
    ($name:ident { $($(#[$doc:meta])* $field:ident: $kind:ty,)* }) => {
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub(crate) struct $name {
            pub kernel: $crate::kernel::Kernel,
            #[serde(rename = "C")]
            pub c: f64,
            pub gamma: $crate::svm::Gamma,
            pub degree: u32,
            pub coef0: f64,
            pub scale: bool,
            pub tol: f64,
            pub max_iter: Option<u64>,
            $($(#[$doc])* pub $field: $kind,)*
        }

        impl $name {
            pub(super) fn check_shared(&self) -> $crate::Result<()> {
                $crate::svm::binary::check_cost(self.c)?;
                $crate::error::check_positive("tol", self.tol).map(drop)
            }

            /// Builds the kernel; a gamma rule is applied to the weighted `rows` of `x`.
            pub(super) fn build_kernel(
                &self,
                x: $crate::Features,
                scaler: &$crate::features::Scaler,
                rows: &[usize],
                weights: &[f64],
            ) -> $crate::Result<$crate::kernel::KernelFunction> {
                let estimate = |rule: $crate::GammaRule| {
                    rule.compute_gamma(x, scaler, rows, weights, self.scale)
                };
                let gamma = self.gamma.resolve_fixed(self.kernel, estimate)?;
                $crate::kernel::KernelFunction::new(self.kernel, gamma, self.degree, self.coef0)
            }

            pub(super) fn stopping(&self) -> $crate::solver::Stopping {
                $crate::solver::Stopping { tol: self.tol, max_iter: self.max_iter }
            }
        }
    };
}
pub(super) use binary_params;
