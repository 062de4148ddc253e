//! Putting the pages of a mapped file in place before they are written.

#![allow(unsafe_code)]

use std::io;
use std::ops::Range;

use memmap2::{Advice, UncheckedAdvice};

use super::mapping::Mapping;
use super::seam::Purpose;

/// Each call holds a lock that the program's own `mmap` calls need.
const STEP_BYTES: usize = 256 << 10;

/// See [`Storage::fault_in`](super::Storage::fault_in). `range` starts at a page.
pub(super) fn fault_in(mapping: &Mapping, range: Range<usize>, purpose: Purpose) -> io::Result<()> {
    let is_synced_next = purpose == Purpose::AppendAndSync;
    let populated = range.clone().step_by(STEP_BYTES).try_for_each(|offset| {
        let bytes = STEP_BYTES.min(range.end - offset);
        mapping.raw().advise_range(Advice::PopulateWrite, offset, bytes)?;
        let view = mapping.second().filter(|_| !is_synced_next);
        view.map_or(Ok(()), |view| view.advise_range(Advice::PopulateRead, offset, bytes))
    });
    // This is the kernel's way to say that a store would have raised SIGBUS. Any other error is that of an
    // older kernel, which refuses the advice.
    if populated.is_err_and(|error| error.raw_os_error() == Some(libc::EFAULT)) {
        return Err(io::ErrorKind::StorageFull.into());
    }
    if is_synced_next {
        // The sync would write-protect each mapped page with an interrupt to the other cores. Unmapping them
        // takes one.
        // SAFETY: the mapping is of a shared file, which keeps its contents.
        let _ = unsafe {
            mapping.raw().unchecked_advise_range(
                UncheckedAdvice::DontNeed,
                range.start,
                range.len(),
            )
        };
    }
    Ok(())
}
