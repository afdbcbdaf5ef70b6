//! Solver reports, support vector indices and tuning trials.

use super::container::{ANY_LENGTH, Reader, Writer, check_consistent};
use crate::data::MAX_ROWS;
use crate::error::Result;
use crate::solver::{Report, Status};
use crate::svm::{Fit, Trial, count_by_class};

const STATUSES: [Status; 3] = [Status::Converged, Status::IterationLimit, Status::Stalled];

impl Writer {
    pub fn write_reports(&mut self, reports: &[Report]) {
        let (shape, iter) = (&[reports.len()], || reports.iter());
        let code = |report: &Report| STATUSES.iter().take_while(|&&s| s != report.status).count();
        self.write_tensor("solves.status", shape, iter().map(|report| code(report) as u32));
        self.write_tensor("solves.iterations", shape, iter().map(|report| report.iterations));
        self.write_tensor("solves.objective", shape, iter().map(|report| report.objective));
        self.write_tensor("solves.violation", shape, iter().map(|report| report.violation));
    }

    pub fn write_fit(&mut self, fit: &Fit, class_count: usize) {
        self.write_vector("cost", &[fit.c, fit.lam]);
        self.write_value("gamma", fit.gamma);
        self.write_value("components", fit.components);
        self.write_value("plan", &fit.plan);
        self.write_reports(&fit.reports);
        // Row indices are delta-encoded, so that most fit one byte.
        let previous = [0].iter().chain(&fit.support);
        let deltas = fit.support.iter().zip(previous).map(|(row, last)| row - last);
        let code = |(delta, &class): (usize, &u32)| delta * class_count + class as usize;
        self.write_integers(
            "support_codes",
            &deltas.zip(&fit.support_classes).map(code).collect::<Vec<_>>(),
        );
        self.write_integers("support_counts", &fit.support_counts);
        let (trial_count, iter) = (fit.trials.len(), || fit.trials.iter());
        let metrics = iter().flat_map(|t| [t.c, t.gamma.unwrap_or(f64::NAN), t.loss]);
        self.write_tensor("trials.figures", &[trial_count, 3], metrics);
        self.write_tensor(
            "trials.sizes",
            &[trial_count, 2],
            iter().flat_map(|t| [t.folds, t.rows]),
        );
    }
}

impl Reader<'_> {
    pub fn read_reports(&self, machine_count: usize) -> Result<Vec<Report>> {
        let status: Vec<u32> = self.read_indices("solves.status", machine_count, STATUSES.len())?;
        let iterations = self.read_vector("solves.iterations", machine_count)?;
        let objective = self.read_non_finite_array("solves.objective", [machine_count])?;
        let violation = self.read_non_finite_array("solves.violation", [machine_count])?;
        let report = |m: usize| Report {
            status: STATUSES[status[m] as usize],
            iterations: iterations[m],
            objective: objective[m],
            violation: violation[m],
        };
        Ok((0..machine_count).map(report).collect())
    }

    /// The row indices and the classes of the support vectors.
    fn read_support(&self, class_count: usize) -> Result<(Vec<usize>, Vec<u32>)> {
        // Format 1 stores the row indices without delta encoding.
        if self.has_tensor("support") {
            let rows = self.read_sorted_indices("support", MAX_ROWS)?;
            return self
                .read_indices("support_classes", rows.len(), class_count)
                .map(|classes| (rows, classes));
        }
        let codes =
            self.read_integers("support_codes", ANY_LENGTH, MAX_ROWS.saturating_mul(class_count))?;
        let mut rows: Vec<usize> = codes.iter().map(|code| code / class_count).collect();
        for index in 1..rows.len() {
            check_consistent(
                "support_codes",
                rows[index] > 0 && rows[index - 1] + rows[index] < MAX_ROWS,
            )?;
            rows[index] += rows[index - 1];
        }
        Ok((rows, codes.iter().map(|code| (code % class_count) as u32).collect()))
    }

    pub fn read_fit(&self, machine_count: usize, class_count: usize) -> Result<Fit> {
        let cost = self.read_non_finite_array("cost", [2])?;
        let (support, support_classes) = self.read_support(class_count)?;
        let metrics = self.read_non_finite_array::<f64, _>("trials.figures", [ANY_LENGTH, 3])?;
        let sizes = self.read_array::<usize, _>("trials.sizes", [metrics.nrows(), 2])?;
        check_consistent("trials.sizes", sizes.iter().all(|&size| size <= MAX_ROWS))?;
        let trials = metrics.outer_iter().zip(sizes.outer_iter()).map(|(metrics, sizes)| Trial {
            c: metrics[0],
            gamma: Some(metrics[1]).filter(|gamma| !gamma.is_nan()),
            loss: metrics[2],
            folds: sizes[0],
            rows: sizes[1],
        });
        Ok(Fit {
            c: cost[0],
            lam: cost[1],
            gamma: self.read_value("gamma")?,
            components: self.read_value("components")?,
            reports: self.read_reports(machine_count)?,
            support_counts: match self.has_tensor("support_counts") {
                true => self.read_integers("support_counts", class_count, MAX_ROWS + 1)?,
                false => count_by_class(&support_classes, class_count),
            },
            support_classes,
            support,
            trials: trials.collect(),
            plan: self.read_value::<Option<_>>("plan")?.unwrap_or_default(),
        })
    }
}
