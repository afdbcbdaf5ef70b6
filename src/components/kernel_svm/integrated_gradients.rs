//! Attribution of a linear, RBF, polynomial or sigmoid term, by integrated gradients.
//!
//! The path is the straight line `t u` from the baseline point, which is the column means, or the
//! all-zero row if the points are sparse. Along it, the kernel's argument at basis vector `z` is
//! `D(t) = D(0) − 2 t u·z + t² u·u`, or `D(0) + t u·z`. Both are sums over the columns, so each
//! step divides the change of the kernel in proportion to the change of `D`. The steps sum to a
//! mean gradient `G`, and scaler output `j` contributes `u_j G_j`. Whitening is undone by the chain
//! rule.

use ndarray::Array2;

use super::secant::compute_secant_slopes;
use crate::components::contributions::{Attributor, Contributions};
use crate::data::Features;
use crate::features::FeatureMap;
use crate::kernel::{Basis, InvertedIndex, KernelFunction, Points, WIDTH_COUNT};
use crate::simd::{Buffer, Panels, Real, pad_length, with_simd};

/// Integration steps. The sum is exact for any count, and more steps barely change the proportions.
const STEP_COUNT: usize = 4;
/// Offsets are clamped to this magnitude, so that their squares fit `f32`.
const MAX_OFFSET: f64 = 1e15;

/// The feature map without whitening, in which each output has one source column.
struct UnwhitenedMap {
    map: FeatureMap,
    source_columns: Vec<usize>,
    baseline: Vec<f64>,
}

impl UnwhitenedMap {
    fn new(map: &FeatureMap) -> Self {
        let mut map = FeatureMap { coordinates: Vec::new(), ..map.clone() };
        map.scaler.mixing = Vec::new();
        let source_columns = match &map.encoder {
            Some(encoder) => encoder.outputs().map(|(column, _)| column).collect(),
            None => (0..map.input_count()).collect(),
        };
        let mut baseline = vec![f64::NAN; map.output_count()];
        map.scaler.apply(&mut baseline, &mut []);
        Self { map, source_columns, baseline }
    }

    /// For each row, the `(output, offset)` pairs in which it differs from the baseline.
    fn compute_offsets(&self, x: Features, rows: &[usize]) -> Vec<Vec<(usize, f64)>> {
        let points = Points::<f64>::from_map(&self.map, x, rows);
        let process_row = |row| {
            let mut offsets = Vec::new();
            points.for_each_term(row, |j, value| match self.baseline.get(j) {
                Some(&baseline) if value != baseline => {
                    offsets.push((j, (value - baseline).clamp(-MAX_OFFSET, MAX_OFFSET)));
                }
                _ => {}
            });
            offsets
        };
        (0..rows.len()).map(process_row).collect()
    }
}

pub(super) struct LinearAttributor {
    inputs: UnwhitenedMap,
    /// Scaler outputs × score columns.
    weights: Array2<f64>,
}

impl LinearAttributor {
    /// Sparse points have an extra weight for their centring offset, which is linear in the columns
    /// and is folded into their weights.
    pub fn new(map: &FeatureMap, mut weights: Array2<f64>) -> Self {
        if let Some(centring) = &map.scaler.sparse {
            let last = weights.row(centring.shift.len()).to_owned();
            let rows = weights.outer_iter_mut().zip(&centring.shift);
            rows.for_each(|(mut row, &shift)| row.scaled_add(shift, &last));
        }
        Self { inputs: UnwhitenedMap::new(map), weights }
    }
}

impl Attributor for LinearAttributor {
    fn add(&self, x: Features, rows: &[usize], contributions: &mut [Contributions]) {
        for (offsets, row_contributions) in
            self.inputs.compute_offsets(x, rows).into_iter().zip(contributions)
        {
            for (j, u) in offsets {
                row_contributions
                    .add(self.inputs.source_columns[j], |output| u * self.weights[[j, output]]);
            }
        }
    }
}

/// For a distance kernel, the basis vectors are relative to the baseline point.
enum BasisVectors<'m, T> {
    /// Outputs × basis vectors, and its transpose.
    Dense(Panels<T>, Panels<T>),
    /// The inverted index, and the shift still to be subtracted from each output.
    Sparse(&'m InvertedIndex, Vec<f64>),
}

pub(super) struct KernelAttributor<'m, T> {
    inputs: UnwhitenedMap,
    whitening: &'m [f64],
    kernel: KernelFunction,
    basis: BasisVectors<'m, T>,
    /// `D(0)` at each padded basis vector, and the kernel value there.
    baseline: [Vec<f64>; 2],
    /// Score columns × basis vectors.
    coefficients: Array2<f64>,
}

/// Densifies `entries` to `width` values, multiplied by `whitening` unless that is empty.
fn apply_whitening(
    whitening: &[f64],
    width: usize,
    entries: impl Iterator<Item = (usize, f64)>,
) -> Vec<f64> {
    let mut out = vec![0.0; width];
    for (j, value) in entries {
        match whitening.get(j * width..(j + 1) * width) {
            Some(matrix_row) => {
                out.iter_mut().zip(matrix_row).for_each(|(out, s)| *out += value * s)
            }
            None => out[j] = value,
        }
    }
    out
}

impl<'m, T: Real> KernelAttributor<'m, T> {
    /// Returns `None` if the kernel has only an L1 term.
    pub fn new(
        map: &'m FeatureMap,
        kernel: &KernelFunction,
        basis: &'m Basis<T>,
        coefficients: Array2<f64>,
    ) -> Option<Self> {
        let (width, basis_size, whitening) =
            (map.scaler.column_count(), basis.len(), &map.scaler.mixing[..]);
        if width == 0 || basis_size == 0 || kernel.mix == Some([0.0; WIDTH_COUNT]) {
            return None;
        }
        let (inputs, is_distance) = (UnwhitenedMap::new(map), kernel.uses_distance());
        let mut baseline_arguments = vec![0.0; pad_length(basis_size)];
        let basis_vectors = match (basis, &map.scaler.sparse) {
            (Basis::Dense(panels), _) => {
                let baseline =
                    apply_whitening(whitening, width, inputs.baseline.iter().copied().enumerate());
                let (mut by_output, mut by_basis) =
                    (Panels::zeros(width, basis_size), Panels::zeros(basis_size, width));
                for (index, baseline_arguments) in
                    baseline_arguments[..basis_size].iter_mut().enumerate()
                {
                    for (j, &baseline) in baseline.iter().enumerate() {
                        let z =
                            panels.get(j, index).wide() - if is_distance { baseline } else { 0.0 };
                        *baseline_arguments += z * if is_distance { z } else { baseline };
                        by_output.set(j, index, T::of(z));
                        by_basis.set(index, j, T::of(z));
                    }
                }
                BasisVectors::Dense(by_output, by_basis)
            }
            (Basis::Sparse(inverted), Some(centring)) => {
                for (baseline_arguments, correction) in
                    baseline_arguments.iter_mut().zip(&inverted.corrections)
                {
                    *baseline_arguments = if is_distance {
                        2.0 * correction
                    } else {
                        centring.half_norm - correction
                    };
                }
                let shift = if is_distance { vec![0.0; width] } else { centring.shift.clone() };
                BasisVectors::Sparse(inverted, shift)
            }
            _ => return None,
        };
        let mut values = baseline_arguments.clone();
        with_simd!(simd => kernel.apply(simd, &mut values));
        Some(Self {
            inputs,
            whitening,
            kernel: *kernel,
            basis: basis_vectors,
            baseline: [baseline_arguments, values],
            coefficients,
        })
    }

    /// Integrates along the path. Returns each basis vector's mean slope of the kernel in `D`,
    /// unweighted and weighted by `2t`. `dots` are `u·z`, and `norm` is `u·u`.
    fn integrate_slopes(&self, dots: &[f64], norm: f64) -> [Vec<f64>; 2] {
        let (factor, norm) = if self.kernel.uses_distance() { (-2.0, norm) } else { (1.0, 0.0) };
        let (mut from, mut to) = (self.baseline.clone(), self.baseline.clone());
        let [mut slopes, mut unweighted, mut weighted] = [(); 3].map(|()| vec![0.0; dots.len()]);
        let step_size = 1.0 / STEP_COUNT as f64;
        for t in (1..=STEP_COUNT).map(|step| step as f64 * step_size) {
            let [arguments, values] = &mut to;
            with_simd!(_simd => for ((out, baseline_arguments), dot) in arguments.iter_mut().zip(&self.baseline[0]).zip(dots) {
                *out = baseline_arguments + t * (factor * dot + t * norm);
            });
            compute_secant_slopes(
                &self.kernel,
                [&from[0], &from[1]],
                [arguments, values],
                &mut slopes,
            );
            with_simd!(_simd => for ((unweighted, weighted), slope) in unweighted.iter_mut().zip(&mut weighted).zip(&slopes) {
                *unweighted += step_size * slope;
                *weighted += step_size * (2.0 * t - step_size) * slope;
            });
            std::mem::swap(&mut from, &mut to);
        }
        [unweighted, weighted]
    }

    /// The terms of `G = scale · u + Σ_i weights_i z_i`: `(scale, weights)` for each score column.
    fn compute_gradient_terms(&self, dots: &[f64], norm: f64) -> Vec<(f64, Vec<T>)> {
        let ([unweighted, weighted], is_distance) =
            (self.integrate_slopes(dots, norm), self.kernel.uses_distance());
        let (scale_factor, weight_factor) = if is_distance { (1.0, -2.0) } else { (0.0, 1.0) };
        let process_column = |alpha: ndarray::ArrayView1<f64>| {
            let alpha = alpha.to_slice().unwrap_or_default();
            let scale = crate::simd::dot(alpha, &weighted);
            let weights =
                alpha.iter().zip(&unweighted).map(|(alpha, s)| T::of(weight_factor * alpha * s));
            (scale_factor * scale, weights.collect())
        };
        self.coefficients.outer_iter().map(process_column).collect()
    }

    fn add_dense(
        &self,
        basis_vectors: [&Panels<T>; 2],
        rows: &[Vec<(usize, f64)>],
        out: &mut [Contributions],
    ) {
        let (width, output_count) = (basis_vectors[0].depth, self.coefficients.nrows());
        let points: Vec<Vec<f64>> = rows
            .iter()
            .map(|offsets| apply_whitening(self.whitening, width, offsets.iter().copied()))
            .collect();
        let cast_points: Vec<Vec<T>> =
            points.iter().map(|u| u.iter().map(|&u| T::of(u)).collect()).collect();
        let dots = multiply_rows(cast_points.iter(), basis_vectors[0]);
        let process_row = |(u, dots): (&Vec<f64>, &[T])| {
            let dots: Vec<f64> = dots.iter().map(|dot| dot.wide()).collect();
            self.compute_gradient_terms(&dots, u.iter().map(|u| u * u).sum())
        };
        let terms: Vec<_> =
            points.iter().zip(dots.chunks(self.baseline[0].len())).flat_map(process_row).collect();
        let weighted_sums = multiply_rows(terms.iter().map(|term| &term.1), basis_vectors[1]);
        for (row, row_contributions) in out.iter_mut().enumerate() {
            let compute_gradient = |index: usize| -> Vec<f64> {
                let weighted_sums = &weighted_sums[index * pad_length(width)..];
                points[row]
                    .iter()
                    .zip(weighted_sums)
                    .map(|(u, z)| terms[index].0 * u + z.wide())
                    .collect()
            };
            let gradients: Vec<_> =
                (row * output_count..).take(output_count).map(compute_gradient).collect();
            for &(j, u) in &rows[row] {
                let matrix_row = self.whitening.get(j * width..(j + 1) * width);
                row_contributions.add(self.inputs.source_columns[j], |output| {
                    let gradient = &gradients[output];
                    let unwhiten = |matrix_row| crate::simd::dot(matrix_row, gradient);
                    u * matrix_row.map_or(gradient[j], unwhiten)
                });
            }
        }
    }

    fn add_sparse(
        &self,
        basis_vectors: &InvertedIndex,
        shift: &[f64],
        row: &[(usize, f64)],
        out: &mut Contributions,
    ) {
        let column = |j: usize| {
            let range = basis_vectors.starts[j]..basis_vectors.starts[j + 1];
            basis_vectors.basis_indices[range.clone()]
                .iter()
                .map(|&index| index as usize)
                .zip(&basis_vectors.values[range])
        };
        let shifted: f64 = row.iter().map(|&(j, u)| u * shift[j]).sum();
        let mut dots = vec![-shifted; self.baseline[0].len()];
        for &(j, u) in row {
            column(j).for_each(|(index, z)| dots[index] += u * z);
        }
        let terms = self.compute_gradient_terms(&dots, row.iter().map(|(_, u)| u * u).sum());
        let totals: Vec<f64> = terms
            .iter()
            .map(|(_, weights)| weights.iter().map(|weight| weight.wide()).sum())
            .collect();
        for &(j, u) in row {
            out.add(self.inputs.source_columns[j], |output| {
                let (scale, weights) = &terms[output];
                let weighted_sums: f64 =
                    column(j).map(|(index, z)| weights[index].wide() * z).sum();
                u * (scale * u + weighted_sums - totals[output] * shift[j])
            });
        }
    }
}

/// The product of each of `rows` with `panels`, as padded rows.
fn multiply_rows<'r, T: Real>(
    rows: impl Iterator<Item = &'r Vec<T>>,
    panels: &Panels<T>,
) -> Buffer<T> {
    let (rows, width): (Vec<&[T]>, _) =
        (rows.map(Vec::as_slice).collect(), pad_length(panels.width));
    let mut out = Buffer::zeros(rows.len() * width);
    panels.add_product(&rows, &mut out.chunks_exact_mut(width).collect::<Vec<_>>());
    out
}

impl<T: Real> Attributor for KernelAttributor<'_, T> {
    fn add(&self, x: Features, rows: &[usize], contributions: &mut [Contributions]) {
        let offsets = self.inputs.compute_offsets(x, rows);
        match &self.basis {
            BasisVectors::Dense(by_output, by_basis) => {
                self.add_dense([by_output, by_basis], &offsets, contributions)
            }
            BasisVectors::Sparse(inverted, shift) => {
                let pairs = offsets.iter().zip(contributions);
                pairs.for_each(|(row, row_contributions)| {
                    self.add_sparse(inverted, shift, row, row_contributions)
                });
            }
        }
    }
}
