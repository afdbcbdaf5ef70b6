//! The routes of a PVM. Route `i` has its document in `routes[i]`, and its tensors under `routes.i.`.

use serde::{Deserialize, Serialize};

use super::Stored;
use super::container::{ANY_LENGTH, Reader, Writer, check_consistent};
use crate::data::InputFormat;
use crate::error::Result;
use crate::model::{Gate, Pvm, Route};
use crate::neighbors::{NeighborIndex, NeighborMetric};
use crate::validation::TimeRange;

/// A model has at most a time route and a distance route, and a time route's model a distance route.
const MAX_ROUTES: usize = 2;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum GateRecord {
    Time(Vec<TimeRange>),
    Distance { metric: NeighborMetric, knots: Vec<(f64, f64)> },
}

impl Writer {
    pub fn write_routes(&mut self, routes: &[Route]) {
        let write_route = |Route { gate, model }: &Route| {
            let mut file = Self::default();
            model.write(&mut file);
            let record = match gate {
                Gate::Time(ranges) => GateRecord::Time(ranges.clone()),
                Gate::Distance { index, knots } => {
                    let dimension = index.metric.0.len();
                    let values = (0..index.len() * dimension)
                        .map(|entry| index.get_coordinate(entry / dimension, entry % dimension));
                    file.write_tensor("gate.points", &[index.len(), dimension], values);
                    GateRecord::Distance { metric: index.metric.clone(), knots: knots.clone() }
                }
            };
            file.write_value("gate", record);
            file
        };
        self.write_sections("routes", routes.iter().map(write_route));
    }
}

impl Reader<'_> {
    pub fn read_routes(&self, parent: &Pvm) -> Result<Vec<Route>> {
        let sections = self.read_sections("routes")?;
        check_consistent(
            "routes",
            sections.is_empty() || sections.len() + self.depth() <= MAX_ROUTES,
        )?;
        let column_count = parent.ensemble.column_count();
        let read_route = |file: &Reader| {
            let model = Pvm { input: InputFormat::for_route(), ..Pvm::read(file)? };
            let is_compatible = model.ensemble.column_count() == column_count
                && (model.class_count, &model.present_classes)
                    == (parent.class_count, &parent.present_classes)
                && model.get_view().is_some()
                && parent.get_view().is_some();
            check_consistent("routes", is_compatible)?;
            Ok(Route { gate: file.read_gate(column_count)?, model })
        };
        sections.iter().map(read_route).collect()
    }

    fn read_gate(&self, column_count: usize) -> Result<Gate> {
        match self.read_value("gate")? {
            GateRecord::Time(ranges) => {
                check_consistent("gate", ranges.iter().all(|range| range.column < column_count))?;
                Ok(Gate::Time(ranges))
            }
            GateRecord::Distance { metric, knots } => {
                let points =
                    self.read_array::<f32, _>("gate.points", [ANY_LENGTH, metric.0.len()])?;
                let has_valid_knots = !knots.is_empty()
                    && knots.is_sorted_by(|a, b| a.0 < b.0)
                    && knots.iter().all(|&(distance, weight)| {
                        distance.abs() < 1e3 && (0.0..=1.0).contains(&weight)
                    });
                check_consistent(
                    "gate",
                    metric.is_valid(column_count) && has_valid_knots && !points.is_empty(),
                )?;
                Ok(Gate::Distance {
                    index: NeighborIndex::new(metric, &points.into_raw_vec_and_offset().0),
                    knots,
                })
            }
        }
    }
}
