//! Fitted all-in-one SVMs.

use ndarray::{Array1, Array2, Array3, ArrayView2, Axis};

use super::Fit;
use crate::data::Features;
use crate::error::Result;
use crate::predict::find_support_rows;
use crate::predict::{Predictor, Scores};
use crate::solver::{Dual, Report};

/// SVMs that differ only in their class weights, and so share their kernel values.
#[derive(Clone, Debug)]
pub struct SvmGrid {
    pub(crate) predictor: Predictor,
    pub(crate) fit: Fit,
    pub(crate) weights: Array2<f64>,
    /// Indexed by training row.
    pub(crate) duals: Vec<Dual<f64>>,
    pub(crate) training_row_count: usize,
}

impl SvmGrid {
    /// The class weights, one row per SVM.
    pub fn weights(&self) -> ArrayView2<'_, f64> {
        self.weights.view()
    }

    /// The selected hyperparameters and the solver's reports.
    pub fn fit(&self) -> &Fit {
        &self.fit
    }

    /// The SVM of row `index` of the weights; `None` if `index` is out of range.
    pub fn machine(&self, index: usize) -> Option<MulticlassSvm> {
        let duals = vec![self.duals.get(index)?.clone()];
        let machine_support =
            find_support_rows(&duals, 0..duals[0].columns.len(), self.training_row_count);
        let grid_support = self.fit.support.iter().zip(&self.fit.support_classes);
        let (support, support_classes) = grid_support
            .filter(|(row, _)| machine_support.binary_search(&(**row as u32)).is_ok())
            .unzip();
        Some(MulticlassSvm(Self {
            predictor: Predictor {
                input: self.predictor.input.clone(),
                machines: self.predictor.machines.select_machine(index),
            },
            fit: Fit {
                reports: vec![self.fit.reports[index]],
                support,
                support_classes,
                ..self.fit.clone()
            },
            weights: self.weights.select(Axis(0), &[index]),
            duals,
            training_row_count: self.training_row_count,
        }))
    }

    pub(crate) fn first_dual_coef(&self) -> Array2<f64> {
        let mut coefficients = Array2::zeros((self.training_row_count, self.weights.ncols()));
        for (class, mut out) in coefficients.columns_mut().into_iter().enumerate() {
            let (column, sign) = self.get_column_and_sign(class);
            self.duals[0].columns[column]
                .iter()
                .for_each(|&(row, value)| out[row as usize] = sign * value);
        }
        coefficients
    }

    pub(crate) fn first_intercept(&self) -> Array1<f64> {
        let intercept = |(column, sign): (usize, f64)| sign * self.duals[0].intercepts[column];
        (0..self.weights.ncols()).map(|class| intercept(self.get_column_and_sign(class))).collect()
    }

    /// Two classes share one column, with opposite signs.
    fn get_column_and_sign(&self, class: usize) -> (usize, f64) {
        if self.weights.ncols() == 2 { (0, class as f64 * 2.0 - 1.0) } else { (class, 1.0) }
    }

    /// The class index that each SVM predicts for each row: rows × SVMs.
    pub fn predict<'a>(&self, x: impl Into<Features<'a>>) -> Result<Array2<usize>> {
        self.predictor.predict_votes(x.into())
    }

    /// The decision values: rows × SVMs × classes.
    pub fn decision_function<'a>(&self, x: impl Into<Features<'a>>) -> Result<Array3<f64>> {
        let (machine_count, class_count) = self.weights.dim();
        let values = self.predictor.map_rows(x.into(), machine_count * class_count, 0.0, || {
            Ok(|scores: Scores, out: &mut [f64]| {
                for (machine, out) in out.chunks_exact_mut(class_count).enumerate() {
                    out.iter_mut()
                        .enumerate()
                        .for_each(|(class, out)| *out = scores.decision(machine, class));
                }
                Ok(())
            })
        })?;
        let row_count = values.nrows();
        Ok(values
            .into_shape_with_order((row_count, machine_count, class_count))
            .expect("the lengths agree"))
    }
}

/// One all-in-one multiclass SVM.
#[derive(Clone, Debug)]
pub struct MulticlassSvm(pub(crate) SvmGrid);

impl MulticlassSvm {
    /// The predicted class index of each row.
    pub fn predict<'a>(&self, x: impl Into<Features<'a>>) -> Result<Array1<usize>> {
        Ok(self.0.predict(x)?.remove_axis(Axis(1)))
    }

    /// The decision values: rows × classes.
    pub fn decision_function<'a>(&self, x: impl Into<Features<'a>>) -> Result<Array2<f64>> {
        Ok(self.0.decision_function(x)?.remove_axis(Axis(1)))
    }

    /// The selected hyperparameters and the support vectors.
    pub fn fit(&self) -> &Fit {
        &self.0.fit
    }

    /// The solver's report.
    pub fn report(&self) -> Report {
        self.0.fit.reports[0]
    }

    /// `A` in `f = K A + intercept`: training rows × classes.
    pub fn dual_coef(&self) -> Array2<f64> {
        self.0.first_dual_coef()
    }

    /// The intercept of each class.
    pub fn intercept(&self) -> Array1<f64> {
        self.0.first_intercept()
    }
}
