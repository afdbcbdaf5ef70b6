//! The gradient of the surrogate loss in the kernel's parameters, by backpropagation through the
//! mixture of widths, the distances and the coordinates.

use faer::{Mat, MatRef};
use pulp::Simd;

use super::Scalar;
use super::family::{BatchPoints, L1, Parameters, ParametrisedKernel, RBF, TermParameters};
use super::surrogate::Batch;
use crate::features::KnotPosition;
use crate::kernel::{Points, WIDTH_COUNT, WIDTH_RATIO, expand_widths};
use crate::linalg::multiply;
use crate::simd::{Lanes, STRIP, pad_length, with_simd};

impl<T: Scalar> ParametrisedKernel<'_, T> {
    /// The gradient of the summed loss of `batch`; none if it is not finite.
    pub fn compute_gradient(&self, batch: &Batch) -> Option<Parameters> {
        let (size, ridge) = (batch.rows.len(), self.parameters.ridge.exp());
        let points = self.compute_points(&batch.rows);
        let widest_kernels = self.compute_widest_kernels(&points.points);
        let fit = batch.fit_leave_one_out(self.mix_kernels(&widest_kernels), ridge)?;
        let kernel_gradient = fit.compute_kernel_gradient(pad_length(size));
        let trace: f64 = (0..size).map(|i| kernel_gradient[(i, i)].wide()).sum();
        let mut gradient = Parameters { ridge: ridge * trace, ..Parameters::default() };
        for (term, widest) in widest_kernels.into_iter().enumerate() {
            let Some(mut matrix) = widest else { continue };
            let mix = backpropagate_mixture(&kernel_gradient, &mut matrix, self.mixes[term]);
            let weights = match term {
                RBF => self.backpropagate_rbf(&matrix, &points, &mut gradient.alpha),
                _ => self.backpropagate_l1(&matrix, &points.points, &batch.rows, &mut gradient),
            };
            let gamma = weights.iter().sum::<f64>() / if term == L1 { 1.0 } else { 2.0 };
            gradient.terms[term] = TermParameters { gamma, mix, weights };
        }
        // Through the softmax of the mixture weights.
        let slopes = gradient.terms.iter().flat_map(|term| term.mix);
        let mean: f64 = slopes.zip(self.mixes.as_flattened()).map(|(a, b)| a * b).sum();
        for (term, mix) in gradient.terms.iter_mut().zip(self.mixes) {
            term.mix = std::array::from_fn(|width| mix[width] * (term.mix[width] - mean));
        }
        let is_finite = gradient.values_mut().all(|(_, slope)| slope.is_finite());
        is_finite.then_some(gradient)
    }

    /// Returns the gradient in the RBF term's log weights, and sets that in α.
    fn backpropagate_rbf(
        &self,
        distance_gradient: &Mat<T>,
        BatchPoints { weighted, points }: &BatchPoints<T>,
        alpha_gradient: &mut f64,
    ) -> Vec<f64> {
        let (numeric_count, size) = weighted.shape();
        let z = MatRef::from_column_major_slice(points.rows(0..size), points.column_count, size)
            .subrows(0, numeric_count);
        let distance_gradient = distance_gradient.subrows(0, size);
        let sums: Vec<T> = distance_gradient.col_iter().map(|column| column.sum()).collect();
        let products = multiply(z, distance_gradient);
        let mut point_gradient = Mat::from_fn(numeric_count, size, |j, i| {
            T::of(4.0) * (sums[i] * z[(j, i)] - products[(j, i)])
        });

        let dot_rows = |a: &Mat<T>, b: &Mat<T>| {
            let mut dots = vec![0.0; numeric_count];
            for i in 0..size {
                for ((dot, &a), &b) in dots.iter_mut().zip(a.col_as_slice(i)).zip(b.col_as_slice(i))
                {
                    *dot += (a * b).wide();
                }
            }
            dots
        };
        if let Some([matrix, derivative]) = &self.whitening {
            let tangent = multiply(derivative.as_ref(), weighted.as_ref());
            *alpha_gradient = dot_rows(&tangent, &point_gradient).iter().sum();
            point_gradient = multiply(matrix.as_ref(), point_gradient.as_ref());
        }
        dot_rows(weighted, &point_gradient)
    }

    /// Returns the gradient in the L1 term's log weights, and appends that in its log scales.
    fn backpropagate_l1(
        &self,
        distance_gradient: &Mat<T>,
        points: &Points<T>,
        rows: &[usize],
        gradient: &mut Parameters,
    ) -> Vec<f64> {
        let offset = self.family.numeric_values.nrows();
        let [mut coordinates, mut slopes] =
            [(); 2].map(|()| vec![T::zero(); distance_gradient.nrows()]);
        let mut weights = Vec::new();
        for (index, variable) in self.family.variables.iter().enumerate() {
            (0..rows.len()).for_each(|i| coordinates[i] = points.row(i)[offset + index]);
            with_simd!(simd => match variable.marginal.variable.has_levels() {
                true => sum_distance_slopes::<T, _, true>(simd, distance_gradient, &coordinates, &mut slopes),
                false => sum_distance_slopes::<T, _, false>(simd, distance_gradient, &coordinates, &mut slopes),
            });
            weights.push(self.backpropagate_coordinate(index, &slopes, rows, gradient));
        }
        weights
    }

    /// Returns the gradient in the log weight of L1 coordinate `index`, and appends that in its log
    /// scales. `slopes` is the gradient in its value at each of `rows`.
    fn backpropagate_coordinate(
        &self,
        index: usize,
        slopes: &[T],
        rows: &[usize],
        gradient: &mut Parameters,
    ) -> f64 {
        let (variable, table) = (&self.family.variables[index], &self.tables[index]);
        let mut table_gradient = vec![0.0; table.len()];
        for (&row, slope) in rows.iter().zip(slopes) {
            let KnotPosition { node, fraction } = variable.positions[row];
            table_gradient[node as usize] += slope.wide() * f64::from(1.0 - fraction);
            table_gradient[node as usize + 1] += slope.wide() * f64::from(fraction);
        }
        let scale_count = self.parameters.log_scales[index].len();
        gradient.log_scales.push(variable.marginal.backpropagate_table(
            table,
            &table_gradient,
            scale_count,
        ));
        table.iter().zip(table_gradient).map(|(&entry, slope)| f64::from(entry) * slope).sum()
    }
}

/// Returns the gradient in one term's mixture weights. Replaces `matrix`, the term's widest kernel,
/// by the gradient in its distances.
fn backpropagate_mixture<T: Scalar>(
    kernel_gradient: &Mat<T>,
    matrix: &mut Mat<T>,
    mix: [f64; WIDTH_COUNT],
) -> [f64; WIDTH_COUNT] {
    let rates: [T; WIDTH_COUNT] =
        std::array::from_fn(|width| T::of(-mix[width] * WIDTH_RATIO.powi(width as i32)));
    let mut sums = [[T::zero(); STRIP]; WIDTH_COUNT];
    with_simd!(_simd => for j in 0..matrix.ncols() {
        let slopes = kernel_gradient.col_as_slice(j).as_chunks::<STRIP>().0;
        for (entries, slopes) in matrix.col_as_slice_mut(j).as_chunks_mut::<STRIP>().0.iter_mut().zip(slopes) {
            for lane in 0..STRIP {
                let (values, mut derivative) = (expand_widths(entries[lane]), T::zero());
                for width in 0..WIDTH_COUNT {
                    sums[width][lane] += slopes[lane] * values[width];
                    derivative += rates[width] * values[width];
                }
                entries[lane] = slopes[lane] * derivative;
            }
        }
        // The distance of a row to itself is constant.
        matrix[(j, j)] = T::zero();
    });
    sums.map(|lanes| lanes.iter().map(|sum| sum.wide()).sum())
}

/// Writes `2 Σ_j G_ij ∂d(z_i, z_j)/∂z_i`, the gradient in each row's value of one L1 coordinate `z`,
/// where `G` is the gradient in the distances. Equal values contribute 0.
#[inline(always)]
fn sum_distance_slopes<T: Scalar, S: Simd, const IS_CATEGORICAL: bool>(
    simd: S,
    distance_gradient: &Mat<T>,
    coordinates: &[T],
    out: &mut [T],
) {
    let (lane_count, zero) = (Lanes::<T, S>::COUNT, Lanes::splat(simd, T::zero()));
    let sign_bit = Lanes::splat(simd, -T::zero());
    out.fill(T::zero());
    for (j, &other) in coordinates[..distance_gradient.ncols()].iter().enumerate() {
        let other = Lanes::splat(simd, other);
        let inputs = (coordinates.chunks_exact(lane_count))
            .zip(distance_gradient.col_as_slice(j).chunks_exact(lane_count));
        for (out, (values, slopes)) in out.chunks_exact_mut(lane_count).zip(inputs) {
            let (values, slopes) = (Lanes::load(simd, values), Lanes::load(simd, slopes));
            let magnitude = values.if_unequal(other, zero.constant(2.0));
            let derivative = if IS_CATEGORICAL {
                magnitude
            } else {
                magnitude.or((values - other).and(sign_bit))
            };
            slopes.mul_add(derivative, Lanes::load(simd, out)).store(out);
        }
    }
}
