//! A fixed vector of eight `f32`, such as one value for each of eight models.
//!
//! Unlike [`Lanes`](super::Lanes), its lane count does not depend on the CPU. The compiler
//! vectorises each operation inside `with_simd!`.

use std::ops::{Add, AddAssign, Div, Mul, Sub};

use bytemuck::{Pod, Zeroable};

pub(crate) const F32X8_LANES: usize = 8;

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C, align(32))]
pub(crate) struct F32x8(pub [f32; F32X8_LANES]);

impl F32x8 {
    pub const ZERO: Self = Self([0.0; F32X8_LANES]);
    pub const ONE: Self = Self([1.0; F32X8_LANES]);

    #[inline(always)]
    pub fn splat(value: f32) -> Self {
        Self([value; F32X8_LANES])
    }

    #[inline(always)]
    pub fn map(self, f: impl Fn(f32) -> f32) -> Self {
        self.zip(self, |a, _| f(a))
    }

    #[inline(always)]
    pub fn zip(mut self, other: Self, f: impl Fn(f32, f32) -> f32) -> Self {
        for lane in 0..F32X8_LANES {
            self.0[lane] = f(self.0[lane], other.0[lane]);
        }
        self
    }

    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        self.zip(other, |a, b| if a > b { a } else { b })
    }

    #[inline(always)]
    pub fn min(self, other: Self) -> Self {
        self.zip(other, |a, b| if a < b { a } else { b })
    }

    /// The natural logarithm of positive values, to about 1e-6.
    #[inline(always)]
    pub fn ln(self) -> Self {
        self.map(
            #[inline(always)]
            |x| {
                // x = 2ᵉ m with m near 1, and ln m = 2 artanh((m − 1)/(m + 1)).
                let e =
                    (x.to_bits() as i32 - std::f32::consts::FRAC_1_SQRT_2.to_bits() as i32) >> 23;
                let m = f32::from_bits((x.to_bits() as i32 - (e << 23)) as u32);
                let t = (m - 1.0) / (m + 1.0);
                e as f32 * std::f32::consts::LN_2 + t * (2.0 + t * t * (2.0 / 3.0 + t * t * 0.4))
            },
        )
    }
}

macro_rules! operators {
    ($($operator:ident::$method:ident),*) => {$(
        impl $operator for F32x8 {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                self.zip(other, f32::$method)
            }
        }
        impl $operator<f32> for F32x8 {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: f32) -> Self {
                self.$method(Self::splat(other))
            }
        }
    )*};
}
operators!(Add::add, Sub::sub, Mul::mul, Div::div);

impl AddAssign for F32x8 {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

/// Replaces each value by its exponential, which must not overflow.
#[inline(always)]
pub(crate) fn exp_f32x8_in_place(values: &mut [F32x8]) {
    super::exp_in_place::<f32>(bytemuck::cast_slice_mut(values));
}

#[test]
fn the_logarithm_is_accurate() {
    for x in (0..4000).map(|step| (0.011 * step as f32 - 20.0).exp()) {
        assert!((F32x8::splat(x).ln().0[0] - x.ln()).abs() < 5e-6, "{x}");
    }
}
