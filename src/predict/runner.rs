//! Runs a prediction over the user's rows, in parallel batches and in bounded memory.

use ndarray::Array2;

use crate::data::Features;
use crate::data::InputFormat;
use crate::error::Result;
use crate::parallel::{self, Job};

/// The cost of a row beyond its scores, in multiply-adds.
const ROW_OVERHEAD: f64 = 1e3;
/// A batch takes at most this many multiply-adds, which bounds the latency of cancelling.
const MAX_BATCH_COST: f64 = 2e9;

pub(crate) struct BatchRunner<'r> {
    pub input: &'r InputFormat,
    /// Of a row in the model's input form.
    pub column_count: usize,
    /// The number of outputs of a row.
    pub output_width: usize,
    /// In multiply-adds.
    pub row_cost: f64,
    pub max_batch_size: usize,
}

/// The rows of one prediction.
pub(crate) struct Batches<'b> {
    /// In the model's input form.
    pub x: Features<'b>,
    runner: &'b BatchRunner<'b>,
    job: &'b Job,
}

impl BatchRunner<'_> {
    /// Converts `x` to the model's input form, and calls `predict` on it within a job.
    pub fn run<R: Send>(
        &self,
        x: Features,
        predict: impl Fn(&Batches) -> Result<R> + Sync,
    ) -> Result<R> {
        let row_cost = self.row_cost + ROW_OVERHEAD;
        // A single row cannot be parallelised, so it leaves this thread only to be interruptible.
        let cost = if x.rows() == 1 { row_cost / 1e3 } else { row_cost * x.rows() as f64 };
        self.input.with_model_input(x, self.column_count, |x| {
            Job::run(cost, |job| predict(&Batches { x, runner: self, job }))
        })
    }
}

impl Batches<'_> {
    /// Lets `write` fill the row-major outputs of each batch of row indices.
    pub fn for_each<O: Clone + Default + Send>(
        &self,
        write: impl Fn(&[usize], &mut [O]) -> Result<()> + Sync,
    ) -> Result<Array2<O>> {
        let BatchRunner { input, output_width, row_cost, max_batch_size, .. } = *self.runner;
        let (row_count, mut outputs) = (self.x.rows(), Vec::new());
        outputs
            .try_reserve_exact(row_count.saturating_mul(output_width))
            .map_err(std::io::Error::from)?;
        outputs.resize(row_count * output_width, O::default());
        let rows_per_thread = row_count.div_ceil(parallel::threads());
        let batch_size =
            rows_per_thread.min((MAX_BATCH_COST / row_cost) as usize).clamp(1, max_batch_size);
        let batches = outputs.chunks_mut(batch_size * output_width).enumerate();
        parallel::try_for_each(batches, |(index, outputs)| {
            self.job.check_cancelled()?;
            let rows = index * batch_size..index * batch_size + outputs.len() / output_width;
            input.check_values(self.x, rows.clone())?;
            write(&Vec::from_iter(rows), outputs)
        })?;
        Ok(Array2::from_shape_vec((row_count, output_width), outputs).expect("the lengths agree"))
    }
}
