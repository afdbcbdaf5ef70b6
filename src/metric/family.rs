//! The parameters of the learnt kernel of [`crate::kernel::terms`], and its value on a batch.
//!
//! The RBF term's coordinates are the transformed numeric columns, with one ARD weight each, times
//! the [`Whitening`] matrix. The L1 term's coordinates are lookup tables of single variables, each
//! with a weight and log scales.

use faer::Mat;

use super::Scalar;
use super::whitening::Whitening;
use crate::features::{KnotPosition, Marginal};
use crate::kernel::{Basis, Kernel, KernelFunction, L1Term, Points, WIDTH_COUNT, expand_widths};
use crate::linalg::multiply;
use crate::simd::{exp_in_place, pad_length, with_simd};

/// The indices of the two terms.
pub(super) const RBF: usize = 0;
pub(super) const L1: usize = 1;

/// The logarithms of one term's parameters. A term without weights is absent.
#[derive(Clone, Debug, Default)]
pub(super) struct TermParameters {
    pub gamma: f64,
    /// The mixture weights of the widths, before normalisation.
    pub mix: [f64; WIDTH_COUNT],
    pub weights: Vec<f64>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Parameters {
    /// The logarithm of the ridge.
    pub ridge: f64,
    /// The exponent of the [`Whitening`].
    pub alpha: f64,
    pub terms: [TermParameters; 2],
    /// The log scales of each L1 coordinate.
    pub log_scales: Vec<Vec<f64>>,
}

/// Selects the prior and the learning rate of a parameter.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ParameterKind {
    Unregularised,
    Alpha,
    /// A weight in the term with this index.
    Weight(usize),
    Scale,
}

impl Parameters {
    pub fn values_mut(&mut self) -> impl Iterator<Item = (ParameterKind, &mut f64)> {
        use ParameterKind::*;
        let terms = self.terms.iter_mut().enumerate().flat_map(|(index, term)| {
            let shared = term.mix.iter_mut().chain([&mut term.gamma]);
            let weights = term.weights.iter_mut().map(move |value| (Weight(index), value));
            shared.map(|value| (Unregularised, value)).chain(weights)
        });
        let scales = self.log_scales.iter_mut().flatten().map(|value| (Scale, value));
        [(Unregularised, &mut self.ridge), (Alpha, &mut self.alpha)]
            .into_iter()
            .chain(terms)
            .chain(scales)
    }

    /// The mixture weights of each term's widths: a softmax over both terms.
    pub fn compute_mixture_weights(&self) -> [[f64; WIDTH_COUNT]; 2] {
        let mixes = self.terms.each_ref().map(|term| match term.weights.is_empty() {
            true => [0.0; WIDTH_COUNT],
            false => term.mix.map(f64::exp),
        });
        let total: f64 = mixes.as_flattened().iter().sum();
        mixes.map(|mix| mix.map(|weight| weight / total))
    }
}

/// A variable of the L1 term, with the position of each row of the sample.
pub(super) struct L1Variable<'m> {
    pub marginal: &'m Marginal,
    pub positions: Vec<KnotPosition>,
}

/// The inputs of the kernel on all rows of the sample.
pub(super) struct KernelFamily<'m> {
    /// The transformed numeric columns, as columns × rows.
    pub numeric_values: Mat<f32>,
    pub whitening: Option<Whitening>,
    /// Numeric variables, followed by categorical ones.
    pub variables: Vec<L1Variable<'m>>,
}

/// A kernel of the family, with everything that does not depend on the batch.
pub(super) struct ParametrisedKernel<'f, T> {
    pub family: &'f KernelFamily<'f>,
    pub parameters: &'f Parameters,
    /// With γ = 1: each term's γ is folded into its coordinates.
    pub function: KernelFunction,
    pub mixes: [[f64; WIDTH_COUNT]; 2],
    numeric_scales: Vec<T>,
    /// The whitening matrix and its derivative in α.
    pub whitening: Option<[Mat<T>; 2]>,
    /// The lookup table of each L1 coordinate.
    pub tables: Vec<Vec<f32>>,
}

/// The coordinates of some rows.
pub(super) struct BatchPoints<T> {
    /// The weighted numeric columns before whitening, as columns × rows.
    pub weighted: Mat<T>,
    pub points: Points<'static, T>,
}

impl KernelFamily<'_> {
    pub fn parametrise<'f, T: Scalar>(
        &'f self,
        parameters: &'f Parameters,
    ) -> ParametrisedKernel<'f, T> {
        let ([rbf, l1], mixes) = (&parameters.terms, parameters.compute_mixture_weights());
        let levels = self.variables.iter().filter(|v| v.marginal.variable.has_levels()).count();
        let l1_term = L1Term { numbers: self.variables.len() - levels, levels, mix: mixes[L1] };
        let compute_table = |(index, variable): (usize, &L1Variable)| {
            let weight = l1.weights.get(index).map_or(0.0, |weight| (weight + l1.gamma).exp());
            variable.marginal.compute_coordinate_table(weight, &parameters.log_scales[index])
        };
        let whitening = self.whitening.as_ref();
        ParametrisedKernel {
            family: self,
            parameters,
            function: KernelFunction {
                kind: Kernel::Rbf,
                mix: Some(mixes[RBF]),
                l1: Some(l1_term),
                ..KernelFunction::LINEAR
            },
            mixes,
            numeric_scales: rbf
                .weights
                .iter()
                .map(|w| T::of((w + rbf.gamma / 2.0).exp()))
                .collect(),
            whitening: whitening.map(|w| w.compute_matrix_and_derivative(parameters.alpha)),
            tables: self.variables.iter().enumerate().map(compute_table).collect(),
        }
    }
}

impl<T: Scalar> ParametrisedKernel<'_, T> {
    pub fn compute_points(&self, rows: &[usize]) -> BatchPoints<T> {
        let KernelFamily { numeric_values, variables, .. } = self.family;
        let numeric_count = numeric_values.nrows();
        let weighted = Mat::from_fn(numeric_count, rows.len(), |j, i| {
            T::of(numeric_values[(j, rows[i])].into()) * self.numeric_scales[j]
        });
        let whitened =
            self.whitening.as_ref().map(|[matrix, _]| multiply(matrix.as_ref(), weighted.as_ref()));
        let dimension = numeric_count + variables.len();
        let mut values = vec![T::zero(); rows.len() * dimension];
        for (i, (point, &row)) in values.chunks_exact_mut(dimension).zip(rows).enumerate() {
            let (numeric, coordinates) = point.split_at_mut(numeric_count);
            numeric.copy_from_slice(whitened.as_ref().unwrap_or(&weighted).col_as_slice(i));
            for ((out, variable), table) in coordinates.iter_mut().zip(variables).zip(&self.tables)
            {
                *out = T::of(variable.positions[row].interpolate(table).into());
            }
        }
        BatchPoints { weighted, points: Points::dense(dimension, values) }
    }

    /// For each term that is present, the distances between all `points`, in padded columns.
    pub fn compute_distances(&self, points: &Points<T>) -> [Option<Mat<T>>; 2] {
        let rows: Vec<u32> = points.indices().collect();
        let (basis, stride) = (Basis::new(&self.function, points, &rows), pad_length(rows.len()));
        [RBF, L1].map(|term| {
            self.parameters.terms[term].weights.first()?;
            let mut distances = Mat::zeros(stride, rows.len());
            let mut out: Vec<&mut [T]> = (distances.col_iter_mut())
                .filter_map(|column| Some(column.try_as_col_major_mut()?.as_slice_mut()))
                .collect();
            match term {
                RBF => basis.compute_pairwise(&self.function, points, &rows, 0..stride, &mut out),
                _ => basis.compute_l1_distances(&self.function, points, &rows, 0..stride, &mut out),
            }
            Some(distances)
        })
    }

    /// For each term that is present, `exp(−distance)`: its kernel at the widest width.
    pub fn compute_widest_kernels(&self, points: &Points<T>) -> [Option<Mat<T>>; 2] {
        let mut kernels = self.compute_distances(points);
        for kernel in kernels.iter_mut().flatten() {
            for j in 0..kernel.ncols() {
                let column = kernel.col_as_slice_mut(j);
                column.iter_mut().for_each(|distance| *distance = -*distance);
                exp_in_place(column);
            }
        }
        kernels
    }

    /// The square kernel matrix, from the result of [`Self::compute_widest_kernels`].
    pub fn mix_kernels(&self, widest_kernels: &[Option<Mat<T>>; 2]) -> Mat<T> {
        let size = widest_kernels.iter().flatten().next().map_or(0, Mat::ncols);
        let mut kernel = Mat::<T>::zeros(size, size);
        for (widest, mix) in widest_kernels.iter().zip(self.mixes) {
            let (Some(widest), mix) = (widest, mix.map(T::of)) else { continue };
            with_simd!(_simd => for j in 0..size {
                for (entry, &widest) in kernel.col_as_slice_mut(j).iter_mut().zip(widest.col_as_slice(j)) {
                    let values = expand_widths(widest);
                    for width in 0..WIDTH_COUNT {
                        *entry += values[width] * mix[width];
                    }
                }
            });
        }
        kernel
    }

    pub fn compute_kernel_matrix(&self, rows: &[usize]) -> Mat<T> {
        self.mix_kernels(&self.compute_widest_kernels(&self.compute_points(rows).points))
    }
}
