//! Raw columns, before any type is inferred.

use std::borrow::Cow;
use std::fmt;
use std::hash::Hash;

use foldhash::{HashMap, HashMapExt};
use serde_json::Value;

use super::format::Zone;
use super::schema::ColumnType;
use super::times;
use crate::error::{Error, Result, ensure};

/// The characters of a value that an error message quotes.
const MAX_QUOTED_LEN: usize = 60;

/// One raw value. Numbers, booleans, text and options of them convert into it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Cell {
    /// A missing value.
    Gap,
    /// True or false.
    Bool(bool),
    /// An integer. As a category it stays exact where a float would not.
    Integer(i128),
    /// A number; NaN is missing.
    Number(f64),
    /// Seconds since 1970 in UTC. Columns with and without a time zone both accept it.
    Date(f64),
    /// A time without a zone, in seconds since 1970 on the wall clock.
    NaiveDate(f64),
    /// A time with a zone.
    ZonedDate {
        /// Since 1970 in UTC.
        seconds: f64,
        /// From UTC to the local time, in seconds.
        offset: i32,
    },
    /// Seconds.
    Duration(f64),
    /// A string, which may hold a number or a date.
    Text(String),
}

macro_rules! convert_cells {
    ($($variant:ident: $($type:ty),*;)*) => {$($(
        impl From<$type> for Cell {
            fn from(value: $type) -> Self { Self::$variant(value.into()) }
        }
    )*)*};
}
convert_cells! {
    Bool: bool;
    Integer: i8, i16, i32, i64, u8, u16, u32, u64;
    Number: f32, f64;
    Text: &str, &String, String;
}

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Gap, Into::into)
    }
}

/// The type of a value that is not text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Quantity {
    Number,
    Date,
    Duration,
}

impl Cell {
    /// The type and the value, unless it is text or [`Cell::Gap`].
    pub(super) fn as_quantity(&self) -> Option<(Quantity, f64)> {
        match *self {
            Self::Gap | Self::Text(_) => None,
            Self::Bool(value) => Some((Quantity::Number, value.into())),
            Self::Integer(value) => Some((Quantity::Number, value as f64)),
            Self::Number(value) => Some((Quantity::Number, value)),
            Self::Date(seconds) | Self::NaiveDate(seconds) | Self::ZonedDate { seconds, .. } => {
                Some((Quantity::Date, seconds))
            }
            Self::Duration(seconds) => Some((Quantity::Duration, seconds)),
        }
    }

    pub(crate) fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub(super) fn is_missing(&self) -> bool {
        *self == Self::Gap || self.as_quantity().is_some_and(|(_, value)| value.is_nan())
    }
}

/// As an error message quotes it.
impl fmt::Display for Cell {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let format_date = |seconds: f64| match jiff::Timestamp::from_second(seconds as i64) {
            Ok(instant) => instant.strftime("%F %T").to_string(),
            Err(_) => format!("{seconds} seconds after 1970"),
        };
        match *self {
            Self::Gap => write!(formatter, "a missing value"),
            Self::Bool(value) => write!(formatter, "the boolean {value}"),
            Self::Integer(value) => write!(formatter, "the number {value}"),
            Self::Number(value) => write!(formatter, "the number {value:?}"),
            Self::NaiveDate(seconds) => write!(formatter, "the date {}", format_date(seconds)),
            Self::Date(seconds) | Self::ZonedDate { seconds, .. } => {
                write!(formatter, "the date {} UTC", format_date(seconds))
            }
            Self::Duration(seconds) => write!(formatter, "a duration of {seconds} seconds"),
            Self::Text(ref text) => {
                write!(formatter, "{:?}", text.chars().take(MAX_QUOTED_LEN).collect::<String>())
            }
        }
    }
}

/// The code of a missing value in a [`DictionaryColumn`].
const MISSING_CODE: u32 = 0;

/// A dictionary-encoded column, so that a string which repeats is parsed only once.
#[derive(Clone, Debug)]
pub(crate) struct DictionaryColumn {
    /// The first is [`Cell::Gap`].
    pub values: Vec<Cell>,
    /// Each row's index into `values`.
    pub codes: Vec<u32>,
}

impl DictionaryColumn {
    /// Rows with equal keys share one value, and a row without a key is missing.
    fn from_keys<K: Hash + Eq + Copy>(
        keys: impl Iterator<Item = Option<K>>,
        create_cell: impl Fn(K) -> Cell,
    ) -> Self {
        let (mut values, mut code_by_key) = (vec![Cell::Gap], HashMap::new());
        let mut encode = |key| {
            *code_by_key.entry(key).or_insert_with(|| {
                values.push(create_cell(key));
                values.len() as u32 - 1
            })
        };
        let codes = keys.map(|key| key.map_or(MISSING_CODE, &mut encode)).collect();
        Self { values, codes }
    }
}

#[derive(Clone, Debug)]
pub(super) enum ColumnData {
    /// Values of one type, with NaN for a missing one.
    #[cfg_attr(not(feature = "python"), expect(dead_code, reason = "only data frames have them"))]
    Quantities(Quantity, Vec<f64>),
    Dictionary(DictionaryColumn),
}

/// One raw column. Anything that iterates over cells converts into it.
#[derive(Clone, Debug)]
pub struct Column {
    pub(super) data: ColumnData,
    /// The time zone of [`ColumnData::Quantities`] that are dates.
    pub(super) zone: Option<Zone>,
    /// Whether the values are levels, as in a categorical dtype.
    pub(super) is_categorical: bool,
    /// All levels of an ordered categorical, in their order; otherwise empty.
    pub(super) ordered_levels: Vec<Cell>,
    pub(super) declared_type: Option<ColumnType>,
}

impl<I: IntoIterator<Item: Into<Cell>>> From<I> for Column {
    fn from(cells: I) -> Self {
        let (mut values, mut code_by_text) = (vec![Cell::Gap], HashMap::<String, u32>::new());
        let mut encode = |cell: Cell| {
            let next_code = values.len() as u32;
            if let Cell::Text(text) = &cell {
                match code_by_text.get(text) {
                    Some(&code) => return code,
                    None => code_by_text.insert(text.clone(), next_code),
                };
            }
            values.push(cell);
            next_code
        };
        let codes = cells.into_iter().map(|cell| encode(cell.into())).collect();
        Self::new(ColumnData::Dictionary(DictionaryColumn { values, codes }))
    }
}

impl Column {
    fn new(data: ColumnData) -> Self {
        Self {
            data,
            zone: None,
            is_categorical: false,
            ordered_levels: Vec::new(),
            declared_type: None,
        }
    }

    /// Marks the values as levels, even if they are numbers or dates, as a categorical dtype does.
    #[must_use]
    pub fn categorical(self) -> Self {
        Self { is_categorical: true, ..self }
    }

    /// Marks the values as levels of an ordered categorical, whose `levels` ascend.
    #[must_use]
    pub fn ordered(self, levels: impl IntoIterator<Item = impl Into<Cell>>) -> Self {
        Self { ordered_levels: levels.into_iter().map(Into::into).collect(), ..self.categorical() }
    }

    /// Declares the column's type, which is then not inferred.
    #[must_use]
    pub fn with_type(self, column_type: ColumnType) -> Self {
        Self { declared_type: Some(column_type), ..self }
    }

    /// A column of strings, of which each distinct one is copied once.
    pub fn of_texts<'a>(texts: impl Iterator<Item = Option<&'a str>>) -> Self {
        Self::new(ColumnData::Dictionary(DictionaryColumn::from_keys(texts, Cell::from)))
    }

    fn len(&self) -> usize {
        match &self.data {
            ColumnData::Quantities(_, values) => values.len(),
            ColumnData::Dictionary(dictionary) => dictionary.codes.len(),
        }
    }

    pub(crate) fn to_dictionary(&self) -> Cow<'_, DictionaryColumn> {
        let (quantity, values) = match &self.data {
            ColumnData::Dictionary(dictionary) => return Cow::Borrowed(dictionary),
            ColumnData::Quantities(quantity, values) => (quantity, values),
        };
        let time_zone = match &self.zone {
            Some(Zone::Named(name)) => times::parse_time_zone(name),
            _ => None,
        };
        let create_cell = |bits| match (quantity, f64::from_bits(bits), &time_zone) {
            (Quantity::Number, value, _) => Cell::Number(value),
            (Quantity::Duration, seconds, _) => Cell::Duration(seconds),
            (Quantity::Date, seconds, None) => Cell::NaiveDate(seconds),
            (Quantity::Date, seconds, Some(zone)) => {
                Cell::ZonedDate { seconds, offset: times::get_utc_offset(zone, seconds) }
            }
        };
        let keys = values.iter().map(|value| (!value.is_nan()).then(|| value.to_bits()));
        Cow::Owned(DictionaryColumn::from_keys(keys, create_cell))
    }
}

/// Constructors for columns that a data frame holds as arrays.
#[cfg(feature = "python")]
impl Column {
    pub(crate) fn from_numbers(values: Vec<f64>) -> Self {
        Self::new(ColumnData::Quantities(Quantity::Number, values))
    }

    pub(crate) fn from_integers(values: impl Iterator<Item = Option<i128>> + Clone) -> Self {
        const MAX_EXACT: i128 = 1 << f64::MANTISSA_DIGITS;
        if values.clone().flatten().any(|value| !(-MAX_EXACT..=MAX_EXACT).contains(&value)) {
            return Self::new(ColumnData::Dictionary(DictionaryColumn::from_keys(
                values,
                Cell::Integer,
            )));
        }
        Self::from_numbers(
            values.map(|value| value.map_or(f64::NAN, |value| value as i64 as f64)).collect(),
        )
    }

    /// Durations, or dates in the zone `zone_name`. None if that zone is unknown.
    pub(crate) fn from_ticks(
        quantity: Quantity,
        ticks: impl Iterator<Item = Option<i64>>,
        ticks_per_second: i64,
        zone_name: Option<&str>,
    ) -> Option<Self> {
        let zone = match zone_name {
            Some(name) => times::parse_time_zone(name).map(|_| Zone::Named(name.into()))?,
            None => Zone::Naive,
        };
        // Seconds and their fraction are converted apart, so that every unit gives the same float.
        let to_seconds = |ticks: i64| {
            (ticks / ticks_per_second) as f64
                + (ticks % ticks_per_second) as f64 / ticks_per_second as f64
        };
        let values = ticks.map(|ticks| ticks.map_or(f64::NAN, to_seconds)).collect();
        let zone = (quantity == Quantity::Date).then_some(zone);
        Some(Self { zone, ..Self::new(ColumnData::Quantities(quantity, values)) })
    }

    /// A categorical, from indices below `level_count`; any other index is a missing value.
    /// `get_level` is called only for the levels that occur.
    pub(crate) fn from_level_indices<E>(
        indices: impl Iterator<Item = usize>,
        level_count: usize,
        get_level: impl FnMut(usize) -> std::result::Result<Cell, E>,
    ) -> std::result::Result<Self, E> {
        let (mut used_indices, mut code_by_index) = (Vec::new(), vec![MISSING_CODE; level_count]);
        let encode = |index: usize| {
            let Some(code) = code_by_index.get_mut(index) else { return MISSING_CODE };
            if *code == MISSING_CODE {
                used_indices.push(index);
                *code = used_indices.len() as u32;
            }
            *code
        };
        let codes = indices.map(encode).collect();
        let values = std::iter::once(Ok(Cell::Gap)).chain(used_indices.into_iter().map(get_level));
        let values = values.collect::<std::result::Result<_, E>>()?;
        Ok(Self::new(ColumnData::Dictionary(DictionaryColumn { values, codes })).categorical())
    }
}

/// Raw columns by name.
///
/// ```
/// use probsvm::{Kind, Table};
///
/// let table = Table::new()
///     .with("age", ["41", "?", "63", "29"])
///     .with("plan", ["plus", "basic", "plus", "basic"]);
/// let coded = table.code()?;
/// assert_eq!(coded.schema().fields()[0].kind, Kind::Numbers);
/// assert_eq!(coded.matrix().row(2).to_vec(), [63.0, 1.0]);
/// # Ok::<(), probsvm::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Table {
    pub(super) columns: Vec<(String, Column)>,
}

impl Table {
    /// A table without columns.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a column.
    #[must_use]
    pub fn with(mut self, name: impl Into<String>, column: impl Into<Column>) -> Self {
        self.columns.push((name.into(), column.into()));
        self
    }

    /// Declares the type of the column `name`, which is then not inferred.
    pub fn with_column_type(mut self, name: &str, column_type: ColumnType) -> Result<Self> {
        let (_, column) = (self.columns.iter_mut().find(|(other, _)| other == name))
            .ok_or_else(|| Error::Parameter(format!("the table has no column named '{name}'")))?;
        column.declared_type = Some(column_type);
        Ok(self)
    }

    /// One row, from pairs of a name and a cell.
    pub fn record(cells: impl IntoIterator<Item = (impl Into<String>, impl Into<Cell>)>) -> Self {
        cells.into_iter().fold(Self::new(), |table, (name, cell)| table.with(name, [cell]))
    }

    /// A JSON object as one row, or an array of objects as many. Null is a missing value. The
    /// columns are the keys that have a single value in every object.
    pub fn from_json(records: &Value) -> Result<Self> {
        let records = records.as_array().map_or(std::slice::from_ref(records), Vec::as_slice);
        let first = records.first().and_then(Value::as_object).ok_or_else(|| {
            Error::Data("the JSON holds no record; pass an object, or an array of them".into())
        })?;
        let convert_value = |value: &Value| match value {
            Value::Null => Some(Cell::Gap),
            Value::Bool(value) => Some(Cell::Bool(*value)),
            Value::Number(number) => {
                number.as_i128().map(Cell::Integer).or(number.as_f64().map(Cell::Number))
            }
            Value::String(text) => Some(text.into()),
            Value::Array(_) | Value::Object(_) => None,
        };
        let columns = first.keys().filter_map(|name| {
            let cells = records.iter().map(|record| convert_value(record.get(name)?));
            Some((name.clone(), cells.collect::<Option<Vec<_>>>()?.into()))
        });
        Ok(Self { columns: columns.collect() })
    }

    /// The number of rows, which all columns must share unless they are declared as ignored.
    pub(super) fn count_rows(&self) -> Result<usize> {
        let is_used =
            |(_, column): &&(String, Column)| column.declared_type != Some(ColumnType::Ignore);
        let first = self.columns.iter().find(is_used).or(self.columns.first());
        let (first_name, row_count) = first.map_or(("", 0), |(name, column)| (name, column.len()));
        for (name, column) in self.columns.iter().filter(is_used) {
            ensure!(
                column.len() == row_count,
                Data,
                "column '{name}' has {} values, but '{first_name}' has {row_count}; give each \
                 column one value for each row",
                column.len()
            );
        }
        ensure!(row_count > 0, Data, "X is empty; it needs at least one row and column");
        Ok(row_count)
    }
}
