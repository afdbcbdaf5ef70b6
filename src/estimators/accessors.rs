//! The accessors that all fitted models share: features, classes and schema.

use crate::data::table::{CodedTable, Schema, Table};
use crate::error::Result;
use crate::model::Pvm;
use crate::svm::{ComparisonSvm, MulticlassSvm, NuSvc, NuSvr, OneClassSvm, Svc, SvmGrid, Svr};

macro_rules! accessors {
    ($($type:ident: |$model:ident| ($input:expr, $machines:expr, $classes:expr);)*) => {$(
        impl $type {
            /// The number of input columns. A table's categorical column counts once, although its
            /// one-hot matrix has the columns [`Schema::indicator_names`].
            pub fn n_features(&self) -> usize {
                let $model = self;
                self.schema().map_or_else(|| $machines.column_count(), |schema| schema.fields().len())
            }

            /// The number of classes; 0 for regression and outlier detection.
            pub fn n_classes(&self) -> usize {
                let $model = self;
                $classes
            }

            /// The column names, in training order; `None` after a fit on a matrix.
            pub fn feature_names(&self) -> Option<Vec<&str>> {
                Some(self.schema()?.fields().iter().map(|field| field.name.as_str()).collect())
            }

            /// The schema by which the model parses a table; `None` after a fit on a matrix.
            pub fn schema(&self) -> Option<&Schema> {
                let $model = self;
                $input.schema()
            }

            /// Encodes a raw table or record by the model's schema, as input to any prediction
            /// method.
            pub fn code(&self, table: &Table) -> Result<CodedTable> {
                let $model = self;
                $input.encode_table(table)
            }
        }
    )*};
}
accessors! {
    Pvm: |model| (model.input, model.ensemble, model.class_count);
    MulticlassSvm: |model| (model.0.predictor.input, model.0.predictor.machines, model.0.weights.ncols());
    SvmGrid: |model| (model.predictor.input, model.predictor.machines, model.weights.ncols());
    Svc: |model| (model.0.predictor.input, model.0.predictor.machines, model.0.class_count());
    NuSvc: |model| (model.0.predictor.input, model.0.predictor.machines, model.0.class_count());
    Svr: |model| (model.0.predictor.input, model.0.predictor.machines, model.0.class_count());
    NuSvr: |model| (model.0.predictor.input, model.0.predictor.machines, model.0.class_count());
    OneClassSvm: |model| (model.0.predictor.input, model.0.predictor.machines, model.0.class_count());
    // The first item is better, neither is, or the second is.
    ComparisonSvm: |_model| (_model.predictor.input, _model.predictor.machines, 3);
}
