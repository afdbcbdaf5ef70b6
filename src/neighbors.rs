//! The distance between rows, and the search for nearest neighbours.
//!
//! The distance is about the log of the probability that an independent row is at least as close in
//! every coordinate, up to a constant:
//!
//! `d(a, b) = Σ_j ln(1 + w_j · (min(δ_j, 1) + TIE_BONUS · min(δ_j / TIE_TOLERANCE, 1)))`,
//!
//! with `δ_j = |a_j − b_j|`. Numbers are scaled so that `δ` is roughly a difference of quantiles, two
//! levels are 1 apart, and `1 / w_j` is about the chance of a tie. Because the sum is concave, rows that
//! agree closely in some columns are near even if they differ in others, as the visits of one
//! customer do.

use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::data::table::Coding;
use crate::data::{Features, create_rng};
use crate::simd::with_simd;

/// The distance between different values starts at this, where `TIE_TOLERANCE` covers rounding.
pub(crate) const TIE_BONUS: f32 = 0.02;
pub(crate) const TIE_TOLERANCE: f32 = 1e-4;
/// Coordinates are clamped to this magnitude, and a missing value lies beyond it.
pub(crate) const MAX_COORDINATE: f64 = 1e4;
pub(crate) const MISSING_COORDINATE: f64 = -2e4;
/// A search compares a query with this many points around its sort key, or with all if there are fewer.
pub(crate) const WINDOW_SIZE: usize = 4096;
/// The most important columns have a coordinate each, and the next ones are summed with random signs
/// into a few more. With `MIN_TIE_PROBABILITY`, their product stays within the range of `f32`.
const MAX_OWN_COORDINATES: usize = 24;
const SKETCH_COORDINATES: usize = 4;
const MAX_SKETCHED_COLUMNS: usize = 256;
const MIN_TIE_PROBABILITY: f64 = 0.003;
const INITIAL_PRODUCT: f32 = 1e-36;
/// Columns are scaled on this many rows.
const SCALING_ROW_COUNT: usize = 400;
pub(crate) const TILE_SIZE: usize = 64;

/// `Σ coefficient · x[column] − offset`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Coordinate {
    pub terms: Vec<(usize, f64)>,
    pub offset: f64,
    /// `w_j`.
    pub weight: f32,
    /// Its factor in the sort key of a [`NeighborIndex`].
    pub key_factor: f64,
}

impl Coordinate {
    /// Missing values are skipped, unless all terms are missing.
    fn evaluate(&self, x: Features, row: usize) -> f32 {
        let terms =
            self.terms.iter().map(|&(column, coefficient)| coefficient * x.get_value(row, column));
        let sum = terms.filter(|term| !term.is_nan()).reduce(|sum, term| sum + term);
        #[expect(clippy::manual_clamp, reason = "`clamp` would return NaN for NaN")]
        let clamp = |sum: f64| (sum - self.offset).max(-MAX_COORDINATE).min(MAX_COORDINATE);
        sum.map_or(MISSING_COORDINATE, clamp) as f32
    }

    /// Scales the sum of `terms` on `rows`; none if it is constant there.
    fn fit(
        x: Features,
        rows: &[usize],
        mut terms: Vec<(usize, f64)>,
        is_categorical: bool,
    ) -> Option<Self> {
        let sum_terms = |&row: &usize| {
            let values =
                terms.iter().map(|&(column, coefficient)| coefficient * x.get_value(row, column));
            values.filter(|value| !value.is_nan()).reduce(|sum, value| sum + value)
        };
        let mut values: Vec<f64> = rows.iter().filter_map(sum_terms).collect();
        values.sort_unstable_by(f64::total_cmp);
        let get_quantile =
            |tenths: usize| values.get(values.len().saturating_sub(1) * tenths / 10).copied();
        let ranges = [get_quantile(9)? - get_quantile(1)?, get_quantile(10)? - get_quantile(0)?];
        let range = ranges.into_iter().find(|range| range.is_normal())?;
        let scale = if is_categorical { 1.0 } else { 0.8 / range };
        let run_lengths =
            values.chunk_by(|a, b| a == b).map(<[_]>::len).chain([rows.len() - values.len()]);
        let tied_pair_count: usize =
            run_lengths.map(|length| length * length.saturating_sub(1)).sum();
        let tie_probability = tied_pair_count as f64 / (rows.len() * rows.len()) as f64;
        terms.iter_mut().for_each(|term| term.1 *= scale);
        let weight = 1.0 / (MIN_TIE_PROBABILITY + tie_probability);
        Some(Self {
            terms,
            offset: scale * get_quantile(5)?,
            weight: weight as f32,
            key_factor: 0.0,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct NeighborMetric(pub Vec<Coordinate>);

impl NeighborMetric {
    /// A metric on `rows`, which are in random order. `importances`, by column, choose the columns
    /// that get a coordinate of their own.
    pub fn fit(x: Features, rows: &[usize], codings: &[Coding], importances: &[f64]) -> Self {
        let rows = &rows[..rows.len().min(SCALING_ROW_COUNT)];
        let mut columns: Vec<usize> =
            (0..codings.len()).filter(|&column| codings[column] != Coding::LeftOut).collect();
        columns.sort_by(|&a, &b| importances[b].total_cmp(&importances[a]));
        let fit_column = |&column: &usize| {
            Coordinate::fit(
                x,
                rows,
                vec![(column, 1.0)],
                matches!(codings[column], Coding::Category { .. }),
            )
        };
        let mut coordinates: Vec<Coordinate> = columns
            .iter()
            .take(MAX_OWN_COORDINATES + MAX_SKETCHED_COLUMNS)
            .filter_map(fit_column)
            .collect();
        if coordinates.len() > MAX_OWN_COORDINATES + SKETCH_COORDINATES {
            let (mut sketches, mut rng) =
                (vec![Vec::new(); SKETCH_COORDINATES], create_rng(0, "sketch"));
            for (index, Coordinate { terms, .. }) in
                coordinates.drain(MAX_OWN_COORDINATES..).enumerate()
            {
                let factor = rng.random_range(0.5..1.5) * if rng.random() { 1.0 } else { -1.0 };
                sketches[index % SKETCH_COORDINATES].push((terms[0].0, factor * terms[0].1));
            }
            coordinates.extend(
                sketches.into_iter().filter_map(|terms| Coordinate::fit(x, rows, terms, false)),
            );
        }
        Self(coordinates)
    }

    pub fn is_valid(&self, column_count: usize) -> bool {
        let is_valid = |coordinate: &Coordinate| {
            (0.0..=1.0 / MIN_TIE_PROBABILITY as f32 + 1.0).contains(&coordinate.weight)
                && coordinate.terms.iter().all(|term| term.0 < column_count)
        };
        (1..=MAX_OWN_COORDINATES + SKETCH_COORDINATES).contains(&self.0.len())
            && self.0.iter().all(is_valid)
    }

    /// The coordinates of `rows`, one row after another.
    pub fn embed_rows(&self, x: Features, rows: &[usize]) -> Vec<f32> {
        rows.iter()
            .flat_map(|&row| self.0.iter().map(move |coordinate| coordinate.evaluate(x, row)))
            .collect()
    }

    pub fn compute_key(&self, point: &[f32]) -> f64 {
        self.0
            .iter()
            .zip(point)
            .map(|(coordinate, &value)| coordinate.key_factor * f64::from(value))
            .sum()
    }
}

/// Points that can be searched. They are sorted by a key in which near points differ little.
#[derive(Clone, Debug)]
pub(crate) struct NeighborIndex {
    pub metric: NeighborMetric,
    keys: Vec<f64>,
    /// By tile and coordinate. The last tile is filled up with copies of the last point.
    tiles: Vec<[f32; TILE_SIZE]>,
}

impl NeighborIndex {
    /// `points` has at least one point. They are listed one after another, in the order of their keys.
    pub fn new(metric: NeighborMetric, points: &[f32]) -> Self {
        let dimension = metric.0.len();
        let keys: Vec<f64> =
            points.chunks_exact(dimension).map(|point| metric.compute_key(point)).collect();
        let build_tile = |index: usize| {
            let get_point =
                |lane: usize| (index / dimension * TILE_SIZE + lane).min(keys.len() - 1);
            std::array::from_fn(|lane| points[get_point(lane) * dimension + index % dimension])
        };
        let tiles = (0..keys.len().div_ceil(TILE_SIZE) * dimension).map(build_tile).collect();
        Self { metric, keys, tiles }
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn get_coordinate(&self, point_index: usize, coordinate_index: usize) -> f32 {
        self.tiles[point_index / TILE_SIZE * self.metric.0.len() + coordinate_index]
            [point_index % TILE_SIZE]
    }

    /// The approximate cost of one search, in multiply-adds.
    pub fn estimate_search_cost(&self) -> f64 {
        (7 * self.metric.0.len() * self.len().min(WINDOW_SIZE)) as f64
    }

    /// Calls `visit` with the first index and the exponentiated distances of each tile among the
    /// `window_size` points around `query`.
    #[inline(always)]
    fn scan(
        &self,
        query: &[f32],
        window_size: usize,
        mut visit: impl FnMut(usize, &[f32; TILE_SIZE]),
    ) {
        let (tile_count, window_tiles) =
            (self.len().div_ceil(TILE_SIZE), window_size.div_ceil(TILE_SIZE));
        let key = self.metric.compute_key(query);
        let middle_tile = self.keys.partition_point(|&other| other < key) / TILE_SIZE;
        let first_tile = middle_tile
            .saturating_sub(window_tiles / 2)
            .min(tile_count.saturating_sub(window_tiles));
        let tiles =
            self.tiles.chunks_exact(query.len()).enumerate().skip(first_tile).take(window_tiles);
        with_simd!(_simd => for (tile_index, tile) in tiles {
            let mut products = [INITIAL_PRODUCT; TILE_SIZE];
            for ((values, &value), coordinate) in tile.iter().zip(query).zip(&self.metric.0) {
                let (weight, tie_weight) = (coordinate.weight, coordinate.weight * (TIE_BONUS / TIE_TOLERANCE));
                for lane in 0..TILE_SIZE {
                    let difference = (values[lane] - value).abs();
                    let clipped = if difference < 1.0 { difference } else { 1.0 };
                    let untied = if difference < TIE_TOLERANCE { difference } else { TIE_TOLERANCE };
                    products[lane] *= tie_weight.mul_add(untied, weight.mul_add(clipped, 1.0));
                }
            }
            visit(tile_index * TILE_SIZE, &products);
        });
    }

    /// The distance from `query` to the nearest point within the window.
    pub fn compute_nearest_distance(&self, query: &[f32]) -> f64 {
        let mut minima = [f32::INFINITY; TILE_SIZE];
        self.scan(query, WINDOW_SIZE, |_, products| {
            for (min, &product) in minima.iter_mut().zip(products) {
                *min = if product < *min { product } else { *min };
            }
        });
        to_distance(minima.into_iter().fold(f32::INFINITY, f32::min))
    }

    /// The `count` nearest other points among `window_size`, as `(index, distance)`, nearest first.
    pub fn find_neighbors(
        &self,
        point_index: usize,
        count: usize,
        window_size: usize,
    ) -> Vec<(usize, f64)> {
        let query: Vec<f32> =
            (0..self.metric.0.len()).map(|index| self.get_coordinate(point_index, index)).collect();
        // The bits of a positive float sort as its value does.
        let (mut candidates, mut bound) = (Vec::<(u32, u32)>::new(), f32::INFINITY);
        self.scan(&query, window_size, |first_index, products| {
            let lanes = products.iter().enumerate();
            let mut mask =
                lanes.fold(0, |mask, (lane, &product)| mask | u64::from(product < bound) << lane);
            while mask != 0 {
                let lane = mask.trailing_zeros() as usize;
                mask &= mask - 1;
                if first_index + lane != point_index && first_index + lane < self.len() {
                    candidates.push((products[lane].to_bits(), (first_index + lane) as u32));
                }
            }
            if candidates.len() > 2 * count {
                bound = f32::from_bits(candidates.select_nth_unstable(count).1.0);
                candidates.truncate(count);
            }
        });
        candidates.sort_unstable();
        let unpack =
            |(bits, index): (u32, u32)| (index as usize, to_distance(f32::from_bits(bits)));
        candidates.into_iter().take(count).map(unpack).collect()
    }
}

fn to_distance(product: f32) -> f64 {
    (f64::from(product) / f64::from(INITIAL_PRODUCT)).ln()
}
