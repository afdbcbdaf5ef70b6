//! Trains the comparison SVM.

use ndarray::Axis;

use super::examples::{Example, compute_differences, compute_pair_kernel};
use super::pairs::flatten_pairs;
use super::{ComparisonSvm, Comparisons};
use crate::data::Features;
use crate::error::{Error, Result, check_positive, ensure};
use crate::features::Scaler;
use crate::kernel::{GammaRule, Gram, Kernel, KernelFunction, Points, PrecomputedRows, Symmetry};
use crate::parallel::Job;
use crate::predict::{Expansion, Predictor};
use crate::solver::{Dual, Form, Report};
use crate::svm::Gamma;
use crate::svm::binary::{BinaryProblem, check_hard_margin};
use crate::svm::binary_params::binary_params;

/// The ratio of tied to unequal weight. At a ratio of 1, rounding would decide the sign of b.
const TIE_WEIGHT_FACTOR: f64 = 1.1;

binary_params!(ComparisonParams {
    /// `None` selects it automatically.
    tie_weight: Option<f64>,
});

impl Default for ComparisonParams {
    fn default() -> Self {
        Self {
            kernel: Kernel::Linear,
            c: 1.0,
            gamma: Gamma::Rule(GammaRule::Median),
            degree: 3,
            coef0: 0.0,
            scale: true,
            tie_weight: None,
            tol: 1e-3,
            max_iter: None,
        }
    }
}

impl ComparisonParams {
    pub(crate) fn fit(&self, data: &Comparisons) -> Result<ComparisonSvm> {
        self.check_shared()?;
        self.tie_weight.map(|weight| check_positive("tie_weight", weight)).transpose()?;
        ensure!(self.max_iter != Some(0), Parameter, "max_iter is 0; choose 1 or more, or none");
        ensure!(
            self.kernel != Kernel::Precomputed,
            Parameter,
            "kernel is \"precomputed\", but pairs are given by their features; choose a built-in kernel"
        );
        let (x, weight_ratio) = (flatten_pairs(data.pairs)?, data.compute_weight_ratio()?);
        Job::run(f64::INFINITY, |job| self.train(data, (&x).into(), weight_ratio, job))
    }

    fn fit_scaler(&self, x: Features, rows: &[usize], weights: &[f64]) -> Result<Scaler> {
        let centre = matches!(self.kernel, Kernel::Linear | Kernel::Rbf);
        let mut scaler = Scaler::fit(x, rows, weights, centre, self.scale)?;
        // The input is dense, and so are the differences of its items.
        scaler.sparse = None;
        if self.scale {
            // The paper divides by the sample standard deviation.
            let count = weights.iter().sum::<f64>().max(rows.len() as f64);
            scaler.factor.iter_mut().for_each(|factor| *factor *= (1.0 - 1.0 / count).sqrt());
        }
        Ok(scaler)
    }

    fn train(
        &self,
        data: &Comparisons,
        x: Features,
        weight_ratio: f64,
        job: &Job,
    ) -> Result<ComparisonSvm> {
        let rows: Vec<usize> = (0..x.rows()).filter(|row| data.weight(row / 2) > 0.0).collect();
        let weights: Vec<f64> = rows.iter().map(|row| data.weight(row / 2)).collect();
        let scaler = self.fit_scaler(x, &rows, &weights)?;
        let kernel = self.build_kernel(x, &scaler, &rows, &weights)?;
        let items = Points::new(&scaler, x, &rows);
        let examples = Example::build_shuffled(rows.iter().step_by(2).map(|row| data.y[row / 2]));
        let matrix;
        let (kind, points) = if kernel.kind.is_linear() {
            (Kernel::Linear, compute_differences(&items, &examples))
        } else {
            matrix = compute_pair_kernel(kernel, &items, &examples, job)?;
            let all: Vec<usize> = (0..examples.len()).collect();
            let given = PrecomputedRows::new((&matrix).into(), Symmetry::Exact, &all, None);
            (Kernel::Precomputed, Points::precomputed(given))
        };
        let (dual, report, tie_weight) = self.solve(
            KernelFunction { kind, ..kernel },
            &points,
            &examples,
            &weights,
            weight_ratio,
            job,
        )?;

        let margin = -1.0 / dual.intercepts[0];
        let (mut coefficients, mut support) = (vec![0.0; rows.len()], Vec::new());
        for &(index, value) in &dual.columns[0] {
            let Example { from, to, .. } = examples[index as usize];
            coefficients[to as usize] += margin * value;
            coefficients[from as usize] -= margin * value;
            support.push(rows[to as usize] / 2);
        }
        support.sort_unstable();
        support.dedup();
        let terms = (0..).zip(coefficients).filter(|term| term.1 != 0.0).collect();
        let rank = Dual { columns: vec![terms], intercepts: vec![0.0] };
        Ok(ComparisonSvm {
            params: self.clone(),
            predictor: Predictor::new(scaler, Expansion::new(kernel, &items, &[rank])),
            gamma: kernel.kind.has_gamma().then_some(kernel.gamma),
            margin,
            tie_weight,
            support_labels: support.iter().map(|&pair| data.y[pair]).collect(),
            support_pairs: data.pairs.select(Axis(0), &support),
            support,
            report,
            training_pair_count: data.y.len(),
        })
    }

    /// Returns the binary SVM, whose bias is negative, its report and the tie weight used.
    fn solve(
        &self,
        kernel: KernelFunction,
        points: &Points<f64>,
        examples: &[Example],
        item_weights: &[f64],
        weight_ratio: f64,
        job: &Job,
    ) -> Result<(Dual<f64>, Report, f64)> {
        let labels: Vec<u32> = examples.iter().map(|example| example.label).collect();
        check_hard_margin(
            self.c,
            kernel.kind,
            points,
            points.indices().zip(labels.iter().copied()),
            job,
        )?;
        let gram = Gram::new(kernel, points, points.indices().collect(), None)?;
        let stopping = self.stopping();
        let binary = BinaryProblem {
            gram: &gram,
            form: Form::Hinge { exact_bias: true },
            targets: &[],
            nu: 0.0,
            labels: &labels,
            c: self.c,
            stopping,
            threaded: true,
        };
        let automatic_weights =
            [0.5, 1.0].map(|fraction| (fraction * TIE_WEIGHT_FACTOR * weight_ratio).max(1.0));
        let mut state = binary.create_state();
        for tie_weight in self.tie_weight.map_or(automatic_weights.to_vec(), |weight| vec![weight])
        {
            let weight = |index: usize| {
                item_weights[examples[index].to as usize]
                    * [tie_weight, 1.0][labels[index] as usize]
            };
            let report = binary.solve(&mut state, weight, job)?;
            // The bias is accurate only to within `tol`.
            if state.bias < -self.tol.min(0.1) {
                return Ok((binary.extract_dual(&state, |index| index), report, tie_weight));
            }
        }
        Err(Error::Data(format!(
            "the fitted bias is {:.3} and must be negative, since any other value would \
             reverse the ranks; raise tie_weight, C or max_iter",
            state.bias
        )))
    }
}
