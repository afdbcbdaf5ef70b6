//! Inference for columns that are not quantities: categories, text or identifiers.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::{Entry, LARGE_CARDINALITY, MIN_FREQUENT_ROW_COUNT, Rules, SMALL_CARDINALITY};
use crate::data::table::levels::{create_key, format_level};
use crate::data::table::raw::Column;
use crate::data::table::schema::{ColumnType, Field, Kind, Reason, Secondary};
use crate::data::table::text::{has_digit, is_missing_marker};

/// A column hardly repeats if more than this proportion of its rows have a value of their own.
const MIN_UNIQUE_PROPORTION: f64 = 0.9;
/// The proportion of rows with a value of their own estimates how often a new row's value is unseen
/// (Good-Turing). From this proportion on, n-grams are worth their cost.
const MIN_UNSEEN_PROPORTION: f64 = 0.01;
/// Fewer such rows are too few to learn what unseen values share.
const MIN_SINGLETON_COUNT: f64 = 50.0;
/// An ASCII string of at most this length, such as a country code, has no meaningful parts.
const MAX_ABBREVIATION_LEN: usize = 4;
/// The values whose tokens decide between text and identifiers.
const TOKEN_SAMPLE_SIZE: usize = 1000;
/// The strings that `pandas.read_csv` converts to NaN, less those that nobody uses as a level.
const NULL_STRINGS: [&str; 9] = ["None", "NA", "N/A", "n/a", "NULL", "null", "NaN", "nan", "<NA>"];

struct Level {
    /// The first of its spellings in sorted order, so that the order of the rows does not matter.
    name: String,
    row_count: usize,
    /// None for a string.
    value: Option<f64>,
}

pub(super) fn infer_strings(
    entries: &[Entry],
    column: &Column,
    row_count: usize,
    rules: Rules,
) -> Field {
    let mut levels = merge_spellings(entries, rules);
    if levels.is_empty() {
        return Field::new("", Kind::LeftOut(Reason::Empty));
    }
    let present_count = count_rows(&levels, |_| true);
    let is_text = match column.declared_type {
        Some(declared) => declared == ColumnType::Text,
        None => column.ordered_levels.is_empty() && is_text(&levels, row_count),
    };
    let singleton_count = count_rows(&levels, |level| level.row_count == 1);
    let hardly_repeats = match rules {
        Rules::Default => {
            (levels.len() > SMALL_CARDINALITY || is_text)
                && singleton_count as f64 > MIN_UNIQUE_PROPORTION * present_count as f64
                && column.declared_type != Some(ColumnType::Categorical)
                && column.ordered_levels.is_empty()
        }
        Rules::Classic => levels.len() > LARGE_CARDINALITY && singleton_count == present_count,
    };
    let marker_count = count_rows(&levels, |level| is_missing_marker(&level.name));
    if hardly_repeats {
        levels.retain(|level| level.row_count >= MIN_FREQUENT_ROW_COUNT);
    } else if levels.len() > LARGE_CARDINALITY
        || (rules == Rules::Default
            && (singleton_count < present_count || levels.len() > SMALL_CARDINALITY))
    {
        // A level of one row has no measurable effect, and would put that row's value in the model.
        levels.retain(|level| level.row_count > 1);
    }
    if rules == Rules::Classic {
        levels.sort_by_key(|level| level.row_count);
        levels.drain(..levels.len().saturating_sub(LARGE_CARDINALITY));
    }
    levels.sort_by(|a, b| a.name.cmp(&b.name));
    if levels.iter().all(|level| level.value.is_some()) {
        levels.sort_by(|a, b| a.value.unwrap_or(0.0).total_cmp(&b.value.unwrap_or(0.0)));
    }

    let secondary = if is_text {
        Some(Secondary::Text)
    } else if levels.is_empty() && column.ordered_levels.is_empty() {
        let missing_count = row_count - present_count + marker_count;
        (missing_count >= MIN_FREQUENT_ROW_COUNT).then_some(Secondary::Presence)
    } else {
        let names = column.ordered_levels.iter().map(|cell| format_level(cell).into_owned());
        let has_rank =
            column.ordered_levels.len() > 2 && !levels.is_empty() && column.declared_type.is_none();
        has_rank.then(|| Secondary::Rank(names.collect::<Vec<_>>().into()))
    };
    // If no training value is missing, a missing one is probably this level, converted by a reader.
    let missing_level = (levels.iter().zip(0..))
        .filter(|(level, _)| NULL_STRINGS.contains(&&*level.name))
        .max_by_key(|(level, _)| level.row_count)
        .filter(|_| present_count == row_count && rules == Rules::Default)
        .map(|(_, code)| code);
    let kind = match levels.into_iter().map(|level| level.name).collect::<Vec<_>>() {
        names if !names.is_empty() => Kind::Categories(names.into()),
        _ if is_text => Kind::Text,
        _ => Kind::LeftOut(Reason::Identifiers),
    };
    Field { secondary, missing_level, ..Field::new("", kind) }
}

/// The levels, in the order of their keys.
fn merge_spellings(entries: &[Entry], rules: Rules) -> Vec<Level> {
    let mut level_by_key: BTreeMap<String, Level> = BTreeMap::new();
    for entry in entries {
        let name = format_level(entry.cell);
        let (key, name) = (create_key(&name).into_owned(), name.trim());
        // A blank is missing, except for a model that allows no missing values.
        if !key.is_empty() || rules == Rules::Classic {
            let value = entry.cell.as_quantity().map(|(_, value)| value);
            let level =
                level_by_key.entry(key).or_insert(Level { name: name.into(), row_count: 0, value });
            level.row_count += entry.row_count;
            if *name < *level.name {
                level.name = name.into();
            }
        }
    }
    level_by_key.into_values().collect()
}

fn count_rows(levels: &[Level], is_counted: impl Fn(&Level) -> bool) -> usize {
    levels.iter().filter(|level| is_counted(level)).map(|level| level.row_count).sum()
}

/// Whether new rows will often have unseen values, and most infrequent values consist of words.
fn is_text(levels: &[Level], row_count: usize) -> bool {
    let is_infrequent = |level: &Level| level.row_count < MIN_FREQUENT_ROW_COUNT;
    let is_phrase =
        |level: &Level| is_infrequent(level) && level.name.split_whitespace().nth(1).is_some();
    let present_count = count_rows(levels, |_| true);
    let singleton_count = count_rows(levels, |level| level.row_count == 1);
    let has_many_values =
        levels.len() > SMALL_CARDINALITY || 2 * count_rows(levels, is_phrase) > present_count;
    // The second test holds where every row is duplicated, or most rows are missing.
    let expects_unseen = singleton_count as f64
        >= MIN_SINGLETON_COUNT.max(MIN_UNSEEN_PROPORTION * row_count as f64)
        || 2 * count_rows(levels, is_infrequent) > present_count;
    if !(has_many_values && expects_unseen) {
        return false;
    }
    let infrequent: Vec<&Level> = levels.iter().filter(|level| is_infrequent(level)).collect();
    let sample = || infrequent.iter().step_by(infrequent.len().div_ceil(TOKEN_SAMPLE_SIZE));
    let mut token_counts = HashMap::<&str, usize>::default();
    for token in sample().flat_map(|level| split_tokens(&level.name)) {
        *token_counts.entry(token).or_default() += 1;
    }
    let code_count = sample()
        .filter(|level| level.value.is_some() || is_code(&level.name, &token_counts))
        .count();
    2 * code_count < sample().count()
}

fn split_tokens(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || "|,;".contains(c)).filter(|token| !token.is_empty())
}

/// Whether `text` is an abbreviation, or is like `ORD-1047` or `Customer 12`:
/// it has a token with a digit that no other value shares, and at most one word. The n-grams of a
/// serial number would encode its row's position.
fn is_code(text: &str, token_counts: &HashMap<&str, usize>) -> bool {
    let is_word = |run: &&str| {
        run.len() >= 3 && !has_digit(run) && !run.bytes().all(|c| c.is_ascii_hexdigit())
    };
    let word_count = text.split(|c: char| !c.is_alphanumeric()).filter(is_word).count();
    // Scripts without spaces have a word in every few characters.
    let non_ascii_letter_count =
        text.chars().filter(|c| !c.is_ascii() && c.is_alphabetic()).count();
    let has_serial = split_tokens(text).any(|token| has_digit(token) && token_counts[token] == 1);
    let is_abbreviation = text.is_ascii() && text.len() <= MAX_ABBREVIATION_LEN;
    is_abbreviation || (has_serial && word_count < 2 && non_ascii_letter_count < 5)
}
