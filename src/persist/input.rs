//! A model's input format, and the migration of format 1's `encoding` annotation to a schema.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::container::{ANY_LENGTH, Reader, Writer, check_consistent, invalid_file};
use crate::data::derived::{Derivation, TextModel, Vocabulary};
use crate::data::table::{Field, Kind, Reason, Schema};
use crate::data::{InputFormat, MAX_CLASSES};
use crate::error::Result;

/// One column in the annotation `encoding`, which describes the one-hot form.
#[derive(Deserialize)]
struct Format1Column {
    name: String,
    kind: Format1Kind,
    categories: Option<Vec<Value>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Format1Kind {
    Numbers,
    Dates,
    Durations,
    Text,
}

impl From<Format1Column> for Field {
    fn from(Format1Column { name, kind, categories }: Format1Column) -> Self {
        let format_level = |level: &Value| match level {
            Value::String(text) => text.clone(),
            Value::Bool(true) => "True".into(),
            Value::Bool(false) => "False".into(),
            number => number.to_string(),
        };
        let kind = match (kind, categories) {
            (_, Some(levels)) if !levels.is_empty() => {
                Kind::Categories(levels.iter().map(format_level).collect::<Vec<_>>().into())
            }
            (_, Some(_)) | (Format1Kind::Text, None) => Kind::LeftOut(Reason::Identifiers),
            (Format1Kind::Numbers, None) => Kind::Numbers,
            (Format1Kind::Dates, None) => Kind::Dates,
            (Format1Kind::Durations, None) => Kind::Durations,
        };
        Self::new(name, kind)
    }
}

impl Writer {
    pub fn write_input_format(&mut self, input: &InputFormat) {
        self.write_value("takes_gaps", input.allows_missing);
        self.write_value("takes_indicators", input.is_one_hot);
        self.write_value("schema", &input.schema);
        let Derivation { local_times, columns, text } = &*input.derivation;
        if !input.derivation.is_empty() {
            self.write_value("local_times", local_times);
            self.write_value("derived_columns", columns);
        }
        if let Some(TextModel { fields, vocabulary, weights, .. }) = text {
            self.write_value("text.fields", fields);
            self.write_vector("text.hashes", &vocabulary.hashes);
            self.write_vector("text.factors", &vocabulary.factors);
            self.write_array("text.weights", weights.view());
        }
    }
}

impl Reader<'_> {
    /// `column_count` is that of the matrix that the model was fitted on.
    pub fn read_input_format(&self, column_count: usize) -> Result<InputFormat> {
        let read_flag = |name| self.read_value::<Option<bool>>(name).map(Option::unwrap_or_default);
        let (schema, is_one_hot) = match self.read_value::<Option<Schema>>("schema")? {
            Some(schema) => (Some(schema), read_flag("takes_indicators")?),
            None => (self.read_annotated_schema(column_count)?, true),
        };
        let (derivation, is_one_hot) = (self.read_derivation()?, is_one_hot && schema.is_some());
        let coded_schema = schema.as_ref().filter(|_| !is_one_hot);
        let is_valid =
            derivation.is_empty() || coded_schema.is_some_and(|schema| derivation.is_valid(schema));
        check_consistent("derived_columns", is_valid)?;
        if let Some(schema) = &schema {
            let fields = schema.fields();
            let expected_count = if is_one_hot {
                schema.one_hot_column_count()
            } else {
                fields.len() + derivation.column_count()
            };
            check_consistent(
                "schema",
                expected_count == column_count && fields.iter().all(Field::is_valid),
            )?;
        }
        Ok(InputFormat {
            allows_missing: read_flag("takes_gaps")?,
            schema,
            is_one_hot,
            derivation: Arc::new(derivation),
        })
    }

    fn read_derivation(&self) -> Result<Derivation> {
        let read_text_model = |fields| {
            let hashes = self.read_vector("text.hashes", ANY_LENGTH)?;
            let factors: Vec<f32> = self.read_vector("text.factors", hashes.len())?;
            let weights = self.read_array("text.weights", [hashes.len(), ANY_LENGTH])?;
            check_consistent(
                "text.factors",
                factors.iter().all(|factor| (1.0..1e3).contains(factor)),
            )?;
            check_consistent("text.weights", (1..=MAX_CLASSES).contains(&weights.ncols()))?;
            // Only a fit reads the variance here; the component stores its own copy.
            Result::Ok(TextModel {
                fields,
                vocabulary: Vocabulary::new(hashes, factors),
                weights,
                variance: 0.0,
            })
        };
        Ok(Derivation {
            local_times: self.read_value::<Option<_>>("local_times")?.unwrap_or_default(),
            columns: self.read_value::<Option<_>>("derived_columns")?.unwrap_or_default(),
            text: self.read_value::<Option<_>>("text.fields")?.map(read_text_model).transpose()?,
        })
    }

    /// The schema of a format 1 model, or of one that was fitted on a matrix with feature names.
    fn read_annotated_schema(&self, column_count: usize) -> Result<Option<Schema>> {
        let annotations: Value = self.read_value("annotations")?;
        let encoding = Option::<Vec<Format1Column>>::deserialize(&annotations["encoding"])
            .map_err(|cause| invalid_file(format_args!("encoding: {cause}")))?;
        if let Some(encoding) = encoding {
            return Ok(Some(Schema::new(encoding.into_iter().map(Field::from)).into_legacy()));
        }
        let names = Vec::<String>::deserialize(&annotations["feature_names"]).ok();
        let create_field = |name| Field::new(name, Kind::Numbers);
        Ok(names
            .filter(|names| names.len() == column_count)
            .map(|n| Schema::new(n.into_iter().map(create_field))))
    }
}
