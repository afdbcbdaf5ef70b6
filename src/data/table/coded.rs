//! The encoding of a raw table by a schema.

use std::borrow::Cow;

use foldhash::HashMap;
use ndarray::{Array2, ArrayView2};

use super::format::{ParsedValue, Rejection, Zone};
use super::levels::{UNSEEN, format_level};
use super::raw::{Cell, Column, ColumnData, DictionaryColumn, Table};
use super::schema::{Field, Kind, Schema, Secondary};
use super::text::{is_missing_marker, normalize_text};
use crate::error::{Error, Result, ensure};

/// The rows that are filled at a time, column by column, so that they stay in the L1 cache.
const BLOCK_ROW_COUNT: usize = 64;
/// The limit on one value of a text column.
const MAX_TEXT_BYTES: usize = 1_000_000;

/// A table that a [`Schema`] has encoded. Fits and predictions take it wherever they take a matrix.
#[derive(Clone, Debug)]
pub struct CodedTable {
    pub(crate) schema: Schema,
    pub(crate) matrix: Array2<f64>,
    /// For each field, the data of its [`Secondary`] representation.
    pub(crate) secondaries: Vec<Option<SecondaryData>>,
}

#[derive(Clone, Debug)]
pub(crate) enum SecondaryData {
    /// One for each row.
    Values(Vec<f64>),
    /// Each distinct value is text or missing.
    Texts(DictionaryColumn),
}

impl CodedTable {
    /// The schema that encoded it.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// One column for each field, coded as its [`Kind`] says, with NaN for a missing value.
    pub fn matrix(&self) -> ArrayView2<'_, f64> {
        self.matrix.view()
    }
}

impl Table {
    /// Infers this table's schema and encodes the table by it, for a fit.
    pub fn code(&self) -> Result<CodedTable> {
        Schema::infer(self, None)?.read(self)
    }
}

/// The values of one column of the matrix.
enum Source<'a> {
    Missing,
    Values(&'a [f64]),
    /// The number for each distinct value, and each row's index among them.
    Lookup(Vec<f64>, Cow<'a, [u32]>),
}

impl Schema {
    /// Reads the columns that the fields name, in any order, and ignores the others.
    ///
    /// Nothing is inferred again. An absent column is an error, and so is a value that is neither
    /// missing nor of its column's kind.
    pub fn read(&self, table: &Table) -> Result<CodedTable> {
        self.read_weighted(table, None)
    }

    /// The same for a fit with sample weights: no value is rejected in a row of weight 0.
    pub fn read_weighted(&self, table: &Table, weights: Option<&[f64]>) -> Result<CodedTable> {
        self.encode(table, &|row| weights.and_then(|weights| weights.get(row)) != Some(&0.0))
    }

    /// A value that cannot be parsed is an error in rows where `is_strict`, and missing elsewhere.
    pub(crate) fn encode(
        &self,
        table: &Table,
        is_strict: &dyn Fn(usize) -> bool,
    ) -> Result<CodedTable> {
        let (columns, row_count) = (self.find_columns(table)?, table.count_rows()?);
        let (mut sources, mut secondaries) = (Vec::new(), Vec::new());
        for (field, column) in self.fields().iter().zip(columns) {
            let (source, secondary) = match column {
                Some(column) => field.encode_column(column, self.is_legacy, is_strict)?,
                None => {
                    let create_unseen = |_| SecondaryData::Values(vec![UNSEEN; row_count]);
                    (Source::Missing, field.secondary.as_ref().map(create_unseen))
                }
            };
            sources.push(source);
            secondaries.push(secondary);
        }
        let matrix = fill_matrix(&sources, row_count)?;
        Ok(CodedTable { schema: self.clone(), matrix, secondaries })
    }

    /// Encodes one record, with a value for each field, without building its columns. Returns `None`
    /// if a value is rejected, so that [`Self::read`] can report it.
    #[cfg(feature = "python")]
    pub(crate) fn encode_record(&self, cells: Vec<Cell>) -> Option<CodedTable> {
        let mut values = Vec::with_capacity(cells.len());
        let mut secondaries = Vec::with_capacity(cells.len());
        for (field, cell) in self.fields().iter().zip(cells) {
            if field.secondary.is_none() {
                let mut parsed = field.parse_values(std::slice::from_ref(&cell), self.is_legacy);
                values.push(parsed.pop()?.ok()?.value);
                secondaries.push(None);
            } else {
                let column = Column::from([cell]);
                let (source, secondary) =
                    field.encode_column(&column, self.is_legacy, &|_| true).ok()?;
                values.push(fill_matrix(&[source], 1).ok()?[[0, 0]]);
                secondaries.push(secondary);
            }
        }
        let matrix = Array2::from_shape_vec((1, self.fields().len()), values).ok()?;
        Some(CodedTable { schema: self.clone(), matrix, secondaries })
    }

    /// Each field's column; none if it is not used, or is optional and absent.
    fn find_columns<'a>(&self, table: &'a Table) -> Result<Vec<Option<&'a Column>>> {
        let is_used = |field: &&Field| !field.is_ignored() || field.secondary.is_some();
        let used_names = self.fields().iter().filter(is_used).map(|field| &field.name);
        if used_names.eq(table.columns.iter().map(|(name, _)| name)) {
            let mut columns = table.columns.iter().map(|(_, column)| column);
            let take_next = |field: &Field| if is_used(&field) { columns.next() } else { None };
            return Ok(self.fields().iter().map(take_next).collect());
        }
        // None marks a duplicate name.
        let mut by_name: HashMap<&str, Option<&Column>> = HashMap::default();
        for (name, column) in &table.columns {
            by_name.entry(name).and_modify(|entry| *entry = None).or_insert(Some(column));
        }
        let absent_names: Vec<&str> = (self.fields().iter())
            .filter(|field| !field.is_ignored() && !by_name.contains_key(&*field.name))
            .map(|field| &*field.name)
            .collect();
        ensure!(
            absent_names.is_empty(),
            Data,
            "X lacks the column{} '{}' of the fit; give it in every row, with None or null for a \
             missing value",
            if absent_names.len() > 1 { "s" } else { "" },
            absent_names.join("', '")
        );
        let find_column =
            |field: &Field| match by_name.get(&*field.name).filter(|_| is_used(&field)) {
                Some(None) => {
                    Err(Error::Data(format!("X has two columns named '{}'; drop one", field.name)))
                }
                entry => Ok(entry.copied().flatten()),
            };
        self.fields().iter().map(find_column).collect()
    }
}

fn fill_matrix(sources: &[Source], row_count: usize) -> Result<Array2<f64>> {
    let (column_count, mut matrix) = (sources.len(), Vec::new());
    matrix
        .try_reserve_exact(row_count.saturating_mul(column_count))
        .map_err(std::io::Error::from)?;
    for start in (0..row_count).step_by(BLOCK_ROW_COUNT) {
        matrix.resize(row_count.min(start + BLOCK_ROW_COUNT) * column_count, f64::NAN);
        for (j, source) in sources.iter().enumerate() {
            let outputs = matrix[start * column_count + j..].iter_mut().step_by(column_count);
            match source {
                Source::Missing => {}
                Source::Values(values) => {
                    outputs.zip(&values[start..]).for_each(|(output, value)| *output = *value);
                }
                Source::Lookup(values, codes) => {
                    let pairs = outputs.zip(&codes[start..]);
                    pairs.for_each(|(output, &code)| *output = values[code as usize]);
                }
            }
        }
    }
    Ok(Array2::from_shape_vec((row_count, column_count), matrix).expect("the lengths agree"))
}

impl Field {
    fn encode_column<'a>(
        &self,
        column: &'a Column,
        is_legacy: bool,
        is_strict: &dyn Fn(usize) -> bool,
    ) -> Result<(Source<'a>, Option<SecondaryData>)> {
        if let ColumnData::Quantities(quantity, values) = &column.data
            && Some(*quantity) == self.kind.quantity()
            && self.secondary.is_none()
            && are_zones_compatible(&self.format.zone, &column.zone)
        {
            return Ok((Source::Values(values), None));
        }
        let dictionary = column.to_dictionary();
        let results = self.parse_values(&dictionary.values, is_legacy);
        if results.iter().any(|result| result.is_err()) {
            for (row, &code) in dictionary.codes.iter().enumerate() {
                if let (Err(rejection), true) = (&results[code as usize], is_strict(row)) {
                    return Err(self.create_error(
                        *rejection,
                        &dictionary.values[code as usize],
                        row,
                    ));
                }
            }
        }
        let parsed: Vec<ParsedValue> =
            results.into_iter().map(|result| result.unwrap_or(f64::NAN.into())).collect();
        let secondary = match &self.secondary {
            None => None,
            Some(Secondary::Text) => Some(self.collect_texts(&dictionary)?),
            Some(secondary) => {
                let pairs = dictionary.values.iter().zip(&parsed);
                let values: Vec<f64> = pairs
                    .map(|(cell, parsed)| secondary.encode(cell, parsed, &self.kind))
                    .collect();
                let rows = dictionary.codes.iter().map(|&code| values[code as usize]);
                Some(SecondaryData::Values(rows.collect()))
            }
        };
        let values = parsed.iter().map(|parsed| parsed.value).collect();
        let codes = match dictionary {
            Cow::Borrowed(dictionary) => Cow::from(&dictionary.codes),
            Cow::Owned(dictionary) => dictionary.codes.into(),
        };
        Ok((Source::Lookup(values, codes), secondary))
    }

    fn parse_values<'a>(
        &self,
        cells: &'a [Cell],
        is_legacy: bool,
    ) -> Vec<std::result::Result<ParsedValue<'a>, Rejection>> {
        // Numbers alone, where every level is a word, are another encoder's codes for the levels.
        let accepts_numbers = self.secondary == Some(Secondary::Text)
            || cells.iter().any(|cell| matches!(cell, Cell::Text(_)));
        let parse = |cell: &'a Cell| match (&self.kind, self.kind.quantity()) {
            (Kind::Categories(levels), _) => {
                if !(accepts_numbers || levels.has_quantities() || cell.is_missing()) {
                    return Err(Rejection::WrongType);
                }
                let code = levels.encode_cell(cell);
                Ok(self.missing_level.filter(|_| code.is_nan()).map_or(code, f64::from).into())
            }
            (_, Some(quantity)) => self.format.parse(quantity, cell, is_legacy),
            _ => Ok(f64::NAN.into()),
        };
        cells.iter().map(parse).collect()
    }

    fn collect_texts(&self, dictionary: &DictionaryColumn) -> Result<SecondaryData> {
        let convert = |cell: &Cell| {
            let text = format_level(cell);
            ensure!(
                text.len() <= MAX_TEXT_BYTES,
                Data,
                "column '{}' holds {cell} and more, {} bytes in all; shorten each value to the \
                 limit of {MAX_TEXT_BYTES} bytes",
                self.name,
                text.len()
            );
            let is_missing = cell.is_missing() || text.trim().is_empty();
            Ok(if is_missing { Cell::Gap } else { Cell::Text(text.into_owned()) })
        };
        let values = dictionary.values.iter().map(convert).collect::<Result<_>>()?;
        Ok(SecondaryData::Texts(DictionaryColumn { values, codes: dictionary.codes.clone() }))
    }

    fn create_error(&self, rejection: Rejection, cell: &Cell, row: usize) -> Error {
        let Self { name, kind, .. } = self;
        let cause = match rejection {
            Rejection::WrongType => {
                let example = match kind {
                    Kind::Categories(levels) => format!("a level such as {:?}", levels[0]),
                    Kind::Dates => "a date such as 2020-12-31".into(),
                    Kind::Durations => "a duration such as 01:30:00".into(),
                    _ => "a plain number such as 1200.5".into(),
                };
                format!(
                    "but the model reads it as {kind}; convert the value to {example}, or to None or NaN if it is missing"
                )
            }
            Rejection::MissingZone => "without a time zone, but the training times had one; add \
                                       the zone, for example with tz_localize"
                .into(),
            Rejection::UnexpectedZone => "with a time zone, but the training times had none; \
                                          convert it to their zone, and then remove the zone"
                .into(),
            Rejection::AmbiguousCentury => {
                "whose century is unclear; write the year in four digits".into()
            }
        };
        Error::Data(format!("column '{name}' holds {cell} in row {row}, {cause}"))
    }
}

/// Whether the values of a typed column are valid as they are for a field of the zone `expected`.
fn are_zones_compatible(expected: &Option<Zone>, actual: &Option<Zone>) -> bool {
    let zones = expected.as_ref().zip(actual.as_ref());
    zones.is_none_or(|(expected, actual)| (*expected == Zone::Naive) == (*actual == Zone::Naive))
}

impl Secondary {
    fn encode(&self, cell: &Cell, parsed: &ParsedValue, kind: &Kind) -> f64 {
        match self {
            Self::Tokens(tokens) => match &parsed.token {
                Some(token) => tokens.encode_name(token),
                None if parsed.value.is_nan() => f64::NAN,
                None => tokens.len() as f64,
            },
            Self::ExactIntegers(levels) => levels.encode_cell(cell),
            Self::Rank(ranked) => {
                let rank = match kind {
                    Kind::Categories(levels) if parsed.value >= 0.0 => {
                        ranked.encode_name(&levels[parsed.value as usize])
                    }
                    _ => ranked.encode_cell(cell),
                };
                if rank == UNSEEN { f64::NAN } else { rank }
            }
            Self::UtcOffset => parsed.offset.map_or(f64::NAN, f64::from),
            Self::Presence => {
                let is_marker =
                    matches!(cell, Cell::Text(text) if is_missing_marker(&normalize_text(text)));
                if is_marker || cell.is_missing() { f64::NAN } else { 0.0 }
            }
            Self::Text => f64::NAN,
        }
    }
}
