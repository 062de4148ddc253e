//! Whatever a record is about, as the cleaner sees it.

use std::ops::Range;
use std::sync::Arc;

use crate::call::{Stall, Step};
use crate::clock::Millis;
use crate::error::{ErrorKind, Result};
use crate::log::{Log, Record};
use crate::sync::shim::Guard;

/// A queue, a stream or the claims.
pub(crate) trait Subject {
    fn footprint(&self) -> Footprint;

    /// Applies what time has brought, which may free records, and gives back unused memory.
    fn tidy(&self) -> Step<()> {
        Ok(())
    }

    /// Runs when a pass of the cleaner meets the subject's first record.
    fn begin_pass(&self, _dead: &mut KnownDead) -> Step<()> {
        Ok(())
    }

    /// Whether deleting `record` would lose something.
    fn needs(&self, record: &Record<'_>, dead: &mut KnownDead, guard: &Guard) -> bool;

    /// Writes needed records again at the tail, all or none. There is more than one only under
    /// [`CopyPolicy::FreelyTogether`]. False if that has to be left for later.
    fn relocate(&self, records: &[Record<'_>], guard: &Guard) -> Step<bool>;
}

/// All of an engine's subjects.
pub(crate) trait Subjects {
    /// `None` if a record of this kind is never needed once every record before it has gone.
    fn copy_policy(kind: u8) -> Option<CopyPolicy>;
    /// `None` if it has been dropped.
    fn numbered(&self, number: u32) -> Option<Arc<dyn Subject>>;
    fn all(&self) -> Vec<Arc<dyn Subject>>;

    /// The space that all live records take.
    fn footprint(&self) -> Footprint {
        let each = self.all().into_iter().map(|subject| subject.footprint());
        each.fold(Footprint::default(), |sum, one| Footprint {
            bytes: sum.bytes + one.bytes,
            messages: sum.messages + one.messages,
            plain_messages: sum.plain_messages + one.plain_messages,
        })
    }
}

/// When the cleaner writes a needed record again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CopyPolicy {
    /// Records that come in bulk wait until the log holds enough garbage.
    WhenItPays,
    /// Small ones would hold every segment back, and are copied at once.
    Freely,
    /// The same, with neighbours of the same subject in one call.
    FreelyTogether,
}

/// The space that live records take.
#[derive(Clone, Copy, Default)]
pub(crate) struct Footprint {
    /// At least what a fresh copy would take.
    pub(crate) bytes: u64,
    pub(crate) messages: u64,
    /// Those of them for which `bytes` counts no state record.
    pub(crate) plain_messages: u64,
}

/// What a subject has found to be gone during one pass, so that a walk over it takes no lock.
#[derive(Default)]
pub(crate) struct KnownDead {
    /// Of messages or events.
    pub(crate) seqs: Range<u64>,
    pub(crate) windows_until: Millis,
    /// An earlier reading of the last purge. Relocating a window looks again.
    pub(crate) purged_below: Option<u64>,
}

/// Runs a step of reclaiming, which cannot wait for reclaiming to make it room. False if it has to be
/// left for later.
pub(super) fn attempt(log: &Log, mut step: impl FnMut() -> Step<bool>) -> Result<bool> {
    loop {
        let failure = match step() {
            Ok(is_done) => return Ok(is_done),
            Err(Stall::Room(demand)) => {
                let grown = log.allocator().grow(demand.bytes);
                match grown.or_else(|_| log.allocator().grow_from_reserve(demand)) {
                    Ok(()) => continue,
                    Err(error) => error,
                }
            }
            Err(Stall::Yield) => continue,
            Err(stall) => stall.into_error(),
        };
        return match failure.kind() {
            ErrorKind::NoQueue | ErrorKind::NoStream => Ok(true),
            ErrorKind::Full => Ok(false),
            _ => Err(failure),
        };
    }
}
