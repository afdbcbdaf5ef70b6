//! The feature map and the additive model.

use super::Stored;
use super::container::{ANY_LENGTH, Reader, Writer, check_consistent};
use crate::components::additive::{AdditiveModel, LookupTable};
use crate::error::Result;
use crate::features::{
    ColumnEncoding, ColumnShape, Encoder, FeatureMap, L1Coordinate, Nodes, Part, Scaler,
    SparseCentring, Variable,
};

impl Stored for Scaler {
    fn write(&self, file: &mut Writer) {
        file.write_vector("scaler.centre", &self.centre);
        file.write_vector("scaler.factor", &self.factor);
        if let Some(centring) = &self.sparse {
            file.write_vector("scaler.full_columns", &centring.full);
        } else if !self.shapes.is_empty() {
            let shapes = self.shapes.iter().flat_map(|s| [s.weight, s.warp, s.pivot]);
            file.write_tensor("scaler.shapes", &[self.shapes.len(), 3], shapes);
            let limits: Vec<f64> = self.shapes.iter().map(|s| s.limit.unwrap_or(0.0)).collect();
            if limits.iter().any(|&limit| limit > 0.0) {
                file.write_vector("scaler.limits", &limits);
            }
        }
        if !self.mixing.is_empty() {
            file.write_tensor(
                "scaler.mixing",
                &[self.column_count(); 2],
                self.mixing.iter().copied(),
            );
        }
    }

    fn read(file: &Reader) -> Result<Self> {
        let centre = file.read_vector("scaler.centre", ANY_LENGTH)?;
        let column_count = centre.len();
        let factor = file.read_vector("scaler.factor", column_count)?;
        let mut scaler = Self { centre, factor, ..Self::identity(0) };
        if file.has_tensor("scaler.full_columns") {
            let full = file.read_sorted_indices("scaler.full_columns", column_count)?;
            scaler.sparse = Some(SparseCentring::new(&scaler, full));
        } else if file.has_tensor("scaler.shapes") {
            scaler.shapes = (file.read_array("scaler.shapes", [column_count, 3])?.outer_iter())
                .map(|row| ColumnShape { weight: row[0], warp: row[1], pivot: row[2], limit: None })
                .collect();
            if file.has_tensor("scaler.limits") {
                for (shape, limit) in
                    scaler.shapes.iter_mut().zip(file.read_vector("scaler.limits", column_count)?)
                {
                    shape.limit = Some(limit).filter(|&limit| limit > 0.0);
                }
            }
        }
        if scaler.sparse.is_none() && file.has_tensor("scaler.mixing") {
            scaler.mixing =
                file.read_array("scaler.mixing", [column_count; 2])?.into_iter().collect();
        }
        Ok(scaler)
    }
}

/// A serialised variable: its column, its feature kind, its node count, and whether the nodes are
/// knots.
type VariableRecord = (usize, Part, usize, bool);

impl Writer {
    /// All knots go into one tensor.
    pub fn write_variables<'v>(
        &mut self,
        name: &str,
        variables: impl Iterator<Item = &'v Variable>,
    ) {
        let (mut records, mut all_knots) = (Vec::<VariableRecord>::new(), Vec::new());
        for variable in variables {
            records.push((
                variable.column,
                variable.part,
                variable.neutral_index(),
                !variable.has_levels(),
            ));
            if let Nodes::Knots(knots) = &variable.nodes {
                all_knots.extend(knots);
            }
        }
        self.write_value(name, records);
        self.write_vector::<f64>(&format!("{name}.knots"), &all_knots);
    }
}

/// Removes and returns the first `len` of `values`, which belong to the tensor `name`.
pub(super) fn take_prefix<T: Clone>(
    name: &str,
    values: &mut &[T],
    len: Option<usize>,
) -> Result<Vec<T>> {
    let taken = len.and_then(|len| values.split_off(..len));
    check_consistent(name, taken.is_some()).map(|()| taken.unwrap_or_default().to_vec())
}

impl Reader<'_> {
    pub fn read_variables(&self, name: &str, column_count: usize) -> Result<Vec<Variable>> {
        let knots: Vec<f64> = self.read_vector(&format!("{name}.knots"), ANY_LENGTH)?;
        let mut knots = &knots[..];
        let variable = |(column, part, nodes, has_knots): VariableRecord| {
            let nodes = if has_knots {
                Nodes::Knots(take_prefix(name, &mut knots, Some(nodes))?)
            } else {
                Nodes::Levels(nodes)
            };
            let variable = Variable { column, part, nodes };
            check_consistent(name, variable.is_valid(column_count)).map(|()| variable)
        };
        self.read_value::<Vec<VariableRecord>>(name)?.into_iter().map(variable).collect()
    }

    /// Reads the additive model of `column_count` input columns and `output_count` score columns.
    pub fn read_additive(&self, column_count: usize, output_count: usize) -> Result<AdditiveModel> {
        let variables = self.read_variables("additive.variables", column_count)?;
        let values: Vec<f32> = self.read_vector("additive.values", ANY_LENGTH)?;
        let mut values = &values[..];
        let table = |(first, second): (usize, Option<usize>)| {
            let mut axes = [first].into_iter().chain(second);
            let len = axes.try_fold(output_count, |len, index| {
                len.checked_mul(variables.get(index)?.table_len())
            });
            Ok(LookupTable {
                first,
                second,
                values: take_prefix("additive.values", &mut values, len)?,
            })
        };
        let tables = self
            .read_value::<Vec<_>>("additive.tables")?
            .into_iter()
            .map(table)
            .collect::<Result<_>>()?;
        Ok(AdditiveModel {
            tables,
            variables,
            intercepts: self.read_vector("additive.intercepts", output_count)?,
        })
    }
}

impl AdditiveModel {
    pub(super) fn write(&self, file: &mut Writer) {
        file.write_variables("additive.variables", self.variables.iter());
        file.write_value(
            "additive.tables",
            self.tables.iter().map(|table| (table.first, table.second)).collect::<Vec<_>>(),
        );
        let values: Vec<f32> =
            self.tables.iter().flat_map(|table| &table.values).copied().collect();
        file.write_vector("additive.values", &values);
        file.write_vector("additive.intercepts", &self.intercepts);
    }
}

impl Stored for FeatureMap {
    fn write(&self, file: &mut Writer) {
        self.scaler.write(file);
        file.write_value("encoder", &self.encoder);
        file.write_value("rarity", self.rarity);
        if !self.coordinates.is_empty() {
            let iter = || self.coordinates.iter();
            file.write_variables("l1.variables", iter().map(|coordinate| &coordinate.variable));
            file.write_vector(
                "l1.weights",
                &iter().map(|coordinate| coordinate.weight).collect::<Vec<_>>(),
            );
            file.write_value(
                "l1_scales",
                iter().map(|coordinate| &coordinate.log_scales).collect::<Vec<_>>(),
            );
            file.write_vector(
                "l1.tables",
                &iter().flat_map(|coordinate| &coordinate.table).copied().collect::<Vec<_>>(),
            );
        }
    }

    fn read(file: &Reader) -> Result<Self> {
        let (scaler, encoder) =
            (Scaler::read(file)?, file.read_value::<Option<Encoder>>("encoder")?);
        let has_outputs = |slot: &ColumnEncoding| *slot != ColumnEncoding::Levels(Vec::new());
        check_consistent(
            "encoder",
            encoder.as_ref().is_none_or(|e| {
                e.output_count() == scaler.column_count() && e.0.iter().all(has_outputs)
            }),
        )?;
        let mut map = Self { encoder, rarity: file.read_value("rarity")?, ..scaler.into() };
        if file.has_tensor("l1.weights") {
            let variables = file.read_variables("l1.variables", map.input_count())?;
            check_consistent(
                "l1.variables",
                map.scaler.sparse.is_none() && variables.is_sorted_by_key(Variable::has_levels),
            )?;
            let (weights, tables) = (
                file.read_vector("l1.weights", variables.len())?,
                file.read_vector("l1.tables", ANY_LENGTH)?,
            );
            let log_scales = file
                .read_value::<Option<Vec<Vec<f64>>>>("l1_scales")?
                .unwrap_or_else(|| vec![Vec::new(); variables.len()]);
            check_consistent("l1_scales", log_scales.len() == variables.len())?;
            let mut tables = &tables[..];
            for ((variable, weight), log_scales) in
                variables.into_iter().zip(weights).zip(log_scales)
            {
                let table = take_prefix("l1.tables", &mut tables, Some(variable.table_len()))?;
                map.coordinates.push(L1Coordinate { variable, weight, log_scales, table });
            }
        }
        check_consistent("scaler.centre", map.output_count() > 0).map(|()| map)
    }
}
