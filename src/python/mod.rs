//! The `probsvm._core` extension module: convert, release the GIL, call the crate.

mod arrow;
mod columns;
mod comparison;
mod convert;
mod export;
mod functions;
mod multiclass;
mod partitioned;
mod persist;
mod pvm;
mod schema;
mod svc;
mod validation;
mod worker;

use pyo3::prelude::*;

#[pymodule]
mod _core {
    #[pymodule_export]
    use super::comparison::PyComparisonSvm;
    #[pymodule_export]
    use super::export::{get_prediction_constants, read_model_document};
    #[pymodule_export]
    use super::functions::{
        check_size, eigenvalues, estimate_gamma, kernel_matrix, probabilities_from_votes,
    };
    #[pymodule_export]
    use super::multiclass::PySvmGrid;
    #[pymodule_export]
    use super::partitioned::{add_sums, measure_partition, refine};
    #[pymodule_export]
    use super::persist::{model_from_bytes, model_to_bytes, read_file, schema_of, write_file};
    #[pymodule_export]
    use super::pvm::PyPvm;
    #[pymodule_export]
    use super::schema::{PyCodedTable, PyDerivation, PySchema, derive_columns};
    #[pymodule_export]
    use super::svc::PyClassicSvm;
    #[pymodule_export]
    use super::validation::find_row_structure;
    #[pymodule_export]
    use super::worker::run_tasks;
}
