//! The decomposition of a multiclass problem into binary SVMs, and the vote over their outputs.

use serde::{Deserialize, Serialize};

use crate::kernel::Kernel;
use crate::predict::Scores;
use crate::simd::{Real, STRIP};
use crate::solver::Dual;

/// The decomposition of a multiclass problem into binary SVMs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Multiclass {
    /// A machine for each pair of classes, and a vote.
    #[default]
    #[serde(rename = "ovo")]
    OneVsOne,
    /// A machine for each class against all others; the highest value wins.
    #[serde(rename = "ovr")]
    OneVsRest,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Scheme {
    pub classes: usize,
    /// One-vs-one; always so for two classes, and never for one.
    pub pairwise: bool,
}

/// The index of `other` among all classes except `class`.
pub(super) fn get_opponent_index(class: usize, other: usize) -> usize {
    other - usize::from(other > class)
}

impl Scheme {
    pub fn new(multiclass: Multiclass, classes: usize) -> Self {
        Self {
            classes,
            pairwise: classes == 2 || classes > 2 && multiclass == Multiclass::OneVsOne,
        }
    }

    pub fn machine_count(self) -> usize {
        if self.pairwise { self.classes * (self.classes - 1) / 2 } else { self.classes }
    }

    /// The class pair of each one-vs-one machine.
    pub fn pairs(self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.classes).flat_map(move |i| (i + 1..self.classes).map(move |j| (i, j)))
    }

    /// The machine of the entry in `row` of the dual coefficients of a support vector of `class`.
    pub(super) fn get_machine_index(self, class: usize, row: usize) -> usize {
        if !self.pairwise {
            return row;
        }
        let (i, j) = if row < class { (row, class) } else { (class, row + 1) };
        i * (2 * self.classes - i - 1) / 2 + j - i - 1
    }

    /// The factor from the internal sign of a decision value to the public one.
    pub fn sign(self) -> f64 {
        if self.classes == 2 { -1.0 } else { 1.0 }
    }

    /// Converts the machines to the functions of an expansion. A support vector occurs in only `k −
    /// 1` pairs, so with many pairs each class gets a column that holds its terms of each of its
    /// machines.
    pub fn build_functions<T: Real>(
        self,
        kernel: Kernel,
        machines: &[Dual<f64>],
        labels: &[u32],
    ) -> Vec<Dual<T>> {
        let is_split = self.pairwise && kernel != Kernel::Linear && self.machine_count() > STRIP;
        let (function_count, columns) =
            if is_split { (self.classes - 1, self.classes) } else { (machines.len(), 1) };
        let empty = Dual { columns: vec![Vec::new(); columns], intercepts: vec![0.0; columns] };
        let mut functions = vec![empty; function_count];
        let mut pairs = self.pairs().filter(|_| is_split);
        for (index, machine) in machines.iter().enumerate() {
            let halves = pairs.next().map_or([(index, 0); 2], |(i, j)| [(j - 1, i), (i, j)]);
            functions[halves[0].0].intercepts[halves[0].1] = machine.intercepts[0];
            for &(row, value) in &machine.columns[0] {
                let is_second = labels[row as usize] as usize == halves[1].1;
                let (function, column) = halves[usize::from(is_second)];
                functions[function].columns[column].push((row, T::of(value)));
            }
        }
        functions
    }

    /// Writes each machine's decision value, given the scores of [`Self::build_functions`].
    pub fn read_decision_values(self, scores: Scores, values: &mut [f64]) {
        if scores.layout.columns == 1 {
            return values.copy_from_slice(scores.column(0));
        }
        let (stride, mut values) = (scores.layout.stride, values.iter_mut());
        for i in 0..self.classes {
            let second_halves = scores.values[i..].iter().step_by(stride).skip(i + 1);
            for ((first, second), value) in
                scores.column(i)[i..].iter().zip(second_halves).zip(values.by_ref())
            {
                *value = first + second;
            }
        }
    }

    /// Writes each class's vote count; one-vs-rest, its decision value. With `confidence`, the sum
    /// `s` of a class's decision values adds `s / (3 + 3|s|)`, which breaks ties and never
    /// outweighs a vote.
    pub fn count_votes(self, values: &[f64], confidence: bool, out: &mut [f64]) {
        if !self.pairwise {
            return out.copy_from_slice(values);
        }
        out.fill(0.0);
        if confidence {
            self.accumulate_by_class(values, out, |value| (value, -value));
            out.iter_mut().for_each(|sum| *sum /= 3.0 + 3.0 * sum.abs());
        }
        // scikit-learn gives a value of 0 to the second class in votes, and to the first in scores.
        let first_wins = |value: f64| value > 0.0 || value == 0.0 && confidence && self.classes > 2;
        self.accumulate_by_class(values, out, |value| {
            if first_wins(value) { (1.0, 0.0) } else { (0.0, 1.0) }
        });
    }

    /// Adds to both classes of each pair their `contributions` from the pair's decision value.
    fn accumulate_by_class(
        self,
        mut values: &[f64],
        out: &mut [f64],
        contributions: impl Fn(f64) -> (f64, f64),
    ) {
        for i in 0..self.classes {
            let (current, remaining) = values.split_at(self.classes - 1 - i);
            let mut sum = 0.0;
            for (other, &value) in out[i + 1..].iter_mut().zip(current) {
                let (first, second) = contributions(value);
                sum += first;
                *other += second;
            }
            (out[i], values) = (out[i] + sum, remaining);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exact_ties_vote_as_in_scikit_learn() {
        let (scheme, mut out) = (Scheme::new(Multiclass::OneVsOne, 3), [0.0; 3]);
        scheme.count_votes(&[0.0; 3], false, &mut out);
        assert_eq!(out, [0.0, 1.0, 2.0]);
        scheme.count_votes(&[0.0; 3], true, &mut out);
        assert_eq!(out, [2.0, 1.0, 0.0]);
    }
}
