//! Builders: check the parameters, tune, train.

mod accessors;
mod classic;
mod multiclass;
mod pvm;
mod routes;

pub use classic::{
    ComparisonSvmBuilder, NuSvcBuilder, NuSvrBuilder, OneClassSvmBuilder, SvcBuilder, SvrBuilder,
};
pub use multiclass::MulticlassSvmBuilder;
pub use pvm::PvmBuilder;

/// Setters of the form `name(argument: Type) => field = value`.
macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident($argument:ident: $type:ty) => $($field:ident).+ = $value:expr;)*) => {$(
        $(#[$doc])*
        #[must_use]
        pub fn $name(mut self, $argument: $type) -> Self {
            self.$($field).+ = $value;
            self
        }
    )*};
}
use setters;

/// The setters that the all-in-one machines have.
macro_rules! machine_setters {
    () => {
        $crate::estimators::setters! {
            /// The kernel; RBF by default.
            kernel(kernel: $crate::Kernel) => machine.kernel = kernel;
            /// The cost C: a number, or [`Cost::Tune`](crate::Cost::Tune).
            c(c: impl Into<$crate::Cost>) => machine.c = c.into();
            /// The penalty `1 / (2 n C)`, in place of C.
            lam(lam: f64) => machine.lam = Some(lam);
            /// The kernel's width: a number, a rule, or [`Gamma::Tune`](crate::Gamma::Tune).
            gamma(gamma: impl Into<$crate::Gamma>) => machine.gamma = gamma.into();
            /// The degree of the polynomial kernel; 3 by default.
            degree(degree: u32) => machine.degree = degree;
            /// The constant of the polynomial and sigmoid kernels; 0 by default.
            coef0(coef0: f64) => machine.coef0 = coef0;
            /// The multiclass loss.
            loss(loss: $crate::Loss) => machine.loss = loss;
            /// The intercept.
            bias(bias: $crate::Bias) => machine.bias = bias;
            /// Whether columns are standardised; true by default.
            scale(scale: bool) => machine.scale = scale;
            /// A factor on each class's rows.
            class_weight(weights: $crate::ClassWeight) => machine.class_weight = weights;
            /// Where the solver starts.
            start(start: $crate::Start) => machine.start = start;
            /// The bound on the projected dual gradient.
            tol(tol: f64) => machine.tol = Some(tol);
            /// The most steps of one solve.
            max_iter(steps: u64) => machine.max_iter = Some(steps);
            /// The rank of the kernel.
            components(components: $crate::Components) => machine.n_components = components;
            /// The seed of folds, grids and samples; 0 by default.
            seed(seed: u64) => machine.random_state = seed;
            /// How rows are held out for tuning.
            cv(cv: impl Into<$crate::CrossValidation>) => tuning.cv = cv.into();
            /// The candidates of tuning.
            search(search: $crate::Search) => tuning.search = search;
        }
    };
}
use machine_setters;
