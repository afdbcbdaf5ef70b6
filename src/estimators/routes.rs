//! Fitting a PVM's main model, and the models for distant and for later queries.

use super::PvmBuilder;
use crate::data::table::Coding;
use crate::data::{Dataset, Sample};
use crate::error::Result;
use crate::fit::Validation;
use crate::model::{ColumnDraws, Decoder, Gate, Grid, Pvm, Route, RouteParams, Smoothing};
use crate::parallel::Job;
use crate::svm::{Cost, Gamma};
use crate::validation::{Clustering, CrossValidation, TimeAxis};

impl PvmBuilder {
    pub(super) fn fit_with_routes(&self, data: &Dataset, job: &Job) -> Result<Pvm> {
        let validation = self.choose_validation(data);
        let is_routed = self.decoder == Decoder::Smooth && !self.machine.kernel.is_precomputed();
        let sample = Sample::new(data, &self.machine.class_weight)?;
        let monotonic_signs = &self.resolve_constraints(data, sample.class_count())?;
        let (data, sample) =
            (&Dataset { monotonic_signs, ..*data }, sample.without_empty_classes().0);
        let axis = (is_routed && data.time_limits.is_empty())
            .then(|| self.find_time_axis(data, &sample))
            .flatten();
        let time_limits = axis.as_ref().map_or(&[][..], |axis| &axis.limits);
        let main = self.fit_single_model(data, validation, time_limits, job)?;
        let fit_distant = |clustering| self.fit_distance_route(data, &main.sample, clustering, job);
        let (mut model, distance_route) = match main.dependence.map(fit_distant).transpose()? {
            // Without stored rows there is no distance, so every query counts as distant.
            Some(route) if !self.store_rows => (route.model, None),
            route => (main.model, route),
        };
        let time_route =
            axis.map(|axis| self.fit_time_route(data, axis, validation, job)).transpose()?;
        time_route.into_iter().chain(distance_route).for_each(|route| model.add_route(route));
        if let Some(importances) =
            model.get_column_importances().filter(|_| data.time_limits.is_empty())
        {
            model.draws =
                ColumnDraws::fit_all(data, &main.sample, &importances, self.machine.random_state);
        }
        Ok(model)
    }

    fn choose_validation(&self, data: &Dataset) -> Validation<'static> {
        // The published method trains on the rows as they are.
        let is_published = self.grid != Grid::Auto && self.decoder == Decoder::Lp;
        let is_given = data.groups.is_some()
            || data.validation.is_some()
            || matches!(self.tuning.cv, CrossValidation::Splits(_));
        match self.decoder {
            _ if is_published || self.machine.kernel.is_precomputed() => Validation::Unchanged,
            Decoder::Smooth if !is_given => Validation::Random,
            _ => Validation::Sorted,
        }
    }

    /// The time axis, unless it is all that the rows have, or a fixed calibrator has no model for it.
    fn find_time_axis(&self, data: &Dataset, sample: &Sample) -> Option<TimeAxis> {
        let is_planned =
            self.smoothing.temperature.is_none() || self.smoothing.out_of_time.is_some();
        let distinct =
            is_planned.then(|| crate::validation::combine_identical_rows(data, sample))?;
        let axis = TimeAxis::find(data, &distinct.shuffled(0))?;
        let column_count =
            data.codings().iter().filter(|&&coding| coding != Coding::LeftOut).count();
        (column_count > axis.limits.len()).then_some(axis)
    }

    fn fit_time_route(
        &self,
        data: &Dataset,
        axis: TimeAxis,
        main_validation: Validation,
        job: &Job,
    ) -> Result<Route> {
        let builder = self.build_route_builder(self.smoothing.out_of_time.as_deref());
        let data = Dataset { time_limits: &axis.limits, ..*data };
        let model = match (&axis.blocks, main_validation) {
            (Some(blocks), Validation::Random) => {
                builder.fit_single_model(&data, Validation::Forward(blocks), &[], job)?.model
            }
            _ => builder.fit_with_routes(&data, job)?,
        };
        Ok(Route { gate: Gate::Time(axis.ranges), model })
    }

    /// `clustering` is of the rows of `sample`.
    fn fit_distance_route(
        &self,
        data: &Dataset,
        sample: &Sample,
        clustering: Clustering,
        job: &Job,
    ) -> Result<Route> {
        let Clustering { clusters, novelties, index, knots } = clustering;
        let (mut cluster_of_row, mut novelty_of_row) =
            (vec![0; data.y.len()], vec![1.0; data.y.len()]);
        for ((&row, cluster), novelty) in sample.rows.iter().zip(clusters).zip(novelties) {
            (cluster_of_row[row], novelty_of_row[row]) = (cluster, novelty);
        }
        let validation =
            Validation::Clusters { clusters: &cluster_of_row, factors: &novelty_of_row };
        let builder = self.build_route_builder(self.smoothing.distant.as_deref());
        let model = builder.fit_single_model(data, validation, &[], job)?.model;
        Ok(Route { gate: Gate::Distance { index, knots }, model })
    }

    /// This builder, with the values that `smoothing` has for a route in place of its own.
    fn build_route_builder(&self, params: Option<&RouteParams>) -> Self {
        let mut builder = self.clone();
        builder.smoothing =
            Smoothing { distant: None, out_of_time: None, ..self.smoothing.clone() };
        if let Some(RouteParams { c, gamma, smoothing }) = params {
            (builder.machine.c, builder.machine.lam) = (Cost::from(*c), None);
            builder.machine.gamma = gamma.map_or(builder.machine.gamma, Gamma::Value);
            (builder.smoothing, builder.tuning.search) = (smoothing.clone(), Default::default());
        }
        builder
    }
}
