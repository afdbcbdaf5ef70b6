//! Routing: a query that is unlike the held-out rows of the random folds gets another model.
//!
//! Each route has a model that was tuned and calibrated for its kind of query, and a gate that gives
//! a query's weight `t` on it. Routes apply in order, and what they leave goes to the main model:
//! `p = t₁ p₁ + (1 − t₁) (t₂ p₂ + (1 − t₂) p_main)`. Probabilities are averaged, not logits, so a
//! confident model cannot override a cautious one.

use ndarray::Array2;

use super::Pvm;
use crate::data::Features;
use crate::data::InputFormat;
use crate::error::Result;
use crate::lp::LpOptions;
use crate::neighbors::NeighborIndex;
use crate::validation::TimeRange;

#[derive(Clone, Debug)]
pub(crate) struct Route {
    pub gate: Gate,
    pub model: Pvm,
}

#[derive(Clone, Debug)]
pub(crate) enum Gate {
    /// 1 if a time column is outside its training range, and otherwise 0.
    Time(Vec<TimeRange>),
    /// Piecewise linear in the distance to the nearest training row, through `(distance, weight)` knots.
    Distance { index: NeighborIndex, knots: Vec<(f64, f64)> },
}

/// Gives the probabilities of a small batch of rows, by row and present class.
pub(super) type BatchPredictor<'p> = dyn Fn(&[usize]) -> Result<Vec<f64>> + Sync + 'p;

impl InputFormat {
    /// The format of a route's model, which gets rows that its parent has converted.
    pub fn for_route() -> Self {
        Self { allows_missing: true, ..Self::default() }
    }
}

impl Gate {
    fn compute_weight(&self, x: Features, row: usize) -> f64 {
        match self {
            Self::Time(ranges) => f64::from(ranges.iter().any(|range| {
                let value = x.get_value(row, range.column);
                value < range.min || value > range.max
            })),
            Self::Distance { index, knots } => {
                let distance = index.compute_nearest_distance(&index.metric.embed_rows(x, &[row]));
                let upper = knots.partition_point(|knot| knot.0 <= distance);
                let (start, end) =
                    (knots[upper.saturating_sub(1)], knots[upper.min(knots.len() - 1)]);
                let fraction =
                    if end.0 > start.0 { (distance - start.0) / (end.0 - start.0) } else { 0.0 };
                start.1 + fraction * (end.1 - start.1)
            }
        }
    }

    fn estimate_row_cost(&self) -> f64 {
        match self {
            Self::Time(ranges) => 10.0 * ranges.len() as f64,
            Self::Distance { index, .. } => index.estimate_search_cost(),
        }
    }
}

impl Pvm {
    /// Appends `route`, whose model then reads rows in this model's input form.
    pub(crate) fn add_route(&mut self, mut route: Route) {
        let rows = match route.gate {
            Gate::Time(_) => "rows outside the training period",
            Gate::Distance { .. } => "rows far from the training rows",
        };
        self.fit.plan.push(format!("fit a second model for {rows}"));
        route.model.input = InputFormat::for_route();
        route.model.profile.iter_mut().for_each(|profile| profile.drift = None);
        self.routes.push(route);
    }

    /// The approximate cost of one row's probabilities, in multiply-adds.
    pub(super) fn estimate_row_cost(&self, options: LpOptions) -> f64 {
        let gate_cost: f64 = self.routes.iter().map(|route| route.gate.estimate_row_cost()).sum();
        self.ensemble.estimate_row_cost()
            + self.decoder.estimate_row_cost(self.grid.view(), options)
            + gate_cost
    }

    /// Writes the weight of each route for `row`, and then that of the main model.
    pub(super) fn write_route_weights(&self, x: Features, row: usize, weights: &mut [f64]) {
        let mut remainder = 1.0;
        for (route, weight) in self.routes.iter().zip(&mut *weights) {
            *weight =
                if remainder > 0.0 { remainder * route.gate.compute_weight(x, row) } else { 0.0 };
            remainder -= *weight;
        }
        weights[self.routes.len()] = remainder;
    }

    /// A predictor for the rows of `x`, which is in the model's input form. It is prepared for about
    /// `row_count` rows in all, and evaluates each model only on the rows where it has weight.
    pub(super) fn build_predictor<'p, 'x: 'p>(
        &'p self,
        x: Features<'x>,
        row_count: usize,
        options: LpOptions,
    ) -> Box<BatchPredictor<'p>> {
        let predict_scores = self.ensemble.build_scorer(x, row_count);
        let main: Box<BatchPredictor> = Box::new(move |rows| {
            self.decoder.decode(&predict_scores(rows)?, self.grid.view(), options)
        });
        if self.routes.is_empty() {
            return main;
        }
        let routed =
            self.routes.iter().map(|route| route.model.build_predictor(x, row_count, options));
        let predictors: Vec<Box<BatchPredictor>> = routed.chain([main]).collect();
        Box::new(move |rows| {
            let (model_count, class_count) = (predictors.len(), self.grid.ncols());
            let mut weights = Array2::zeros((rows.len(), model_count));
            for (&row, weights) in rows.iter().zip(weights.rows_mut()) {
                self.write_route_weights(x, row, weights.into_slice().unwrap_or_default());
            }
            let mut sums = vec![0.0; rows.len() * class_count];
            for (predict, weights) in predictors.iter().zip(weights.columns()) {
                let indices: Vec<usize> =
                    (0..rows.len()).filter(|&index| weights[index] > 0.0).collect();
                if indices.is_empty() {
                    continue;
                }
                let probabilities =
                    predict(&indices.iter().map(|&index| rows[index]).collect::<Vec<_>>())?;
                for (&index, probabilities) in
                    indices.iter().zip(probabilities.chunks_exact(class_count))
                {
                    let terms = sums[index * class_count..].iter_mut().zip(probabilities);
                    terms.for_each(|(sum, probability)| *sum += weights[index] * probability);
                }
            }
            Ok(sums)
        })
    }
}
