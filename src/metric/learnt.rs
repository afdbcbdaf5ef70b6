//! Learns a kernel: initialises its parameters, optimises them, and converts them to a candidate.

use std::collections::BTreeMap;

use faer::Mat;
use foldhash::HashSet;

use super::batches::BatchSampler;
use super::family::{KernelFamily, L1, L1Variable, Parameters, RBF, TermParameters};
use super::whitening::Whitening;
use super::{
    COMPARISON_ROWS, GAMMA_FACTORS_AND_RIDGES, KernelCandidate, KernelLearner, TransformData,
    find_better_alternative, warp,
};
use crate::error::Result;
use crate::features::{ColumnShape, FeatureTransform, Marginal, Variable};
use crate::kernel::{KernelParams, WIDTH_COUNT, expand_widths};
use crate::parallel;

/// The L1 term has at most this many variables, because each one slows every prediction.
const MAX_L1_VARIABLES: usize = 40;
/// A variable's initial weight is its importance to this power; ½ would give its effect size.
const IMPORTANCE_EXPONENT: f64 = 0.35;
/// Importance is floored at this fraction of its mean, because a variable may act only through
/// interactions.
const MIN_RELATIVE_IMPORTANCE: f64 = 0.1;
/// Typical distances and neighbour counts are estimated from all pairs among this many rows.
const DISTANCE_ROWS: usize = 250;

/// A family of kernels, with the columns behind its parameters.
struct LearningProblem<'m> {
    family: KernelFamily<'m>,
    /// The index and transform of each column of the RBF term.
    numeric_columns: Vec<(usize, ColumnShape)>,
    initial: Parameters,
}

impl KernelLearner<'_> {
    /// The learnt kernel, followed by an isotropic one if that is clearly better.
    ///
    /// `importance` is the variance that each marginal explains in the additive model. For
    /// `min_neighbours`, see [`LearningProblem::build_candidate`].
    pub fn learn_kernels(
        &self,
        data: TransformData,
        importance: Option<&[f64]>,
        min_neighbours: f64,
    ) -> Result<Vec<KernelCandidate>> {
        self.job.begin_stage("learning the kernel", 0);
        let Some(problem) = self.build_problem(data, importance) else { return Ok(Vec::new()) };

        let (learnt, optimism) = self.optimise_parameters(&problem.family, &problem.initial)?;
        let build_candidate =
            |parameters| problem.build_candidate(self, parameters, data, min_neighbours);
        let mut candidates =
            vec![KernelCandidate { optimism, has_learnt_gamma: true, ..build_candidate(&learnt)? }];
        let alternative = self.find_isotropic_alternative(&problem, learnt.clone());
        candidates.extend(alternative.as_ref().map(build_candidate).transpose()?);
        Ok(candidates)
    }

    /// The initial log weight of each variable, with mean 0.
    fn compute_initial_log_weights(&self, importance: &[f64]) -> Vec<f64> {
        // Importance at the chance level is ignored, also for selecting variables: cross-validation
        // could not distinguish such a selection from a real effect.
        let chance = 2.0 / self.weights.iter().sum::<f64>();
        let excess: Vec<f64> = importance.iter().map(|value| (value - chance).max(0.0)).collect();
        let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
        let floor = MIN_RELATIVE_IMPORTANCE * mean(&excess) + chance;

        let logs: Vec<f64> =
            excess.iter().map(|value| IMPORTANCE_EXPONENT * (value + floor).ln()).collect();
        let centre = mean(&logs);
        logs.iter().map(|log| log - centre).collect()
    }

    /// The non-constant numeric columns with their transforms, and their transformed values.
    fn transform_numeric_columns(
        &self,
        data: TransformData,
    ) -> (Vec<(usize, ColumnShape)>, Mat<f64>) {
        let (mut columns, scaler) =
            (data.isotropic.map.list_numeric_columns(), &data.isotropic.map.scaler);
        if scaler.sparse.is_some() {
            // The points are dense, so they have only the sparse columns that screening has selected.
            let selected: HashSet<usize> =
                data.marginals.iter().map(|marginal| marginal.variable.column).collect();
            columns.retain(|(column, _)| selected.contains(column));
        }
        let standardise = |row: usize, (column, input): (usize, usize)| {
            let value = self.x.get_value(self.sample.rows[row], column);
            if value.is_nan() { 0.0 } else { (value - scaler.centre[input]) * scaler.factor[input] }
        };
        let shapes =
            warp::fit_transforms(|row, j| standardise(row, columns[j]), columns.len(), self.sample);
        let used: Vec<_> = columns.iter().zip(shapes).filter(|(_, s)| s.weight > 0.0).collect();
        let values = Mat::from_fn(self.sample.len(), used.len(), |row, j| {
            used[j].1.apply(standardise(row, *used[j].0))
        });
        (used.into_iter().map(|(column, shape)| (column.0, shape)).collect(), values)
    }

    /// The variables of the L1 term with their initial log weights, numeric ones first.
    fn select_l1_variables<'m>(
        &self,
        marginals: &'m [Marginal],
        importance: Option<&[f64]>,
    ) -> Vec<(&'m Marginal, f64)> {
        let log_weights = importance.map_or_else(
            || vec![0.0; marginals.len()],
            |importance| self.compute_initial_log_weights(importance),
        );
        let mut selected: Vec<(&Marginal, f64)> = marginals.iter().zip(log_weights).collect();
        if selected.len() > MAX_L1_VARIABLES {
            // Ties go to the categories, which the RBF term lacks, and never depend on the column order.
            let rows = &self.sample.rows[..self.sample.len().min(DISTANCE_ROWS)];
            selected.sort_by_cached_key(|(marginal, _)| {
                (!marginal.variable.has_levels(), marginal.compute_checksum(self.x, rows))
            });
            selected.sort_by(|a, b| b.1.total_cmp(&a.1));
            selected.truncate(MAX_L1_VARIABLES);
        }
        selected.sort_by_key(|(marginal, _)| marginal.variable.has_levels());
        selected
    }

    /// None if every column is constant.
    fn build_problem<'m>(
        &self,
        data: TransformData<'m>,
        importance: Option<&[f64]>,
    ) -> Option<LearningProblem<'m>> {
        let (marginals, l1_weights): (Vec<_>, _) =
            self.select_l1_variables(data.marginals, importance).into_iter().unzip();
        let (numeric_columns, values) = self.transform_numeric_columns(data);
        let locate_rows = |&marginal: &&'m Marginal| {
            let variable = &marginal.variable;
            let locate = |&row: &usize| variable.locate(self.x.get_value(row, variable.column));
            L1Variable { marginal, positions: self.sample.rows.iter().map(locate).collect() }
        };
        let family = KernelFamily {
            whitening: Whitening::new(&values, self.sample),
            numeric_values: Mat::from_fn(values.ncols(), values.nrows(), |j, row| {
                values[(row, j)] as f32
            }),
            variables: parallel::map(&marginals, locate_rows),
        };
        // Each narrower width, and the L1 term, start with a weight that is `e` times smaller.
        let build_term = |weights, offset: f64| TermParameters {
            gamma: 0.0,
            mix: std::array::from_fn(|width| -(offset + width as f64)),
            weights,
        };
        let mut initial = Parameters {
            ridge: GAMMA_FACTORS_AND_RIDGES[0].1.ln(),
            alpha: 0.0,
            terms: [build_term(vec![0.0; numeric_columns.len()], 0.0), build_term(l1_weights, 1.0)],
            log_scales: marginals
                .iter()
                .map(|marginal| vec![0.0; marginal.count_log_scales()])
                .collect(),
        };
        if numeric_columns.is_empty() && marginals.is_empty() {
            return None;
        }
        let distances = self.compute_median_distances(&family, &initial);
        for (term, distance) in initial.terms.iter_mut().zip(distances) {
            term.gamma = -distance.ln() - 0.5;
        }
        Some(LearningProblem { family, numeric_columns, initial })
    }

    fn list_distance_rows(&self) -> Vec<usize> {
        (0..self.sample.len().min(DISTANCE_ROWS)).collect()
    }

    /// The median of each term's non-zero distances; 1 if there are none.
    fn compute_median_distances(&self, family: &KernelFamily, parameters: &Parameters) -> [f64; 2] {
        let kernel = family.parametrise::<f32>(parameters);
        let points = kernel.compute_points(&self.list_distance_rows()).points;
        kernel.compute_distances(&points).map(|matrix| {
            let distances = matrix.iter().flat_map(iterate_upper_triangle).filter(|&d| d > 1e-12);
            let distances: Vec<f64> = distances.collect();
            if distances.is_empty() { 1.0 } else { warp::compute_median(distances) }
        })
    }

    /// The initial RBF term alone at another γ, if that is clearly better than `learnt`.
    fn find_isotropic_alternative(
        &self,
        problem: &LearningProblem,
        learnt: Parameters,
    ) -> Option<Parameters> {
        problem.numeric_columns.first()?;
        let build_isotropic = |&(factor, ridge): &(f64, f64)| {
            let mut parameters = Parameters { ridge: f64::ln(ridge), ..problem.initial.clone() };
            parameters.terms[RBF].gamma += f64::ln(factor) + 0.5;
            parameters.terms[RBF].mix[1..].fill(f64::NEG_INFINITY);
            parameters.terms[L1].weights.clear();
            parameters
        };
        let alternatives = GAMMA_FACTORS_AND_RIDGES[1..].iter().map(build_isotropic);
        let mut kernels: Vec<Parameters> = [learnt].into_iter().chain(alternatives).collect();
        let batch = BatchSampler::new(self).draw_batch(COMPARISON_ROWS);
        let losses: Vec<f64> = parallel::map(&kernels, |parameters| {
            let matrix = problem.family.parametrise(parameters).compute_kernel_matrix(&batch.rows);
            batch.compute_loss(matrix, parameters.ridge.exp())
        });
        find_better_alternative(&losses).map(|index| kernels.swap_remove(index))
    }
}

/// The entries above the diagonal of a matrix, whose columns may be padded.
fn iterate_upper_triangle(matrix: &Mat<f32>) -> impl Iterator<Item = f64> {
    (0..matrix.ncols()).flat_map(|j| matrix.col_as_slice(j)[..j].iter().map(|&value| value.into()))
}

impl LearningProblem<'_> {
    /// The kernel that `parameters` describe.
    ///
    /// A width at which a row's kernel values with all other rows sum to less than `min_neighbours`
    /// acts as a ridge, and has no low-rank approximation, so its weight is moved to the ridge.
    fn build_candidate(
        &self,
        learner: &KernelLearner,
        parameters: &Parameters,
        data: TransformData,
        min_neighbours: f64,
    ) -> Result<KernelCandidate> {
        let kernel = self.family.parametrise::<f32>(parameters);
        let (mut mixes, mut ridge) = (kernel.mixes, parameters.ridge.exp());
        let rows = learner.list_distance_rows();
        let pair_count = (rows.len() * (rows.len() - 1) / 2) as f64;
        let widest_kernels = kernel.compute_widest_kernels(&kernel.compute_points(&rows).points);
        for (mix, widest) in mixes.iter_mut().zip(widest_kernels) {
            let mut sums = [0.0; WIDTH_COUNT];
            for value in widest.iter().flat_map(iterate_upper_triangle) {
                sums.iter_mut().zip(expand_widths(value)).for_each(|(sum, term)| *sum += term);
            }
            for (weight, sum) in mix.iter_mut().zip(sums).skip(1) {
                if sum / pair_count * (learner.sample.len() as f64) < min_neighbours {
                    ridge += std::mem::take(weight);
                }
            }
        }
        let total: f64 = mixes.as_flattened().iter().sum();
        let [width_mix, l1_mix] = mixes.map(|mix| mix.map(|weight| weight / total));
        let [rbf, l1] = &parameters.terms;
        // Weights with mean square 1 make γ comparable with that of an isotropic kernel.
        let squares = rbf.weights.iter().map(|weight| (2.0 * weight).exp());
        let mean_square = match rbf.weights.len() {
            0 => 1.0,
            count => squares.sum::<f64>() / count as f64,
        };
        let (gamma, column_count) =
            (rbf.gamma.exp() * mean_square, data.isotropic.map.input_count());
        let mut transform = FeatureTransform {
            columns: vec![ColumnShape::UNUSED; column_count],
            ..FeatureTransform::default()
        };
        for (&(j, shape), weight) in self.numeric_columns.iter().zip(&rbf.weights) {
            transform.columns[j] =
                ColumnShape { weight: shape.weight * weight.exp() / mean_square.sqrt(), ..shape };
        }
        if let Some(whitening) = self.family.whitening.as_ref().filter(|_| parameters.alpha != 0.0)
        {
            let [matrix, _] = whitening.compute_matrix_and_derivative::<f64>(parameters.alpha);
            transform.whitening = matrix.row_iter().flat_map(|row| row.iter().copied()).collect();
        }
        let has_l1 = l1_mix != [0.0; WIDTH_COUNT];
        let l1_variables =
            self.family.variables.iter().zip(&l1.weights).zip(&parameters.log_scales);
        for ((L1Variable { marginal, .. }, weight), log_scales) in l1_variables.filter(|_| has_l1) {
            let Variable { column, part, .. } = marginal.variable;
            transform.l1_weights.resize(column_count, BTreeMap::new());
            transform.l1_scales.resize(column_count, BTreeMap::new());
            transform.l1_weights[column].insert(part, (weight + l1.gamma).exp() / gamma);
            transform.l1_scales[column].insert(part, log_scales.clone());
        }
        let params = KernelParams {
            metric: transform,
            width_mix: Some(width_mix),
            l1_mix: has_l1.then_some(l1_mix),
        };
        let spec = data.isotropic.with_gamma(gamma).with_params(
            &params,
            learner.x,
            data.sample,
            data.marginals,
        )?;
        Ok(KernelCandidate { ridge: Some(ridge / total), ..spec.into() })
    }
}
