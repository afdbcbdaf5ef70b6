//! The Nyström approximation `K ≈ Z Zᵀ`.
//!
//! With the landmarks `L` and `K_LL + εI = C Cᵀ`, a row's embedding is `z = C⁻¹ K(L, x)`, and a
//! linear function `w·z` has the coefficients `C⁻ᵀ w` on the landmarks.
//!
//! The number of landmarks doubles in each round. A round samples rows in proportion to the
//! diagonal residual `K(x, x) − z·z`, so a small isolated cluster soon receives a landmark
//! (randomly pivoted Cholesky).
//!
//! With many rows and a large C, the prior on the leading directions of `Z` is negligible next to
//! the likelihood, but these directions make coordinate descent ill-conditioned. Replacing `z` by
//! `R⁻¹z`, where `R Rᵀ = I + ρ ZᵀZ`, shrinks only those directions. It adds `½ ρ Σ_i f(x_i)²` to
//! the SVM objective.

use faer::{Col, ColRef, Mat};
use rand::seq::index;

use super::{Basis, KernelFunction, Points};
use crate::data::create_rng;
use crate::error::{Error, Result};
use crate::linalg;
use crate::parallel::{self, Job};
use crate::simd::{
    Dot, OutputMode, Panels, ProductTask, Real, allocate_zeros, compute_product, pad_length,
    with_simd,
};
use crate::terms::{COMPONENTS, EXACT_KERNEL};

const BATCH_ROWS: usize = 64;
/// The initial landmarks are the first rows, which are in random order.
const INITIAL_LANDMARKS: usize = 16;
/// Further landmarks are sampled from at most this many rows.
const MAX_CANDIDATE_ROWS: usize = 16_384;
/// `ZᵀZ` is estimated from this many rows for each landmark.
const ROWS_PER_LANDMARK: usize = 4;

pub(crate) struct LowRank {
    /// The point indices of the landmarks.
    pub landmarks: Vec<u32>,
    /// `C⁻¹`, in its top left corner.
    inverse_factor: Mat<f64>,
}

impl LowRank {
    /// Selects `rank` landmarks among the first `row_count` points.
    pub fn new<T: Real>(
        kernel: &KernelFunction,
        points: &Points<T>,
        row_count: usize,
        rank: usize,
        job: &Job,
    ) -> Result<Self> {
        let candidates: Vec<u32> =
            (0..row_count.min(MAX_CANDIDATE_ROWS.max(2 * rank)) as u32).collect();
        let diagonal: Vec<f64> =
            kernel.compute_diagonal(points, &candidates)?.iter().map(|k| k.wide()).collect();
        // The ridge exceeds the rounding error of the kernel values, so that `C⁻¹` does not amplify
        // it.
        let ridge = T::epsilon().wide().sqrt()
            * (diagonal.iter().sum::<f64>() / diagonal.len() as f64).max(1e-100);
        let mut low_rank = Self { landmarks: Vec::new(), inverse_factor: Mat::zeros(rank, rank) };
        low_rank.add_landmarks(
            kernel,
            points,
            &candidates[..rank.min(INITIAL_LANDMARKS)],
            ridge,
            job,
        )?;
        let mut rng = create_rng(0, "landmarks");
        while low_rank.landmarks.len() < rank {
            let z = low_rank.embed_rows(kernel, points, &candidates, job)?;
            let compute_residual = |row: usize| (diagonal[row] - z.squared_norm(row)).max(ridge);
            let mut residuals: Vec<f64> = (0..candidates.len()).map(compute_residual).collect();
            low_rank.landmarks.iter().for_each(|&row| residuals[row as usize] = 0.0);
            let count = low_rank.landmarks.len().min(rank - low_rank.landmarks.len());
            let sampled =
                index::sample_weighted(&mut rng, residuals.len(), |row| residuals[row], count)
                    .map_err(|_| Error::Overflow)?;
            if sampled.len() < count {
                return Err(Error::Overflow);
            }
            let rows: Vec<u32> = sampled.iter().map(|row| row as u32).collect();
            low_rank.add_landmarks(kernel, points, &rows, ridge, job)?;
        }
        Ok(low_rank)
    }

    /// Shrinks the leading directions of the embedding of the first `row_count` points, with `ρ =
    /// penalty`.
    pub fn precondition<T: Real>(
        self,
        kernel: &KernelFunction,
        points: &Points<T>,
        row_count: usize,
        penalty: f64,
        job: &Job,
    ) -> Result<Self> {
        let rank = self.landmarks.len();
        let sample: Vec<u32> = (0..row_count.min(ROWS_PER_LANDMARK * rank) as u32).collect();
        let (z, factor) = (
            self.embed_rows(kernel, points, &sample, job)?,
            penalty * row_count as f64 / sample.len() as f64,
        );
        let mut precision = Mat::<f64>::identity(rank, rank);
        for rows in sample.chunks(16 * BATCH_ROWS) {
            job.check_cancelled()?;
            let block = Mat::from_fn(rank, rows.len(), |j, i| z.row(rows[i] as usize)[j].wide());
            linalg::add_outer_product(precision.as_mut(), block.as_ref(), factor);
        }
        let inverse_factor =
            linalg::solve_by_factor(precision, self.inverse_factor).ok_or(Error::Overflow)?;
        Ok(Self { inverse_factor, ..self })
    }

    fn add_landmarks<T: Real>(
        &mut self,
        kernel: &KernelFunction,
        points: &Points<T>,
        landmarks: &[u32],
        ridge: f64,
        job: &Job,
    ) -> Result<()> {
        // Landmarks are added in batches, with a cancellation check before each.
        for rows in landmarks.chunks(BATCH_ROWS) {
            job.check_cancelled()?;
            let (start, end) = (self.landmarks.len(), self.landmarks.len() + rows.len());
            self.landmarks.extend(rows);
            let values = Basis::new(kernel, points, &self.landmarks)
                .compute_kernel_rows(kernel, points, rows);
            let new_columns = Mat::from_fn(end, rows.len(), |i, j| {
                values[j * pad_length(end) + i].wide() + if i == start + j { ridge } else { 0.0 }
            });
            let extended = self.inverse_factor.submatrix_mut(0, 0, end, end);
            linalg::extend_inverse_factor(extended, new_columns.as_ref()).ok_or_else(|| {
                Error::Parameter(format!("the kernel is not positive semidefinite, which {COMPONENTS} requires; pass {EXACT_KERNEL}"))
            })?;
        }
        Ok(())
    }

    pub fn embed_rows<T: Real>(
        &self,
        kernel: &KernelFunction,
        points: &Points<T>,
        rows: &[u32],
        job: &Job,
    ) -> Result<Points<'static, T>> {
        let (rank, basis) = (self.landmarks.len(), Basis::new(kernel, points, &self.landmarks));
        let mut transform = Panels::zeros(rank, rank);
        for (p, j) in (0..rank).flat_map(|p| (p..rank).map(move |j| (p, j))) {
            transform.set(p, j, T::of(self.inverse_factor[(j, p)]));
        }
        let width = pad_length(rank);
        let mut z = allocate_zeros(rows.len() * width);
        parallel::try_for_each(
            rows.chunks(BATCH_ROWS).zip(z.chunks_mut(BATCH_ROWS * width)),
            |(rows, out)| {
                job.check_cancelled()?;
                let values = basis.compute_kernel_rows(kernel, points, rows);
                let a: Vec<&[T]> = values.chunks_exact(width).collect();
                // The transform is triangular, so a band of columns needs only the terms before its
                // end.
                for start in (0..width).step_by(64) {
                    let end = width.min(start + 64);
                    let task = ProductTask {
                        a: &a,
                        index: |p| p,
                        b: &transform,
                        depth: 0..end.min(rank),
                        columns: start..end,
                        mode: OutputMode::Replace,
                    };
                    let mut band: Vec<&mut [T]> =
                        out.chunks_exact_mut(width).map(|row| &mut row[start..]).collect();
                    with_simd!(simd => compute_product(simd, Dot, &task, &mut band));
                }
                Ok(())
            },
        )?;
        Ok(Points::dense(width, z))
    }

    /// The landmark coefficients of the linear function with `weights` on the embedding.
    pub fn compute_coefficients(&self, weights: &[f64]) -> Vec<f64> {
        let coefficients: Col<f64> = self.inverse_factor.transpose()
            * ColRef::from_slice(&weights[..self.inverse_factor.nrows()]);
        coefficients.iter().copied().collect()
    }
}
