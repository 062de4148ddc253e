//! Putting the pages of a mapped file in place before they are written, and before they are synced.

#![allow(unsafe_code)]

use std::io;
use std::ops::Range;

use memmap2::{Advice, UncheckedAdvice};

use super::mapping::Mapping;
use super::seam::Purpose;

/// Each call holds a lock that the program's own `mmap` calls need.
const STEP_BYTES: usize = 256 << 10;
/// Interrupts for so many cost no more than mapping them again.
const FEW_PAGES: usize = 8;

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
        unmap(mapping, range);
    }
    Ok(())
}

/// Maps the whole pages of `range` for reading only, so that its sync need not. Large folios are few enough as they are.
pub(super) fn write_protect(mapping: &Mapping, range: &Range<usize>) {
    let page_bytes = rustix::param::page_size();
    let (start, end) =
        (range.start.next_multiple_of(page_bytes), range.end / page_bytes * page_bytes);
    if end < start + FEW_PAGES * page_bytes || mapping.has_large_folios(Purpose::Append) {
        return;
    }
    for offset in (start..end).step_by(STEP_BYTES) {
        let bytes = STEP_BYTES.min(end - offset);
        unmap(mapping, offset..offset + bytes);
        // If this is refused, whoever reads a page takes the fault.
        let _ = mapping.raw().advise_range(Advice::PopulateRead, offset, bytes);
    }
}

/// A sync write-protects each page that is mapped for writing, with an interrupt to every core that runs one of the
/// program's threads. Unmapping them all takes one.
fn unmap(mapping: &Mapping, range: Range<usize>) {
    // SAFETY: the mapping is of a shared file, which keeps its contents.
    let _ = unsafe {
        mapping.raw().unchecked_advise_range(UncheckedAdvice::DontNeed, range.start, range.len())
    };
}
