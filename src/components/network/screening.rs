//! The choice of the network's variables, which bounds its size on wide data.

use super::embedding::Embedding;
use crate::components::LogitTrainingData;
use crate::features::Marginal;
use crate::parallel;

/// The limits on the length of the input vector, and on the entries of all tables, which every
/// optimiser step updates.
const MAX_INPUTS: usize = 256;
const MAX_TABLE_ENTRIES: usize = 1 << 17;
/// The maximum embedding width of a number, and of a category.
const NUMBER_WIDTH: usize = 2;
const CATEGORY_WIDTH: usize = 4;
/// A category with more levels has the embedding width 1.
const MAX_WIDE_LEVELS: usize = 8192;
/// Screening reads this many rows. It bins a number's knots, and a category's level codes.
const SCREENING_ROWS: usize = 20_000;
const NUMBER_BINS: usize = 4;
const MAX_CATEGORY_BINS: usize = 1024;

fn choose_width(marginal: &Marginal) -> usize {
    let node_count = marginal.counts.iter().filter(|&&count| count > 0.0).count();
    let max_width = match marginal.variable.has_levels() {
        false => NUMBER_WIDTH,
        true if node_count <= MAX_WIDE_LEVELS => CATEGORY_WIDTH,
        true => 1,
    };
    node_count.saturating_sub(1).next_power_of_two().min(max_width)
}

/// Whether a network on `marginals` has at least one variable, which its fit requires.
pub(crate) fn can_embed(marginals: &[Marginal]) -> bool {
    marginals.iter().any(|marginal| count_entries(marginal) <= MAX_TABLE_ENTRIES)
}

fn count_entries(marginal: &Marginal) -> usize {
    choose_width(marginal) * marginal.variable.table_len()
}

/// All marginals if they are within the limits, and otherwise those most associated with the labels
/// of the sample's rows `indices`. No other label is read, so held-out scores stay unbiased.
pub(super) fn select_variables<'t>(
    data: &LogitTrainingData<'t, '_>,
    indices: &[usize],
) -> (Embedding, Vec<&'t Marginal>) {
    let select_within_limits = |order: &[usize]| {
        let (mut input_count, mut entry_count) = (0, 0);
        let is_within_limits = |&&index: &&usize| {
            let marginal = &data.marginals[index];
            let counts =
                (input_count + choose_width(marginal), entry_count + count_entries(marginal));
            let is_within_limits = counts.0 <= MAX_INPUTS && counts.1 <= MAX_TABLE_ENTRIES;
            if is_within_limits {
                (input_count, entry_count) = counts;
            }
            is_within_limits
        };
        order.iter().filter(is_within_limits).map(|&index| &data.marginals[index]).collect()
    };
    let mut order = Vec::from_iter(0..data.marginals.len());
    let mut selected: Vec<&Marginal> = select_within_limits(&order);
    if selected.len() < order.len() {
        let indices = &indices[..indices.len().min(SCREENING_ROWS)];
        let scores: Vec<f64> =
            parallel::map(data.marginals, |marginal| measure_association(data, marginal, indices));
        order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        selected = select_within_limits(&order);
    }
    let variables =
        selected.iter().map(|marginal| (marginal.variable.clone(), choose_width(marginal)));
    (Embedding::new(variables), selected)
}

/// Pearson's χ² of the binned variable against the label, standardised by its degrees of freedom.
fn measure_association(data: &LogitTrainingData, marginal: &Marginal, indices: &[usize]) -> f64 {
    let (variable, sample) = (&marginal.variable, &data.rows.sample);
    let (class_count, node_count) = (sample.class_count(), variable.neutral_index());
    let bin_count =
        if variable.has_levels() { node_count.min(MAX_CATEGORY_BINS) } else { NUMBER_BINS + 1 };
    let mut counts = ndarray::Array2::<f64>::zeros((bin_count, class_count));
    for &index in indices {
        let value = data.dataset.x.get_value(sample.rows[index], variable.column);
        let node = variable.locate(value).node as usize;
        let bin =
            if variable.has_levels() { node % bin_count } else { node * NUMBER_BINS / node_count };
        counts[[bin, sample.labels[index] as usize]] += 1.0;
    }
    let [class_totals, bin_totals] = [0, 1].map(|axis| counts.sum_axis(ndarray::Axis(axis)));
    let compute_term = |((bin, class), &count): ((usize, usize), &f64)| {
        let expected = bin_totals[bin] * class_totals[class] / indices.len() as f64;
        if expected > 0.0 { (count - expected).powi(2) / expected } else { 0.0 }
    };
    let chi_squared: f64 = counts.indexed_iter().map(compute_term).sum();
    let used_bin_count = bin_totals.iter().filter(|&&total| total > 0.0).count();
    let degrees_of_freedom = ((used_bin_count.max(2) - 1) * (class_count - 1)) as f64;
    (chi_squared - degrees_of_freedom) / degrees_of_freedom.sqrt()
}
