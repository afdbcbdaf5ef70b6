//! The classic SVMs and the comparison SVM.

use super::Stored;
use super::container::{ANY_LENGTH, Reader, Writer, check_consistent};
use super::predictor::check_layout;
use crate::data::{MAX_CLASSES, MAX_ROWS, OwnedRows};
use crate::error::Result;
use crate::predict::Predictor;
use crate::svm::{
    ClassicParams, ClassicSvm, ComparisonParams, ComparisonSvm, Formulation, NuSvc, NuSvr,
    OneClassSvm, Scheme, Sigmoid, Svc, Svr,
};

impl Writer {
    /// C is stored in a tensor, because it may be infinite and JSON has no infinity.
    fn write_params(&mut self, params: impl serde::Serialize, c: f64) {
        let mut params = serde_json::json!(params);
        params.as_object_mut().map(|params| params.remove("C"));
        self.write_value("params", params);
        self.write_vector("cost", &[c]);
    }
}

impl Reader<'_> {
    fn read_cost(&self) -> Result<f64> {
        let c = self.read_non_finite_array("cost", [1])?[0];
        check_consistent("cost", c > 0.0).map(|()| c)
    }

    fn read_training_row_count(&self) -> Result<usize> {
        let row_count = self.read_value("training_rows")?;
        check_consistent("training_rows", row_count <= MAX_ROWS).map(|()| row_count)
    }
}

/// Each public type stores the shared model, whose formulation must match the file's kind.
macro_rules! impl_stored {
    ($($type:ident),*) => {$(
        impl Stored for $type {
            fn write(&self, file: &mut Writer) {
                self.0.write(file);
            }

            fn read(file: &Reader) -> Result<Self> {
                let model = ClassicSvm::read(file)?;
                check_consistent("params", model.params.formulation == Formulation::$type)?;
                Ok(Self(model))
            }
        }
    )*};
}
impl_stored!(Svc, NuSvc, Svr, NuSvr, OneClassSvm);

#[cfg(feature = "python")]
impl ClassicSvm {
    /// A formulation's serialised name is also the kind of its files.
    pub(crate) fn to_annotated_bytes(&self, annotations: &serde_json::Value) -> Result<Vec<u8>> {
        let kind = serde_json::json!(self.params.formulation);
        super::write_kind(self, kind.as_str().unwrap_or_default(), annotations)
    }
}

impl Stored for ClassicSvm {
    fn write(&self, file: &mut Writer) {
        self.predictor.write(file);
        file.write_params(&self.params, self.params.c);
        file.write_value("gamma", self.gamma);
        file.write_value("training_rows", self.training_row_count);
        file.write_vector("class_weights", &self.class_weights);
        file.write_vector("support", &self.support);
        file.write_vector("support_counts", &self.support_counts);
        match &self.support_vectors {
            Some(OwnedRows::Dense(rows)) => file.write_array("support_vectors", rows.view()),
            Some(OwnedRows::Sparse { starts, indices, values, .. }) => {
                file.write_sparse("support_vectors", starts, indices, values);
            }
            None => {}
        }
        file.write_array("duals.values", self.dual_coef.view());
        file.write_vector("duals.intercepts", &self.intercepts);
        let sigmoids = self.sigmoids.iter().flat_map(|sigmoid| [sigmoid.a, sigmoid.b]);
        file.write_tensor("sigmoids", &[self.sigmoids.len(), 2], sigmoids);
        file.write_reports(&self.reports);
    }

    fn read(file: &Reader) -> Result<Self> {
        let params = ClassicParams { c: file.read_cost()?, ..file.read_value("params")? };
        let class_weights = file.read_vector("class_weights", ANY_LENGTH)?;
        let classes = class_weights.len();
        let class_counts = if params.formulation.is_classifier() { 2..=MAX_CLASSES } else { 1..=1 };
        check_consistent("class_weights", class_counts.contains(&classes))?;
        let (scheme, predictor) = (Scheme::new(params.multiclass, classes), Predictor::read(file)?);
        let machines = scheme.machine_count();
        if scheme.pairwise && classes > 2 && predictor.machines.layout().columns > 1 {
            check_layout(&predictor, classes - 1, classes)?;
        } else {
            check_layout(&predictor, machines, 1)?;
        }
        let training_rows = file.read_training_row_count()?;
        let support = file.read_indices("support", ANY_LENGTH, training_rows)?;
        let (count, columns) = (support.len(), predictor.column_count());
        let support_counts = file.read_indices("support_counts", classes, count + 1)?;
        check_consistent("support_counts", support_counts.iter().sum::<usize>() == count)?;
        let support_vectors = if file.has_sparse("support_vectors") {
            let (starts, indices, values) = file.read_sparse("support_vectors", count, columns)?;
            Some(OwnedRows::Sparse { columns, starts, indices, values })
        } else if file.has_tensor("support_vectors") {
            Some(OwnedRows::Dense(file.read_array("support_vectors", [count, columns])?))
        } else {
            None
        };
        let sigmoids =
            file.read_array("sigmoids", [machines * usize::from(params.probability), 2])?;
        Ok(Self {
            gamma: file.read_value("gamma")?,
            dual_coef: file
                .read_array("duals.values", [classes - usize::from(scheme.pairwise), count])?,
            intercepts: file.read_vector("duals.intercepts", machines)?,
            sigmoids: sigmoids.outer_iter().map(|row| Sigmoid { a: row[0], b: row[1] }).collect(),
            reports: file.read_reports(machines)?,
            params,
            scheme,
            predictor,
            class_weights,
            support,
            support_counts,
            support_vectors,
            training_row_count: training_rows,
        })
    }
}

impl Stored for ComparisonSvm {
    fn write(&self, file: &mut Writer) {
        self.predictor.write(file);
        file.write_params(&self.params, self.params.c);
        file.write_value("gamma", self.gamma);
        file.write_value("margin", self.margin);
        file.write_value("tie_weight", self.tie_weight);
        file.write_value("training_rows", self.training_pair_count);
        file.write_vector("support", &self.support);
        file.write_vector("support_labels", &self.support_labels);
        file.write_array("support_pairs", self.support_pairs.view());
        file.write_reports(&[self.report]);
    }

    fn read(file: &Reader) -> Result<Self> {
        let (predictor, training_pairs) = (Predictor::read(file)?, file.read_training_row_count()?);
        check_layout(&predictor, 1, 1)?;
        let support = file.read_sorted_indices("support", training_pairs)?;
        let support_labels = file.read_vector("support_labels", support.len())?;
        check_consistent(
            "support_labels",
            support_labels.iter().all(|label| (-1..=1).contains(label)),
        )?;
        let shape = [support.len(), 2, predictor.column_count()];
        Ok(Self {
            params: ComparisonParams { c: file.read_cost()?, ..file.read_value("params")? },
            gamma: file.read_value("gamma")?,
            margin: file.read_value("margin")?,
            tie_weight: file.read_value("tie_weight")?,
            support_pairs: file.read_array("support_pairs", shape)?,
            report: file.read_reports(1)?[0],
            predictor,
            support,
            support_labels,
            training_pair_count: training_pairs,
        })
    }
}
