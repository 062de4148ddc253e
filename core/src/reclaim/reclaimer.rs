//! Keeping room on the disk, for upkeep and for callers who have found none. All of it blocks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::cleaner::{Cleaner, Pass, Passed};
use super::inventory::Inventory;
use super::plan::Urgency;
use super::subject::Subjects;
use super::survey::Reach;
use crate::error::{ErrorKind, Result};
use crate::log::{Demand, Log, SpaceClass};
use crate::sync::locks::Mutex;
use crate::sync::notify::Notify;
use crate::sync::shim::pin;

/// Enough passes to copy a whole directory. A caller whose room others keep taking gives up then.
const MOST_PASSES: usize = 256;

/// A cut has synced all that was published when it began.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Cut {
    pub(crate) began_at: Instant,
    pub(crate) time: Duration,
    /// The segment that was active when it ended.
    pub(crate) active: u64,
}

pub(crate) struct Reclaimer<S> {
    log: Arc<Log>,
    subjects: Arc<S>,
    /// Segments that have records are deleted only under this lock.
    cleaner: Mutex<Cleaner>,
    last_cut: Mutex<Option<Cut>>,
    /// Notified when a segment has ended.
    pub(crate) wanted: Notify,
}

impl<S: Subjects> Reclaimer<S> {
    /// `inventory` is that of the log's keep list, unless damage has taken it.
    pub(crate) fn new(log: Arc<Log>, subjects: Arc<S>, inventory: Option<Inventory>) -> Self {
        let cleaner = Cleaner::new(&log, inventory).into();
        Self { log, subjects, cleaner, last_cut: None.into(), wanted: Notify::new() }
    }

    /// Takes note of all the subjects that replay has restored.
    pub(crate) fn count(&self, numbers: impl IntoIterator<Item = u32>) {
        let tail = self.log.segments.tail(&pin());
        self.cleaner.lock().count(&self.log, &*self.subjects, numbers, tail);
    }

    /// Makes an allocation for `demand` worth another try.
    pub(crate) fn make_room(&self, demand: Demand) -> Result<()> {
        let (log, is_draining) = (&*self.log, demand.class >= SpaceClass::Settle);
        if demand.class == SpaceClass::Grow {
            log.space.await_pace();
            if log.budget().is_at_most_lag() {
                self.pass(Pass::whole(Urgency::Routine), &mut || {})?;
            }
        }
        let is_full =
            |result: &Result<()>| result.as_ref().is_err_and(|e| e.kind() == ErrorKind::Full);
        let (mut result, mut is_tidied) = (log.allocator().grow(demand), false);
        for passes in 0..MOST_PASSES {
            if !is_full(&result) {
                return result;
            }
            let urgency = match is_draining && passes > 0 {
                false => Urgency::Refused,
                true if log.allocator().is_reserve_low() => Urgency::Desperate,
                true => break,
            };
            let has_cut = self.pass(Pass::whole(urgency), &mut || {})?.cut_at.is_some();
            log.await_deleted();
            result = log.allocator().grow(demand);
            if !has_cut && is_full(&result) && (!is_draining || urgency == Urgency::Desperate) {
                if std::mem::replace(&mut is_tidied, true) {
                    break;
                }
                self.begin_tidying(Reach::Tail)?;
                while self.tidy()? {}
            }
        }
        match is_draining {
            _ if !is_full(&result) => result,
            true => log.allocator().grow_from_reserve(demand),
            false => {
                let is_drained = self.cleaner.lock().is_drained(log);
                log.budget().check_could_fit(demand, is_drained).and(result)
            }
        }
    }

    /// Deletes the segments that are dead or worth emptying, and says whether more are left. It tries harder
    /// if room is short. It calls `rest` in long work.
    pub(crate) fn reclaim(&self, pass: Pass, rest: &mut dyn FnMut()) -> Result<bool> {
        let is_short = self.log.space.is_short(&self.log.segments);
        let pass = if is_short { Pass::whole(pass.urgency.max(Urgency::Short)) } else { pass };
        Ok(self.pass(pass, rest)?.has_more)
    }

    /// Begins what a pass would otherwise do at its start and in one go.
    pub(crate) fn begin_looking(&self) {
        self.cleaner.lock().begin_looking(&self.log, Reach::Ended);
    }

    /// Does a slice of that, and says whether more may be left.
    pub(crate) fn look(&self) -> Result<bool> {
        self.with_cleaner(Cleaner::look)
    }

    /// Begins a round of applying what time has brought to subjects that nobody calls.
    pub(crate) fn begin_tidying(&self, least_reach: Reach) -> Result<()> {
        self.with_cleaner(|cleaner, log, _| {
            cleaner.begin_tidying(log, least_reach);
            Ok(())
        })
    }

    /// Does a slice of that round, and says whether more is left.
    pub(crate) fn tidy(&self) -> Result<bool> {
        self.with_cleaner(Cleaner::tidy)
    }

    /// Whether a call would have to wait for another thread's.
    pub(crate) fn is_busy(&self) -> bool {
        self.cleaner.is_locked()
    }

    pub(crate) fn last_cut(&self) -> Option<Cut> {
        *self.last_cut.lock()
    }

    /// Runs `work` while nobody else reclaims, or deletes a segment that has records.
    pub(crate) fn exclusively<T>(&self, work: impl FnOnce(&Log) -> T) -> T {
        let _cleaner = self.cleaner.lock();
        work(&self.log)
    }

    fn pass(&self, pass: Pass, rest: &mut dyn FnMut()) -> Result<Passed> {
        self.with_cleaner(|cleaner, log, subjects| {
            let passed = cleaner.pass(log, subjects, pass, rest)?;
            if let Some(began_at) = passed.cut_at {
                let (time, active) = (log.time.instant() - began_at, log.segments.active_number());
                *self.last_cut.lock() = Some(Cut { began_at, time, active });
            }
            Ok(passed)
        })
    }

    fn with_cleaner<T>(&self, work: impl FnOnce(&mut Cleaner, &Log, &S) -> Result<T>) -> Result<T> {
        let mut cleaner = self.cleaner.lock();
        self.log.check()?;
        let outcome = work(&mut cleaner, &self.log, &self.subjects);
        crate::sync::locks::MutexGuard::unlock_fair(cleaner);
        outcome
    }
}
