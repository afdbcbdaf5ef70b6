//! Input data: views of rows, labels and weights, their validation, and raw tables.

mod dataset;
pub(crate) mod derived;
mod features;
mod input;
mod owned;
mod sample;
pub(crate) mod table;

pub use dataset::Dataset;
pub(crate) use dataset::TimeLimit;
pub(crate) use dataset::{MAX_CLASSES, MAX_ROWS, check_weights};
pub use features::{Csr, Features};
pub(crate) use input::InputFormat;
pub(crate) use owned::OwnedRows;
pub use sample::ClassWeight;
pub(crate) use sample::Sample;

/// An independent random stream for each `purpose`, so that one's draws never shift another's.
pub(crate) fn create_rng(seed: u64, purpose: &str) -> rand_xoshiro::Xoshiro256PlusPlus {
    let stream_seed =
        purpose.bytes().fold(seed, |state, byte| state.wrapping_mul(131).wrapping_add(byte.into()));
    rand::SeedableRng::seed_from_u64(stream_seed)
}

/// Standard normal values, by the Box-Muller transform.
#[cfg(test)]
pub(crate) fn sample_normal_matrix(
    row_count: usize,
    column_count: usize,
    seed: u64,
) -> ndarray::Array2<f64> {
    use rand::RngExt;
    let mut rng = create_rng(seed, "test");
    ndarray::Array2::from_shape_simple_fn((row_count, column_count), || {
        let (u, v): (f64, f64) = (rng.random(), rng.random());
        (-2.0 * (1.0 - u).ln()).sqrt() * (std::f64::consts::TAU * v).cos()
    })
}
