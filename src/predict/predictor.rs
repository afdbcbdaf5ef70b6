//! Prediction with SVMs alone, from the user's rows.

use std::sync::Arc;

use ndarray::Array2;

use super::{BatchRunner, Expansion, KernelMachines, ScoreBatch, Scores};
use crate::data::Features;
use crate::data::InputFormat;
use crate::error::{Error, Result};
use crate::features::FeatureMap;
use crate::simd::Real;

#[derive(Clone, Debug)]
pub(crate) struct Predictor {
    pub input: InputFormat,
    pub machines: KernelMachines,
}

impl Predictor {
    pub fn new<T: Real>(map: impl Into<FeatureMap>, expansion: Expansion<T>) -> Self {
        let machines = KernelMachines { map: Arc::new(map.into()), functions: expansion.into() };
        Self { input: InputFormat::default(), machines }
    }

    /// The column count of a row in the model's input form.
    pub fn column_count(&self) -> usize {
        self.machines.column_count()
    }

    /// Maps each row's scores to `width` outputs. `reader` is called once per batch, and the
    /// function that it returns once per row; `extra_cost` is that function's cost in
    /// multiply-adds.
    pub fn map_rows<O, R>(
        &self,
        x: Features,
        width: usize,
        extra_cost: f64,
        reader: impl Fn() -> Result<R> + Sync,
    ) -> Result<Array2<O>>
    where
        O: Clone + Default + Send,
        R: FnMut(Scores, &mut [O]) -> Result<()>,
    {
        let runner = BatchRunner {
            input: &self.input,
            column_count: self.column_count(),
            output_width: width,
            row_cost: self.machines.estimate_row_cost() + extra_cost,
            max_batch_size: self.machines.max_batch_size(),
        };
        runner.run(x, |batches| {
            let compute_values = self.machines.build_scorer(batches.x, x.rows());
            batches.for_each(|rows, outputs| {
                let batch = ScoreBatch::new(compute_values(rows), self.machines.layout());
                if !batch.is_finite() {
                    return Err(Error::Overflow);
                }
                let mut read = reader()?;
                let mut rows = batch.rows().zip(outputs.chunks_exact_mut(width));
                rows.try_for_each(|(scores, outputs)| read(scores, outputs))
            })
        })
    }

    /// Each machine's vote for each row.
    pub fn predict_votes(&self, x: Features) -> Result<Array2<usize>> {
        let machines = self.machines.layout().machines;
        self.map_rows(x, machines, 0.0, || {
            let mut votes = vec![0; machines];
            Ok(move |scores: Scores, out: &mut [usize]| {
                scores.compute_votes(&mut votes);
                out.iter_mut().zip(&votes).for_each(|(out, &vote)| *out = vote as usize);
                Ok(())
            })
        })
    }
}
