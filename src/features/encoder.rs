//! Numeric encoding of a row: mean imputation with missing-value indicators, and one-hot encoding
//! of categories.

use std::borrow::Cow;

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use crate::data::table::Coding;
use crate::data::{Features, OwnedRows, Sample};

/// An unseen level is encoded as the mean one-hot vector, restricted to the levels of at least this
/// proportion.
pub(crate) const MIN_IMPUTED_LEVEL_PROPORTION: f64 = 0.01;
/// The output is sparse if it has at least this many times as many columns as the input.
const MIN_SPARSE_EXPANSION: usize = 8;

/// The encoding of one column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ColumnEncoding {
    Skipped,
    /// The value, or this mean if it is missing.
    Filled(f64),
    /// As `Filled`, followed by a missing-value indicator.
    Flagged(f64),
    /// One indicator per level. Contains the proportion of each level; the last level is the
    /// missing value.
    Levels(Vec<f64>),
}

impl ColumnEncoding {
    pub fn output_count(&self) -> usize {
        match self {
            Self::Skipped => 0,
            Self::Filled(_) => 1,
            Self::Flagged(_) => 2,
            Self::Levels(proportions) => proportions.len(),
        }
    }

    /// Calls `emit(output_index, value)` for each output that may be non-zero.
    #[inline(always)]
    fn encode(&self, input: f64, mut emit: impl FnMut(usize, f64)) {
        match self {
            Self::Skipped => {}
            Self::Filled(_) | Self::Flagged(_) if !input.is_nan() => emit(0, input),
            Self::Filled(mean) => emit(0, *mean),
            Self::Flagged(mean) => {
                emit(0, *mean);
                emit(1, 1.0);
            }
            Self::Levels(proportions) => {
                let level = if input.is_nan() { proportions.len() - 1 } else { input as usize };
                if input < 0.0 || proportions.get(level).is_none_or(|&proportion| proportion == 0.0)
                {
                    let common = proportions
                        .iter()
                        .enumerate()
                        .filter(|level| *level.1 >= MIN_IMPUTED_LEVEL_PROPORTION);
                    common.for_each(|(level, &proportion)| emit(level, proportion));
                } else {
                    emit(level, 1.0);
                }
            }
        }
    }
}

/// One encoding per column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Encoder(pub Vec<ColumnEncoding>);

impl Encoder {
    /// Encodes every column, with a missing-value indicator if the sample has missing values in it.
    pub fn fit(x: Features, sample: &Sample, codings: &[Coding]) -> Self {
        let total = sample.total_weight();
        let zero_proportions = |coding: &Coding| match coding {
            Coding::Category { levels: level_count } => vec![0.0; level_count + 1],
            _ => Vec::new(),
        };
        let mut proportions: Vec<Vec<f64>> = codings.iter().map(zero_proportions).collect();
        let (mut sums, mut missing_proportions) =
            (vec![0.0; codings.len()], vec![0.0; codings.len()]);
        for (&row, weight) in sample.rows.iter().zip(&sample.weights) {
            let relative_weight = weight / total;
            x.visit_row(row, |j, input| {
                if input.is_nan() {
                    missing_proportions[j] += relative_weight;
                } else {
                    sums[j] += relative_weight * input;
                    if let Some(level) =
                        proportions[j].get_mut(input as usize).filter(|_| input > 0.0)
                    {
                        *level += relative_weight;
                    }
                }
            });
        }
        let build_encoding = |(j, mut proportions): (usize, Vec<f64>)| match codings[j] {
            Coding::LeftOut => ColumnEncoding::Skipped,
            Coding::Category { levels: level_count } => {
                proportions[level_count] = missing_proportions[j];
                // Sparse rows do not store the code 0.
                proportions[0] += (1.0 - proportions.iter().sum::<f64>()).max(0.0);
                ColumnEncoding::Levels(proportions)
            }
            _ if missing_proportions[j] == 0.0 => ColumnEncoding::Filled(sums[j]),
            _ => {
                ColumnEncoding::Flagged(sums[j] / (1.0 - missing_proportions[j]).max(f64::EPSILON))
            }
        };
        Self(proportions.into_iter().enumerate().map(build_encoding).collect())
    }

    /// Selects the numeric columns for which `is_selected` holds, without indicators.
    pub fn select_numeric(&self, is_selected: impl Fn(usize) -> bool) -> Self {
        let encoding = |(j, encoding): (usize, &ColumnEncoding)| match *encoding {
            ColumnEncoding::Filled(mean) | ColumnEncoding::Flagged(mean) if is_selected(j) => {
                ColumnEncoding::Filled(mean)
            }
            _ => ColumnEncoding::Skipped,
        };
        Self(self.0.iter().enumerate().map(encoding).collect())
    }

    /// Whether the encoder is the identity on the training rows.
    pub fn is_identity(&self) -> bool {
        self.0.iter().all(|encoding| matches!(encoding, ColumnEncoding::Filled(_)))
    }

    pub fn output_count(&self) -> usize {
        self.0.iter().map(ColumnEncoding::output_count).sum()
    }

    /// For each output, its source column and whether it is an indicator.
    pub fn outputs(&self) -> impl Iterator<Item = (usize, bool)> {
        self.0.iter().enumerate().flat_map(|(j, encoding)| {
            (0..encoding.output_count())
                .map(move |index| (j, index > 0 || matches!(encoding, ColumnEncoding::Levels(_))))
        })
    }

    /// Writes the outputs of one row of `inputs`.
    #[inline(always)]
    pub fn encode_row(&self, inputs: &[f64], out: &mut [f64]) {
        encode_values(self.0.iter().zip(inputs.iter().copied()), out);
    }

    /// The columns that have outputs, with their encodings.
    pub fn list_used_columns(&self) -> Vec<(usize, &ColumnEncoding)> {
        self.0.iter().enumerate().filter(|(_, encoding)| encoding.output_count() > 0).collect()
    }

    /// Encodes `rows` of `x` into a new matrix.
    pub fn encode(&self, x: Features, rows: &[usize]) -> OwnedRows {
        let column_count = self.output_count();
        let mut inputs = vec![0.0; self.0.len()];
        let is_sparse = matches!(x, Features::Sparse(_));
        if !is_sparse && column_count < MIN_SPARSE_EXPANSION * inputs.len() {
            let mut dense = Array2::zeros((rows.len(), column_count));
            for (&row, out) in rows.iter().zip(dense.rows_mut()) {
                x.copy_row(row, &mut inputs);
                self.encode_row(&inputs, out.into_slice().unwrap_or_default());
            }
            return OwnedRows::Dense(dense);
        }
        let output_offsets: Vec<usize> = (self.0.iter())
            .scan(0, |next, encoding| {
                Some(std::mem::replace(next, *next + encoding.output_count()))
            })
            .collect();
        let has_levels =
            self.0.iter().any(|encoding| matches!(encoding, ColumnEncoding::Levels(_)));
        let (mut starts, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
        for &row in rows {
            let mut encode = |j: usize, input: f64| {
                self.0[j].encode(input, |index, value| {
                    indices.push((output_offsets[j] + index) as u32);
                    values.push(value);
                });
            };
            // An implicit zero has a non-zero output only as the code of a level.
            if has_levels {
                x.copy_row(row, &mut inputs);
                inputs.iter().enumerate().for_each(|(j, &input)| encode(j, input));
            } else {
                x.visit_row(row, encode);
            }
            starts.push(values.len());
        }
        OwnedRows::Sparse { columns: column_count, starts, indices, values }
    }
}

/// Writes the outputs of consecutive encodings, each with its input value.
#[inline(always)]
pub(super) fn encode_values<'e>(
    values: impl Iterator<Item = (&'e ColumnEncoding, f64)>,
    out: &mut [f64],
) {
    out.fill(0.0);
    let mut start = 0;
    for (encoding, input) in values {
        encoding.encode(input, |index, value| out[start + index] = value);
        start += encoding.output_count();
    }
}

/// Calls `work` with the encoded matrix and the indices of `rows` in it.
pub(crate) fn with_encoded<R>(
    encoder: Option<&Encoder>,
    x: Features,
    rows: &[usize],
    work: impl FnOnce(Features, &[usize]) -> R,
) -> R {
    let encoded = encoder.map(|encoder| encoder.encode(x, rows));
    let rows = if encoded.is_some() { (0..rows.len()).collect() } else { Cow::Borrowed(rows) };
    match &encoded {
        Some(encoded) => work(encoded.view(), &rows),
        None => work(x, &rows),
    }
}
