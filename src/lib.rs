//! Kernel SVMs whose class probabilities can be trusted.
//!
//! A [`Pvm`] trains a few class-weighted SVMs and turns their answers into probabilities. It learns
//! its kernel, tunes itself and calibrates on held-out rows, so most jobs need no parameter.
//! Classes are the indices `0..k`.
//!
//! ```
//! use ndarray::{Array2, array};
//! use probsvm::{Dataset, Pvm};
//!
//! // Three classes along a line.
//! let x = Array2::from_shape_fn((90, 1), |(row, _)| row as f64);
//! let y: Vec<usize> = (0..90).map(|row| row / 30).collect();
//!
//! let model = Pvm::builder().fit(&Dataset::new(&x, &y))?;
//! let p = model.predict_proba(&array![[45.0]])?;
//! assert!(p[[0, 1]] > 0.9);
//! # Ok::<(), probsvm::Error>(())
//! ```
//!
//! # Serving a model that Python saved
//!
//! A model that was fitted on a table reads raw records by name, with their gaps and text.
//!
//! ```no_run
//! use probsvm::{Model, ModelFile, Table};
//!
//! let file = ModelFile::load("churn.safetensors")?;
//! let Model::Pvm(model) = &file.model else { panic!("the file holds another kind of model") };
//!
//! let record = Table::from_json(&serde_json::json!({"age": 63, "plan": "plus"}))?;
//! let p = model.predict_proba(&model.code(&record)?)?;
//! for (label, p) in file.labels().iter().zip(p.row(0)) {
//!     println!("{label}: {p:.3}");
//! }
//! # Ok::<(), probsvm::Error>(())
//! ```
//!
//! # Where to look
//!
//! | To | See |
//! |---|---|
//! | Pass weights, groups or validation rows | [`Dataset`] |
//! | Fit on raw columns, or on sparse rows | [`Table`], [`Schema`], [`Csr`] |
//! | Fix what a fit would choose | [`PvmBuilder`] |
//! | Apply other base rates, or costs | [`Pvm::with_priors`], [`Pvm::cheapest`] |
//! | Get error bars and reasons | [`Pvm::predict_interval`], [`Pvm::explain`] |
//! | Monitor new rows for drift | [`Pvm::check_drift`] |
//! | Limit threads and memory, follow progress, or cancel | [`Runtime`] |
//! | Train a plain SVM, or learn a rank from pairs | [`Svc`], [`NuSvc`], [`MulticlassSvm`], [`ComparisonSvm`] |
//! | Fit a regression, or detect outliers | [`Svr`], [`NuSvr`], [`OneClassSvm`] |
//!
//! Bad input is an [`Error`]. A fitted model never changes, so threads can share it.
//!
//! # Features
//!
//! By default the crate needs only Rust. `highs` adds [`LpSolver::Highs`] and the exact test of
//! linear separability, and takes a C++ compiler, cmake and libclang. `python` builds the extension
//! module, and is not for Rust programs.

/// The Rust blocks of the manual run as doc tests.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/api.md")]
#[doc = include_str!("../docs/decisions.md")]
#[doc = include_str!("../docs/deployment.md")]
#[doc = include_str!("../docs/tables.md")]
struct Manual;

mod calibration;
mod components;
mod compression;
mod data;
mod derivation;
mod error;
mod estimators;
mod features;
mod fit;
#[cfg(feature = "highs")]
mod highs;
mod insight;
mod kernel;
mod linalg;
mod lp;
mod memory;
mod metric;
mod model;
mod neighbors;
mod parallel;
#[cfg(any(feature = "python", test))]
mod partitioned;
mod persist;
mod predict;
#[cfg(feature = "python")]
mod python;
mod remote;
mod simd;
mod solver;
mod svm;
mod terms;
mod validation;

pub use compression::Compress;
pub use data::table::{
    Cell, CodedTable, Column, ColumnType, Field, Kind, Levels, Reason, Schema, Table,
};
pub use data::{ClassWeight, Csr, Dataset, Features};
pub use error::{Error, Result};
pub use estimators::{ComparisonSvmBuilder, MulticlassSvmBuilder, PvmBuilder};
pub use estimators::{NuSvcBuilder, NuSvrBuilder, OneClassSvmBuilder, SvcBuilder, SvrBuilder};
pub use features::{ColumnShape, Part};
pub use fit::{PowerSearch, Search};
pub use insight::drift::{Drift, DriftReport};
pub use insight::explain::Explanation;
pub use kernel::{GammaRule, Kernel, estimate_gamma, kernel_matrix};
pub use lp::{LpOptions, LpSolver};
pub use model::{
    ByColumn, Decoder, Grid, Pvm, RouteParams, Smoothing, WordContribution,
    probabilities_from_votes,
};
pub use parallel::{Progress, Runtime};
pub use persist::{Model, ModelFile};
pub use solver::{Report, Status};
pub use svm::{Bias, Components, Cost, Fit, Gamma, Loss, MulticlassSvm, Start, SvmGrid, Trial};
pub use svm::{ComparisonSvm, Comparisons, Multiclass, Svc};
pub use svm::{NuSvc, NuSvr, OneClassSvm, RegressionDataset, Svr, UnlabelledDataset};
pub use validation::{CrossValidation, Folds};
