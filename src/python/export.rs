//! What the ONNX export in `python/probsvm/onnx` takes from the crate.

use pyo3::prelude::*;
use serde_json::json;

use crate::calibration::{MAX_LOGIT_RANGE, MIN_VOTE_EXPONENT};
use crate::data::table::{MISSING_FILLERS, MISSING_MARKERS, UNSEEN};
use crate::features::{DAY, MIN_IMPUTED_LEVEL_PROPORTION, WEEK, YEAR};
use crate::kernel::terms::{MIN_WIDTH_BASE, WIDTH_RATIO};
use crate::neighbors::{
    MAX_COORDINATE, MISSING_COORDINATE, TIE_BONUS, TIE_TOLERANCE, TILE_SIZE, WINDOW_SIZE,
};
use crate::simd::Real;
use crate::svm::MIN_PLATT_PROBABILITY;

/// The constants of prediction that a model file does not contain, by name.
#[pyfunction]
pub(super) fn get_prediction_constants(py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
    let constants = json!({
        "max_logit_range": MAX_LOGIT_RANGE,
        "min_vote_exponent": MIN_VOTE_EXPONENT,
        "min_platt_probability": MIN_PLATT_PROBABILITY,
        "min_kernel_exponent": f32::EXP_FLOOR,
        "min_width_base": MIN_WIDTH_BASE,
        "width_ratio": WIDTH_RATIO,
        "min_imputed_level_proportion": MIN_IMPUTED_LEVEL_PROPORTION,
        "tie_bonus": TIE_BONUS,
        "tie_tolerance": TIE_TOLERANCE,
        "max_coordinate": MAX_COORDINATE,
        "missing_coordinate": MISSING_COORDINATE,
        "neighbor_window_size": WINDOW_SIZE,
        "neighbor_tile_size": TILE_SIZE,
        "day": DAY,
        "week": WEEK,
        "year": YEAR,
        "unseen_code": UNSEEN,
        "missing_markers": MISSING_MARKERS.split('|').collect::<Vec<_>>(),
        "missing_fillers": MISSING_FILLERS,
    });
    Ok(pythonize::pythonize(py, &constants)?)
}

/// The JSON document of a model file. The `safetensors` package reads metadata only from a path.
#[pyfunction]
pub(super) fn read_model_document(bytes: &[u8]) -> PyResult<String> {
    Ok(crate::persist::read_document(bytes)?.to_string())
}
