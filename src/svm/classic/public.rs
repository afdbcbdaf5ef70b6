//! The public type of each formulation, with the signs and layouts of `sklearn.svm`.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis};

use super::ClassicSvm;
use crate::data::{Features, OwnedRows};
use crate::error::Result;
use crate::solver::Report;

/// The C-support vector classifier, as scikit-learn's `SVC`.
///
/// Its machines are the pairs (0, 1), (0, 2), … (k−2, k−1), each positive for its first class, or
/// one per class against the rest. Two classes have one machine, which is positive for class 1.
///
/// ```
/// use probsvm::{Dataset, Kernel, Svc};
///
/// let x = ndarray::array![[0.0, 0.0], [1.0, 0.0], [3.0, 0.0], [4.0, 1.0]];
/// let data = Dataset::new(&x, &[0, 0, 1, 1]);
/// let svc = Svc::builder().kernel(Kernel::Linear).c(f64::INFINITY).fit(&data)?;
/// assert_eq!(svc.support(), [1, 2]);
/// assert_eq!(svc.predict(&ndarray::array![[1.9, 5.0], [2.1, 5.0]])?.to_vec(), [0, 1]);
/// # Ok::<(), probsvm::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Svc(pub(crate) ClassicSvm);

/// The ν-support vector classifier: an [`Svc`] in which `nu` replaces C. In each machine, `nu` is an
/// upper bound on the fraction of margin errors, and a lower bound on that of support vectors.
///
/// ```
/// use probsvm::{Dataset, NuSvc};
///
/// let x = ndarray::array![[0.0], [1.0], [3.0], [4.0]];
/// let svc = NuSvc::builder().nu(0.5).fit(&Dataset::new(&x, &[0, 0, 1, 1]))?;
/// assert_eq!(svc.predict(&ndarray::array![[1.5], [2.5]])?.to_vec(), [0, 1]);
/// # Ok::<(), probsvm::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct NuSvc(pub(crate) ClassicSvm);

/// Support vector regression with the ε-insensitive loss, as scikit-learn's `SVR`.
///
/// ```
/// use probsvm::{Kernel, RegressionDataset, Svr};
///
/// let x = ndarray::array![[0.0], [1.0], [2.0]];
/// let data = RegressionDataset::new(&x, &[1.0, 3.0, 5.0]);
/// let svr = Svr::builder().kernel(Kernel::Linear).c(10.0).epsilon(0.0).fit(&data)?;
/// assert!((svr.predict(&ndarray::array![[3.0]])?[0] - 7.0).abs() < 0.01);
/// # Ok::<(), probsvm::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Svr(pub(crate) ClassicSvm);

/// ν-support vector regression: an [`Svr`] that selects ε so that at most a fraction `nu` of the
/// rows lie outside the tube, and at least that fraction are support vectors.
#[derive(Clone, Debug)]
pub struct NuSvr(pub(crate) ClassicSvm);

/// Unsupervised novelty and outlier detection, as scikit-learn's `OneClassSVM`. At most a fraction
/// `nu` of the training rows are outliers.
///
/// ```
/// use probsvm::{OneClassSvm, UnlabelledDataset};
///
/// let x = ndarray::Array2::from_shape_fn((50, 1), |(row, _)| row as f64 / 50.0);
/// let svm = OneClassSvm::builder().nu(0.2).gamma(0.5).fit(&UnlabelledDataset::new(&x))?;
/// assert_eq!(svm.predict(&ndarray::array![[0.5], [3.0]])?.to_vec(), [1, -1]);
/// # Ok::<(), probsvm::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct OneClassSvm(pub(crate) ClassicSvm);

/// Gives each of the listed types the same methods.
macro_rules! impl_for_each {
    ([$($type:ident),*] $methods:tt) => { $(impl $type $methods)* };
}

impl_for_each!([Svc, NuSvc, Svr, NuSvr, OneClassSvm] {
    /// The row indices of the support vectors, sorted by class and then by index.
    pub fn support(&self) -> &[usize] {
        &self.0.support
    }

    /// The unscaled support vectors; `None` for a precomputed kernel.
    pub fn support_vectors(&self) -> Option<Features<'_>> {
        self.0.support_vectors.as_ref().map(OwnedRows::view)
    }

    /// The kernel coefficient γ, if the kernel has one.
    pub fn gamma(&self) -> Option<f64> {
        self.0.gamma
    }
});

impl_for_each!([Svc, NuSvc] {
    /// The class with the most votes, the lowest on a tie; one-vs-rest, that with the highest value.
    pub fn predict<'a>(&self, x: impl Into<Features<'a>>) -> Result<Array1<usize>> {
        self.0.predict_classes(x.into(), false)
    }

    /// The class with the highest of the [`class_scores`](Self::class_scores).
    pub fn predict_breaking_ties<'a>(&self, x: impl Into<Features<'a>>) -> Result<Array1<usize>> {
        self.0.predict_classes(x.into(), true)
    }

    /// The decision values: rows × machines.
    pub fn decision_function<'a>(&self, x: impl Into<Features<'a>>) -> Result<Array2<f64>> {
        self.0.compute_decision_values(x.into())
    }

    /// Rows × classes: the votes, plus less than ⅓ for confidence; one-vs-rest, the decision values.
    pub fn class_scores<'a>(&self, x: impl Into<Features<'a>>) -> Result<Array2<f64>> {
        self.0.compute_class_scores(x.into())
    }

    /// Rows × classes, by Platt scaling. The most probable class may differ from the predicted one.
    pub fn predict_proba<'a>(&self, x: impl Into<Features<'a>>) -> Result<Array2<f64>> {
        self.0.predict_proba(x.into())
    }

    /// The number of support vectors in each class.
    pub fn support_counts(&self) -> &[usize] {
        &self.0.support_counts
    }

    /// A column per support vector. One-vs-one, its k−1 rows are the vector's coefficients against
    /// the other classes, in order; one-vs-rest, there is a row per machine.
    pub fn dual_coef(&self) -> ArrayView2<'_, f64> {
        self.0.dual_coef.view()
    }

    /// The intercept of each machine. With a linear kernel, it goes with [`coef`](Self::coef).
    pub fn intercept(&self) -> Array1<f64> {
        self.0.compute_intercepts()
    }

    /// With a linear kernel, the weights on the unscaled columns: machines × columns.
    pub fn coef(&self) -> Option<Array2<f64>> {
        self.0.compute_coef()
    }

    /// Each machine's `(A, B)`: its first class has the probability `1 / (1 + exp(A f + B))`, where f
    /// is positive for that class. Empty without probabilities.
    pub fn sigmoids(&self) -> Vec<(f64, f64)> {
        self.0.sigmoids.iter().map(|sigmoid| (sigmoid.a, sigmoid.b)).collect()
    }

    /// The multiplier of each class's sample weights.
    pub fn class_weights(&self) -> &[f64] {
        &self.0.class_weights
    }

    /// The solver's report for each machine.
    pub fn reports(&self) -> &[Report] {
        &self.0.reports
    }
});

impl_for_each!([Svr, NuSvr, OneClassSvm] {
    /// The coefficient of each support vector.
    pub fn dual_coef(&self) -> ArrayView1<'_, f64> {
        self.0.dual_coef.row(0)
    }

    /// The intercept. With a linear kernel, it goes with [`coef`](Self::coef).
    pub fn intercept(&self) -> f64 {
        self.0.compute_intercepts()[0]
    }

    /// With a linear kernel, the weights on the unscaled columns.
    pub fn coef(&self) -> Option<Array1<f64>> {
        Some(self.0.compute_coef()?.remove_axis(Axis(0)))
    }

    /// The solver's report.
    pub fn report(&self) -> Report {
        self.0.reports[0]
    }
});

impl_for_each!([Svr, NuSvr] {
    /// The predicted target of each row.
    pub fn predict<'a>(&self, x: impl Into<Features<'a>>) -> Result<Array1<f64>> {
        Ok(self.0.compute_decision_values(x.into())?.remove_axis(Axis(1)))
    }
});

impl OneClassSvm {
    /// The decision value of each row, which is positive for an inlier.
    pub fn decision_function<'a>(&self, x: impl Into<Features<'a>>) -> Result<Array1<f64>> {
        Ok(self.0.compute_decision_values(x.into())?.remove_axis(Axis(1)))
    }

    /// 1 for an inlier, and −1 for an outlier.
    pub fn predict<'a>(&self, x: impl Into<Features<'a>>) -> Result<Array1<i8>> {
        Ok(self.decision_function(x)?.mapv(|value| if value > 0.0 { 1 } else { -1 }))
    }

    /// The decision values without the intercept; lower is more anomalous.
    pub fn score_samples<'a>(&self, x: impl Into<Features<'a>>) -> Result<Array1<f64>> {
        Ok(self.decision_function(x)? - self.intercept())
    }
}
