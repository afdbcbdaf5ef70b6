//! The columns that a PVM derives from a table's fields.
//!
//! The model's input matrix has one column for each field, then the [`DerivedColumn`]s, and then
//! the scores of the [`TextModel`]. Every component reads them as it reads any other column.
//! `crate::derivation` decides at fit time which there are.

mod ngrams;
mod text;

use ndarray::{Array2, s};
use serde::{Deserialize, Serialize};

pub(crate) use self::ngrams::NgramCounts;
pub(crate) use self::text::{SparseVector, TextModel, Vocabulary};
use super::Features;
use super::table::{Coding, Kind, SECONDS_PER_DAY, Schema, Secondary, SecondaryData, UNSEEN};
use crate::error::{Error, Result};

/// `field` and `other` are indices into the schema's fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum DerivedColumn {
    /// The field's [`Secondary`] representation.
    Secondary {
        field: usize,
    },
    /// A number as a category: its index among the ascending `values`.
    Code {
        field: usize,
        values: Vec<f64>,
    },
    /// Whether a category's value is none of its levels.
    IsRare {
        field: usize,
    },
    /// The seconds from the date `other` to the date `field`.
    Difference {
        field: usize,
        other: usize,
    },
    DayOfMonth {
        field: usize,
    },
}

/// Replaces a date field's instants by local times, so that its hour and weekday are local.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LocalTime {
    pub field: usize,
    /// The ascending instants at which the UTC offset changes.
    pub transitions: Vec<f64>,
    /// The offset before the first transition and after each. Empty if each value has its own.
    pub offsets: Vec<f64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Derivation {
    pub local_times: Vec<LocalTime>,
    pub columns: Vec<DerivedColumn>,
    pub text: Option<TextModel>,
}

/// The rows of a table in coded form.
#[derive(Clone, Copy)]
pub(crate) struct CodedRows<'a> {
    pub schema: &'a Schema,
    pub x: Features<'a>,
    /// By field; empty if the rows came as a plain matrix.
    pub secondaries: &'a [Option<SecondaryData>],
}

impl<'a> CodedRows<'a> {
    pub fn get_secondary(&self, field: usize) -> Result<&'a SecondaryData> {
        self.secondaries.get(field).and_then(Option::as_ref).ok_or_else(|| {
            Error::Data(format!(
                "the model needs the raw values of column '{}', which a plain matrix lacks; pass a \
                 table that the model's schema has read",
                self.schema.fields()[field].name
            ))
        })
    }

    fn get_secondary_values(&self, field: usize) -> Result<&'a [f64]> {
        match self.get_secondary(field)? {
            SecondaryData::Values(values) => Ok(values),
            SecondaryData::Texts(_) => unreachable!("the derivation is valid for the schema"),
        }
    }
}

impl DerivedColumn {
    fn get_sources(&self) -> [usize; 2] {
        match *self {
            Self::Difference { field, other } => [field, other],
            Self::Secondary { field }
            | Self::Code { field, .. }
            | Self::IsRare { field }
            | Self::DayOfMonth { field } => [field; 2],
        }
    }

    /// The coding, and the suffix of the column's name.
    fn describe(&self, schema: &Schema) -> (Coding, String) {
        let category = |levels| Coding::Category { levels };
        let (coding, suffix) = match self {
            Self::Secondary { field } => match &schema.fields()[*field].secondary {
                Some(Secondary::Tokens(tokens)) => (category(tokens.len() + 1), "token"),
                Some(Secondary::ExactIntegers(levels)) => (category(levels.len()), "exact"),
                Some(Secondary::Rank(_)) => (Coding::Number, "rank"),
                Some(Secondary::UtcOffset) => (Coding::Number, "UTC offset"),
                Some(Secondary::Presence) => (category(1), "is present"),
                Some(Secondary::Text) | None => {
                    unreachable!("the derivation is valid for the schema")
                }
            },
            Self::Code { values, .. } => (category(values.len()), "code"),
            Self::IsRare { .. } => (Coding::Number, "is rare"),
            Self::DayOfMonth { .. } => (Coding::Number, "day of month"),
            Self::Difference { other, .. } => {
                return (Coding::Number, format!("minus {}", schema.fields()[*other].name));
            }
        };
        (coding, suffix.into())
    }
}

/// The day of the month, from 1, of the time `seconds` after 1970; NaN outside the calendar's range.
pub(crate) fn compute_day_of_month(seconds: f64) -> f64 {
    let midnight = (seconds / SECONDS_PER_DAY).floor() * SECONDS_PER_DAY;
    let instant = jiff::Timestamp::from_second(midnight as i64).ok().filter(|_| !seconds.is_nan());
    instant.map_or(f64::NAN, |instant| jiff::tz::Offset::UTC.to_datetime(instant).day().into())
}

impl Derivation {
    /// Whether the model's input is the coded matrix itself.
    pub fn is_empty(&self) -> bool {
        self.local_times.is_empty() && self.column_count() == 0
    }

    /// The number of columns after the fields.
    pub fn column_count(&self) -> usize {
        self.columns.len() + self.text.as_ref().map_or(0, TextModel::column_count)
    }

    /// For each column after the fields, the two fields that it depends on, which may be equal.
    pub fn list_sources(&self) -> Vec<[usize; 2]> {
        let text_sources =
            self.text.iter().flat_map(TextModel::list_columns).map(|(field, _)| [field; 2]);
        self.columns.iter().map(DerivedColumn::get_sources).chain(text_sources).collect()
    }

    /// The coding and the name, such as `zip[code]`, of each column after the fields.
    pub fn describe_columns(&self, schema: &Schema) -> Vec<(Coding, String)> {
        let text_columns = self.text.iter().flat_map(TextModel::list_columns);
        let descriptions = (self.columns.iter().map(|column| column.describe(schema))).chain(
            text_columns.map(|(_, output)| (Coding::Number, format!("text score {output}"))),
        );
        let add_field_name = |((coding, suffix), [field, _]): (_, [usize; 2])| {
            (coding, format!("{}[{suffix}]", schema.fields()[field].name))
        };
        descriptions.zip(self.list_sources()).map(add_field_name).collect()
    }

    /// Whether a deserialised derivation satisfies the invariants that a fit on `schema` guarantees.
    pub fn is_valid(&self, schema: &Schema) -> bool {
        let fields = schema.fields();
        let get_secondary = |field: usize| fields.get(field)?.secondary.as_ref();
        let is_ascending = |values: &[f64]| values.is_sorted_by(|a, b| a < b);
        let is_column_valid = |column: &DerivedColumn| match column {
            DerivedColumn::Secondary { field } => {
                get_secondary(*field).is_some_and(|s| *s != Secondary::Text)
            }
            DerivedColumn::Code { values, .. } => is_ascending(values),
            _ => true,
        };
        let is_local_time_valid = |LocalTime { field, transitions, offsets }: &LocalTime| {
            let has_offsets = match offsets.len() {
                0 => get_secondary(*field) == Some(&Secondary::UtcOffset),
                len => len == transitions.len() + 1 && is_ascending(transitions),
            };
            has_offsets && fields.get(*field).is_some_and(|field| field.kind == Kind::Dates)
        };
        let mut text_fields = self.text.iter().flat_map(|text| &text.fields);
        self.columns.iter().flat_map(DerivedColumn::get_sources).all(|field| field < fields.len())
            && self.columns.iter().all(is_column_valid)
            && self.local_times.iter().all(is_local_time_valid)
            && text_fields.all(|&field| get_secondary(field) == Some(&Secondary::Text))
    }

    /// The model's input matrix for `rows`.
    pub fn transform(&self, rows: CodedRows) -> Result<Array2<f64>> {
        let text_scores = self.text.as_ref().map(|text| text.predict_scores(rows)).transpose()?;
        self.assemble(rows, text_scores.as_ref())
    }

    /// The same with the given scores, which are out of fold for training rows.
    pub fn assemble(
        &self,
        rows: CodedRows,
        text_scores: Option<&Array2<f64>>,
    ) -> Result<Array2<f64>> {
        let (x, field_count) = (rows.x, rows.schema.fields().len());
        let shape = (x.rows(), field_count + self.column_count());
        let mut values = Vec::new();
        values.try_reserve_exact(shape.0.saturating_mul(shape.1)).map_err(std::io::Error::from)?;
        values.resize(shape.0 * shape.1, 0.0);
        for (row, output) in values.chunks_exact_mut(shape.1).enumerate() {
            x.copy_row(row, &mut output[..field_count]);
        }
        let mut matrix = Array2::from_shape_vec(shape, values).expect("the lengths agree");
        for LocalTime { field, transitions, offsets } in &self.local_times {
            let own_offsets =
                offsets.is_empty().then(|| rows.get_secondary_values(*field)).transpose()?;
            for (row, seconds) in matrix.column_mut(*field).into_iter().enumerate() {
                *seconds += match own_offsets {
                    Some(own_offsets) => own_offsets[row],
                    None => {
                        offsets[transitions.partition_point(|transition| transition <= seconds)]
                    }
                };
            }
        }
        for (column, j) in self.columns.iter().zip(field_count..) {
            let [field, other] = column.get_sources();
            let is_secondary = matches!(column, DerivedColumn::Secondary { .. });
            let secondary = if is_secondary { rows.get_secondary_values(field)? } else { &[] };
            for (row, mut output) in matrix.rows_mut().into_iter().enumerate() {
                let value = output[field];
                output[j] = match column {
                    DerivedColumn::Secondary { .. } => secondary[row],
                    _ if value.is_nan() => f64::NAN,
                    DerivedColumn::Code { values, .. } => {
                        // Adding zero turns -0 into 0.
                        let index = values.binary_search_by(|code| code.total_cmp(&(value + 0.0)));
                        index.map_or(UNSEEN, |index| index as f64)
                    }
                    DerivedColumn::IsRare { .. } => f64::from(value == UNSEEN),
                    DerivedColumn::Difference { .. } => {
                        x.get_value(row, field) - x.get_value(row, other)
                    }
                    DerivedColumn::DayOfMonth { .. } => compute_day_of_month(value),
                };
            }
        }
        if let Some(text_scores) = text_scores {
            matrix.slice_mut(s![.., field_count + self.columns.len()..]).assign(text_scores);
        }
        Ok(matrix)
    }
}
