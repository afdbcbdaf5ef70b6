//! SIMD arithmetic, generic over the float type and the instruction set.

mod buffer;
mod f32x8;
mod lanes;
mod logarithm;
mod memory;
mod product;

pub(crate) use buffer::{Buffer, STRIP, pad_length};
pub(crate) use f32x8::{F32X8_LANES, F32x8, exp_f32x8_in_place};
pub(crate) use lanes::{Lanes, Real};
pub(crate) use logarithm::{ln, ln_in_place, map_in_place};
pub(crate) use memory::{allocate_zeros, prefetch};
pub(crate) use product::{
    AbsoluteDistance, Dot, OutputMode, Panels, ProductTask, SquaredDistance, StarDistance,
    add_rows, compute_product,
};

/// The number of vectors whose exponentials are interleaved.
pub(crate) const INTERLEAVED_VECTORS: usize = 4;

/// The widest instruction set that the CPU supports, or AVX2 if `PROBSVM_DISABLE_AVX512` is 1.
#[inline]
pub(crate) fn instructions() -> pulp::Arch {
    static ARCH: std::sync::LazyLock<pulp::Arch> = std::sync::LazyLock::new(|| {
        #[cfg(target_arch = "x86_64")]
        if std::env::var_os("PROBSVM_DISABLE_AVX512").is_some_and(|value| value == "1")
            && let Some(avx2) = pulp::x86::V3::try_new()
        {
            return pulp::Arch::V3(avx2);
        }
        pulp::Arch::new()
    });
    *ARCH
}

/// Compiles `$body` for each instruction set, and dispatches to the widest supported one.
///
/// Every function that `$body` calls with `$simd` must be `#[inline(always)]`, or it is compiled
/// without the target features. For that reason closures do not use [`Lanes`].
macro_rules! with_simd {
    ($simd:ident => $body:expr) => {
        match $crate::simd::instructions() {
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V4($simd) => $crate::simd::with_simd!(@on $simd, $body),
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V3($simd) => $crate::simd::with_simd!(@on $simd, $body),
            #[cfg(target_arch = "aarch64")]
            pulp::Arch::Neon($simd) => $crate::simd::with_simd!(@on $simd, $body),
            _ => {
                let $simd = pulp::Scalar::new();
                $crate::simd::with_simd!(@on $simd, $body)
            }
        }
    };
    (@on $simd:ident, $body:expr) => {
        pulp::Simd::vectorize(
            $simd,
            $crate::simd::called_once(
                #[inline(always)]
                || $body,
            ),
        )
    };
}
pub(crate) use with_simd;

/// Coerces a closure to `FnOnce`. Other closures are called through a shim, which the compiler does
/// not inline if it is large, and then compiles without the target features.
#[inline(always)]
pub(crate) fn called_once<R, F: FnOnce() -> R>(body: F) -> F {
    body
}

/// Replaces each value by its exponential, which must not overflow.
pub(crate) fn exp_in_place<T: Real>(values: &mut [T]) {
    #[inline(always)]
    fn exp_strips<T: Real, S: pulp::Simd>(simd: S, values: &mut [T]) {
        let mut groups = values.chunks_exact_mut(INTERLEAVED_VECTORS * Lanes::<T, S>::COUNT);
        for group in &mut groups {
            let x = Lanes::load_array::<INTERLEAVED_VECTORS>(simd, group);
            Lanes::store_array(Lanes::exp_array(x), group);
        }
        for chunk in groups.into_remainder().chunks_exact_mut(Lanes::<T, S>::COUNT) {
            Lanes::load(simd, chunk).exp().store(chunk);
        }
    }
    let (full_strips, remainder) = values.split_at_mut(values.len() / STRIP * STRIP);
    let mut last = [T::zero(); STRIP];
    last[..remainder.len()].copy_from_slice(remainder);
    with_simd!(simd => {
        exp_strips(simd, full_strips);
        exp_strips(simd, &mut last[..pad_length(remainder.len())]);
    });
    remainder.copy_from_slice(&last[..remainder.len()]);
}

/// `Σ term(a_i, b_i)`, in eight partial sums so that it is vectorised inside `with_simd!`.
#[inline(always)]
pub(crate) fn sum_pairs(a: &[f64], b: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    let len = a.len().min(b.len());
    let ((a, a_remainder), (b, b_remainder)) =
        (a[..len].as_chunks::<8>(), b[..len].as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..8 {
            sums[lane] += term(a[lane], b[lane]);
        }
    }
    // Without `black_box`, the compiler optimises for the reduction and uses narrow vectors.
    let total: f64 = std::hint::black_box(sums).iter().sum();
    a_remainder.iter().zip(b_remainder).fold(total, |total, (&a, &b)| total + term(a, b))
}

#[inline(always)]
pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    sum_pairs(a, b, |a, b| a * b)
}
