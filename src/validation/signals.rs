//! Signs that rows are not independent, each measured on a few query rows and their neighbours.
//!
//! A sign only makes the fit validate on clusters as well. A false one costs time.

use crate::data::Sample;

/// Rows form a series if, in some coordinate, consecutive rows of a class differ by less than this
/// fraction of the mean difference between its rows. That is an autocorrelation above 0.75.
const MAX_SERIES_STEP: f64 = 0.5;
/// A coordinate is sorted if at most this fraction of its steps go against the others.
const MAX_SORTED_REVERSALS: f64 = 0.1;
/// A row has full novelty from this fraction of the median bend of the least collinear class.
const FULL_NOVELTY_BEND: f64 = 0.3;
/// A class is interpolated if its mean novelty is below this.
const MAX_INTERPOLATED_NOVELTY: f64 = 0.6;
/// Every row keeps at least this novelty.
const MIN_NOVELTY: f64 = 0.01;
/// The bend is measured among this many neighbours, in classes with at least as many queries.
pub(super) const BEND_NEIGHBORS: usize = 32;

/// The rows of a sample as points of a [`NeighborMetric`](crate::neighbors::NeighborMetric).
pub(super) struct Points {
    pub values: Vec<f32>,
    pub dimension: usize,
}

impl Points {
    pub fn get(&self, index: usize) -> &[f32] {
        &self.values[index * self.dimension..][..self.dimension]
    }
}

/// A row of the sample, with its nearest rows as `(sample index, distance)`.
pub(super) struct Query {
    pub index: usize,
    pub neighbors: Vec<(usize, f64)>,
}

/// The fraction of the selected neighbours that have their query's label.
pub(super) fn compute_agreement<'q>(
    sample: &Sample,
    queries: &'q [Query],
    select: impl Fn(&'q Query) -> &'q [(usize, f64)],
) -> f64 {
    let compute_fraction = |query: &'q Query| {
        let (neighbors, label) = (select(query), sample.labels[query.index]);
        neighbors.iter().filter(|neighbor| sample.labels[neighbor.0] == label).count() as f64
            / neighbors.len() as f64
    };
    queries.iter().map(compute_fraction).sum::<f64>() / queries.len() as f64
}

/// By how much the mean nearest distance lies below its extrapolation from higher ranks. Among
/// independent rows, the distance is about linear in the log of the rank.
pub(super) fn compute_excess_closeness(queries: &[Query]) -> f64 {
    let get_mean = |rank: usize| {
        queries.iter().map(|query| query.neighbors[rank - 1].1).sum::<f64>() / queries.len() as f64
    };
    let high_rank = queries[0].neighbors.len();
    let low_rank = high_rank / 4;
    let slope =
        (get_mean(high_rank) - get_mean(low_rank)) / (high_rank as f64 / low_rank as f64).ln();
    get_mean(low_rank) - slope * (low_rank as f64).ln() - get_mean(1)
}

/// The sample's indices in the dataset's order, if consecutive rows are autocorrelated although
/// no coordinate is sorted. Classes are taken one by one, so that sorting by label is no series.
pub(super) fn find_series_order(sample: &Sample, points: &Points) -> Option<Vec<usize>> {
    let mut order: Vec<usize> = (0..sample.len()).collect();
    order.sort_unstable_by_key(|&index| (sample.rows[index], index));
    // For each coordinate: the mean step between successive rows of a class, and the fraction of
    // the non-zero steps that go in the rarer direction.
    let summarise_steps = |indices: &mut dyn Iterator<Item = usize>| {
        let (mut previous, mut sums, mut count) =
            (vec![None; sample.class_count()], vec![[0.0; 3]; points.dimension], 0.0);
        for index in indices {
            let before = previous[sample.labels[index] as usize].replace(index);
            let Some(before) = before.filter(|&before| sample.rows[before] != sample.rows[index])
            else {
                continue;
            };
            count += 1.0;
            for ((sums, new), old) in sums.iter_mut().zip(points.get(index)).zip(points.get(before))
            {
                *sums = [
                    sums[0] + f64::from((new - old).abs().min(1.0)),
                    sums[1] + f64::from(new > old),
                    sums[2] + f64::from(new < old),
                ];
            }
        }
        sums.into_iter()
            .map(move |[total, rises, falls]| (total / count, rises.min(falls) / (rises + falls)))
    };
    let (consecutive, shuffled) =
        (summarise_steps(&mut order.iter().copied()), summarise_steps(&mut (0..sample.len())));
    let mut is_series = false;
    for ((step, reversals), (random_step, _)) in consecutive.zip(shuffled) {
        if reversals <= MAX_SORTED_REVERSALS {
            return None;
        }
        is_series |= step < MAX_SERIES_STEP * random_step;
    }
    is_series.then_some(order)
}

/// How little of a row its neighbours determine, from 0 to 1.
///
/// The bend at a row is the least `1 + cos` of the angle between two of its neighbours, which is 0 if
/// the row lies between them, as oversampled rows do. Bends depend on the dimension, so they are
/// compared between the classes.
pub(super) struct Novelty {
    full_bend: f64,
    /// By class.
    pub is_interpolated: Vec<bool>,
}

impl Novelty {
    /// None if no class is interpolated.
    pub fn fit(sample: &Sample, points: &Points, queries: &[Query]) -> Option<Self> {
        let mut bends = vec![Vec::new(); sample.class_count()];
        for query in queries {
            bends[sample.labels[query.index] as usize].push(compute_bend(points, query));
        }
        bends.iter_mut().for_each(|bends| bends.sort_by(f64::total_cmp));
        let medians = bends
            .iter()
            .filter(|bends| bends.len() >= BEND_NEIGHBORS)
            .map(|bends| bends[bends.len() / 2]);
        let full_bend = FULL_NOVELTY_BEND * medians.reduce(f64::max)?;
        let is_interpolated = |bends: &Vec<f64>| {
            let total: f64 = bends.iter().map(|bend| bend.min(full_bend)).sum();
            bends.len() >= BEND_NEIGHBORS
                && total < MAX_INTERPOLATED_NOVELTY * full_bend * bends.len() as f64
        };
        let is_interpolated: Vec<bool> = bends.iter().map(is_interpolated).collect();
        is_interpolated.contains(&true).then_some(Self { full_bend, is_interpolated })
    }

    /// It is 1 in the classes that are not interpolated.
    pub fn compute(&self, sample: &Sample, points: &Points, query: &Query) -> f64 {
        match self.is_interpolated[sample.labels[query.index] as usize] {
            true => (compute_bend(points, query) / self.full_bend).powi(2).clamp(MIN_NOVELTY, 1.0),
            false => 1.0,
        }
    }
}

fn compute_bend(points: &Points, query: &Query) -> f64 {
    let get_direction = |neighbor: &(usize, f64)| {
        let pairs = points.get(neighbor.0).iter().zip(points.get(query.index));
        let differences: Vec<f64> =
            pairs.map(|(a, b)| f64::from((a - b).clamp(-1.0, 1.0))).collect();
        let norm = dot(&differences, &differences).sqrt();
        (norm > 0.0).then(|| differences.iter().map(|difference| difference / norm).collect())
    };
    let directions: Vec<Vec<f64>> =
        query.neighbors.iter().take(BEND_NEIGHBORS).filter_map(get_direction).collect();
    let pairs =
        (1..directions.len()).flat_map(|first| (0..first).map(move |second| (first, second)));
    pairs
        .map(|(first, second)| 1.0 + dot(&directions[first], &directions[second]))
        .fold(2.0, f64::min)
        .max(0.0)
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
