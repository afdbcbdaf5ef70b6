//! The one-hot form of a table, which `Svc` and the models of format 1 take.
//!
//! Each level of a categorical column has an indicator column. An unseen level sets none, and a
//! missing value is NaN in the first. An ignored column is omitted.

use ndarray::Array2;

use super::levels::UNSEEN;
use super::schema::{Field, Kind, Schema};
use crate::data::{Features, OwnedRows};
use crate::error::{Result, ensure};

/// The one-hot matrix is sparse if it has more entries than this, and
const MAX_DENSE_ENTRY_COUNT: usize = 1 << 23;
/// more than this many columns for each field.
const MAX_DENSE_COLUMNS_PER_FIELD: usize = 10;

impl Field {
    fn one_hot_column_count(&self) -> usize {
        match &self.kind {
            Kind::Categories(levels) => levels.len(),
            kind => kind.quantity().is_some().into(),
        }
    }
}

impl Schema {
    /// The columns of the one-hot form: `name`, or `name_level` for each level of a category.
    ///
    /// A model that was fitted on a table also takes a plain matrix with these columns.
    pub fn indicator_names(&self) -> Vec<String> {
        let list_names = |field: &Field| match &field.kind {
            Kind::Categories(levels) => {
                levels.iter().map(|level| format!("{}_{level}", field.name)).collect()
            }
            _ => vec![field.name.clone(); field.one_hot_column_count()],
        };
        self.fields().iter().flat_map(list_names).collect()
    }

    pub(crate) fn one_hot_column_count(&self) -> usize {
        self.fields().iter().map(Field::one_hot_column_count).sum()
    }

    /// Whether the one-hot form equals the coded form.
    pub(crate) fn is_one_hot_identity(&self) -> bool {
        self.fields().iter().all(|field| field.kind.quantity().is_some())
    }

    /// For each one-hot column, the index of its field and its offset among that field's columns.
    pub(crate) fn list_one_hot_sources(&self) -> Vec<(usize, usize)> {
        let fields = self.fields().iter().enumerate();
        fields
            .flat_map(|(j, field)| (0..field.one_hot_column_count()).map(move |level| (j, level)))
            .collect()
    }

    pub(crate) fn encode_one_hot(&self, coded: Features) -> OwnedRows {
        let (fields, row_count) = (self.fields(), coded.rows());
        let column_count = self.one_hot_column_count();
        let advance = |next: &mut usize, field: &Field| {
            Some(std::mem::replace(next, *next + field.one_hot_column_count()))
        };
        let offsets: Vec<usize> = fields.iter().scan(0, advance).collect();
        let locate_entry = |j: usize, value: f64| match &fields[j].kind {
            Kind::Categories(levels) if !value.is_nan() => {
                let is_level = (0.0..levels.len() as f64).contains(&value);
                is_level.then(|| (offsets[j] + value as usize, 1.0))
            }
            _ => (fields[j].one_hot_column_count() > 0).then_some((offsets[j], value)),
        };
        let is_large = row_count.saturating_mul(column_count) > MAX_DENSE_ENTRY_COUNT
            && column_count > MAX_DENSE_COLUMNS_PER_FIELD * fields.len();
        if !is_large && !matches!(coded, Features::Sparse(_)) {
            let mut dense = Array2::zeros((row_count, column_count));
            for (row, mut output) in dense.rows_mut().into_iter().enumerate() {
                coded.visit_row(row, |j, value| {
                    if let Some((column, value)) = locate_entry(j, value) {
                        output[column] = value;
                    }
                });
            }
            return OwnedRows::Dense(dense);
        }
        let (mut starts, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
        for row in 0..row_count {
            coded.visit_row(row, |j, value| {
                if let Some((column, value)) = locate_entry(j, value) {
                    indices.push(column as u32);
                    values.push(value);
                }
            });
            starts.push(values.len());
        }
        OwnedRows::Sparse { columns: column_count, starts, indices, values }
    }

    /// The inverse of [`Self::encode_one_hot`].
    pub(crate) fn decode_one_hot(&self, one_hot: Features) -> Result<Array2<f64>> {
        let (fields, sources) = (self.fields(), self.list_one_hot_sources());
        let get_default = |(_, j): (usize, usize)| match &fields[j].kind {
            Kind::Categories(_) => UNSEEN,
            kind => kind.quantity().map_or(f64::NAN, |_| 0.0),
        };
        let mut coded = Array2::from_shape_fn((one_hot.rows(), fields.len()), get_default);
        for (row, mut output) in coded.rows_mut().into_iter().enumerate() {
            let mut invalid_field = None;
            one_hot.visit_row(row, |column, value| {
                let (j, level) = sources[column];
                if value.is_nan() || !matches!(fields[j].kind, Kind::Categories(_)) {
                    output[j] = value;
                } else if value == 1.0 && output[j] == UNSEEN {
                    output[j] = level as f64;
                } else if value != 0.0 {
                    invalid_field = Some(j);
                }
            });
            ensure!(
                invalid_field.is_none(),
                Data,
                "row {row} of X has bad indicators for column '{}'; set one to 1 and the rest to 0",
                fields[invalid_field.unwrap_or_default()].name
            );
        }
        Ok(coded)
    }
}
