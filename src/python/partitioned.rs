//! The client and worker sides of a partitioned fit. Each round sends a model file and class weights.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use super::convert::{Resources, Rows, TrainingData, parse_params};
use super::pvm::PyPvm;
use crate::parallel::{Job, Workers};
use crate::partitioned::{Refinement, Sums, measure};
use crate::remote::{decode, encode};
use crate::{Error, Pvm, Result};

/// Refines `model`, which was fitted on the sample `data`, on the workers' partitions.
#[pyfunction]
pub(super) fn refine(
    model: &PyPvm,
    class_weight: &Bound<PyAny>,
    data: TrainingData,
    own_weights: PyReadonlyArray1<f64>,
    positions: PyReadonlyArray1<usize>,
    resources: Resources,
) -> PyResult<PyPvm> {
    let (py, workers) = (class_weight.py(), data.workers.as_ref());
    let (model, class_weight, data) = (&model.0, &parse_params(class_weight)?, &data.view()?);
    let (own_weights, positions) = (own_weights.as_slice()?, positions.as_slice()?);
    let refine = |job: &Job| {
        let round = &|model: &Pvm, class_weights: &[f64]| {
            let task = vec![encode(&class_weights)?];
            let send_task = |workers: &Workers| workers(model.to_bytes()?, task, job);
            sum_partitions(&job.workers.as_deref().map_or(Ok(Vec::new()), send_task)?)
        };
        Refinement { model, data, class_weight, own_weights, positions, round, job }.run()
    };
    resources.run_with_workers(py, workers, || Job::run(f64::INFINITY, refine)).map(PyPvm)
}

/// Computes one partition's sums. It is single-threaded, because Dask runs one partition per thread.
#[pyfunction]
pub(super) fn measure_partition(
    py: Python,
    model: &[u8],
    class_weights: &[u8],
    x: Rows,
    y: PyReadonlyArray1<usize>,
    weights: Option<PyReadonlyArray1<f64>>,
) -> PyResult<Vec<u8>> {
    let weights = weights.as_ref().map(PyReadonlyArray1::as_slice).transpose()?;
    let (x, y) = (x.view()?, y.as_slice()?);
    Ok(py.detach(|| {
        let (model, class_weights): (_, Vec<f64>) =
            (Pvm::from_bytes(model)?, decode(class_weights)?);
        encode(&measure(&model, &class_weights, x, (y, weights), &Job::default())?)
    })?)
}

#[pyfunction]
pub(super) fn add_sums(py: Python, parts: Vec<PyBackedBytes>) -> PyResult<Vec<u8>> {
    Ok(py.detach(|| encode(&sum_partitions(&parts)?))?)
}

fn sum_partitions(parts: &[impl AsRef<[u8]>]) -> Result<Sums> {
    let sums = parts.iter().map(|part| decode::<Sums>(part.as_ref()));
    let no_partitions = || Err(Error::Data("there are no partitions".into()));
    sums.reduce(|sum, part| sum?.plus(part?)).unwrap_or_else(no_partitions)
}
