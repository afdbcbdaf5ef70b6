//! Clusters of neighbouring rows, whose folds validate a model on queries far from the training rows.
//!
//! If there are [`signals`](super::signals) of dependence, each cluster merges with its nearest one,
//! level by level (Borůvka's algorithm), until the nearest row outside a query's cluster tells little
//! more about its label than at any higher level. In a series, blocks of consecutive rows are one more
//! level.
//!
//! The clusters only add a second validation. They never drop or merge rows, and the query decides
//! which validation applies: see [`fit_distant_weights`].

use petgraph::unionfind::UnionFind;

use super::folds::renumber_groups;
use super::signals::{
    BEND_NEIGHBORS, Novelty, Points, Query, compute_agreement, compute_excess_closeness,
    find_series_order,
};
use crate::data::{Features, Sample};
use crate::error::Result;
use crate::neighbors::{NeighborIndex, NeighborMetric, WINDOW_SIZE};
use crate::parallel::{self, Job};

/// The query rows are about this many, with equal numbers of each class where it has enough.
const QUERY_COUNT: usize = 300;
/// A query lists a quarter of the rows as neighbours, up to this many.
const MAX_QUERY_NEIGHBORS: usize = 256;
/// Rows are clustered if their nearest neighbours are, on average, this much nearer than expected.
const MIN_EXCESS_CLOSENESS: f64 = 1.0;
/// A fall in label agreement counts from this size on; it is about two standard errors.
const MIN_AGREEMENT_DROP: f64 = 0.05;
/// A level is high enough if it leaves at most this fraction of the fall in label agreement.
const MAX_REMAINING_DROP: f64 = 0.05;
/// Merging considers this many neighbours of each row.
const GRAPH_NEIGHBORS: usize = 12;
/// Distinct rows merge down to this many clusters, of at most twice the mean size at that count.
const MIN_CLUSTER_COUNT: usize = 20;
/// In a series or an interpolated class, new rows are often as near as dependent ones. There, a
/// query at the distances between clusters has at least this weight on the distant model.
const MIN_OVERLAP_WEIGHT: f64 = 0.7;
/// The distance bins of the distant model's weight start at these quantiles of the distances
/// between clusters.
const BIN_QUANTILES: [f64; 4] = [0.02, 0.25, 0.5, 0.75];
/// A class's density ratio in a bin is shrunk to the pooled ratio by this many queries.
const RATIO_PSEUDOCOUNT: f64 = 3.0;
/// Weights this close to 0 or 1 are rounded, so that only one model is evaluated.
const WEIGHT_ROUNDING: f64 = 0.07;
const ROWS_PER_TASK: usize = 32;

pub(crate) struct Clustering {
    /// By sample index.
    pub clusters: Vec<usize>,
    /// The distinct points of the sample.
    pub index: NeighborIndex,
    /// By sample index: the factor on a row's weight in the model for distant rows.
    pub novelties: Vec<f64>,
    /// See [`fit_distant_weights`].
    pub knots: Vec<(f64, f64)>,
}

/// The points of a sample, sorted for the search.
struct SortedPoints {
    index: NeighborIndex,
    /// The sample index of each point.
    order: Vec<usize>,
}

impl SortedPoints {
    fn new(metric: NeighborMetric, points: &Points) -> Self {
        let keys: Vec<f64> = points
            .values
            .chunks_exact(points.dimension)
            .map(|point| metric.compute_key(point))
            .collect();
        let mut order: Vec<usize> = (0..keys.len()).collect();
        order.sort_by(|&a, &b| keys[a].total_cmp(&keys[b]));
        let sorted: Vec<f32> = order.iter().flat_map(|&index| points.get(index)).copied().collect();
        Self { index: NeighborIndex::new(metric, &sorted), order }
    }

    /// The neighbours of the points at `positions` in the sort order.
    fn search(
        &self,
        positions: &[usize],
        count: usize,
        window_size: usize,
        job: &Job,
    ) -> Result<Vec<Query>> {
        let search_one = |&position: &usize| {
            let mut neighbors = self.index.find_neighbors(position, count, window_size);
            neighbors.iter_mut().for_each(|neighbor| neighbor.0 = self.order[neighbor.0]);
            Query { index: self.order[position], neighbors }
        };
        let tasks: Result<Vec<Vec<Query>>> =
            parallel::map(positions.chunks(ROWS_PER_TASK), |positions| {
                job.check_cancelled().map(|()| positions.iter().map(search_one).collect())
            });
        Ok(tasks?.into_iter().flatten().collect())
    }
}

/// The clusters of `sample`, which is in random order; none if its rows appear independent.
pub(crate) fn find_clusters(
    x: Features,
    sample: &Sample,
    metric: NeighborMetric,
    job: &Job,
) -> Result<Option<Clustering>> {
    let neighbor_count = MAX_QUERY_NEIGHBORS.min(sample.len() / 4);
    if metric.0.is_empty() || sample.len() < 2 * MIN_CLUSTER_COUNT {
        return Ok(None);
    }
    let values: Vec<Vec<f32>> =
        parallel::map(sample.rows.chunks(1024), |rows| metric.embed_rows(x, rows));
    let points = Points { values: values.concat(), dimension: metric.0.len() };
    let query_count = QUERY_COUNT.div_ceil(sample.class_count());
    let query_indices = sample.select_leading_indices(0, query_count);
    // The metric has no key yet, so the points keep the sample's order.
    let queries = SortedPoints::new(metric.clone(), &points).search(
        &query_indices,
        neighbor_count,
        sample.len(),
        job,
    )?;
    let nearest_agreement = compute_agreement(sample, &queries, |query| &query.neighbors[..1]);
    let farthest_agreement =
        compute_agreement(sample, &queries, |query| &query.neighbors[neighbor_count / 2..]);
    if nearest_agreement - farthest_agreement < MIN_AGREEMENT_DROP {
        return Ok(None);
    }
    let (series_order, novelty) =
        (find_series_order(sample, &points), Novelty::fit(sample, &points, &queries));
    if series_order.is_none()
        && novelty.is_none()
        && compute_excess_closeness(&queries) < MIN_EXCESS_CLOSENESS
    {
        return Ok(None);
    }

    let sorted = SortedPoints::new(with_sort_key(metric, &points, &queries), &points);
    let graph_neighbors = if novelty.is_some() { BEND_NEIGHBORS } else { GRAPH_NEIGHBORS };
    let graph =
        sorted.search(&Vec::from_iter(0..sample.len()), graph_neighbors, WINDOW_SIZE, job)?;
    let mut levels = merge_levels(&graph);
    let cluster_level_count = levels.len();
    levels.extend(series_order.map(|order| split_into_blocks(&order)));
    let agreements: Vec<f64> = (levels.iter())
        .map(|clusters| {
            compute_agreement(sample, &queries, |query| find_outside_neighbors(query, clusters))
        })
        .collect();
    let lowest = agreements.iter().copied().fold(nearest_agreement, f64::min);
    let tolerance =
        (MAX_REMAINING_DROP * (nearest_agreement - lowest)).max(MIN_AGREEMENT_DROP / 2.0);
    // Interpolated rows connect their whole class, so only the largest clusters separate them.
    let level = match novelty {
        Some(_) => levels.len().checked_sub(1),
        None => agreements.iter().position(|&agreement| agreement <= lowest + tolerance),
    };
    let Some(level) =
        level.filter(|_| novelty.is_some() || nearest_agreement - lowest >= MIN_AGREEMENT_DROP)
    else {
        return Ok(None);
    };
    let clusters = levels.swap_remove(level);

    let mut novelties = vec![1.0; sample.len()];
    if let Some(novelty) = &novelty {
        let values: Vec<f64> = parallel::map(&graph, |row| novelty.compute(sample, &points, row));
        graph.iter().zip(values).for_each(|(row, value)| novelties[row.index] = value);
    }
    // If only some classes are dense, theirs are the distances that random folds do not cover.
    let is_dense = |query: &&Query| {
        novelty
            .as_ref()
            .is_none_or(|novelty| novelty.is_interpolated[sample.labels[query.index] as usize])
    };
    let get_distances = |query: &Query| {
        (
            sample.labels[query.index],
            [query.neighbors[0].1, find_outside_neighbors(query, &clusters)[0].1],
        )
    };
    let distances: Vec<_> = queries.iter().filter(is_dense).map(get_distances).collect();
    let min_weight =
        if level == cluster_level_count || novelty.is_some() { MIN_OVERLAP_WEIGHT } else { 0.0 };
    let mut distinct: Vec<&[f32]> = sorted.order.iter().map(|&index| points.get(index)).collect();
    distinct.dedup();
    let index = NeighborIndex::new(sorted.index.metric, &distinct.concat());
    Ok(Some(Clustering {
        clusters,
        novelties,
        index,
        knots: fit_distant_weights(&distances, min_weight),
    }))
}

/// The block of each sample index, where `order` lists them in the order of the series.
fn split_into_blocks(order: &[usize]) -> Vec<usize> {
    let mut blocks = vec![0; order.len()];
    order
        .iter()
        .enumerate()
        .for_each(|(position, &index)| blocks[index] = position * MIN_CLUSTER_COUNT / order.len());
    blocks
}

/// The nearest neighbours of `query` outside its cluster, or its last one if all are inside. There
/// are up to two, which lowers the variance of the label agreement.
fn find_outside_neighbors<'q>(query: &'q Query, clusters: &[usize]) -> &'q [(usize, f64)] {
    let is_outside = |neighbor: &(usize, f64)| clusters[neighbor.0] != clusters[query.index];
    let first = query.neighbors.iter().position(is_outside).unwrap_or(query.neighbors.len() - 1);
    &query.neighbors[first..]
        [..1 + usize::from(query.neighbors.get(first + 1).is_some_and(is_outside))]
}

/// `metric` with a sort key that is dominated by the coordinates in which neighbours agree best.
fn with_sort_key(mut metric: NeighborMetric, points: &Points, queries: &[Query]) -> NeighborMetric {
    for (index, coordinate) in metric.0.iter_mut().enumerate() {
        let get_value = |point: usize| f64::from(points.get(point)[index]);
        let differences = queries
            .iter()
            .map(|query| (get_value(query.index) - get_value(query.neighbors[0].0)).abs());
        // Irrational factors keep different rows of few values from tying.
        let factor = 1.0 + (index as f64 * std::f64::consts::E).fract();
        coordinate.key_factor = factor / (1e-3 + differences.sum::<f64>() / queries.len() as f64);
    }
    metric
}

/// The clusters of each level, by sample index. `graph` has the neighbours of every row.
fn merge_levels(graph: &[Query]) -> Vec<Vec<usize>> {
    let row_count = graph.len();
    let (mut sets, mut sizes) = (UnionFind::<usize>::new(row_count), vec![1; row_count]);
    let (mut levels, mut cluster_count) = (Vec::new(), row_count);
    loop {
        // For each cluster, its shortest edge to another: the distance, and the two rows.
        let mut edges: Vec<Option<(f64, usize, usize)>> = vec![None; row_count];
        for Query { index, neighbors } in graph {
            let root = sets.find_mut(*index);
            let outside = neighbors.iter().find(|neighbor| sets.find_mut(neighbor.0) != root);
            if let Some(&(other, distance)) = outside
                && edges[root].is_none_or(|edge| distance < edge.0)
            {
                edges[root] = Some((distance, *index, other));
            }
        }
        let mut edges: Vec<_> = edges.into_iter().flatten().collect();
        edges.sort_by(|a, b| a.0.total_cmp(&b.0));
        let previous_count = cluster_count;
        for (distance, a, b) in edges {
            let size = sizes[sets.find_mut(a)] + sizes[sets.find_mut(b)];
            let has_room =
                size <= 2 * row_count / MIN_CLUSTER_COUNT && cluster_count > MIN_CLUSTER_COUNT;
            if (has_room || distance == 0.0) && sets.union(a, b) {
                sizes[sets.find_mut(a)] = size;
                cluster_count -= 1;
            }
        }
        if cluster_count == previous_count {
            return levels;
        }
        levels.push(renumber_groups((0..row_count).map(|index| sets.find_mut(index))));
    }
}

/// The weight of the model for distant rows as a function of a query's nearest distance, as the
/// `(distance, weight)` knots of a piecewise linear function.
///
/// Random folds vouch for the distances that their held-out rows have. So the weight is 1 less
/// the ratio of the density of those distances to that of the distances between clusters. The
/// ratio is a geometric mean over the classes, because oversampling makes only one class dense.
/// `distances` has each query's class, its nearest distance, and that outside its cluster.
fn fit_distant_weights(distances: &[(u32, [f64; 2])], min_weight: f64) -> Vec<(f64, f64)> {
    let get_quantile = |side: usize, upper_bound: f64, probability: f64| {
        let mut values: Vec<f64> = distances
            .iter()
            .map(|query| query.1[side])
            .filter(|&value| value < upper_bound)
            .collect();
        values.sort_by(f64::total_cmp);
        values.get((probability * values.len() as f64) as usize).copied()
    };
    let mut edges: Vec<f64> = BIN_QUANTILES
        .iter()
        .filter_map(|&probability| get_quantile(1, f64::INFINITY, probability))
        .collect();
    edges.dedup();
    let class_count = distances.iter().map(|query| query.0 as usize + 1).max().unwrap_or(0);
    let mut knots = vec![(get_quantile(0, edges[0], 0.95).unwrap_or(edges[0] - 1.0), 0.0)];
    for (bin, &edge) in edges.iter().enumerate() {
        let range = edge..edges.get(bin + 1).copied().unwrap_or(f64::INFINITY);
        let mut counts = vec![[0.0; 2]; class_count];
        for (label, distances) in distances {
            for (count, distance) in counts[*label as usize].iter_mut().zip(distances) {
                *count += f64::from(range.contains(distance));
            }
        }
        let [near_total, far_total] =
            [0, 1].map(|side| counts.iter().map(|counts| counts[side]).sum::<f64>());
        let compute_term = |[near, far]: &[f64; 2]| {
            let ratio =
                (near + RATIO_PSEUDOCOUNT * near_total / far_total) / (far + RATIO_PSEUDOCOUNT);
            far / far_total * ratio.clamp(1e-3, 1.0).ln()
        };
        let weight = 1.0 - counts.iter().map(compute_term).sum::<f64>().exp();
        let rounded =
            if (weight - weight.round()).abs() < WEIGHT_ROUNDING { weight.round() } else { weight };
        knots.push((edge, rounded.max(knots[bin].1).max(min_weight)));
    }
    knots
}
