//! Fitting a PVM on rows that lie in partitions, which other processes hold.
//!
//! The model is first fitted on a sample. That settles its kernel, centres, tables and link, and how
//! its machines differ from one another. It is then corrected on all rows: the tables get new values,
//! and one function of the centres is added to every machine. The correction `δ` minimises
//!
//! `Σ_i w_i · log loss_i(δ) + ½ Σ_j P_j δ_j²`,
//!
//! with precisions `P` from [`prior`]. In a round, each partition gives its loss and gradient at the
//! current model, as [`Sums`]. The sample gives the [`curvature`], and L-BFGS mends what that misses.

mod curvature;
mod descent;
mod design;
mod jacobian;
mod prior;
mod space;
mod sums;
#[cfg(test)]
mod tests;

use ndarray::Array1;

use self::curvature::Curvature;
use self::design::Design;
use self::sums::Labelled;
pub(crate) use self::sums::Sums;
use crate::data::{ClassWeight, Dataset, Features, MAX_ROWS, Sample, check_weights};
use crate::error::{Result, ensure};
use crate::model::Pvm;
use crate::parallel::Job;
use crate::predict::{Expansion, with_expansion};
use crate::simd::Real;
use crate::svm::Fit;
use crate::validation::WeightedRows;

/// The sums of all partitions at a model, with these factors on the classes' weights.
pub(crate) type Round<'r> = dyn Fn(&Pvm, &[f64]) -> Result<Sums> + Sync + 'r;

/// A model, and the sample that it was fitted on.
pub(crate) struct Refinement<'a, 'd> {
    pub model: &'a Pvm,
    /// Its weights give each class the share that it has in all rows.
    pub data: &'a Dataset<'d>,
    pub class_weight: &'a ClassWeight,
    /// The weight that each row of the sample has in its partition.
    pub own_weights: &'a [f64],
    /// Where each lies among all rows, in rising order.
    pub positions: &'a [usize],
    pub round: &'a Round<'a>,
    pub job: &'a Job,
}

impl Refinement<'_, '_> {
    /// The model of all rows.
    pub fn run(&self) -> Result<Pvm> {
        let Self { model, data, positions, job, .. } = *self;
        let all = Sample::new(data, self.class_weight)?;
        ensure!(
            [self.own_weights.len(), positions.len()] == [data.y.len(); 2],
            Data,
            "the sample's rows, weights and positions differ in number"
        );
        let functions = &model.ensemble.svms().machines.functions;
        let mut refined =
            with_expansion!(functions, expansion => self.correct(expansion, &all.class_weights))?;
        let support = model.fit.support.iter().map(|&row| positions[row]);
        // A model file can name no later row.
        refined.fit.support = support.take_while(|&row| row < MAX_ROWS).collect();
        refined.fit.support_classes = model.fit.support_classes[..refined.fit.support.len()].into();
        let sample = all.without_empty_classes().0.shuffled(0);
        let evidence = WeightedRows::new(data.x, sample, data.groups);
        // The models for distant and later rows stay as the sample fitted them.
        refined.routes = model.routes.clone();
        refined.with_profile(data, &evidence, None, None, job)
    }

    fn correct<T: Real>(&self, functions: &Expansion<T>, class_weights: &[f64]) -> Result<Pvm> {
        let Self { model, data, job, .. } = *self;
        // It travels in every round, so it leaves behind what only describes the fit.
        let fit = Fit { support: Vec::new(), support_classes: Vec::new(), ..model.fit.clone() };
        let model = &Pvm { fit, profile: None, routes: Vec::new(), ..model.clone() };
        let design = Design::new(model, functions)?;
        job.begin_stage("refining", descent::MAX_ROUNDS);
        let round = |model: &Pvm| {
            let sums = (self.round)(model, class_weights)?;
            job.advance_stage("refining");
            sums.checked(design.space.len())
        };
        let of_all = round(model)?;
        let own = Labelled::new(model, data.y, Some(self.own_weights), class_weights)?;
        let of_sample = Sums::over(&design, data.x, &own, job)?;
        let shared = Labelled::new(model, data.y, data.weights, class_weights)?;
        let curvature = Curvature::new(&design, data.x, &shared.scaled_to(of_all.weight), job)?;
        let prior = prior::estimate(&curvature, &of_all, &of_sample);
        let corrected = |change: &Array1<f64>| design.corrected(&curvature.to_raw(change));
        let measure = |change: &Array1<f64>| {
            let sums = round(&corrected(change))?;
            Ok((sums.loss, curvature.gradient(&sums.gradient)))
        };
        let start = (of_all.loss, curvature.gradient(&of_all.gradient));
        let solve = |right: &Array1<f64>| curvature.solve(&prior, right, job);
        Ok(corrected(&descent::minimise(start, &prior.precisions, measure, solve)?))
    }
}

/// What one partition adds to a round. `x` is as for a prediction.
pub(crate) fn measure(
    model: &Pvm,
    class_weights: &[f64],
    x: Features,
    (y, weights): (&[usize], Option<&[f64]>),
    job: &Job,
) -> Result<Sums> {
    let rows = x.rows();
    ensure!(
        y.len() == rows && weights.is_none_or(|weights| weights.len() == rows),
        Data,
        "a partition of X has {rows} rows, and y or sample_weight has another number"
    );
    check_weights("sample_weight", weights.unwrap_or_default())?;
    let labelled = Labelled::new(model, y, weights, class_weights)?;
    model.input.with_model_input(x, model.ensemble.column_count(), |x| {
        model.input.check_values(x, 0..rows)?;
        with_expansion!(&model.ensemble.svms().machines.functions, expansion => {
            Sums::over(&Design::new(model, expansion)?, x, &labelled, job)
        })
    })
}
