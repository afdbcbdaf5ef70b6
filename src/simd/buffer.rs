//! Storage aligned to cache lines, so that no vector load straddles two.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Rows are padded to a multiple of this length: the `f32` lanes of the widest instruction set.
pub(crate) const STRIP: usize = 16;

pub(crate) fn pad_length(len: usize) -> usize {
    len.next_multiple_of(STRIP)
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

#[derive(Clone, Debug, Default)]
pub(crate) struct Buffer<T> {
    lines: Vec<CacheLine>,
    len: usize,
    entry: PhantomData<T>,
}

impl<T: Pod> Buffer<T> {
    pub fn zeros(len: usize) -> Self {
        let lines =
            vec![CacheLine::zeroed(); (len * size_of::<T>()).div_ceil(size_of::<CacheLine>())];
        Self { lines, len, entry: PhantomData }
    }

    /// Returns `len` entries with unspecified values, and grows the buffer if needed.
    pub fn scratch(&mut self, len: usize) -> &mut [T] {
        if len > self.len {
            *self = Self::zeros(len);
        }
        &mut self[..len]
    }
}

impl<T: Pod> Serialize for Buffer<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(bytemuck::cast_slice(self))
    }
}

impl<'de, T: Pod> Deserialize<'de> for Buffer<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = <&[u8]>::deserialize(deserializer)?;
        let mut buffer = Self::zeros(bytes.len().div_ceil(size_of::<T>()));
        bytemuck::cast_slice_mut(&mut buffer)[..bytes.len()].copy_from_slice(bytes);
        Ok(buffer)
    }
}

impl<T: Pod> Deref for Buffer<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &bytemuck::cast_slice(&self.lines)[..self.len]
    }
}

impl<T: Pod> DerefMut for Buffer<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut bytemuck::cast_slice_mut(&mut self.lines)[..self.len]
    }
}
