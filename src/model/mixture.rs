//! Explanations and intervals of a model whose prediction is a mixture, over its routes or over the
//! draws of a column.
//!
//! Contributions and bounds are averaged with the weights of the routes. They are then moved to the
//! mixture's probabilities, so contributions still sum to the logits and bounds contain the prediction.

use ndarray::{Array2, Array3, ArrayViewMut1, Axis, Zip};

use super::marginalisation::needs_averaging;
use super::{Gate, Pvm};
use crate::data::Features;
use crate::error::Result;
use crate::insight::explain::Explanation;

/// The mixture of a model on some rows.
struct Mixture<T> {
    /// The result of each route's model that has weight on some row, with its weights, rows × 1.
    routed: Vec<(T, Array2<f64>)>,
    main_weights: Array2<f64>,
    /// The rows whose prediction is not the main model's own.
    mixed_rows: Vec<usize>,
    probabilities: Array2<f64>,
}

impl Pvm {
    /// Calls `apply` with each route's model. None if every row has the main model's own prediction.
    fn compute_mixture<T: Send>(
        &self,
        x: Features,
        apply: impl Fn(&Pvm, Features) -> Result<T> + Sync,
    ) -> Result<Option<Mixture<T>>> {
        if self.routes.is_empty() && self.draws.is_empty() {
            return Ok(None);
        }
        let route_count = self.routes.len();
        let runner = self.build_runner(route_count + 1, self.estimate_row_cost(self.options));
        let (routed, main_weights, mixed_rows) = runner.run(x, |batches| {
            let weights: Array2<f64> = batches.for_each(|rows, outputs| {
                for (&row, weights) in rows.iter().zip(outputs.chunks_exact_mut(route_count + 1)) {
                    self.write_route_weights(batches.x, row, weights);
                }
                Ok(())
            })?;
            let get_weights = |index: usize| weights.select(Axis(1), &[index]);
            let used = (0..route_count).filter(|&index| weights.column(index).sum() > 0.0);
            let routed = used.map(|index| {
                Ok((apply(&self.routes[index].model, batches.x)?, get_weights(index)))
            });
            let is_mixed = |&row: &usize| {
                weights[[row, route_count]] < 1.0 || needs_averaging(&self.draws, batches.x, row)
            };
            let mixed_rows: Vec<usize> = (0..x.rows()).filter(is_mixed).collect();
            Ok((routed.collect::<Result<_>>()?, get_weights(route_count), mixed_rows))
        })?;
        if mixed_rows.is_empty() {
            return Ok(None);
        }
        Ok(Some(Mixture {
            routed,
            main_weights,
            mixed_rows,
            probabilities: self.predict_proba(x)?,
        }))
    }

    /// Each column's mean absolute contribution, averaged with the model for distant rows.
    pub(crate) fn get_column_importances(&self) -> Option<Vec<f32>> {
        let mut importances =
            self.profile.as_ref()?.interpreter.as_ref()?.background.importances.clone();
        let distant =
            self.routes.iter().filter(|route| matches!(route.gate, Gate::Distance { .. }));
        for others in distant.filter_map(|route| route.model.get_column_importances()) {
            importances
                .iter_mut()
                .zip(others)
                .for_each(|(importance, other)| *importance = (*importance + other) / 2.0);
        }
        Some(importances)
    }

    /// The explanation of the mixture, from `explanation`, that of the main model.
    pub(super) fn mix_explanations(
        &self,
        x: Features,
        mut explanation: Explanation,
    ) -> Result<Explanation> {
        let Some(mixture) = self.compute_mixture(x, |model, x| model.explain(x))? else {
            return Ok(explanation);
        };
        explanation.values *= &mixture.main_weights.view().insert_axis(Axis(2));
        let mut base_values =
            explanation.base_values.select(Axis(1), &self.present_classes) * &mixture.main_weights;
        for (routed, weights) in mixture.routed {
            explanation.values += &(routed.values * weights.view().insert_axis(Axis(2)));
            base_values += &(routed.base_values.select(Axis(1), &self.present_classes) * &weights);
        }
        for &row in &mixture.mixed_rows {
            let (mut bases, mut values) = (
                explanation.base_values.row_mut(row),
                explanation.values.index_axis_mut(Axis(0), row),
            );
            self.present_classes
                .iter()
                .zip(base_values.row(row))
                .for_each(|(&class, &base)| bases[class] = base);
            let log_probabilities =
                mixture.probabilities.row(row).ln().select(Axis(0), &self.present_classes);
            let logits =
                &log_probabilities - log_probabilities.sum() / log_probabilities.len() as f64;
            let sums = values.sum_axis(Axis(0)).select(Axis(0), &self.present_classes);
            let residuals = logits - base_values.row(row) - sums;
            for (&class, &residual) in self.present_classes.iter().zip(&residuals) {
                distribute_residual(residual, values.column_mut(class), &mut bases[class]);
            }
        }
        Ok(explanation)
    }

    /// The bounds of the mixture at `level`, from `bounds`, those of the main model.
    pub(super) fn mix_intervals(
        &self,
        x: Features,
        level: f64,
        mut bounds: Array3<f64>,
    ) -> Result<Array3<f64>> {
        let Some(mixture) = self.compute_mixture(x, |model, x| model.predict_interval(x, level))?
        else {
            return Ok(bounds);
        };
        bounds *= &mixture.main_weights.view().insert_axis(Axis(2));
        for (routed, weights) in mixture.routed {
            bounds += &(routed * weights.view().insert_axis(Axis(2)));
        }
        for &row in &mixture.mixed_rows {
            let mut row_bounds = bounds.index_axis_mut(Axis(0), row);
            Zip::from(row_bounds.rows_mut())
                .and(mixture.probabilities.row(row))
                .for_each(include_probability);
        }
        Ok(bounds)
    }
}

/// Adds `residual` to `contributions` in proportion to their magnitudes, or to `base` if all are 0.
fn distribute_residual(residual: f64, mut contributions: ArrayViewMut1<f64>, base: &mut f64) {
    let total = contributions.abs().sum();
    match total.is_normal() {
        true => contributions.mapv_inplace(|value| value + residual * value.abs() / total),
        false => *base += residual,
    }
}

/// If `probability` is outside the two `bounds`, centres them on it, keeping their width in log odds.
fn include_probability(mut bounds: ArrayViewMut1<f64>, &probability: &f64) {
    if !(bounds[0]..=bounds[1]).contains(&probability) {
        let to_odds = |probability: f64| {
            probability.max(f64::EPSILON) / (1.0 - probability).max(f64::EPSILON)
        };
        let half_width = (to_odds(bounds[1]) / to_odds(bounds[0])).sqrt();
        let [low, high] = [1.0 / half_width, half_width]
            .map(|factor| 1.0 / (1.0 + 1.0 / (factor * to_odds(probability))));
        (bounds[0], bounds[1]) = (low.min(probability), high.max(probability));
    }
}
