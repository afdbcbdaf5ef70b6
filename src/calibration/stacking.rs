//! Stacking: fitting the calibrator to the out-of-fold features of the components.
//!
//! The calibrator's weights are a sum of a few directions with non-negative slopes, so a class's
//! probability can only rise with its scores. The fit is then shrunk towards a simpler model: if it
//! gains `χ²/2` in log likelihood with `df` parameters that were chosen on the same rows, the
//! fraction `1 − df/χ²` of the step is kept (the heuristic shrinkage of van Houwelingen and le
//! Cessie). The simpler model is the class priors or, where the SVMs fit the residuals of another
//! component, the logit components alone, themselves shrunk towards the priors.

use faer::Mat;

use super::regression::Evaluation;
use super::{CalibrationParams, Calibrator, Prior, Regression, ScoreFeatures};
use crate::parallel;

/// The prior precision of an offset, in effective rows.
const OFFSET_PRECISION: f64 = 10.0;
/// The prior precisions of the slopes. That of logits is high, because they are nearly calibrated.
const LOGIT_PRECISION: f64 = 12.0;
const SCORE_PRECISION: f64 = 1.5;
const TAIL_PRECISION: f64 = 0.5;
const VOTE_PRECISION: f64 = 2.0;
/// The relative prior weights of a grid and of a logit component that are fitted independently.
const GRID_BLEND_WEIGHT: f64 = 0.7;
const LOGIT_BLEND_WEIGHT: f64 = 0.5;
/// The sum of those weights. It exceeds 1 because an average of models is underconfident.
const TOTAL_BLEND_WEIGHT: f64 = 1.2;
/// The degrees of freedom of the step to the logit components, and of the step to the SVMs.
const LOGIT_DEGREES_OF_FREEDOM: f64 = 1.0;
const GRID_DEGREES_OF_FREEDOM: f64 = 2.0;
/// Label smoothing moves the weight of this many rows from the labels to the class priors.
const SMOOTHING_ROW_COUNT: f64 = 0.7;
/// Shrinkage keeps at least this fraction of a step, so that rows keep the ranking of the scores.
const MIN_KEPT_FRACTION: f64 = 1e-3;

/// How the calibrator treats the scores of a component.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum StackingInput {
    /// Logits, whose weight is fitted unless it is fixed.
    Logits { fixed_weight: Option<f64> },
    /// A grid of SVMs, whose scores include `slope` times the logits of the component `index` if
    /// they fit its residuals: `mean` is then `(index, slope)`.
    Grid { mean: Option<(usize, f64)> },
}

/// The regression of labels on the components' out-of-fold features.
pub(crate) struct Stacking<'s> {
    pub inputs: &'s [StackingInput],
    /// For each component, by row and class.
    pub features: &'s [Vec<ScoreFeatures>],
    pub labels: &'s [u32],
    /// The effective weight of each row.
    pub weights: &'s [f64],
    /// For each class, the log of the factor from its effective weights to its sample weights.
    pub logit_shifts: &'s [f64],
    pub params: &'s CalibrationParams,
    /// The calibrator before any fit; see [`Calibrator::from_params`].
    pub initial: &'s Calibrator,
    /// The degrees of freedom of everything else that was learnt on these rows.
    pub degrees_of_freedom: f64,
}

/// The optimum of a [`Stacking`], before shrinkage.
pub(crate) struct StackingFit<'s> {
    stacking: &'s Stacking<'s>,
    regression: Regression<'s>,
    directions: Vec<Direction>,
    optimum: Evaluation,
}

/// A direction in the space of the calibrator's weights.
struct Direction {
    /// One for each component.
    weights: Vec<ScoreFeatures>,
    prior: Prior,
    uses_grid: bool,
}

impl Calibrator {
    /// The calibrator with the values of `params`, and defaults for the others.
    pub fn from_params(
        params: &CalibrationParams,
        inputs: &[StackingInput],
        grid: ndarray::ArrayView2<f64>,
    ) -> Self {
        let get_weights = |input: &StackingInput| match input {
            StackingInput::Logits { fixed_weight } => {
                ScoreFeatures::from_score(fixed_weight.unwrap_or(0.0))
            }
            StackingInput::Grid { .. } => params.get_grid_weights(grid.ncols()),
        };
        Self {
            sharpness: params.sharpness(),
            weights: inputs.iter().map(get_weights).collect(),
            offsets: params.get_offsets(grid),
        }
    }
}

impl Stacking<'_> {
    fn is_fitted_logit(&self, index: usize) -> bool {
        self.inputs[index] == StackingInput::Logits { fixed_weight: None }
    }

    /// The `(index, slope)` of the mean function of a grid, if that component's weight is fitted.
    fn get_fitted_mean(&self, input: StackingInput) -> Option<(usize, f64)> {
        match input {
            StackingInput::Grid { mean } => mean.filter(|&(index, _)| self.is_fitted_logit(index)),
            StackingInput::Logits { .. } => None,
        }
    }

    /// The prior mean of each component's slope, relative to its slope if it stood alone.
    fn compute_blend_weights(&self) -> Vec<f64> {
        let is_residual = |index: usize| self.get_fitted_mean(self.inputs[index]).is_some();
        let get_weight = |(index, input): (usize, &StackingInput)| match input {
            StackingInput::Grid { .. } if !is_residual(index) => GRID_BLEND_WEIGHT,
            _ if self.is_fitted_logit(index) => LOGIT_BLEND_WEIGHT,
            _ => 0.0,
        };
        let weights: Vec<f64> = self.inputs.iter().enumerate().map(get_weight).collect();
        let is_blend = weights.iter().filter(|&&weight| weight > 0.0).count() > 1;
        let scale = TOTAL_BLEND_WEIGHT / weights.iter().sum::<f64>();
        weights
            .iter()
            .map(|&weight| if is_blend && weight > 0.0 { scale * weight } else { 1.0 })
            .collect()
    }

    fn make_directions(&self) -> Vec<Direction> {
        let mut directions = Vec::new();
        if self.params.temperature.is_some() {
            return directions;
        }
        for (index, blend_weight) in self.compute_blend_weights().into_iter().enumerate() {
            let input = self.inputs[index];
            let uses_grid = matches!(input, StackingInput::Grid { .. });
            let mut push = |features: ScoreFeatures, mean: f64, precision: f64| {
                let mut weights = vec![ScoreFeatures::ZERO; self.inputs.len()];
                weights[index] = features;
                // The mean function is subtracted, so the slope measures what the SVMs add to it.
                if let Some((mean_index, slope)) = self.get_fitted_mean(input) {
                    weights[mean_index].score = -slope * features.score;
                }
                directions.push(Direction { weights, prior: Prior { mean, precision }, uses_grid });
            };
            let score = ScoreFeatures::from_score(1.0);
            if self.is_fitted_logit(index) {
                push(score, blend_weight, LOGIT_PRECISION);
            }
            if uses_grid {
                push(score, blend_weight * self.initial.weights[index].score, SCORE_PRECISION);
            }
            if uses_grid && self.params.tail_weight.is_none() {
                push(ScoreFeatures { tail: 1.0, ..ScoreFeatures::ZERO }, 0.0, TAIL_PRECISION);
                // The slope beyond the margin may fall to half of the slope within it.
                push(ScoreFeatures { tail: -0.5, ..score }, 0.0, TAIL_PRECISION);
            }
            if uses_grid && self.params.vote_weight.is_none() {
                // A tenth of the score remains, so confidence still rises where the votes saturate.
                push(ScoreFeatures { vote: 0.9, ..score }, 0.0, VOTE_PRECISION);
            }
        }
        directions
    }

    /// The calibrator's weights when all slopes are 0.
    fn get_fixed_weights(&self) -> Vec<ScoreFeatures> {
        let get_weights = |(input, &weights): (&StackingInput, &ScoreFeatures)| match input {
            StackingInput::Grid { .. } if self.params.temperature.is_none() => {
                ScoreFeatures { score: 0.0, ..weights }
            }
            _ => weights,
        };
        self.inputs.iter().zip(&self.initial.weights).map(get_weights).collect()
    }

    fn has_fixed_offsets(&self) -> bool {
        self.params.offsets.is_some() || self.params.temperature.is_some()
    }

    /// What `weights` take off the offset of `class`. Logits include their own intercepts, so the
    /// grid's default offset is removed in proportion to their weight.
    fn compute_offset_correction(&self, weights: &[ScoreFeatures], class: usize) -> f64 {
        let indices = (0..weights.len()).filter(|&index| self.is_fitted_logit(index));
        let logit_weight: f64 = indices.map(|index| weights[index].score).sum();
        if self.has_fixed_offsets() { 0.0 } else { logit_weight * self.initial.offsets[class] }
    }

    /// Rows × classes: the features times `weights`, plus `get_offset(class)`.
    fn combine_features(
        &self,
        weights: &[ScoreFeatures],
        get_offset: impl Fn(usize) -> f64,
    ) -> Mat<f64> {
        let class_count = self.logit_shifts.len();
        let offsets: Vec<f64> = (0..class_count).map(get_offset).collect();
        let mut sums = Mat::from_fn(self.labels.len(), class_count, |_, class| offsets[class]);
        let terms = self.features.iter().zip(weights).filter(|term| *term.1 != ScoreFeatures::ZERO);
        for (features, weights) in terms {
            for class in 0..class_count {
                let rows =
                    sums.col_as_slice_mut(class).iter_mut().zip(features.chunks_exact(class_count));
                rows.for_each(|(sum, row)| *sum += row[class].dot(weights));
            }
        }
        sums
    }

    /// Minimises the penalised log loss.
    pub fn fit(&self) -> StackingFit<'_> {
        let (class_count, total) = (self.logit_shifts.len(), self.weights.iter().sum::<f64>());
        let mut priors = vec![0.0; class_count];
        for (&label, weight) in self.labels.iter().zip(self.weights) {
            priors[label as usize] += weight / total;
        }
        let directions = self.make_directions();
        // A class without held-out rows is excluded, or the others would rise at its expense.
        let base = self.combine_features(&self.get_fixed_weights(), |class| match priors[class] {
            0.0 => f64::NEG_INFINITY,
            _ => -self.logit_shifts[class],
        });
        let features = parallel::map(&directions, |Direction { weights, .. }| {
            self.combine_features(weights, |class| -self.compute_offset_correction(weights, class))
        });
        // The offset of a rare class has a weak prior, so that it can match the class's rate.
        let get_offset_prior = |(&mean, &prior): (&f64, &f64)| {
            let precision =
                OFFSET_PRECISION * (prior * class_count as f64).clamp(1e-3, 1.0).powi(2);
            let is_fixed = self.has_fixed_offsets() || prior == 0.0;
            if is_fixed { Prior::fixed(mean) } else { Prior { mean, precision } }
        };
        let offset_priors = self.initial.offsets.iter().zip(&priors).map(get_offset_prior);
        let smoothing = SMOOTHING_ROW_COUNT / (total + 1.0);
        let regression = Regression {
            priors: directions
                .iter()
                .map(|direction| direction.prior)
                .chain(offset_priors)
                .collect(),
            base,
            features,
            targets: Regression::smooth_labels(self.labels, |_| smoothing, &priors),
            weights: self.weights,
        };
        StackingFit { optimum: regression.minimise(), stacking: self, regression, directions }
    }
}

impl StackingFit<'_> {
    /// The weighted log loss of each row.
    pub fn row_losses(&self) -> &[f64] {
        &self.optimum.losses
    }

    /// What to add to the sum of the row losses for the prior and the degrees of freedom.
    pub fn penalty(&self) -> f64 {
        self.optimum.objective - self.optimum.loss() + self.stacking.degrees_of_freedom
    }

    /// The shrunk calibrator, and the fraction of the loss without the SVMs that they remove.
    pub fn into_calibrator(self) -> (Calibrator, f64) {
        let Self { stacking, mut regression, directions, optimum } = self;
        // The offsets are fitted again each time, which keeps every class at its rate.
        let mut refit = |get_prior: &dyn Fn(usize) -> Prior| {
            (0..directions.len()).for_each(|index| regression.priors[index] = get_prior(index));
            regression.minimise()
        };
        let mut simpler = refit(&|_| Prior::fixed(0.0));
        let mut loss_without_svms = simpler.loss();
        let logit_count = directions.iter().filter(|direction| !direction.uses_grid).count();
        if logit_count > 0 {
            let logits_alone = refit(&|index| match directions[index].uses_grid {
                true => Prior::fixed(0.0),
                false => Prior { mean: 1.0 / logit_count as f64, precision: LOGIT_PRECISION },
            });
            loss_without_svms = logits_alone.loss();
            if stacking.inputs.iter().any(|&input| stacking.get_fitted_mean(input).is_some()) {
                let slopes = shrink_step(&simpler, &logits_alone, LOGIT_DEGREES_OF_FREEDOM);
                simpler = refit(&|index| Prior::fixed(slopes[index]));
            }
        }
        let degrees_of_freedom = GRID_DEGREES_OF_FREEDOM + stacking.degrees_of_freedom;
        let slopes = shrink_step(&simpler, &optimum, degrees_of_freedom);
        let parameters = refit(&|index| Prior::fixed(slopes[index])).parameters;
        let (slopes, offsets) = parameters.split_at(directions.len());

        let mut weights = stacking.get_fixed_weights();
        for (direction, &slope) in directions.iter().zip(slopes) {
            let terms = weights.iter_mut().zip(&direction.weights);
            terms.for_each(|(sum, term)| sum.add_scaled(slope, term));
        }
        let correct =
            |(class, offset)| offset - stacking.compute_offset_correction(&weights, class);
        let offsets = offsets.iter().enumerate().map(correct).collect();
        let calibrator = Calibrator { sharpness: stacking.initial.sharpness, weights, offsets };
        (calibrator, 1.0 - optimum.loss() / loss_without_svms)
    }
}

/// The parameters part of the way from `simpler` to `fitted`, which has `degrees_of_freedom` more.
fn shrink_step(simpler: &Evaluation, fitted: &Evaluation, degrees_of_freedom: f64) -> Vec<f64> {
    let chi_squared = (2.0 * (simpler.loss() - fitted.loss())).max(f64::MIN_POSITIVE);
    let fraction = (1.0 - degrees_of_freedom / chi_squared).max(MIN_KEPT_FRACTION);
    let pairs = simpler.parameters.iter().zip(&fitted.parameters);
    pairs.map(|(from, to)| from + fraction * (to - from)).collect()
}
