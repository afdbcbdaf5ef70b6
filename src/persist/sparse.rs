//! Sparse matrices, as three tensors.

use super::container::{ANY_LENGTH, Reader, Writer, check_consistent};
use crate::data::Csr;
use crate::error::Result;

/// Row starts, column indices and values.
pub(super) type CsrArrays = (Vec<usize>, Vec<u32>, Vec<f64>);

impl Writer {
    pub fn write_sparse(&mut self, name: &str, starts: &[usize], indices: &[u32], values: &[f64]) {
        self.write_vector(&format!("{name}.starts"), starts);
        self.write_vector(&format!("{name}.indices"), indices);
        self.write_vector(&format!("{name}.values"), values);
    }
}

impl Reader<'_> {
    pub fn has_sparse(&self, name: &str) -> bool {
        self.has_tensor(&format!("{name}.starts"))
    }

    pub fn read_sparse(
        &self,
        name: &str,
        row_count: usize,
        column_count: usize,
    ) -> Result<CsrArrays> {
        let starts = self.read_vector(&format!("{name}.starts"), row_count + 1)?;
        let indices = self.read_vector(&format!("{name}.indices"), ANY_LENGTH)?;
        let values = self.read_vector(&format!("{name}.values"), indices.len())?;
        let spans_all = starts[0] == 0 && starts[row_count] == indices.len();
        check_consistent(
            name,
            spans_all && Csr::new(column_count, &starts, &indices, &values).is_ok(),
        )?;
        Ok((starts, indices, values))
    }
}
