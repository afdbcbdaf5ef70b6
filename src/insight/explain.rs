//! Feature attribution: each column's contribution to the logits of a row.
//!
//! The logits are nearly linear in the components' scores, and each component attributes its own
//! score. Each column's mean contribution over the training rows moves into the base value. The
//! residual of the linear approximation is distributed in proportion to the absolute contributions,
//! so they sum exactly to the logits, and an unused column gets 0.

use ndarray::{Array1, Array2, Array3, ArrayView1, Axis, s};

use super::duplicates::{find_identical_columns, share_contributions};
use super::view::{ModelOutputs, ModelView};
use crate::components::variance::{check_f32_range, weighted_mean};
use crate::components::{Attributor, Contributions, l1_norm};
use crate::data::{Features, Sample};
use crate::error::Result;
use crate::parallel::{self, Job};

const BATCH_SIZE: usize = 16;
/// Minimum row count for the mean contributions, if that many rows are available.
const MIN_BACKGROUND_ROWS: usize = 192;
/// Above the minimum, the means use this fraction of the rows divided by the number of score
/// columns, because the cost is proportional to that number.
const BACKGROUND_FRACTION: f64 = 0.05;

/// The feature contributions to a model's predictions.
///
/// The softmax over the classes of `base_values + values.sum_axis(Axis(1))` is the prediction.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Explanation {
    /// Rows × columns × classes: each value's contribution to each class's log probability, up to a
    /// constant that all classes share.
    pub values: Array3<f64>,
    /// Rows × classes: the mean logits over the training rows.
    pub base_values: Array2<f64>,
}

/// The reference that contributions are measured against.
#[derive(Clone, Debug)]
pub(crate) struct Background {
    /// The slope of the logits in each component's own score.
    pub slopes: Vec<f64>,
    /// The base value of each score column.
    pub base: Array1<f64>,
    /// Each column's mean contribution to each score column. It is empty for a sparse model, whose
    /// reference is the all-zero row.
    pub means: Array2<f32>,
    /// Each column's mean absolute contribution.
    pub importances: Vec<f32>,
    /// Groups of columns that share their contributions; none in a sparse model.
    pub identical_columns: Vec<Vec<usize>>,
}

impl Background {
    /// `scores` belong to the first rows of `sample`.
    pub fn new(
        model: ModelView,
        slopes: Vec<f64>,
        x: Features,
        sample: &Sample,
        scores: &ModelOutputs,
        job: &Job,
    ) -> Result<Self> {
        let (explainer, output_count) = (Explainer::new(model, &slopes), model.output_count());
        let row_count = (BACKGROUND_FRACTION * sample.len() as f64 / output_count as f64) as usize;
        let row_count = row_count.max(MIN_BACKGROUND_ROWS).min(scores.logits.nrows());
        let attribute =
            |rows| job.check_cancelled().map(|()| explainer.compute_contributions(x, rows));
        let batches: Result<Vec<_>> =
            parallel::map(sample.rows[..row_count].chunks(BATCH_SIZE), attribute);
        let mut contributions: Vec<Contributions> = batches?.into_iter().flatten().collect();
        let total: f64 = (0..row_count).map(|index| sample.row_weight(index)).sum();
        let weights: Vec<f64> =
            (0..row_count).map(|index| sample.row_weight(index) / total).collect();
        let column_count = model.ensemble.column_count();
        let mut means = Array2::zeros((Self::centered_column_count(model), output_count));
        if !means.is_empty() {
            contributions
                .iter()
                .zip(&weights)
                .for_each(|(row, &w)| means.scaled_add(w, &row.values));
        }
        check_f32_range(&means)?;
        let means = means.mapv(|mean| mean as f32);
        contributions
            .iter_mut()
            .for_each(|row_contributions| row_contributions.subtract_means(&means));
        let sums: Vec<_> = contributions
            .iter()
            .map(|row_contributions| row_contributions.values.sum_axis(Axis(0)))
            .collect();
        let base = Array1::from_shape_fn(output_count, |c| {
            weighted_mean(
                (0..row_count)
                    .map(|index| (weights[index], scores.logits[[index, c]] - sums[index][c])),
            )
        });
        let identical_columns = match means.is_empty() {
            true => Vec::new(),
            false => find_identical_columns(x, &sample.rows[..scores.logits.nrows()]),
        };
        let mut importances = vec![0.0; column_count];
        for (index, row_contributions) in contributions.iter_mut().enumerate() {
            row_contributions.distribute_residual(base.view(), scores.logits.row(index));
            share_contributions(
                &identical_columns,
                (x, sample.rows[index]),
                &mut row_contributions.values,
            );
            for (column, values) in row_contributions.entries() {
                importances[column] += weights[index] * l1_norm(values) / output_count as f64;
            }
        }
        check_f32_range(importances.iter().chain(&base).chain(&slopes))?;
        Ok(Self {
            identical_columns,
            slopes,
            base,
            means,
            importances: importances.into_iter().map(|v| v as f32).collect(),
        })
    }

    /// The number of rows of `means`.
    pub fn centered_column_count(model: ModelView) -> usize {
        if is_sparse(model) { 0 } else { model.ensemble.column_count() }
    }

    /// `present_classes` maps the model's classes to their indices among `class_count` classes.
    pub fn explain(
        &self,
        model: ModelView,
        x: Features,
        present_classes: &[usize],
        class_count: usize,
    ) -> Result<Explanation> {
        let (explainer, column_count) =
            (Explainer::new(model, &self.slopes), model.ensemble.column_count());
        let write_classes =
            |scores: ArrayView1<f64>, mut out: ndarray::ArrayViewMut1<f64>| match present_classes {
                &[first, second] => (out[first], out[second]) = (0.0 - scores[0], scores[0]),
                _ => present_classes
                    .iter()
                    .zip(scores)
                    .for_each(|(&class, &score)| out[class] = score),
            };
        let mut base_values = Array2::from_elem((x.rows(), class_count), f64::NEG_INFINITY);
        let bases = std::sync::Mutex::new(&mut base_values);
        let values = model.map_batches(
            x,
            (column_count, class_count),
            (BATCH_SIZE, 10.0),
            |x, rows, mut out| {
                let logits = model.score_batch(x, rows)?.logits;
                for (index, mut row_contributions) in
                    explainer.compute_contributions(x, rows).into_iter().enumerate()
                {
                    row_contributions.subtract_means(&self.means);
                    let base =
                        row_contributions.distribute_residual(self.base.view(), logits.row(index));
                    share_contributions(
                        &self.identical_columns,
                        (x, rows[index]),
                        &mut row_contributions.values,
                    );
                    check_f32_range(&row_contributions.values)?;
                    write_classes(base.view(), parallel::lock(&bases).row_mut(rows[index]));
                    for (column, values) in row_contributions.entries() {
                        write_classes(values, out.slice_mut(s![index, column, ..]));
                    }
                }
                Ok(())
            },
        )?;
        Ok(Explanation { values, base_values })
    }
}

/// Whether only the stored entries of a sparse row contribute.
fn is_sparse(model: ModelView) -> bool {
    let map = &model.ensemble.svms().machines.map;
    map.scaler.sparse.is_some()
        && map.encoder.as_ref().is_none_or(|encoder| encoder.is_identity())
        && model.ensemble.logit_components().is_empty()
}

/// A model, prepared for attribution.
struct Explainer<'m> {
    model: ModelView<'m>,
    is_sparse: bool,
    attributors: Vec<Box<dyn Attributor + 'm>>,
}

impl<'m> Explainer<'m> {
    fn new(model: ModelView<'m>, slopes: &[f64]) -> Self {
        let components = model.ensemble.components().iter().zip(slopes);
        let attributors =
            components.flat_map(|(component, &slope)| component.build_attributors(slope)).collect();
        Self { model, is_sparse: is_sparse(model), attributors }
    }

    /// The uncentred contributions to the linear approximation at a small batch of `rows`.
    fn compute_contributions(&self, x: Features, rows: &[usize]) -> Vec<Contributions> {
        let (map, output_count) =
            (&self.model.ensemble.svms().machines.map, self.model.output_count());
        let allocate = |&row: &usize| match map.scaler.sparse.as_ref().filter(|_| self.is_sparse) {
            Some(centring) => {
                let mut stored = Vec::new();
                map.scaler.apply_sparse(centring, x, row, |column, _| stored.push(column));
                Contributions::sparse(stored, output_count)
            }
            None => Contributions::dense(map.input_count(), output_count),
        };
        let mut contributions: Vec<Contributions> = rows.iter().map(allocate).collect();
        self.attributors.iter().for_each(|attributor| attributor.add(x, rows, &mut contributions));
        contributions
    }
}
