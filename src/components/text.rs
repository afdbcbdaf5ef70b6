//! The linear SVM on the n-grams of the text columns, as a component.
//!
//! `crate::derivation` has fitted it, and its scores are the last columns of the input: out of fold
//! for training rows. The logits are their sum over the text columns, plus an intercept.

use ndarray::{Array2, ArrayView1};
use serde::{Deserialize, Serialize};

use super::{Attributor, Component, Contributions, LogitFit, LogitTrainingData};
use crate::data::Features;

/// The steps of iterative scaling for the intercepts, which the calibrator's offsets then refine.
const INTERCEPT_STEP_COUNT: usize = 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TextScores {
    /// The first score column of the input.
    pub first_column: usize,
    /// One for each output.
    pub intercepts: Vec<f64>,
    /// The sampling variance of an output.
    pub variance: f64,
}

impl TextScores {
    /// Calls `visit(column, output, score)` for each score of `row` whose text is not missing.
    fn visit_scores(&self, x: Features, row: usize, mut visit: impl FnMut(usize, usize, f64)) {
        for (column, output) in
            (self.first_column..x.columns()).zip((0..self.intercepts.len()).cycle())
        {
            let score = x.get_value(row, column);
            if !score.is_nan() {
                visit(column, output, score);
            }
        }
    }

    /// Centred logits, by row and output.
    pub fn predict_scores(&self, x: Features, rows: &[usize]) -> Vec<f64> {
        let mut logits = self.intercepts.repeat(rows.len());
        for (logits, &row) in logits.chunks_exact_mut(self.intercepts.len()).zip(rows) {
            self.visit_scores(x, row, |_, output, score| logits[output] += score);
        }
        logits
    }

    pub fn build_attributor(&self, slope: f64) -> Box<dyn Attributor + '_> {
        Box::new(TextAttributor { scores: self, slope })
    }
}

struct TextAttributor<'s> {
    scores: &'s TextScores,
    slope: f64,
}

impl Attributor for TextAttributor<'_> {
    fn add(&self, x: Features, rows: &[usize], contributions: &mut [Contributions]) {
        for (&row, contributions) in rows.iter().zip(contributions) {
            self.scores.visit_scores(x, row, |column, output, score| {
                contributions
                    .add(column, |index| if index == output { self.slope * score } else { 0.0 });
            });
        }
    }
}

/// The scores are out of fold already, so every fold has the same logits.
pub(super) fn fit_text_scores(data: &LogitTrainingData) -> (LogitFit, Vec<Vec<f32>>) {
    let (dataset, sample) = (data.dataset, &data.rows.sample);
    let text = dataset.get_text_model().expect("the plan has this component only with text");
    let mut model = TextScores {
        first_column: dataset.x.columns() - text.column_count(),
        intercepts: vec![0.0; text.output_count()],
        variance: text.variance,
    };
    let scores = model.predict_scores(dataset.x, &sample.rows);
    let odds =
        Array2::from_shape_fn((sample.len(), sample.class_count()), |(row, class)| {
            match text.output_count() {
                1 => (scores[row] * [-1.0, 1.0][class]).exp(),
                count => scores[row * count + class].exp(),
            }
        });
    let class_totals = sample.class_totals();
    let mut factors = ArrayView1::from(&class_totals).to_owned();
    for _ in 0..INTERCEPT_STEP_COUNT {
        let mut predicted_totals = ndarray::Array1::zeros(factors.len());
        for (index, odds) in odds.outer_iter().enumerate() {
            predicted_totals.scaled_add(sample.row_weight(index) / odds.dot(&factors), &odds);
        }
        factors = &ArrayView1::from(&class_totals) / &predicted_totals;
    }
    let log_factors = factors.ln();
    let (mean, first_output) =
        (log_factors.sum() / factors.len() as f64, factors.len() - text.output_count());
    let centre = |value: &f64| Some(value - mean).filter(|value| value.is_finite()).unwrap_or(0.0);
    model.intercepts = log_factors.iter().skip(first_output).map(centre).collect();

    let validation =
        dataset.validation.map(|(x, _)| model.predict_scores(x, &Vec::from_iter(0..x.rows())));
    let logits = model
        .predict_scores(dataset.x, &sample.rows)
        .into_iter()
        .chain(validation.into_iter().flatten());
    let logits: Vec<f32> = logits.map(|logit| logit as f32).collect();
    let fold_logits = vec![logits.clone(); data.folds.len()];
    (LogitFit { component: Component::Text(model), logits, importances: None }, fold_logits)
}
