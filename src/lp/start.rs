//! An initial vertex near the optimum, from each pair of classes considered separately.
//!
//! The linear part moves probability to one top class, and the others keep the lower bounds that
//! their own votes imply. So, in descending order from the top class, each class is tied to the
//! larger class that gives it the highest lower bound, or else set to the floor.

use super::basis::{Basis, Link};
use super::breakpoints::Breakpoints;
use super::table::{pair_index, pairs};

/// Sets `basis` to a feasible vertex.
pub(super) fn initialize_basis(breakpoints: &Breakpoints, floor: f64, basis: &mut Basis) {
    let class_count = breakpoints.linear.len();
    let top_class = (0..class_count)
        .min_by(|&a, &b| breakpoints.linear[a].total_cmp(&breakpoints.linear[b]))
        .unwrap_or_default();
    basis.links.fill(Link::Floor);
    basis.links[top_class] = Link::Free;
    tie_to_highest_bounds(breakpoints, top_class, floor, basis);
    loop {
        basis.locate(floor, |_, _, position| breakpoints.list[position].ratio);
        if !drop_infeasible_links(floor, basis) {
            break;
        }
    }
    for (index, pair) in pairs(class_count).enumerate() {
        if !basis.is_tied(pair) {
            basis.positions[index] = breakpoints.position_at(pair, &basis.probabilities);
        }
    }
}

fn tie_to_highest_bounds(
    breakpoints: &Breakpoints,
    top_class: usize,
    floor: f64,
    basis: &mut Basis,
) {
    // Until the vertex is computed, `order` holds the pending classes, and `probabilities` their
    // lower bounds relative to the top class.
    let Basis { links, order: pending, probabilities: lower_bounds, positions, .. } = basis;
    pending.clear();
    pending.extend((0..links.len()).filter(|&class| class != top_class));
    lower_bounds.fill(floor);
    lower_bounds[top_class] = 1.0;
    let mut last_linked = top_class;
    loop {
        for &class in pending.iter() {
            let slope = breakpoints.linear[class] - breakpoints.linear[top_class];
            let Some(position) = find_balance_breakpoint(breakpoints, class, last_linked, slope)
            else {
                continue;
            };
            let ratio = breakpoints.list[position].ratio;
            let lower_bound = if class < last_linked {
                lower_bounds[last_linked] * ratio
            } else {
                lower_bounds[last_linked] / ratio
            };
            // No feasible ratio reaches `1 / floor`, and a chain of such bounds would overflow.
            if lower_bound > lower_bounds[class] && lower_bound < 1.0 / floor {
                (lower_bounds[class], links[class]) = (lower_bound, Link::Breakpoint(last_linked));
                positions[pair_index(class, last_linked)] = position;
            }
        }
        let largest = (0..pending.len())
            .max_by(|&i, &j| lower_bounds[pending[i]].total_cmp(&lower_bounds[pending[j]]));
        let Some(largest) = largest else { return };
        last_linked = pending.swap_remove(largest);
    }
}

/// The breakpoint at which the pair's penalties balance the linear `slope` of `class`, if there is
/// one.
fn find_balance_breakpoint(
    breakpoints: &Breakpoints,
    class: usize,
    other: usize,
    slope: f64,
) -> Option<usize> {
    let span = breakpoints.spans[pair_index(class, other)];
    let side = usize::from(class > other);
    let entries = &breakpoints.list[span.first..=span.last];
    let is_descending = |prefix_sum: f64| span.base[side] + prefix_sum + slope < 0.0;
    let split =
        entries.partition_point(|entry| is_descending(entry.prefix_sums[side]) == (side == 0));
    (1..entries.len()).contains(&split).then(|| span.first + split - 1)
}

/// Sets every class that is below the floor to the floor. Returns whether there was one.
fn drop_infeasible_links(floor: f64, basis: &mut Basis) -> bool {
    let p = &basis.probabilities;
    // The fixed trees leave too little mass for the free one. Without ties there is always enough.
    let is_overfull = p[basis.free_root] <= floor;
    let mut dropped = false;
    for (link, &probability) in basis.links.iter_mut().zip(p) {
        if matches!(link, Link::Breakpoint(_)) && (is_overfull || probability < floor) {
            *link = Link::Floor;
            dropped = true;
        }
    }
    dropped
}
