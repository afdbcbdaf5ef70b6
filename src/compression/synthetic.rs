//! Centres that are not training rows, for a model that must store none.
//!
//! Neighbouring rows form disjoint groups, and each group is replaced by its trimmed mean
//! (microaggregation). The SVMs' scores are then refitted on those centres, as in any compression.

use super::Compression;
use super::probes::{Probes, Source, members};
use super::selection::Selection;
use crate::data::table::Coding;
use crate::data::{Features, OwnedRows};
use crate::error::Result;
use crate::kernel::{Basis, Kernel, KernelFunction, Points};
use crate::predict::{DecisionFunctions, Expansion, Terms, with_expansion};
use crate::simd::Real;

/// The number of rows in a group, unless there are fewer in all.
const GROUP_SIZE: usize = 5;
/// The cap on the centres, which keeps the model's size independent of the row count.
const MAX_CENTRES: usize = 512;
/// The probes for each centre, and their minimum number.
const PROBES_PER_CENTRE: usize = 12;
const MIN_PROBE_COUNT: usize = 2048;
/// The probes on which the ridge is chosen.
const CHECK_COUNT: usize = 1024;

/// The non-zero `(column, value)` entries of a row, in ascending order of column.
type Entries = Vec<(usize, f64)>;

impl Compression<'_, '_> {
    /// The SVMs on at most `max_count` synthetic centres; `None` for a linear kernel, which stores
    /// no rows. `codings` are those of the columns that the kernel reads.
    pub fn synthesize(
        &self,
        codings: &[Coding],
        max_count: usize,
    ) -> Result<Option<DecisionFunctions>> {
        with_expansion!(&self.ensemble.svms().machines.functions, expansion => {
            Ok(self.refit(expansion, codings, max_count)?.map(DecisionFunctions::from))
        })
    }

    fn refit<T: Real>(
        &self,
        expansion: &Expansion<T>,
        codings: &[Coding],
        max_count: usize,
    ) -> Result<Option<Expansion<T>>> {
        let Terms::Kernel { kernel, .. } = expansion.terms else { return Ok(None) };
        self.job.begin_stage("replacing the stored rows", 0);
        let groups = self.group_neighbours::<T>(kernel)?;
        let mut centres: Vec<Entries> =
            groups.iter().filter_map(|group| aggregate_rows(self.x, group, codings)).collect();
        if centres.is_empty() {
            centres.push(Entries::new());
        }
        let rows = to_sparse_rows(&centres, self.x.columns());
        let map = &self.ensemble.svms().machines.map;
        let points = Points::<T>::from_map(map, rows.view(), &Vec::from_iter(0..centres.len()));

        let mut source = Source::new(self, expansion, kernel);
        let (mut probes, mut checks) = (Probes::default(), Probes::default());
        source.extend(&mut probes, MIN_PROBE_COUNT.max(PROBES_PER_CENTRE * centres.len()))?;
        source.extend(&mut checks, CHECK_COUNT)?;
        let candidates = Basis::new(&kernel, &points, &members(&points));
        let selection = Selection::new(kernel, candidates, &probes, expansion.layout, self.job)?;
        Ok(Some(self.attempt(selection, (max_count, 0.0), &checks, kernel.l1.is_none())?.found))
    }

    /// Disjoint groups of training rows. Each is a random row with its nearest unused neighbours.
    fn group_neighbours<T: Real>(&self, kernel: KernelFunction) -> Result<Vec<Vec<usize>>> {
        // Twice the rows that are needed, so that the last groups still find near neighbours.
        let rows = &self.sample.rows[..self.sample.len().min(2 * GROUP_SIZE * MAX_CENTRES)];
        let points = Points::<T>::from_map(&self.ensemble.svms().machines.map, self.x, rows);
        let similarity = KernelFunction { kind: Kernel::Rbf, ..kernel };
        let basis = Basis::new(&similarity, &points, &members(&points));
        let (mut unused, mut groups) = (Vec::from_iter(0..rows.len()), Vec::new());
        let group_size = GROUP_SIZE.min(rows.len());
        while unused.len() >= group_size && groups.len() < MAX_CENTRES {
            self.job.check_cancelled()?;
            let seed = unused.iter().copied().min().unwrap_or_default();
            let values = basis.compute_kernel_rows(&similarity, &points, &[seed as u32]);
            unused.select_nth_unstable_by(group_size - 1, |&a, &b| {
                values[b].wide().total_cmp(&values[a].wide()).then(a.cmp(&b))
            });
            groups.push(unused.drain(..group_size).map(|index| rows[index]).collect());
        }
        Ok(groups)
    }
}

/// The aggregate of `rows`. `None` if it equals one of them and not all, which would disclose it.
fn aggregate_rows(x: Features, rows: &[usize], codings: &[Coding]) -> Option<Entries> {
    let collect_entries = |&row: &usize| {
        let mut entries = Entries::new();
        x.visit_row(row, |column, value| {
            if value != 0.0 && codings[column] != Coding::LeftOut {
                entries.push((column, value));
            }
        });
        entries
    };
    let members: Vec<Entries> = rows.iter().map(collect_entries).collect();
    let mut all = members.concat();
    all.sort_by_key(|entry| entry.0);
    let aggregate_column = |entries: &[(usize, f64)]| {
        let (column, mut values) = (entries[0].0, Vec::from_iter(entries.iter().map(|e| e.1)));
        values.resize(rows.len(), 0.0);
        let value = aggregate_values(values, codings[column]);
        (value != 0.0).then_some((column, value))
    };
    let centre: Entries = all.chunk_by(|a, b| a.0 == b.0).filter_map(aggregate_column).collect();
    let to_bits = |entry: &(usize, f64)| (entry.0, entry.1.to_bits());
    let is_centre = |member: &&Entries| member.iter().map(to_bits).eq(centre.iter().map(to_bits));
    let match_count = members.iter().filter(is_centre).count();
    (match_count == 0 || match_count == GROUP_SIZE).then_some(centre)
}

/// The mode of a category. For numbers, the mean without the smallest and the largest, so that a
/// value of a single row, such as an outlier or a rare word, leaves no trace; NaN if most are missing.
fn aggregate_values(mut values: Vec<f64>, coding: Coding) -> f64 {
    values.sort_unstable_by(f64::total_cmp);
    if matches!(coding, Coding::Category { .. }) {
        let runs = values.chunk_by(|a, b| a.total_cmp(b).is_eq());
        return runs.max_by_key(|run| run.len()).map_or(f64::NAN, |run| run[0]);
    }
    let row_count = values.len();
    values.retain(|value| !value.is_nan());
    if 2 * values.len() <= row_count {
        return f64::NAN;
    }
    let kept = if values.len() > 3 { &values[1..values.len() - 1] } else { &values[..] };
    // Relative to the first, so that equal values give exactly that value.
    kept[0] + kept.iter().map(|value| (value - kept[0]) / kept.len() as f64).sum::<f64>()
}

fn to_sparse_rows(rows: &[Entries], columns: usize) -> OwnedRows {
    let (mut starts, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
    for entries in rows {
        indices.extend(entries.iter().map(|entry| entry.0 as u32));
        values.extend(entries.iter().map(|entry| entry.1));
        starts.push(values.len());
    }
    OwnedRows::Sparse { columns, starts, indices, values }
}
