//! The out-of-fold fit of the components that predict logits.
//!
//! The SVMs come after them, because their kernel and their mean function depend on these fits.

use std::sync::Arc;

use super::Component;
use super::additive::AdditiveData;
use super::network::{FoldNetworks, fit_network};
use crate::calibration::CalibrationParams;
use crate::data::Dataset;
use crate::error::Result;
use crate::features::Marginal;
use crate::parallel::Job;
use crate::validation::{Fold, WeightedRows};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LogitComponentKind {
    Additive,
    Text,
    Network { step_count: usize },
}

/// What a logit component is fitted to.
pub(crate) struct LogitTrainingData<'t, 'd> {
    pub dataset: &'t Dataset<'d>,
    pub rows: &'t WeightedRows,
    pub folds: &'t [&'t Fold],
    pub marginals: &'t [Marginal],
    pub seed: u64,
    pub job: &'t Job,
}

/// A component that is fitted to all training rows.
///
/// Logits are centred and include the rows' `logit_shifts`. They are listed by row and score
/// column, for the rows of the sample and then for the dataset's validation rows.
pub(crate) struct LogitFit {
    pub component: Component,
    /// Empty unless the component can be the SVMs' mean function.
    pub logits: Vec<f32>,
    /// For each marginal, the variance of the logits that it explains, if the component knows it.
    pub importances: Option<Vec<f64>>,
}

impl LogitComponentKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Additive => "additive model",
            Self::Text => "text model",
            Self::Network { .. } => "network",
        }
    }

    /// The component's weight in the calibrator, if the user fixed it.
    pub fn get_fixed_weight(self, params: &CalibrationParams) -> Option<f64> {
        match self {
            Self::Additive => params.additive_weight,
            Self::Text => params.text_weight,
            Self::Network { .. } => params.network_weight,
        }
    }

    /// Fits the component to all rows. Also returns, for each fold, the logits of the component
    /// that is fitted to that fold's training rows.
    pub fn fit_out_of_fold(self, data: &LogitTrainingData) -> Result<(LogitFit, Vec<Vec<f32>>)> {
        match self {
            Self::Additive => fit_additive(data),
            Self::Text => Ok(super::text::fit_text_scores(data)),
            Self::Network { step_count } => {
                let component = Component::Network(Arc::new(fit_network(data, step_count)?));
                let fit = LogitFit { component, logits: Vec::new(), importances: None };
                Ok((fit, self.fit_folds(data)?))
            }
        }
    }

    /// The second result of [`Self::fit_out_of_fold`] alone.
    pub fn fit_folds(self, data: &LogitTrainingData) -> Result<Vec<Vec<f32>>> {
        let Self::Network { step_count } = self else { return Ok(self.fit_out_of_fold(data)?.1) };
        let logits = FoldNetworks::predict(data, 0..data.folds.len(), step_count)?;
        let folds = data.folds.iter().zip(logits);
        Ok(folds.map(|(fold, logits)| data.scatter_held_out(fold, &logits)).collect())
    }
}

impl LogitTrainingData<'_, '_> {
    /// The logits of all rows, from those of the held-out rows of `fold`. The others are 0.
    pub fn scatter_held_out(&self, fold: &Fold, held_out_logits: &[f32]) -> Vec<f32> {
        let width = held_out_logits.len() / fold.held_out.len();
        let validation_count = self.dataset.validation.map_or(0, |(x, _)| x.rows());
        let mut logits = vec![0.0; (self.rows.sample.len() + validation_count) * width];
        for (&index, row) in fold.held_out.iter().zip(held_out_logits.chunks_exact(width)) {
            logits[index * width..][..width].copy_from_slice(row);
        }
        logits
    }

    /// The factor on each row's weight in a fold: 0 unless the fold trains on the row.
    pub fn compute_fold_factors(&self, fold_index: usize) -> Vec<f64> {
        let (fold, sample) = (self.folds[fold_index], &self.rows.sample);
        let class_factors = fold.compute_class_factors(sample);
        let get_factor = |(&is_training, &label): (&bool, &u32)| {
            if is_training { class_factors[label as usize] } else { 0.0 }
        };
        fold.is_training.iter().zip(&sample.labels).map(get_factor).collect()
    }
}

fn fit_additive(data: &LogitTrainingData) -> Result<(LogitFit, Vec<Vec<f32>>)> {
    let LogitTrainingData { dataset, rows, folds, marginals, job, .. } = *data;
    let validation = dataset.validation.map(|(x, _)| (x, Vec::from_iter(0..x.rows())));
    let validation = validation.iter().map(|(x, indices)| (*x, &indices[..]));
    let constrained = Marginal::fit_constrained(dataset, &rows.sample);
    let additive_data = AdditiveData {
        marginals: &[marginals, &constrained].concat(),
        rows: &[(dataset.x, &rows.sample.rows[..])]
            .into_iter()
            .chain(validation)
            .collect::<Vec<_>>(),
        labels: &rows.sample.labels,
        weights: &rows.effective_weights,
        logit_offsets: &rows.logit_shifts,
    };
    job.begin_stage("fitting the additive model", 0);
    let fit =
        additive_data.fit(folds.len(), |fold_index| data.compute_fold_factors(fold_index), job)?;
    let component = Component::Additive(Arc::new(fit.model));
    Ok((
        LogitFit {
            component,
            logits: fit.scores,
            importances: Some(fit.importance[..marginals.len()].to_vec()),
        },
        fit.fold_scores,
    ))
}
