//! The builders of the classic SVMs and of the comparison SVM.

use super::setters;
use crate::data::{ClassWeight, Dataset};
use crate::error::Result;
use crate::kernel::Kernel;
use crate::svm::{
    ClassicParams, ComparisonParams, ComparisonSvm, Comparisons, Formulation, Gamma, Multiclass,
    NuSvc, NuSvr, OneClassSvm, RegressionDataset, Svc, Svr, UnlabelledDataset,
};

/// The setters that every builder in this module has.
macro_rules! shared_setters {
    () => {
        setters! {
            /// The kernel.
            kernel(kernel: Kernel) => params.kernel = kernel;
            /// The kernel coefficient γ: a number or a [`GammaRule`](crate::GammaRule).
            gamma(gamma: impl Into<Gamma>) => params.gamma = gamma.into();
            /// The polynomial kernel's degree; 3 by default.
            degree(degree: u32) => params.degree = degree;
            /// The offset in the polynomial and sigmoid kernels; 0 by default.
            coef0(coef0: f64) => params.coef0 = coef0;
            /// Whether columns are standardised.
            scale(scale: bool) => params.scale = scale;
            /// The tolerance on the KKT violation of a pair of variables; 0.001 by default.
            tol(tol: f64) => params.tol = tol;
            /// The maximum number of steps of one solve; by default it runs until it converges or
            /// stalls.
            max_iter(steps: u64) => params.max_iter = Some(steps);
        }
    };
}

/// The setter of C for a classifier.
macro_rules! margin_cost_setter {
    () => {
        setters! {
            /// The cost of a margin violation; 1 by default. Infinity is the hard margin.
            c(c: f64) => params.c = c;
        }
    };
}

macro_rules! nu_setter {
    () => {
        setters! {
            /// An upper bound on the fraction of rows with a positive loss, and a lower bound on
            /// that of support vectors. It is above 0 and at most 1; 0.5 by default.
            nu(nu: f64) => params.nu = nu;
        }
    };
}

macro_rules! classifier_methods {
    ($model:ident) => {
        setters! {
            /// Whether to fit the Platt scaling that `predict_proba` needs.
            probability(probability: bool) => params.probability = probability;
            /// The decomposition of more than two classes; one-vs-one by default.
            multiclass(multiclass: Multiclass) => params.multiclass = multiclass;
            /// A multiplier of the sample weights of each class.
            class_weight(weights: ClassWeight) => params.class_weight = weights;
            /// The seed of the folds of Platt scaling; 0 by default.
            seed(seed: u64) => params.random_state = seed;
        }

        /// Trains the classifier.
        pub fn fit(&self, data: &Dataset) -> Result<$model> {
            self.params.fit(data, &[]).map($model)
        }
    };
}

macro_rules! regressor_methods {
    ($model:ident) => {
        setters! {
            /// The cost of a unit of error outside the tube; 1 by default.
            c(c: f64) => params.c = c;
        }

        /// Trains the regressor.
        pub fn fit(&self, data: &RegressionDataset) -> Result<$model> {
            data.rows.with_dataset(|rows| self.params.fit(rows, data.targets)).map($model)
        }
    };
}

/// Declares the builder of each classic model, with the shared setters and the given methods.
macro_rules! classic_builders {
    ($($builder:ident for $model:ident { $($methods:tt)* })*) => {$(
        #[doc = concat!("The parameters of a [`", stringify!($model), "`].")]
        #[derive(Clone, Debug, PartialEq)]
        pub struct $builder {
            params: ClassicParams,
        }

        impl Default for $builder {
            fn default() -> Self {
                let formulation = Formulation::$model;
                Self { params: ClassicParams { formulation, ..ClassicParams::default() } }
            }
        }

        impl $model {
            /// A builder with scikit-learn's defaults: an RBF kernel with
            /// [`GammaRule::Scale`](crate::GammaRule::Scale), on unscaled columns.
            pub fn builder() -> $builder {
                $builder::default()
            }

            /// A builder with the parameters that this model was fitted with.
            pub fn to_builder(&self) -> $builder {
                $builder { params: self.0.params.clone() }
            }
        }

        impl $builder {
            shared_setters!();
            setters! {
                /// The maximum size of the kernel cache, in megabytes; 200 by default.
                cache_size(megabytes: f64) => params.cache_size = megabytes;
            }
            $($methods)*
        }
    )*};
}

classic_builders! {
    SvcBuilder for Svc {
        margin_cost_setter!();
        classifier_methods!(Svc);
    }
    NuSvcBuilder for NuSvc {
        nu_setter!();
        classifier_methods!(NuSvc);
    }
    SvrBuilder for Svr {
        setters! {
            /// The half-width of the tube within which errors cost nothing; 0.1 by default.
            epsilon(epsilon: f64) => params.epsilon = epsilon;
        }
        regressor_methods!(Svr);
    }
    NuSvrBuilder for NuSvr {
        nu_setter!();
        regressor_methods!(NuSvr);
    }
    OneClassSvmBuilder for OneClassSvm {
        nu_setter!();

        /// Trains the detector.
        pub fn fit(&self, data: &UnlabelledDataset) -> Result<OneClassSvm> {
            data.with_dataset(|rows| self.params.fit(rows, &[])).map(OneClassSvm)
        }
    }
}

/// The parameters of a [`ComparisonSvm`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ComparisonSvmBuilder {
    params: ComparisonParams,
}

impl ComparisonSvm {
    /// A builder with the defaults: a linear kernel on standardised columns, and
    /// [`GammaRule::Median`](crate::GammaRule::Median) for the other kernels.
    pub fn builder() -> ComparisonSvmBuilder {
        ComparisonSvmBuilder::default()
    }

    /// A builder with the parameters that this model was fitted with.
    pub fn to_builder(&self) -> ComparisonSvmBuilder {
        ComparisonSvmBuilder { params: self.params.clone() }
    }
}

impl ComparisonSvmBuilder {
    shared_setters!();
    margin_cost_setter!();
    setters! {
        /// The multiplier of C for ties. By default it is selected to prevent a reversed ranking.
        tie_weight(weight: f64) => params.tie_weight = Some(weight);
    }

    /// Trains the ranking function.
    pub fn fit(&self, data: &Comparisons) -> Result<ComparisonSvm> {
        self.params.fit(data)
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, array};

    use super::*;

    /// With HiGHS the linear programme detects it, and otherwise the solve does.
    #[test]
    fn a_hard_margin_that_does_not_exist_is_an_error() {
        let x = Array2::from_shape_fn((40, 2), |(i, j)| ((i * (j + 2)) as f64).sin());
        let y: Vec<usize> = (0..40).map(|i| i % 2).collect();
        let svc = Svc::builder().kernel(Kernel::Linear).c(f64::INFINITY).fit(&Dataset::new(&x, &y));
        let pairs = array![[[0.0], [1.0]], [[0.0], [2.0]]];
        let ranks =
            ComparisonSvm::builder().c(f64::INFINITY).fit(&Comparisons::new(&pairs, &[1, 0]));
        for error in [svc.unwrap_err(), ranks.unwrap_err()] {
            assert!(error.to_string().contains("use a finite C"), "{error}");
        }
    }

    #[test]
    fn predict_proba_requires_probability() {
        let x = array![[1.0], [-1.0]];
        let data = Dataset::new(&x, &[1, 0]);
        let svc = Svc::builder().fit(&data).unwrap();
        assert!(svc.predict_proba(&x).unwrap_err().to_string().contains("probability"));
        let p = svc.to_builder().probability(true).fit(&data).unwrap().predict_proba(&x).unwrap();
        assert!(p[[0, 1]] > 0.6 && p[[1, 0]] > 0.6);
    }
}
