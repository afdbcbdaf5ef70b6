//! Kernel functions of a squared distance `d²` or a dot product `s`.
//!
//! `rbf = exp(−γ d²)`, `linear = s`, `poly = (γ s + coef0)^degree`, `sigmoid = tanh(γ s + coef0)`.
//! A learnt kernel replaces `rbf` by the mixtures that [`super::terms`] defines.

use pulp::Simd;
use serde::{Deserialize, Serialize};

use super::terms::{WIDTH_COUNT, mix_widths};
use crate::error::{Result, ensure};
use crate::simd::{INTERLEAVED_VECTORS, Lanes, Real};

/// The kind of kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Kernel {
    /// `exp(−γ‖x − z‖²)`.
    #[default]
    Rbf,
    /// `x·z`.
    Linear,
    /// `(γ x·z + coef0)^degree`.
    Poly,
    /// `tanh(γ x·z + coef0)`.
    Sigmoid,
    /// Each row holds its kernel values with the training rows.
    Precomputed,
}

impl Kernel {
    pub(crate) fn has_gamma(self) -> bool {
        match self {
            Self::Rbf | Self::Poly | Self::Sigmoid => true,
            Self::Linear | Self::Precomputed => false,
        }
    }

    /// Whether the kernel is a function of the distance between rows, and so translation invariant.
    pub(crate) fn uses_distance(self) -> bool {
        match self {
            Self::Rbf => true,
            Self::Linear | Self::Poly | Self::Sigmoid | Self::Precomputed => false,
        }
    }

    /// Whether its decision functions are linear in the columns.
    pub(crate) fn is_linear(self) -> bool {
        match self {
            Self::Linear => true,
            Self::Rbf | Self::Poly | Self::Sigmoid | Self::Precomputed => false,
        }
    }

    /// Whether the rows are kernel values, and not features.
    pub(crate) fn is_precomputed(self) -> bool {
        match self {
            Self::Precomputed => true,
            Self::Rbf | Self::Linear | Self::Poly | Self::Sigmoid => false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct KernelFunction {
    pub kind: Kernel,
    pub gamma: f64,
    pub degree: u32,
    pub coef0: f64,
    pub mix: Option<[f64; WIDTH_COUNT]>,
    pub l1: Option<L1Term>,
}

/// The L1 term of a learnt kernel. Its coordinates are the last of a point: `numbers` numeric
/// coordinates, followed by `levels` categorical ones.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct L1Term {
    pub numbers: usize,
    pub levels: usize,
    pub mix: [f64; WIDTH_COUNT],
}

impl KernelFunction {
    pub const LINEAR: Self =
        Self { kind: Kernel::Linear, gamma: 1.0, degree: 1, coef0: 0.0, mix: None, l1: None };

    pub fn new(kind: Kernel, gamma: f64, degree: u32, coef0: f64) -> Result<Self> {
        ensure!(
            gamma.is_finite() && gamma >= 0.0,
            Parameter,
            "gamma must be finite and above 0; got {gamma}"
        );
        ensure!(coef0.is_finite(), Parameter, "coef0 must be finite; got {coef0}");
        Ok(Self { kind, gamma, degree, coef0, mix: None, l1: None })
    }

    pub fn uses_distance(&self) -> bool {
        self.kind.uses_distance()
    }

    /// The function that turns L1 distances into the L1 term's values.
    pub fn to_l1_function(self, term: L1Term) -> Self {
        Self { mix: Some(term.mix), l1: None, ..self }
    }

    /// Turns squared distances or dot products into kernel values. `values` is padded.
    #[inline(always)]
    pub fn apply<T: Real, S: Simd>(&self, simd: S, values: &mut [T]) {
        let one = Lanes::splat(simd, T::one());
        let (gamma, coef0) = (one.constant(self.gamma), one.constant(self.coef0));
        macro_rules! map_lanes {
            ($x:ident => $value:expr) => {
                for chunk in values.chunks_exact_mut(Lanes::<T, S>::COUNT) {
                    let $x = Lanes::load(simd, chunk);
                    $value.store(chunk);
                }
            };
        }
        match self.kind {
            Kernel::Linear | Kernel::Precomputed => {}
            Kernel::Rbf => {
                let remainder = self.apply_rbf::<T, S, INTERLEAVED_VECTORS>(simd, values);
                self.apply_rbf::<T, S, 1>(simd, remainder);
            }
            Kernel::Poly => map_lanes!(x => powi(gamma.mul_add(x, coef0), self.degree)),
            Kernel::Sigmoid => map_lanes!(x => tanh(gamma.mul_add(x, coef0))),
        }
    }

    /// Applies the RBF kernel to `N` vectors at a time, and returns the remainder.
    #[inline(always)]
    fn apply_rbf<'v, T: Real, S: Simd, const N: usize>(
        &self,
        simd: S,
        values: &'v mut [T],
    ) -> &'v mut [T] {
        let (rate, mix) = (Lanes::splat(simd, T::of(-self.gamma)), self.mix.map(|m| m.map(T::of)));
        // Trailing widths often have weight 0, and are skipped.
        let last_width =
            mix.and_then(|mix| mix.iter().rposition(|weight| !weight.is_zero())).unwrap_or(0);
        let mut groups = values.chunks_exact_mut(N * Lanes::<T, S>::COUNT);
        for group in &mut groups {
            let mut x = Lanes::load_array::<N>(simd, group);
            for x in &mut x {
                *x = rate * *x;
            }
            match mix {
                None => Lanes::store_array(Lanes::exp_array(x), group),
                Some(mix) => Lanes::store_array(
                    mix_widths(simd, Lanes::exp_array(x), &mix, last_width),
                    group,
                ),
            }
        }
        groups.into_remainder()
    }
}

#[inline(always)]
fn powi<T: Real, S: Simd>(mut base: Lanes<T, S>, mut degree: u32) -> Lanes<T, S> {
    let mut result = base.constant(1.0);
    while degree > 0 {
        if degree % 2 == 1 {
            result = result * base;
        }
        base = base * base;
        degree /= 2;
    }
    result
}

#[inline(always)]
fn tanh<T: Real, S: Simd>(x: Lanes<T, S>) -> Lanes<T, S> {
    let (zero, one) = (x.constant(0.0), x.constant(1.0));
    let decay = (x.min(zero - x) * x.constant(2.0)).exp();
    let magnitude = (one - decay) / (one + decay);
    x.if_below(zero, zero - magnitude, magnitude)
}
