//! The fitted linear model of a table's text columns.
//!
//! An n-gram that occurs `n` times in a text has the value `(1 + ln n) · factor`, where the factor
//! is the square root of its inverse document frequency. Each group of n-grams is scaled to unit
//! length. A column's scores are the product of that vector with the weights.

use std::sync::OnceLock;

use foldhash::HashMap;
use ndarray::{Array1, Array2, s};
use serde::{Deserialize, Serialize};

use super::CodedRows;
use super::ngrams::{NgramCounts, fold_text, visit_ngrams};
use crate::data::table::{DictionaryColumn, SecondaryData};
use crate::error::Result;
use crate::parallel::{self, Job};

/// The approximate cost of scoring one byte of text, in multiply-adds.
const COST_PER_BYTE: f64 = 1000.0;
const TEXTS_PER_TASK: usize = 256;

/// The index and the value of each non-zero feature.
pub(crate) type SparseVector = Vec<(u32, f32)>;

/// The n-grams that are features.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Vocabulary {
    pub hashes: Vec<u32>,
    pub factors: Vec<f32>,
    #[serde(skip)]
    index_by_hash: OnceLock<HashMap<u32, u32>>,
}

impl Vocabulary {
    pub fn new(hashes: Vec<u32>, factors: Vec<f32>) -> Self {
        Self { hashes, factors, index_by_hash: OnceLock::new() }
    }

    pub fn vectorize(&self, counts: &NgramCounts) -> SparseVector {
        let index_by_hash =
            self.index_by_hash.get_or_init(|| self.hashes.iter().copied().zip(0..).collect());
        let mut vector = Vec::with_capacity(counts.0.iter().map(Vec::len).sum());
        for group in &counts.0 {
            let start = vector.len();
            vector.extend(group.iter().filter_map(|&(hash, count)| {
                let index = *index_by_hash.get(&hash)?;
                let frequency = if count == 1 { 1.0 } else { 1.0 + libm::logf(count as f32) };
                Some((index, frequency * self.factors[index as usize]))
            }));
            let norm = vector[start..].iter().map(|(_, value)| value * value).sum::<f32>().sqrt();
            vector[start..].iter_mut().for_each(|(_, value)| *value /= norm);
        }
        vector
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TextModel {
    /// The indices of the text fields. A field's position here seeds its hashes.
    pub fields: Vec<usize>,
    pub vocabulary: Vocabulary,
    /// Features × outputs, in centred logits. Two classes have one output, that of the second.
    pub weights: Array2<f32>,
    /// The sampling variance of an output, averaged over the training rows.
    pub variance: f64,
}

impl<'a> CodedRows<'a> {
    pub fn get_texts(&self, field: usize) -> Result<&'a DictionaryColumn> {
        match self.get_secondary(field)? {
            SecondaryData::Texts(texts) => Ok(texts),
            SecondaryData::Values(_) => unreachable!("the derivation is valid for the schema"),
        }
    }
}

impl TextModel {
    pub fn output_count(&self) -> usize {
        self.weights.ncols()
    }

    pub fn column_count(&self) -> usize {
        self.fields.len() * self.output_count()
    }

    /// The field and the output of each score column.
    pub fn list_columns(&self) -> impl Iterator<Item = (usize, usize)> {
        self.fields
            .iter()
            .flat_map(|&field| (0..self.output_count()).map(move |output| (field, output)))
    }

    pub fn score_vector(&self, vector: &[(u32, f32)]) -> Array1<f64> {
        let (weights, count) =
            (self.weights.as_slice().expect("it is row-major"), self.output_count());
        let mut scores = vec![0.0; count];
        for &(index, value) in vector {
            let pairs = scores.iter_mut().zip(&weights[index as usize * count..]);
            pairs.for_each(|(score, &weight)| *score += f64::from(value) * f64::from(weight));
        }
        scores.into()
    }

    /// Rows × score columns, with NaN where a text is missing.
    pub fn predict_scores(&self, rows: CodedRows) -> Result<Array2<f64>> {
        let output_count = self.output_count();
        let mut scores = Array2::from_elem((rows.x.rows(), self.column_count()), f64::NAN);
        for (seed, &field) in self.fields.iter().enumerate() {
            let DictionaryColumn { values, codes } = rows.get_texts(field)?;
            let byte_count: usize =
                values.iter().filter_map(|cell| cell.as_text()).map(str::len).sum();
            let score_text =
                |text| self.score_vector(&self.vocabulary.vectorize(&NgramCounts::new(text, seed)));
            let chunks: Vec<Vec<_>> = Job::run(COST_PER_BYTE * byte_count as f64, |job| {
                parallel::map(values.chunks(TEXTS_PER_TASK), |cells| {
                    job.check_cancelled()?;
                    Ok(cells.iter().map(|cell| cell.as_text().map(score_text)).collect())
                })
            })?;
            let mut block =
                scores.slice_mut(s![.., seed * output_count..(seed + 1) * output_count]);
            for (mut output, &code) in block.rows_mut().into_iter().zip(codes) {
                let code = code as usize;
                if let Some(scores) = &chunks[code / TEXTS_PER_TASK][code % TEXTS_PER_TASK] {
                    output.assign(scores);
                }
            }
        }
        Ok(scores)
    }

    /// Splits the scores of `text`, in the column `fields[seed]`, over its distinct tokens, in
    /// order of appearance. A pair of tokens counts half for each.
    pub fn attribute_to_tokens(&self, text: &str, seed: usize) -> Vec<(String, Array1<f64>)> {
        let counts = NgramCounts::new(text, seed);
        let get_hash = |index: u32| self.vocabulary.hashes[index as usize];
        let mut entry_by_hash = HashMap::<u32, (u32, f32)>::default();
        for (index, value) in self.vocabulary.vectorize(&counts) {
            entry_by_hash.entry(get_hash(index)).or_insert((index, 0.0)).1 += value;
        }
        let mut count_by_hash = HashMap::<u32, u32>::default();
        for &(hash, count) in counts.0.iter().flatten() {
            *count_by_hash.entry(hash).or_default() += count;
        }
        let (folded, mut position_by_token) = (fold_text(text), HashMap::default());
        let mut vectors: Vec<(&str, SparseVector)> = Vec::new();
        visit_ngrams(&folded, seed, |_, hash, tokens| {
            let Some(&(index, value)) = entry_by_hash.get(&hash) else { return };
            for token in tokens {
                let position = *position_by_token.entry(token).or_insert_with(|| {
                    vectors.push((token, Vec::new()));
                    vectors.len() - 1
                });
                vectors[position].1.push((index, value / (2 * count_by_hash[&hash]) as f32));
            }
        });
        vectors
            .iter()
            .map(|(token, vector)| (token.to_string(), self.score_vector(vector)))
            .collect()
    }
}
