//! The fitted model of every formulation, and its predictions.

use ndarray::{Array1, Array2, Axis};

use super::ClassicParams;
use super::coupling::{couple_pairwise, normalise_probabilities};
use super::platt::Sigmoid;
use super::scheme::Scheme;
use crate::data::{Features, OwnedRows};
use crate::error::{Result, ensure};
use crate::linalg::argmax;
use crate::predict::{Predictor, Scores};
use crate::solver::Report;
use crate::terms::WITH_PROBABILITY;

/// See the public types for the layout of each field.
#[derive(Clone, Debug)]
pub(crate) struct ClassicSvm {
    pub params: ClassicParams,
    pub scheme: Scheme,
    pub predictor: Predictor,
    pub gamma: Option<f64>,
    pub class_weights: Vec<f64>,
    pub support: Vec<usize>,
    pub support_counts: Vec<usize>,
    pub support_vectors: Option<OwnedRows>,
    pub dual_coef: Array2<f64>,
    /// For the scaled rows.
    pub intercepts: Vec<f64>,
    /// One per machine, or none.
    pub sigmoids: Vec<Sigmoid>,
    pub reports: Vec<Report>,
    pub training_row_count: usize,
}

impl ClassicSvm {
    /// The number of classes, which is 0 unless the model is a classifier.
    pub fn class_count(&self) -> usize {
        if self.params.formulation.is_classifier() { self.scheme.classes } else { 0 }
    }

    /// Rows × machines.
    pub fn compute_decision_values(&self, x: Features) -> Result<Array2<f64>> {
        self.map_decision_values(x, self.scheme.machine_count(), 0, |values, _, out| {
            out.iter_mut().zip(values).for_each(|(out, value)| *out = self.scheme.sign() * *value);
        })
    }

    pub fn compute_class_scores(&self, x: Features) -> Result<Array2<f64>> {
        self.map_decision_values(x, self.scheme.classes, 0, |values, _, out| {
            self.scheme.count_votes(values, true, out);
        })
    }

    pub fn predict_proba(&self, x: Features) -> Result<Array2<f64>> {
        ensure!(
            !self.sigmoids.is_empty(),
            Parameter,
            "this model was fitted without probabilities; fit it again with {WITH_PROBABILITY}"
        );
        let Scheme { classes, pairwise } = self.scheme;
        self.map_decision_values(x, classes, 100 + 2 * classes, |values, _, out| {
            values.iter_mut().zip(&self.sigmoids).for_each(|(f, sigmoid)| *f = sigmoid.apply(*f));
            if pairwise {
                couple_pairwise(self.scheme, values, out);
            } else {
                out.copy_from_slice(values);
                normalise_probabilities(out);
            }
        })
    }

    pub fn predict_classes(&self, x: Features, break_ties: bool) -> Result<Array1<usize>> {
        let classes = self.map_decision_values(x, 1, 0, |values, votes, out| {
            self.scheme.count_votes(values, break_ties, votes);
            out[0] = argmax(votes.iter().copied());
        });
        Ok(classes?.remove_axis(Axis(1)))
    }

    /// Calls `write` with each row's decision values, a scratch value per class, and its `width`
    /// outputs. `cost` is that function's multiply-adds per machine.
    fn map_decision_values<O: Clone + Default + Send>(
        &self,
        x: Features,
        width: usize,
        cost: usize,
        write: impl Fn(&mut [f64], &mut [f64], &mut [O]) + Sync,
    ) -> Result<Array2<O>> {
        let (machine_count, write) = (self.scheme.machine_count(), &write);
        let cost = machine_count * (50 + cost);
        self.predictor.map_rows(x, width, cost as f64, || {
            let (mut values, mut scratch) =
                (vec![0.0; machine_count], vec![0.0; self.scheme.classes]);
            Ok(move |scores: Scores, out: &mut [O]| {
                self.scheme.read_decision_values(scores, &mut values);
                write(&mut values, &mut scratch, out);
                Ok(())
            })
        })
    }
}
