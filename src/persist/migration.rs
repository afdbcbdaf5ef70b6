//! Reads the PVMs of formats 1 and 2, which have no `ensemble` and no `calibrator`.
//!
//! They have an additive model if they have a `mean_slope`, and their calibrator is in `smoothing`.

use std::sync::Arc;

use ndarray::ArrayView2;

use super::components::ComponentRecord;
use super::container::{Reader, invalid_file};
use crate::calibration::{Calibrator, StackingInput};
use crate::components::MeanFunction;
use crate::error::Result;
use crate::model::Smoothing;
use crate::predict::KernelMachines;

impl Reader<'_> {
    pub fn needs_migration(&self) -> Result<bool> {
        Ok(self.read_value::<u64>("format")? < 3)
    }

    /// The components and the calibrator of a PVM with this `grid`. Also restores the frequency
    /// exponent of `machines`, which format 1 has in `smoothing`.
    pub fn migrate_ensemble(
        &self,
        machines: &mut KernelMachines,
        grid: ArrayView2<f64>,
    ) -> Result<(Vec<ComponentRecord>, Calibrator)> {
        let smoothing = self.read_value::<Option<Smoothing>>("smoothing")?.unwrap_or_default();
        let params = smoothing
            .to_calibration_params(grid.ncols())
            .map_err(|_| invalid_file("smoothing is inconsistent"))?;
        if smoothing.rarity.is_some() {
            Arc::make_mut(&mut machines.map).rarity = smoothing.rarity;
        }
        let mean_slope: Option<f64> = self.read_value("mean_slope")?;
        let mean = mean_slope
            .filter(|&slope| slope != 0.0)
            .map(|slope| MeanFunction { component_index: 0, slope });
        let additive = mean_slope.map(|_| {
            (
                ComponentRecord::Additive,
                StackingInput::Logits { fixed_weight: params.additive_weight },
            )
        });
        let svms = (ComponentRecord::KernelSvm { mean }, StackingInput::Grid { mean: None });
        let (records, inputs): (Vec<_>, Vec<_>) = additive.into_iter().chain([svms]).unzip();
        Ok((records, Calibrator::from_params(&params, &inputs, grid)))
    }

    /// The background's slopes in the order of the components. Format 2 has that of the SVMs, and
    /// then that of the additive model, even if there is none.
    pub fn migrate_slopes(&self, component_count: usize) -> Result<Vec<f64>> {
        let slopes: Vec<f64> = self.read_vector("background.slopes", 2)?;
        Ok(slopes[..component_count].iter().rev().copied().collect())
    }
}
