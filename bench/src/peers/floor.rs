//! The least that the machine must do for a cycle.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::mpsc;
use std::thread;

use anyhow::Result;
use memmap2::MmapMut;
use twox_hash::XxHash3_64;

use crate::harness::Round;
use crate::load::payloads::{Payloads, SMALL};

const SEGMENT_BYTES: usize = 32 << 20;
const CHECKSUM_BYTES: usize = size_of::<u64>();

/// Copies and checksums each payload into fresh mapped segments, which are never synced.
pub(crate) fn mapped(round: Round<'_>, payloads: &Payloads) -> Result<f64> {
    copy(round, payloads, segment(round.dir)?, |_| segment(round.dir))
}

/// As [`mapped`], with a second thread to make and remove the segments, as the engine has.
pub(crate) fn mapped_with_help(round: Round<'_>, payloads: &Payloads) -> Result<f64> {
    let (give_fresh, fresh) = mpsc::channel();
    let (give_spent, spent) = mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(
            move || {
                while give_fresh.send(segment(round.dir)).is_ok() && spent.recv().is_ok() {}
            },
        );
        copy(round, payloads, segment(round.dir)?, move |full| {
            give_spent.send(full)?;
            fresh.recv()?
        })
    })
}

fn copy(
    round: Round<'_>,
    payloads: &Payloads,
    mut active: MmapMut,
    mut exchange: impl FnMut(MmapMut) -> Result<MmapMut>,
) -> Result<f64> {
    let (record_bytes, mut offset) = (CHECKSUM_BYTES + payloads.get(0).len(), 0);
    round.short().rate(|number| {
        if offset + record_bytes > SEGMENT_BYTES {
            let full = std::mem::replace(&mut active, MmapMut::map_anon(1)?);
            (active, offset) = (exchange(full)?, 0);
        }
        let payload = payloads.get(number);
        let (checksum, body) = active[offset..][..record_bytes].split_at_mut(CHECKSUM_BYTES);
        body.copy_from_slice(payload);
        checksum.copy_from_slice(&XxHash3_64::oneshot(payload).to_le_bytes());
        offset += record_bytes;
        Ok(1)
    })
}

/// A file that goes when its mapping does, allocated and faulted in at once where Linux allows.
#[expect(unsafe_code, reason = "mapping a file")]
fn segment(dir: &Path) -> Result<MmapMut> {
    let file = tempfile::tempfile_in(dir)?;
    file.set_len(SEGMENT_BYTES as u64)?;
    // SAFETY: the file has no name, so nothing else can change or shorten it.
    let mapping = unsafe { MmapMut::map_mut(&file) }?;
    #[cfg(target_os = "linux")]
    {
        rustix::fs::fallocate(&file, rustix::fs::FallocateFlags::empty(), 0, SEGMENT_BYTES as u64)?;
        // Advice is a hint, which an older kernel may refuse.
        let _ = mapping.advise(memmap2::Advice::HugePage);
        let _ = mapping.advise(memmap2::Advice::PopulateWrite);
    }
    Ok(mapping)
}

/// Two small writes, each synced.
pub(crate) fn two_syncs(round: Round<'_>) -> Result<f64> {
    const SLOT_BYTES: u64 = 256;
    let file = SyncedFile::create(round.dir)?;
    round.short().rate(|number| {
        let (offset, payload) = (number * SLOT_BYTES, SMALL.get(number));
        file.write(offset, payload)?;
        file.write(offset + payload.len() as u64, &number.to_le_bytes()).map(|()| 1)
    })
}

/// A file whose blocks were written before, so that a sync changes no metadata.
pub(crate) struct SyncedFile(File);

impl SyncedFile {
    const PAGE_BYTES: u64 = 4096;
    const BYTES: u64 = 4 << 20;

    pub(crate) fn create(dir: &Path) -> Result<Self> {
        let file = File::create(dir.join("log"))?;
        // A page at a time, or the kernel would cache the file in large folios.
        for page in 0..=Self::BYTES / Self::PAGE_BYTES {
            file.write_all_at(&[0; Self::PAGE_BYTES as usize], page * Self::PAGE_BYTES)?;
        }
        file.sync_all()?;
        Ok(Self(file))
    }

    /// Writes up to a page and syncs it. The offset wraps around.
    pub(crate) fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.0.write_all_at(bytes, offset % Self::BYTES)?;
        Ok(self.0.sync_data()?)
    }
}
