//! LIBSVM's five formulations, on one training path and one fitted model.
//!
//! A classifier joins binary SVMs one-vs-one or one-vs-rest. Regression and the one-class SVM are
//! the special case of one class and one machine. Internally, a machine's decision value is
//! positive for its first class. scikit-learn has the same convention, but negates it for two
//! classes, and so does every public method.

mod coupling;
mod datasets;
mod linear;
mod model;
mod params;
mod platt;
mod public;
mod scheme;
mod targets;
mod training;

pub use datasets::{RegressionDataset, UnlabelledDataset};
pub(crate) use model::ClassicSvm;
pub(crate) use params::{ClassicParams, Formulation};
#[cfg(feature = "python")]
pub(crate) use platt::MIN_PROBABILITY as MIN_PLATT_PROBABILITY;
pub(crate) use platt::Sigmoid;
pub use public::{NuSvc, NuSvr, OneClassSvm, Svc, Svr};
pub use scheme::Multiclass;
pub(crate) use scheme::Scheme;
