//! The KKT violations of the variables.
//!
//! A variable's violation is its directional derivative in a feasible direction. It is positive if
//! the variable can improve the objective, and negative if the variable is optimal at a bound. A
//! row's maximal violator is its variable with the largest violation.

use pulp::Simd;

use super::{Form, State};
use crate::simd::{Lanes, Real};

/// The violation of a variable that cannot move.
pub(super) const BLOCKED: f64 = -1e30;

/// The variables and directions in which violations are measured.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    /// Both directions of all variables, for a form without an equality.
    Both,
    /// One direction of the variables of the equality `group`.
    OneSided { is_up: bool, group: usize },
}

/// A tagged violation holds its column in its lowest `bits`, so one maximum finds both.
#[derive(Clone, Copy)]
pub(super) struct ColumnTags {
    pub bits: u32,
}

impl ColumnTags {
    pub fn new(columns: usize) -> Self {
        Self { bits: columns.next_power_of_two().ilog2() }
    }

    #[inline(always)]
    fn attach<T: Real, S: Simd>(
        self,
        simd: S,
        violation: Lanes<T, S>,
        column: usize,
    ) -> Lanes<T, S> {
        let value_bits = Lanes::splat(simd, T::with_bits(u64::MAX << self.bits));
        violation.and(value_bits).or(Lanes::splat(simd, T::with_bits(column as u64)))
    }

    #[inline(always)]
    pub fn column<T: Real>(self, violation: T) -> u32 {
        violation.bits() as u32 & ((1 << self.bits) - 1)
    }
}

/// Computes the violations of a state, for one SIMD vector of rows at a time.
pub(super) struct ViolationReader<'s, T> {
    form: Form,
    direction: Direction,
    tags: ColumnTags,
    x: &'s [T],
    scores: &'s [T],
    lower: &'s [T],
    upper: &'s [T],
    excluded_column: &'s [T],
    stride: usize,
}

/// The largest violation of each row, with and without its column tag.
pub(super) struct RowViolations<T: Real, S: Simd> {
    pub tagged: Lanes<T, S>,
    pub exact: Lanes<T, S>,
}

impl<'s, T: Real> ViolationReader<'s, T> {
    /// `excluded_column` is the column in which each row has no variable.
    #[inline(always)]
    pub fn new(
        form: Form,
        direction: Direction,
        state: &'s State<T>,
        excluded_column: &'s [T],
        tags: ColumnTags,
    ) -> Self {
        let State { x, scores, lower, upper, .. } = state;
        Self {
            form,
            direction,
            tags,
            x,
            scores,
            lower,
            upper,
            excluded_column,
            stride: state.stride(),
        }
    }

    /// Reads the rows from `first` on, whose gradient base is `base`. Every tagged violation is
    /// written to `all`, if given.
    #[inline(always)]
    pub fn read<S: Simd>(
        &self,
        simd: S,
        first: usize,
        base: Lanes<T, S>,
        mut all: Option<&mut [T]>,
    ) -> RowViolations<T, S> {
        if let Direction::OneSided { is_up, group } = self.direction {
            return self.read_one_sided(simd, first, base, (is_up, group), all);
        }
        let (blocked, zero, half) =
            (base.constant(BLOCKED), base.constant(0.0), base.constant(0.5));
        let slope = base.constant(self.form.slope());
        let (lower, upper) =
            (Lanes::load(simd, &self.lower[first..]), Lanes::load(simd, &self.upper[first..]));
        let mut columns_to_excluded = Lanes::load(simd, &self.excluded_column[first..]);
        let (mut max_tagged, mut max_exact) = (blocked, blocked);
        for column in 0..self.form.column_count() {
            let offset = column * self.stride + first;
            let gradient = slope.mul_add(Lanes::load(simd, &self.scores[offset..]), base);
            let x = Lanes::load(simd, &self.x[offset..]);
            let up = x.if_below(upper, gradient, blocked);
            let down = lower.if_below(x, zero - gradient, blocked);
            let violation = columns_to_excluded.abs().if_below(half, blocked, up.max(down));
            (max_exact, columns_to_excluded) =
                (max_exact.max(violation), columns_to_excluded - base.constant(1.0));
            let tagged = self.tags.attach(simd, violation, column);
            max_tagged = max_tagged.max(tagged);
            if let Some(all) = &mut all {
                tagged.store(&mut all[offset..]);
            }
        }
        RowViolations { tagged: max_tagged, exact: max_exact }
    }

    /// [`Self::read`] for a form with an equality, whose rows have one score and signed variables.
    #[inline(always)]
    fn read_one_sided<S: Simd>(
        &self,
        simd: S,
        first: usize,
        base: Lanes<T, S>,
        (is_up, group): (bool, usize),
        mut all: Option<&mut [T]>,
    ) -> RowViolations<T, S> {
        let (blocked, zero) = (base.constant(BLOCKED), base.constant(0.0));
        let score = Lanes::load(simd, &self.scores[first..]);
        let (mut max_tagged, mut max_exact) = (blocked, blocked);
        for column in 0..self.form.variable_column_count() {
            let offset = column * self.stride + first;
            let gradient = (base + base.constant(self.form.gradient_offset(column))) - score;
            let x = Lanes::load(simd, &self.x[offset..]);
            let lower = Lanes::load(simd, &self.lower[offset..]);
            let upper = Lanes::load(simd, &self.upper[offset..]);
            let violation = match is_up {
                true => x.if_below(upper, gradient, blocked),
                false => lower.if_below(x, zero - gradient, blocked),
            };
            let violation = match (self.form.equality_count(), group) {
                (1, _) => violation,
                (_, 0) => lower.if_below(zero, violation, blocked),
                _ => zero.if_below(upper, violation, blocked),
            };
            let tagged = self.tags.attach(simd, violation, column);
            (max_tagged, max_exact) = (max_tagged.max(tagged), max_exact.max(violation));
            if let Some(all) = &mut all {
                tagged.store(&mut all[offset..]);
            }
        }
        RowViolations { tagged: max_tagged, exact: max_exact }
    }
}

/// A mask with a bit set for each of a strip of `violations` that exceeds `floor`.
#[inline(always)]
pub(super) fn mask_above<T: Real>(violations: &[T], floor: T) -> u32 {
    let mut mask = 0;
    for (lane, &violation) in violations.iter().enumerate() {
        mask |= u32::from(violation > floor) << lane;
    }
    mask
}
