//! One vector register of `f32` or `f64`, with ordinary operators.

use std::fmt::Debug;
use std::ops::{Add, Div, Mul, Sub};

use bytemuck::{Pod, cast, cast_slice};
use num_traits::{Float, NumAssign};
use pulp::Simd;
use serde::Serialize;
use serde::de::DeserializeOwned;

macro_rules! declare_binary {
    ($($name:ident)*) => {$(
        fn $name<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    )*};
}

/// A float type, with pulp's operations for it under names that generic code can use.
pub(crate) trait Real:
    Float + NumAssign + Pod + Default + Debug + Send + Sync + Serialize + DeserializeOwned
{
    type Vector<S: Simd>: Pod;
    const MANTISSA_BITS: u32;
    const EXPONENT_BIAS: u32;
    /// Degree of the Taylor polynomial that gives `exp` to rounding on `|r| ≤ ln 2 / 2`.
    const EXP_DEGREE: usize;
    /// `exp` is flushed to 0 below this argument, to avoid slow subnormal products.
    const EXP_FLOOR: f64;

    fn of(value: f64) -> Self;
    fn wide(self) -> f64;
    fn with_bits(bits: u64) -> Self;
    fn bits(self) -> u64;
    fn splat<S: Simd>(simd: S, value: Self) -> Self::Vector<S>;
    fn reduce_max<S: Simd>(simd: S, a: Self::Vector<S>) -> Self;
    fn fused_mul_add<S: Simd>(simd: S, operands: [Self::Vector<S>; 3]) -> Self::Vector<S>;
    /// `if a < b { c } else { d }`.
    fn select_less<S: Simd>(simd: S, operands: [Self::Vector<S>; 4]) -> Self::Vector<S>;
    /// `if a == b { 0 } else { c }`.
    fn zero_if_equal<S: Simd>(simd: S, operands: [Self::Vector<S>; 3]) -> Self::Vector<S>;
    declare_binary!(sum difference product quotient maximum minimum and or);
}

macro_rules! implement_real {
    ($float:ty, $bits:ty, $vector:ident, exp($degree:expr, $floor:expr),
     $splat:ident $reduce_max:ident $fused_mul_add:ident $less:ident $equal:ident $select:ident,
     $($name:ident = $op:ident)*) => {
        impl Real for $float {
            type Vector<S: Simd> = S::$vector;
            const MANTISSA_BITS: u32 = <$float>::MANTISSA_DIGITS - 1;
            const EXPONENT_BIAS: u32 = <$float>::MAX_EXP as u32 - 1;
            const EXP_DEGREE: usize = $degree;
            const EXP_FLOOR: f64 = $floor;

            #[inline(always)]
            fn of(value: f64) -> Self { value as Self }
            #[inline(always)]
            fn wide(self) -> f64 { self.into() }
            #[inline(always)]
            fn with_bits(bits: u64) -> Self { Self::from_bits(bits as $bits) }
            #[inline(always)]
            fn bits(self) -> u64 { self.to_bits().into() }
            #[inline(always)]
            fn splat<S: Simd>(simd: S, value: Self) -> S::$vector { simd.$splat(value) }
            #[inline(always)]
            fn reduce_max<S: Simd>(simd: S, a: S::$vector) -> Self { simd.$reduce_max(a) }
            #[inline(always)]
            fn fused_mul_add<S: Simd>(simd: S, [a, b, c]: [S::$vector; 3]) -> S::$vector {
                simd.$fused_mul_add(a, b, c)
            }
            #[inline(always)]
            fn select_less<S: Simd>(simd: S, [a, b, c, d]: [S::$vector; 4]) -> S::$vector {
                simd.$select(simd.$less(a, b), c, d)
            }
            #[inline(always)]
            fn zero_if_equal<S: Simd>(simd: S, [a, b, c]: [S::$vector; 3]) -> S::$vector {
                simd.$select(simd.$equal(a, b), simd.$splat(0.0), c)
            }
            $(
                #[inline(always)]
                fn $name<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> S::$vector {
                    simd.$op(a, b)
                }
            )*
        }
    };
}

implement_real!(f32, u32, f32s, exp(6, -50.0),
    splat_f32s reduce_max_f32s mul_add_e_f32s less_than_f32s equal_f32s select_f32s,
    sum = add_f32s difference = sub_f32s product = mul_f32s quotient = div_f32s
    maximum = max_f32s minimum = min_f32s and = and_f32s or = or_f32s);
implement_real!(f64, u64, f64s, exp(12, -600.0),
    splat_f64s reduce_max_f64s mul_add_e_f64s less_than_f64s equal_f64s select_f64s,
    sum = add_f64s difference = sub_f64s product = mul_f64s quotient = div_f64s
    maximum = max_f64s minimum = min_f64s and = and_f64s or = or_f64s);

#[derive(Clone, Copy)]
pub(crate) struct Lanes<T: Real, S: Simd>(S, T::Vector<S>);

macro_rules! binary_methods {
    ($($visibility:vis $method:ident = $op:ident),*) => {$(
        #[inline(always)]
        $visibility fn $method(self, other: Self) -> Self {
            Self(self.0, T::$op(self.0, self.1, other.1))
        }
    )*};
}

macro_rules! operators {
    ($($operator:ident::$method:ident = $op:ident),*) => {$(
        impl<T: Real, S: Simd> $operator for Lanes<T, S> {
            type Output = Self;
            binary_methods!($method = $op);
        }
    )*};
}
operators!(Add::add = sum, Sub::sub = difference, Mul::mul = product, Div::div = quotient);

impl<T: Real, S: Simd> Lanes<T, S> {
    pub const COUNT: usize = size_of::<T::Vector<S>>() / size_of::<T>();

    binary_methods!(pub max = maximum, pub min = minimum, pub and = and, pub or = or);

    #[inline(always)]
    pub fn splat(simd: S, value: T) -> Self {
        Self(simd, T::splat(simd, value))
    }

    /// `value` in every lane, for the instruction set of `self`.
    #[inline(always)]
    pub fn constant(self, value: f64) -> Self {
        Self::splat(self.0, T::of(value))
    }

    #[inline(always)]
    pub fn load(simd: S, values: &[T]) -> Self {
        Self(simd, bytemuck::pod_read_unaligned(cast_slice(&values[..Self::COUNT])))
    }

    #[inline(always)]
    pub fn store(self, values: &mut [T]) {
        values[..Self::COUNT].copy_from_slice(cast_slice(&[self.1]));
    }

    #[inline(always)]
    pub fn mul_add(self, factor: Self, addend: Self) -> Self {
        Self(self.0, T::fused_mul_add(self.0, [self.1, factor.1, addend.1]))
    }

    #[inline(always)]
    pub fn if_below(self, limit: Self, then: Self, otherwise: Self) -> Self {
        Self(self.0, T::select_less(self.0, [self.1, limit.1, then.1, otherwise.1]))
    }

    /// `value`, and 0 in the lanes where `self` equals `other`.
    #[inline(always)]
    pub fn if_unequal(self, other: Self, value: Self) -> Self {
        Self(self.0, T::zero_if_equal(self.0, [self.1, other.1, value.1]))
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        self.and(Self::splat(self.0, T::with_bits(T::neg_zero().bits() - 1)))
    }

    #[inline(always)]
    pub fn reduce_max(self) -> T {
        T::reduce_max(self.0, self.1)
    }

    /// `eˣ`, for `x` that does not overflow.
    #[inline(always)]
    pub fn exp(self) -> Self {
        Self::exp_array([self])[0]
    }

    /// `eˣ` of several vectors, as `2ⁿ eʳ`. Interleaving them hides the latency of each dependency
    /// chain.
    #[inline(always)]
    pub fn exp_array<const N: usize>(x: [Self; N]) -> [Self; N] {
        // ln 2 in two parts; the first has so few bits that its product with n is exact.
        const LN_2_HEAD: f64 = 0.693_359_375;
        const LN_2_TAIL: f64 = -2.121_944_400_546_905_8e-4;
        let (simd, template) = (x[0].0, x[0]);
        let rounder = template.constant(1.5 * (1u64 << T::MANTISSA_BITS) as f64);
        let (mut n, mut r) = (x, x);
        for v in 0..N {
            n[v] = x[v].mul_add(template.constant(std::f64::consts::LOG2_E), rounder) - rounder;
        }
        for part in [LN_2_HEAD, LN_2_TAIL] {
            for v in 0..N {
                r[v] = n[v].mul_add(template.constant(-part), r[v]);
            }
        }
        let mut series = [template.constant(INVERSE_FACTORIALS[T::EXP_DEGREE]); N];
        for degree in (0..T::EXP_DEGREE).rev() {
            for v in 0..N {
                series[v] = series[v].mul_add(r[v], template.constant(INVERSE_FACTORIALS[degree]));
            }
        }
        // The sum has the biased n in the low bits of its top 32 bits; a shift moves it into the
        // exponent.
        let shift = T::MANTISSA_BITS % 32;
        for v in 0..N {
            let biased = n[v] + template.constant(f64::from((1 << shift) + T::EXPONENT_BIAS));
            let power = simd.wrapping_dyn_shl_u32s(cast(biased.1), simd.splat_u32s(shift));
            let value = series[v] * Self(simd, cast(power));
            series[v] =
                x[v].if_below(template.constant(T::EXP_FLOOR), template.constant(0.0), value);
        }
        series
    }

    /// The first `N` vectors of `values`.
    #[inline(always)]
    pub fn load_array<const N: usize>(simd: S, values: &[T]) -> [Self; N] {
        let mut vectors = [Self::splat(simd, T::zero()); N];
        for (v, vector) in vectors.iter_mut().enumerate() {
            *vector = Self::load(simd, &values[v * Self::COUNT..]);
        }
        vectors
    }

    #[inline(always)]
    pub fn store_array<const N: usize>(vectors: [Self; N], values: &mut [T]) {
        for (v, vector) in vectors.into_iter().enumerate() {
            vector.store(&mut values[v * Self::COUNT..]);
        }
    }
}

const INVERSE_FACTORIALS: [f64; 13] = {
    let mut table = [1.0; 13];
    let mut n = 1;
    while n < table.len() {
        table[n] = table[n - 1] / n as f64;
        n += 1;
    }
    table
};

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::{STRIP, with_simd};

    fn compute_max_exp_error<T: Real, S: Simd>(simd: S) -> f64 {
        let errors = (0..5000).map(|step| {
            let mut values = [T::of(10.0 - f64::from(step) * 0.0119); STRIP];
            let exact = values[0].wide().exp();
            Lanes::load(simd, &values).exp().store(&mut values);
            (values[0].wide() / exact - 1.0).abs()
        });
        errors.fold(0.0, f64::max)
    }

    #[test]
    fn exp_is_accurate_to_rounding() {
        assert!(with_simd!(simd => compute_max_exp_error::<f32, _>(simd)) < 4e-7);
        assert!(with_simd!(simd => compute_max_exp_error::<f64, _>(simd)) < 1e-15);
        assert!(compute_max_exp_error::<f32, _>(pulp::Scalar::new()) < 4e-7);
    }
}
