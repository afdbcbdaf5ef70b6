//! The structure of a dataset's rows, for `evaluate`.

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use super::convert::{Resources, TrainingData};
use crate::data::table::Coding;
use crate::data::{ClassWeight, Dataset, Sample};
use crate::error::Result;
use crate::neighbors::NeighborMetric;
use crate::parallel::Job;
use crate::validation::{TimeAxis, find_clusters};

type RowStructure<'py> = (Option<Bound<'py, PyArray1<usize>>>, Option<Bound<'py, PyArray1<f64>>>);

/// Each row's cluster if neighbouring rows are dependent, and each row's time if there is a date or
/// a row number along which all classes occur.
#[pyfunction]
pub(super) fn find_row_structure<'py>(
    py: Python<'py>,
    data: TrainingData,
    resources: Resources,
) -> PyResult<RowStructure<'py>> {
    let data = Dataset { weights: None, ..data.view()? };
    let (clusters, times) =
        resources.run(py, || Job::run(f64::INFINITY, |job| analyse_rows(&data, job)))?;
    Ok((
        clusters.map(|clusters| clusters.into_pyarray(py)),
        times.map(|times| times.into_pyarray(py)),
    ))
}

#[expect(clippy::type_complexity, reason = "it mirrors the Python tuple")]
fn analyse_rows(data: &Dataset, job: &Job) -> Result<(Option<Vec<usize>>, Option<Vec<f64>>)> {
    let sample = Sample::new(data, &ClassWeight::None)?;
    data.check_values(true)?;
    let sample = sample.sorted_by_content(data.x).shuffled(0);
    let (axis, mut codings) = (TimeAxis::find(data, &sample), data.codings());
    axis.iter()
        .flat_map(|axis| &axis.limits)
        .for_each(|limit| codings[limit.column] = Coding::LeftOut);
    let metric = NeighborMetric::fit(data.x, &sample.rows, &codings, &vec![0.0; codings.len()]);
    let clusters = find_clusters(data.x, &sample, metric, job)?.map(|clustering| {
        let mut clusters = vec![0; sample.len()];
        sample
            .rows
            .iter()
            .zip(clustering.clusters)
            .for_each(|(&row, cluster)| clusters[row] = cluster);
        clusters
    });
    let time_column = axis.filter(|axis| axis.blocks.is_some()).map(|axis| axis.ranges[0].column);
    Ok((
        clusters,
        time_column
            .map(|column| (0..sample.len()).map(|row| data.x.get_value(row, column)).collect()),
    ))
}
