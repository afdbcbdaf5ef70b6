//! A plan as text, one line for each stage.

use super::{FinalPlan, FitPlan, SubsetPlan};

impl FitPlan {
    /// The stages of this plan and of `final_plan`, in order.
    pub fn describe_stages(&self, final_plan: &FinalPlan) -> Vec<String> {
        let count_rows = |subset: SubsetPlan, all: usize| subset.row_count.unwrap_or(all);
        let all = self.row_count;
        let kernel_rows = count_rows(self.kernel.subset, all);
        let validation_rows = count_rows(final_plan.get_subset(None), all);
        let mut stages = Vec::new();
        for kind in &self.logit_components {
            stages.push(format!("fit the {} on {all} rows", kind.name()));
        }
        if self.kernel.is_learnt {
            stages.push(format!("learn the kernel on {kernel_rows} rows"));
        }
        if let Some(search) = &self.search {
            let names = match (search.tunes_cost, search.tunes_gamma && !self.kernel.is_learnt) {
                (true, true) => "C and gamma",
                (true, false) => "C",
                (false, _) => "gamma",
            };
            stages
                .push(format!("search {names} on {} rows", count_rows(search.subset, kernel_rows)));
        }
        if final_plan.network.is_some() {
            stages.push(format!("try a network out of fold on {all} rows"));
        }
        if let Some(search) = &final_plan.rank_search {
            stages.push(format!("search the ranks {:?} on {validation_rows} rows", search.ranks));
        }
        if self.calibrates {
            stages.push(format!("calibrate out of fold on {validation_rows} rows"));
        }
        if self.finds_clusters {
            stages.push("test for dependence among neighbouring rows".into());
        }
        let target =
            if final_plan.fits_residuals { " to the additive model's residuals" } else { "" };
        stages.push(format!("fit the SVMs{target} on {all} rows"));
        stages
    }
}
