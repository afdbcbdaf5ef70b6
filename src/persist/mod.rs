//! Model files. Loading executes no code, and validates every invariant that prediction relies on.
//!
//! `docs/deployment.md` describes the format.

mod all_in_one;
mod classic;
mod components;
mod container;
mod disk;
mod drift;
mod features;
mod input;
mod migration;
mod network;
mod predictor;
mod profile;
mod reports;
mod routing;
mod sparse;

use std::path::Path;

use serde_json::Value;

use self::container::{Reader, Writer};
#[cfg(feature = "python")]
pub(crate) use self::disk::FileError;
pub(crate) use self::disk::{read_file, write_file};
use crate::data::table::Schema;
use crate::error::{Error, Result, ensure};
use crate::model::Pvm;
use crate::svm::{ComparisonSvm, MulticlassSvm, NuSvc, NuSvr, OneClassSvm, Svc, SvmGrid, Svr};

/// Serialisation of a model, or of one of its parts.
trait Stored: Sized {
    fn write(&self, file: &mut Writer);
    fn read(file: &Reader) -> Result<Self>;
}

/// A model of any kind, with the annotations of its file.
///
/// ```
/// use probsvm::{Dataset, Model, ModelFile, Svc};
///
/// let x = ndarray::array![[0.0], [1.0]];
/// let svc = Svc::builder().fit(&Dataset::new(&x, &[0, 1]))?;
/// let annotations = serde_json::json!({"labels": ["no", "yes"], "feature_names": ["dose"]});
/// let bytes = ModelFile { model: Model::Svc(svc), annotations }.to_bytes()?;
///
/// let class = Svc::from_bytes(&bytes)?.predict(&x)?[1];
/// assert_eq!(ModelFile::from_bytes(&bytes)?.labels()[class], "yes");
/// # Ok::<(), probsvm::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ModelFile {
    /// The model, which returns class indices.
    pub model: Model,
    /// Null, or an object. Python writes and reads its `labels`, `feature_names` and `params`,
    /// each of which may be missing.
    pub annotations: Value,
}

impl ModelFile {
    /// Each class's label as text, by class index. The default label is the index.
    pub fn labels(&self) -> Vec<String> {
        let label = |class: usize| match &self.annotations["labels"][class] {
            Value::Null => class.to_string(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        (0..self.model.n_classes()).map(label).collect()
    }
}

/// Defines `save` and `load` for a type that has `to_bytes` and `from_bytes`.
macro_rules! impl_save_and_load {
    () => {
        /// Writes the file atomically: concurrent readers and crashes see the old file or the new
        /// one.
        pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
            write_file(path.as_ref(), &self.to_bytes()?)
        }

        /// Reads a file that Rust or Python saved.
        pub fn load(path: impl AsRef<Path>) -> Result<Self> {
            Self::from_bytes(&read_file(path.as_ref())?)
        }
    };
}

macro_rules! define_models {
    ($($type:ident $kind:literal),*) => {
        /// A fitted model of any kind.
        #[derive(Clone, Debug)]
        #[non_exhaustive]
        #[allow(clippy::large_enum_variant, reason = "callers match on it once, to take the model")]
        pub enum Model {
            $(#[doc = concat!("See [`", stringify!($type), "`].")] $type($type),)*
        }

        impl Model {
            /// The schema of the training table; `None` if the model was fitted on a numeric
            /// matrix.
            pub fn schema(&self) -> Option<&Schema> {
                match self {
                    $(Self::$type(model) => model.schema(),)*
                }
            }

            /// The number of columns in the fit.
            pub fn n_features(&self) -> usize {
                match self {
                    $(Self::$type(model) => model.n_features(),)*
                }
            }

            /// The number of classes; 0 for regression and outlier detection.
            pub fn n_classes(&self) -> usize {
                match self {
                    $(Self::$type(model) => model.n_classes(),)*
                }
            }
        }

        impl ModelFile {
            impl_save_and_load!();

            /// The contents of the file.
            pub fn to_bytes(&self) -> Result<Vec<u8>> {
                match &self.model {
                    $(Model::$type(model) => model.to_annotated_bytes(&self.annotations),)*
                }
            }

            /// Reads the contents of a file.
            pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
                let file = Reader::new(bytes)?;
                let model = match file.read_value::<String>("kind")?.as_str() {
                    $($kind => Model::$type($type::read(&file)?),)*
                    kind => {
                        let cause = format!("its kind {kind:?} is unknown; upgrade probsvm");
                        return Err(Error::ModelFile(cause));
                    }
                };
                Ok(Self { model, annotations: file.read_value("annotations")? })
            }
        }

        $(impl $type {
            impl_save_and_load!();

            /// The contents of the model's file.
            pub fn to_bytes(&self) -> Result<Vec<u8>> {
                self.to_annotated_bytes(&Value::Null)
            }

            /// Reads the contents of a file. [`ModelFile`] also gives its labels and column names.
            pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
                read_kind(bytes, $kind)
            }

            pub(crate) fn to_annotated_bytes(&self, annotations: &Value) -> Result<Vec<u8>> {
                write_kind(self, $kind, annotations)
            }
        })*
    };
}
define_models!(
    Pvm "pvm",
    MulticlassSvm "multiclass_svm",
    SvmGrid "svm_grid",
    Svc "svc",
    NuSvc "nu_svc",
    Svr "svr",
    NuSvr "nu_svr",
    OneClassSvm "one_class_svm",
    ComparisonSvm "comparison_svm"
);

/// The JSON document of a model file.
#[cfg(feature = "python")]
pub(crate) fn read_document(bytes: &[u8]) -> Result<Value> {
    Ok(Reader::new(bytes)?.document)
}

#[cfg(feature = "python")]
impl SvmGrid {
    /// Python holds a single SVM as a grid of one.
    pub(crate) fn to_single_svm_bytes(&self, annotations: &Value) -> Result<Vec<u8>> {
        write_kind(self, "multiclass_svm", annotations)
    }
}

fn write_kind(model: &impl Stored, kind: &str, annotations: &Value) -> Result<Vec<u8>> {
    let mut file = Writer::default();
    file.write_value("kind", kind);
    file.write_value("annotations", annotations);
    model.write(&mut file);
    file.finish()
}

fn read_kind<M: Stored>(bytes: &[u8], kind: &str) -> Result<M> {
    let file = Reader::new(bytes)?;
    let actual: String = file.read_value("kind")?;
    ensure!(
        actual == kind,
        ModelFile,
        "it holds the kind {actual:?}, not {kind:?}; load it with that type, or with ModelFile"
    );
    M::read(&file)
}
