//! The fitted comparison SVM.

use ndarray::{Array1, Array3, ArrayView3, Axis};

use super::ComparisonParams;
use super::pairs::flatten_pairs;
use crate::data::Features;
use crate::error::Result;
use crate::predict::{Predictor, Scores};
use crate::solver::Report;

/// A ranking function learnt from comparisons. Items whose ranks differ by at most 1 are tied.
///
/// ```
/// use probsvm::{ComparisonSvm, Comparisons};
///
/// let pairs = ndarray::array![[[0.0], [3.0]], [[5.0], [1.0]], [[2.0], [3.0]]];
/// let svm = ComparisonSvm::builder().c(f64::INFINITY).fit(&Comparisons::new(&pairs, &[1, -1, 0]))?;
/// let unseen = ndarray::array![[[4.0], [5.9]], [[4.0], [6.1]], [[9.0], [0.0]]];
/// assert_eq!(svm.predict(&unseen)?.to_vec(), [0, 1, -1]);
/// # Ok::<(), probsvm::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ComparisonSvm {
    pub(crate) params: ComparisonParams,
    /// Has one output, the rank.
    pub(crate) predictor: Predictor,
    pub(crate) gamma: Option<f64>,
    pub(crate) margin: f64,
    pub(crate) tie_weight: f64,
    pub(crate) support: Vec<usize>,
    pub(crate) support_labels: Vec<i8>,
    pub(crate) support_pairs: Array3<f64>,
    pub(crate) report: Report,
    pub(crate) training_pair_count: usize,
}

impl ComparisonSvm {
    /// The rank of each item; higher is better. Ranks are defined up to an additive constant.
    pub fn rank<'a>(&self, x: impl Into<Features<'a>>) -> Result<Array1<f64>> {
        let ranks = self.predictor.map_rows(x.into(), 1, 0.0, || {
            Ok(|scores: Scores, out: &mut [f64]| {
                out.copy_from_slice(scores.column(0));
                Ok(())
            })
        });
        Ok(ranks?.remove_axis(Axis(1)))
    }

    /// The rank of each pair's second item minus that of its first.
    pub fn decision_function<'a>(
        &self,
        pairs: impl Into<ArrayView3<'a, f64>>,
    ) -> Result<Array1<f64>> {
        let ranks = self.rank(&flatten_pairs(pairs.into())?)?;
        Ok(ranks.exact_chunks(2).into_iter().map(|pair| pair[1] - pair[0]).collect())
    }

    /// 1 where the second item is better, −1 where the first is, and 0 for a tie.
    pub fn predict<'a>(&self, pairs: impl Into<ArrayView3<'a, f64>>) -> Result<Array1<i8>> {
        Ok(self.decision_function(pairs)?.mapv(|gain| i8::from(gain > 1.0) - i8::from(gain < -1.0)))
    }

    /// The half-width of the margin around the differences in rank of −1 and 1.
    pub fn margin(&self) -> f64 {
        self.margin
    }

    /// With a linear kernel, the rank's weights on the unscaled columns.
    pub fn coef(&self) -> Option<Array1<f64>> {
        self.predictor
            .machines
            .compute_hyperplanes()
            .map(|(weights, _)| weights.remove_axis(Axis(0)))
    }

    /// The divisor of each column.
    pub fn scale(&self) -> Array1<f64> {
        self.predictor.machines.map.scaler.factor.iter().map(|factor| factor.recip()).collect()
    }

    /// The indices of the support pairs among the training pairs, in ascending order.
    pub fn support(&self) -> &[usize] {
        &self.support
    }

    /// The unscaled support pairs, and their labels.
    pub fn support_pairs(&self) -> (ArrayView3<'_, f64>, &[i8]) {
        (self.support_pairs.view(), &self.support_labels)
    }

    /// The kernel coefficient γ, if the kernel has one.
    pub fn gamma(&self) -> Option<f64> {
        self.gamma
    }

    /// The multiplier of C for each of the two orders of a tie.
    pub fn tie_weight(&self) -> f64 {
        self.tie_weight
    }

    /// The solver's report.
    pub fn report(&self) -> Report {
        self.report
    }
}
