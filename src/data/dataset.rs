//! Labelled rows, and their validation.

use std::sync::Arc;

use super::derived::{Derivation, DerivedColumn, TextModel};
use super::table::{Coding, Field, Kind, Schema, Secondary, SecondaryData};
use super::{Features, InputFormat};
use crate::error::{Result, ensure};
use crate::terms::{WEIGHTS, X_VAL, Y_VAL};

pub(crate) const MAX_ROWS: usize = 100_000_000;
pub(crate) const MAX_COLUMNS: usize = 100_000_000;
pub(crate) const MAX_CLASSES: usize = 1000;

/// Training rows with class indices `0..k`, and optional weights, groups and validation rows.
#[derive(Clone, Copy, Debug)]
pub struct Dataset<'a> {
    pub(crate) x: Features<'a>,
    pub(crate) y: &'a [usize],
    pub(crate) weights: Option<&'a [f64]>,
    pub(crate) groups: Option<&'a [usize]>,
    pub(crate) validation: Option<(Features<'a>, &'a [usize])>,
    /// The schema that encoded `x`, if it was a table.
    pub(crate) schema: Option<&'a Schema>,
    /// Whether `x` is in the schema's one-hot form rather than its coded form.
    pub(crate) is_one_hot: bool,
    /// Whether the validation rows were encoded by a different schema than `x`.
    pub(crate) has_validation_schema_mismatch: bool,
    /// The sign of each column's monotonic constraint, or 0; empty without constraints.
    pub(crate) monotonic_signs: &'a [i8],
    /// The second representations of the table's columns, for `x` and for the validation rows.
    pub(crate) secondaries: &'a [Option<SecondaryData>],
    pub(crate) validation_secondaries: &'a [Option<SecondaryData>],
    /// What derived the columns of `x` after the schema's fields; none before that stage.
    pub(crate) derivation: Option<&'a Arc<Derivation>>,
    /// Set in the fit of a model for queries beyond the training period.
    pub(crate) time_limits: &'a [TimeLimit],
}

/// A time column of which a fit reads only the calendar cycles, and the trend up to `trend_end`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TimeLimit {
    pub column: usize,
    pub coding: Coding,
    /// None for no trend.
    pub trend_end: Option<f64>,
}

/// The plain matrix of `x`, the schema that encoded it, and its second representations.
fn split_schema(x: Features<'_>) -> (Features<'_>, Option<&Schema>, &[Option<SecondaryData>]) {
    match x {
        Features::Coded(table) => (table.matrix().into(), Some(table.schema()), &table.secondaries),
        matrix => (matrix, None, &[]),
    }
}

impl<'a> Dataset<'a> {
    /// `x` is a matrix or a [`CodedTable`](crate::CodedTable), whose schema the model keeps.
    /// With a precomputed kernel, `x` is the square kernel matrix.
    pub fn new(x: impl Into<Features<'a>>, y: &'a [usize]) -> Self {
        let (x, schema, secondaries) = split_schema(x.into());
        Self {
            x,
            secondaries,
            validation_secondaries: &[],
            derivation: None,
            y,
            weights: None,
            groups: None,
            validation: None,
            schema,
            is_one_hot: false,
            has_validation_schema_mismatch: false,
            monotonic_signs: &[],
            time_limits: &[],
        }
    }

    /// Sample weights. Weight 2 is the same as repeating a row, and 0 as dropping it.
    pub fn weights(self, weights: &'a [f64]) -> Self {
        Self { weights: Some(weights), ..self }
    }

    /// Rows of one group stay in one fold.
    pub fn groups(self, groups: &'a [usize]) -> Self {
        Self { groups: Some(groups), ..self }
    }

    /// Rows to tune on, in place of cross-validation. They are a table that the schema of `x` has
    /// read, if `x` is one.
    pub fn validation(self, x: impl Into<Features<'a>>, y: &'a [usize]) -> Self {
        let (x, schema, validation_secondaries) = split_schema(x.into());
        Self {
            validation_secondaries,
            validation: Some((x, y)),
            has_validation_schema_mismatch: schema != self.schema,
            ..self
        }
    }

    /// How to treat each column of `x`. A column with a monotonic constraint is left out, with
    /// those derived from it, so that only the additive model, which asks for it, can depend on it.
    /// A time column with a limit is left out too.
    pub(crate) fn codings(&self) -> Vec<Coding> {
        let mut codings = self.input_codings();
        let constrained = codings.iter_mut().zip(self.monotonic_signs).filter(|pair| *pair.1 != 0);
        constrained.for_each(|(coding, _)| *coding = Coding::LeftOut);
        let is_constrained =
            |&field: &usize| self.monotonic_signs.get(field).is_some_and(|&sign| sign != 0);
        let sources = self.derivation.into_iter().flat_map(|derivation| derivation.list_sources());
        for ((coding, _), fields) in self.describe_derived_columns().zip(sources) {
            codings.push(if fields.iter().any(is_constrained) { Coding::LeftOut } else { coding });
        }
        self.time_limits.iter().for_each(|limit| codings[limit.column] = Coding::LeftOut);
        codings
    }

    /// The coding of each of the user's columns, whatever its constraint.
    pub(crate) fn input_codings(&self) -> Vec<Coding> {
        let schema = self.schema.filter(|_| !self.is_one_hot);
        schema.map_or_else(|| vec![Coding::Number; self.x.columns()], Schema::codings)
    }

    /// The column of `x` that orders the values of the user's column `field`: that column, or the
    /// rank of an ordered categorical. `None` if its values have no order.
    pub(crate) fn find_ordering_column(&self, field: usize) -> Option<usize> {
        let Some(schema) = self.schema else { return Some(field) };
        let Field { kind, secondary, .. } = &schema.fields()[field];
        match (kind, secondary) {
            (Kind::Numbers | Kind::Dates | Kind::Durations, _) => Some(field),
            (_, Some(Secondary::Rank(_))) => {
                let is_rank =
                    |column: &DerivedColumn| *column == DerivedColumn::Secondary { field };
                Some(schema.fields().len() + self.derivation?.columns.iter().position(is_rank)?)
            }
            _ => None,
        }
    }

    fn describe_derived_columns(&self) -> impl Iterator<Item = (Coding, String)> {
        self.derivation
            .zip(self.schema)
            .into_iter()
            .flat_map(|(derivation, schema)| derivation.describe_columns(schema))
    }

    pub(crate) fn get_text_model(&self) -> Option<&'a TextModel> {
        self.derivation?.text.as_ref()
    }

    /// The name of each column of `x`, if they have names.
    pub(crate) fn column_names(&self) -> Option<Vec<String>> {
        let schema = self.schema.filter(|schema| schema.is_named())?;
        Some(match self.is_one_hot {
            true => schema.indicator_names(),
            false => {
                let derived_names = self.describe_derived_columns().map(|(_, name)| name);
                schema
                    .fields()
                    .iter()
                    .map(|field| field.name.clone())
                    .chain(derived_names)
                    .collect()
            }
        })
    }

    /// The input format of a model that is fitted on `x`.
    pub(crate) fn create_input_format(&self, allows_missing: bool) -> InputFormat {
        InputFormat {
            allows_missing,
            derivation: self.derivation.cloned().unwrap_or_default(),
            schema: self.schema.cloned(),
            is_one_hot: self.is_one_hot,
        }
    }

    /// Calls `work` with these rows in one-hot form.
    pub(crate) fn with_one_hot_encoding<R>(
        &self,
        work: impl FnOnce(&Dataset) -> Result<R>,
    ) -> Result<R> {
        let Some(schema) = self.schema.filter(|s| !self.is_one_hot && !s.is_one_hot_identity())
        else {
            return work(self);
        };
        self.validate()?;
        let x = schema.encode_one_hot(self.x);
        let validation = self.validation.map(|(x, y)| (schema.encode_one_hot(x), y));
        work(&Dataset {
            x: x.view(),
            validation: validation.as_ref().map(|(x, y)| (x.view(), *y)),
            is_one_hot: true,
            monotonic_signs: &[],
            ..*self
        })
    }

    pub(crate) fn check_size(row_count: usize, column_count: usize) -> Result<()> {
        ensure!(row_count <= MAX_ROWS, Data, "X has {row_count} rows; the limit is {MAX_ROWS}");
        ensure!(
            column_count <= MAX_COLUMNS,
            Data,
            "X has {column_count} columns; the limit is {MAX_COLUMNS}"
        );
        Ok(())
    }

    /// Rejects infinity, and NaN unless `allows_missing`.
    pub(crate) fn check_values(&self, allows_missing: bool) -> Result<()> {
        const VALUES_PER_TASK: usize = 1 << 19;
        let input = self.create_input_format(allows_missing);
        let validation = self.validation.map(|validation| validation.0);
        [self.x].into_iter().chain(validation).try_for_each(|x| {
            let rows_per_task = (VALUES_PER_TASK / x.columns().max(1)).max(1);
            crate::parallel::try_for_each((0..x.rows()).step_by(rows_per_task), |start| {
                input.check_values(x, start..x.rows().min(start + rows_per_task))
            })
        })
    }

    /// Checks the data, and returns the number of classes.
    pub(super) fn validate(&self) -> Result<usize> {
        let (row_count, column_count) = (self.x.rows(), self.x.columns());
        ensure!(
            row_count > 0 && column_count > 0,
            Data,
            "X has {row_count} rows and {column_count} columns; it needs at least one of each"
        );
        Self::check_size(row_count, column_count)?;
        let lengths = [
            ("y", Some(self.y.len())),
            (WEIGHTS, self.weights.map(<[_]>::len)),
            ("groups", self.groups.map(<[_]>::len)),
        ];
        for (name, len) in lengths {
            let len = len.unwrap_or(row_count);
            ensure!(len == row_count, Data, "{name} has {len} entries for {row_count} rows of X");
        }
        let class_count = self.y.iter().max().map_or(0, |last| last.saturating_add(1));
        ensure!(
            class_count <= MAX_CLASSES,
            Data,
            "y has {class_count} classes; the limit is {MAX_CLASSES}"
        );
        check_weights(WEIGHTS, self.weights.unwrap_or_default())?;
        if let Some((x, y)) = self.validation {
            ensure!(
                !self.has_validation_schema_mismatch,
                Data,
                "X and {X_VAL} were read differently; read {X_VAL} with the schema of X"
            );
            x.check_column_count(X_VAL, column_count)?;
            ensure!(
                x.rows() == y.len() && !y.is_empty(),
                Data,
                "{Y_VAL} has {} entries for {} rows of {X_VAL}",
                y.len(),
                x.rows()
            );
            ensure!(
                y.iter().all(|&label| label < class_count),
                Data,
                "{Y_VAL} has a class that y lacks"
            );
            ensure!(
                y.iter().any(|&label| label != y[0]),
                Data,
                "{Y_VAL} holds 1 class; tuning needs at least 2"
            );
        }
        Ok(class_count)
    }
}

pub(crate) fn check_weights(name: &str, weights: &[f64]) -> Result<()> {
    for (index, weight) in weights.iter().enumerate() {
        ensure!(
            weight.is_finite() && *weight >= 0.0,
            Data,
            "{name} is {weight} at position {index}; weights must be finite and not negative"
        );
    }
    Ok(())
}
