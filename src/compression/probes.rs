//! Rows at which the whole model is asked for its answers.
//!
//! At a training row the model has a spike that new rows seldom meet, and far from all rows its
//! answers do not matter. So a probe takes each cell from a training row or from one of its neighbours.
//! A row that came several times is likely to come again, so it is a probe as it stands.
//! The entropy and the excess at such probes are close to those at held-out rows.

use rand::{Rng, RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::Compression;
use crate::calibration::ComponentScores;
use crate::data::{Features, OwnedRows, Sample};
use crate::error::Result;
use crate::kernel::{Basis, Kernel, KernelFunction, Points};
use crate::linalg::argmax;
use crate::parallel;
use crate::predict::{BATCH_SIZE, Expansion, Scorer};
use crate::simd::Real;

/// The rows that a probe takes its cells from. With two, it still lies on their spikes.
const PARENTS: usize = 3;
/// Neighbours are the nearest of an eighth of the rows, within these bounds.
const NEIGHBOURS: [usize; 2] = [128, 1024];
/// The batches of training rows whose entropy is measured.
const TRAINING_BATCHES: u64 = 2;
/// Focused probes come from at most this many rows.
const FOCUSED_ROWS: usize = 20_000;
/// A row is then drawn by its uncertainty over the mean, plus this, so that clear rows occur too.
const MIN_INTEREST: f64 = 0.5;

/// A batch of probes, with the whole model's answers. All but the points are by row.
pub(super) struct Answers<T> {
    pub points: Points<'static, T>,
    /// The share of the population that each stands for, up to a factor.
    pub weights: Vec<f64>,
    /// The machines' scores without their mean function.
    pub scores: Vec<f64>,
    logits: Vec<ComponentScores>,
    pub probabilities: Vec<f64>,
}

impl<T> Answers<T> {
    pub fn weighted_probabilities(&self) -> impl Iterator<Item = (f64, &[f64])> {
        let classes = self.probabilities.len() / self.weights.len();
        self.weights.iter().copied().zip(self.probabilities.chunks_exact(classes))
    }
}

#[derive(Default)]
pub(super) struct Probes<T>(pub Vec<Answers<T>>);

impl<T: Real> Probes<T> {
    /// The weighted mean of a function of the probabilities.
    pub fn mean(&self, of: impl Fn(&[f64]) -> f64) -> f64 {
        let rows = self.0.iter().flat_map(Answers::weighted_probabilities);
        let (sum, total) =
            rows.fold((0.0, 0.0), |(sum, total), (w, p)| (sum + w * of(p), total + w));
        sum / total
    }

    pub fn entropy(&self) -> f64 {
        self.mean(|p| -p.iter().map(|p| p * p.ln()).sum::<f64>())
    }

    /// The divergence of `expansion`'s probabilities plus its standard error, over the entropy.
    pub fn excess(&self, model: &Compression, expansion: &Expansion<T>) -> Result<f64> {
        let batches: Result<Vec<Vec<f64>>> = parallel::map(&self.0, |answers| {
            model.job.check_cancelled()?;
            let scores = expansion.evaluate(&answers.points, &members(&answers.points));
            let others = model.probabilities(expansion, scores, &answers.logits);
            let others = others.chunks_exact(model.calibrator.class_count());
            let divergence = |((weight, p), q): ((f64, &[f64]), &[f64])| {
                weight * p.iter().zip(q).map(|(p, q)| p * (p / q).ln()).sum::<f64>()
            };
            Ok(answers.weighted_probabilities().zip(others).map(divergence).collect())
        });
        let terms = ndarray::Array1::from(batches?.concat());
        let total: f64 = self.0.iter().flat_map(|answers| &answers.weights).sum();
        let error = terms.std(0.0) * (terms.len() as f64).sqrt();
        let excess = (terms.sum() + error) / total / self.entropy();
        Ok(if excess.is_nan() { f64::INFINITY } else { excess })
    }
}

pub(super) fn members<T: Real>(points: &Points<T>) -> Vec<u32> {
    points.indices().collect()
}

impl Compression<'_, '_> {
    fn probabilities<T>(
        &self,
        expansion: &Expansion<T>,
        scores: Vec<f64>,
        logits: &[ComponentScores],
    ) -> Vec<f64> {
        let grid = self.ensemble.svms().add_mean(scores, expansion.layout, logits);
        self.calibrator.predict_probabilities(logits.iter().chain([&grid]))
    }
}

/// Draws probes, the same ones for the same seed.
pub(super) struct Source<'a, 'd, T> {
    model: &'a Compression<'a, 'd>,
    whole: Scorer<'a, T>,
    /// The first rows of the sample, and a kernel that is largest for the nearest of them.
    neighbours: Basis<T>,
    nearness: KernelFunction,
    /// Twice the usual weight of a row. Copies have been merged into one row with their weight.
    repeated_weight: f64,
    sampler: ImportanceSampler,
    random: Xoshiro256PlusPlus,
}

/// Draws some of the first rows of a sample more often than others, and weighs them less for it.
struct ImportanceSampler {
    /// The running sum of the rows' chances.
    chances: Vec<f64>,
    /// They average 1 over the draws, so the draws of several lotteries can be mixed.
    weights: Vec<f64>,
}

impl ImportanceSampler {
    /// Each row's chance is its weight times its entry of `interests`.
    fn new(sample: &Sample, interests: Vec<f64>) -> Self {
        let total: f64 = sample.class_totals().iter().sum();
        let (mut chances, mut sum, mut covered) = (Vec::new(), 0.0, 0.0);
        for (at, interest) in interests.iter().enumerate() {
            let share = sample.row_weight(at) / total;
            (sum, covered) = (sum + share * interest, covered + share);
            chances.push(sum);
        }
        Self { chances, weights: interests.iter().map(|own| sum / covered / own).collect() }
    }

    fn draw(&self, random: &mut Xoshiro256PlusPlus) -> usize {
        let last = self.chances.len() - 1;
        let chance = random.random::<f64>() * self.chances[last];
        self.chances[..last].partition_point(|&sum| sum <= chance)
    }
}

/// The chance that two draws from the probabilities differ.
pub(super) fn uncertainty(p: &[f64]) -> f64 {
    p.iter().map(|p| p * (1.0 - p)).sum()
}

impl<'a, 'd, T: Real> Source<'a, 'd, T> {
    pub fn new(
        model: &'a Compression<'a, 'd>,
        whole: &'a Expansion<T>,
        kernel: KernelFunction,
    ) -> Self {
        let (sample, map) = (model.sample, &model.ensemble.svms().machines.map);
        let count = (sample.len() / 8).clamp(NEIGHBOURS[0], NEIGHBOURS[1]).min(sample.len());
        let points = Points::from_map(map, model.x, &sample.rows[..count]);
        let nearness = KernelFunction { kind: Kernel::Rbf, ..kernel };
        // Rare classes hold much of the loss.
        let totals = sample.class_totals();
        let total: f64 = totals.iter().sum();
        let rarities = sample.labels.iter().map(|&label| (total / totals[label as usize]).sqrt());
        let mut weights = sample.weights.clone();
        let usual = *weights.select_nth_unstable_by(sample.len() / 4, f64::total_cmp).1;
        Self {
            repeated_weight: 2.0 * usual,
            neighbours: Basis::new(&nearness, &points, &members(&points)),
            sampler: ImportanceSampler::new(sample, rarities.collect()),
            random: Xoshiro256PlusPlus::seed_from_u64(model.seed),
            whole: Scorer::new(whole, usize::MAX),
            model,
            nearness,
        }
    }

    /// From now on, draws mostly the rows of whose class a `rough` model is unsure. Where nearly all
    /// are clear, few probes would else lie where the loss is made.
    pub fn focus(&mut self, rough: &Expansion<T>) -> Result<()> {
        let Compression { ensemble, calibrator, x, sample, job, .. } = *self.model;
        let rows = &sample.rows[..sample.len().min(FOCUSED_ROWS)];
        let scorer = Scorer::new(rough, rows.len());
        let batches: Result<Vec<Vec<f64>>> = parallel::map(rows.chunks(BATCH_SIZE), |rows| {
            job.check_cancelled()?;
            let scores =
                scorer.compute_scores(&Points::from_map(&ensemble.svms().machines.map, x, rows));
            let p = self.model.probabilities(rough, scores, &ensemble.predict_logits(x, rows));
            Ok(p.chunks_exact(calibrator.class_count()).map(uncertainty).collect())
        });
        let doubts = batches?.concat();
        let mean = (doubts.iter().sum::<f64>() / doubts.len() as f64).max(f64::EPSILON);
        self.sampler = ImportanceSampler::new(
            sample,
            doubts.iter().map(|doubt| MIN_INTEREST + doubt / mean).collect(),
        );
        Ok(())
    }

    /// Adds to `probes` until they are `count`.
    pub fn extend(&mut self, probes: &mut Probes<T>, count: usize) -> Result<()> {
        let seeds: Vec<u64> =
            (probes.0.len()..count.div_ceil(BATCH_SIZE)).map(|_| self.random.next_u64()).collect();
        let answers: Result<Vec<_>> = parallel::map(seeds, |seed| {
            self.model.job.check_cancelled().map(|()| self.batch(seed))
        });
        probes.0.extend(answers?);
        Ok(())
    }

    /// The whole model's entropy at some of the rows as they are.
    pub fn training_entropy(&self) -> f64 {
        Probes(parallel::map(0..TRAINING_BATCHES, |batch| {
            let (drawn, rows) = self.draw(self.model.seed.wrapping_add(batch));
            self.answers(self.model.x, &rows, &drawn)
        }))
        .entropy()
    }

    /// A batch of positions in the sample, and their rows.
    fn draw(&self, seed: u64) -> (Vec<usize>, Vec<usize>) {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let positions = (0..BATCH_SIZE).map(|_| self.sampler.draw(&mut random));
        positions.map(|at| (at, self.model.sample.rows[at])).unzip()
    }

    fn batch(&self, seed: u64) -> Answers<T> {
        let (drawn, rows) = self.draw(seed);
        let crossed =
            OwnedRows::from_uniform_crossover(self.model.x, &self.parents(&drawn, &rows), seed);
        self.answers(crossed.view(), &(0..BATCH_SIZE).collect::<Vec<_>>(), &drawn)
    }

    /// For `rows` of `x`, which stand for the positions `drawn`.
    fn answers(&self, x: Features, rows: &[usize], drawn: &[usize]) -> Answers<T> {
        let Self { model, whole, sampler, .. } = self;
        let points = Points::from_map(&model.ensemble.svms().machines.map, x, rows);
        let scores = whole.compute_scores(&points);
        let logits = model.ensemble.predict_logits(x, rows);
        Answers {
            weights: drawn.iter().map(|&at| sampler.weights[at]).collect(),
            probabilities: model.probabilities(whole.expansion, scores.clone(), &logits),
            points,
            scores,
            logits,
        }
    }

    /// Each of `rows` with its neighbours. They lie at the positions `drawn` of the sample.
    fn parents(&self, drawn: &[usize], rows: &[usize]) -> Vec<[usize; PARENTS]> {
        let Compression { ensemble, x, sample, .. } = *self.model;
        let points = Points::from_map(&ensemble.svms().machines.map, x, rows);
        let values =
            self.neighbours.compute_kernel_rows(&self.nearness, &points, &members(&points));
        let family = |(values, &own): (&[T], &usize)| {
            let mut parents = [own; PARENTS];
            for next in (1..PARENTS).filter(|_| sample.weights[own] < self.repeated_weight) {
                let values = values[..self.neighbours.len()].iter().enumerate();
                let others =
                    values.map(|(at, k)| if parents.contains(&at) { -1.0 } else { k.wide() });
                parents[next] = argmax(others);
            }
            parents.map(|at| sample.rows[at])
        };
        values.chunks_exact(values.len() / rows.len()).zip(drawn).map(family).collect()
    }
}
