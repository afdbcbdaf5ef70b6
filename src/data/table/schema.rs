//! Each column's name, kind and format, as a fit inferred them.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::format::ParseFormat;
use super::levels::Levels;
use super::raw::Quantity;

/// How a model treats one column of its input matrix. In each coding, NaN is a missing value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Coding {
    /// Numbers, booleans, and durations in seconds.
    Number,
    /// Seconds since 1970.
    Date,
    /// The codes `0..levels`; any other number is a level that the fit did not see, or dropped.
    Category { levels: usize },
    /// Its values are never read.
    LeftOut,
}

/// The type of a column, which a user may declare and a [`Field`] reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ColumnType {
    /// Numbers or booleans.
    Numeric,
    /// Unordered levels.
    Categorical,
    /// Dates, with or without a time.
    Datetime,
    /// Lengths of time, or times of day.
    Duration,
    /// Free text, names or tags.
    Text,
    /// Not used, and not needed for prediction.
    Ignore,
}

/// How a column is encoded in a [`CodedTable`](super::CodedTable)'s matrix.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Kind {
    /// Numbers or booleans.
    Numbers,
    /// Coded as seconds since 1970 in UTC.
    Dates,
    /// Coded as seconds.
    Durations,
    /// Coded as the index of the level, or as -1 for any other value.
    Categories(Levels),
    /// Text that hardly repeats, coded as NaN. A [`Pvm`](crate::Pvm) uses its n-grams.
    Text,
    /// Coded as NaN. Prediction does not need the column.
    LeftOut(Reason),
}

/// Why a column is left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// Codes that hardly repeat.
    Identifiers,
    /// Text that hardly repeats, in a model that does not use n-grams.
    FreeText,
    /// Every value is missing.
    Empty,
    /// It was declared as [`ColumnType::Ignore`].
    Declared,
}

/// A second representation of a column, with the information that its [`Kind`] cannot hold.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Secondary {
    /// A category of the frequent tokens among numbers or times. Other values take the next code.
    Tokens(Levels),
    /// A category of integers that `f64` cannot distinguish.
    ExactIntegers(Levels),
    /// The index among the declared levels of an ordered categorical, as a number.
    Rank(Levels),
    /// A datetime's offset from UTC, in seconds.
    UtcOffset,
    /// Whether an identifier is present.
    Presence,
    /// The strings themselves, for their n-grams.
    Text,
}

impl Kind {
    pub(super) fn quantity(&self) -> Option<Quantity> {
        match self {
            Self::Numbers => Some(Quantity::Number),
            Self::Dates => Some(Quantity::Date),
            Self::Durations => Some(Quantity::Duration),
            Self::Categories(_) | Self::Text | Self::LeftOut(_) => None,
        }
    }
}

impl From<Quantity> for Kind {
    fn from(quantity: Quantity) -> Self {
        match quantity {
            Quantity::Number => Self::Numbers,
            Quantity::Date => Self::Dates,
            Quantity::Duration => Self::Durations,
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Numbers => "numbers",
            Self::Dates => "dates",
            Self::Durations => "durations",
            Self::Categories(_) => "categories",
            Self::Text => "text",
            Self::LeftOut(Reason::Identifiers) => "left out as identifiers",
            Self::LeftOut(Reason::FreeText) => "left out as free text",
            Self::LeftOut(Reason::Empty) => "left out as empty",
            Self::LeftOut(Reason::Declared) => "left out as declared",
        })
    }
}

/// One column of a [`Schema`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    /// The name by which prediction finds the column.
    pub name: String,
    /// How it is encoded.
    pub kind: Kind,
    #[serde(rename = "spelling", default, skip_serializing_if = "ParseFormat::is_default")]
    pub(crate) format: ParseFormat,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) secondary: Option<Secondary>,
    /// The code of a missing value, if a level such as "None" stands for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) missing_level: Option<u32>,
    /// Whether the user declared the type.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_declared: bool,
}

impl Field {
    pub(crate) fn new(name: impl Into<String>, kind: Kind) -> Self {
        let (name, format) = (name.into(), ParseFormat::default());
        Self { name, kind, format, secondary: None, missing_level: None, is_declared: false }
    }

    /// The column's type, as declared or inferred.
    pub fn column_type(&self) -> ColumnType {
        match self.kind {
            Kind::Numbers => ColumnType::Numeric,
            Kind::Dates => ColumnType::Datetime,
            Kind::Durations => ColumnType::Duration,
            Kind::Categories(_) if self.secondary != Some(Secondary::Text) => {
                ColumnType::Categorical
            }
            Kind::Categories(_) | Kind::Text => ColumnType::Text,
            Kind::LeftOut(_) => ColumnType::Ignore,
        }
    }

    /// Notes on how the column is read, for a summary; they may be empty.
    pub fn details(&self) -> String {
        let mut notes = match &self.kind {
            Kind::Categories(levels) if levels.len() == 1 => vec!["1 level".into()],
            Kind::Categories(levels) => vec![format!("{} levels", levels.len())],
            _ => self.format.list_notes(),
        };
        notes.extend(match &self.secondary {
            Some(Secondary::Tokens(tokens)) => {
                tokens.first().map(|token| format!("with a category of tokens such as {token:?}"))
            }
            Some(Secondary::ExactIntegers(_)) => Some("with a category of the exact values".into()),
            Some(Secondary::Rank(_)) => Some("ordered".into()),
            Some(Secondary::Presence) => Some("except whether they are missing".into()),
            Some(Secondary::Text) if self.kind != Kind::Text => Some("also read as text".into()),
            Some(Secondary::Text | Secondary::UtcOffset) | None => None,
        });
        notes.join("; ")
    }

    /// Whether prediction works without the column.
    pub(crate) fn is_ignored(&self) -> bool {
        matches!(self.kind, Kind::LeftOut(_))
    }

    /// Whether a deserialised field satisfies the invariants that inference guarantees.
    pub(crate) fn is_valid(&self) -> bool {
        let level_count =
            if let Kind::Categories(levels) = &self.kind { Some(levels.len()) } else { None };
        level_count != Some(0)
            && self.missing_level.is_none_or(|code| (code as usize) < level_count.unwrap_or(0))
            && (self.kind != Kind::Text || self.secondary == Some(Secondary::Text))
    }
}

/// How each column of a table is read. It is fixed by the fit and saved with the model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Schema {
    fields: Arc<[Field]>,
    /// False where the rows came without names, and the fields are named by position.
    named: bool,
    /// Whether to parse by the rules that models of formats 1 and 2, which lack the key, were
    /// fitted with.
    #[serde(default = "get_legacy_default")]
    pub(super) is_legacy: bool,
}

fn get_legacy_default() -> bool {
    true
}

impl PartialEq for Schema {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.fields, &other.fields) || self.fields == other.fields
    }
}

impl Schema {
    pub(crate) fn new(fields: impl IntoIterator<Item = Field>) -> Self {
        Self { fields: fields.into_iter().collect(), named: true, is_legacy: false }
    }

    pub(crate) fn into_legacy(self) -> Self {
        Self { is_legacy: true, ..self }
    }

    #[cfg(feature = "python")]
    pub(crate) fn with_names(self, named: bool) -> Self {
        Self { named, ..self }
    }

    /// The columns, in the order of the training table.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    pub(crate) fn is_named(&self) -> bool {
        self.named
    }

    pub(crate) fn codings(&self) -> Vec<Coding> {
        let get_coding = |field: &Field| match &field.kind {
            Kind::Numbers | Kind::Durations => Coding::Number,
            Kind::Dates => Coding::Date,
            Kind::Categories(levels) => Coding::Category { levels: levels.len() },
            Kind::Text | Kind::LeftOut(_) => Coding::LeftOut,
        };
        self.fields.iter().map(get_coding).collect()
    }
}
