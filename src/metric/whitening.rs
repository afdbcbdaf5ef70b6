//! Partial whitening of the numeric columns by `(W + ridge·I)^−α`, where `W` is their within-class
//! covariance.
//!
//! α = 0 is the identity, and α = ½ gives the Mahalanobis distance. The matrix is scaled to
//! preserve the total variance, which decouples α from γ.

use faer::Mat;

use super::Scalar;
use crate::data::Sample;
use crate::linalg::{multiply, symmetric_eigen};

/// More columns are not whitened, because the matrix would be as large as the support vectors.
const MAX_COLUMNS: usize = 128;

pub(super) struct Whitening {
    eigenvectors: Mat<f64>,
    /// The eigenvalues, including the ridge.
    variances: Vec<f64>,
}

impl Whitening {
    /// None if there is a single column, or too few rows to estimate `W`.
    pub fn new(x: &Mat<f64>, sample: &Sample) -> Option<Self> {
        let (row_count, column_count) = x.shape();
        if !(2..=MAX_COLUMNS.min(row_count / 2)).contains(&column_count) {
            return None;
        }
        let (class, counts) = (|row: usize| sample.labels[row] as usize, sample.class_counts());
        let mut means = Mat::<f64>::zeros(counts.len(), column_count);
        for (row, j) in (0..column_count).flat_map(|j| (0..row_count).map(move |row| (row, j))) {
            means[(class(row), j)] += x[(row, j)] / counts[class(row)];
        }
        let residuals =
            Mat::from_fn(row_count, column_count, |row, j| x[(row, j)] - means[(class(row), j)]);
        let (sums, eigenvectors) =
            symmetric_eigen(multiply(residuals.transpose(), residuals.as_ref()).as_ref())?;
        let mean = sums.iter().sum::<f64>() / column_count as f64;
        // With few rows per column, the small eigenvalues are underestimated. Cross-validation
        // cannot detect that, because its held-out rows also contribute to `W`.
        let ridge = 0.01 + 30.0 * (column_count as f64 / row_count as f64).powi(2);
        let variances = sums.iter().map(|sum| sum.max(0.0) / mean + ridge).collect();
        (mean > 1e-12 * row_count as f64).then_some(Self { eigenvectors, variances })
    }

    /// The symmetric matrix at α, and its derivative in α.
    pub fn compute_matrix_and_derivative<T: Scalar>(&self, alpha: f64) -> [Mat<T>; 2] {
        let Self { eigenvectors, variances } = self;
        let whitened_variances = variances.iter().map(|variance| variance.powf(1.0 - 2.0 * alpha));
        let total: f64 = whitened_variances.clone().sum();
        let mean_log =
            whitened_variances.zip(variances).map(|(m, v)| m * v.ln()).sum::<f64>() / total;
        let scale = (variances.iter().sum::<f64>() / total).sqrt();
        let size = variances.len();

        [0, 1].map(|order| {
            let factor = |v: &f64| scale * v.powf(-alpha) * (mean_log - v.ln()).powi(order);
            let factors: Vec<f64> = variances.iter().map(factor).collect();
            let scaled = Mat::from_fn(size, size, |i, k| eigenvectors[(i, k)] * factors[k]);
            // Rounded only now: the eigenvectors of equal eigenvalues are arbitrary, unlike the product.
            let product = multiply(scaled.as_ref(), eigenvectors.transpose());
            Mat::from_fn(size, size, |i, j| T::of(product[(i, j)]))
        })
    }
}
