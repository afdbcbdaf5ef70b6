//! The first stage of a PVM's fit on a table: choosing and fitting the derived columns.

mod codes;
mod dates;
mod text;
mod text_svm;

use std::sync::Arc;

use foldhash::HashMap;
use ndarray::Array2;

use crate::data::derived::{CodedRows, Derivation, DerivedColumn};
use crate::data::table::{Kind, Secondary, SecondaryData, UNSEEN};
use crate::data::{ClassWeight, Dataset, Features, Sample};
use crate::error::Result;
use crate::parallel::Job;

/// Rare levels share an effect of their own if they make up this proportion of the rows.
const MIN_RARE_PROPORTION: f64 = 0.05;

/// A derivation, with the model's input for the training and validation rows unless it is empty.
pub(crate) struct DerivedData {
    pub derivation: Arc<Derivation>,
    pub x: Option<Array2<f64>>,
    pub validation_x: Option<Array2<f64>>,
}

/// The training rows of positive weight.
struct TrainingRows<'a> {
    coded: CodedRows<'a>,
    sample: Sample,
    groups: Option<&'a [usize]>,
}

/// Calls `work` with `data` and its derived columns, unless it has them already or is no table.
pub(crate) fn with_derived_columns<R>(
    data: &Dataset,
    job: &Job,
    work: impl FnOnce(&Dataset) -> Result<R>,
) -> Result<R> {
    let Some(DerivedData { derivation, x, validation_x }) = derive_columns(data, job)? else {
        return work(data);
    };
    let mut derived = Dataset { derivation: Some(&derivation), ..*data };
    derived.x = x.as_ref().map_or(data.x, Into::into);
    if let (Some((x, _)), Some(validation_x)) = (&mut derived.validation, &validation_x) {
        *x = validation_x.into();
    }
    work(&derived)
}

pub(crate) fn derive_columns(data: &Dataset, job: &Job) -> Result<Option<DerivedData>> {
    let is_dense = !matches!(data.x, Features::Sparse(_));
    let Some(schema) = data.schema.filter(|_| data.derivation.is_none() && is_dense) else {
        return Ok(None);
    };
    let coded = CodedRows { schema, x: data.x, secondaries: data.secondaries };
    let rows =
        TrainingRows { coded, sample: Sample::new(data, &ClassWeight::None)?, groups: data.groups };
    let (local_times, date_columns) = dates::plan_date_columns(&rows);
    let columns =
        [list_schema_columns(&rows), codes::find_code_columns(&rows), date_columns].concat();
    let (text, text_scores) = text::fit_text_model(&rows, job)?.unzip();
    let derivation = Arc::new(Derivation { local_times, columns, text });
    if derivation.is_empty() {
        return Ok(Some(DerivedData { derivation, x: None, validation_x: None }));
    }
    let x = derivation.assemble(coded, text_scores.as_ref())?;
    let transform = |(x, _)| {
        derivation.transform(CodedRows { schema, x, secondaries: data.validation_secondaries })
    };
    let validation_x = data.validation.map(transform).transpose()?;
    Ok(Some(DerivedData { derivation, x: Some(x), validation_x }))
}

/// The columns that follow from the schema: second representations, and flags of rare levels.
fn list_schema_columns(rows: &TrainingRows) -> Vec<DerivedColumn> {
    let mut columns = Vec::new();
    for (index, field) in rows.coded.schema.fields().iter().enumerate() {
        if field.secondary.as_ref().is_some_and(|secondary| *secondary != Secondary::Text) {
            columns.push(DerivedColumn::Secondary { field: index });
        }
        let count_rare = || rows.get_values(index).filter(|&value| value == UNSEEN).count();
        if matches!(field.kind, Kind::Categories(_))
            && count_rare() as f64 >= MIN_RARE_PROPORTION * rows.sample.len() as f64
        {
            columns.push(DerivedColumn::IsRare { field: index });
        }
    }
    columns
}

/// A step of a hash that is the same on every platform, with the multiplier of SplitMix64.
fn mix_hash(state: u64, value: u64) -> u64 {
    let product = (state ^ value).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    product ^ (product >> 29)
}

impl TrainingRows<'_> {
    fn get_values(&self, field: usize) -> impl Iterator<Item = f64> {
        self.sample.rows.iter().map(move |&row| self.coded.x.get_value(row, field))
    }

    /// A hash of each row's values, so that results do not depend on the order of the rows.
    fn hash_rows(&self) -> Vec<u64> {
        let hash_text = |text: &str| text.bytes().map(u64::from).fold(1, mix_hash);
        let hash_value =
            |state, value: f64| mix_hash(state, if value.is_nan() { 1 } else { value.to_bits() });
        let mut hashes = vec![1; self.sample.len()];
        for (hash, &row) in hashes.iter_mut().zip(&self.sample.rows) {
            self.coded.x.visit_row(row, |_, value| *hash = hash_value(*hash, value));
            for secondary in self.coded.secondaries.iter().flatten() {
                *hash = match secondary {
                    SecondaryData::Values(values) => hash_value(*hash, values[row]),
                    SecondaryData::Texts(texts) => mix_hash(
                        *hash,
                        texts.values[texts.codes[row] as usize].as_text().map_or(0, hash_text),
                    ),
                };
            }
        }
        hashes
    }

    /// A key for each row, which the rows of one group share, or else exact duplicates.
    fn compute_group_keys(&self, row_hashes: &[u64]) -> Vec<u64> {
        let Some(groups) = self.groups else { return row_hashes.to_vec() };
        let row_groups = || self.sample.rows.iter().map(|&row| groups[row]);
        let mut key_by_group = HashMap::<usize, u64>::default();
        for (group, &hash) in row_groups().zip(row_hashes) {
            let key = key_by_group.entry(group).or_default();
            *key = key.wrapping_add(hash);
        }
        row_groups().map(|group| key_by_group[&group]).collect()
    }
}
