//! Kernel rows, computed once on first use and shared by all threads.
//!
//! Rows are cached until the arena is full and are never evicted: solvers iterate cyclically over
//! their support vectors, where LRU eviction would miss on every access. Rows persist in their
//! [`Arena`], so hyperparameter search, calibration and training compute a shared kernel once.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};

use memmap2::MmapMut;

use crate::error::Result;
use crate::parallel::{lock, threads};
use crate::simd::Real;

/// The maximum size of the mapping that is retained for the next fit. Zeroing new pages takes a
/// third of the time of a small fit.
const MAX_SPARE_BYTES: usize = 64 << 20;
/// Accessed only through `try_lock`, because a fork may have copied the mutex in its locked state.
static SPARE_MAPPING: Mutex<Option<MmapMut>> = Mutex::new(None);

/// Anonymous memory for kernel rows. Pages are not resident until they are written.
#[derive(Default)]
pub(crate) struct Arena {
    map: Option<MmapMut>,
    bytes: usize,
    /// The index of the row in each slot.
    slot_row_indices: Vec<Option<u32>>,
}

impl Arena {
    /// Maps `bytes` bytes, or fewer if the address space is limited (`ulimit -v`).
    pub fn new(bytes: usize) -> Result<Self> {
        let bytes = bytes / 8 * 8;
        if bytes == 0 {
            return Ok(Self::default());
        }
        let spare = SPARE_MAPPING.try_lock().ok().and_then(|mut spare| spare.take());
        if let Some(map) = spare.filter(|map| map.len() >= bytes) {
            return Ok(Self { map: Some(map), bytes, slot_row_indices: Vec::new() });
        }
        // The cache is optional, so it leaves an equal amount of address space for required
        // allocations.
        let reservation = MmapMut::map_anon(bytes.saturating_mul(2)).map(drop);
        let Ok(map) = reservation.and_then(|()| MmapMut::map_anon(bytes)) else {
            return Self::new(bytes / 2);
        };
        // Page faults on small pages cost more than computing the rows. The OS may ignore the
        // advice.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Ok(Self { map: Some(map), bytes, slot_row_indices: Vec::new() })
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Invalidates all cached rows. Required before use with another kernel or other points.
    pub fn clear(&mut self) -> &mut Self {
        self.slot_row_indices.clear();
        self
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        if let Some(map) = self.map.take_if(|map| map.len() <= MAX_SPARE_BYTES)
            && let Ok(mut spare) = SPARE_MAPPING.try_lock()
        {
            *spare = Some(map);
        }
    }
}

/// The storage of one row, and the arena's record of its row index.
type Slot<'a, T> = (&'a mut [T], &'a mut Option<u32>);

pub(super) struct RowCache<'a, T> {
    /// The free slots, in one region per thread: two threads that fault on the same huge page would
    /// both zero it.
    free: Mutex<Vec<std::vec::IntoIter<Slot<'a, T>>>>,
    claimed: Vec<AtomicBool>,
    rows: Vec<OnceLock<&'a [T]>>,
}

impl<'a, T: Real> RowCache<'a, T> {
    /// Creates a cache that contains the rows already stored in `arena`.
    pub fn new(arena: Option<&'a mut Arena>, row_count: usize, row_len: usize) -> Self {
        let (mut free, mut cached_rows) = (Vec::new(), Vec::new());
        if let Some(Arena { map: Some(map), bytes, slot_row_indices }) = arena {
            let slots = bytemuck::cast_slice_mut(&mut map[..*bytes]).chunks_exact_mut(row_len);
            slot_row_indices.resize(slots.len().min(row_count), None);
            cached_rows.resize_with(row_count, OnceLock::new);
            for (slot, slot_row_index) in slots.zip(slot_row_indices) {
                match *slot_row_index {
                    Some(row) => cached_rows[row as usize] = OnceLock::from(&*slot),
                    None => free.push((slot, slot_row_index)),
                }
            }
        }
        let region = |remaining_count: usize| {
            free.split_off(free.len() - free.len() / remaining_count).into_iter()
        };
        Self {
            free: Mutex::new((1..=threads()).rev().map(region).collect()),
            claimed: cached_rows.iter().map(|row| AtomicBool::new(row.get().is_some())).collect(),
            rows: cached_rows,
        }
    }

    /// The `rows` that are not cached; empty if no slot is free.
    pub fn filter_uncached(&self, rows: impl Iterator<Item = u32>) -> Vec<u32> {
        if lock(&self.free).iter().all(|region| region.len() == 0) {
            return Vec::new();
        }
        rows.filter(|&row| !self.contains(row)).collect()
    }

    /// Stores the `rows` that no other thread has claimed, while slots are free. Other threads
    /// block on `fill`, so it must not submit work to the thread pool.
    pub fn store_rows(&self, rows: &[u32], fill: impl FnOnce(&[u32], &mut [&mut [T]])) {
        let (mut claimed_rows, mut claimed_slots) = (Vec::new(), Vec::new());
        let mut free = lock(&self.free);
        let (thread_index, region_count) = (rayon::current_thread_index().unwrap_or(0), free.len());
        for &row in rows {
            let free_region = (thread_index..thread_index + region_count)
                .map(|index| index % region_count)
                .find(|&index| free[index].len() > 0);
            if let Some(region) = free_region
                && !self.claimed[row as usize].swap(true, Ordering::Relaxed)
            {
                claimed_rows.push(row);
                claimed_slots.extend(free[region].next());
            }
        }
        drop(free);
        let (mut slots, slot_row_indices): (Vec<_>, Vec<_>) = claimed_slots.into_iter().unzip();
        fill(&claimed_rows, &mut slots);
        for ((row, slot), slot_row_index) in
            claimed_rows.into_iter().zip(slots).zip(slot_row_indices)
        {
            *slot_row_index = Some(row);
            self.rows[row as usize].get_or_init(|| slot);
        }
    }

    #[inline]
    pub fn contains(&self, row: u32) -> bool {
        self.claimed.get(row as usize).is_some_and(|claimed| claimed.load(Ordering::Relaxed))
    }

    #[inline]
    pub fn get(&self, row: u32) -> Option<&'a [T]> {
        self.contains(row).then(|| *self.rows[row as usize].wait())
    }
}
