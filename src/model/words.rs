//! The words that count in the text columns of a table.

use ndarray::{Array1, array};

use super::Pvm;
use crate::data::derived::CodedRows;
use crate::data::table::CodedTable;
use crate::error::Result;

/// What one word of one text adds to the logits of the text model.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct WordContribution {
    /// The row of the table.
    pub row: usize,
    /// The index of the column among the schema's fields.
    pub column: usize,
    /// In lower case. It may also be a punctuation mark, a symbol or an ideograph.
    pub word: String,
    /// One for each class, summing to 0.
    pub values: Array1<f64>,
}

impl Pvm {
    /// Splits the linear text model's logits over the words of each text, by column and then by
    /// row. The PVM combines those logits with the other columns; [`Pvm::explain`] gives the
    /// result for a whole column.
    ///
    /// # Errors
    /// If another schema read `table`.
    pub fn explain_words(&self, table: &CodedTable) -> Result<Vec<WordContribution>> {
        self.input.check_schema(table)?;
        let Some(text_model) = &self.input.derivation.text else { return Ok(Vec::new()) };
        let rows =
            CodedRows { schema: &table.schema, x: table.into(), secondaries: &table.secondaries };
        let mut contributions = Vec::new();
        for (seed, &column) in text_model.fields.iter().enumerate() {
            let texts = rows.get_texts(column)?;
            for (row, &code) in texts.codes.iter().enumerate() {
                let text = texts.values[code as usize].as_text().unwrap_or_default();
                contributions.extend(text_model.attribute_to_tokens(text, seed).into_iter().map(
                    |(word, scores)| {
                        let values =
                            if scores.len() == 1 { array![-scores[0], scores[0]] } else { scores };
                        WordContribution { row, column, word, values }
                    },
                ));
            }
        }
        Ok(contributions)
    }
}
