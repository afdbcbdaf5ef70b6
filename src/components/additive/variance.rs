//! The variance of the additive model, stored as one lookup table per variable.
//!
//! Each level of a categorical variable is an independent coefficient. A numeric variable has a
//! linear trend and a nonlinear part, expanded in cosines of its rank. A pairwise term adds a
//! constant variance. All score columns share the lookup tables, each with its own scale factor.

use half::bf16;
use ndarray::{Array2, ArrayView1};

use super::{AdditiveModel, LookupTable, compute_power_spectrum, evaluate_cosine};
use crate::components::variance::FisherSample;
use crate::components::variance::constants::{
    CURVE_DECAY, ENERGY_OFFSET, ENERGY_OFFSET_VARIABLES, MAX_LEVEL_VARIANCE, PAIR_DECAY,
    PAIR_FACTOR,
};
use crate::components::variance::prior::{
    degrees_of_freedom, fit_scale_to_each, fit_scale_to_total,
};
use crate::components::variance::{check_f32_range, weighted_mean};
use crate::data::Features;
use crate::error::Result;
use crate::features::{KnotPosition, Nodes, Part, Variable};
use crate::parallel;

/// Level frequencies are counted on at most this many rows.
const MAX_COUNTED_ROWS: usize = 50_000;
/// The cap on the cosine frequencies of a main effect or pairwise term.
const MAX_FREQUENCIES: usize = 32;
/// The cap on the trend's variance at an outlying knot, relative to its mean variance.
const MAX_LEVERAGE: f64 = 50.0;
/// The squared range of a uniform distribution, divided by its variance.
const SQUARED_RANGE_OVER_VARIANCE: f64 = 12.0;

#[derive(Clone, Debug)]
pub(crate) struct AdditiveVariance {
    /// The variance at each node of each variable, concatenated. Two significant digits suffice.
    pub nodes: Vec<bf16>,
    /// For each variable, the variance added at a distance of one training range outside that
    /// range.
    pub extrapolation: Vec<f32>,
    /// For each score column: its factor on the lookup tables, and the variance of its pairwise
    /// terms.
    pub output_terms: Array2<f64>,
}

/// One variable's main effect in one score column.
struct VariableEffect<'a> {
    /// The Fisher information at each node.
    information: &'a [f64],
    /// The fitted logit at each node.
    values: Vec<f64>,
    /// This variable's part of [`ENERGY_OFFSET`].
    energy_offset: f64,
}

/// Rounds towards 0, so that no finite `f32` becomes infinite.
fn truncate_to_bf16(value: f64) -> bf16 {
    bf16::from_bits(((value as f32).to_bits() >> 16) as u16)
}

fn build_spectrum(frequencies: usize, decay: f64) -> Vec<f64> {
    compute_power_spectrum(frequencies.min(MAX_FREQUENCIES), decay)
}

impl VariableEffect<'_> {
    fn dot(&self, a: &[f64], b: &[f64]) -> f64 {
        self.information.iter().zip(a).zip(b).map(|((h, a), b)| h * a * b).sum()
    }

    fn subtract_mean(&self, values: &[f64]) -> Vec<f64> {
        let mean = weighted_mean(self.information.iter().copied().zip(values.iter().copied()));
        values.iter().map(|value| value - mean).collect()
    }

    /// The variance at each level. A level without rows keeps the prior variance.
    fn compute_level_variances(&self) -> Vec<f64> {
        let (values, total) =
            (self.subtract_mean(&self.values), self.information.iter().sum::<f64>());
        let contrasts: Vec<f64> = self.information.iter().map(|h| h * (1.0 - h / total)).collect();
        let prior = fit_scale_to_total(self.dot(&values, &values) + self.energy_offset, &contrasts)
            .min(MAX_LEVEL_VARIANCE);
        let variance = |h: &f64| (1.0 - h / total) * prior / (1.0 + prior * h);
        self.information.iter().map(variance).collect()
    }

    /// The variance at each of the `knots`, and the extrapolation variance per squared range.
    fn compute_knot_variances(&self, knots: &[f64]) -> (Vec<f64>, f64) {
        let total: f64 = self.information[..knots.len()].iter().sum();
        let rank = |cumulative: &mut f64, h: &f64| {
            *cumulative += h;
            Some((*cumulative - h / 2.0) / total)
        };
        let ranks: Vec<f64> = self.information[..knots.len()].iter().scan(0.0, rank).collect();
        let range = knots[knots.len() - 1] - knots[0];
        let scaled: Vec<f64> = knots.iter().map(|knot| (knot - knots[0]) / range).collect();
        let observed = VariableEffect {
            information: &self.information[..knots.len()],
            values: Vec::new(),
            ..*self
        };
        let mut curve = observed.subtract_mean(&self.values[..knots.len()]);
        let (total_energy, mut trends) = (observed.dot(&curve, &curve), Vec::<Vec<f64>>::new());
        // The trend spans the functions that are linear in the rank or in the value.
        for mut trend in [observed.subtract_mean(&ranks), observed.subtract_mean(&scaled)] {
            trends.iter().for_each(|earlier| observed.project_out(earlier, &mut trend));
            observed.project_out(&trend, &mut curve);
            trends.push(trend);
        }
        let (curve_energy, spectrum) =
            (observed.dot(&curve, &curve), build_spectrum(knots.len() - 2, CURVE_DECAY));
        let trend_dof = degrees_of_freedom(fit_scale_to_total(
            total_energy - curve_energy + self.energy_offset,
            &[1.0],
        ));
        let cosine = |k: usize| -> Vec<f64> {
            ranks.iter().map(|&rank| evaluate_cosine(k + 2, rank)).collect()
        };
        let cosines: Vec<Vec<f64>> = (0..spectrum.len()).map(cosine).collect();
        let energies = cosines.iter().map(|cosine| observed.dot(cosine, &curve).powi(2) / total);
        let scale = fit_scale_to_each(energies, self.energy_offset, &spectrum);
        let leverages =
            [observed.subtract_mean(&ranks), observed.subtract_mean(&scaled)].map(|trend| {
                let norm = observed.dot(&trend, &trend) + 1e-12;
                trend.into_iter().map(move |value| value * value / norm).collect::<Vec<_>>()
            });
        let variance = |node: usize| {
            let terms = cosines.iter().zip(&spectrum);
            let curve_variance: f64 =
                terms.map(|(cosine, s)| degrees_of_freedom(scale * s) * cosine[node].powi(2)).sum();
            let leverage =
                (leverages[0][node] + leverages[1][node].min(MAX_LEVERAGE / total)) / 2.0;
            trend_dof * leverage + curve_variance / total
        };
        let mut variances: Vec<f64> = (0..knots.len()).map(variance).collect();
        variances.resize(self.values.len(), 0.0);
        // The model is constant outside its knots, while the true trend may continue.
        (variances, SQUARED_RANGE_OVER_VARIANCE * (total_energy + 1.0) / total)
    }

    /// Removes the projection onto `direction` from `values`.
    fn project_out(&self, direction: &[f64], values: &mut [f64]) {
        let slope = self.dot(direction, values) / (self.dot(direction, direction) + 1e-12);
        values.iter_mut().zip(direction).for_each(|(value, d)| *value -= slope * d);
    }
}

/// The Fisher information at each node of `variable`, for each score column.
fn compute_node_information(variable: &Variable, sample: &FisherSample) -> Vec<Vec<f64>> {
    let FisherSample { x, rows, training_rows, information, .. } = sample;
    let position = |row: usize| variable.locate(x.get_value(row, variable.column));
    let accumulate = |positions: &[KnotPosition], weights: ArrayView1<f64>| {
        let mut sums = vec![0.0; variable.table_len()];
        for (position, weight) in positions.iter().zip(weights) {
            sums[position.node as usize] += weight * f64::from(1.0 - position.fraction);
            sums[position.node as usize + 1] += weight * f64::from(position.fraction);
        }
        sums
    };
    // A rare level may be missing from the sample, so levels are counted on more rows.
    let is_categorical = variable.part == Part::Value && variable.has_levels();
    let counted_rows = if is_categorical {
        MAX_COUNTED_ROWS.min(training_rows.effective_weights.len())
    } else {
        rows.len()
    };
    let positions: Vec<KnotPosition> =
        training_rows.sample.rows[..counted_rows].iter().map(|&row| position(row)).collect();
    let [sample_counts, all_counts] = [rows.len(), counted_rows]
        .map(|count| accumulate(&positions, training_rows.effective_weights[..count].into()));
    let [sampled_total, all_total] =
        [&sample_counts, &all_counts].map(|counts| counts.iter().sum::<f64>());
    let compute_column = |h: ArrayView1<f64>| {
        // Each node's mean information is shrunk to the overall mean with one pseudo-row.
        let (sums, mean) = (accumulate(&positions, h), h.sum() / sampled_total);
        let compute_node = |node: usize| {
            (sums[node] + mean) / (sample_counts[node] + 1.0) * all_counts[node] * sampled_total
                / all_total
        };
        (0..sums.len()).map(|node| compute_node(node) + 1e-9).collect()
    };
    information.columns().into_iter().map(compute_column).collect()
}

/// The variance that the pairwise term `table` adds to each score column.
fn compute_pair_variances(
    model: &AdditiveModel,
    table: &LookupTable,
    positions: &[KnotPosition],
    sample: &FisherSample,
) -> Vec<f64> {
    let (row_count, output_count) = sample.information.dim();
    let mut scores = vec![0.0; row_count * output_count];
    model.add_table(table, positions, &mut scores);
    let free_parameter_count =
        |variable: usize| model.variables[variable].neutral_index().saturating_sub(1).max(1);
    let spectrum = build_spectrum(
        free_parameter_count(table.first) * table.second.map_or(1, free_parameter_count),
        PAIR_DECAY,
    );
    let compute_column = |(c, h): (usize, ArrayView1<f64>)| {
        let energy = |(index, h): (usize, &f64)| {
            h * (sample.logit_scale * scores[index * output_count + c]).powi(2)
        };
        let scale = fit_scale_to_total(h.iter().enumerate().map(energy).sum(), &spectrum);
        PAIR_FACTOR * spectrum.iter().map(|s| degrees_of_freedom(scale * s)).sum::<f64>() / h.sum()
    };
    sample.information.columns().into_iter().enumerate().map(compute_column).collect()
}

impl AdditiveVariance {
    /// `slope` is the weight of `model` in the logits.
    pub fn new(model: &AdditiveModel, slope: f64, sample: &FisherSample) -> Result<Self> {
        let (output_count, model_weight) = (model.intercepts.len(), slope.abs().min(1.0));
        let totals = sample.information.sum_axis(ndarray::Axis(0));
        let energy_offset =
            ENERGY_OFFSET * (ENERGY_OFFSET_VARIABLES / model.variables.len() as f64).min(1.0);
        let mut main_effects = vec![None; model.variables.len()];
        for table in model.tables.iter().filter(|table| table.second.is_none()) {
            main_effects[table.first] = Some(table);
        }
        // For each variable: its variances in degrees of freedom, and their mean in each score
        // column.
        let compute_variable = |(variable, table): (&Variable, Option<&LookupTable>)| {
            let (mut nodes, mut means) = (vec![0.0; variable.table_len() + 1], Vec::new());
            for (c, information) in compute_node_information(variable, sample).iter().enumerate() {
                let value = |node| table.map_or(0.0, |table| table.values[node * output_count + c]);
                let values =
                    (0..information.len()).map(|node| sample.logit_scale * f64::from(value(node)));
                let effect =
                    VariableEffect { information, values: values.collect(), energy_offset };
                let (variances, extrapolation) = match &variable.nodes {
                    Nodes::Knots(knots) => {
                        let (mut variances, extrapolation) = effect.compute_knot_variances(knots);
                        variances.iter_mut().for_each(|variance| *variance *= model_weight);
                        (variances, model_weight * extrapolation)
                    }
                    // A rare level is uncertain whichever component fits it, and the kernel's
                    // variance hardly depends on the level. So `model_weight` does not apply.
                    Nodes::Levels(_) => (effect.compute_level_variances(), 0.0),
                };
                means.push(weighted_mean(
                    information.iter().copied().zip(variances.iter().copied()),
                ));
                let pairs = nodes.iter_mut().zip(variances.into_iter().chain([extrapolation]));
                pairs.for_each(|(sum, variance)| *sum += totals[c] * variance);
            }
            (nodes, means)
        };
        let by_variable: Vec<_> =
            parallel::map(model.variables.iter().zip(main_effects), compute_variable);
        let mut output_terms = Array2::<f64>::zeros((output_count, 2));
        for (_, means) in &by_variable {
            output_terms.column_mut(0).scaled_add(1.0, &ArrayView1::from(means));
        }
        let total_dof = output_terms.column(0).dot(&totals).max(1e-12);
        let pairs: Vec<&LookupTable> =
            model.tables.iter().filter(|table| table.second.is_some()).collect();
        let positions =
            if pairs.is_empty() { Vec::new() } else { model.locate_rows(sample.x, sample.rows) };
        for table in pairs {
            let variances = compute_pair_variances(model, table, &positions, sample);
            output_terms.column_mut(1).scaled_add(model_weight, &ArrayView1::from(&variances));
        }
        let (mut nodes, mut extrapolation) = (Vec::new(), Vec::new());
        for (mut variances, _) in by_variable {
            variances.iter_mut().for_each(|variance| *variance /= total_dof);
            check_f32_range(&variances)?;
            extrapolation.extend(variances.pop().map(|variance| variance as f32));
            nodes.extend(variances.into_iter().map(truncate_to_bf16));
        }
        check_f32_range(&output_terms).map(|()| Self { nodes, extrapolation, output_terms })
    }

    /// Adds the variances at a batch of `rows` to `out`, which is rows × score columns.
    pub fn add_variances(
        &self,
        model: &AdditiveModel,
        x: Features,
        rows: &[usize],
        out: &mut Array2<f64>,
    ) {
        let (mut sums, mut remaining) = (vec![0.0; rows.len()], &self.nodes[..]);
        for (variable, &extrapolation) in model.variables.iter().zip(&self.extrapolation) {
            let nodes;
            (nodes, remaining) = remaining.split_at(variable.table_len());
            for (sum, &row) in sums.iter_mut().zip(rows) {
                let value = x.get_value(row, variable.column);
                let KnotPosition { node, fraction } = variable.locate(value);
                let (low, high) =
                    (nodes[node as usize].to_f32(), nodes[node as usize + 1].to_f32());
                *sum += f64::from(low + fraction * (high - low));
                if let (Nodes::Knots(knots), Part::Value) = (&variable.nodes, variable.part) {
                    let (first, last) = (knots[0], knots[knots.len() - 1]);
                    let distance = (first - value).max(value - last).max(0.0) / (last - first);
                    *sum += f64::from(extrapolation) * distance.min(1e50).powi(2);
                }
            }
        }
        for ((row, c), out) in out.indexed_iter_mut() {
            *out += sums[row] * self.output_terms[[c, 0]] + self.output_terms[[c, 1]];
        }
    }
}
