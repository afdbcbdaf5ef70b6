//! The decision functions, as row-major matrices without padding.

use std::sync::Arc;

use ndarray::ArrayView2;

use super::Stored;
use super::container::{ANY_LENGTH, Element, Reader, Writer, check_consistent, invalid_file};
use crate::data::MAX_CLASSES;
use crate::error::Result;
use crate::features::FeatureMap;
use crate::kernel::{Basis, InvertedIndex, Kernel, KernelFunction};
use crate::predict::{
    CoefficientBlock, DecisionFunctions, Expansion, KernelMachines, Layout, Predictor, Terms,
    with_expansion,
};
use crate::simd::{Panels, Real, pad_length};

impl Stored for Predictor {
    fn write(&self, file: &mut Writer) {
        file.write_input_format(&self.input);
        self.machines.write(file);
    }

    fn read(file: &Reader) -> Result<Self> {
        let machines = KernelMachines::read(file)?;
        Ok(Self { input: file.read_input_format(machines.column_count())?, machines })
    }
}

impl Stored for KernelMachines {
    fn write(&self, file: &mut Writer) {
        self.map.write(file);
        file.write_value(
            "single_precision",
            matches!(self.functions, DecisionFunctions::Single(_)),
        );
        with_expansion!(&self.functions, expansion => write_expansion(expansion, file));
    }

    fn read(file: &Reader) -> Result<Self> {
        let map = Arc::new(FeatureMap::read(file)?);
        let functions = if file.read_value("single_precision")? {
            DecisionFunctions::Single(read_expansion(file, &map)?)
        } else {
            DecisionFunctions::Double(read_expansion(file, &map)?)
        };
        Ok(Self { map, functions })
    }
}

/// Rejects a predictor whose layout differs from the one that its model expects.
pub(super) fn check_layout(
    predictor: &Predictor,
    machine_count: usize,
    column_count: usize,
) -> Result<()> {
    let layout = predictor.machines.layout();
    check_consistent(
        "intercepts",
        (layout.machines, layout.columns) == (machine_count, column_count),
    )
}

fn row_major_indices(
    row_count: usize,
    column_count: usize,
) -> impl Iterator<Item = (usize, usize)> {
    (0..row_count).flat_map(move |row| (0..column_count).map(move |column| (row, column)))
}

fn write_panels<T: Real + Element>(name: &str, panels: &Panels<T>, file: &mut Writer) {
    let values = row_major_indices(panels.depth, panels.width).map(|(p, j)| panels.get(p, j));
    file.write_tensor(name, &[panels.depth, panels.width], values);
}

fn pack_panels<T: Real>(matrix: ArrayView2<T>) -> Panels<T> {
    let mut panels = Panels::zeros(matrix.nrows(), matrix.ncols());
    matrix.indexed_iter().for_each(|((p, j), &value)| panels.set(p, j, value));
    panels
}

fn write_expansion<T: Real + Element>(expansion: &Expansion<T>, file: &mut Writer) {
    let Layout { machines, columns, stride } = expansion.layout;
    let intercepts =
        row_major_indices(columns, machines).map(|(c, m)| expansion.intercepts[c * stride + m]);
    file.write_tensor("intercepts", &[columns, machines], intercepts);
    match &expansion.terms {
        Terms::Linear(weights) => write_panels("linear_weights", weights, file),
        Terms::Kernel { kernel, basis, blocks } => {
            file.write_value("kernel", kernel);
            write_basis(basis, file);
            for (index, block) in blocks.iter().enumerate() {
                file.write_vector(&format!("block.{index}.support"), &block.support);
                write_panels(&format!("block.{index}.coefficients"), &block.coefficients, file);
            }
        }
    }
}

fn read_expansion<T: Real + Element>(file: &Reader, map: &FeatureMap) -> Result<Expansion<T>> {
    let scaler = &map.scaler;
    let stored = file.read_array("intercepts", [ANY_LENGTH, ANY_LENGTH])?;
    let (columns, machines) = stored.dim();
    check_consistent("intercepts", !stored.is_empty() && columns <= MAX_CLASSES)?;
    let mut layout = Layout::packed(machines, columns);
    let terms = match file.read_value::<Option<KernelFunction>>("kernel")? {
        None => {
            let depth = map.output_count() + usize::from(scaler.sparse.is_some());
            Terms::Linear(pack_panels(
                file.read_array("linear_weights", [depth, stored.len()])?.view(),
            ))
        }
        Some(kernel) => {
            KernelFunction::new(kernel.kind, kernel.gamma, kernel.degree, kernel.coef0)
                .map_err(|_| invalid_file("its kernel is invalid"))?;
            let categorical_count =
                map.coordinates.iter().filter(|c| c.variable.has_levels()).count();
            let counts = kernel.l1.map_or((0, 0), |term| (term.numbers, term.levels));
            let is_dense_rbf = kernel.kind.uses_distance() && scaler.sparse.is_none();
            check_consistent(
                "kernel",
                counts == (map.coordinates.len() - categorical_count, categorical_count)
                    && (kernel.l1.is_none() || is_dense_rbf),
            )?;
            let basis = Arc::new(read_basis(file, kernel.kind, map)?);
            let block_count = if file.has_tensor("block.1.support") { columns } else { 1 };
            if block_count > 1 {
                layout.stride = pad_length(machines);
            }
            let block = |index| {
                let support =
                    file.read_sorted_indices(&format!("block.{index}.support"), basis.len())?;
                let shape = [support.len(), stored.len() / block_count];
                let coefficients =
                    file.read_array(&format!("block.{index}.coefficients"), shape)?;
                Ok(CoefficientBlock { support, coefficients: pack_panels(coefficients.view()) })
            };
            Terms::Kernel {
                blocks: (0..block_count).map(block).collect::<Result<_>>()?,
                kernel,
                basis,
            }
        }
    };
    let mut intercepts = vec![0.0; layout.width()];
    stored.indexed_iter().for_each(|((c, m), &value)| intercepts[c * layout.stride + m] = value);
    Ok(Expansion { terms, layout, intercepts })
}

fn write_basis<T: Real + Element>(basis: &Basis<T>, file: &mut Writer) {
    match basis {
        Basis::Dense(panels) => {
            let values =
                row_major_indices(panels.width, panels.depth).map(|(row, j)| panels.get(j, row));
            file.write_tensor("basis.rows", &[panels.width, panels.depth], values);
        }
        Basis::Sparse(InvertedIndex { starts, basis_indices: members, values, corrections }) => {
            file.write_sparse("basis", starts, members, values);
            file.write_vector("basis.corrections", corrections);
        }
        Basis::Columns(columns) => file.write_vector("basis.columns", columns),
    }
}

fn read_basis<T: Real + Element>(
    file: &Reader,
    kernel: Kernel,
    map: &FeatureMap,
) -> Result<Basis<T>> {
    let (scaler, columns) = (&map.scaler, map.output_count());
    Ok(if kernel.is_precomputed() {
        check_consistent("scaler", scaler.sparse.is_none())?;
        Basis::Columns(file.read_indices("basis.columns", ANY_LENGTH, columns)?)
    } else if scaler.sparse.is_some() {
        let corrections = file.read_vector("basis.corrections", ANY_LENGTH)?;
        let (starts, members, values) = file.read_sparse("basis", columns, corrections.len())?;
        Basis::Sparse(InvertedIndex { starts, basis_indices: members, values, corrections })
    } else {
        Basis::Dense(pack_panels(file.read_array("basis.rows", [ANY_LENGTH, columns])?.t()))
    })
}
