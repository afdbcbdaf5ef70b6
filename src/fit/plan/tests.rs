//! The plan on both sides of each threshold.

use super::*;
use crate::Kernel;

/// The inputs of a plan, which start as those of a default PVM on a dense table.
struct Case {
    data: DataProfile,
    svm: AllInOneParams,
    tuning: TuningParams,
    fixed: FixedParams,
    target: Target,
    grid_size: usize,
}

impl Case {
    fn new(row_count: usize) -> Self {
        Self {
            data: DataProfile {
                row_count,
                column_count: 10,
                score_column_count: 1,
                is_sparse: false,
                is_encoded: false,
                has_groups: false,
                has_text_scores: false,
            },
            svm: AllInOneParams { c: Cost::Tune, gamma: Gamma::Tune, ..Default::default() },
            tuning: TuningParams::default(),
            fixed: FixedParams::default(),
            target: Target::CalibratedProbabilities,
            grid_size: 16,
        }
    }

    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn plan(&self) -> FitPlan {
        let Self { data, svm, tuning, fixed, target, grid_size } = self;
        let (target, grid_size) = (*target, *grid_size);
        let has_search_grid = target == Target::CalibratedProbabilities;
        FitPlan::new(
            data,
            PlanParams {
                svm,
                tuning,
                fixed,
                target,
                grid_size,
                has_search_grid,
                allows_distant_model: true,
            },
        )
    }

    /// After a search on `row_count` rows in which the SVMs had this `gain`.
    fn plan_final_stages(&self, row_count: usize, gain: f64) -> FinalPlan {
        self.plan().plan_final_stages(SearchSummary {
            row_count,
            gain: Some(gain),
            has_folds: true,
        })
    }
}

#[test]
fn kernel_learning_needs_enough_rows() {
    for (row_count, expected) in [(19, false), (20, true)] {
        let plan = Case::new(row_count).plan();
        assert_eq!((plan.kernel.is_learnt, plan.kernel.compares_gammas), (expected, expected));
        assert_eq!(plan.logit_components.len(), usize::from(expected));
    }
}

#[test]
fn wide_data_are_screened_and_skip_no_stage() {
    for (is_sparse, row_count, column_count, variables) in [
        (true, 500, 1000, 1000),
        (true, 500, 1001, 1000),
        (true, 1 << 17, 600, 512),
        (true, 1 << 24, 600, 64),
        (false, 500, 30_000, 5000),
    ] {
        let case = Case::new(row_count).with(|case| {
            case.data =
                DataProfile { is_sparse, column_count, score_column_count: 20, ..case.data };
        });
        let plan = case.plan();
        assert_eq!(plan.column_limits, ColumnLimits { variables, main_effects: 250 });
        assert!(plan.kernel.is_learnt && plan.logit_components == [LogitComponentKind::Additive]);
        assert_eq!(plan.kernel.scales_by_frequency, is_sparse);
        assert_eq!(plan.kernel.omits_columns, is_sparse && column_count > variables);
    }
}

#[test]
fn subsamples_are_drawn_only_where_they_save_a_fifth_of_the_rows() {
    let get_sizes = |row_count| {
        let plan = Case::new(row_count).plan();
        (plan.kernel.subset.row_count, plan.search.unwrap().subset.held_out_row_count)
    };
    assert_eq!(get_sizes(1875), (None, None));
    assert_eq!(get_sizes(1876), (None, Some(1500)));
    assert_eq!(get_sizes(5000), (None, Some(1500)));
    assert_eq!(get_sizes(5001), (Some(4000), Some(1500)));
    assert_eq!(get_sizes(12_796), (Some(4000), Some(3199)));
    assert_eq!(get_sizes(12_800), (Some(4000), None));
    for (row_count, expected) in [(125_000, None), (125_001, Some(100_000))] {
        let plan = Case::new(row_count).plan_final_stages(4000, 0.1);
        assert_eq!(plan.get_subset(None).row_count, expected);
    }
}

#[test]
fn given_splits_are_subsampled_only_above_the_exact_limit() {
    for (row_count, expected) in [(40_000, None), (40_001, Some(4000))] {
        let case =
            Case::new(row_count).with(|case| case.tuning.cv = CrossValidation::Splits(vec![]));
        assert_eq!(case.plan().kernel.subset.row_count, expected);
        assert_eq!(case.plan().kernel.subset.min_fold_count, 5);
    }
}

#[test]
fn groups_use_all_default_folds() {
    for (has_groups, expected) in [(false, 1), (true, 5)] {
        let case = Case::new(20_000).with(|case| case.data.has_groups = has_groups);
        assert_eq!(case.plan_final_stages(4000, 0.1).get_subset(None).min_fold_count, expected);
    }
}

#[test]
fn lp_search_holds_out_fewer_rows_for_larger_grids() {
    for (grid_size, expected) in [(2000, 1000), (8000, 250), (8001, 250)] {
        let case = Case::new(3000)
            .with(|case| (case.target, case.grid_size) = (Target::LpProbabilities, grid_size));
        assert_eq!(case.plan().search.unwrap().subset.held_out_row_count, Some(expected));
    }
}

#[test]
fn rank_is_searched_on_many_rows_or_after_a_small_gain() {
    for (row_count, gain, expected) in [
        (1875, 0.01, None),
        (1876, 0.01, Some(Some(0.025))),
        (1876, 0.025, None),
        (40_000, 0.1, None),
        (40_001, 0.1, Some(None)),
    ] {
        let search = Case::new(row_count).plan_final_stages(row_count.min(4000), gain).rank_search;
        assert_eq!(search.map(|search| search.exact_kernel_gain), expected, "{row_count}");
    }
}

#[test]
fn exact_kernel_is_no_option_above_its_limit() {
    for (row_count, is_option) in [(200_000, true), (200_001, false)] {
        let case = Case::new(row_count);
        let search = case.plan_final_stages(4000, 0.1).rank_search.unwrap();
        assert_eq!(search.ends_with_exact_kernel, is_option);
        assert_eq!(case.plan().required_rank(), (!is_option).then_some(128));
    }
}

#[test]
fn ranks_follow_the_row_count_and_the_memory_of_the_factor() {
    assert_eq!(list_ranks(6143, None), [128]);
    assert_eq!(list_ranks(6144, None), [128, 256]);
    assert_eq!(list_ranks(131_072, None), [128, 512, 2048, 4096]);
    assert_eq!(list_ranks(131_073, None), [128, 512, 2048]);
    assert_eq!(list_ranks(100_000_000, None), [32]);
    assert_eq!(list_ranks(131_072, Some(1024)), [128, 512, 1024]);
}

#[test]
fn svms_of_small_gain_fit_residuals_on_many_rows() {
    for (row_count, search_row_count, gain, expected) in
        [(5000, 5000, 0.01, false), (5001, 4000, 0.01, true), (5001, 4000, 0.03, false)]
    {
        let plan = Case::new(row_count).plan_final_stages(search_row_count, gain);
        assert_eq!(plan.fits_residuals, expected);
    }
}

#[test]
fn cost_decays_with_the_rows_and_then_keeps_lam() {
    let get_factor = |row_count| Case::new(row_count).plan_final_stages(4000, 0.1).cost_factor;
    assert_eq!(get_factor(4000), 1.0);
    assert!((get_factor(64_000) - 0.5).abs() < 1e-12);
    assert!((get_factor(200_000) / get_factor(100_000) - 0.5).abs() < 1e-12);
}

#[test]
fn fixed_parameters_skip_their_stages() {
    let case = Case::new(1000).with(|case| {
        (case.svm.c, case.svm.gamma) = (Cost::from(1.0), Gamma::Value(0.1));
    });
    assert!(case.plan().search.is_none() && case.plan().has_folds);
    assert!(!case.with(|case| case.fixed.calibration.temperature = Some(2.0)).plan().has_folds);
    let linear = Case::new(300_000).with(|case| case.svm.kernel = Kernel::Linear);
    assert_eq!(linear.plan_final_stages(4000, 0.01).rank_search, None);
}

#[test]
fn description_lists_the_stages_in_order() {
    let case = Case::new(50_000);
    let expected = [
        "fit the additive model on 50000 rows",
        "learn the kernel on 4000 rows",
        "search C on 4000 rows",
        "try a network out of fold on 50000 rows",
        "search the ranks [128, 512, 2048] on 50000 rows",
        "calibrate out of fold on 50000 rows",
        "test for dependence among neighbouring rows",
        "fit the SVMs to the additive model's residuals on 50000 rows",
    ];
    assert_eq!(case.plan().describe_stages(&case.plan_final_stages(4000, 0.01)), expected);
}

#[test]
fn a_network_is_tried_on_enough_rows_unless_its_weight_is_fixed() {
    let tries_network = |case: Case| case.plan_final_stages(500, 0.1).network.is_some();
    assert!(!tries_network(Case::new(999)));
    assert!(tries_network(Case::new(1000)));
    let fix_weight = |case: &mut Case| case.fixed.calibration.network_weight = Some(0.0);
    assert!(!tries_network(Case::new(1000).with(fix_weight)));
}
