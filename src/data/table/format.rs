//! How the values of a numeric, datetime or duration column are parsed.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::numbers::{self, DecimalMark, ParsedNumber};
use super::raw::{Cell, Quantity};
use super::text::{has_digit, is_missing_marker, normalize_quantity, normalize_text};
use super::times::{self, ParsedTime};

/// The time zone of a column's training values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Zone {
    /// Wall-clock times without a zone.
    Naive,
    /// One zone for the column: an IANA name, or an offset such as `+09:00`.
    Named(String),
    /// Each value has its own offset.
    PerValue,
}

/// What a number means in a column that is declared to hold datetimes or durations.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum NumericTime {
    Seconds,
    /// As in 20201231.
    CompactDate,
}

impl NumericTime {
    /// The end of the year 9999. A larger Unix time is probably in milliseconds.
    const MAX_SECONDS: f64 = 253_402_300_800.0;

    pub fn convert(self, number: f64) -> Option<f64> {
        match self {
            Self::Seconds => (number.abs() < Self::MAX_SECONDS).then_some(number),
            Self::CompactDate => times::parse_compact_date(number),
        }
    }
}

/// The format of a column's training values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ParseFormat {
    /// Whether any value was a string. If so, every string without a digit is a token.
    pub(super) from_text: bool,
    /// The decimal mark, if the separators determined it.
    pub(super) mark: Option<DecimalMark>,
    pub(super) unit: String,
    /// One of [`times::DAY_FORMATS`], which is accepted beside ISO 8601.
    pub(super) day_format: Option<String>,
    /// Whether any token had a digit, as "V58" has.
    pub(super) has_digit_tokens: bool,
    /// In its place, formats 1 and 2 list those tokens, sorted.
    #[serde(rename = "strays", skip_serializing_if = "Vec::is_empty")]
    pub(super) legacy_tokens: Vec<String>,
    /// None accepts times with and without a zone, and takes the latter for UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<Zone>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) numeric_time: Option<NumericTime>,
}

/// A parsed value.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct ParsedValue<'a> {
    /// NaN if it is missing, or a token without a number.
    pub value: f64,
    /// The text that is not a number, or the comparison sign of a censored one.
    pub token: Option<Cow<'a, str>>,
    /// A datetime's offset from UTC, in seconds.
    pub offset: Option<i32>,
}

impl From<f64> for ParsedValue<'_> {
    fn from(value: f64) -> Self {
        Self { value, token: None, offset: None }
    }
}

/// Why a value is rejected.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Rejection {
    WrongType,
    MissingZone,
    UnexpectedZone,
    AmbiguousCentury,
}

impl ParseFormat {
    pub(super) fn is_default(&self) -> bool {
        *self == Self::default()
    }

    /// `is_legacy` selects the rules that models of formats 1 and 2 were fitted with.
    pub(super) fn parse<'a>(
        &self,
        quantity: Quantity,
        cell: &'a Cell,
        is_legacy: bool,
    ) -> Result<ParsedValue<'a>, Rejection> {
        match (cell, cell.as_quantity()) {
            _ if cell.is_missing() => Ok(f64::NAN.into()),
            (Cell::Text(text), _) => self.parse_text(quantity, text, is_legacy),
            (_, Some((actual, value))) if actual == quantity => match *cell {
                Cell::NaiveDate(_) => self.check_zone(value, None),
                Cell::ZonedDate { offset, .. } => self.check_zone(value, Some(offset)),
                _ => Ok(ParsedValue { offset: Some(0), ..value.into() }),
            },
            (_, Some((Quantity::Number, number))) => self.convert_number(number),
            _ => Err(Rejection::WrongType),
        }
    }

    fn parse_text<'a>(
        &self,
        quantity: Quantity,
        text: &'a str,
        is_legacy: bool,
    ) -> Result<ParsedValue<'a>, Rejection> {
        let text = if is_legacy { normalize_text(text) } else { normalize_quantity(text) };
        let is_known_token = self.legacy_tokens.binary_search_by(|t| (**t).cmp(&text)).is_ok();
        if !is_known_token && let Some(result) = self.parse_quantity(quantity, &text, is_legacy) {
            return result;
        }
        if is_missing_marker(&text) {
            return Ok(f64::NAN.into());
        }
        let is_in_other_format = || match quantity {
            Quantity::Number => ParsedNumber::parse(&text).is_some(),
            Quantity::Date => times::is_local_datetime(&text),
            Quantity::Duration => false,
        };
        let is_token = match has_digit(&text) {
            true => is_known_token || (self.has_digit_tokens && !is_in_other_format()),
            false => self.from_text,
        };
        match is_token {
            true => Ok(ParsedValue { token: Some(text), ..f64::NAN.into() }),
            false => Err(Rejection::WrongType),
        }
    }

    /// None if `text` is not in the format.
    fn parse_quantity(
        &self,
        quantity: Quantity,
        text: &str,
        is_legacy: bool,
    ) -> Option<Result<ParsedValue<'static>, Rejection>> {
        if let Some(number) = self.numeric_time.and_then(|_| text.parse::<f64>().ok()) {
            return (!number.is_nan()).then(|| self.convert_number(number));
        }
        match quantity {
            Quantity::Number => {
                let censored =
                    numbers::split_comparison(text).filter(|_| self.from_text && !is_legacy);
                let value = self.parse_number(censored.map_or(text, |(_, bound)| bound))?;
                Some(Ok(ParsedValue {
                    token: censored.map(|(sign, _)| sign.into()),
                    ..value.into()
                }))
            }
            Quantity::Date => {
                // Those fits ignored an annotation such as [Asia/Tokyo].
                let text = text.split_once('[').filter(|_| is_legacy).map_or(text, |parts| parts.0);
                let ParsedTime { seconds, offset, has_ambiguous_century } =
                    times::parse_datetime(text)
                        .or_else(|| times::parse_local_datetime(text, self.day_format.as_ref()?))?;
                Some(match has_ambiguous_century && !is_legacy {
                    true => Err(Rejection::AmbiguousCentury),
                    false => self.check_zone(seconds, offset),
                })
            }
            Quantity::Duration => times::parse_duration(text).map(|seconds| Ok(seconds.into())),
        }
    }

    fn parse_number(&self, text: &str) -> Option<f64> {
        let has_comma = self.mark == Some(DecimalMark::Comma);
        if let Some(value) = numbers::parse_plain_number(text).filter(|_| !has_comma) {
            return Some(value);
        }
        let number =
            ParsedNumber::parse(text).filter(|n| n.unit.is_empty() || n.unit == self.unit)?;
        self.mark.and_then(|mark| number.get_value(mark)).or(number.get_unambiguous_value())
    }

    fn convert_number(&self, number: f64) -> Result<ParsedValue<'static>, Rejection> {
        let seconds = self.numeric_time.and_then(|format| format.convert(number));
        seconds.map(ParsedValue::from).ok_or(Rejection::WrongType)
    }

    fn check_zone(
        &self,
        seconds: f64,
        offset: Option<i32>,
    ) -> Result<ParsedValue<'static>, Rejection> {
        match (&self.zone, offset) {
            (Some(Zone::Naive), Some(_)) => Err(Rejection::UnexpectedZone),
            (Some(Zone::Named(_) | Zone::PerValue), None) => Err(Rejection::MissingZone),
            _ => Ok(ParsedValue { offset, ..seconds.into() }),
        }
    }

    /// How the format differs from plain numbers or dates, for the model's summary.
    pub(super) fn list_notes(&self) -> Vec<String> {
        let notes = [
            self.from_text.then(|| "parsed from text".into()),
            (self.mark == Some(DecimalMark::Comma)).then(|| "with a decimal comma".into()),
            (self.mark == Some(DecimalMark::Point)).then(|| "with a decimal point".into()),
            (!self.unit.is_empty()).then(|| format!("in {:?}", self.unit)),
            self.day_format.as_ref().map(|format| format!("written as {format:?}")),
            self.zone.as_ref().and_then(|zone| match zone {
                Zone::Naive => None,
                Zone::Named(name) => Some(format!("in the time zone {name}")),
                Zone::PerValue => Some("each with its UTC offset".into()),
            }),
            (self.has_digit_tokens || !self.legacy_tokens.is_empty())
                .then(|| "some values do not parse".into()),
        ];
        notes.into_iter().flatten().collect()
    }
}
