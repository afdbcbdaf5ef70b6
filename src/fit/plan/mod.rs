//! The plan of a fit: which stages run, and on how many rows.
//!
//! It is a pure function of the data's dimensions and the parameters. The last stages also depend
//! on the gain that the search measured, so [`FitPlan::plan_final_stages`] plans them after it.

mod description;
mod network;
#[cfg(test)]
mod tests;
mod thresholds;

pub(super) use self::network::NetworkPlan;
pub(super) use self::thresholds::MIN_SUBSAMPLE_CLASS_ROWS;
use self::thresholds::*;
use super::{FixedParams, Search, Target, TuningParams};
use crate::components::LogitComponentKind;
use crate::features::ColumnLimits;
use crate::svm::{AllInOneParams, Components, Cost, Gamma};
use crate::validation::CrossValidation;

/// The properties of the training data that a plan depends on.
#[derive(Clone, Copy, Debug)]
pub(super) struct DataProfile {
    pub row_count: usize,
    pub column_count: usize,
    /// 1 for two classes, and otherwise the class count.
    pub score_column_count: usize,
    /// Whether the kernel reads the rows in sparse form.
    pub is_sparse: bool,
    /// Whether categories or missing values are encoded before the kernel reads them.
    pub is_encoded: bool,
    pub has_groups: bool,
    /// Whether the last columns are a text model's scores for the same classes.
    pub has_text_scores: bool,
}

/// The parameters that a plan depends on.
#[derive(Clone, Copy)]
pub(super) struct PlanParams<'p> {
    pub svm: &'p AllInOneParams,
    pub tuning: &'p TuningParams,
    pub fixed: &'p FixedParams,
    pub target: Target,
    /// SVMs times classes.
    pub grid_size: usize,
    /// Whether the search scores other class weights than those that are trained.
    pub has_search_grid: bool,
    pub allows_distant_model: bool,
}

/// A subset of the rows and of their folds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct SubsetPlan {
    /// The subsample's size before rare classes are topped up; none for all rows.
    pub row_count: Option<usize>,
    /// Folds are added until they hold out this many rows; none for all folds.
    pub held_out_row_count: Option<usize>,
    pub min_fold_count: usize,
}

/// How the kernel candidates are made.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct KernelPlan {
    pub subset: SubsetPlan,
    /// Whether column weights, transforms and the mixture of widths are learnt.
    pub is_learnt: bool,
    /// Whether a learnt kernel has only the screened columns, so that one of all columns competes.
    pub omits_columns: bool,
    /// Whether a candidate scales sparse columns by their frequency.
    pub scales_by_frequency: bool,
    /// Whether a much larger or smaller γ may be a candidate.
    pub compares_gammas: bool,
}

/// The search for C and γ.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct SearchPlan {
    /// Of the kernel's subset.
    pub subset: SubsetPlan,
    pub tunes_cost: bool,
    pub tunes_gamma: bool,
}

/// How the rank of the kernel is chosen.
#[derive(Clone, Copy, Debug, PartialEq)]
enum RankRule {
    Fixed(Option<usize>),
    /// A low rank is tried if the search shows that the SVMs gain little.
    LowIfSmallGain,
    /// The rank is searched, unless the search has validated the model on all rows.
    Search,
    AlwaysSearch,
}

/// The search for the rank.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct RankPlan {
    /// In ascending order.
    pub ranks: Vec<usize>,
    /// The exact kernel is chosen as soon as the SVMs have this gain.
    pub exact_kernel_gain: Option<f64>,
    /// Whether the exact kernel is chosen if the largest rank still lowers the loss.
    pub ends_with_exact_kernel: bool,
}

/// The stages up to the search.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct FitPlan {
    row_count: usize,
    pub has_folds: bool,
    /// Whether a stage needs the columns' marginal distributions.
    pub needs_marginals: bool,
    pub column_limits: ColumnLimits,
    pub logit_components: Vec<LogitComponentKind>,
    pub kernel: KernelPlan,
    /// None if C and γ are fixed.
    pub search: Option<SearchPlan>,
    pub calibrates: bool,
    /// Whether the rows are searched for clusters, whose folds may call for a second model.
    pub finds_clusters: bool,
    /// Whether the model may get a network that `logit_components` does not list.
    tries_network: bool,
    rank_rule: RankRule,
    max_rank: Option<usize>,
    /// Whether C is adjusted from the rows of the search to all rows.
    rescales_cost: bool,
    has_search_grid: bool,
}

/// What the final stages need to know of the search.
#[derive(Clone, Copy, Debug)]
pub(super) struct SearchSummary {
    pub row_count: usize,
    /// The fraction of the other components' loss that the SVMs remove; none if nothing was scored.
    pub gain: Option<f64>,
    /// Whether all rows have folds that can be scored.
    pub has_folds: bool,
}

/// The stages after the search.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct FinalPlan {
    /// The factor from the search's C to the C for all rows.
    pub cost_factor: f64,
    /// Whether the SVMs fit the residuals of the additive model, so that a low rank is not spent on
    /// what that already has.
    pub fits_residuals: bool,
    pub network: Option<NetworkPlan>,
    pub rank_search: Option<RankPlan>,
    /// Whether the calibrator is fitted anew. Otherwise that of the search stands, if there is one.
    pub calibrates: bool,
    /// The rows that the rank search and the calibration use; none for all.
    row_count: Option<usize>,
    min_fold_count: usize,
}

/// `target_count`, if a subsample of that size is worth drawing from `row_count` rows.
fn plan_subsample(row_count: usize, target_count: usize) -> Option<usize> {
    (row_count as f64 > MIN_SUBSAMPLING_RATIO * target_count as f64).then_some(target_count)
}

fn plan_column_limits(data: &DataProfile) -> ColumnLimits {
    let [min, max] = SPARSE_VARIABLE_COLUMN_RANGE;
    ColumnLimits {
        variables: match data.is_sparse {
            true => (MAX_DENSIFIED_VALUES / data.row_count).clamp(min, max),
            false => MAX_DENSE_VARIABLE_COLUMNS,
        },
        main_effects: MAX_MAIN_EFFECTS / data.score_column_count,
    }
}

impl FitPlan {
    pub fn new(data: &DataProfile, params: PlanParams) -> Self {
        let PlanParams { svm, tuning, fixed, target, .. } = params;
        let row_count = data.row_count;
        let has_given_splits = matches!(tuning.cv, CrossValidation::Splits(_));
        let follows_splits = has_given_splits && row_count <= MAX_DEFAULT_EXACT_ROWS;
        let min_fold_count = if has_given_splits || data.has_groups { MIN_GROUP_FOLDS } else { 1 };
        let subset = SubsetPlan {
            row_count: plan_subsample(row_count, KERNEL_SEARCH_ROWS).filter(|_| !follows_splits),
            held_out_row_count: None,
            min_fold_count,
        };
        let kernel = KernelPlan::new(data, params, subset);
        let search = SearchPlan::new(data, params, &kernel, follows_splits);

        let has_additive =
            fixed.mean_slope.or(fixed.calibration.additive_weight).is_some() || kernel.is_learnt;
        let has_l1_term = fixed.kernel.as_ref().is_some_and(|kernel| kernel.l1_mix.is_some());
        let calibrates =
            target == Target::CalibratedProbabilities && fixed.calibration.temperature.is_none();
        let has_text =
            data.has_text_scores && (calibrates || fixed.calibration.text_weight.is_some());
        let rank_rule = RankRule::new(svm, row_count);
        let fixed_network =
            fixed.network_step_count.map(|step_count| LogitComponentKind::Network { step_count });
        Self {
            row_count,
            has_folds: search.is_some() || calibrates || rank_rule.is_search(),
            needs_marginals: kernel.is_learnt
                || has_additive
                || has_l1_term
                || fixed_network.is_some(),
            column_limits: plan_column_limits(data),
            logit_components: (has_additive.then_some(LogitComponentKind::Additive).into_iter())
                .chain(has_text.then_some(LogitComponentKind::Text))
                .collect(),
            kernel,
            search,
            calibrates,
            finds_clusters: params.allows_distant_model && (calibrates || fixed.has_distant_model),
            tries_network: kernel.is_learnt
                && has_additive
                && fixed_network.is_none()
                && fixed.calibration.network_weight.is_none(),
            rank_rule,
            max_rank: tuning.last_rank,
            rescales_cost: svm.fixed_cost(1.0).is_none() && !tuning.search.has_costs(),
            has_search_grid: params.has_search_grid,
        }
        .with_component(fixed_network)
    }

    /// This plan, with `kind` as its last logit component if it is given.
    pub fn with_component(&self, kind: Option<LogitComponentKind>) -> Self {
        let mut plan = self.clone();
        plan.logit_components.extend(kind);
        plan
    }

    /// The rank of the kernel during the search; none for the exact kernel.
    pub fn search_rank(&self) -> Option<usize> {
        if let RankRule::Fixed(rank) = self.rank_rule { rank } else { None }
    }

    /// The smallest rank that the fit can end with, if it cannot end with the exact kernel.
    pub fn required_rank(&self) -> Option<usize> {
        let is_required = self.rank_rule.is_search() && self.row_count > MAX_EXACT_ROWS;
        is_required.then(|| list_ranks(self.row_count, None)[0])
    }

    pub fn plan_final_stages(&self, search: SearchSummary) -> FinalPlan {
        let row_count = self.row_count;
        let has_small_gain = self.logit_components.contains(&LogitComponentKind::Additive)
            && search.gain.is_some_and(|gain| gain < MIN_EXACT_KERNEL_GAIN);
        let is_validated = search.gain.is_some()
            && search.row_count == row_count
            && !self.has_search_grid
            && self.rank_rule != RankRule::AlwaysSearch
            && !(self.rank_rule == RankRule::LowIfSmallGain && has_small_gain);
        let validates = search.has_folds && !is_validated;
        let rank_search = self.plan_rank_search(has_small_gain).filter(|_| validates);
        let calibrates = self.calibrates && validates;
        FinalPlan {
            cost_factor: match self.rescales_cost {
                true => compute_cost_factor(search.row_count, row_count),
                false => 1.0,
            },
            fits_residuals: (calibrates || rank_search.is_some())
                && has_small_gain
                && self.kernel.is_learnt
                && row_count > search.row_count,
            network: NetworkPlan::new(row_count, self.kernel.subset.min_fold_count)
                .filter(|_| self.tries_network && calibrates),
            rank_search,
            calibrates,
            row_count: plan_subsample(row_count, MAX_VALIDATION_ROWS),
            min_fold_count: self.kernel.subset.min_fold_count,
        }
    }

    fn plan_rank_search(&self, has_small_gain: bool) -> Option<RankPlan> {
        let is_optional = self.rank_rule == RankRule::LowIfSmallGain;
        (self.rank_rule.is_search() || is_optional && has_small_gain).then(|| RankPlan {
            ranks: list_ranks(self.row_count, self.max_rank),
            exact_kernel_gain: is_optional.then_some(MIN_EXACT_KERNEL_GAIN),
            ends_with_exact_kernel: self.row_count <= MAX_EXACT_ROWS
                && (is_optional || self.max_rank.is_none()),
        })
    }
}

impl KernelPlan {
    fn new(data: &DataProfile, params: PlanParams, subset: SubsetPlan) -> Self {
        let PlanParams { svm, tuning, fixed, target, .. } = params;
        let is_free = svm.scale && fixed.kernel.is_none() && target != Target::Labels;
        let is_tuned = match svm.kernel.has_gamma() {
            true => svm.gamma == Gamma::Tune,
            false => svm.c == Cost::Tune,
        };
        // The γ of a polynomial kernel is not a bandwidth.
        let has_free_bandwidth =
            is_tuned && svm.kernel.uses_distance() && data.row_count >= MIN_KERNEL_LEARNING_ROWS;
        Self {
            subset,
            is_learnt: is_free && has_free_bandwidth && tuning.search == Search::Auto,
            omits_columns: data.is_sparse && data.column_count > plan_column_limits(data).variables,
            scales_by_frequency: is_free && is_tuned && data.is_sparse && !data.is_encoded,
            compares_gammas: has_free_bandwidth && tuning.search.has_gamma_line_search(),
        }
    }
}

impl SearchPlan {
    fn new(
        data: &DataProfile,
        params: PlanParams,
        kernel: &KernelPlan,
        follows_splits: bool,
    ) -> Option<Self> {
        let PlanParams { svm, tuning, target, grid_size, .. } = params;
        let mut subset = SubsetPlan { row_count: None, ..kernel.subset };
        // A learnt kernel leaves only C to find, which takes fewer folds.
        if kernel.is_learnt && !follows_splits {
            let available_count = kernel.subset.row_count.unwrap_or(data.row_count);
            let target_count = MIN_COST_SEARCH_HELD_OUT_ROWS.max(data.row_count / 4);
            subset.held_out_row_count = plan_subsample(available_count, target_count);
        }
        if target == Target::LpProbabilities && tuning.cv == CrossValidation::default() {
            let limit = (MAX_LP_SEARCH_SCORES / grid_size).max(MIN_LP_HELD_OUT_ROWS);
            subset.held_out_row_count = Some(limit.min(subset.held_out_row_count.unwrap_or(limit)));
        }
        let tunes_cost = svm.fixed_cost(1.0).is_none();
        let tunes_gamma = svm.kernel.has_gamma() && svm.gamma == Gamma::Tune;
        (tunes_cost || tunes_gamma).then_some(Self { subset, tunes_cost, tunes_gamma })
    }
}

impl RankRule {
    fn new(svm: &AllInOneParams, row_count: usize) -> Self {
        match svm.n_components {
            _ if svm.kernel.is_linear() => Self::Fixed(None),
            Components::Exact => Self::Fixed(None),
            Components::Rank(rank) => Self::Fixed(Some(rank)),
            Components::Grow => Self::AlwaysSearch,
            Components::Auto if svm.kernel.is_precomputed() => Self::Fixed(None),
            Components::Auto if row_count > MAX_DEFAULT_EXACT_ROWS => Self::Search,
            Components::Auto if row_count >= MIN_LOW_RANK_ROWS => Self::LowIfSmallGain,
            Components::Auto => Self::Fixed(None),
        }
    }

    fn is_search(self) -> bool {
        matches!(self, Self::Search | Self::AlwaysSearch)
    }
}

impl FinalPlan {
    /// The rows and folds on which the model is tested for dependence.
    pub fn get_dependence_subset(&self) -> SubsetPlan {
        SubsetPlan { min_fold_count: MIN_DEPENDENCE_FOLDS, ..self.get_subset(None) }
    }

    /// The subset that contains the folds of every rank that may be validated. `rank` applies
    /// unless the rank is searched.
    pub fn get_largest_subset(&self, rank: Option<usize>) -> SubsetPlan {
        self.get_subset(self.rank_search.as_ref().map(|plan| plan.ranks[0]).or(rank))
    }

    /// This plan in two steps: the first chooses C and the rank, and the second calibrates.
    pub fn split_at_calibration(&self) -> (Self, Self) {
        (
            Self { calibrates: false, ..self.clone() },
            Self { cost_factor: 1.0, rank_search: None, ..self.clone() },
        )
    }

    /// The rows and folds on which a kernel of this `rank` is validated.
    pub fn get_subset(&self, rank: Option<usize>) -> SubsetPlan {
        let held_out_count = rank.map_or(CALIBRATION_HELD_OUT_ROWS, |_| RANK_HELD_OUT_ROWS);
        SubsetPlan {
            row_count: self.row_count,
            held_out_row_count: Some(held_out_count),
            min_fold_count: self.min_fold_count,
        }
    }
}

/// The ranks that suit `row_count` rows, in ascending order, up to `max_rank`.
fn list_ranks(row_count: usize, max_rank: Option<usize>) -> Vec<usize> {
    let faster_than_exact = (row_count / MIN_ROWS_PER_RANK).max(RANKS[0].min(row_count));
    let within_memory = (MAX_FACTOR_ENTRIES / row_count).max(MIN_RANK);
    let limit = faster_than_exact.min(within_memory).min(max_rank.unwrap_or(row_count));
    let mut ranks: Vec<usize> = RANKS.iter().map(|&rank| rank.min(limit)).collect();
    ranks.dedup_by(|higher, lower| *higher < 2 * *lower);
    ranks
}

/// The factor on a C that was found on `search_row_count` rows, for `row_count` rows.
fn compute_cost_factor(search_row_count: usize, row_count: usize) -> f64 {
    let validation_count = row_count.min(MAX_VALIDATION_ROWS).max(search_row_count);
    let decay = (search_row_count as f64 / validation_count as f64).powf(COST_DECAY_EXPONENT);
    // Beyond the rows that the calibrator sees, lam stays constant, so the calibrator still applies.
    decay * (MAX_VALIDATION_ROWS as f64 / row_count as f64).min(1.0)
}
