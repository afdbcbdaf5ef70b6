//! A model's scores as linear functions of its coefficients.
//!
//! The machines' features are a row's kernel values at the centres, or the row itself if the kernel
//! is linear. The additive model's are the shares of the cells around the row.

use std::sync::Arc;

use ndarray::Array1;

use super::jacobian::{ByPart, Jacobian, centre};
use super::space::{Space, add};
use crate::calibration::{Calibrator, ComponentScores};
use crate::components::additive::{AdditiveModel, LookupTable};
use crate::components::{Component, Ensemble};
use crate::data::Features;
use crate::error::{Error, Result};
use crate::features::KnotPosition;
use crate::kernel::Points;
use crate::model::Pvm;
use crate::parallel;
use crate::predict::{CoefficientBlock, Expansion, Layout, Terms};
use crate::simd::{Panels, Real, pad_length, with_simd};

/// The rows that are read together.
pub(super) const BATCH: usize = 128;

pub(super) struct Design<'m, T> {
    model: &'m Pvm,
    calibrator: &'m Calibrator,
    functions: &'m Expansion<T>,
    /// The same functions, as linear ones of the features.
    linear: Expansion<T>,
    /// How many features there are, and how many a row holds with its padding.
    pub features: usize,
    width: usize,
    pub space: Space,
}

/// A batch of rows, as the model sees them.
pub(super) struct Rows<T> {
    pub features: Points<'static, T>,
    places: Vec<KnotPosition>,
    pub jacobian: Jacobian,
}

/// A correction in the model's own terms.
pub(super) struct Correction {
    /// For each score column: the features' weights, and the constant.
    machines: Vec<(Vec<f64>, f64)>,
    additive: Option<AdditiveModel>,
}

impl<'m, T: Real> Design<'m, T> {
    /// `functions` are those of `model`.
    pub fn new(model: &'m Pvm, functions: &'m Expansion<T>) -> Result<Self> {
        let calibrator = model.decoder.calibrator().ok_or_else(|| {
            Error::Parameter("a fit on partitions needs decoder=\"smooth\"".into())
        })?;
        let Layout { machines, columns, stride } = functions.layout;
        let (weights, width) = match &functions.terms {
            Terms::Linear(weights) => (weights.clone(), weights.depth),
            Terms::Kernel { basis, .. } => {
                let mut weights = Panels::zeros(basis.len(), machines * columns);
                functions.visit_coefficients(|basis_index, column, machine, value| {
                    weights.set(basis_index, column * machines + machine, value)
                });
                (weights, pad_length(basis.len().max(1)))
            }
        };
        let layout = Layout::packed(machines, columns);
        let by_column = functions.intercepts.chunks(stride).take(columns);
        let mut intercepts: Vec<f64> =
            by_column.flat_map(|own| &own[..machines]).copied().collect();
        intercepts.resize(layout.width(), 0.0);
        let features = weights.depth;
        let space = Space::new(
            features,
            model.ensemble.find_additive().map(|(_, additive)| additive),
            columns,
        );
        let linear = Expansion { terms: Terms::Linear(weights), layout, intercepts };
        Ok(Self { model, calibrator, functions, linear, features, width, space })
    }

    fn additive(&self) -> Option<&AdditiveModel> {
        self.model.ensemble.find_additive().map(|(_, additive)| additive)
    }

    /// About how many bytes a row of `x` takes once it is read.
    pub fn row_bytes(&self) -> usize {
        let is_sparse = self.model.ensemble.svms().machines.map.scaler.sparse.is_some();
        let features = match self.functions.terms {
            Terms::Linear(_) if is_sparse => self.width.min(1000),
            _ => self.width,
        };
        features * size_of::<T>()
            + self.additive().map_or(0, |model| model.variables.len()) * size_of::<KnotPosition>()
            + self.calibrator.class_count() * (self.linear.layout.machines + 6) * size_of::<f64>()
    }

    /// Reads a batch of conformed `rows`.
    pub fn read(&self, x: Features, rows: &[usize]) -> Result<Rows<T>> {
        let ensemble = &self.model.ensemble;
        let mut features = Points::from_map(&ensemble.svms().machines.map, x, rows);
        let members: Vec<u32> = features.indices().collect();
        if let Terms::Kernel { kernel, basis, .. } = &self.functions.terms {
            let mut values = vec![T::zero(); rows.len() * self.width];
            let mut out: Vec<_> = values.chunks_exact_mut(self.width).collect();
            basis.evaluate(kernel, &features, &members, 0..pad_length(basis.len()), &mut out);
            features = Points::dense(self.width, values);
        }
        let places = self.additive().map_or(Vec::new(), |model| model.locate_rows(x, rows));
        let predict_logits = |component: &Component| match component {
            Component::Additive(model) => ComponentScores::Logits(read(model, &places, rows.len())),
            _ => component.build_scorer(x, rows.len())(rows, &[]),
        };
        let mut scores: Vec<_> = ensemble.logit_components().iter().map(predict_logits).collect();
        let values = self.linear.evaluate(&features, &members);
        scores.push(ensemble.svms().add_mean(values, self.linear.layout, &scores));
        if !scores.iter().all(ComponentScores::is_finite) {
            return Err(Error::Overflow);
        }
        let jacobian = Jacobian::new(ensemble, self.calibrator, &scores);
        Ok(Rows { features, places, jacobian })
    }

    pub fn correction(&self, coefficients: &Array1<f64>) -> Correction {
        let (mut all, Space { columns, blocks, .. }) = (coefficients.to_vec(), &self.space);
        centre(&mut all, *columns);
        let of_column = |column: usize| {
            let mut weights: Vec<f64> =
                all[column..blocks[0].end].iter().step_by(*columns).copied().collect();
            let constant = weights.pop().unwrap_or_default();
            weights.resize(self.width, 0.0);
            (weights, constant)
        };
        let table = |(at, table): (usize, &LookupTable)| LookupTable {
            values: self.space.expand(at, &all).into_iter().map(|value| value as f32).collect(),
            ..*table
        };
        let additive = self.additive().map(|model| AdditiveModel {
            variables: model.variables.clone(),
            tables: parallel::map(model.tables.iter().enumerate(), table),
            intercepts: all[blocks[Space::CONSTANT].clone()].to_vec(),
        });
        Correction { machines: (0..*columns).map(of_column).collect(), additive }
    }

    /// The model, with the correction that has these `coefficients`.
    pub fn corrected(&self, coefficients: &Array1<f64>) -> Pvm {
        let Correction { machines, mut additive } = self.correction(coefficients);
        let mut functions = self.linear.clone();
        let Terms::Linear(mut weights) = functions.terms else { unreachable!("it was made so") };
        for output in 0..weights.width {
            let (changes, constant) = &machines[output / functions.layout.machines];
            functions.intercepts[output] += constant;
            for (p, change) in changes[..self.features].iter().enumerate() {
                weights.set(p, output, T::of(weights.get(p, output).wide() + change));
            }
        }
        functions.terms = match &self.functions.terms {
            Terms::Linear(_) => Terms::Linear(weights),
            Terms::Kernel { kernel, basis, .. } => {
                let all = CoefficientBlock {
                    support: (0..basis.len() as u32).collect(),
                    coefficients: weights,
                };
                Terms::Kernel { kernel: *kernel, basis: basis.clone(), blocks: vec![all] }
            }
        };
        if let Some((new, old)) = additive.as_mut().zip(self.additive()) {
            add(&mut new.intercepts, 1.0, &old.intercepts);
            for (new, old) in new.tables.iter_mut().zip(&old.tables) {
                new.values.iter_mut().zip(&old.values).for_each(|(new, old)| *new += old);
            }
        }
        let ensemble = self.model.ensemble.with_functions(functions.into());
        let mut components = ensemble.logit_components().to_vec();
        if let Some(((index, _), additive)) = ensemble.find_additive().zip(additive) {
            components[index] = Component::Additive(Arc::new(additive));
        }
        Pvm { ensemble: Ensemble::new(components, ensemble.svms().clone()), ..self.model.clone() }
    }

    /// The sum over the rows of each coefficient's function, or of its square, times `amounts`.
    /// Without the squares, that is the transpose of [`Correction::at`].
    pub fn gather(&self, batches: &[(&Rows<T>, ByPart)], is_squared: bool) -> Array1<f64> {
        let columns = self.space.columns;
        let blocks: Vec<Vec<f64>> = parallel::map(0..self.space.blocks.len(), |block| {
            let Some(model) = self.additive().filter(|_| block > 0) else {
                return self.gather_features(batches, is_squared);
            };
            let Some(table) = block.checked_sub(Space::TABLES) else {
                return column_sums(batches.iter().map(|batch| &batch.1.tables), columns);
            };
            let mut cells = vec![0.0; model.tables[table].values.len()];
            for (rows, ByPart { tables: amounts, .. }) in batches {
                match columns {
                    1 => scatter(model, table, &rows.places, amounts, 1, &mut cells),
                    _ => scatter(model, table, &rows.places, amounts, columns, &mut cells),
                }
            }
            self.space.project(table, &cells, is_squared)
        });
        blocks.concat().into()
    }

    fn gather_features(&self, batches: &[(&Rows<T>, ByPart)], is_squared: bool) -> Vec<f64> {
        let columns = self.space.columns;
        let mut sums = vec![vec![0.0; self.width]; columns];
        with_simd!(_simd => for (Rows { features, .. }, amounts) in batches {
            for (row, amounts) in amounts.machines.chunks_exact(columns).enumerate() {
                for (sums, &amount) in sums.iter_mut().zip(amounts) {
                    if is_squared || features.is_sparse() {
                        features.for_each_term(row, |j, x| sums[j] += amount * if is_squared { x * x } else { x });
                    } else {
                        features.add_to_weights(row, amount, sums);
                    }
                }
            }
        });
        let weights = (0..self.features).flat_map(|j| sums.iter().map(move |sums| sums[j]));
        weights.chain(column_sums(batches.iter().map(|batch| &batch.1.machines), columns)).collect()
    }
}

impl Correction {
    /// What it adds to the scores of `rows`.
    pub fn at<T: Real>(&self, rows: &Rows<T>) -> ByPart {
        let count = rows.features.len();
        let mut machines = Vec::with_capacity(count * self.machines.len());
        with_simd!(_simd => for row in 0..count {
            for (weights, constant) in &self.machines {
                machines.push(rows.features.dot(row, weights) + constant);
            }
        });
        let tables = match &self.additive {
            Some(model) => read(model, &rows.places, count),
            None => vec![0.0; machines.len()],
        };
        ByPart { machines, tables }
    }
}

pub(super) fn column_sums<'v>(
    lists: impl Iterator<Item = &'v Vec<f64>>,
    columns: usize,
) -> Vec<f64> {
    let mut sums = vec![0.0; columns];
    lists.flat_map(|list| list.chunks_exact(columns)).for_each(|row| add(&mut sums, 1.0, row));
    sums
}

/// The scores of `model` at the `places` of some `rows`.
fn read(model: &AdditiveModel, places: &[KnotPosition], rows: usize) -> Vec<f64> {
    let mut scores = model.intercepts.repeat(rows);
    with_simd!(_simd => for table in &model.tables {
        model.add_table(table, places, &mut scores);
    });
    scores
}

/// The transpose of [`Additive::add_table`]: shares each row's `amounts` among the `cells` around it.
#[inline(always)]
fn scatter(
    model: &AdditiveModel,
    table: usize,
    places: &[KnotPosition],
    amounts: &[f64],
    columns: usize,
    cells: &mut [f64],
) {
    let (table, rows) = (&model.tables[table], amounts.len() / columns);
    let stride = model.stride(table);
    let along = |variable: usize| &places[variable * rows..][..rows];
    let ends = |place: KnotPosition| {
        let (node, fraction) = (place.node as usize, f64::from(place.fraction));
        [(node, 1.0 - fraction), (node + 1, fraction)]
    };
    let mut give = |cell: usize, share: f64, row: usize| {
        add(&mut cells[cell * columns..][..columns], share, &amounts[row * columns..][..columns]);
    };
    for (row, &first) in along(table.first).iter().enumerate() {
        for (a, share) in ends(first) {
            match table.second {
                None => give(a, share, row),
                Some(second) => ends(along(second)[row])
                    .into_iter()
                    .for_each(|(b, part)| give(a * stride + b, share * part, row)),
            }
        }
    }
}
