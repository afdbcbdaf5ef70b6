//! The cross-fitted model of all text columns.
//!
//! One linear SVM for each of five folds reads the n-grams of every text column. A training row's
//! scores come from the SVM that did not see it, so later stages can treat them as ordinary
//! columns. New rows are scored by the mean of the five weight vectors.

use foldhash::HashMap;
use ndarray::{Array2, s};

use super::text_svm::{Example, TextSvm};
use super::{TrainingRows, mix_hash};
use crate::data::derived::{NgramCounts, SparseVector, TextModel, Vocabulary};
use crate::data::table::{DictionaryColumn, Secondary};
use crate::error::Result;
use crate::parallel::{self, Job};
use crate::simd::F32X8_LANES;

const FOLD_COUNT: usize = 5;
/// The folds on which C is searched.
const SEARCH_FOLD_COUNT: usize = 2;
/// C starts here, and moves by `COST_FACTOR` while the held-out loss falls.
const INITIAL_COST: f32 = 0.06;
const COST_FACTOR: f32 = 3.0;
const MAX_COST_STEP_COUNT: usize = 4;
/// An n-gram of one row cannot generalise, and its hash would reveal that row's text.
const MIN_DOCUMENT_FREQUENCY: u32 = 2;
/// The most frequent n-grams are kept, up to this many weights and
const MAX_WEIGHT_COUNT: usize = 1 << 23;
/// this many features.
const MAX_FEATURE_COUNT: usize = 1 << 19;
/// The bounds of the factor from scores to logits.
const TEMPERATURE_RANGE: [f64; 2] = [0.1, 30.0];
const NEWTON_STEP_COUNT: usize = 8;
const VARIANCE_SAMPLE_SIZE: usize = 256;
const TEXTS_PER_TASK: usize = 256;

/// A training row.
struct FoldedExample<'v> {
    example: Example<'v>,
    row: usize,
    fold: usize,
}

/// The SVMs of the folds, on all examples.
struct CrossFit<'e, 'v> {
    examples: &'e [FoldedExample<'v>],
    job: &'e Job,
}

/// The model and the scores of all rows, or none if the table has no text.
pub(super) fn fit_text_model(
    rows: &TrainingRows,
    job: &Job,
) -> Result<Option<(TextModel, Array2<f64>)>> {
    let all_fields = rows.coded.schema.fields();
    let is_text = |&field: &usize| all_fields[field].secondary == Some(Secondary::Text);
    let fields: Vec<usize> = (0..all_fields.len()).filter(is_text).collect();
    if fields.is_empty() {
        return Ok(None);
    }
    job.begin_stage("fitting the text model", 0);
    let columns =
        fields.iter().map(|&field| rows.coded.get_texts(field)).collect::<Result<Vec<_>>>()?;
    let class_count = rows.sample.class_count();
    let (vocabulary, vectors) = vectorize_columns(&columns, &rows.sample.rows, class_count, job)?;
    let feature_count = vocabulary.hashes.len();
    let svm_len = (feature_count + 1) * class_count.next_multiple_of(F32X8_LANES)
        + rows.sample.len() * class_count;
    job.require_memory(FOLD_COUNT * svm_len * size_of::<f32>(), "the text model")?;

    let constant = [(feature_count as u32, 1.0)];
    let list_vectors = |row: usize| {
        let column_vectors = vectors
            .iter()
            .zip(&columns)
            .map(|(vectors, texts)| &vectors[texts.codes[row] as usize][..]);
        column_vectors.chain([&constant[..]]).collect::<Vec<_>>()
    };
    let examples = assign_folds(rows, list_vectors);
    let cross_fit = CrossFit { examples: &examples, job };
    let svms = cross_fit.fit_svms(feature_count + 1, class_count)?;
    let (temperature, _) = cross_fit.fit_temperature(&svms);

    // The duals keep the scores centred, so two classes need only the second one's.
    let first_output = usize::from(class_count == 2);
    let output_count = class_count - first_output;
    let mut weights = Array2::<f32>::zeros((feature_count, output_count));
    for (feature, mut totals) in weights.rows_mut().into_iter().enumerate() {
        for svm in &svms {
            let pairs = totals.iter_mut().zip(&svm.get_weights(feature)[first_output..]);
            pairs.for_each(|(total, weight)| {
                *total += weight * temperature as f32 / FOLD_COUNT as f32
            });
        }
    }
    let variance = temperature.powi(2) * cross_fit.estimate_variance(&svms);
    let model = TextModel { fields, vocabulary, weights, variance };

    let mut fold_by_row = vec![None; rows.coded.x.rows()];
    examples.iter().for_each(|example| fold_by_row[example.row] = Some(example.fold));
    let mut scores = Array2::from_elem((fold_by_row.len(), model.column_count()), f64::NAN);
    for (row, fold) in fold_by_row.into_iter().enumerate() {
        for (index, (texts, vector)) in columns.iter().zip(list_vectors(row)).enumerate() {
            if texts.values[texts.codes[row] as usize].as_text().is_some() {
                let values = match fold {
                    Some(fold) => {
                        let scores = svms[fold].compute_scores(&[vector]);
                        scores[first_output..]
                            .iter()
                            .map(|&score| temperature * f64::from(score))
                            .collect()
                    }
                    None => model.score_vector(vector),
                };
                scores
                    .slice_mut(s![row, index * output_count..(index + 1) * output_count])
                    .assign(&values);
            }
        }
    }
    Ok(Some((model, scores)))
}

/// The vocabulary of `training_rows`, and the vector of each distinct value of each column.
fn vectorize_columns(
    columns: &[&DictionaryColumn],
    training_rows: &[usize],
    class_count: usize,
    job: &Job,
) -> Result<(Vocabulary, Vec<Vec<SparseVector>>)> {
    let (mut frequencies, mut column_counts) = (HashMap::<u32, u32>::default(), Vec::new());
    for (seed, texts) in columns.iter().enumerate() {
        let chunks: Result<Vec<Vec<NgramCounts>>> =
            parallel::map(texts.values.chunks(TEXTS_PER_TASK), |cells| {
                job.check_cancelled()?;
                Ok(cells
                    .iter()
                    .map(|cell| NgramCounts::new(cell.as_text().unwrap_or_default(), seed))
                    .collect())
            });
        let (chunks, mut row_counts) = (chunks?, vec![0; texts.values.len()]);
        training_rows.iter().for_each(|&row| row_counts[texts.codes[row] as usize] += 1);
        for (counts, row_count) in chunks.iter().flatten().zip(row_counts) {
            counts
                .0
                .iter()
                .flatten()
                .for_each(|&(hash, _)| *frequencies.entry(hash).or_default() += row_count);
        }
        column_counts.push(chunks);
    }
    let mut ngrams: Vec<(u32, u32)> = frequencies
        .into_iter()
        .filter(|&(_, frequency)| frequency >= MIN_DOCUMENT_FREQUENCY)
        .collect();
    ngrams.sort_unstable_by_key(|&(hash, frequency)| (std::cmp::Reverse(frequency), hash));
    ngrams.truncate(MAX_FEATURE_COUNT.min(MAX_WEIGHT_COUNT / class_count));
    let compute_factor = |frequency: u32| {
        (1.0 + libm::log((1 + training_rows.len()) as f64 / f64::from(1 + frequency)))
            .max(1.0)
            .sqrt() as f32
    };
    let (hashes, factors) =
        ngrams.into_iter().map(|(hash, frequency)| (hash, compute_factor(frequency))).unzip();
    let vocabulary = Vocabulary::new(hashes, factors);
    let vectorize_column = |chunks: Vec<Vec<NgramCounts>>| {
        let vectorize = |chunk: Vec<NgramCounts>| {
            chunk.iter().map(|counts| vocabulary.vectorize(counts)).collect()
        };
        let chunks: Vec<Vec<SparseVector>> = parallel::map(chunks, vectorize);
        chunks.into_iter().flatten().collect()
    };
    let vectors = column_counts.into_iter().map(vectorize_column).collect();
    Ok((vocabulary, vectors))
}

/// The examples in an order that depends only on their contents. The folds are stratified, and
/// keep each group, or else each set of exact duplicates, together.
fn assign_folds<'v>(
    rows: &TrainingRows,
    list_vectors: impl Fn(usize) -> Vec<&'v [(u32, f32)]>,
) -> Vec<FoldedExample<'v>> {
    let (sample, hashes) = (&rows.sample, rows.hash_rows());
    let mut keys = rows.compute_group_keys(&hashes);
    if keys.iter().collect::<foldhash::HashSet<_>>().len() < FOLD_COUNT {
        keys.clone_from(&hashes);
    }
    let mut order = Vec::from_iter(0..sample.len());
    order.sort_by_key(|&index| {
        (
            sample.labels[index],
            mix_hash(keys[index], 0),
            hashes[index],
            sample.weights[index].to_bits(),
        )
    });
    let mean_weight =
        order.iter().map(|&index| sample.weights[index]).sum::<f64>() / sample.len() as f64;
    let mut fold_by_key = HashMap::default();
    let create_example = |index: usize| {
        let (row, next_fold) = (sample.rows[index], fold_by_key.len() % FOLD_COUNT);
        let (label, weight) =
            (sample.labels[index] as usize, (sample.weights[index] / mean_weight) as f32);
        let example = Example::new(list_vectors(row), label, weight);
        FoldedExample { example, row, fold: *fold_by_key.entry(keys[index]).or_insert(next_fold) }
    };
    order.into_iter().map(create_example).collect()
}

impl CrossFit<'_, '_> {
    /// Searches C on the first folds, and solves all folds at the best value.
    fn fit_svms(&self, feature_count: usize, class_count: usize) -> Result<Vec<TextSvm>> {
        let create_svm = |fold| {
            let example_count = self.examples.iter().filter(|example| example.fold != fold).count();
            TextSvm::new(feature_count, class_count, example_count)
        };
        let mut svms: Vec<TextSvm> = (0..FOLD_COUNT).map(create_svm).collect();
        let mut evaluate = |cost| {
            let svms = &mut svms[..SEARCH_FOLD_COUNT];
            self.solve(svms, cost).map(|()| self.fit_temperature(svms).1)
        };
        let (mut best_cost, mut best_loss) = (INITIAL_COST, evaluate(INITIAL_COST)?);
        for factor in [COST_FACTOR, 1.0 / COST_FACTOR] {
            for _ in 0..MAX_COST_STEP_COUNT {
                match evaluate(best_cost * factor)? {
                    loss if loss < best_loss => (best_cost, best_loss) = (best_cost * factor, loss),
                    _ => break,
                }
            }
            if best_cost != INITIAL_COST {
                break;
            }
        }
        self.solve(&mut svms, best_cost)?;
        Ok(svms)
    }

    fn solve(&self, svms: &mut [TextSvm], cost: f32) -> Result<()> {
        parallel::try_for_each(svms.iter_mut().enumerate(), |(fold, svm)| {
            let training = self.examples.iter().filter(|example| example.fold != fold);
            svm.solve(&training.map(|example| &example.example).collect::<Vec<_>>(), cost, self.job)
        })
    }

    /// The factor on the held-out scores of `svms` that minimises their log loss, and that loss.
    fn fit_temperature(&self, svms: &[TextSvm]) -> (f64, f64) {
        let held_out: Vec<(&Example, Vec<f32>)> = (self.examples.iter())
            .filter_map(|e| {
                Some((&e.example, svms.get(e.fold)?.compute_scores(&e.example.vectors)))
            })
            .collect();
        let compute_derivatives = |temperature: f64| {
            let (mut loss, mut gradient, mut curvature) = (0.0, 0.0, f64::MIN_POSITIVE);
            for (example, scores) in &held_out {
                let max = scores.iter().copied().fold(f32::MIN, f32::max);
                let mut moments = [0.0; 3];
                for score in scores.iter().map(|score| f64::from(score - max)) {
                    let odds = (temperature * score).exp();
                    moments = [
                        moments[0] + odds,
                        moments[1] + odds * score,
                        moments[2] + odds * score * score,
                    ];
                }
                let (weight, label_score) =
                    (f64::from(example.weight), f64::from(scores[example.label] - max));
                let mean = moments[1] / moments[0];
                loss += weight * (moments[0].ln() - temperature * label_score);
                gradient += weight * (mean - label_score);
                curvature += weight * (moments[2] / moments[0] - mean * mean).max(0.0);
            }
            (loss, gradient / curvature)
        };
        let mut temperature = 3.0;
        for _ in 0..NEWTON_STEP_COUNT {
            let next = (temperature - compute_derivatives(temperature).1)
                .clamp(temperature / 2.0, temperature * 2.0);
            let previous = std::mem::replace(
                &mut temperature,
                next.clamp(TEMPERATURE_RANGE[0], TEMPERATURE_RANGE[1]),
            );
            if (temperature / previous - 1.0).abs() < 0.01 {
                break;
            }
        }
        (temperature, compute_derivatives(temperature).0)
    }

    /// The jackknife variance of a score, from the SVMs that trained on a row.
    fn estimate_variance(&self, svms: &[TextSvm]) -> f64 {
        let (mut total, mut count) = (0.0, 0.0);
        for FoldedExample { example, fold, .. } in
            self.examples.iter().step_by(self.examples.len().div_ceil(VARIANCE_SAMPLE_SIZE))
        {
            let [first, second] = [1, 2]
                .map(|step| svms[(fold + step) % FOLD_COUNT].compute_scores(&example.vectors));
            total +=
                first.iter().zip(&second).map(|(a, b)| f64::from(a - b).powi(2) / 2.0).sum::<f64>();
            count += first.len() as f64;
        }
        (FOLD_COUNT - 1) as f64 * total / count
    }
}
