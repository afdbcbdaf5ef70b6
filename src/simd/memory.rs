//! Huge page and prefetch hints. Neither changes any value.

use super::Real;

/// A vector of zeros that is, if large, backed by huge pages.
///
/// Page faults on 4 KiB pages take longer than computing the kernel values that fill them.
pub(crate) fn allocate_zeros<T: Real>(len: usize) -> Vec<T> {
    #[cfg_attr(not(target_os = "linux"), expect(unused_mut))]
    let mut values = vec![T::zero(); len];
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE: usize = 2 << 20;
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut values);
        let skipped = bytes.as_ptr().align_offset(HUGE_PAGE).min(bytes.len());
        let pages = &mut bytes[skipped..];
        if pages.len() >= HUGE_PAGE {
            // SAFETY: the range is whole pages inside `values`, and this advice leaves their content
            // and permissions as they are. A refusal only costs time.
            unsafe {
                libc::madvise(
                    pages.as_mut_ptr().cast(),
                    pages.len() / HUGE_PAGE * HUGE_PAGE,
                    libc::MADV_HUGEPAGE,
                )
            };
        }
    }
    values
}

/// Prefetches the first cache lines of `values`, for rows that are visited in random order.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub(crate) fn prefetch<T>(values: &[T]) {
    #[cfg(target_arch = "x86_64")]
    for line in values.chunks(64 / size_of::<T>()).take(32) {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        // SAFETY: every x86-64 processor has SSE, and a prefetch cannot fault.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(line.as_ptr().cast()) };
    }
}
