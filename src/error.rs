//! The crate's one error type, and the guards that produce it.

/// The cause of a failed call. Reaching `max_iter` is not an error, but a status on the model.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The rows, labels, targets, weights or votes are invalid.
    #[error("{0}")]
    Data(String),
    /// A parameter is out of range, or conflicts with another.
    #[error("{0}")]
    Parameter(String),
    /// A kernel value or a score overflowed.
    #[error("the kernel overflows on this data; scale the columns, or lower gamma, degree or C")]
    Overflow,
    /// A linear programme ended without an optimum.
    #[error("the linear programme failed: {0}")]
    Lp(String),
    /// A model file is truncated, corrupt, inconsistent or too new.
    #[error("bad model file: {0}")]
    ModelFile(String),
    /// The caller cancelled the work.
    #[error("cancelled")]
    Cancelled,
    /// Reading or writing a file failed.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// The result of any call that can fail.
pub type Result<T> = std::result::Result<T, Error>;

/// Returns the given kind of error, with a formatted message, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::Error::$kind(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;

pub(crate) fn check_positive(name: &str, value: f64) -> Result<f64> {
    ensure!(
        value.is_finite() && value > 0.0,
        Parameter,
        "{name} is {value}; choose a finite value above 0"
    );
    Ok(value)
}
