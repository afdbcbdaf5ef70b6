//! The PVM, and all-in-one SVMs alone and in grids.

use ndarray::Array2;

use super::Stored;
use super::container::{ANY_LENGTH, Reader, Writer, check_consistent, invalid_file};
use super::predictor::check_layout;
use crate::data::MAX_CLASSES;
use crate::error::Result;
use crate::model::{ColumnDraws, Decoder, FittedDecoder, Pvm};
use crate::predict::Predictor;
use crate::solver::Dual;
use crate::svm::{MulticlassSvm, SvmGrid, check_grid};

/// Reads the class weight grid, and a predictor with one machine per grid row.
fn read_machines(file: &Reader) -> Result<(Array2<f64>, Predictor)> {
    let (grid, predictor) =
        (file.read_array("grid", [ANY_LENGTH, ANY_LENGTH])?, Predictor::read(file)?);
    let (machine_count, class_count) = grid.dim();
    check_consistent(
        "grid",
        class_count >= 2 && check_grid("grid", grid.view(), class_count).is_ok(),
    )?;
    check_layout(&predictor, machine_count, if class_count == 2 { 1 } else { class_count })?;
    Ok((grid, predictor))
}

impl Stored for Pvm {
    fn write(&self, file: &mut Writer) {
        file.write_input_format(&self.input);
        file.write_ensemble(&self.ensemble);
        file.write_value("decoder", self.decoder.kind());
        file.write_value("calibrator", self.decoder.calibrator());
        file.write_value("lp", self.options);
        file.write_array("grid", self.grid.view());
        file.write_fit(&self.fit, self.class_count);
        file.write_value("classes", self.class_count);
        file.write_vector("present_classes", &self.present_classes);
        file.write_value("smoothing_names", &self.column_names);
        file.write_routes(&self.routes);
        file.write_value("draws", &self.draws);
        self.profile.iter().for_each(|profile| file.write_profile(profile));
    }

    fn read(file: &Reader) -> Result<Self> {
        let (grid, Predictor { input, mut machines }) = read_machines(file)?;
        let class_count = file.read_value("classes")?;
        let present_classes = file.read_sorted_indices("present_classes", class_count)?;
        check_consistent(
            "classes",
            class_count <= MAX_CLASSES && present_classes.len() == grid.ncols(),
        )?;
        let (records, calibrator) = if file.needs_migration()? {
            let (records, calibrator) = file.migrate_ensemble(&mut machines, grid.view())?;
            (records, Some(calibrator))
        } else {
            (file.read_value("ensemble")?, file.read_value("calibrator")?)
        };
        let decoder = match file.read_value("decoder")? {
            Decoder::Smooth => {
                let calibrator = calibrator
                    .filter(|calibrator| calibrator.is_valid(records.len(), grid.ncols()));
                FittedDecoder::Smooth(
                    calibrator.ok_or_else(|| invalid_file("calibrator is inconsistent"))?,
                )
            }
            Decoder::Lp => FittedDecoder::Lp(Default::default()),
        };
        let options = file.read_value("lp")?;
        // Checked as for the smooth decoder, so that a build without HiGHS can load the model and
        // use the simplex solver.
        check_consistent("lp", Decoder::Smooth.check_options(options, grid.ncols()).is_ok())?;
        let column_names: Option<Vec<String>> = file.read_value("smoothing_names")?;
        check_consistent(
            "smoothing_names",
            column_names.as_ref().is_none_or(|names| names.len() == machines.column_count()),
        )?;
        let draws: Vec<ColumnDraws> = file.read_value::<Option<_>>("draws")?.unwrap_or_default();
        check_consistent(
            "draws",
            draws.iter().all(|draws| draws.column < machines.column_count()),
        )?;
        let model = Self {
            input,
            ensemble: file.read_ensemble(&records, machines)?,
            decoder,
            options,
            fit: file.read_fit(grid.nrows(), class_count)?,
            grid,
            class_count,
            present_classes,
            column_names,
            routes: Vec::new(),
            draws,
            profile: None,
            smoothing: Default::default(),
        };
        Ok(Self { profile: file.read_profile(&model)?, routes: file.read_routes(&model)?, ..model })
    }
}

impl Stored for SvmGrid {
    fn write(&self, file: &mut Writer) {
        self.predictor.write(file);
        file.write_array("grid", self.weights.view());
        file.write_fit(&self.fit, self.weights.ncols());
        // The row count sizes `dual_coef`, so it is stored as a tensor length, which the file size
        // bounds.
        file.write_tensor(
            "training_rows",
            &[self.training_row_count],
            (0..self.training_row_count).map(|_| 0i8),
        );
        let (mut starts, mut rows, mut values) = (vec![0], Vec::new(), Vec::new());
        for terms in self.duals.iter().flat_map(|dual| &dual.columns) {
            rows.extend(terms.iter().map(|term| term.0));
            values.extend(terms.iter().map(|term| term.1));
            starts.push(rows.len());
        }
        file.write_sparse("duals", &starts, &rows, &values);
        let shape = [self.duals.len(), self.predictor.machines.layout().columns];
        let intercepts = self.duals.iter().flat_map(|dual| dual.intercepts.iter().copied());
        file.write_tensor("duals.intercepts", &shape, intercepts);
    }

    fn read(file: &Reader) -> Result<Self> {
        let (weights, predictor) = read_machines(file)?;
        let (machine_count, columns) = (weights.nrows(), predictor.machines.layout().columns);
        let fit = file.read_fit(machine_count, weights.ncols())?;
        let training_rows = file.read_vector::<i8>("training_rows", ANY_LENGTH)?.len();
        check_consistent("support", fit.support.iter().all(|&row| row < training_rows))?;
        let (starts, rows, values) =
            file.read_sparse("duals", machine_count * columns, training_rows)?;
        let mut terms = starts
            .windows(2)
            .map(|ends| (ends[0]..ends[1]).map(|index| (rows[index], values[index])).collect());
        let duals = (file.read_array("duals.intercepts", [machine_count, columns])?.outer_iter())
            .map(|b| Dual {
                columns: terms.by_ref().take(columns).collect(),
                intercepts: b.to_vec(),
            })
            .collect();
        Ok(Self { predictor, fit, weights, duals, training_row_count: training_rows })
    }
}

impl Stored for MulticlassSvm {
    fn write(&self, file: &mut Writer) {
        self.0.write(file);
    }

    fn read(file: &Reader) -> Result<Self> {
        let grid = SvmGrid::read(file)?;
        check_consistent("grid", grid.duals.len() == 1).map(|()| Self(grid))
    }
}
