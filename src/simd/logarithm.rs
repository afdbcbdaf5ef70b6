//! A logarithm without branches or tables, which the compiler can vectorise.
//!
//! With `x = 2ᵏ m`, `√½ ≤ m < √2` and `s = (m − 1)/(m + 1)`, `ln x = k ln 2 + 2 (s + s³/3 + s⁵/5 + …)`.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2};

/// `s²` is below 0.03, so this many terms reach the rounding error.
const SERIES_TERM_COUNT: u32 = 10;
const MANTISSA_BITS: u32 = f64::MANTISSA_DIGITS - 1;

/// `ln x`, for a positive normal `x`.
#[inline(always)]
pub(crate) fn ln(x: f64) -> f64 {
    let (min_mantissa, one) = (FRAC_1_SQRT_2.to_bits(), 1f64.to_bits());
    let shifted = x.to_bits().wrapping_add(one - min_mantissa);
    let m = f64::from_bits((shifted & ((1 << MANTISSA_BITS) - 1)) + min_mantissa);
    // Writing an integer into the mantissa of 2⁵² converts it to a float without a scalar
    // instruction.
    let two_pow_52 = (1u64 << MANTISSA_BITS) as f64;
    let k =
        f64::from_bits(two_pow_52.to_bits() | (shifted >> MANTISSA_BITS)) - (two_pow_52 + 1023.0);
    let s = (m - 1.0) / (m + 1.0);
    let mut series = 0.0;
    for n in (0..SERIES_TERM_COUNT).rev() {
        series = series * (s * s) + 2.0 / f64::from(2 * n + 1);
    }
    k * LN_2 + s * series
}

/// Applies a branch-free `function` to eight values at a time, padding the last chunk.
#[inline(always)]
pub(crate) fn map_in_place(values: &mut [f64], function: impl Fn(f64) -> f64) {
    let (chunks, remainder) = values.as_chunks_mut::<8>();
    let mut last = [1.0; 8];
    last[..remainder.len()].copy_from_slice(remainder);
    for chunk in chunks.iter_mut().chain((!remainder.is_empty()).then_some(&mut last)) {
        // Without `black_box`, the compiler vectorises the outer loop, which helps only long
        // slices.
        for value in std::hint::black_box(chunk) {
            *value = function(*value);
        }
    }
    remainder.copy_from_slice(&last[..remainder.len()]);
}

#[inline(always)]
pub(crate) fn ln_in_place(values: &mut [f64]) {
    map_in_place(values, ln);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::with_simd;

    #[test]
    fn ln_is_accurate_to_rounding_and_the_same_in_vectors() {
        let exponents = (-3000..3001).map(|step| f64::from(step).powi(3) * 2.5e-8);
        let values: Vec<f64> = exponents.map(f64::exp).collect();
        let mut logs = values.clone();
        with_simd!(_simd => ln_in_place(&mut logs));
        for (&x, &log) in values.iter().zip(&logs) {
            assert!((log - x.ln()).abs() <= 3.0 * f64::EPSILON * x.ln().abs(), "{x}");
            assert_eq!(log, ln(x));
        }
    }
}
