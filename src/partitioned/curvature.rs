//! The curvature of the loss of all rows, estimated from some rows of the sample.
//!
//! It is the Gauss-Newton matrix `Σ_i w_i J_iᵀ (diag p_i − p_i p_iᵀ) J_i`, and is never formed:
//! conjugate gradients need only its products. Rows are kept in proportion to their `p (1 − p)`.
//! Kernel values are highly correlated, so the machines' coefficients are taken along the principal
//! axes of their features. The coefficients of [`Space`] are called raw here.

use faer::Mat;
use ndarray::{Array1, Array2, ArrayView2, s};

use super::design::{BATCH, Design, Rows, column_sums};
use super::jacobian::ByPart;
use super::prior::Prior;
use super::space::Space;
use super::sums::Labelled;
use crate::data::Features;
use crate::error::{Error, Result};
use crate::linalg;
use crate::parallel::{self, Job};
use crate::simd::Real;

/// The most rows that are kept, and the most bytes that they may take.
const ROWS: usize = 50_000;
const BYTES: usize = 128 << 20;
/// More features than this are taken as they are, because their axes would take too long.
const MAX_ROTATED: usize = 2048;
/// An axis with less than this share of the first one's variance is lost in single precision.
const MIN_VARIANCE: f64 = 1e-9;
/// Conjugate gradients stop after so many steps, or at a step that adds this share to their gain.
const MAX_STEPS: usize = 60;
const MIN_GAIN: f64 = 1e-3;

/// A batch of rows, with the weights by which they stand for all rows.
type Weighted<T> = (Rows<T>, Vec<f64>);

pub(super) struct Curvature<'d, 'm, T> {
    design: &'d Design<'m, T>,
    batches: Vec<Weighted<T>>,
    /// From the machines' coefficients to the raw ones; none if they are the same.
    axes: Option<Array2<f64>>,
    /// The prior variances of the machines' functions, up to a factor.
    spectrum: Vec<f64>,
    /// The mean square of each coefficient's function, where its score column is in doubt.
    pub mean_squares: Array1<f64>,
}

impl<'d, 'm, T: Real> Curvature<'d, 'm, T> {
    pub fn new(design: &'d Design<'m, T>, x: Features, all: &Labelled, job: &Job) -> Result<Self> {
        let (rows, weights) = choose(design, x, all, job)?;
        let batches: Result<Vec<_>> =
            parallel::map(rows.chunks(BATCH).zip(weights.chunks(BATCH)), |(rows, weights)| {
                Ok((design.read(x, rows)?, weights.to_vec()))
            });
        let (batches, columns) = (batches?, design.space.columns);
        let mut doubts: Vec<_> = batches.iter().map(|(rows, w)| doubts(rows, w, columns)).collect();
        normalise(&mut doubts, columns);
        let amounts =
            |doubts: &Vec<f64>| ByPart { machines: doubts.clone(), tables: doubts.clone() };
        let by_batch = batches.iter().map(|batch| &batch.0).zip(doubts.iter().map(amounts));
        let mut mean_squares = design.gather(&by_batch.collect::<Vec<_>>(), true);
        let (mut axes, mut spectrum) = (None, vec![1.0; design.features + 1]);
        if design.features <= MAX_ROTATED && !batches[0].0.features.is_sparse() {
            let found = principal_axes(design.features, &batches, &doubts, job)?;
            (axes, spectrum) = (Some(found.0), found.1);
            mean_squares.slice_mut(s![design.space.blocks[0].clone()]).fill(1.0);
        }
        Ok(Self { design, batches, axes, spectrum, mean_squares })
    }

    pub fn space(&self) -> &Space {
        &self.design.space
    }

    /// The share of all curvature that one kept row has.
    pub fn row_share(&self) -> f64 {
        1.0 / self.batches.iter().map(|batch| batch.1.len()).sum::<usize>() as f64
    }

    /// The prior variances of a block's functions, up to a factor.
    pub fn spectrum(&self, block: usize) -> Vec<f64> {
        match block {
            0 => self.spectrum.clone(),
            Space::CONSTANT => vec![1.0],
            _ => self.space().spectrum(block - Space::TABLES),
        }
    }

    pub fn to_raw(&self, coefficients: &Array1<f64>) -> Array1<f64> {
        self.rotated(coefficients, self.axes.as_ref().map(|axes| axes.view()))
    }

    /// The gradient in the coefficients, from that in the raw ones.
    pub fn gradient(&self, raw: &Array1<f64>) -> Array1<f64> {
        self.rotated(raw, self.axes.as_ref().map(|axes| axes.t()))
    }

    fn rotated(&self, vector: &Array1<f64>, rotation: Option<ArrayView2<f64>>) -> Array1<f64> {
        let mut all = vector.clone();
        if let Some(rotation) = rotation {
            let shape = (rotation.ncols(), self.space().columns);
            let own = Array2::from_shape_fn(shape, |(j, column)| vector[j * shape.1 + column]);
            all.iter_mut().zip(&rotation.dot(&own)).for_each(|(out, &value)| *out = value);
        }
        all
    }

    pub(super) fn times(&self, vector: &Array1<f64>) -> Array1<f64> {
        let correction = self.design.correction(&self.to_raw(vector));
        let batches: Vec<_> = parallel::map(&self.batches, |(rows, weights)| {
            let (jacobian, classes) = (&rows.jacobian, rows.jacobian.classes);
            let mut logits = jacobian.push(correction.at(rows));
            let by_row = logits.chunks_exact_mut(classes).zip(weights);
            for ((logits, weight), p) in by_row.zip(jacobian.probabilities.chunks_exact(classes)) {
                let mean: f64 = logits.iter().zip(p).map(|(logit, p)| logit * p).sum();
                logits
                    .iter_mut()
                    .zip(p)
                    .for_each(|(logit, p)| *logit = weight * p * (*logit - mean));
            }
            (rows, jacobian.pull(&logits))
        });
        self.gradient(&self.design.gather(&batches, false))
    }

    /// The inverse of the curvature and the prior together, times `right`.
    pub fn solve(&self, prior: &Prior, right: &Array1<f64>, job: &Job) -> Result<Array1<f64>> {
        let added = &prior.precisions + &prior.damping;
        let diagonal = &added + &prior.curvatures;
        let (mut solution, mut residual) = (Array1::zeros(right.len()), right.clone());
        let mut direction = &residual / &diagonal;
        let (mut size, mut gain) = (residual.dot(&direction), 0.0);
        for _ in 0..MAX_STEPS {
            job.check_cancelled()?;
            let image = self.times(&direction) + &added * &direction;
            let length = size / direction.dot(&image);
            if !(length.is_finite() && length > 0.0) {
                break;
            }
            solution.scaled_add(length, &direction);
            gain += length * size;
            if length * size < MIN_GAIN * gain {
                break;
            }
            residual.scaled_add(-length, &image);
            let scaled = &residual / &diagonal;
            let last_size = std::mem::replace(&mut size, residual.dot(&scaled));
            direction = scaled + size / last_size * direction;
        }
        Ok(solution)
    }
}

/// `w p (1 − p)`, by row and score column.
fn doubts<T>(rows: &Rows<T>, weights: &[f64], columns: usize) -> Vec<f64> {
    let variances = rows.jacobian.variances().enumerate();
    variances.map(|(at, variance)| weights[at / columns] * variance.max(1e-12)).collect()
}

/// Makes each score column's values sum to 1.
fn normalise(batches: &mut [Vec<f64>], columns: usize) {
    let totals = column_sums(batches.iter(), columns);
    for (value, total) in batches.iter_mut().flatten().zip(totals.iter().cycle()) {
        *value /= total.max(f64::MIN_POSITIVE);
    }
}

/// Each row's mean over the score columns.
fn row_means(values: &[f64], columns: usize) -> impl Iterator<Item = f64> {
    values.chunks_exact(columns).map(move |row| row.iter().sum::<f64>() / columns as f64)
}

/// Rows at even steps of the running sum of their doubts, and the weights that undo that choice.
fn choose<T: Real>(
    design: &Design<T>,
    x: Features,
    all: &Labelled,
    job: &Job,
) -> Result<(Vec<usize>, Vec<f64>)> {
    let (columns, wanted) = (design.space.columns, (BYTES / design.row_bytes()).clamp(BATCH, ROWS));
    if all.rows.len() <= wanted {
        return Ok((all.rows.clone(), all.weights.clone()));
    }
    let doubts: Result<Vec<_>> =
        parallel::map(all.rows.chunks(BATCH).zip(all.weights.chunks(BATCH)), |(rows, weights)| {
            job.check_cancelled()?;
            Ok(doubts(&design.read(x, rows)?, weights, columns))
        });
    let mut doubts = doubts?;
    normalise(&mut doubts, columns);
    let shares = doubts.iter().flat_map(|doubts| row_means(doubts, columns));
    let (mut kept, mut credit) = ((Vec::new(), Vec::new()), 0.5);
    for ((&row, weight), share) in all.rows.iter().zip(&all.weights).zip(shares) {
        let chance = (wanted as f64 * share).min(1.0);
        credit += chance;
        if credit >= 1.0 {
            credit -= 1.0;
            kept.extend([(row, weight / chance)]);
        }
    }
    if kept.0.is_empty() { Err(Error::Overflow) } else { Ok(kept) }
}

/// The weights on the `features` and a constant that give uncorrelated functions of mean square 1,
/// as columns, and their prior variances. The variances of kernel values are the squares of the
/// kernel's own eigenvalues, so their roots are the prior of its Gaussian process.
fn principal_axes<T: Real>(
    features: usize,
    batches: &[Weighted<T>],
    doubts: &[Vec<f64>],
    job: &Job,
) -> Result<(Array2<f64>, Vec<f64>)> {
    let size = features + 1;
    let mut moments = Mat::<f64>::zeros(size, size);
    for ((Rows { features: points, .. }, _), doubts) in batches.iter().zip(doubts) {
        job.check_cancelled()?;
        let roots: Vec<f64> =
            row_means(doubts, doubts.len() / points.len()).map(f64::sqrt).collect();
        let value =
            |j: usize, row: usize| if j < features { points.row(row)[j].wide() } else { 1.0 };
        let block = Mat::from_fn(size, roots.len(), |j, row| roots[row] * value(j, row));
        linalg::add_outer_product(moments.as_mut(), block.as_ref(), 1.0);
    }
    // A feature that is 0 in all these rows is left as it is.
    let scale = |j: usize| if moments[(j, j)] > 1e-20 { moments[(j, j)].powf(-0.5) } else { 0.0 };
    let scales: Vec<f64> = (0..size).map(scale).collect();
    let scaled =
        Mat::from_fn(size, size, |i, j| scales[i] * scales[j] * moments[(i.max(j), i.min(j))]);
    let (variances, vectors) = linalg::symmetric_eigen(scaled.as_ref()).ok_or(Error::Overflow)?;
    let least = MIN_VARIANCE * variances[size - 1];
    let axes = Array2::from_shape_fn((size, size), |(j, axis)| match variances[axis] > least {
        true => scales[j] * vectors[(j, axis)] / variances[axis].sqrt(),
        false => 0.0,
    });
    Ok((axes, variances.iter().map(|variance| variance.max(least).sqrt()).collect()))
}
