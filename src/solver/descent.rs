//! Greedy coordinate steps on a block: on one variable in a box, or on a pair under an equality.
//!
//! Pairs are selected by their second-order gain, as in Fan, Chen and Lin (2005). To find a maximum
//! and its index in one pass, the index replaces the value's lowest mantissa bits. Under two
//! equalities, a pair comes from the group of variables with the larger violation.

use pulp::Simd;

use super::block::Block;
use super::violation::BLOCKED;
use crate::simd::{Lanes, Real, STRIP, with_simd};

/// The mantissa bits that hold an index, which limit the size of a block.
const INDEX_BITS: u32 = 11;
pub(super) const MAX_BLOCK_SIZE: usize = 1 << INDEX_BITS;
/// The lower limit of a curvature. With a non-positive one, the step runs to the bound.
const MIN_CURVATURE: f64 = 1e-20;
/// The successive over-relaxation factor of a single-variable step. Any factor below 2 converges,
/// and 1.3 to 1.5 took the fewest steps.
const OVERRELAXATION: f64 = 1.4;

/// Returns the value of a variable after one over-relaxed, projected step.
#[inline(always)]
pub(super) fn take_coordinate_step<T: Real>(
    x: T,
    gradient: T,
    curvature: T,
    [lower, upper]: [T; 2],
) -> T {
    (x + T::of(OVERRELAXATION) * gradient / curvature.max(T::of(MIN_CURVATURE)))
        .max(lower)
        .min(upper)
}

/// Tracks the maximum of a stream of vectors, and its index.
#[derive(Clone, Copy)]
struct Argmax<'p, T: Real, S: Simd> {
    best: [Lanes<T, S>; 2],
    value_bits: Lanes<T, S>,
    index_tags: &'p [T],
    simd: S,
}

impl<'p, T: Real, S: Simd> Argmax<'p, T, S> {
    #[inline(always)]
    fn new(simd: S, index_tags: &'p [T]) -> Self {
        let best = [Lanes::splat(simd, T::of(2.0 * BLOCKED)); 2];
        Self {
            best,
            value_bits: Lanes::splat(simd, T::with_bits(u64::MAX << INDEX_BITS)),
            index_tags,
            simd,
        }
    }

    #[inline(always)]
    fn update(&mut self, offset: usize, values: Lanes<T, S>) {
        let tagged =
            values.and(self.value_bits).or(Lanes::load(self.simd, &self.index_tags[offset..]));
        // Alternating between two accumulators halves the dependency chain.
        self.best = [self.best[1], self.best[0].max(tagged)];
    }

    #[inline(always)]
    fn finish(&self) -> (usize, T) {
        let best = self.best[0].max(self.best[1]).reduce_max();
        (best.bits() as usize % MAX_BLOCK_SIZE, best)
    }
}

pub(super) fn build_index_tags<T: Real>(len: usize) -> crate::simd::Buffer<T> {
    let mut index_tags = crate::simd::Buffer::zeros(len.next_multiple_of(STRIP));
    index_tags.iter_mut().enumerate().for_each(|(offset, tag)| *tag = T::with_bits(offset as u64));
    index_tags
}

impl<T: Real> Block<'_, '_, T> {
    /// Steps until no violation exceeds `target`, rounding prevents progress, or `limit` steps are
    /// taken. Returns the step count.
    pub fn descend(&mut self, index_tags: &[T], target: T, limit: u64) -> u64 {
        let (mut steps, mut steps_since_newton) = (0, 0);
        loop {
            (0..self.x.len()).for_each(|t| self.update_caps(t));
            let allowed = (limit - steps).min(400 + 2 * self.len as u64);
            let taken = match self.equality_count {
                0 => {
                    with_simd!(simd => self.descend_by_coordinate(simd, index_tags, target, allowed))
                }
                1 => {
                    with_simd!(simd => self.descend_in_pairs::<_, 1>(simd, index_tags, target, allowed))
                }
                _ => {
                    with_simd!(simd => self.descend_in_pairs::<_, 2>(simd, index_tags, target, allowed))
                }
            };
            (steps, steps_since_newton) = (steps + taken, steps_since_newton + taken);
            if taken < allowed || steps == limit {
                return steps;
            }
            // Giving both methods equal time costs at most twice the better one.
            let free = self.find_free_variables();
            if free.len() > 1 && steps_since_newton >= Self::estimate_newton_cost(free.len()) {
                self.take_newton_step(&free);
                steps_since_newton = 0;
            }
        }
    }

    /// Sets each group's `[up, down]` in `work`, so that `min(g, up)` and `min(−g, down)` are the
    /// violations of increasing and of decreasing variable `t` within that group.
    #[inline(always)]
    fn update_caps(&mut self, t: usize) {
        let cap = |can_move: bool| T::of(if can_move { -BLOCKED } else { BLOCKED });
        let group = self.get_group(t);
        self.work[group][0][t] = cap(self.x[t] < self.upper[t]);
        self.work[group][1][t] = cap(self.x[t] > self.lower[t]);
        if self.equality_count == 2 {
            self.work[1 - group].iter_mut().for_each(|caps| caps[t] = cap(false));
        }
    }

    #[inline(always)]
    fn descend_by_coordinate<S: Simd>(
        &mut self,
        simd: S,
        index_tags: &[T],
        target: T,
        limit: u64,
    ) -> u64 {
        let (len, lanes) = (self.x.len(), Lanes::<T, S>::COUNT);
        let zero = Lanes::splat(simd, T::zero());
        let mut last: Option<(usize, T)> = None;
        let mut steps = 0;
        loop {
            let (row, delta) =
                last.map_or((self.diagonal, T::zero()), |(t, delta)| (self.hessian.row(t), delta));
            let (row, factor) = (&row[..len], Lanes::splat(simd, -delta));
            let (gradient, up, down) =
                (&mut self.gradient[..len], &self.work[0][0][..len], &self.work[0][1][..len]);
            let mut max_violator = Argmax::new(simd, &index_tags[..len]);
            for offset in (0..len / lanes).map(|vector| vector * lanes) {
                let g = factor.mul_add(
                    Lanes::load(simd, &row[offset..]),
                    Lanes::load(simd, &gradient[offset..]),
                );
                g.store(&mut gradient[offset..]);
                max_violator.update(
                    offset,
                    g.min(Lanes::load(simd, &up[offset..]))
                        .max((zero - g).min(Lanes::load(simd, &down[offset..]))),
                );
            }
            let (t, violation) = max_violator.finish();
            if violation <= target || steps == limit || t >= self.len {
                return steps;
            }
            let old = self.x[t];
            let new = take_coordinate_step(
                old,
                gradient[t],
                self.diagonal[t],
                [self.lower[t], self.upper[t]],
            );
            if new == old {
                return steps;
            }
            self.x[t] = new;
            self.update_caps(t);
            self.hessian.ensure_row(t);
            (last, steps) = (Some((t, new - old)), steps + 1);
        }
    }

    #[inline(always)]
    fn descend_in_pairs<S: Simd, const GROUPS: usize>(
        &mut self,
        simd: S,
        index_tags: &[T],
        target: T,
        limit: u64,
    ) -> u64 {
        let (len, lanes) = (self.x.len(), Lanes::<T, S>::COUNT);
        let zero = Lanes::splat(simd, T::zero());
        let (min_curvature, minus_two, max_gain) =
            (zero.constant(1e-12), zero.constant(-2.0), zero.constant(-BLOCKED));
        let mut last: Option<([usize; 2], [T; 2])> = None;
        let mut steps = 0;
        loop {
            let (rows, deltas) = last
                .map_or(([self.diagonal; 2], [T::zero(); 2]), |([i, j], deltas)| {
                    ([self.hessian.row(i), self.hessian.row(j)], deltas)
                });
            let (rows, factors) = (
                [&rows[0][..len], &rows[1][..len]],
                [Lanes::splat(simd, -deltas[0]), Lanes::splat(simd, -deltas[1])],
            );
            let gradient = &mut self.gradient[..len];
            let caps: [[&[T]; 2]; GROUPS] = std::array::from_fn(|group| {
                [&self.work[group][0][..len], &self.work[group][1][..len]]
            });
            let mut best_up = [Argmax::new(simd, &index_tags[..len]); GROUPS];
            let mut max_down = [zero.constant(BLOCKED); GROUPS];
            for offset in (0..len / lanes).map(|vector| vector * lanes) {
                let g = factors[0].mul_add(
                    Lanes::load(simd, &rows[0][offset..]),
                    Lanes::load(simd, &gradient[offset..]),
                );
                let g = factors[1].mul_add(Lanes::load(simd, &rows[1][offset..]), g);
                g.store(&mut gradient[offset..]);
                for (group, [up, down]) in caps.iter().enumerate() {
                    best_up[group].update(offset, g.min(Lanes::load(simd, &up[offset..])));
                    max_down[group] =
                        max_down[group].max((zero - g).min(Lanes::load(simd, &down[offset..])));
                }
            }
            let (mut i, mut violation, mut down) = (0, T::neg_infinity(), caps[0][1]);
            for group in 0..GROUPS {
                let (index, max_up) = best_up[group].finish();
                let group_violation = max_up + max_down[group].reduce_max();
                if group == 0 || group_violation > violation {
                    (i, violation, down) = (index, group_violation, caps[group][1]);
                }
            }
            if violation <= target || steps == limit || i >= self.len {
                return steps;
            }
            self.hessian.ensure_row(i);
            let (row, diagonal) = (&self.hessian.row(i)[..len], &self.diagonal[..len]);
            let (gradient_i, diagonal_i) =
                (Lanes::splat(simd, gradient[i]), Lanes::splat(simd, diagonal[i]));
            let mut best_down = Argmax::new(simd, &index_tags[..len]);
            for offset in (0..len / lanes).map(|vector| vector * lanes) {
                let slope = (gradient_i - Lanes::load(simd, &gradient[offset..]))
                    .min(Lanes::load(simd, &down[offset..]))
                    .max(zero);
                let curvature = minus_two.mul_add(
                    Lanes::load(simd, &row[offset..]),
                    diagonal_i + Lanes::load(simd, &diagonal[offset..]),
                );
                best_down
                    .update(offset, (slope * slope / curvature.max(min_curvature)).min(max_gain));
            }
            let j = best_down.finish().0;
            let slope = gradient[i] - gradient[j];
            if j >= self.len || slope <= T::zero() || GROUPS > 1 && down[j] < T::zero() {
                return steps;
            }
            let curvature = (diagonal[i] + diagonal[j] - row[j] - row[j]).max(T::of(MIN_CURVATURE));
            let (old, headroom) =
                ([self.x[i], self.x[j]], [self.upper[i] - self.x[i], self.x[j] - self.lower[j]]);
            let step = (slope / curvature).min(headroom[0]).min(headroom[1]);
            self.x[i] = if step == headroom[0] {
                self.upper[i]
            } else {
                (old[0] + step).min(self.upper[i])
            };
            self.x[j] = if step == headroom[1] {
                self.lower[j]
            } else {
                (old[1] - step).max(self.lower[j])
            };
            if [self.x[i], self.x[j]] == old {
                return steps;
            }
            self.update_caps(i);
            self.update_caps(j);
            self.hessian.ensure_row(j);
            (last, steps) = (Some(([i, j], [self.x[i] - old[0], self.x[j] - old[1]])), steps + 1);
        }
    }
}
