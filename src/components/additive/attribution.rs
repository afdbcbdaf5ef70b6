//! Feature contributions of the additive model. A main effect belongs to its column, and a pairwise
//! term in equal parts to both columns.

use super::AdditiveModel;
use crate::components::contributions::{Attributor, Contributions};
use crate::data::Features;

impl AdditiveModel {
    pub fn build_attributor(&self, slope: f64) -> Box<dyn Attributor + '_> {
        Box::new(AdditiveAttributor { additive: self, slope })
    }
}

struct AdditiveAttributor<'m> {
    additive: &'m AdditiveModel,
    slope: f64,
}

impl Attributor for AdditiveAttributor<'_> {
    fn add(&self, x: Features, rows: &[usize], contributions: &mut [Contributions]) {
        let (model, output_count) = (self.additive, self.additive.intercepts.len());
        let (knot_positions, mut scores) =
            (model.locate_rows(x, rows), vec![0.0; rows.len() * output_count]);
        for table in &model.tables {
            scores.fill(0.0);
            model.add_table(table, &knot_positions, &mut scores);
            for variable in [table.first, table.second.unwrap_or(table.first)] {
                for (row_contributions, scores) in
                    contributions.iter_mut().zip(scores.chunks_exact(output_count))
                {
                    let column = model.variables[variable].column;
                    row_contributions.add(column, |output| self.slope / 2.0 * scores[output]);
                }
            }
        }
    }
}
