//! The order in which a grid of class weights is solved.
//!
//! Recursive median splits partition the grid into groups, which threads solve independently. Each
//! group is ordered as a nearest-neighbour path, along which each solution warm-starts the next.
//! The plan depends on the grid alone, so the thread count cannot change a model.

use ndarray::{ArrayView1, ArrayView2};

use crate::error::{Result, ensure};
use crate::parallel;

pub(crate) const MAX_GRID_ROWS: usize = 100_000;

pub(crate) fn check_grid(name: &str, grid: ArrayView2<f64>, class_count: usize) -> Result<()> {
    let (row_count, column_count) = grid.dim();
    ensure!(
        column_count == class_count,
        Parameter,
        "{name} has {column_count} columns; expected one for each of {class_count} classes"
    );
    ensure!(
        (1..=MAX_GRID_ROWS).contains(&row_count),
        Parameter,
        "{name} has {row_count} rows; the limits are 1 and {MAX_GRID_ROWS}"
    );
    for (row, weights) in grid.rows().into_iter().enumerate() {
        let valid = weights.iter().all(|weight| *weight >= 0.0) && weights.sum().is_normal();
        ensure!(
            valid,
            Parameter,
            "row {row} of {name} is {weights}; weights must be finite, not negative and not all 0"
        );
    }
    Ok(())
}

pub(crate) struct GridPlan {
    pub paths: Vec<Vec<usize>>,
}

impl GridPlan {
    pub fn new(grid: ArrayView2<f64>) -> Self {
        Self::with_min_paths(grid, 4)
    }

    /// Folds are solved in parallel, so each needs fewer paths to occupy the threads.
    pub fn for_folds(grid: ArrayView2<f64>) -> Self {
        Self::with_min_paths(grid, 2)
    }

    fn with_min_paths(grid: ArrayView2<f64>, min_path_count: usize) -> Self {
        // A change to a small weight moves the solution more than the same change to a large one.
        let sqrt_grid = grid.mapv(f64::sqrt);
        let grid = sqrt_grid.view();
        let mut groups = vec![(0..grid.nrows()).collect::<Vec<_>>()];
        // Each group costs a cold start, so their count grows more slowly above `min_path_count`.
        while groups.len().pow(2) * if groups.len() < min_path_count { 2 } else { 8 }
            <= grid.nrows()
        {
            groups = groups.into_iter().flat_map(|group| split_at_median(grid, group)).collect();
        }
        let centre = grid.sum_axis(ndarray::Axis(0)) / grid.nrows() as f64;
        Self {
            paths: parallel::map(groups, |group| {
                order_by_nearest_neighbour(grid, centre.view(), group)
            }),
        }
    }
}

fn split_at_median(grid: ArrayView2<f64>, mut group: Vec<usize>) -> [Vec<usize>; 2] {
    let spread = |class: usize| {
        let mean = group.iter().map(|&row| grid[[row, class]]).sum::<f64>() / group.len() as f64;
        group.iter().map(|&row| (grid[[row, class]] - mean).abs()).sum()
    };
    let widest_class = crate::linalg::argmax((0..grid.ncols()).map(spread));
    group.sort_by(|&a, &b| grid[[a, widest_class]].total_cmp(&grid[[b, widest_class]]));
    let upper = group.split_off(group.len() / 2);
    [group, upper]
}

fn order_by_nearest_neighbour<'g>(
    grid: ArrayView2<'g, f64>,
    start: ArrayView1<f64>,
    mut unvisited: Vec<usize>,
) -> Vec<usize> {
    let (mut path, mut current) = (Vec::with_capacity(unvisited.len()), start.to_vec());
    while !unvisited.is_empty() {
        let closeness = |&row: &usize| {
            -grid.row(row).iter().zip(&current).map(|(a, b)| (a - b).powi(2)).sum::<f64>()
        };
        let next = unvisited.swap_remove(crate::linalg::argmax(unvisited.iter().map(closeness)));
        current = grid.row(next).to_vec();
        path.push(next);
    }
    path
}
