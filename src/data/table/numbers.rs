//! Parsers of numbers: plain, or with separators, a currency, a unit or a comparison sign.

use serde::{Deserialize, Serialize};

const CURRENCY_SIGNS: &str = "$€£¥₹₩₽₺₪₫฿¢";
const CURRENCY_CODES: [&str; 12] =
    ["USD", "EUR", "GBP", "CHF", "JPY", "CNY", "INR", "CAD", "AUD", "SEK", "Rs", "kr"];
const MINUS_SIGNS: [char; 3] = ['-', '−', '–'];
/// A longer suffix of a number is text rather than a unit.
const MAX_UNIT_LEN: usize = 12;

/// The decimal mark. The other mark may group thousands, as may a space or an apostrophe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum DecimalMark {
    Point,
    Comma,
}

/// What the standard parser accepts, and the two booleans.
pub(super) fn parse_plain_number(text: &str) -> Option<f64> {
    let equals = |word: &str| text.eq_ignore_ascii_case(word);
    text.parse().ok().or_else(|| (equals("true") || equals("false")).then(|| equals("true").into()))
}

/// Splits a censored value such as `<= 0.5` into `<` or `>`, and the text of its bound.
pub(super) fn split_comparison(text: &str) -> Option<(&'static str, &str)> {
    let below = text.strip_prefix(['<', '≤']).map(|bound| ("<", bound));
    let (sign, bound) = below.or_else(|| Some((">", text.strip_prefix(['>', '≥'])?)))?;
    Some((sign, bound.trim_start_matches(['=', ' '])))
}

/// A number in any format, with its value under each decimal mark that can parse it.
#[derive(Debug, PartialEq)]
pub(super) struct ParsedNumber {
    pub point: Option<f64>,
    pub comma: Option<f64>,
    /// Empty for a number without a unit.
    pub unit: String,
}

impl ParsedNumber {
    pub fn from_value(value: f64) -> Self {
        Self { point: Some(value), comma: Some(value), unit: String::new() }
    }

    /// `text` is normalised.
    pub fn parse(text: &str) -> Option<Self> {
        // Spreadsheets keep digits as text by writing '12 or ="12".
        let text = text.trim_start_matches(['=', '"', '\'']).trim_end_matches('"');
        let parenthesised = text.strip_prefix('(').and_then(|text| text.strip_suffix(')'));
        let text = parenthesised.unwrap_or(text);
        let is_digit = |c: char| c.is_ascii_digit();
        // The last digit of m2 or m3 belongs to the unit.
        let amount = ["m2", "m3", "ft2"].iter().find_map(|unit| text.strip_suffix(unit));
        let Some((first, last)) = text.find(is_digit).zip(amount.unwrap_or(text).rfind(is_digit))
        else {
            return parse_plain_number(text).map(Self::from_value);
        };
        let first = first - usize::from(text[..first].ends_with(['.', ',']));
        let (prefix, digits, suffix) = (&text[..first], &text[first..=last], &text[last + 1..]);
        let is_negative = parenthesised.is_some() || prefix.contains(MINUS_SIGNS) || suffix == "-";
        let prefix = prefix.trim_matches(|c| MINUS_SIGNS.contains(&c) || c == '+' || c == ' ');
        let suffix = if suffix == "-" || suffix == "." { "" } else { suffix };
        if !(prefix.is_empty() || is_currency(prefix)) || !(suffix.is_empty() || is_unit(suffix)) {
            return None;
        }
        let sign = if is_negative { -1.0 } else { 1.0 };
        let [point, comma] = [DecimalMark::Point, DecimalMark::Comma]
            .map(|mark| parse_digits(digits, mark).map(|value| sign * value));
        // 1 day and 2 days have the same unit, but 1 m and 2 ms do not.
        let singular = suffix.trim().strip_suffix('s').filter(|word| word.len() > 2);
        let unit = [prefix, singular.unwrap_or(suffix.trim())].concat();
        point.or(comma).map(|_| Self { point, comma, unit })
    }

    pub fn get_value(&self, mark: DecimalMark) -> Option<f64> {
        if mark == DecimalMark::Point { self.point } else { self.comma }
    }

    /// The value, if it does not depend on the decimal mark.
    pub fn get_unambiguous_value(&self) -> Option<f64> {
        self.point.xor(self.comma).or(self.point.filter(|_| self.point == self.comma))
    }
}

pub(super) fn is_currency(text: &str) -> bool {
    // Letters may name the country, as in US$.
    let sign = text.trim_start_matches(|c: char| c.is_ascii_uppercase());
    CURRENCY_CODES.contains(&text) || (sign.chars().count() == 1 && CURRENCY_SIGNS.contains(sign))
}

fn is_unit(suffix: &str) -> bool {
    // 12A is a seat or a flat, but 12K is an amount.
    let is_label = matches!(suffix.as_bytes(), [c @ b'A'..=b'Z'] if !b"KMB".contains(c));
    let unit = suffix.trim_start();
    let is_start = |c: char| c.is_alphabetic() || "%‰°".contains(c) || CURRENCY_SIGNS.contains(c);
    !is_label && unit.starts_with(is_start) && unit.len() <= MAX_UNIT_LEN && !unit.contains(' ')
}

/// Checks the positions of the group separators, and removes them for the standard parser.
fn parse_digits(digits: &str, mark: DecimalMark) -> Option<f64> {
    let (decimal, separator) = if mark == DecimalMark::Point { ('.', ',') } else { (',', '.') };
    let (integer, fraction) = digits.split_at(digits.find(decimal).unwrap_or(digits.len()));
    let groups: Vec<&str> = integer.split([separator, ' ', '\'', '’']).collect();
    if let [first, middle @ .., last] = &groups[..] {
        let have_len = |len| middle.iter().all(|group| group.len() == len);
        let is_first_valid = (1..=3).contains(&first.len()) && !first.starts_with('0');
        // The Indian system groups all but the last three digits in twos.
        let is_middle_valid = have_len(3) || (separator == ',' && have_len(2));
        let are_digits = groups.iter().all(|group| group.bytes().all(|c| c.is_ascii_digit()));
        (are_digits && is_first_valid && is_middle_valid && last.len() == 3).then_some(())?;
    }
    (groups.concat() + &fraction.replacen(decimal, ".", 1)).parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_format_has_a_value_under_each_valid_mark() {
        for (text, point, comma, unit) in [
            ("1,200", Some(1200.0), Some(1.2), ""),
            ("0,200", None, Some(0.2), ""),
            ("1.200,5", None, Some(1200.5), ""),
            ("12,34,567", Some(1234567.0), None, ""),
            ("-1 200,50 €", None, Some(-1200.5), "€"),
            ("($1'200.25)", Some(-1200.25), None, "$"),
            ("1,5e3", None, Some(1500.0), ""),
            ("−12 kg", Some(-12.0), Some(-12.0), "kg"),
            ("85 m2", Some(85.0), Some(85.0), "m2"),
            ("2 days", Some(2.0), Some(2.0), "day"),
            (".5%", Some(0.5), None, "%"),
        ] {
            assert_eq!(
                ParsedNumber::parse(text),
                Some(ParsedNumber { point, comma, unit: unit.into() })
            );
        }
        for text in ["4+", "<5", "10-24", "Zone 3", "v12", "12A", "1.2.3", "1,2,3", "3 Main St"] {
            assert_eq!(ParsedNumber::parse(text), None, "{text}");
        }
    }
}
