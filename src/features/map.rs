//! The feature map from an encoded row to a point.
//!
//! A point starts with the scaler's outputs. A learnt kernel appends the coordinates of its L1
//! term, numeric ones before categorical ones.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::encoder::{ColumnEncoding, Encoder, encode_values, with_encoded};
use super::{ColumnShape, L1Coordinate, Marginal, Part, Scaler, Variable};
use crate::data::{Features, Sample};
use crate::error::{Result, ensure};
use crate::simd::Real;

/// The learnt transform of the columns, in a form that can be applied to another training set.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct FeatureTransform {
    /// Empty, or one per column. Only numeric columns with a non-zero weight enter the RBF term.
    pub columns: Vec<ColumnShape>,
    /// Empty, or a row-major square matrix over the columns that enter the RBF term.
    pub whitening: Vec<f64>,
    /// Empty, or the weights of each column's variables in the L1 term.
    pub l1_weights: Vec<BTreeMap<Part, f64>>,
    /// Empty, or the log scales of each column's variables in the L1 term.
    pub l1_scales: Vec<BTreeMap<Part, Vec<f64>>>,
    /// Each column is multiplied by its proportion of non-zero rows to this power.
    pub frequency_exponent: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FeatureMap {
    /// None if every column is numeric and centred by the scaler.
    pub encoder: Option<Encoder>,
    pub scaler: Scaler,
    /// Numeric coordinates, followed by categorical ones.
    pub coordinates: Vec<L1Coordinate>,
    /// The [`FeatureTransform::frequency_exponent`] that the scaler's factors include.
    pub rarity: Option<f64>,
}

impl From<Scaler> for FeatureMap {
    fn from(scaler: Scaler) -> Self {
        Self { encoder: None, scaler, coordinates: Vec::new(), rarity: None }
    }
}

impl FeatureMap {
    /// Fits the map of an isotropic kernel. Indicators are centred but not scaled, so the weight of
    /// a column does not depend on its cardinality, and a rare level is not an outlier.
    pub fn fit_isotropic(
        encoder: Encoder,
        x: Features,
        sample: &Sample,
        centre: bool,
        scale: bool,
    ) -> Result<Self> {
        let encoder = Some(encoder).filter(|encoder| !(encoder.is_identity() && (centre || scale)));
        let mut scaler = with_encoded(encoder.as_ref(), x, &sample.rows, |x, rows| {
            Scaler::fit(x, rows, &sample.weights, centre, scale)
        })?;
        if let Some(encoder) = &encoder {
            let outputs = encoder.outputs().collect::<Vec<_>>();
            scaler =
                scaler.map_factors(|index, factor| if outputs[index].1 { 1.0 } else { factor });
        }
        Ok(Self { encoder, ..scaler.into() })
    }

    /// Applies `transform` to this isotropic map. If it has L1 weights, `marginals` must be those
    /// of `sample`.
    pub fn with_transform(
        &self,
        transform: &FeatureTransform,
        x: Features,
        sample: &Sample,
        marginals: &[Marginal],
    ) -> Result<Self> {
        let mut map = Self { rarity: transform.frequency_exponent, ..self.clone() };
        if let Some(exponent) = transform.frequency_exponent {
            let proportions = with_encoded(self.encoder.as_ref(), x, &sample.rows, |x, rows| {
                super::Moments::new(x, rows, &sample.weights)
                    .map(|moments| moments.nonzero_proportions)
            })?;
            map.scaler =
                map.scaler.map_factors(|index, factor| factor * proportions[index].powf(exponent));
        }
        if !transform.columns.is_empty() {
            let is_selected = |j: usize| transform.columns[j].weight != 0.0;
            let numbers = self.list_numeric_columns().into_iter().filter(|&(j, _)| is_selected(j));
            let (columns, outputs): (Vec<usize>, Vec<usize>) = numbers.unzip();
            let filled = || {
                Encoder(self.scaler.centre.iter().copied().map(ColumnEncoding::Filled).collect())
            };
            let encoder = self.encoder.clone().unwrap_or_else(filled).select_numeric(is_selected);
            map.encoder = Some(encoder).filter(|e| self.encoder.is_some() || !e.is_identity());
            map.scaler = map.scaler.select_columns(&outputs);
            map.scaler.shapes = columns.iter().map(|&j| transform.columns[j]).collect();
        }
        if !transform.whitening.is_empty() {
            let column_count = map.scaler.column_count();
            ensure!(
                transform.whitening.len() == column_count * column_count,
                Parameter,
                "smoothing's mixing must be {column_count} by {column_count}, the number of columns in the kernel; got {} entries",
                transform.whitening.len()
            );
            map.scaler.mixing.clone_from(&transform.whitening);
        }
        let coordinate = |marginal: &Marginal| {
            let Variable { column, part, .. } = marginal.variable;
            let weight = *transform.l1_weights.get(column)?.get(&part)?;
            let log_scales = transform.l1_scales.get(column).and_then(|scales| scales.get(&part));
            (weight > 0.0)
                .then(|| L1Coordinate::new(marginal, weight, log_scales.map_or(&[], Vec::as_slice)))
        };
        map.coordinates = marginals.iter().filter_map(coordinate).collect();
        map.coordinates.sort_by_key(|coordinate| coordinate.variable.has_levels());
        if !(map.coordinates.is_empty() && map.scaler.mixing.is_empty()) {
            map.scaler.sparse = None;
        }
        Ok(map)
    }

    /// The inverse of [`Self::with_transform`].
    pub fn to_transform(&self) -> FeatureTransform {
        let mut transform = FeatureTransform {
            whitening: self.scaler.mixing.clone(),
            frequency_exponent: self.rarity,
            ..FeatureTransform::default()
        };
        if self.scaler.shapes.len() == self.scaler.column_count() {
            transform.columns = vec![ColumnShape::UNUSED; self.input_count()];
            for ((j, _), shape) in self.list_numeric_columns().into_iter().zip(&self.scaler.shapes)
            {
                transform.columns[j] = *shape;
            }
        }
        for L1Coordinate { variable, weight, log_scales, .. } in &self.coordinates {
            transform.l1_weights.resize(self.input_count(), BTreeMap::new());
            transform.l1_weights[variable.column].insert(variable.part, *weight);
            if !log_scales.is_empty() {
                transform.l1_scales.resize(self.input_count(), BTreeMap::new());
                transform.l1_scales[variable.column].insert(variable.part, log_scales.clone());
            }
        }
        transform
    }

    /// The index of each numeric column, with its index among the scaler's inputs.
    pub fn list_numeric_columns(&self) -> Vec<(usize, usize)> {
        let Some(encoder) = &self.encoder else {
            return (0..self.input_count()).map(|j| (j, j)).collect();
        };
        let outputs = encoder.outputs().enumerate();
        outputs
            .filter_map(|(index, (j, is_indicator))| (!is_indicator).then_some((j, index)))
            .collect()
    }

    /// The number of columns of an encoded row.
    pub fn input_count(&self) -> usize {
        self.encoder.as_ref().map_or(self.scaler.column_count(), |encoder| encoder.0.len())
    }

    /// The dimension of a point.
    pub fn output_count(&self) -> usize {
        self.scaler.column_count() + self.coordinates.len()
    }

    /// Writes the dense points of `rows` in row-major order.
    pub fn write_points<T: Real>(&self, x: Features, rows: &[usize], out: &mut [T]) {
        let (mut inputs, mut scaled) =
            (vec![0.0; self.input_count()], vec![0.0; self.scaler.column_count()]);
        let mut scratch = scaled.clone();
        // A learnt kernel may use few columns of a wide sparse matrix, so only those are read.
        let sparse_encodings = (self.encoder.as_ref())
            .filter(|_| matches!(x, Features::Sparse(_)))
            .map(Encoder::list_used_columns);
        crate::simd::with_simd!(_simd => for (&row, out) in rows.iter().zip(out.chunks_exact_mut(self.output_count())) {
            match sparse_encodings {
                Some(_) => x.visit_row(row, |column, value| inputs[column] = value),
                None => x.copy_row(row, &mut inputs),
            }
            match (&sparse_encodings, &self.encoder) {
                (Some(used), _) => encode_values(used.iter().map(|&(j, encoding)| (encoding, inputs[j])), &mut scaled),
                (None, Some(encoder)) => encoder.encode_row(&inputs, &mut scaled),
                (None, None) => scaled.copy_from_slice(&inputs),
            }
            self.scaler.apply(&mut scaled, &mut scratch);
            let (rbf_outputs, l1_outputs) = out.split_at_mut(scaled.len());
            rbf_outputs.iter_mut().zip(&scaled).for_each(|(out, &value)| *out = T::of(value));
            for (out, coordinate) in l1_outputs.iter_mut().zip(&self.coordinates) {
                *out = T::of(coordinate.evaluate(inputs[coordinate.variable.column]).into());
            }
            if sparse_encodings.is_some() {
                x.visit_row(row, |column, _| inputs[column] = 0.0);
            }
        });
    }
}
