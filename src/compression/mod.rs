//! Compression: the machines' many support vectors give way to a few of them, the centres.
//!
//! On noisy data nearly every row is a support vector, and most of what they add is noise. The whole
//! model is asked for its scores at probes, centres are picked greedily to reproduce them, and every
//! machine gets new coefficients by least squares.
//!
//! If the whole model's probabilities `p` are calibrated, its log loss is their mean entropy, and
//! other probabilities `q` lose `KL(p ‖ q)` more. The ratio of the two, on further probes, is the
//! excess that decides how many centres are kept. It needs no labels, so a refit repeats it.

mod probes;
mod selection;
mod synthetic;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use self::probes::{Probes, Source};
use self::selection::{SLIGHT_RIDGE, Selection, USUAL_RIDGE};
use crate::calibration::Calibrator;
use crate::components::Ensemble;
use crate::data::{Features, Sample};
use crate::error::{Result, ensure};
use crate::parallel::Job;
use crate::predict::{DecisionFunctions, Expansion, Terms, with_expansion};
use crate::simd::{Real, STRIP};
use crate::terms::UNCAPPED;

/// Fewer support vectors than this are small and fast as they are.
const MIN_SUPPORT: usize = 512;
/// Centres are worth having if they are at most one in this many support vectors.
const MIN_SAVING: usize = 2;
/// The candidates of the first round and of the last. Each round doubles them.
const CANDIDATES: [usize; 2] = [128, 2048];
/// A round's probes for each candidate, and the minimum total.
const PROBES_PER_CANDIDATE: usize = 6;
const MIN_PROBES: usize = 768;
/// The minimum number of probes on which an excess is measured.
const MIN_CHECKS: usize = 1024;
/// No excess is larger than this, which keeps the mean rise of the held-out loss under 0.3%.
const LARGEST_EXCESS: f64 = 0.0055;
/// The rise on any one data set is to stay below this share, by so many standard deviations.
const LARGEST_RISE: f64 = 0.015;
const DEVIATIONS: f64 = 2.0;
/// Real rows meet more of the fine structure than probes do: their rise is this times the excess.
const RISE_PER_EXCESS: f64 = 1.5;
/// New rows are taken to have at most this many times the entropy of the training rows.
const ENTROPY_GROWTH: f64 = 2.0;
/// Within this share of the largest excess, no further round is tried.
const GOOD_SHARE: f64 = 0.7;
/// Centres are dropped as long as that adds at most this share of the largest excess, and at most
/// this much excess for each multiply-add that it saves a row: a small model has little to gain.
const SLIGHT_SHARE: f64 = 0.15;
const EXCESS_PER_SAVING: f64 = 4e-8;
/// The slight ridge is taken if it leaves at most this share of the excess.
const CLEAR_GAIN: f64 = 0.7;
/// A round seldom leaves less than this share of the last one's excess.
const FASTEST_DECAY: f64 = 0.3;
/// Later rounds are hoped to leave this much of the share that the last one left.
const HOPE: f64 = 0.75;
/// The multiply-adds that a round may take for each pair of a training row and a support vector.
/// That is about a tenth of a tuned fit's time.
const WORK_PER_PAIR: f64 = 150.0;
/// The most scores that a round may hold.
const MAX_SCORES: usize = 1 << 24;

/// Whether a fitted model's support vectors are replaced by a few centres.
///
/// The LP decoder and the linear and precomputed kernels are never compressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", expecting = "expected a positive integer, \"auto\" or None")]
#[non_exhaustive]
pub enum Compress {
    /// As few centres as keep the log loss; where none do, the model stays whole.
    #[default]
    Auto,
    /// Keeps every support vector.
    Never,
    /// As `Auto`, but with at most this many centres, whatever that costs.
    #[serde(untagged)]
    AtMost(usize),
}

impl Compress {
    /// The cap on the centres.
    pub(crate) fn max_count(self) -> usize {
        if let Self::AtMost(count) = self { count } else { usize::MAX }
    }

    pub(crate) fn check(self) -> Result<()> {
        ensure!(
            self != Self::AtMost(0),
            Parameter,
            "compress is 0; choose a positive number of centres, {UNCAPPED}"
        );
        Ok(())
    }
}

/// A whole model, and the rows that it was trained on.
pub(crate) struct Compression<'a, 'd> {
    pub ensemble: &'a Ensemble,
    pub calibrator: &'a Calibrator,
    pub x: Features<'d>,
    /// In random order.
    pub sample: &'a Sample,
    pub seed: u64,
    pub job: &'a Job,
}

/// What one round has found.
struct Attempt<T> {
    selection: Selection<T>,
    ridge: f64,
    found: Expansion<T>,
    excess: f64,
    /// The largest excess that is tolerable.
    limit: f64,
}

impl Compression<'_, '_> {
    /// The compressed functions; none if the model is to stay whole.
    pub fn run(&self, compress: Compress) -> Result<Option<DecisionFunctions>> {
        let cap = match compress {
            Compress::Never => return Ok(None),
            Compress::Auto => usize::MAX,
            Compress::AtMost(cap) => cap,
        };
        let functions = &self.ensemble.svms().machines.functions;
        Ok(
            with_expansion!(functions, whole => self.search(whole, cap)?.map(DecisionFunctions::from)),
        )
    }

    fn search<T: Real>(&self, whole: &Expansion<T>, cap: usize) -> Result<Option<Expansion<T>>> {
        let Terms::Kernel { kernel, basis, blocks } = &whole.terms else { return Ok(None) };
        let is_forced = cap < basis.len();
        let rounds = self.rounds(basis.len(), whole.layout.width(), cap);
        if kernel.kind.is_precomputed() || rounds.is_empty() {
            return Ok(None);
        }
        self.job.begin_stage("compressing", rounds.len());
        let ranked = selection::ranked(blocks, basis.len(), self.seed);
        let mut source = Source::new(self, whole, *kernel);
        let (mut probes, mut checks) = (Probes::default(), Probes::default());
        let most_entropy = ENTROPY_GROWTH * source.training_entropy();
        let (mut last_excess, mut tolerable) = (None, None);
        for (round, &count) in rounds.iter().enumerate() {
            source.extend(&mut probes, probe_count(count))?;
            source.extend(&mut checks, MIN_CHECKS.max(count))?;
            let candidates = basis.select_vectors(&ranked[..count.min(ranked.len())]);
            let selection = Selection::new(*kernel, candidates, &probes, whole.layout, self.job)?;
            let limit = self.largest_excess(checks.entropy(), most_entropy);
            let attempt = self.attempt(selection, (cap, limit), &checks, kernel.l1.is_none())?;
            let excess = attempt.excess;
            self.job.advance_stage("compressing");
            // The next rounds may do somewhat better than this one did.
            let decay = last_excess.map_or(FASTEST_DECAY, |last| HOPE * excess / last);
            let left = rounds.len() - 1 - round;
            let is_hopeless = !is_forced && excess * decay.powi(left as i32) > limit;
            let is_last = left == 0 || is_hopeless || excess <= GOOD_SHARE * limit;
            if round == 0 && !is_last {
                source.focus(&attempt.found)?;
            }
            if is_forced || excess <= limit {
                tolerable = Some(attempt);
            }
            if is_last {
                break;
            }
            last_excess = Some(excess);
        }
        tolerable.map(|attempt| self.thinned(attempt, cap, &checks)).transpose()
    }

    /// Fits at most `cap` centres. Only a kernel that `is_smooth` can gain from the slight ridge.
    fn attempt<T: Real>(
        &self,
        mut selection: Selection<T>,
        (cap, limit): (usize, f64),
        checks: &Probes<T>,
        is_smooth: bool,
    ) -> Result<Attempt<T>> {
        let (mut ridge, mut found) = (USUAL_RIDGE, selection.fit(USUAL_RIDGE, cap, self.job)?);
        let mut excess = checks.excess(self, &found)?;
        if excess > limit && is_smooth {
            let closer = selection.fit(SLIGHT_RIDGE, cap, self.job)?;
            let its_excess = checks.excess(self, &closer)?;
            if its_excess < CLEAR_GAIN * excess {
                (ridge, found, excess) = (SLIGHT_RIDGE, closer, its_excess);
            }
        }
        Ok(Attempt { selection, ridge, found, excess, limit })
    }

    /// Drops the least useful third of the centres, for as long as that costs little.
    fn thinned<T: Real>(
        &self,
        attempt: Attempt<T>,
        cap: usize,
        checks: &Probes<T>,
    ) -> Result<Expansion<T>> {
        let Attempt { mut selection, ridge, mut found, excess, limit } = attempt;
        let full_cost = found.row_cost();
        let fewer = |&centres: &usize| Some(2 * centres / 3).filter(|&fewer| fewer >= STRIP);
        let Some(most) = fewer(&selection.candidates().min(cap)) else { return Ok(found) };
        selection.pick(ridge, most, self.job)?;
        for centres in std::iter::successors(Some(most), fewer) {
            let smaller = selection.expansion(centres);
            let worth = EXCESS_PER_SAVING * (full_cost - smaller.row_cost());
            if checks.excess(self, &smaller)? > limit.min(excess + worth.min(SLIGHT_SHARE * limit))
            {
                break;
            }
            found = smaller;
        }
        Ok(found)
    }

    /// The candidates of each round, for a model with `support` vectors and `outputs`.
    fn rounds(&self, support: usize, outputs: usize, cap: usize) -> Vec<usize> {
        let [first, last] = CANDIDATES;
        let doubling = (0..).map(|times| first << times).take_while(|&count| count <= last);
        if cap < support {
            // The last round has some more candidates than it may keep.
            return doubling.take_while(|&count| count == first || count / 2 <= cap).collect();
        }
        let budget = WORK_PER_PAIR * self.sample.len() as f64 * support as f64;
        let is_worthwhile = |&count: &usize| {
            let probes = probe_count(count);
            support >= MIN_SUPPORT.max(MIN_SAVING * count)
                && probes * outputs <= MAX_SCORES
                && (probes * count) as f64 * (count / 2 + outputs) as f64 <= budget
        };
        doubling.take_while(is_worthwhile).collect()
    }

    /// On `n` held-out rows, a rise of the loss by the share `e` has the standard deviation
    /// `√(2 e / (n · entropy))`. So a model that is nearly always right, or has seen few rows, must
    /// be followed more closely.
    ///
    /// Where columns are tied closely, probes leave the data and are far less clear than real rows.
    /// What they lose is then weighed against the real rows' entropy, which is at most `most_entropy`.
    fn largest_excess(&self, of_probes: f64, most_entropy: f64) -> f64 {
        let (held_out, entropy) = (self.sample.len() as f64 / 2.0, of_probes.min(most_entropy));
        // The root of `e + margin · √e = LARGEST_RISE`.
        let margin = DEVIATIONS * (2.0 / (held_out * entropy)).sqrt();
        let root = 2.0 * LARGEST_RISE / (margin + (margin * margin + 4.0 * LARGEST_RISE).sqrt());
        LARGEST_EXCESS.min(root * root / RISE_PER_EXCESS) * entropy / of_probes
    }
}

fn probe_count(candidates: usize) -> usize {
    MIN_PROBES.max(PROBES_PER_CANDIDATE * candidates)
}
