//! The variance of the SVM term, from its kernel.
//!
//! The first basis vectors serve as landmarks. Their Nyström features `z(x)` are rotated to be
//! uncorrelated over the training rows, so that each has an independent coefficient. The residual
//! kernel variance, `r(x) = k(x, x) − z·z`, is spread over further coefficients, whose spectrum
//! decays as `(1 + k / k₀)⁻²`. Their sum has a closed form, and `k₀` follows from the residual's
//! covariance between rows. A linear kernel's features are sums of its columns.

use faer::Mat;
use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use crate::components::variance::FisherSample;
use crate::components::variance::check_f32_range;
use crate::components::variance::constants::{
    ENERGY_OFFSET, HINGE_FACTOR, MAX_RESIDUAL_DIMENSION, OVERLAP_FACTOR, RANK_EFFICIENCY,
    TUNING_DEGREES_OF_FREEDOM,
};
use crate::components::variance::prior::{fit_scale_to_each, solve_increasing};
use crate::data::Features;
use crate::error::{Error, Result};
use crate::features::FeatureMap;
use crate::kernel::{Basis, KernelFunction, Points};
use crate::linalg::symmetric_eigen;
use crate::parallel;
use crate::predict::{Expansion, KernelMachines, Terms, with_expansion};
use crate::simd::{Buffer, Panels, Real, pad_length, with_simd};

/// The size of the stored transform is quadratic in this.
const MAX_LANDMARKS: usize = 16;
/// The number of rows on which the residual's covariance is estimated.
const COVARIANCE_SAMPLE_SIZE: usize = 96;
/// An eigenvalue below this fraction of the largest is treated as rounding error.
const RELATIVE_TOLERANCE: f64 = 1e-6;

#[derive(Clone, Debug)]
pub(crate) struct KernelVariance {
    /// Maps the kernel values at the landmarks to the features.
    pub transform: Panels<f32>,
    /// Each feature's mean over the training rows, followed by the mean residual.
    pub means: Array1<f64>,
    /// For each score column: the variance of each feature's coefficient, followed by the factor on
    /// the residual.
    pub variances: Array2<f64>,
}

pub(crate) fn landmark_count(machines: &KernelMachines) -> usize {
    with_expansion!(&machines.functions, expansion => count_landmarks(&machines.map, expansion))
}

fn count_landmarks<T: Real>(map: &FeatureMap, expansion: &Expansion<T>) -> usize {
    MAX_LANDMARKS.min(match &expansion.terms {
        Terms::Kernel { basis, .. } => basis.len(),
        Terms::Linear(_) => map.output_count(),
    })
}

/// The kernel values between all `points` and the first `basis_size` vectors of `basis`.
fn evaluate_kernel<T: Real>(
    kernel: &KernelFunction,
    basis: &Basis<T>,
    basis_size: usize,
    points: &Points<T>,
) -> Array2<f64> {
    let (rows, width): (Vec<u32>, _) = (points.indices().collect(), pad_length(basis_size));
    let mut out = Buffer::zeros(rows.len() * width);
    if basis_size > 0 {
        let mut by_row: Vec<_> = out.chunks_exact_mut(width).collect();
        basis.evaluate(kernel, points, &rows, 0..width, &mut by_row);
    }
    Array2::from_shape_fn((rows.len(), basis_size), |(row, index)| out[row * width + index].wide())
}

/// The kernel values of a batch of `rows` at the landmarks, and their kernel diagonal.
fn evaluate_at_landmarks<T: Real>(
    map: &FeatureMap,
    expansion: &Expansion<T>,
    x: Features,
    rows: &[usize],
) -> Result<(Array2<f64>, Vec<f64>)> {
    let (points, count) = (Points::<T>::from_map(map, x, rows), count_landmarks(map, expansion));
    let Terms::Kernel { kernel, basis, .. } = &expansion.terms else {
        let (mut sums, mut diagonal) = (Array2::zeros((rows.len(), count)), vec![0.0; rows.len()]);
        for (row, diagonal) in diagonal.iter_mut().enumerate() {
            points.for_each_term(row, |j, value| {
                if j < points.column_count {
                    sums[[row, j % count]] += value;
                    *diagonal += value * value;
                }
            });
        }
        return Ok((sums, diagonal));
    };
    let diagonal = kernel.compute_diagonal(&points, &points.indices().collect::<Vec<_>>())?;
    Ok((
        evaluate_kernel(kernel, basis, count, &points),
        diagonal.into_iter().map(T::wide).collect(),
    ))
}

/// The Gram matrix of the landmarks.
fn compute_landmark_gram<T: Real>(map: &FeatureMap, expansion: &Expansion<T>) -> Array2<f64> {
    let count = count_landmarks(map, expansion);
    let Terms::Kernel { kernel, basis, .. } = &expansion.terms else {
        let columns = |index: usize| (map.output_count() - index).div_ceil(count) as f64;
        return Array2::from_diag(&Array1::from_shape_fn(count, columns));
    };
    match &**basis {
        Basis::Dense(panels) => {
            let coordinates =
                (0..count).flat_map(|index| (0..panels.depth).map(move |p| panels.get(p, index)));
            evaluate_kernel(
                kernel,
                basis,
                count,
                &Points::dense(panels.depth, coordinates.collect()),
            )
        }
        Basis::Sparse(inverted) => {
            let mut dots = vec![0.0; pad_length(count * count)];
            for ends in inverted.starts.windows(2) {
                let entries = (ends[0]..ends[1])
                    .map(|index| (inverted.basis_indices[index] as usize, inverted.values[index]));
                let entries = entries.take_while(|entry| entry.0 < count);
                for (a, left) in entries.clone() {
                    entries.clone().for_each(|(b, right)| dots[a * count + b] += left * right);
                }
            }
            for (index, dot) in dots[..count * count].iter_mut().enumerate() {
                *dot -= inverted.corrections[index / count] + inverted.corrections[index % count];
                *dot = if kernel.uses_distance() { (-2.0 * *dot).max(0.0) } else { *dot };
            }
            with_simd!(simd => kernel.apply(simd, &mut dots));
            Array2::from_shape_fn((count, count), |(a, b)| dots[a * count + b])
        }
        Basis::Columns(_) => Array2::eye(count),
    }
}

/// The effective dimension of the residual: the squared ratio of its mean variance to its root mean
/// square covariance between two rows.
fn estimate_residual_dimension<T: Real>(
    map: &FeatureMap,
    expansion: &Expansion<T>,
    sample: &FisherSample,
    (features, residual): (ArrayView2<f64>, &Array1<f64>),
) -> f64 {
    let Terms::Kernel { kernel, .. } = &expansion.terms else {
        return map.output_count().saturating_sub(MAX_LANDMARKS) as f64;
    };
    let row_count = sample.rows.len().min(COVARIANCE_SAMPLE_SIZE);
    // Use the last rows, because the landmarks may be among the first.
    let first = sample.rows.len() - row_count;
    let points = Points::<T>::from_map(map, sample.x, &sample.rows[first..]);
    let basis = Basis::new(kernel, &points, &points.indices().collect::<Vec<_>>());
    let features = features.slice(s![first.., ..]);
    let mut covariance =
        evaluate_kernel(kernel, &basis, row_count, &points) - features.dot(&features.t());
    covariance.diag_mut().fill(0.0);
    residual.slice(s![first..]).sum().powi(2) / (covariance.pow2().sum() + 1e-300)
}

/// The eigenvalues above `tolerance` times the largest, and their eigenvectors as columns.
fn find_leading_eigenpairs(
    matrix: &Array2<f64>,
    tolerance: f64,
) -> Result<(Array1<f64>, Array2<f64>)> {
    check_f32_range(matrix)?;
    let size = matrix.nrows();
    if size == 0 {
        return Ok(Default::default());
    }
    let eigen = symmetric_eigen(Mat::from_fn(size, size, |a, b| matrix[[a, b]]).as_ref());
    let (values, vectors) = eigen.ok_or(Error::Overflow)?;
    let threshold = tolerance * values[size - 1].max(0.0);
    let selected: Vec<usize> = (0..size).filter(|&k| values[k] > threshold).collect();
    let vectors = Array2::from_shape_fn((size, selected.len()), |(a, k)| vectors[(a, selected[k])]);
    Ok((selected.iter().map(|&k| values[k]).collect(), vectors))
}

/// The squared error of a residual of `dimension`, in degrees of freedom, if a model with only its
/// first `retained` coefficients was fitted with `energy`. The other coefficients count fully as
/// error.
fn residual_degrees_of_freedom(energy: f64, dimension: f64, retained: f64) -> f64 {
    let k0 = (dimension / 3.0).max(1.0);
    let end = 1.0 + retained / k0;
    let dof = |a: f64| k0 * a.sqrt() * (a.sqrt().atan() - (a.sqrt() / end).atan());
    let scale = solve_increasing(energy, |a| k0 * a * (1.0 - 1.0 / end) - dof(a));
    dof(scale) + k0 * scale / end
}

impl KernelVariance {
    /// `logits` are the SVM term at the rows of `sample`. `compression_error` is the part of them
    /// that compression removed, which counts as error.
    pub fn new(
        model: &KernelMachines,
        logits: &Array2<f64>,
        compression_error: &Array2<f64>,
        sample: &FisherSample,
    ) -> Result<Self> {
        let (map, information) = (&*model.map, &sample.information);
        let batches: Result<Vec<_>> = parallel::map(
            sample.rows.chunks(256),
            |rows| with_expansion!(&model.functions, expansion => evaluate_at_landmarks(map, expansion, sample.x, rows)),
        );
        let (kernel_values, diagonal): (Vec<Array2<f64>>, Vec<Vec<f64>>) =
            batches?.into_iter().unzip();
        let kernel_values: Vec<_> = kernel_values.iter().map(|batch| batch.view()).collect();
        let kernel_values =
            ndarray::concatenate(Axis(0), &kernel_values).expect("the widths agree");
        let (eigenvalues, vectors) = find_leading_eigenpairs(
            &with_expansion!(&model.functions, expansion => compute_landmark_gram(map, expansion)),
            RELATIVE_TOLERANCE,
        )?;
        let whitening = vectors / eigenvalues.sqrt();
        let features = kernel_values.dot(&whitening);
        let residual = (Array1::from(diagonal.concat()) - features.pow2().sum_axis(Axis(1)))
            .mapv(|r| r.max(0.0));
        let dimension = with_expansion!(&model.functions, expansion => {
            estimate_residual_dimension(map, expansion, sample, (features.view(), &residual))
        });
        let row_weights = information.sum_axis(Axis(1)) / information.sum();
        let weighted = |values: &Array2<f64>| values * &row_weights.view().insert_axis(Axis(1));
        let mean = row_weights.dot(&features);
        let features = features - &mean;
        let (feature_variances, rotation) =
            find_leading_eigenpairs(&weighted(&features).t().dot(&features), 0.0)?;
        let (features, transform) = (features.dot(&rotation), whitening.dot(&rotation));
        let logits = logits - &row_weights.dot(logits);
        let feature_variances =
            &feature_variances + RELATIVE_TOLERANCE * RELATIVE_TOLERANCE * feature_variances.sum();
        let coefficients = weighted(&logits).t().dot(&features) / &feature_variances;
        let residual_logits = logits - features.dot(&coefficients.t());
        // If the landmarks span the whole space, the residual is rounding error, and is spread
        // uniformly.
        let uniform_residual = RELATIVE_TOLERANCE * feature_variances.sum() + 1e-20;
        let precisions = information.t().dot(&features.pow2());
        let mean_residual = row_weights.dot(&residual) + 2.0 * uniform_residual;
        let retained = sample.rank.map(|rank| rank.saturating_sub(MAX_LANDMARKS) as f64);
        let retained =
            retained.map_or(f64::INFINITY, |rank| RANK_EFFICIENCY * rank.max(MAX_LANDMARKS as f64));
        // A linear kernel has no more coefficients than columns.
        let is_linear = with_expansion!(&model.functions, e => matches!(e.terms, Terms::Linear(_)));
        let max_dof = if is_linear { dimension } else { f64::INFINITY };
        let dimension = dimension
            .min(sample.training_rows.effective_weights.iter().sum())
            .min(MAX_RESIDUAL_DIMENSION);
        let overlap = if sample.has_additive { OVERLAP_FACTOR } else { 1.0 };
        let mut variances = Array2::zeros((information.ncols(), feature_variances.len() + 1));
        for (c, mut out) in variances.outer_iter_mut().enumerate() {
            let (h, precisions) = (information.column(c), precisions.row(c));
            let energies = coefficients.row(c).into_iter().zip(precisions).map(|(b, h)| b * b * h);
            let prior = fit_scale_to_each(energies, ENERGY_OFFSET, &precisions.to_vec());
            out.iter_mut()
                .zip(precisions)
                .for_each(|(out, h)| *out = overlap * prior / (1.0 + prior * h));
            let energy = h.dot(&residual_logits.column(c).pow2());
            let dof = sample.residual_factor
                * residual_degrees_of_freedom(energy, dimension, retained).min(max_dof)
                + h.dot(&compression_error.column(c).pow2())
                + TUNING_DEGREES_OF_FREEDOM;
            out[feature_variances.len()] = dof / (h.dot(&residual) + uniform_residual * h.sum());
        }
        variances *= HINGE_FACTOR;
        let means: Array1<f64> = mean.dot(&rotation).into_iter().chain([mean_residual]).collect();
        check_f32_range(transform.iter().chain(&means).chain(&variances))?;
        Ok(Self {
            transform: Self::pack_transform(transform.mapv(|value| value as f32).view()),
            means,
            variances,
        })
    }

    pub fn pack_transform(matrix: ArrayView2<f32>) -> Panels<f32> {
        let mut panels = Panels::zeros(matrix.nrows(), matrix.ncols());
        matrix.indexed_iter().for_each(|((p, j), &value)| panels.set(p, j, value));
        panels
    }

    /// The variances at a batch of `rows`: rows × score columns.
    pub fn predict_variances(
        &self,
        model: &KernelMachines,
        x: Features,
        rows: &[usize],
    ) -> Result<Array2<f64>> {
        let (kernel_values, diagonal) = with_expansion!(&model.functions, expansion => evaluate_at_landmarks(&model.map, expansion, x, rows))?;
        let (kernel_values, count) =
            (kernel_values.mapv(|value| value as f32), self.transform.width);
        let width = pad_length(count + 1);
        let mut features = Buffer::zeros(rows.len() * width);
        if count > 0 {
            let kernel_values: Vec<&[f32]> =
                kernel_values.outer_iter().filter_map(|row| row.to_slice()).collect();
            self.transform.add_product(
                &kernel_values,
                &mut features.chunks_exact_mut(width).collect::<Vec<_>>(),
            );
        }
        let (mut out, mut squares) =
            (Array2::zeros((rows.len(), self.variances.nrows())), Array1::zeros(count + 1));
        for ((features, mut residual), mut out) in
            features.chunks_exact(width).zip(diagonal).zip(out.outer_iter_mut())
        {
            for ((square, &z), mean) in squares.iter_mut().zip(&features[..count]).zip(&self.means)
            {
                residual -= f64::from(z).powi(2);
                *square = (f64::from(z) - mean).powi(2);
            }
            // The residual is 0 at a landmark, where the function is no better known than nearby,
            // so it is averaged with its mean.
            squares[count] = (residual.max(0.0) + self.means[count]) / 2.0;
            out.iter_mut()
                .zip(self.variances.outer_iter())
                .for_each(|(out, v)| *out = v.dot(&squares));
        }
        Ok(out)
    }
}
