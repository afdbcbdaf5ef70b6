//! Picks centres among candidates by orthogonal least squares (Chen, Cowan and Grant, 1991).
//!
//! Let `K` hold the candidates' kernel values at the probes and `F` the scores there, both centred
//! and weighted. A Cholesky factorisation `KᵀK + εI = L Lᵀ` takes as its next pivot the candidate that
//! explains most of what is left of the machines' mean score. The first `r` pivots are the centres,
//! and their coefficients are `L_r⁻ᵀ (L⁻¹ KᵀF)_r`, for any `r`.

use std::sync::Arc;

use faer::linalg::matmul::matmul;
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::{Accum, Col, Mat, MatMut, MatRef, Par};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::probes::{Answers, Probes, members, uncertainty};
use crate::error::Result;
use crate::kernel::{Basis, KernelFunction};
use crate::linalg::argmax;
use crate::linalg::cholesky;
use crate::parallel::{self, Job};
use crate::predict::{CoefficientBlock, Expansion, Layout, Terms};
use crate::simd::{Panels, Real};

/// ε, as a share of the mean diagonal. The usual one keeps the fit calm between probes. A wide kernel
/// with a large C lives on directions that only the slight one lets through.
pub(super) const USUAL_RIDGE: f64 = 1e-5;
pub(super) const SLIGHT_RIDGE: f64 = 1e-9;
/// A probe counts by how uncertain its class is, plus this share of the mean uncertainty, so that
/// confident answers stay confident.
const MIN_UNCERTAINTY: f64 = 0.2;
/// The batches of probes that are held at once, and the columns of one task's product.
const BATCHES: usize = 4;
const BAND: usize = 64;

/// The support vectors in a random order, in which those with large coefficients tend to come first.
pub(super) fn ranked<T: Real>(
    blocks: &[CoefficientBlock<T>],
    support: usize,
    seed: u64,
) -> Vec<u32> {
    let mut squares = vec![0.0; support];
    for CoefficientBlock { support, coefficients } in blocks {
        for (p, &at) in support.iter().enumerate() {
            let row = (0..coefficients.width).map(|j| coefficients.get(p, j).wide().powi(2));
            squares[at as usize] += row.sum::<f64>();
        }
    }
    // Exponential waiting times give a weighted sample without replacement.
    let mut random = Xoshiro256PlusPlus::seed_from_u64(!seed);
    let waits: Vec<f64> = squares.iter().map(|s| -random.random::<f64>().ln() / s.sqrt()).collect();
    let mut order: Vec<u32> = (0..support as u32).collect();
    order.sort_by(|&a, &b| waits[a as usize].total_cmp(&waits[b as usize]));
    order
}

pub(super) struct Selection<T> {
    kernel: KernelFunction,
    candidates: Basis<T>,
    layout: Layout,
    /// The weighted means of the candidates' values, and then of the scores.
    means: Col<f64>,
    /// `[K F]ᵀ K`; of the square at its top, only the lower triangle.
    moments: Mat<f64>,
    pivots: Vec<usize>,
    /// `L`, with a row for each candidate.
    factor: Mat<f64>,
}

impl<T: Real> Selection<T> {
    /// With no centre yet. The probes' scores have `layout`.
    pub fn new(
        kernel: KernelFunction,
        candidates: Basis<T>,
        probes: &Probes<T>,
        layout: Layout,
        job: &Job,
    ) -> Result<Self> {
        let count = candidates.len();
        let width = count + layout.columns * layout.machines;
        let mut this = Self {
            layout,
            means: Col::zeros(width),
            moments: Mat::zeros(width, count),
            pivots: Vec::new(),
            factor: Mat::new(),
            kernel,
            candidates,
        };
        let least = (MIN_UNCERTAINTY * probes.mean(uncertainty)).max(f64::EPSILON);
        let (mut total, mut design) = (0.0, Vec::new());
        for batches in probes.0.chunks(BATCHES) {
            job.check_cancelled()?;
            let roots: Vec<f64> = (batches.iter().flat_map(Answers::weighted_probabilities))
                .map(|(weight, p)| (weight * (uncertainty(p) + least)).sqrt())
                .collect();
            design.resize(roots.len() * width, 0.0);
            let rows = roots.len() / batches.len();
            let tasks = batches.iter().zip(roots.chunks(rows)).zip(design.chunks_mut(rows * width));
            parallel::for_each(tasks, |((answers, roots), out)| this.write(answers, roots, out));
            let design = MatRef::from_column_major_slice(&design, width, roots.len());
            total += roots.iter().map(|root| root * root).sum::<f64>();
            let roots = MatRef::from_column_major_slice(&roots, roots.len(), 1);
            matmul(this.means.as_mat_mut(), Accum::Add, design, roots, 1.0, Par::Seq);
            add_lower_product(this.moments.as_mut(), design);
        }
        this.means /= total;
        for (i, j) in (0..count).flat_map(|j| (j..width).map(move |i| (i, j))) {
            this.moments[(i, j)] = this.moments[(i, j)] / total - this.means[i] * this.means[j];
        }
        Ok(this)
    }

    /// Writes the rows of `[K F]` for a batch, times the `roots` of their weights and not centred.
    fn write(&self, answers: &Answers<T>, roots: &[f64], out: &mut [f64]) {
        let Layout { machines, stride, .. } = self.layout;
        let values = self.candidates.compute_kernel_rows(
            &self.kernel,
            &answers.points,
            &members(&answers.points),
        );
        let rows = (values.chunks_exact(values.len() / roots.len()))
            .zip(answers.scores.chunks_exact(self.layout.width()))
            .zip(out.chunks_exact_mut(self.means.nrows()));
        for (((values, scores), out), root) in rows.zip(roots) {
            let (left, right) = out.split_at_mut(self.candidates.len());
            left.iter_mut().zip(values).for_each(|(out, value)| *out = root * value.wide());
            for (out, scores) in right.chunks_exact_mut(machines).zip(scores.chunks(stride)) {
                out.iter_mut().zip(scores).for_each(|(out, score)| *out = root * score);
            }
        }
    }

    pub fn candidates(&self) -> usize {
        self.candidates.len()
    }

    /// The functions on at most `cap` centres, with this share of the mean diagonal as ε.
    pub fn fit(&mut self, ridge: f64, cap: usize, job: &Job) -> Result<Expansion<T>> {
        if cap < self.candidates.len() || self.take_all(ridge).is_none() {
            self.pick(ridge, cap, job)?;
        }
        Ok(self.expansion(cap))
    }

    /// ε, for this share of the mean diagonal.
    fn epsilon(&self, ridge: f64) -> f64 {
        let count = self.candidates.len();
        // The means' share stands for what rounding has left of a candidate that is constant.
        let size = |j: usize| self.moments[(j, j)] + 1e-6 * self.means[j].powi(2);
        (ridge * (0..count).map(size).sum::<f64>() / count as f64).max(1e-100)
    }

    /// Makes every candidate a centre, which needs no search for pivots.
    fn take_all(&mut self, ridge: f64) -> Option<()> {
        let (count, epsilon) = (self.candidates.len(), self.epsilon(ridge));
        (self.pivots, self.factor) =
            ((0..count).collect(), self.moments.subrows(0, count).to_owned());
        (0..count).for_each(|j| self.factor[(j, j)] += epsilon);
        cholesky(&mut self.factor)
    }

    /// Picks the best `centres`, or all candidates if those are fewer.
    pub fn pick(&mut self, ridge: f64, centres: usize, job: &Job) -> Result<()> {
        let (count, Layout { machines, columns, .. }) = (self.candidates.len(), self.layout);
        let (moments, epsilon) = (&self.moments, self.epsilon(ridge));
        // Each candidate's variance, and its covariances with the classes' summed scores, that the
        // centres so far leave.
        let mut variances: Vec<f64> = (0..count).map(|j| moments[(j, j)] + epsilon).collect();
        let mut covariances = Mat::from_fn(columns, count, |column, j| {
            (0..machines).map(|m| moments[(count + column * machines + m, j)]).sum::<f64>()
        });
        self.factor = Mat::zeros(count, centres.min(count));
        self.pivots.clear();
        for step in 0..self.factor.ncols() {
            job.check_cancelled()?;
            let gain = |j: usize| match variances[j] > 0.0 {
                true => {
                    covariances.col_as_slice(j).iter().map(|c| c * c).sum::<f64>() / variances[j]
                }
                false => -1.0,
            };
            let pivot = argmax((0..count).map(gain));
            let (known, rest) = self.factor.as_mut().split_at_col_mut(step);
            let (known, mut new) = (known.as_ref(), rest.col_mut(0));
            (0..count).for_each(|j| new[j] = moments[(j.max(pivot), j.min(pivot))]);
            new[pivot] += epsilon;
            let own = known.row(pivot).transpose();
            matmul(new.as_mut().as_mat_mut(), Accum::Add, known, own.as_mat(), -1.0, Par::Seq);
            let root = variances[pivot].sqrt();
            let explained = covariances.col_as_slice(pivot).to_vec();
            for j in 0..count {
                new[j] /= root;
                variances[j] -= new[j] * new[j];
                for (covariance, part) in covariances.col_as_slice_mut(j).iter_mut().zip(&explained)
                {
                    *covariance -= new[j] / root * part;
                }
            }
            variances[pivot] = 0.0;
            self.pivots.push(pivot);
        }
        Ok(())
    }

    /// The least-squares functions on the first `centres`.
    pub fn expansion(&self, centres: usize) -> Expansion<T> {
        let (count, pivots) =
            (self.candidates.len(), &self.pivots[..centres.min(self.pivots.len())]);
        let layout = Layout::packed(self.layout.machines, self.layout.columns);
        let (centres, outputs) = (pivots.len(), layout.machines * layout.columns);
        let factor = Mat::from_fn(centres, centres, |i, j| self.factor[(pivots[i], j)]);
        let mut solution =
            Mat::from_fn(centres, outputs, |i, j| self.moments[(count + j, pivots[i])]);
        solve_lower_triangular_in_place(factor.as_ref(), solution.as_mut(), Par::Seq);
        solve_upper_triangular_in_place(factor.transpose(), solution.as_mut(), Par::Seq);
        let (mut coefficients, mut intercepts) =
            (Panels::zeros(centres, outputs), vec![0.0; layout.width()]);
        for (j, intercept) in intercepts[..outputs].iter_mut().enumerate() {
            *intercept = self.means[count + j];
            for (i, &pivot) in pivots.iter().enumerate() {
                coefficients.set(i, j, T::of(solution[(i, j)]));
                *intercept -= solution[(i, j)] * self.means[pivot];
            }
        }
        let chosen: Vec<u32> = pivots.iter().map(|&pivot| pivot as u32).collect();
        let blocks =
            vec![CoefficientBlock { support: (0..centres as u32).collect(), coefficients }];
        let basis = Arc::new(self.candidates.select_vectors(&chosen));
        Expansion {
            terms: Terms::Kernel { kernel: self.kernel, basis, blocks },
            layout,
            intercepts,
        }
    }
}

/// Adds the first columns of `design · designᵀ` to `sum`, from the diagonal down. The bands are
/// fixed, so the result does not depend on the threads.
fn add_lower_product(mut sum: MatMut<f64>, design: MatRef<f64>) {
    let mut bands = Vec::new();
    while sum.ncols() > 0 {
        let (start, width) = (bands.len() * BAND, sum.ncols().min(BAND));
        let (band, rest) = sum.split_at_col_mut(width);
        bands.push((start, band.split_at_row_mut(start).1));
        sum = rest;
    }
    parallel::for_each(bands, |(start, band)| {
        let (left, right) = (design.split_at_row(start).1, design.subrows(start, band.ncols()));
        matmul(band, Accum::Add, left, right.transpose(), 1.0, Par::Seq);
    });
}
