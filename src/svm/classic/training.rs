//! Trains the machines: on a kernel for each pair of classes, or on one that all of them share.

use std::cmp::Reverse;
use std::sync::Mutex;

use ndarray::Array2;

use super::linear::select_prediction_kernel;
use super::platt::{RowGroups, Sigmoid};
use super::scheme::{Scheme, get_opponent_index};
use super::targets::Targets;
use super::{ClassicParams, ClassicSvm, Formulation};
use crate::data::{ClassWeight, Dataset, OwnedRows, Sample};
use crate::error::{Result, ensure};
use crate::features::Scaler;
use crate::kernel::{Arena, GammaRule, Gram, Kernel, KernelFunction, Points};
use crate::parallel::{self, Job, lock};
use crate::predict::{Expansion, Predictor, find_support_rows, invert_indices};
use crate::simd::Real;
use crate::solver::{Dual, Form, Report, Solver, Status, Stopping};
use crate::svm::binary::{BinaryProblem, check_hard_margin};
use crate::svm::{Hyperparameters, with_precision};

/// Kernel rows are cached if the bytes of a point, times the solves on its kernel, reach this.
const MIN_CACHED_POINT_BYTES: usize = 400;
/// They are also cached from this row count.
const MIN_CACHED_ROWS: usize = 16_000;

struct Machine {
    /// Indexed by sample row.
    dual: Dual<f64>,
    report: Report,
    sigmoid: Option<Sigmoid>,
}

struct Trainer<'t> {
    params: &'t ClassicParams,
    /// The rows of positive weight, shuffled.
    sample: Sample,
    targets: Targets,
    /// `None` without `probability`.
    row_groups: Option<RowGroups>,
    scheme: Scheme,
    kernel: KernelFunction,
    job: &'t Job,
}

impl ClassicParams {
    /// Only regression reads `targets`. Without a classifier, every label of `data` is 0.
    pub(crate) fn fit(&self, data: &Dataset, targets: &[f64]) -> Result<ClassicSvm> {
        self.check()?;
        data.with_one_hot_encoding(|data| {
            Job::run(f64::INFINITY, |job| self.train(data, targets, job))
        })
    }

    fn train(&self, data: &Dataset, targets: &[f64], job: &Job) -> Result<ClassicSvm> {
        let input = self.build_sample(data)?;
        let weighted: Vec<usize> =
            (0..input.len()).filter(|&index| input.row_weight(index) > 0.0).collect();
        let sample = input.select_rows(&weighted).shuffled(0);
        let scheme = Scheme::new(self.multiclass, sample.class_count());
        self.check_nu_is_feasible(scheme, &sample)?;
        let targets = match self.formulation.is_regressor() {
            true => Targets::new(targets, data.x.rows(), &sample)?,
            false => Targets::NONE,
        };
        self.kernel.check_address_space(data.x)?;
        data.check_values(false)?;
        let x = (data.x, self.kernel.check_symmetry(data.x, job)?);
        let scaler = match self.kernel {
            // With `Σ x = 0` the bias absorbs a shift, and centring avoids cancellation.
            Kernel::Linear if self.formulation != Formulation::OneClassSvm => {
                Scaler::fit(data.x, &input.rows, &input.weights, true, self.scale)?
            }
            kernel => Scaler::for_kernel(kernel, data.x, &input, self.scale)?,
        };
        // As in scikit-learn, "scale" ignores the weights; but rows of weight 0 are excluded.
        let ones = (self.gamma == GammaRule::Scale.into()).then(|| vec![1.0; input.len()]);
        let weights = ones.as_ref().unwrap_or(&input.weights);
        let kernel = self.build_kernel(data.x, &scaler, &input.rows, weights)?;
        let points =
            Points::for_training(self.kernel, &scaler.clone().into(), x, &sample.rows, None);
        let row_groups = self.probability.then(|| RowGroups::new(data, &sample));
        Trainer { params: self, sample, targets, row_groups, scheme, kernel, job }
            .train_model(data, scaler, &points)
    }

    fn build_sample(&self, data: &Dataset) -> Result<Sample> {
        if !self.formulation.is_classifier() {
            return Sample::from_weighted_rows(data);
        }
        // As in scikit-learn, "balanced" counts rows and ignores their weights.
        if self.class_weight == ClassWeight::Balanced && data.weights.is_some() {
            let unweighted = Sample::new(&Dataset { weights: None, ..*data }, &self.class_weight)?;
            return Sample::new(data, &ClassWeight::Given(unweighted.class_weights));
        }
        Sample::new(data, &self.class_weight)
    }

    /// Each side of a ν-classifier's machine must hold `ν/2` of that machine's weight.
    fn check_nu_is_feasible(&self, scheme: Scheme, sample: &Sample) -> Result<()> {
        if self.formulation != Formulation::NuSvc {
            return Ok(());
        }
        let totals = sample.class_totals();
        let total: f64 = totals.iter().sum();
        let sides: Vec<(f64, f64)> = match scheme.pairwise {
            true => scheme.pairs().map(|(i, j)| (totals[i], totals[j])).collect(),
            false => totals.iter().map(|&weight| (weight, total - weight)).collect(),
        };
        let limits = sides.into_iter().map(|(a, b)| 2.0 * a.min(b) / (a + b));
        let max_nu = limits.filter(|&limit| limit > 0.0).fold(1.0, f64::min);
        ensure!(
            self.nu <= max_nu * (1.0 + 1e-9),
            Parameter,
            "specified nu is infeasible: nu is {}, and these class sizes allow at most {max_nu}; \
             lower nu, or balance the classes with class_weight",
            self.nu
        );
        Ok(())
    }
}

impl Trainer<'_> {
    fn train_model(
        self,
        data: &Dataset,
        scaler: Scaler,
        points: &Points<f64>,
    ) -> Result<ClassicSvm> {
        let Self { params, ref sample, scheme, kernel, job, .. } = self;
        let mut by_class = vec![Vec::new(); scheme.classes];
        (0..).zip(&sample.labels).for_each(|(index, &label)| by_class[label as usize].push(index));
        let mut sizes: Vec<usize> = by_class.iter().map(Vec::len).collect();
        sizes.sort_unstable_by_key(|&size| Reverse(size));
        let max_row_count = if scheme.pairwise { sizes[0] + sizes[1] } else { sample.len() };
        let single_precision = self.allows_single_precision(points, max_row_count)?;
        job.begin_stage("training", scheme.machine_count());
        let f64_points = points;
        let (duals, (reports, sigmoids), predictor) = with_precision!(single_precision, points => {
            let machines = if scheme.pairwise {
                self.train_pairs(points, &by_class, max_row_count)?
            } else {
                self.train_against_rest(points)?
            };
            let (duals, details): (Vec<_>, (Vec<_>, Vec<_>)) =
                machines.into_iter().map(|m| (m.dual, (m.report, m.sigmoid))).unzip();
            // Linear weights are exposed as coefficients, and cost little in double precision.
            let predictor = if kernel.kind == Kernel::Linear {
                let kernel = select_prediction_kernel(kernel, f64_points, &duals);
                self.build_predictor(kernel, scaler, f64_points, &duals)
            } else {
                self.build_predictor(kernel, scaler, points, &duals)
            };
            (duals, details, predictor)
        });
        let mut vectors = find_support_rows(&duals, 0..1, sample.len());
        vectors.sort_unstable_by_key(|&i| (sample.labels[i as usize], sample.rows[i as usize]));
        let mut support_counts = vec![0; scheme.classes];
        vectors.iter().for_each(|&i| support_counts[sample.labels[i as usize] as usize] += 1);
        let support: Vec<usize> = vectors.iter().map(|&i| sample.rows[i as usize]).collect();
        Ok(ClassicSvm {
            params: params.clone(),
            scheme,
            predictor: Predictor { input: data.create_input_format(false), ..predictor },
            gamma: kernel.kind.has_gamma().then_some(kernel.gamma),
            class_weights: sample.class_weights.clone(),
            support_vectors: (kernel.kind != Kernel::Precomputed)
                .then(|| OwnedRows::select_rows(data.x, &support)),
            support,
            support_counts,
            dual_coef: self.build_dual_coef(&duals, &vectors),
            intercepts: duals.iter().map(|dual| scheme.sign() * dual.intercepts[0]).collect(),
            sigmoids: sigmoids.into_iter().flatten().collect(),
            reports,
            training_row_count: data.y.len(),
        })
    }

    /// The solver's bound on a row of weight 1.
    fn compute_cost(&self) -> f64 {
        match self.params.formulation {
            // Its decision function does not depend on the unit of the weights, but `tol` would.
            Formulation::NuSvc => {
                self.sample.len() as f64 / self.sample.class_totals().iter().sum::<f64>()
            }
            _ => self.params.c / self.targets.scale,
        }
    }

    fn build_stopping(&self) -> Stopping {
        Stopping { tol: self.params.tol / self.targets.scale, ..self.params.stopping() }
    }

    /// `max_row_count` is the row count of the largest machine.
    fn allows_single_precision(&self, points: &Points<f64>, max_row_count: usize) -> Result<bool> {
        let Self { params, sample, kernel, .. } = self;
        let max_weight = (0..sample.len()).map(|i| sample.row_weight(i)).fold(0.0, f64::max);
        let c = self.compute_cost();
        // Rounding grows with the square root of a machine's rows, which may be far fewer than all.
        let mut bound = c * max_weight * (max_row_count as f64 / sample.len() as f64).sqrt();
        if params.formulation == Formulation::OneClassSvm {
            // Its terms all have one sign, so each is rounded relative to a partial sum of many.
            bound *= (params.nu * sample.len() as f64 / 4.0).max(1.0);
        }
        let hyperparameters = Hyperparameters { c, kernel: *kernel, rank: None };
        hyperparameters.allows_single_precision(
            points,
            sample.len(),
            bound,
            self.build_stopping().tol,
        )
    }

    fn build_predictor<T: Real>(
        &self,
        kernel: KernelFunction,
        scaler: Scaler,
        points: &Points<T>,
        duals: &[Dual<f64>],
    ) -> Predictor {
        let functions = self.scheme.build_functions(kernel.kind, duals, &self.sample.labels);
        Predictor::new(scaler, Expansion::new(kernel, points, &functions))
    }

    fn build_dual_coef(&self, duals: &[Dual<f64>], vectors: &[u32]) -> Array2<f64> {
        let Scheme { classes, pairwise } = self.scheme;
        let mut coefficients = Array2::zeros((classes - usize::from(pairwise), vectors.len()));
        let columns = invert_indices(vectors, self.sample.len());
        let mut pairs = self.scheme.pairs().filter(|_| pairwise);
        for (machine, dual) in duals.iter().enumerate() {
            let pair = pairs.next();
            for &(index, value) in &dual.columns[0] {
                let class = self.sample.labels[index as usize] as usize;
                let row = pair.map_or(machine, |(i, j)| get_opponent_index(class, i + j - class));
                coefficients[[row, columns[index as usize] as usize]] = self.scheme.sign() * value;
            }
        }
        coefficients
    }

    /// The cache size for each of `kernel_count` concurrent kernels of `row_count` rows, in bytes.
    fn compute_cache_bytes<T: Real>(
        &self,
        points: &Points<T>,
        row_count: usize,
        kernel_count: usize,
    ) -> usize {
        // A solve reads most kernel rows once or twice. With few columns, recomputing them is faster
        // than the page faults of a cache. Regression has many free variables, whose rows recur.
        let machines_per_kernel = if self.scheme.pairwise { 1 } else { self.scheme.classes };
        let solve_count = machines_per_kernel * (1 + usize::from(self.params.probability));
        let is_cheap = !self.kernel.kind.is_precomputed()
            && !self.params.formulation.is_regressor()
            && points.column_count * size_of::<T>() * solve_count < MIN_CACHED_POINT_BYTES;
        if is_cheap && row_count < MIN_CACHED_ROWS {
            return 0;
        }
        let thread_count = parallel::threads();
        let model_bytes = self.sample.len() * (self.scheme.classes * 40 + 200);
        let reserved_bytes = model_bytes
            + 3 * thread_count * Solver::<T>::estimate_bytes(row_count, 1)
            + (4 + thread_count) * points.bytes();
        let useful_bytes =
            Gram::max_cache_bytes(&self.kernel, points, row_count).saturating_mul(kernel_count);
        let allowed_bytes = (self.params.cache_size * f64::from(1 << 20)) as usize;
        self.job.grant_memory(useful_bytes.min(allowed_bytes), reserved_bytes) / kernel_count
    }

    /// `max_row_count` is the row count of the largest pair.
    fn train_pairs<T: Real>(
        &self,
        points: &Points<T>,
        by_class: &[Vec<u32>],
        max_row_count: usize,
    ) -> Result<Vec<Machine>> {
        let mut queue: Vec<_> = self.scheme.pairs().enumerate().collect();
        // The largest pairs are popped first, which balances the load of the threads.
        queue.sort_by_key(|&(_, (i, j))| by_class[i].len() + by_class[j].len());
        let worker_count = parallel::threads().min(queue.len());
        let cache_bytes = self.compute_cache_bytes(points, max_row_count, worker_count);
        let queue = Mutex::new(queue);
        let pop_pair = || lock(&queue).pop();
        let by_worker: Vec<Vec<_>> = parallel::map::<_, _, Result<_>>(0..worker_count, |_| {
            let mut arena = Arena::new(cache_bytes)?;
            let train_pair = |(index, (i, j)): (usize, (usize, usize))| {
                let mut rows = [&by_class[i][..], &by_class[j][..]].concat();
                rows.sort();
                if rows.is_empty() {
                    return Ok((index, self.build_constant_machine(0.0)));
                }
                let gram = Gram::new(self.kernel, points, rows.clone(), Some(arena.clear()))?;
                Ok((index, self.train_machine(points, &gram, &rows, i)?))
            };
            let machines: Result<_> = std::iter::from_fn(pop_pair).map(train_pair).collect();
            machines.inspect_err(|_| lock(&queue).clear())
        })?;
        let mut machines: Vec<_> = by_worker.into_iter().flatten().collect();
        machines.sort_unstable_by_key(|machine| machine.0);
        Ok(machines.into_iter().map(|machine| machine.1).collect())
    }

    fn train_against_rest<T: Real>(&self, points: &Points<T>) -> Result<Vec<Machine>> {
        let mut arena = Arena::new(self.compute_cache_bytes(points, points.len(), 1))?;
        let rows: Vec<u32> = points.indices().collect();
        let gram = Gram::new(self.kernel, points, rows.clone(), Some(arena.clear()))?;
        parallel::map(0..self.scheme.classes, |class| {
            self.train_machine(points, &gram, &rows, class)
        })
    }

    fn build_form(&self) -> Form {
        match self.params.formulation {
            Formulation::Svc => Form::Hinge { exact_bias: true },
            Formulation::NuSvc => Form::NuHinge,
            Formulation::Svr => {
                Form::Regression { epsilon: self.targets.normalise_epsilon(self.params.epsilon) }
            }
            Formulation::NuSvr => Form::NuRegression,
            Formulation::OneClassSvm => Form::OneClass,
        }
    }

    /// Trains the machine on the sample's `rows` in which `class` is positive.
    fn train_machine<T: Real>(
        &self,
        points: &Points<T>,
        gram: &Gram<T>,
        rows: &[u32],
        class: usize,
    ) -> Result<Machine> {
        let Self { params, sample, job, .. } = self;
        let indices = || rows.iter().map(|&index| index as usize);
        let labels: Vec<u32> =
            indices().map(|i| u32::from(sample.labels[i] as usize == class)).collect();
        let weights: Vec<f64> = indices().map(|i| sample.row_weight(i)).collect();
        if params.formulation.is_classifier() && labels.iter().all(|&label| label == labels[0]) {
            return Ok(self.build_constant_machine(f64::from(labels[0]) * 2.0 - 1.0));
        }
        if params.formulation == Formulation::Svc {
            let labelled_rows = rows.iter().copied().zip(labels.iter().copied());
            check_hard_margin(params.c, params.kernel, points, labelled_rows, job)?;
        }
        let binary = BinaryProblem {
            gram,
            form: self.build_form(),
            labels: &labels,
            targets: &self.targets.values,
            c: self.compute_cost(),
            nu: params.nu,
            stopping: self.build_stopping(),
            threaded: self.scheme.machine_count() < 4 * parallel::threads(),
        };
        let mut state = binary.create_state();
        let mut report = binary.solve(&mut state, |row| weights[row], job)?;
        let calibrate = |row_groups: &RowGroups| {
            let (row_groups, solved) = (row_groups.select(indices()), (&state, report));
            Sigmoid::calibrate(binary, &weights, &row_groups, solved, params.random_state, job)
        };
        let sigmoid = self.row_groups.as_ref().map(calibrate).transpose()?;
        let mut dual = binary.extract_dual(&state, |row| rows[row as usize]);
        self.targets.denormalise(&mut dual, &mut report);
        job.advance_stage("training");
        Ok(Machine { dual, report, sigmoid })
    }

    /// The machine for a pair in which one side has no weight, and so never wins.
    fn build_constant_machine(&self, value: f64) -> Machine {
        self.job.advance_stage("training");
        Machine {
            dual: Dual { columns: vec![Vec::new()], intercepts: vec![value] },
            report: Report {
                status: Status::Converged,
                iterations: 0,
                objective: 0.0,
                violation: 0.0,
            },
            sigmoid: self.params.probability.then_some(Sigmoid::CERTAIN),
        }
    }
}
