//! Working set selection.
//!
//! A step on one variable of a row reduces the violations of its others, so only each row's maximal
//! violator is a candidate. The ranking then has one entry per row, for any class count.

use pulp::Simd;

use super::violation::{BLOCKED, ColumnTags, Direction, ViolationReader, mask_above};
use super::{Problem, State};
use crate::simd::{Buffer, Lanes, Real, STRIP, with_simd};

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Variable {
    pub row: u32,
    pub column: u32,
}

impl Variable {
    pub fn index(self, stride: usize) -> usize {
        self.column as usize * stride + self.row as usize
    }
}

struct Candidates<T> {
    direction: Direction,
    /// Indexed by layer and row. There is one layer of row maxima, or one for each column.
    violations: Buffer<T>,
    tags: ColumnTags,
    max_violation: f64,
}

pub(super) struct Selector<T> {
    /// The term that the gradients of each row's variables share, as of the last scan.
    pub base: Buffer<T>,
    /// The column in which a row has no variable, as a float to compare in vectors.
    excluded_column: Buffer<T>,
    /// Under an equality, variables move in opposite pairs, so each equality has a list for
    /// increasing a variable, followed by one for decreasing it.
    lists: Vec<Candidates<T>>,
    ranking: Ranking,
    bitmap: Vec<u64>,
    pub tags: ColumnTags,
}

impl<T: Real> Selector<T> {
    pub fn new(problem: &Problem<T>) -> Self {
        let stride = problem.gram.stride();
        let mut excluded_column = Buffer::zeros(stride);
        for (excluded, &label) in excluded_column.iter_mut().zip(problem.labels) {
            *excluded = T::of(if problem.form.is_multiclass() { label.into() } else { -1.0 });
        }
        let tags = ColumnTags::new(problem.form.variable_column_count());
        let directions: Vec<Direction> = match problem.form.equality_count() {
            0 => vec![Direction::Both],
            count => (0..count)
                .flat_map(|group| [true, false].map(|is_up| Direction::OneSided { is_up, group }))
                .collect(),
        };
        // A sweep visits every variable.
        let layer_count =
            if problem.gram.prefers_sweeps() { problem.form.variable_column_count() } else { 1 };
        let list = |&direction| Candidates {
            direction,
            violations: Buffer::zeros(stride * layer_count),
            tags,
            max_violation: 0.0,
        };
        Self {
            base: Buffer::zeros(stride),
            excluded_column,
            lists: directions.iter().map(list).collect(),
            ranking: Ranking::default(),
            bitmap: vec![0; (stride << tags.bits).div_ceil(64)],
            tags,
        }
    }

    /// Computes all violations, and returns the largest.
    pub fn scan_violations(&mut self, problem: &Problem<T>, state: &State<T>) -> f64 {
        with_simd!(_simd => problem.write_gradient_base(state, 0, &mut self.base));
        for list in &mut self.lists {
            let reader = ViolationReader::new(
                problem.form,
                list.direction,
                state,
                &self.excluded_column,
                self.tags,
            );
            with_simd!(simd => list.update_violations(simd, &reader, &self.base));
        }
        let sum_lists = |lists: &[Candidates<T>]| lists.iter().map(|list| list.max_violation).sum();
        self.lists.chunks(2).map(sum_lists).fold(0.0, |max, sum: f64| sum.max(max))
    }

    /// The current tagged maximal violations of the strip at `first`. Only for a form without an
    /// equality.
    #[inline(always)]
    pub fn read_strip_violations<S: Simd>(
        &self,
        simd: S,
        problem: &Problem<T>,
        state: &State<T>,
        first: usize,
    ) -> [T; STRIP] {
        let reader = ViolationReader::new(
            problem.form,
            Direction::Both,
            state,
            &self.excluded_column,
            self.tags,
        );
        let (mut strip, lanes) = ([T::zero(); STRIP], Lanes::<T, S>::COUNT);
        problem.write_gradient_base(state, first, &mut strip);
        for offset in (0..STRIP / lanes).map(|vector| vector * lanes) {
            let base = Lanes::load(simd, &strip[offset..]);
            reader.read(simd, first + offset, base, None).tagged.store(&mut strip[offset..]);
        }
        strip
    }

    /// The midpoint of the interval of feasible multipliers, for the equality of the negative
    /// variables and for that of the positive ones. They are 0 without an equality.
    pub fn estimate_multipliers(&self) -> [f64; 2] {
        let estimate = |lists: Option<&[Candidates<T>; 2]>| {
            let Some([up, down]) = lists else { return 0.0 };
            let (up, down) = (up.max_violation, down.max_violation);
            match (up < BLOCKED / 2.0, down < BLOCKED / 2.0) {
                (true, true) => 0.0,
                (true, false) => -down,
                (false, true) => up,
                (false, false) => (up - down) / 2.0,
            }
        };
        [self.lists.first_chunk(), self.lists.last_chunk()].map(estimate)
    }

    /// Extends `set` to at most `size` variables with the largest violations, sorted by row.
    /// Returns whether it includes every variable that violates or nearly does.
    pub fn select_variables(
        &mut self,
        violation: f64,
        size: usize,
        set: &mut Vec<Variable>,
    ) -> bool {
        let (stride, retained_count) = (self.base.len(), set.len());
        let quota = (size - retained_count) / self.lists.len();
        let mut is_complete = true;
        for list in &mut self.lists {
            set[..retained_count]
                .iter()
                .for_each(|&variable| list.exclude_variable(variable, stride));
            // Blocked variables and the padding are excluded at any violation.
            let floor =
                (list.max_violation - violation - (violation / 2.0).min(1.0)).max(BLOCKED / 2.0);
            is_complete &= with_simd!(simd => {
                list.rank_violations(simd, stride, T::of(floor), quota, &mut self.ranking)
            });
            set.extend(self.ranking.variables());
        }
        self.sort_and_dedup(set);
        is_complete
    }

    /// Sorts by row and removes duplicates with a bitmap; a comparison sort costs as much as a
    /// small solve.
    fn sort_and_dedup(&mut self, set: &mut Vec<Variable>) {
        let shift = self.tags.bits;
        for Variable { row, column } in set.drain(..) {
            let bit = (row as usize) << shift | column as usize;
            self.bitmap[bit / 64] |= 1 << (bit % 64);
        }
        for (word, bits) in self.bitmap.iter_mut().enumerate() {
            while *bits != 0 {
                let bit = word * 64 + bits.trailing_zeros() as usize;
                set.push(Variable {
                    row: (bit >> shift) as u32,
                    column: (bit % (1 << shift)) as u32,
                });
                *bits &= *bits - 1;
            }
        }
    }
}

impl<T: Real> Candidates<T> {
    fn exclude_variable(&mut self, Variable { row, column }: Variable, stride: usize) {
        for offset in (row as usize..self.violations.len()).step_by(stride) {
            if self.tags.column(self.violations[offset]) == column {
                self.violations[offset] = T::of(BLOCKED);
            }
        }
    }

    #[inline(always)]
    fn update_violations<S: Simd>(&mut self, simd: S, reader: &ViolationReader<T>, base: &[T]) {
        let (lanes, out) = (Lanes::<T, S>::COUNT, &mut self.violations[..]);
        let stores_all_columns = out.len() > base.len();
        let mut maximum = Lanes::splat(simd, T::of(BLOCKED));
        for offset in (0..base.len() / lanes).map(|vector| vector * lanes) {
            let all = stores_all_columns.then_some(&mut *out);
            let row_violations = reader.read(simd, offset, Lanes::load(simd, &base[offset..]), all);
            maximum = maximum.max(row_violations.exact);
            if !stores_all_columns {
                row_violations.tagged.store(&mut out[offset..]);
            }
        }
        self.max_violation = maximum.reduce_max().wide();
    }

    /// Stores the `quota` largest violations above `floor` in `ranking`. Returns whether none was
    /// dropped.
    #[inline(always)]
    fn rank_violations<S: Simd>(
        &self,
        _simd: S,
        stride: usize,
        mut floor: T,
        quota: usize,
        ranking: &mut Ranking,
    ) -> bool {
        ranking.keys.clear();
        ranking.candidates.clear();
        let violations = &self.violations[..];
        // One-sided violations include the bias, which could use up all the bits of a key.
        let origin = if self.direction == Direction::Both { 0.0 } else { self.max_violation };
        // The outer loop is over rows, so that ties go to the first rows in every layer.
        for first in (0..stride).step_by(STRIP) {
            for layer in violations.chunks_exact(stride) {
                let strip = &layer[first..][..STRIP];
                let mut mask = mask_above(strip, floor);
                while mask != 0 {
                    let lane = mask.trailing_zeros() as usize;
                    ranking.push(
                        strip[lane].wide() - origin,
                        Variable {
                            row: (first + lane) as u32,
                            column: self.tags.column(strip[lane]),
                        },
                    );
                    mask &= mask - 1;
                }
            }
            if ranking.keys.len() > 3 * quota {
                floor = T::of(ranking.retain_largest(quota) + origin);
            }
        }
        if ranking.keys.len() > quota {
            ranking.retain_largest(quota);
        }
        ranking.keys.len() == ranking.candidates.len()
    }
}

/// Candidates as integer keys, for fast partial selection.
#[derive(Default)]
struct Ranking {
    /// Ascending keys: the violation's upper 32 bits in descending order, then an index in
    /// `candidates`.
    keys: Vec<u64>,
    candidates: Vec<Variable>,
}

impl Ranking {
    const INDEX_MASK: u64 = u32::MAX as u64;

    /// Maps a float's bits to an integer of the opposite order. It is its own inverse.
    #[inline(always)]
    fn to_descending_key(bits: u64) -> u64 {
        bits ^ (!((bits.cast_signed() >> 63).cast_unsigned()) >> 1)
    }

    #[inline(always)]
    fn push(&mut self, violation: f64, variable: Variable) {
        self.keys.push(
            Self::to_descending_key(violation.to_bits()) & !Self::INDEX_MASK
                | self.candidates.len() as u64,
        );
        self.candidates.push(variable);
    }

    /// Keeps the `count` largest violations, and returns approximately the largest one dropped.
    fn retain_largest(&mut self, count: usize) -> f64 {
        let dropped = *self.keys.select_nth_unstable(count).1;
        self.keys.truncate(count);
        f64::from_bits(Self::to_descending_key(dropped & !Self::INDEX_MASK))
    }

    fn variables(&self) -> impl Iterator<Item = Variable> {
        self.keys.iter().map(|key| self.candidates[(key & Self::INDEX_MASK) as usize])
    }
}
