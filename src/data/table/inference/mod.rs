//! Type inference: the rules that decide how each raw column is read.

mod quantities;
mod strings;

use std::borrow::Cow;

use foldhash::HashSet;

use super::format::ParseFormat;
use super::numbers;
use super::raw::{Cell, Column, ColumnData, DictionaryColumn, Quantity, Table};
use super::schema::{ColumnType, Field, Kind, Reason, Schema};
use super::text::{is_missing_marker, normalize_quantity};
use crate::data::check_weights;
use crate::error::{Error, Result, ensure};
use crate::terms::WEIGHTS;

/// Up to this many distinct values work as categories, whatever they look like.
const SMALL_CARDINALITY: usize = 20;
/// The most levels that the classic rules keep.
const LARGE_CARDINALITY: usize = 100;
/// A token or a level is frequent from this many rows.
const MIN_FREQUENT_ROW_COUNT: usize = 5;

#[derive(Clone, Copy, PartialEq)]
enum Rules {
    Default,
    /// Those of scikit-learn's `SVC`, after a `OneHotEncoder` for the columns that it rejects.
    Classic,
}

/// A distinct value that is not missing.
struct Entry<'a> {
    cell: &'a Cell,
    /// Normalised, if the value is a string.
    text: Option<Cow<'a, str>>,
    row_count: usize,
}

/// An error is the predicate of a sentence whose subject is the column.
type Inferred<T> = std::result::Result<T, String>;

impl Schema {
    /// Decides how each column is read, from the rows that have positive weight.
    ///
    /// An ambiguous column, such as one of dates like 3/4/2020, is an error.
    pub fn infer(table: &Table, weights: Option<&[f64]>) -> Result<Self> {
        Self::infer_with_rules(Rules::Default, table, weights)
    }

    /// The same, by the rules of scikit-learn's `SVC`: a column that is all numbers is numeric even
    /// if it is marked as categorical, other text of up to 100 levels is categorical, and no column
    /// keeps more levels than that.
    pub fn infer_for_svc(table: &Table, weights: Option<&[f64]>) -> Result<Self> {
        Self::infer_with_rules(Rules::Classic, table, weights)?.without_secondaries()
    }

    fn infer_with_rules(rules: Rules, table: &Table, weights: Option<&[f64]>) -> Result<Self> {
        let rows = list_weighted_rows(table.count_rows()?, weights)?;
        let fields = table.columns.iter().map(|(name, column)| {
            let field = infer_field(column, &rows, rules)
                .map_err(|cause| Error::Data(format!("column '{name}' {cause}")))?;
            Ok(Field { name: name.clone(), is_declared: column.declared_type.is_some(), ..field })
        });
        Self::from_checked_fields(fields.collect::<Result<_>>()?)
    }

    /// For a model that takes only the matrix of a [`CodedTable`](super::CodedTable).
    pub(crate) fn without_secondaries(&self) -> Result<Self> {
        let convert = |field: &Field| {
            let is_text = field.kind == Kind::Text;
            let kind = if is_text { Kind::LeftOut(Reason::FreeText) } else { field.kind.clone() };
            Field { kind, secondary: None, ..field.clone() }
        };
        Self::from_checked_fields(self.fields().iter().map(convert).collect())
    }

    /// For named columns that are a numeric matrix already, and so need no copy.
    #[cfg(feature = "python")]
    pub(crate) fn infer_for_matrix(
        names: Vec<String>,
        x: crate::Features,
        weights: Option<&[f64]>,
    ) -> Result<Self> {
        x.check_column_count("X", names.len())?;
        let (rows, mut missing_counts) =
            (list_weighted_rows(x.rows(), weights)?, vec![0; names.len()]);
        for &row in &rows {
            x.visit_row(row, |j, value| missing_counts[j] += usize::from(value.is_nan()));
        }
        let create_field = |(name, missing_count)| match missing_count == rows.len() {
            true => Field::new(name, Kind::LeftOut(Reason::Empty)),
            false => Field::new(name, Kind::Numbers),
        };
        Self::from_checked_fields(names.into_iter().zip(missing_counts).map(create_field).collect())
    }

    /// A schema of `fields`, if their names are distinct and a fit can use at least one.
    pub(crate) fn from_checked_fields(fields: Vec<Field>) -> Result<Self> {
        let mut names = HashSet::default();
        for Field { name, .. } in &fields {
            ensure!(names.insert(name), Data, "X has two columns named '{name}'; rename one");
        }
        let describe = |field: &Field| format!("'{}' is {}", field.name, field.kind);
        ensure!(
            !fields.iter().all(Field::is_ignored),
            Data,
            "X has no usable column ({}); add one of numbers, dates or categories, or use a PVM, \
             which reads text and takes declared column types",
            fields.iter().take(5).map(describe).collect::<Vec<_>>().join(", ")
        );
        Ok(Self::new(fields))
    }
}

/// The rows of positive weight. If there are none, all rows, and the fit reports the error.
fn list_weighted_rows(row_count: usize, weights: Option<&[f64]>) -> Result<Vec<usize>> {
    let Some(weights) = weights.filter(|weights| weights.iter().any(|&weight| weight != 0.0))
    else {
        return Ok((0..row_count).collect());
    };
    let len = weights.len();
    ensure!(len == row_count, Data, "{WEIGHTS} has {len} entries for {row_count} rows of X");
    check_weights(WEIGHTS, weights)?;
    Ok((0..row_count).filter(|&row| weights[row] > 0.0).collect())
}

/// A field that has no name yet.
fn create_field(kind: impl Into<Kind>, format: ParseFormat) -> Field {
    Field { format, ..Field::new("", kind.into()) }
}

fn infer_field(column: &Column, rows: &[usize], rules: Rules) -> Inferred<Field> {
    let declared_quantity = match column.declared_type {
        Some(ColumnType::Ignore) => return Ok(Field::new("", Kind::LeftOut(Reason::Declared))),
        Some(ColumnType::Numeric) => Some(Quantity::Number),
        Some(ColumnType::Datetime) => Some(Quantity::Date),
        Some(ColumnType::Duration) => Some(Quantity::Duration),
        Some(ColumnType::Categorical | ColumnType::Text) | None => None,
    };
    let mut is_string =
        declared_quantity.is_none() && (column.is_categorical || column.declared_type.is_some());
    // scikit-learn rejects a column of missing values, and so will the fit.
    let empty_kind =
        if rules == Rules::Classic { Kind::Numbers } else { Kind::LeftOut(Reason::Empty) };
    if let ColumnData::Quantities(quantity, values) = &column.data
        && !is_string
        && declared_quantity.is_none_or(|declared| declared == *quantity)
    {
        return Ok(match rows.iter().all(|&row| values[row].is_nan()) {
            true => Field::new("", empty_kind),
            false => create_field(
                *quantity,
                ParseFormat { zone: column.zone.clone(), ..Default::default() },
            ),
        });
    }
    let dictionary = column.to_dictionary();
    let entries = count_entries(&dictionary, rows);
    let is_present = |entry: &&Entry| !entry.text.as_deref().is_some_and(is_missing_marker);
    let present: Vec<&Entry> = entries.iter().filter(is_present).collect();
    let from_text = entries.iter().any(|entry| entry.text.is_some());
    if rules == Rules::Classic {
        if entries.iter().all(|entry| entry.parse_plain_number().is_some()) {
            return Ok(Field::new("", Kind::Numbers));
        }
        is_string |= from_text && entries.len() <= LARGE_CARDINALITY;
    } else if present.is_empty() && (entries.len() <= 1 || declared_quantity.is_some()) {
        return Ok(Field::new("", empty_kind));
    }
    if !is_string
        && !present.is_empty()
        && let Some(field) = quantities::infer_quantity(&present, declared_quantity, from_text)?
    {
        return Ok(field);
    }
    Ok(strings::infer_strings(&entries, column, rows.len(), rules))
}

fn count_entries<'a>(dictionary: &'a DictionaryColumn, rows: &[usize]) -> Vec<Entry<'a>> {
    let mut counts = vec![0; dictionary.values.len()];
    rows.iter().for_each(|&row| counts[dictionary.codes[row] as usize] += 1);
    (dictionary.values.iter().zip(counts))
        .filter(|(cell, row_count)| *row_count > 0 && !cell.is_missing())
        .map(|(cell, row_count)| Entry {
            cell,
            text: cell.as_text().map(normalize_quantity),
            row_count,
        })
        .collect()
}

impl Entry<'_> {
    /// The value if it has the type `quantity`, or the result of `parse_text` if it is a string.
    fn parse(&self, quantity: Quantity, parse_text: impl Fn(&str) -> Option<f64>) -> Option<f64> {
        match (&self.text, self.cell.as_quantity()) {
            (Some(text), _) => parse_text(text),
            (_, typed) => typed.filter(|(actual, _)| *actual == quantity).map(|(_, value)| value),
        }
    }

    fn parse_plain_number(&self) -> Option<f64> {
        self.parse(Quantity::Number, numbers::parse_plain_number)
    }
}
