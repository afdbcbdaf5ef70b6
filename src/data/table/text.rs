//! What all parsers share: Unicode normalisation, and the markers of a missing value.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

/// What R, pandas, databases, spreadsheets and people write for a missing number or date.
pub(crate) const MISSING_MARKERS: &str = "na|n/a|n.a.|n.a|<na>|nan|-nan|nat|null|(null)|\\n|none|\
    nil|nd|n/d|n.d.|tbd|missing|unknown|unk|undefined|blank|(blank)|no data|not available|\
    not applicable|#n/a|#na|#div/0!|#value!|#ref!|#name?|#num!|#null!";
/// A value that consists of these characters is missing too.
pub(crate) const MISSING_FILLERS: &str = "?-–—._*/# ";
/// The length of the longest of [`MISSING_MARKERS`].
const MAX_MARKER_LEN: usize = 14;

fn trim_text(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || "\u{feff}\u{200b}".contains(c))
}

/// Trims `text`, and converts it to Unicode's compatibility form (NFKC).
pub(crate) fn normalize_text(text: &str) -> Cow<'_, str> {
    let text = trim_text(text);
    if text.is_ascii() { text.into() } else { text.nfkc().collect::<String>().into() }
}

/// [`normalize_text`] for a number or a time. NFKC would turn an exponent or a footnote mark into a
/// digit, so text with one is only trimmed, and then fails to parse. The unit in `85 m²` has none.
pub(super) fn normalize_quantity(text: &str) -> Cow<'_, str> {
    let is_raised_or_circled =
        |c: char| matches!(c, '¹' | '²' | '³' | '⁰'..='₉' | '①'..='⓿') && c.is_numeric();
    let is_in_unit = |index: usize| text[..index].ends_with(char::is_alphabetic);
    match text.char_indices().any(|(index, c)| is_raised_or_circled(c) && !is_in_unit(index)) {
        true => trim_text(text).into(),
        false => normalize_text(text),
    }
}

/// Whether normalised text stands for a missing number or date.
pub(super) fn is_missing_marker(text: &str) -> bool {
    text.chars().all(|c| MISSING_FILLERS.contains(c))
        || (text.len() <= MAX_MARKER_LEN
            && MISSING_MARKERS.split('|').any(|marker| marker.eq_ignore_ascii_case(text)))
}

pub(super) fn has_digit(text: &str) -> bool {
    text.chars().any(char::is_numeric)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_marker_is_missing_in_any_case() {
        assert!(MISSING_MARKERS.split('|').all(|marker| is_missing_marker(&marker.to_uppercase())));
    }
}
