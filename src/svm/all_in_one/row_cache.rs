//! A cache of kernel rows that persists across the stages of a fit.

use std::sync::Arc;

use super::Training;
use crate::error::Result;
use crate::features::FeatureMap;
use crate::kernel::{Arena, KernelFunction};
use crate::svm::Hyperparameters;

/// Valid for one dataset only: the cache key does not cover the values of `x`.
#[derive(Default)]
pub(crate) struct KernelRowCache {
    arena: Arena,
    key: Option<(Arc<FeatureMap>, CacheKey)>,
}

/// The inputs that determine the cached values, besides the feature map.
#[derive(PartialEq)]
struct CacheKey {
    kernel: KernelFunction,
    rows: Vec<usize>,
    point_count: usize,
    value_bytes: usize,
}

impl KernelRowCache {
    /// Returns an arena of `bytes`, which retains its rows if the cache key is unchanged.
    pub(super) fn acquire_arena<T>(
        &mut self,
        bytes: usize,
        training: &Training,
        hyperparameters: Hyperparameters,
        point_count: usize,
    ) -> Result<&mut Arena> {
        let rows = training.sample.rows.clone();
        let key = CacheKey {
            kernel: hyperparameters.kernel,
            rows,
            point_count,
            value_bytes: size_of::<T>(),
        };
        let previous = self.key.take().filter(|_| hyperparameters.rank.is_none());
        // An arena's size is rounded down to a multiple of 8 bytes.
        if bytes / size_of::<u64>() != self.arena.bytes() / size_of::<u64>() {
            // Releasing the old arena first lets the new one reuse its memory map.
            self.arena = Arena::default();
            self.arena = Arena::new(bytes)?;
        } else if !previous
            .is_some_and(|previous| Arc::ptr_eq(&previous.0, &training.map) && previous.1 == key)
        {
            self.arena.clear();
        }
        // The rows of a low-rank kernel also depend on C, so they are never reused.
        self.key = hyperparameters.rank.is_none().then(|| (training.map.clone(), key));
        Ok(&mut self.arena)
    }
}
