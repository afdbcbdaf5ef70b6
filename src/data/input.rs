//! The conversion of prediction input into the matrix that a model was fitted on.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array, Axis, RemoveAxis, Slice};

use super::Features;
use super::derived::{CodedRows, Derivation};
use super::table::{CodedTable, Schema, Table};
use crate::error::{Error, Result, ensure};

/// The form of the rows that a model was fitted on.
#[derive(Clone, Debug, Default)]
pub(crate) struct InputFormat {
    pub allows_missing: bool,
    /// None after a fit on a plain matrix.
    pub schema: Option<Schema>,
    /// Whether the model's rows are in one-hot form rather than coded form.
    pub is_one_hot: bool,
    /// The columns that follow the fields. Only a PVM has any.
    pub derivation: Arc<Derivation>,
}

impl InputFormat {
    pub fn schema(&self) -> Option<&Schema> {
        self.schema.as_ref()
    }

    pub fn encode_table(&self, table: &Table) -> Result<CodedTable> {
        let message =
            "the model was fitted on a plain matrix, whose columns have no names; pass one";
        self.schema().ok_or_else(|| Error::Data(message.into()))?.read(table)
    }

    /// Calls `work` with `x` in the form that the model was fitted on, which has `column_count` columns.
    ///
    /// A plain matrix is always in one-hot form. The two forms may have equal column counts, so
    /// only the type distinguishes them.
    pub fn with_model_input<R>(
        &self,
        x: Features,
        column_count: usize,
        work: impl FnOnce(Features) -> Result<R>,
    ) -> Result<R> {
        let (x, secondaries, is_coded) = match x {
            Features::Coded(table) => {
                self.check_schema(table)?;
                (table.matrix().into(), &table.secondaries[..], true)
            }
            matrix => (matrix, &[][..], false),
        };
        let Some(schema) = self.schema() else {
            return x.check_column_count("X", column_count).and_then(|()| work(x));
        };
        if !is_coded {
            x.check_column_count("X", schema.one_hot_column_count())?;
        }
        let needs_conversion = is_coded == self.is_one_hot && !schema.is_one_hot_identity();
        if needs_conversion && is_coded {
            return work(schema.encode_one_hot(x).view());
        }
        let decoded = needs_conversion.then(|| schema.decode_one_hot(x)).transpose()?;
        let x = decoded.as_ref().map_or(x, Into::into);
        match self.derivation.is_empty() {
            true => work(x),
            false => {
                work((&self.derivation.transform(CodedRows { schema, x, secondaries })?).into())
            }
        }
    }

    pub fn check_schema(&self, table: &CodedTable) -> Result<()> {
        let is_same =
            self.schema().map_or(table.schema.is_one_hot_identity(), |s| *s == table.schema);
        ensure!(is_same, Data, "X was read by another schema; read it with the model's own");
        Ok(())
    }

    /// Sums `values` over the model's columns along `axis`, to leave one entry for each field. A
    /// column with two sources counts half for each.
    pub fn sum_by_field<D: RemoveAxis>(&self, values: Array<f64, D>, axis: Axis) -> Array<f64, D> {
        let sources = self.derivation.list_sources();
        if sources.is_empty() {
            return values;
        }
        let field_count = values.len_of(axis) - sources.len();
        let mut totals = values.slice_axis(axis, Slice::from(..field_count)).to_owned();
        for (derived, fields) in values.axis_iter(axis).skip(field_count).zip(sources) {
            fields
                .iter()
                .for_each(|&field| totals.index_axis_mut(axis, field).scaled_add(0.5, &derived));
        }
        totals
    }

    /// Rejects infinity in `rows` of the model's input, and NaN unless it allows missing values.
    pub fn check_values(&self, x: Features, rows: Range<usize>) -> Result<()> {
        let Some((row, column, value)) = x.find_non_finite(rows, self.allows_missing) else {
            return Ok(());
        };
        let Some(schema) = self.schema() else {
            return Err(Features::create_non_finite_error(row, column, value));
        };
        let field = if self.is_one_hot {
            schema.list_one_hot_sources()[column].0
        } else {
            let derived_index = column.checked_sub(schema.fields().len());
            derived_index.map_or(column, |index| self.derivation.list_sources()[index][0])
        };
        let (problem, remedy) = match value.is_nan() {
            true => ("has a missing value (NaN or null)", "impute"),
            false => ("holds infinity", "replace"),
        };
        let name = &schema.fields()[field].name;
        Err(Error::Data(format!(
            "column '{name}' {problem} in row {row}; {remedy} it or drop the row"
        )))
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, array};

    use super::*;
    use crate::data::Csr;

    /// The rows that a model would see, with none for NaN.
    fn convert_rows(input: &InputFormat, x: Features) -> Result<Array2<Option<f64>>> {
        input.with_model_input(x, 3, |x| {
            let mut rows = Array2::from_elem((x.rows(), x.columns()), Some(0.0));
            for row in 0..x.rows() {
                x.visit_row(row, |j, value| rows[[row, j]] = (!value.is_nan()).then_some(value));
            }
            Ok(rows)
        })
    }

    #[test]
    fn each_form_converts_to_the_other_when_their_column_counts_are_equal() -> Result<()> {
        let table = |plans: [Option<&str>; 3]| {
            Table::new().with("empty", [f64::NAN; 3]).with("plan", plans).with("age", [1, 2, 3])
        };
        let schema = Schema::infer(&table([Some("a"), Some("b"), None]), None)?;
        let coded = schema.read(&table([Some("b"), Some("new"), None]))?;
        let indicators = array![[0.0, 1.0, 1.0], [0.0, 0.0, 2.0], [f64::NAN, 0.0, 3.0]];
        let sparse = Csr::new(3, &[0, 2, 3, 5], &[1, 2, 2, 0, 2], &[1.0, 1.0, 2.0, f64::NAN, 3.0])?;
        for is_one_hot in [false, true] {
            let input =
                InputFormat { schema: Some(schema.clone()), is_one_hot, ..Default::default() };
            let expected = if is_one_hot { indicators.view() } else { coded.matrix() };
            for x in [(&coded).into(), (&indicators).into(), sparse.into()] {
                assert_eq!(convert_rows(&input, x)?, expected.mapv(|v| (!v.is_nan()).then_some(v)));
            }
            assert!(convert_rows(&input, (&array![[1.0, 2.0]]).into()).is_err());
        }
        Ok(())
    }
}
