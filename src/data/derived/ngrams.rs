//! The hashed n-grams of a text: single tokens, pairs of tokens, and 2 to 4 characters of a word.
//!
//! A token is a word, a punctuation mark, a symbol or an ideograph, in lower case and NFKC. Model
//! files store the hashes, so neither the tokens nor the hash function may change.

use unicode_normalization::char::is_combining_mark;

use crate::data::table::normalize_text;

const CHARACTER_NGRAM_LENS: std::ops::RangeInclusive<usize> = 2..=4;
/// Chinese and Japanese have no spaces, so each of their characters is a token.
const UNSPACED_SCRIPTS: std::ops::Range<char> = '\u{2e80}'..'\u{a000}';
/// The offset basis and the prime of 64-bit FNV-1a.
const FNV_BASIS: u64 = 0xcbf2_9ce4_8422_2325;
const FNV_PRIME: u64 = 0x0100_0000_01b3;

/// The two groups of n-grams, each of which is normalised to unit length.
#[derive(Clone, Copy)]
pub(super) enum NgramGroup {
    Tokens,
    Characters,
}

fn extend_hash(state: u64, c: char) -> u64 {
    (state ^ u64::from(c)).wrapping_mul(FNV_PRIME)
}

/// FNV's high bits depend little on the last character, so they are mixed before truncation.
fn finish_hash(state: u64) -> u32 {
    (state.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
}

fn is_word_character(c: char) -> bool {
    c.is_ascii_alphanumeric()
        || c == '_'
        || (!c.is_ascii()
            && (c.is_alphanumeric() || is_combining_mark(c))
            && !UNSPACED_SCRIPTS.contains(&c))
}

pub(super) fn fold_text(text: &str) -> String {
    normalize_text(text).to_lowercase()
}

fn split_tokens(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        text = text.trim_start();
        let first = text.chars().next()?;
        let len = match is_word_character(first) {
            true => text.find(|c| !is_word_character(c)).unwrap_or(text.len()),
            false => first.len_utf8(),
        };
        let token;
        (token, text) = text.split_at(len);
        Some(token)
    })
}

/// Calls `visit` with each n-gram's group, its hash, and its first and last token. `folded` comes
/// from [`fold_text`], and `seed` separates the n-grams of different columns.
pub(super) fn visit_ngrams<'t>(
    folded: &'t str,
    seed: usize,
    mut visit: impl FnMut(NgramGroup, u32, [&'t str; 2]),
) {
    let [token_basis, character_basis] =
        [0, 1].map(|group| (FNV_BASIS ^ (2 * seed as u64 + group)).wrapping_mul(FNV_PRIME));
    let (mut previous, mut padded) = (None, Vec::new());
    for token in split_tokens(folded) {
        let state = token.chars().fold(token_basis, extend_hash);
        visit(NgramGroup::Tokens, finish_hash(state), [token; 2]);
        if let Some((previous_token, previous_state)) = previous.replace((token, state)) {
            let pair_state = token.chars().fold(extend_hash(previous_state, ' '), extend_hash);
            visit(NgramGroup::Tokens, finish_hash(pair_state), [previous_token, token]);
        }
        if !token.starts_with(is_word_character) {
            continue;
        }
        padded.clear();
        padded.extend([' '].into_iter().chain(token.chars()).chain([' ']));
        for start in 0..padded.len() {
            let mut state = character_basis;
            for (len, &c) in (1..=*CHARACTER_NGRAM_LENS.end()).zip(&padded[start..]) {
                state = extend_hash(state, c);
                if CHARACTER_NGRAM_LENS.contains(&len) {
                    visit(NgramGroup::Characters, finish_hash(state), [token; 2]);
                }
            }
        }
    }
}

/// For each [`NgramGroup`], the distinct hashes of a text in ascending order, with their counts.
#[derive(Default)]
pub(crate) struct NgramCounts(pub [Vec<(u32, u32)>; 2]);

impl NgramCounts {
    pub fn new(text: &str, seed: usize) -> Self {
        let mut groups = [Vec::with_capacity(text.len()), Vec::with_capacity(3 * text.len())];
        visit_ngrams(&fold_text(text), seed, |group, hash, _| groups[group as usize].push(hash));
        Self(groups.map(|mut hashes| {
            hashes.sort_unstable();
            hashes.chunk_by(|a, b| a == b).map(|run| (run[0], run.len() as u32)).collect()
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_are_words_marks_and_ideographs() {
        let folded = fold_text(" Don't  ＰＡＹ|tag_1 好的 हिन्दी ");
        let expected = ["don", "'", "t", "pay", "|", "tag_1", "好", "的", "हिन्दी"];
        assert_eq!(split_tokens(&folded).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn repeated_ngrams_are_counted() {
        let count =
            |group: &Vec<(u32, u32)>| (group.len(), group.iter().map(|entry| entry.1).sum());
        // "ab" twice and "ab ab"; " a", "ab", "b ", " ab", "ab " and " ab " twice each.
        assert_eq!(NgramCounts::new("ab AB", 0).0.each_ref().map(count), [(2, 3), (6, 12)]);
    }
}
