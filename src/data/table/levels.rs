//! The levels of a categorical column, and the matching of values to them.

use std::borrow::Cow;
use std::ops::Deref;

use foldhash::{HashMap, HashMapExt};
use serde::{Deserialize, Serialize};

use super::raw::Cell;
use super::text::{is_missing_marker, normalize_text};
use super::{numbers, times};

/// The code of a level that the fit did not see, or dropped.
pub(crate) const UNSEEN: f64 = -1.0;

/// The names of a category's levels, in the order of their codes.
///
/// A value matches the level that it equals after trimming and Unicode normalisation, where 10
/// equals 10.0. Failing that, it matches the one level that differs from it only in case, in inner
/// spaces, or in the format of a number or a date.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Vec<String>", into = "Vec<String>")]
pub struct Levels {
    names: Vec<String>,
    /// By name and by `create_key`.
    codes: HashMap<String, u32>,
    /// By `create_loose_key`; none where two levels share the key.
    loose_codes: HashMap<String, Option<u32>>,
    has_quantities: bool,
}

/// A value as the name of a level, in the format that Python prints.
pub(super) fn format_level(cell: &Cell) -> Cow<'_, str> {
    match cell {
        Cell::Text(text) => text.into(),
        Cell::Bool(value) => if *value { "True" } else { "False" }.into(),
        Cell::Integer(value) => value.to_string().into(),
        // Adding zero turns -0 into 0.
        _ => cell.as_quantity().map_or("".into(), |(_, value)| format!("{:?}", value + 0.0).into()),
    }
}

/// Names with equal keys are one level.
pub(super) fn create_key(name: &str) -> Cow<'_, str> {
    let text = normalize_text(name);
    let integer = text.trim_end_matches('0').strip_suffix('.');
    match integer.filter(|integer| integer.parse::<i128>().is_ok()) {
        Some(integer) => integer.to_owned().into(),
        None => text,
    }
}

fn parse_quantity(key: &str) -> Option<f64> {
    numbers::parse_plain_number(key)
        .or_else(|| Some(times::parse_iso_datetime(key)?.seconds))
        .or_else(|| times::parse_clock_duration(key))
        .filter(|value| value.is_finite())
}

fn create_loose_key(key: &str) -> String {
    match (key.parse::<i128>(), parse_quantity(key)) {
        (Ok(integer), _) => integer.to_string(),
        (_, Some(value)) => value.to_string(),
        _ => key.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase(),
    }
}

impl From<Vec<String>> for Levels {
    fn from(names: Vec<String>) -> Self {
        let mut codes: HashMap<String, u32> = names.iter().cloned().zip(0..).collect();
        let mut loose_codes = HashMap::with_capacity(names.len());
        for (name, code) in names.iter().zip(0..) {
            let key = create_key(name);
            let loose_entry = loose_codes.entry(create_loose_key(&key));
            loose_entry.and_modify(|code| *code = None).or_insert(Some(code));
            codes.entry(key.into_owned()).or_insert(code);
        }
        let has_quantities = names.iter().any(|name| parse_quantity(&create_key(name)).is_some());
        Self { names, codes, loose_codes, has_quantities }
    }
}

impl From<Levels> for Vec<String> {
    fn from(levels: Levels) -> Self {
        levels.names
    }
}

impl PartialEq for Levels {
    fn eq(&self, other: &Self) -> bool {
        self.names == other.names
    }
}

impl Deref for Levels {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.names
    }
}

impl Levels {
    /// Whether any level is a number, a date or a duration.
    pub(super) fn has_quantities(&self) -> bool {
        self.has_quantities
    }

    /// The value's code, [`UNSEEN`], or NaN if it is missing.
    pub(super) fn encode_cell(&self, cell: &Cell) -> f64 {
        if cell.is_missing() { f64::NAN } else { self.encode_name(&format_level(cell)) }
    }

    pub(super) fn encode_name(&self, name: &str) -> f64 {
        if let Some(&code) = self.codes.get(name) {
            return code.into();
        }
        let key = create_key(name);
        let code = self.codes.get(&*key).copied();
        match code.or_else(|| *self.loose_codes.get(&create_loose_key(&key))?) {
            Some(code) => code.into(),
            None if is_missing_marker(&key) => f64::NAN,
            None => UNSEEN,
        }
    }
}
