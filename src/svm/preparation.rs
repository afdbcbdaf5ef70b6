//! Preprocessing that all SVMs share: scaling, row order and conversion to kernel points.

use rand::seq::SliceRandom;

use crate::data::{Features, Sample, create_rng};
use crate::error::{Result, ensure};
use crate::features::{FeatureMap, Scaler};
use crate::kernel::{Kernel, Points, PrecomputedRows, Symmetry};
use crate::memory::query_address_space;
use crate::parallel::Job;

impl Scaler {
    /// Fits the scaler for `kernel`. Centring leaves distances unchanged, and avoids cancellation.
    pub fn for_kernel(kernel: Kernel, x: Features, sample: &Sample, scale: bool) -> Result<Self> {
        if !kernel.is_precomputed() {
            return Self::fit(x, &sample.rows, &sample.weights, kernel.uses_distance(), scale);
        }
        Ok(Self::identity(x.columns()))
    }
}

impl Kernel {
    /// Under `ulimit -v`, rejects a fit whose copies of `x` and per-row state would not fit. These
    /// are allocated outside the memory limit, and a failed allocation would abort the process.
    pub(crate) fn check_address_space(self, x: Features) -> Result<()> {
        /// The encoded rows, their points in both precisions, the kernel basis and the model.
        const INPUT_COPIES: usize = 6;
        const BYTES_PER_ROW: usize = 1000;
        const BYTES_PER_COLUMN: usize = 300;
        const FIXED_BYTES: usize = 24 << 20;
        let Some(available) = query_address_space() else { return Ok(()) };
        let value_count = match x {
            _ if self.is_precomputed() => 0,
            Features::Sparse(sparse) => 2 * sparse.values.len(),
            _ => x.rows().saturating_mul(x.columns()),
        };
        let required = value_count.saturating_mul(INPUT_COPIES * size_of::<f64>()).saturating_add(
            x.rows() * BYTES_PER_ROW + x.columns() * BYTES_PER_COLUMN + FIXED_BYTES,
        );
        ensure!(
            required <= available,
            Parameter,
            "this fit needs about {:.1} MB of address space and ulimit (-v or -d) leaves {:.1} MB; \
             raise ulimit, or use fewer rows",
            required as f64 / 1e6,
            available as f64 / 1e6
        );
        Ok(())
    }

    /// Validates a precomputed kernel with finite entries. Built-in kernels are exactly symmetric.
    pub(crate) fn check_symmetry(self, x: Features, job: &Job) -> Result<Symmetry> {
        if self.is_precomputed() { Symmetry::detect(x, job) } else { Ok(Symmetry::Exact) }
    }
}

impl Sample {
    /// The permutation that [`Self::shuffled`] applies to `row_count` rows.
    pub fn draw_order(row_count: usize, seed: u64) -> Vec<usize> {
        let mut order: Vec<usize> = (0..row_count).collect();
        order.shuffle(&mut create_rng(seed, "rows"));
        order
    }

    pub fn shuffled(&self, seed: u64) -> Self {
        self.select_rows(&Self::draw_order(self.len(), seed))
    }

    /// Sorts the rows by their values, so that a fit is invariant to the input order. The sort key
    /// is a sum of range-normalised columns, so shifting or scaling a column preserves the order.
    pub fn sorted_by_content(&self, x: Features) -> Self {
        let (mut minima, mut maxima) = (vec![f64::MAX; x.columns()], vec![f64::MIN; x.columns()]);
        let mut stored_counts = vec![0; x.columns()];
        for &row in &self.rows {
            x.visit_row(row, |j, value| {
                (minima[j], maxima[j]) = (minima[j].min(value), maxima[j].max(value));
                stored_counts[j] += 1;
            });
        }
        let factor = |j: usize| {
            let implicit_value = if stored_counts[j] < self.len() { 0.0 } else { minima[j] };
            let range = maxima[j].max(implicit_value) - minima[j].min(implicit_value);
            // Irrational multipliers prevent ties between distinct rows of low-cardinality columns.
            if range.is_normal() {
                (1.0 + (j as f64 * std::f64::consts::E).fract()) / range
            } else {
                0.0
            }
        };
        let factors: Vec<f64> = (0..x.columns()).map(factor).collect();
        // Those multipliers are rationally dependent, so a second sum breaks the remaining ties.
        let tie_factors: Vec<f64> =
            factors.iter().zip(1..).map(|(factor, j)| factor * f64::from(j).sin()).collect();
        let key = |(index, &row): (usize, &usize)| {
            let mut sums = [0.0; 2];
            x.visit_row(row, |j, value| {
                let value = if value.is_nan() { maxima[j] } else { value };
                sums = [sums[0] + factors[j] * value, sums[1] + tie_factors[j] * value];
            });
            (sums, index)
        };
        let mut keys: Vec<([f64; 2], usize)> = self.rows.iter().enumerate().map(key).collect();
        keys.sort_by(|a, b| {
            let by_label = || self.labels[a.1].cmp(&self.labels[b.1]);
            a.0[0].total_cmp(&b.0[0]).then_with(by_label).then(a.0[1].total_cmp(&b.0[1]))
        });
        self.select_rows(&keys.into_iter().map(|key| key.1).collect::<Vec<_>>())
    }
}

impl<'x> Points<'x, f64> {
    /// The points of `rows`, followed by those of all `scored_only` rows, which have no variables.
    pub fn for_training(
        kernel: Kernel,
        map: &FeatureMap,
        (x, symmetry): (Features<'x>, Symmetry),
        rows: &[usize],
        scored_only: Option<Features<'x>>,
    ) -> Self {
        if kernel.is_precomputed() {
            return Self::precomputed(PrecomputedRows::new(x, symmetry, rows, scored_only));
        }
        let mut points = Self::from_map(map, x, rows);
        if let Some(scored_only) = scored_only {
            points.extend(map, scored_only, &(0..scored_only.rows()).collect::<Vec<_>>());
        }
        points
    }
}
