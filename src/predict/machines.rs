//! The decision functions of a set of SVMs that share a feature map and a kernel.

use std::any::Any;
use std::sync::Arc;

use ndarray::{Array1, Array2};

use super::{BATCH_SIZE, Expansion, Layout, Scorer, Terms};
use crate::data::Features;
use crate::features::FeatureMap;
use crate::kernel::{KernelFunction, KernelSpec, Points, PrecomputedRows, Symmetry};
use crate::simd::Real;

#[derive(Clone, Debug)]
pub(crate) enum DecisionFunctions {
    Single(Expansion<f32>),
    Double(Expansion<f64>),
}

type ExpansionScorer<'s> = dyn Fn(&[usize]) -> Vec<f64> + Sync + 's;

/// Evaluates `body` with `expansion` bound to the [`Expansion`] of either precision.
macro_rules! with_expansion {
    ($functions:expr, $expansion:pat => $body:expr) => {
        match $functions {
            $crate::predict::DecisionFunctions::Single($expansion) => $body,
            $crate::predict::DecisionFunctions::Double($expansion) => $body,
        }
    };
}
pub(crate) use with_expansion;

impl DecisionFunctions {
    pub fn layout(&self) -> Layout {
        with_expansion!(self, expansion => expansion.layout)
    }
}

impl<T: Real> From<Expansion<T>> for DecisionFunctions {
    fn from(expansion: Expansion<T>) -> Self {
        match (Box::new(expansion) as Box<dyn Any>).downcast() {
            Ok(single) => Self::Single(*single),
            Err(double) => Self::Double(*double.downcast().expect("a Real is f32 or f64")),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct KernelMachines {
    pub map: Arc<FeatureMap>,
    pub functions: DecisionFunctions,
}

impl KernelMachines {
    /// The column count of a row in the model's input form.
    pub fn column_count(&self) -> usize {
        self.map.input_count()
    }

    fn kernel_function(&self) -> KernelFunction {
        with_expansion!(&self.functions, expansion => match expansion.terms {
            Terms::Kernel { kernel, .. } => kernel,
            Terms::Linear(_) => KernelFunction::LINEAR,
        })
    }

    pub fn kernel(&self) -> KernelSpec {
        KernelSpec { map: self.map.clone(), function: self.kernel_function() }
    }

    pub fn layout(&self) -> Layout {
        self.functions.layout()
    }

    /// The approximate cost of scoring one row, in multiply-adds.
    pub fn estimate_row_cost(&self) -> f64 {
        with_expansion!(&self.functions, expansion => expansion.row_cost())
    }

    pub fn select_machine(&self, machine: usize) -> Self {
        let functions =
            with_expansion!(&self.functions, expansion => expansion.select_machine(machine).into());
        Self { map: self.map.clone(), functions }
    }

    /// The weights (machines × unscaled features) and intercepts of linear functions with one score
    /// column.
    pub fn compute_hyperplanes(&self) -> Option<(Array2<f64>, Array1<f64>)> {
        let DecisionFunctions::Double(Expansion {
            terms: Terms::Linear(panels),
            layout,
            intercepts,
        }) = &self.functions
        else {
            return None;
        };
        let scaler = &self.map.scaler;
        let weights =
            Array2::from_shape_fn((layout.machines, scaler.column_count()), |(machine, j)| {
                let centring = scaler.sparse.as_ref();
                let offset = centring
                    .map_or(0.0, |c| c.shift[j] * panels.get(scaler.column_count(), machine));
                (panels.get(j, machine) + offset) * scaler.factor[j]
            });
        let zero_row = Array2::<f64>::zeros((1, scaler.column_count()));
        let origin = Points::<f64>::new(scaler, (&zero_row).into(), &[0]);
        let mut origin_scores = Array1::from(intercepts[..layout.machines].to_vec());
        for (machine, value) in origin_scores.iter_mut().enumerate() {
            origin.for_each_term(0, |j, x| *value += x * panels.get(j, machine));
        }
        Some((weights, origin_scores))
    }

    /// Rows of a precomputed kernel are read many times over, so a batch must stay in the cache.
    pub fn max_batch_size(&self) -> usize {
        const MAX_CACHED_VALUES: usize = 1 << 15;
        match self.kernel_function().kind.is_precomputed() {
            true => {
                (MAX_CACHED_VALUES / self.column_count()).clamp(1, BATCH_SIZE).next_multiple_of(8)
            }
            false => BATCH_SIZE,
        }
    }

    /// Builds the function that computes the kernel scores of a batch of rows of `x`, prepared for
    /// about `row_count` rows in all.
    pub fn build_scorer<'s, 'x: 's>(
        &'s self,
        x: Features<'x>,
        row_count: usize,
    ) -> Box<ExpansionScorer<'s>> {
        with_expansion!(&self.functions, expansion => {
            let scorer = Scorer::new(expansion, row_count);
            Box::new(move |rows| match self.kernel_function().kind.is_precomputed() {
                true => scorer.compute_scores(&Points::precomputed(PrecomputedRows::new(x, Symmetry::Exact, rows, None))),
                false => scorer.compute_scores(&Points::from_map(&self.map, x, rows)),
            })
        })
    }

    /// The number of basis vectors; `None` for a linear kernel.
    pub fn basis_size(&self) -> Option<usize> {
        with_expansion!(&self.functions, expansion => match &expansion.terms {
            Terms::Kernel { basis, .. } => Some(basis.len()),
            Terms::Linear(_) => None,
        })
    }
}
