//! Attribution of the kernel's L1 term, `Σ_i α_i φ(Σ_j d_j(x, z_i))`.
//!
//! The baseline row has every coordinate at 0, as missing values and unseen levels do. From there
//! to `x`, coordinate `j` changes the distance to basis vector `i` by `δ_ij`. Its contribution is
//! `Σ_i α_i s_i δ_ij`, where `s_i` is the secant slope of `φ` between the two distances. The
//! contributions sum to the change of the term.

use ndarray::Array2;

use super::secant::compute_secant_slopes;
use crate::components::contributions::{Attributor, Contributions};
use crate::data::Features;
use crate::features::{FeatureMap, L1Coordinate};
use crate::kernel::{Basis, KernelFunction, compute_l1_distance};
use crate::simd::{Real, dot, pad_length, with_simd};

pub(super) struct L1Attributor<'m> {
    coordinates: &'m [L1Coordinate],
    kernel: KernelFunction,
    /// Coordinates × padded basis vectors.
    basis_coordinates: Vec<Vec<f64>>,
    /// Each basis vector's distance from the baseline row, and the kernel value at that distance.
    baseline: [Vec<f64>; 2],
    /// Score columns × basis vectors.
    coefficients: Array2<f64>,
}

impl<'m> L1Attributor<'m> {
    /// Returns `None` if the kernel has no L1 term.
    pub fn new<T: Real>(
        map: &'m FeatureMap,
        kernel: &KernelFunction,
        basis: &Basis<T>,
        coefficients: &Array2<f64>,
    ) -> Option<Self> {
        let (Basis::Dense(panels), Some(term)) = (basis, kernel.l1) else { return None };
        let (kernel, width) = (kernel.to_l1_function(term), pad_length(panels.width));
        let coordinate =
            |p| (0..width).map(|basis_index| panels.get(p, basis_index).wide()).collect();
        let basis_coordinates: Vec<Vec<f64>> =
            (map.scaler.column_count()..panels.depth).map(coordinate).collect();
        let distances: Vec<f64> = (0..width)
            .map(|basis_index| basis_coordinates.iter().map(|z| z[basis_index].abs()).sum())
            .collect();
        let mut values = distances.clone();
        with_simd!(simd => kernel.apply(simd, &mut values));
        let (coordinates, baseline) = (&map.coordinates[..], [distances, values]);
        Some(Self {
            coordinates,
            kernel,
            basis_coordinates,
            baseline,
            coefficients: coefficients.clone(),
        })
    }
}

/// Writes `δ` for one coordinate with the value `x`.
#[inline(always)]
fn compute_distance_changes(
    coordinate: &L1Coordinate,
    x: f64,
    basis_coordinates: &[f64],
    out: &mut [f64],
) {
    let is_categorical = coordinate.variable.has_levels();
    for (out, &z) in out.iter_mut().zip(basis_coordinates) {
        *out = compute_l1_distance(x, z, is_categorical) - z.abs();
    }
}

impl Attributor for L1Attributor<'_> {
    fn add(&self, x: Features, rows: &[usize], contributions: &mut [Contributions]) {
        let [mut change, mut distances, mut values, mut slopes] =
            [(); 4].map(|()| vec![0.0; self.baseline[0].len()]);
        let mut amounts = vec![0.0; self.coefficients.nrows()];
        for (&row, row_contributions) in rows.iter().zip(contributions) {
            let value =
                |c: &L1Coordinate| f64::from(c.evaluate(x.get_value(row, c.variable.column)));
            distances.copy_from_slice(&self.baseline[0]);
            with_simd!(_simd => for (coordinate, basis_coordinates) in self.coordinates.iter().zip(&self.basis_coordinates) {
                compute_distance_changes(coordinate, value(coordinate), basis_coordinates, &mut change);
                distances.iter_mut().zip(&change).for_each(|(distance, change)| *distance += change);
            });
            let baseline = [&self.baseline[0][..], &self.baseline[1]];
            compute_secant_slopes(
                &self.kernel,
                baseline,
                [&mut distances, &mut values],
                &mut slopes,
            );
            with_simd!(_simd => for (coordinate, basis_coordinates) in self.coordinates.iter().zip(&self.basis_coordinates) {
                compute_distance_changes(coordinate, value(coordinate), basis_coordinates, &mut change);
                change.iter_mut().zip(&slopes).for_each(|(change, slope)| *change *= slope);
                for (amount, alpha) in amounts.iter_mut().zip(self.coefficients.rows()) {
                    *amount = dot(alpha.to_slice().unwrap_or_default(), &change);
                }
                row_contributions.add(coordinate.variable.column, |output| amounts[output]);
            });
        }
    }
}
