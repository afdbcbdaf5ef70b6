//! The names that error messages use for arguments that differ between Rust and Python.

/// Only the extension module is built with the `python` feature, so it identifies the caller's
/// language.
const fn select_term(rust: &'static str, python: &'static str) -> &'static str {
    if cfg!(feature = "python") { python } else { rust }
}

pub const WEIGHTS: &str = select_term("weights", "sample_weight");
pub const X_VAL: &str = select_term("validation data", "X_val");
pub const Y_VAL: &str = select_term("the validation's y", "y_val");
pub const TABLE: &str = select_term("a coded table", "a data frame");
pub const THREADS: &str = select_term("the number of threads", "the number of threads (n_jobs)");
pub const COMPONENTS: &str = select_term("components", "n_components");
pub const EXACT_KERNEL: &str = select_term("Components::Exact", "n_components=None");
pub const RBF_KERNEL: &str = select_term("Kernel::Rbf", "kernel=\"rbf\"");
pub const EXACT_BIAS: &str = select_term("Bias::Exact", "bias=\"exact\"");
pub const KERNEL_BIAS: &str = select_term("Bias::Kernel", "bias=\"kernel\"");
pub const WITH_PROBABILITY: &str = select_term("probability(true)", "probability=True");
pub const UNCAPPED: &str = select_term("Compress::Auto or Compress::Never", "\"auto\" or None");
