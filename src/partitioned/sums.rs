//! A pass over labelled rows: all that a partition tells of itself.

use ndarray::Array1;
use serde::{Deserialize, Serialize};

use super::design::{BATCH, Design, Rows};
use super::jacobian::ByPart;
use crate::data::Features;
use crate::error::{Error, Result, ensure};
use crate::model::Pvm;
use crate::parallel::{self, Job};
use crate::simd::Real;

/// Rows are read this many bytes at a time, so a pass needs little beside its partition.
const CHUNK_BYTES: usize = 8 << 20;

/// The rows that have weight.
pub(super) struct Labelled {
    pub rows: Vec<usize>,
    /// Among the model's present classes.
    labels: Vec<usize>,
    /// With the classes' factors.
    pub weights: Vec<f64>,
}

impl Labelled {
    pub fn new(
        model: &Pvm,
        y: &[usize],
        weights: Option<&[f64]>,
        class_weights: &[f64],
    ) -> Result<Self> {
        let mut kept = Self { rows: Vec::new(), labels: Vec::new(), weights: Vec::new() };
        let unknown = || Error::Data("a partition has a class that the sample lacks".into());
        for (row, class) in y.iter().enumerate() {
            let factor = class_weights.get(*class).ok_or_else(unknown)?;
            let weight = factor * weights.map_or(1.0, |weights| weights[row]);
            if weight > 0.0 {
                kept.rows.push(row);
                kept.labels
                    .push(model.present_classes.binary_search(class).map_err(|_| unknown())?);
                kept.weights.push(weight);
            }
        }
        Ok(kept)
    }

    pub fn scaled_to(mut self, total: f64) -> Self {
        let factor = total / self.weights.iter().sum::<f64>();
        self.weights.iter_mut().for_each(|weight| *weight *= factor);
        self
    }
}

/// Sums over rows, for one score column, that say how noisy its gradient is.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Noise {
    /// Of the squared derivatives of the weighted loss, in the score of each part and in the logit.
    pub machines: f64,
    pub tables: f64,
    pub logit: f64,
    /// Of the second derivatives in the logit.
    pub curvature: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Sums {
    pub(super) weight: f64,
    pub(super) loss: f64,
    /// In the coefficients of [`Space`](super::space::Space).
    pub(super) gradient: Array1<f64>,
    pub(super) noise: Vec<Noise>,
}

impl Sums {
    pub(super) fn over<T: Real>(
        design: &Design<T>,
        x: Features,
        labelled: &Labelled,
        job: &Job,
    ) -> Result<Self> {
        let Labelled { rows, labels, weights } = labelled;
        let mut sums = Self {
            weight: weights.iter().sum(),
            loss: 0.0,
            gradient: Array1::zeros(design.space.len()),
            noise: vec![Noise::default(); design.space.columns],
        };
        let chunk = (CHUNK_BYTES / design.row_bytes()).max(1).next_multiple_of(BATCH);
        let mut targets = labels.chunks(BATCH).zip(weights.chunks(BATCH));
        for rows in rows.chunks(chunk) {
            job.check_cancelled()?;
            let read: Result<Vec<_>> =
                parallel::map(rows.chunks(BATCH), |rows| design.read(x, rows));
            let read = read?;
            let batches = read.iter().zip(&mut targets);
            let batches: Vec<_> =
                batches.map(|(rows, targets)| (rows, sums.count(rows, targets))).collect();
            sums.gradient += &design.gather(&batches, false);
        }
        Ok(sums)
    }

    /// Adds a batch's loss and noise, and returns the derivatives of its loss in the scores.
    fn count<T>(
        &mut self,
        Rows { jacobian, .. }: &Rows<T>,
        (labels, weights): (&[usize], &[f64]),
    ) -> ByPart {
        let (classes, columns) = (jacobian.classes, self.noise.len());
        let mut residuals = jacobian.probabilities.clone();
        for ((p, &label), weight) in residuals.chunks_exact_mut(classes).zip(labels).zip(weights) {
            self.loss -= weight * p[label].ln();
            p[label] -= 1.0;
            p.iter_mut().for_each(|residual| *residual *= weight);
        }
        let (derivatives, mut variances) = (jacobian.pull(&residuals), jacobian.variances());
        for (row, weight) in weights.iter().enumerate() {
            for (column, (noise, variance)) in self.noise.iter_mut().zip(&mut variances).enumerate()
            {
                noise.machines += derivatives.machines[row * columns + column].powi(2);
                noise.tables += derivatives.tables[row * columns + column].powi(2);
                noise.logit += residuals[row * classes + column].powi(2);
                noise.curvature += weight * variance;
            }
        }
        derivatives
    }

    /// The sums of two sets of rows together.
    pub fn plus(self, other: Self) -> Result<Self> {
        let mut sums = self.checked(other.gradient.len())?;
        sums.weight += other.weight;
        sums.loss += other.loss;
        sums.gradient += &other.gradient;
        for (sum, term) in sums.noise.iter_mut().zip(other.noise) {
            sum.machines += term.machines;
            sum.tables += term.tables;
            sum.logit += term.logit;
            sum.curvature += term.curvature;
        }
        Ok(sums)
    }

    /// Refuses sums that are not finite, or not for so many `coefficients`.
    pub(super) fn checked(self, coefficients: usize) -> Result<Self> {
        ensure!(self.gradient.len() == coefficients, Data, "the partitions saw different models");
        let is_finite = (self.loss + self.gradient.sum()).is_finite();
        if is_finite { Ok(self) } else { Err(Error::Overflow) }
    }
}
