//! The definition of the learnt kernel, shared by learning, prediction, explanation and export.
//!
//! ```text
//! K(x, z) = Σ_j mix_j exp(−4ʲ γ ‖x − z‖²) + Σ_j mix′_j exp(−4ʲ γ Σ_v d(x_v, z_v))
//! ```
//!
//! The RBF term uses the first coordinates of a point, and the L1 term the remaining ones, with the
//! distance `d` of [`compute_l1_distance`]. Each term is a mixture of [`WIDTH_COUNT`] widths. Width
//! `j + 1` is the fourth power of width `j`, so a mixture costs one `exp` and a few multiplications.

use std::ops::Mul;

use pulp::Simd;

use crate::simd::{Lanes, Real};

/// The number of widths in the mixture of each term.
pub(crate) const WIDTH_COUNT: usize = 4;
/// The ratio between the γ of consecutive widths, which [`compute_next_width`] implements.
pub(crate) const WIDTH_RATIO: f64 = 4.0;
/// A kernel value is raised to at least this before its fourth power is taken. That power is
/// negligible, but not subnormal in `f32`, which would be slow.
pub(crate) const MIN_WIDTH_BASE: f64 = 1e-5;

/// The kernel value at the next narrower width. `base` is the value at the current width, after
/// clamping to [`MIN_WIDTH_BASE`].
#[inline(always)]
fn compute_next_width<V: Copy + Mul<Output = V>>(base: V) -> V {
    (base * base) * (base * base)
}

/// The kernel values at all widths, from the value at the widest.
#[inline(always)]
pub(crate) fn expand_widths<T: Real>(widest: T) -> [T; WIDTH_COUNT] {
    let (mut values, floor) = ([widest; WIDTH_COUNT], T::of(MIN_WIDTH_BASE));
    for width in 1..WIDTH_COUNT {
        let previous = values[width - 1];
        values[width] = compute_next_width(if previous > floor { previous } else { floor });
    }
    values
}

/// The mixture of the widths `0..=last_width` for `N` vectors of `values` at the widest.
#[inline(always)]
pub(super) fn mix_widths<T: Real, S: Simd, const N: usize>(
    simd: S,
    mut values: [Lanes<T, S>; N],
    mix: &[T; WIDTH_COUNT],
    last_width: usize,
) -> [Lanes<T, S>; N] {
    let floor = values[0].constant(MIN_WIDTH_BASE);
    let mut sums = values;
    for sum in &mut sums {
        *sum = *sum * Lanes::splat(simd, mix[0]);
    }
    for &weight in mix[1..].iter().take(last_width) {
        for (value, sum) in values.iter_mut().zip(&mut sums) {
            *value = compute_next_width(value.max(floor));
            *sum = value.mul_add(Lanes::splat(simd, weight), *sum);
        }
    }
    sums
}

/// The distance between the values `a` and `b` of one coordinate of the L1 term.
///
/// It is `|a − b|` for a numeric variable. A categorical variable has a star metric: its coordinate
/// is the radius of the level, and distinct levels are `a + b` apart.
#[inline(always)]
pub(crate) fn compute_l1_distance<T: Real>(a: T, b: T, is_categorical: bool) -> T {
    match is_categorical {
        true if a == b => T::zero(),
        true => a + b,
        false => (a - b).abs(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::{Basis, Kernel, KernelFunction, L1Term, Points};

    #[test]
    fn vectorised_kernel_matches_scalar_definition_and_closed_form() {
        const GAMMA: f64 = 0.2;
        let (rbf_mix, l1_mix) = ([0.3, 0.1, 0.05, 0.05], [0.2, 0.15, 0.1, 0.05]);
        // Two RBF coordinates, one numeric L1 coordinate, and one level's radius.
        let rows = [[0.0, 0.1, 0.5, 0.3], [0.2, 0.0, 0.4, 0.3], [9.0, -1.0, -2.0, 0.7]];
        let kernel = KernelFunction {
            mix: Some(rbf_mix),
            l1: Some(L1Term { numbers: 1, levels: 1, mix: l1_mix }),
            ..KernelFunction::new(Kernel::Rbf, GAMMA, 1, 0.0).unwrap()
        };
        let points = Points::<f64>::dense(4, rows.concat());
        let basis = Basis::new(&kernel, &points, &[0, 1, 2]);
        for (row_index, x) in (0..).zip(rows) {
            let actual = basis.compute_kernel_rows(&kernel, &points, &[row_index]);
            for (z, actual) in rows.iter().zip(actual.iter()) {
                let squared = (x[0] - z[0]).powi(2) + (x[1] - z[1]).powi(2);
                let l1 =
                    compute_l1_distance(x[2], z[2], false) + compute_l1_distance(x[3], z[3], true);
                let mut expected = 0.0;
                for (distance, mix) in [(squared, rbf_mix), (l1, l1_mix)] {
                    for (width, value) in (0..).zip(expand_widths((-GAMMA * distance).exp())) {
                        let exact = (-GAMMA * WIDTH_RATIO.powi(width) * distance).exp();
                        assert!((value - exact).abs() < 1e-12, "width {width} at {distance}");
                        expected += mix[width as usize] * value;
                    }
                }
                assert!((actual - expected).abs() < 1e-12, "{actual} for {expected}");
            }
        }
    }
}
