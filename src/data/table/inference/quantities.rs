//! Inference for columns whose values parse as numbers, datetimes or durations.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::{
    Entry, Inferred, LARGE_CARDINALITY, MIN_FREQUENT_ROW_COUNT, SMALL_CARDINALITY, create_field,
};
use crate::data::table::format::{NumericTime, ParseFormat, Zone};
use crate::data::table::levels::{create_key, format_level};
use crate::data::table::numbers::{self, DecimalMark, ParsedNumber};
use crate::data::table::raw::{Cell, Quantity};
use crate::data::table::schema::{Field, Kind, Secondary};
use crate::data::table::text::has_digit;
use crate::data::table::times::{self, DAY_FORMATS, ParsedTime};

/// A column is a quantity if at most this proportion of its rows are tokens, or
const MAX_TOKEN_PROPORTION: f64 = 0.05;
/// if it has this many distinct values for each distinct token.
const MIN_VALUES_PER_TOKEN: usize = 10;
/// Numbers with more distinct suffixes than this are codes, and the suffixes are not units.
const MAX_UNIT_COUNT: usize = 8;
/// The values on which every date format is tried.
const DATE_SAMPLE_SIZE: usize = 32;

/// The values of a column, less its missing markers.
struct Values<'a> {
    entries: &'a [&'a Entry<'a>],
    /// A declared type holds if any value parses.
    is_declared: bool,
}

/// None if the column is not a quantity. With `declared`, that is an error.
pub(super) fn infer_quantity(
    entries: &[&Entry],
    declared: Option<Quantity>,
    from_text: bool,
) -> Inferred<Option<Field>> {
    let values = Values { entries, is_declared: declared.is_some() };
    let mut first_error = None;
    for quantity in [Quantity::Number, Quantity::Date, Quantity::Duration] {
        let result = match quantity {
            _ if declared.is_some_and(|declared| declared != quantity) => continue,
            Quantity::Number => values.infer_number_format(),
            Quantity::Date => values.infer_date_format(),
            Quantity::Duration => values.infer_duration_format(),
        };
        match result {
            Ok(Some(format)) => {
                let field = create_field(quantity, ParseFormat { from_text, ..format });
                return Ok(Some(Field {
                    secondary: values.infer_secondary(&field, quantity),
                    ..field
                }));
            }
            Ok(None) => {}
            // Numbers in different units may still be durations.
            Err(cause) => first_error = first_error.or(Some(cause)),
        }
    }
    let declaration_error = declared.map(|quantity| {
        let (kind, example) = (Kind::from(quantity), entries[0].cell);
        format!(
            "is declared to hold {kind}, but holds {example}; convert it, or declare another type"
        )
    });
    first_error.or(declaration_error).map_or(Ok(None), Err)
}

fn count_distinct(values: impl Iterator<Item = f64>) -> usize {
    values.map(f64::to_bits).collect::<HashSet<_>>().len()
}

impl Values<'_> {
    /// Whether the entries that have parsed `values` make the column a quantity.
    fn is_quantity(&self, values: &[Option<f64>]) -> bool {
        let count_rows = |is_counted: fn(Option<f64>) -> bool| -> usize {
            let pairs = self.entries.iter().zip(values);
            pairs.filter(|(_, value)| is_counted(**value)).map(|(entry, _)| entry.row_count).sum()
        };
        let (row_count, token_row_count) =
            (count_rows(|_| true), count_rows(|value| value.is_none()));
        let token_count = values.iter().filter(|value| value.is_none()).count();
        let value_count = count_distinct(values.iter().flatten().copied());
        let fraction_row_count =
            count_rows(|value| value.is_some_and(|value| value.fract() != 0.0));
        let has_parsed_majority = 2 * token_row_count < row_count;
        (self.is_declared && value_count > 0)
            || token_row_count as f64 <= MAX_TOKEN_PROPORTION * row_count as f64
            || value_count >= MIN_VALUES_PER_TOKEN * token_count
            || (value_count > SMALL_CARDINALITY.max(2 * token_count) && has_parsed_majority)
            // Many distinct fractions are measurements, however many tokens stand between them.
            || (value_count > LARGE_CARDINALITY && 2 * fraction_row_count > row_count)
    }

    /// A format in which the entries for which `is_parsed` fails are tokens.
    fn create_format(&self, is_parsed: impl Fn(usize) -> bool) -> ParseFormat {
        let mut unparsed = self.entries.iter().enumerate().filter(|(index, _)| !is_parsed(*index));
        let has_digit_tokens =
            unparsed.any(|(_, entry)| entry.text.as_deref().is_some_and(has_digit));
        ParseFormat { has_digit_tokens, ..Default::default() }
    }

    fn infer_number_format(&self) -> Inferred<Option<ParseFormat>> {
        let parse = |entry: &&Entry| match &entry.text {
            Some(text) => ParsedNumber::parse(text),
            None => entry.parse_plain_number().map(ParsedNumber::from_value),
        };
        let parsed: Vec<_> = self.entries.iter().map(parse).collect();
        let values: Vec<_> =
            parsed.iter().map(|n| n.as_ref().and_then(|n| n.point.or(n.comma))).collect();
        if !self.is_quantity(&values) {
            return Ok(None);
        }
        let numbers: Vec<(&Entry, ParsedNumber)> =
            self.entries.iter().zip(parsed).filter_map(|(entry, n)| Some((*entry, n?))).collect();
        let units: HashSet<&str> = numbers.iter().map(|(_, number)| &*number.unit).collect();
        let are_codes = || {
            units.len() > MAX_UNIT_COUNT
                || count_distinct(values.iter().flatten().copied()) <= SMALL_CARDINALITY
        };
        let are_plain = numbers.iter().all(|(entry, _)| entry.parse_plain_number().is_some());
        let (mark, unit) = match find_common_unit(&numbers) {
            _ if are_plain => (None, String::new()),
            Ok(unit) => (infer_decimal_mark(&numbers)?, unit),
            Err(_) if !self.is_declared && are_codes() => return Ok(None),
            Err(cause) => return Err(cause),
        };
        let format = ParseFormat { from_text: true, mark, unit, ..Default::default() };
        // What remains may be censored values, which the format parses.
        let is_parsed = |index: usize| {
            let parse = || format.parse(Quantity::Number, self.entries[index].cell, false);
            values[index].is_some() || parse().is_ok_and(|parsed| !parsed.value.is_nan())
        };
        Ok(Some(ParseFormat {
            has_digit_tokens: self.create_format(is_parsed).has_digit_tokens,
            ..format
        }))
    }

    /// For a declared type: the first of `candidates` that converts every plain number, if the
    /// column is mostly such numbers.
    fn infer_numeric_time(&self, candidates: &[NumericTime]) -> Inferred<Option<ParseFormat>> {
        let numbers: Vec<_> = self.entries.iter().map(|entry| entry.parse_plain_number()).collect();
        if !self.is_declared || 2 * numbers.iter().flatten().count() <= numbers.len() {
            return Ok(None);
        }
        let find_invalid =
            |format: NumericTime| numbers.iter().flatten().find(|&&n| format.convert(n).is_none());
        match candidates.iter().find(|&&format| find_invalid(format).is_none()) {
            Some(&format) => {
                let tokens = self.create_format(|index| numbers[index].is_some());
                Ok(Some(ParseFormat { numeric_time: Some(format), ..tokens }))
            }
            None => Err(format!(
                "holds the number {}, which is too large for a time in seconds; convert the column \
                 with its unit",
                find_invalid(NumericTime::Seconds).unwrap_or(&f64::NAN)
            )),
        }
    }

    fn infer_date_format(&self) -> Inferred<Option<ParseFormat>> {
        if let Some(format) =
            self.infer_numeric_time(&[NumericTime::CompactDate, NumericTime::Seconds])?
        {
            return Ok(Some(format));
        }
        let entries = self.entries;
        let standard: Vec<_> = entries.iter().map(|entry| parse_standard_datetime(entry)).collect();
        let others: Vec<&str> = (entries.iter().zip(&standard))
            .filter_map(|(entry, time)| {
                entry.text.as_deref().filter(|text| time.is_none() && has_digit(text))
            })
            .collect();
        let sample = || others.iter().step_by(others.len().div_ceil(DATE_SAMPLE_SIZE).max(1));
        let parse_all = |format| -> Vec<_> {
            let parse = |entry: &Entry| times::parse_local_datetime(entry.text.as_deref()?, format);
            entries
                .iter()
                .zip(&standard)
                .map(|(entry, time)| time.or_else(|| parse(entry)))
                .collect()
        };
        let mut candidates: Vec<(&str, Vec<Option<ParsedTime>>)> = (DAY_FORMATS.into_iter())
            .filter(|format| {
                sample().any(|text| times::parse_local_datetime(text, format).is_some())
            })
            .map(|format| (format, parse_all(format)))
            .collect();
        let parse_any = |index: usize| {
            let time =
                standard[index].or_else(|| candidates.iter().find_map(|(_, times)| times[index]));
            time.map(|time| time.seconds)
        };
        let values: Vec<_> = (0..entries.len()).map(parse_any).collect();
        if !self.is_quantity(&values) {
            return Ok(None);
        }
        let count_parsed = |times: &[Option<ParsedTime>]| times.iter().flatten().count();
        let max_count = candidates.iter().map(|(_, times)| count_parsed(times)).max();
        candidates.retain(|(_, times)| Some(count_parsed(times)) == max_count);
        let best = candidates.first().map_or(&standard, |(_, times)| times);
        let remedy = "parse the column as dates with its format, or write them as in 2020-12-31";
        for (index, Entry { cell, text, .. }) in entries.iter().enumerate() {
            if best[index].is_none() && text.as_deref().is_some_and(times::is_local_datetime) {
                return Err(format!("holds {cell} among dates of another format; {remedy}"));
            }
            if candidates.iter().any(|(_, times)| times[index] != best[index]) {
                return Err(format!(
                    "holds {cell}, where day and month may be in any order; {remedy}"
                ));
            }
            if best[index].is_some_and(|time| time.has_ambiguous_century) {
                return Err(format!("holds {cell}, whose century is unclear; {remedy}"));
            }
        }
        Ok(Some(ParseFormat {
            day_format: candidates.first().map(|(format, _)| (*format).into()),
            zone: self.infer_zone(best)?,
            ..self.create_format(|index| values[index].is_some())
        }))
    }

    fn infer_zone(&self, times: &[Option<ParsedTime>]) -> Inferred<Option<Zone>> {
        let offsets: Vec<(&Cell, Option<i32>)> = (self.entries.iter().zip(times))
            .filter(|(entry, _)| !matches!(entry.cell, Cell::Date(_)))
            .filter_map(|(entry, time)| Some((entry.cell, time.as_ref()?.offset)))
            .collect();
        let naive = offsets.iter().find(|(_, offset)| offset.is_none());
        let zoned = offsets.iter().find_map(|(cell, offset)| Some((cell, (*offset)?)));
        match (naive, zoned) {
            (Some((naive, _)), Some((zoned, _))) => Err(format!(
                "mixes times with and without a time zone, such as {zoned} and {naive}; give every \
                 time its zone, or none"
            )),
            (_, None) => Ok(naive.map(|_| Zone::Naive)),
            (_, Some((_, first)))
                if offsets.iter().all(|(_, offset)| *offset == Some(first)) && first % 60 == 0 =>
            {
                let (sign, minutes) =
                    (if first < 0 { '-' } else { '+' }, first.unsigned_abs() / 60);
                Ok(Some(Zone::Named(format!("{sign}{:02}:{:02}", minutes / 60, minutes % 60))))
            }
            _ => Ok(Some(Zone::PerValue)),
        }
    }

    fn infer_duration_format(&self) -> Inferred<Option<ParseFormat>> {
        if let Some(format) = self.infer_numeric_time(&[NumericTime::Seconds])? {
            return Ok(Some(format));
        }
        let parse = |entry: &&Entry| entry.parse(Quantity::Duration, times::parse_duration);
        let values: Vec<_> = self.entries.iter().map(parse).collect();
        Ok(self.is_quantity(&values).then(|| self.create_format(|index| values[index].is_some())))
    }

    /// A declared type has no second representation, except for the offsets that local time needs.
    fn infer_secondary(&self, field: &Field, quantity: Quantity) -> Option<Secondary> {
        if field.format.zone == Some(Zone::PerValue) {
            return Some(Secondary::UtcOffset);
        }
        (!self.is_declared).then_some(())?;
        self.find_exact_integers().or_else(|| self.find_frequent_tokens(field, quantity))
    }

    /// The values that repeat, if `f64` merges any distinct integers among them.
    fn find_exact_integers(&self) -> Option<Secondary> {
        let parse = |entry: &Entry| match entry.cell {
            Cell::Integer(integer) => Some(*integer),
            _ => entry.text.as_deref()?.parse::<i128>().ok(),
        };
        let is_inexact = |integer: i128| integer.unsigned_abs() > 1 << f64::MANTISSA_DIGITS;
        self.entries.iter().any(|entry| parse(entry).is_some_and(is_inexact)).then_some(())?;
        let mut counts = BTreeMap::<String, usize>::new();
        for entry in self.entries {
            *counts.entry(create_key(&format_level(entry.cell)).into()).or_default() +=
                entry.row_count;
        }
        let integers: HashSet<i128> =
            self.entries.iter().filter_map(|entry| parse(entry)).collect();
        let is_lossy =
            count_distinct(integers.iter().map(|&integer| integer as f64)) < integers.len();
        let names: Vec<String> =
            counts.into_iter().filter(|(_, count)| *count > 1).map(|(name, _)| name).collect();
        (is_lossy && !names.is_empty()).then(|| Secondary::ExactIntegers(names.into()))
    }

    fn find_frequent_tokens(&self, field: &Field, quantity: Quantity) -> Option<Secondary> {
        let mut counts = BTreeMap::<String, usize>::new();
        for entry in self.entries.iter().filter(|entry| entry.parse_plain_number().is_none()) {
            if let Ok(parsed) = field.format.parse(quantity, entry.cell, false)
                && let Some(token) = parsed.token
            {
                *counts.entry(token.into()).or_default() += entry.row_count;
            }
        }
        counts.retain(|_, count| *count >= MIN_FREQUENT_ROW_COUNT);
        (!counts.is_empty())
            .then(|| Secondary::Tokens(counts.into_keys().collect::<Vec<_>>().into()))
    }
}

/// A datetime that is typed, or in a format that needs no knowledge of the column.
fn parse_standard_datetime(entry: &Entry) -> Option<ParsedTime> {
    let (seconds, offset) = match *entry.cell {
        Cell::Date(seconds) | Cell::NaiveDate(seconds) => (seconds, None),
        Cell::ZonedDate { seconds, offset } => (seconds, Some(offset)),
        _ => return times::parse_datetime(entry.text.as_deref()?),
    };
    Some(ParsedTime { seconds, offset, has_ambiguous_century: false })
}

/// Zero needs no unit, and a currency is often omitted. But 900 beside 5K is in another unit.
fn find_common_unit(numbers: &[(&Entry, ParsedNumber)]) -> Inferred<String> {
    let Some((first, ParsedNumber { unit, .. })) = numbers.iter().find(|(_, n)| !n.unit.is_empty())
    else {
        return Ok(String::new());
    };
    let is_compatible = |number: &ParsedNumber| {
        let may_omit_unit = number.point == Some(0.0) || numbers::is_currency(unit);
        number.unit == *unit || (number.unit.is_empty() && may_omit_unit)
    };
    match numbers.iter().find(|(_, number)| !is_compatible(number)) {
        None => Ok(unit.clone()),
        Some((other, _)) => Err(format!(
            "holds numbers in different units, such as {} and {}; convert them to plain numbers \
             in one unit, or declare the column categorical",
            first.cell, other.cell
        )),
    }
}

fn infer_decimal_mark(numbers: &[(&Entry, ParsedNumber)]) -> Inferred<Option<DecimalMark>> {
    let find_invalid = |mark| {
        numbers
            .iter()
            .find(|(_, number)| number.get_value(mark).is_none())
            .map(|(entry, _)| entry.cell)
    };
    let remedy = "convert the column to plain numbers, for instance with the decimal and \
                  thousands options of the reader, or declare it categorical";
    match (find_invalid(DecimalMark::Point), find_invalid(DecimalMark::Comma)) {
        (None, Some(_)) => return Ok(Some(DecimalMark::Point)),
        (Some(_), None) => return Ok(Some(DecimalMark::Comma)),
        (Some(comma), Some(point)) => {
            return Err(format!("mixes decimal marks, as in {comma} and {point}; {remedy}"));
        }
        (None, None) => {}
    }
    let ambiguous: Vec<_> =
        numbers.iter().filter(|(_, n)| n.get_unambiguous_value().is_none()).collect();
    let Some((example, _)) = ambiguous.first() else { return Ok(None) };
    // A format that writes 1.2 as 1,200 pads with zeros, and would write 950 as 950,000.
    let is_integer =
        |number: &ParsedNumber| number.point == number.comma && number.point != Some(0.0);
    let has_integer =
        numbers.iter().any(|(entry, number)| entry.text.is_some() && is_integer(number));
    // The mark under which the separator groups thousands, and the value under that mark.
    let read_as_grouped = |number: &ParsedNumber| {
        let (point, comma) = (number.point?.abs(), number.comma?.abs());
        Some(if point > comma { (DecimalMark::Point, point) } else { (DecimalMark::Comma, comma) })
    };
    let grouped: Vec<_> =
        ambiguous.iter().filter_map(|(_, number)| read_as_grouped(number)).collect();
    let is_padded = grouped.iter().any(|(_, value)| value % 10.0 == 0.0);
    match has_integer && is_padded && grouped.iter().all(|(mark, _)| *mark == grouped[0].0) {
        true => Ok(Some(grouped[0].0)),
        false => Err(format!(
            "holds {}, where the separator may mark thousands or decimals; {remedy}",
            example.cell
        )),
    }
}
