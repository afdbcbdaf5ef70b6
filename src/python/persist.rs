//! Model files.

use std::path::PathBuf;

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pythonize::pythonize;
use serde_json::{Value, json};

use super::comparison::PyComparisonSvm;
use super::multiclass::PySvmGrid;
use super::pvm::PyPvm;
use super::schema::PySchema;
use super::svc::PyClassicSvm;

use crate::predict::KernelMachines;
use crate::svm::{ClassicSvm, Fit};
use crate::{Model, ModelFile, MulticlassSvm, Pvm, SvmGrid};

#[derive(FromPyObject)]
pub(super) enum AnyModel {
    Pvm(Py<PyPvm>),
    Grid(Py<PySvmGrid>),
    Classic(Py<PyClassicSvm>),
    Comparison(Py<PyComparisonSvm>),
}

#[pyfunction]
pub(super) fn schema_of(model: AnyModel) -> Option<PySchema> {
    let schema = match &model {
        AnyModel::Pvm(model) => model.get().0.schema(),
        AnyModel::Grid(model) => model.get().0.schema(),
        AnyModel::Classic(model) => model.get().0.predictor.input.schema(),
        AnyModel::Comparison(model) => model.get().0.schema(),
    };
    schema.cloned().map(PySchema)
}

/// A grid of one SVM is written as a single SVM, unless `as_grid` is set.
#[pyfunction]
pub(super) fn model_to_bytes(
    py: Python,
    model: AnyModel,
    annotations: &str,
    as_grid: bool,
) -> PyResult<Vec<u8>> {
    let annotations: Value = serde_json::from_str(annotations).map_err(|cause| {
        PyValueError::new_err(format!("a label, name or parameter cannot be saved: {cause}"))
    })?;
    Ok(py.detach(|| match &model {
        AnyModel::Pvm(model) => model.get().0.to_annotated_bytes(&annotations),
        AnyModel::Grid(model) => match &model.get().0 {
            grid if as_grid || grid.duals.len() > 1 => grid.to_annotated_bytes(&annotations),
            single => single.to_single_svm_bytes(&annotations),
        },
        AnyModel::Classic(model) => model.get().0.to_annotated_bytes(&annotations),
        AnyModel::Comparison(model) => model.get().0.to_annotated_bytes(&annotations),
    })?)
}

/// The estimator's class name, the model, its class and column counts, its parameters and its
/// annotations.
type LoadedModel<'py> = (&'static str, Py<PyAny>, (usize, usize), Bound<'py, PyAny>, String);

#[pyfunction]
pub(super) fn model_from_bytes<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<LoadedModel<'py>> {
    let ModelFile { model, annotations } = py.detach(|| ModelFile::from_bytes(bytes))?;
    let grid = |name, grid: SvmGrid| {
        let sizes = (grid.weights.ncols(), grid.predictor.column_count());
        let params = pythonize(py, &describe_svm_params(&grid.predictor.machines, &grid.fit));
        (name, sizes, params, PySvmGrid(grid).into_py_any(py))
    };
    let classic = |name, svm: ClassicSvm| {
        let sizes = (svm.class_count(), svm.predictor.column_count());
        (name, sizes, pythonize(py, &svm.params), PyClassicSvm(svm).into_py_any(py))
    };
    let (name, sizes, params, model) = match model {
        Model::Pvm(pvm) => {
            let sizes = (pvm.class_count, pvm.ensemble.column_count());
            (
                "PVMClassifier",
                sizes,
                pythonize(py, &describe_pvm_params(&pvm)),
                PyPvm(pvm).into_py_any(py),
            )
        }
        Model::MulticlassSvm(MulticlassSvm(single)) => grid("MulticlassSVM", single),
        Model::SvmGrid(machines) => grid("SVMGrid", machines),
        Model::Svc(model) => classic("SVC", model.0),
        Model::NuSvc(model) => classic("NuSVC", model.0),
        Model::Svr(model) => classic("SVR", model.0),
        Model::NuSvr(model) => classic("NuSVR", model.0),
        Model::OneClassSvm(model) => classic("OneClassSVM", model.0),
        Model::ComparisonSvm(svm) => {
            let (sizes, params) = ((3, svm.predictor.column_count()), pythonize(py, &svm.params));
            ("ComparisonSVM", sizes, params, PyComparisonSvm(svm).into_py_any(py))
        }
    };
    Ok((name, model?, sizes, params?, annotations.to_string()))
}

/// The estimator parameters that can be recovered from an all-in-one model.
fn describe_svm_params(machines: &KernelMachines, fit: &Fit) -> Value {
    let kernel = machines.kernel().function;
    let (degree, coef0) = fit.gamma.map(|_| (kernel.degree, kernel.coef0)).unzip();
    json!({"kernel": kernel.kind, "C": fit.c, "gamma": fit.gamma, "degree": degree, "coef0": coef0})
}

fn describe_pvm_params(pvm: &Pvm) -> Value {
    let mut params = describe_svm_params(&pvm.ensemble.svms().machines, &pvm.fit);
    params["decoder"] = json!(pvm.decoder.kind());
    params["eta"] = json!(pvm.options.eta);
    params["min_probability"] = json!(pvm.options.min_probability);
    params["lp_solver"] = json!(pvm.options.solver);
    params
}

#[pyfunction]
pub(super) fn read_file(py: Python, path: PathBuf) -> PyResult<Vec<u8>> {
    Ok(py.detach(|| crate::persist::read_file(&path))?)
}

#[pyfunction]
pub(super) fn write_file(py: Python, path: PathBuf, bytes: &[u8]) -> PyResult<()> {
    Ok(py.detach(|| crate::persist::write_file(&path, bytes))?)
}
