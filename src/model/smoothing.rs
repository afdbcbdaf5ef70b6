//! The learnt kernel and calibration parameters, in the form that users read and pass back.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::calibration::{CalibrationParams, Calibrator, MAX_PARAMETER_MAGNITUDE, MIN_SHARPNESS};
use crate::components::network::MAX_STEP_COUNT;
use crate::components::{Component, Ensemble};
use crate::error::{Error, Result, check_positive, ensure};
use crate::features::{ColumnShape, FeatureTransform, Part};
use crate::kernel::{KernelParams, WIDTH_COUNT};
use crate::terms::TABLE;

/// The limit on the magnitude of a log scale, within which the L1 coordinates fit `f32`.
const MAX_LOG_SCALE: f64 = 20.0;

/// One value per column, keyed by name if the columns have names, so that their order may change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a list, or a dict by column name, as in smoothing_")]
pub enum ByColumn<T> {
    /// In column order.
    Ordered(Vec<T>),
    /// By column name. A column that is absent is unused.
    Named(BTreeMap<String, T>),
}

/// Whether `name` is that of a column derived from one of `names`, such as `zip[code]`. Other rows may
/// derive other columns from the same fields.
fn is_derived(name: &str, names: &[String]) -> bool {
    name.ends_with(']')
        && name.match_indices('[').any(|(end, _)| names.iter().any(|source| *source == name[..end]))
}

impl<T: Clone> ByColumn<T> {
    /// These entries, less those of derived columns that `names` lacks.
    fn without_absent_derived(&self, names: &[String]) -> Self {
        let mut entries = self.clone();
        if let Self::Named(values) = &mut entries {
            values.retain(|name, _| !is_derived(name, names) || names.contains(name));
        }
        entries
    }

    fn new(values: Vec<T>, names: Option<&[String]>) -> Self {
        match names {
            Some(names) => Self::Named(names.iter().cloned().zip(values).collect()),
            None => Self::Ordered(values),
        }
    }

    /// The values in the order of `names`, with `default` for absent columns. An empty list stays
    /// empty. `key` names the parameter in errors.
    fn to_ordered(
        &self,
        key: &str,
        names: Option<&[String]>,
        column_count: usize,
        default: T,
    ) -> Result<Vec<T>> {
        match (self, names) {
            (Self::Ordered(values), _) => {
                let actual = values.len();
                ensure!(
                    actual == 0 || actual == column_count,
                    Parameter,
                    "smoothing has {actual} {key}, and X has {column_count} columns; tune again"
                );
                Ok(values.clone())
            }
            (Self::Named(values), Some(names)) => {
                let known: foldhash::HashSet<&String> = names.iter().collect();
                if let Some(name) =
                    values.keys().find(|name| !known.contains(name) && !is_derived(name, names))
                {
                    return Err(Error::Parameter(format!(
                        "smoothing names the column '{name}' in its {key}, but X has no such column; add it, or tune again"
                    )));
                }
                Ok(names.iter().map(|name| values.get(name).unwrap_or(&default).clone()).collect())
            }
            (Self::Named(_), None) => Err(Error::Parameter(format!(
                "smoothing has its {key} by name, but X has no column names; pass {TABLE}"
            ))),
        }
    }
}

/// The kernel and calibration parameters other than C and γ. A field that is `None` is fitted, or
/// takes its default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Smoothing {
    /// τ, the inverse temperature of the soft votes; 2.5 by default.
    pub sharpness: Option<f64>,
    /// The weight of the mean margin. Setting it also fixes the next five fields.
    pub temperature: Option<f64>,
    /// The weight of the soft votes' correction to the margin.
    pub vote_weight: Option<f64>,
    /// The additional weight of the part of the margin beyond ±1.
    pub tail_weight: Option<f64>,
    /// The weight of the additive model's logits.
    pub additive_weight: Option<f64>,
    /// The weight of the text model's logits.
    pub text_weight: Option<f64>,
    /// The logit offset of each class with non-zero weight.
    pub offsets: Option<Vec<f64>>,
    /// The class priors that `offsets` were fitted at. A fit on other priors adjusts the offsets.
    pub priors: Option<Vec<f64>>,
    /// The coefficient of the additive model's logits in the SVMs' mean function.
    pub mean_slope: Option<f64>,
    /// The weight of the network's logits. With 0, no network is tried.
    pub network_weight: Option<f64>,
    /// The optimiser steps of the network. Setting it gives the model a network without a trial.
    pub network_steps: Option<usize>,
    /// The transform of each standardised column in the RBF term; empty for the identity.
    pub columns: Option<ByColumn<ColumnShape>>,
    /// The row-major whitening matrix over the transformed columns of non-zero weight.
    pub mixing: Option<ByColumn<ByColumn<f64>>>,
    /// The mixture weights of the RBF kernels at 1, 4, 16 and 64 times γ.
    pub width_mix: Option<[f64; WIDTH_COUNT]>,
    /// The weights of each column's variables in the L1 term.
    pub l1_weights: Option<ByColumn<BTreeMap<Part, f64>>>,
    /// The log scales of those variables: for a number, of its equal quantile intervals; for a
    /// category, of its levels that have at least 2% of the rows, in sorted order.
    pub l1_scales: Option<ByColumn<BTreeMap<Part, Vec<f64>>>>,
    /// The mixture weights of the L1 kernels at those scales. With `width_mix`, they sum to 1.
    pub l1_mix: Option<[f64; WIDTH_COUNT]>,
    /// Each standardised column is multiplied by its non-zero fraction to this power.
    pub rarity: Option<f64>,
    /// The kernel rank at which the calibrator was fitted, which an automatic rank then reuses.
    pub rank: Option<usize>,
    /// The model for rows far from the training rows, if neighbouring rows are dependent.
    pub distant: Option<Box<RouteParams>>,
    /// The model for rows outside the training period, if there is a date or a row number.
    pub out_of_time: Option<Box<RouteParams>>,
}

/// The fitted parameters of a model that predicts some of the rows in place of the main one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct RouteParams {
    /// Its C.
    #[serde(rename = "C")]
    pub c: f64,
    /// Its γ, if the kernel has one.
    #[serde(default)]
    pub gamma: Option<f64>,
    /// Its other parameters.
    #[serde(default)]
    pub smoothing: Smoothing,
}

/// Checks the magnitude of all `values` of the parameter `key`.
fn check_magnitudes(key: &str, values: impl IntoIterator<Item = f64>) -> Result<()> {
    for value in values {
        ensure!(
            value.abs() < MAX_PARAMETER_MAGNITUDE,
            Parameter,
            "smoothing[\"{key}\"] must be finite with magnitude below {MAX_PARAMETER_MAGNITUDE:e}; got {value:e}"
        );
    }
    Ok(())
}

impl Smoothing {
    /// The parameters that reproduce a model with `ensemble` and, if it has one, `calibrator`.
    pub(crate) fn from_model(
        ensemble: &Ensemble,
        rank: Option<usize>,
        calibrator: Option<&Calibrator>,
        names: Option<&[String]>,
    ) -> Self {
        let KernelParams { metric, width_mix, l1_mix } =
            ensemble.svms().machines.kernel().to_params();
        let FeatureTransform {
            columns,
            whitening: mixing,
            l1_weights,
            l1_scales,
            frequency_exponent: rarity,
        } = metric;
        let whitened_names = names.map(|names| list_whitened_names(names, &columns));
        let size = mixing.len().isqrt();
        let row = |row: &[f64]| ByColumn::new(row.to_vec(), whitened_names.as_deref());
        let network = ensemble.find_network().zip(calibrator);
        let additive_index = ensemble.find_additive().map(|(index, _)| index);
        Self {
            mixing: (size > 0).then(|| {
                ByColumn::new(mixing.chunks(size).map(row).collect(), whitened_names.as_deref())
            }),
            columns: match columns.is_empty() {
                true => width_mix.map(|_| ByColumn::Ordered(Vec::new())),
                false => Some(ByColumn::new(columns, names)),
            },
            l1_weights: (!l1_weights.is_empty()).then(|| ByColumn::new(l1_weights, names)),
            l1_scales: (!l1_scales.is_empty()).then(|| ByColumn::new(l1_scales, names)),
            rank: additive_index.and(rank),
            mean_slope: additive_index.map(|_| ensemble.svms().mean.map_or(0.0, |mean| mean.slope)),
            text_weight: calibrator.and_then(|calibrator| {
                let is_text = |component: &Component| matches!(component, Component::Text(_));
                Some(calibrator.weights[ensemble.components().iter().position(is_text)?].score)
            }),
            network_weight: network.map(|((index, _), calibrator)| calibrator.weights[index].score),
            network_steps: network.map(|((_, network), _)| network.step_count),
            width_mix,
            l1_mix,
            rarity,
            ..calibrator.map_or_else(Self::default, |calibrator| {
                Self::from_calibrator(calibrator, additive_index)
            })
        }
    }

    fn from_calibrator(calibrator: &Calibrator, additive_index: Option<usize>) -> Self {
        let svm_weights = calibrator.weights.last();
        Self {
            sharpness: Some(calibrator.sharpness),
            temperature: svm_weights.map(|weights| weights.score),
            vote_weight: svm_weights.map(|weights| weights.vote),
            tail_weight: svm_weights.map(|weights| weights.tail),
            additive_weight: additive_index.map(|index| calibrator.weights[index].score),
            offsets: Some(calibrator.offsets.clone()),
            ..Self::default()
        }
    }

    /// The fixed calibration parameters, validated for `class_count` classes.
    pub(crate) fn to_calibration_params(&self, class_count: usize) -> Result<CalibrationParams> {
        let Self { sharpness, temperature, vote_weight, tail_weight, additive_weight, .. } = *self;
        let factors = [
            ("sharpness", sharpness),
            ("temperature", temperature),
            ("vote_weight", vote_weight),
            ("tail_weight", tail_weight),
            ("additive_weight", additive_weight),
            ("text_weight", self.text_weight),
            ("network_weight", self.network_weight),
            ("mean_slope", self.mean_slope),
        ];
        for (key, value) in factors {
            check_magnitudes(key, value)?;
        }
        check_magnitudes("offsets", self.offsets.iter().flatten().copied())?;
        ensure!(
            sharpness.is_none_or(|value| value > MIN_SHARPNESS),
            Parameter,
            "smoothing[\"sharpness\"] must be above 1e-6; got {}",
            sharpness.unwrap_or_default()
        );
        ensure!(
            self.mean_slope.is_none_or(|slope| slope >= 0.0),
            Parameter,
            "smoothing[\"mean_slope\"] must not be negative; got {}",
            self.mean_slope.unwrap_or_default()
        );
        ensure!(
            self.network_steps.is_none_or(|count| (1..=MAX_STEP_COUNT).contains(&count)),
            Parameter,
            "smoothing[\"network_steps\"] must be from 1 to {MAX_STEP_COUNT}; got {}",
            self.network_steps.unwrap_or_default()
        );
        ensure!(
            self.network_steps.is_some() || self.network_weight.is_none_or(|weight| weight == 0.0),
            Parameter,
            "smoothing[\"network_weight\"] must be 0 unless \"network_steps\" is given; got {}",
            self.network_weight.unwrap_or_default()
        );
        let offset_count = self.offsets.as_ref().map_or(class_count, Vec::len);
        ensure!(
            offset_count == class_count,
            Parameter,
            "smoothing has {offset_count} offsets for {class_count} classes"
        );
        if let Some(priors) = &self.priors {
            ensure!(
                priors.len() == class_count && priors.iter().all(|p| p.is_normal() && *p > 0.0),
                Parameter,
                "smoothing[\"priors\"] must have {class_count} positive entries; got {priors:?}"
            );
        }
        Ok(CalibrationParams {
            sharpness,
            temperature,
            vote_weight,
            tail_weight,
            additive_weight,
            text_weight: self.text_weight,
            network_weight: self.network_weight,
            offsets: self.offsets.clone(),
        })
    }

    /// The validated kernel parameters for `column_count` columns with these `names`, or `None` if
    /// none of them is set.
    pub(crate) fn to_kernel_shape(
        &self,
        names: Option<&[String]>,
        column_count: usize,
    ) -> Result<Option<KernelParams>> {
        let Self { width_mix, l1_mix, rarity, .. } = *self;
        let mut metric =
            FeatureTransform { frequency_exponent: rarity, ..FeatureTransform::default() };
        if let Some(values) = &self.columns {
            metric.columns =
                values.to_ordered("columns", names, column_count, ColumnShape::UNUSED)?;
        }
        if let Some(values) = &self.l1_weights {
            metric.l1_weights =
                values.to_ordered("l1_weights", names, column_count, BTreeMap::new())?;
        }
        if let Some(values) = &self.l1_scales {
            metric.l1_scales =
                values.to_ordered("l1_scales", names, column_count, BTreeMap::new())?;
        }
        for value in metric.l1_scales.iter().flat_map(BTreeMap::values).flatten() {
            ensure!(
                value.abs() <= MAX_LOG_SCALE,
                Parameter,
                "smoothing[\"l1_scales\"] must be from -{MAX_LOG_SCALE} to {MAX_LOG_SCALE}; got {value}"
            );
        }
        if let Some(values) = &self.mixing {
            metric.whitening = flatten_mixing(values, names, &metric.columns, column_count)?;
        }
        let shapes = metric
            .columns
            .iter()
            .flat_map(|s| [s.weight, s.warp, s.pivot].into_iter().chain(s.limit));
        let l1_weights = metric.l1_weights.iter().flat_map(BTreeMap::values);
        check_magnitudes("columns", shapes)?;
        check_magnitudes("l1_weights", l1_weights.copied())?;
        check_magnitudes("mixing", metric.whitening.iter().copied())?;
        let mut limits = metric.columns.iter().filter_map(|shape| shape.limit);
        limits.try_for_each(|limit| {
            check_positive("a limit in smoothing's columns", limit).map(drop)
        })?;
        ensure!(
            rarity.is_none_or(|power| (0.0..=2.0).contains(&power)),
            Parameter,
            "smoothing[\"rarity\"] must be from 0 to 2; got {}",
            rarity.unwrap_or_default()
        );
        let mut weights = width_mix.iter().chain(&l1_mix).flatten();
        let sum: f64 = weights.clone().sum();
        let is_valid_mix = sum.is_normal() && weights.all(|weight| *weight >= 0.0);
        ensure!(
            if width_mix.is_some() { is_valid_mix } else { l1_mix.is_none() },
            Parameter,
            "smoothing[\"width_mix\"] and \"l1_mix\" must have a positive sum and no negative \
             weight; got {width_mix:?} and {l1_mix:?}"
        );
        // Normalise, because `l1_mix` may be absent. Weights that already sum to 1 stay
        // bit-identical.
        let total = if (sum - 1.0).abs() < 1e-3 { 1.0 } else { sum };
        let [width_mix, l1_mix] =
            [width_mix, l1_mix].map(|mix| mix.map(|mix| mix.map(|weight| weight / total)));
        ensure!(
            l1_mix.is_some() == self.l1_weights.is_some(),
            Parameter,
            "smoothing must have both l1_weights and l1_mix, or neither; got only {}",
            if l1_mix.is_some() { "l1_mix" } else { "l1_weights" }
        );
        let is_given = self.columns.is_some()
            || self.mixing.is_some()
            || width_mix.is_some()
            || rarity.is_some();
        Ok(is_given.then_some(KernelParams { metric, width_mix, l1_mix }))
    }
}

/// The names of the columns that the whitening matrix applies to.
fn list_whitened_names(names: &[String], shapes: &[ColumnShape]) -> Vec<String> {
    let is_used = |&(j, _): &(usize, _)| shapes.get(j).is_none_or(|shape| shape.weight != 0.0);
    names.iter().enumerate().filter(is_used).map(|(_, name)| name.clone()).collect()
}

fn flatten_mixing(
    mixing: &ByColumn<ByColumn<f64>>,
    names: Option<&[String]>,
    shapes: &[ColumnShape],
    column_count: usize,
) -> Result<Vec<f64>> {
    let all_names = names.unwrap_or_default();
    let names = names.map(|names| list_whitened_names(names, shapes));
    let size = column_count - shapes.iter().filter(|shape| shape.weight == 0.0).count();
    let shape_error = |cause| {
        Error::Parameter(format!(
            "smoothing's mixing must be {size} by {size}, as the kernel has {size} columns: {cause}"
        ))
    };
    let rows = mixing.without_absent_derived(all_names).to_ordered(
        "rows",
        names.as_deref(),
        size,
        ByColumn::Ordered(vec![0.0; size]),
    );
    let rows = rows.map_err(shape_error)?.into_iter().map(|row| {
        row.without_absent_derived(all_names).to_ordered("columns", names.as_deref(), size, 0.0)
    });
    Ok(rows.collect::<Result<Vec<_>>>().map_err(shape_error)?.concat())
}
