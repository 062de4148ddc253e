//! Group commit: the first waiter syncs for everyone.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use super::mark::{self, Mark};
use super::position::Position;
use super::stats::SyncTimes;
use super::{Durability, Log};
use crate::error::{Error, Result};
use crate::sync::shim::Ordering::SeqCst;
use crate::sync::shim::{AtomicBool, AtomicU64, MODEL, Mutex, MutexGuard, pin, yield_now};
use crate::sync::signal::Signal;

const LONGEST_GATHERING: Duration = Duration::from_micros(250);

/// Waiters yield rather than sleep if the last round was shorter than this.
const QUICK_ROUND: Duration = Duration::from_micros(400);

/// Names the first sync that covers everything published before the ticket was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(u64);

/// Work that must follow a sync, and must happen even if the caller has gone.
pub(crate) type Completion = Box<dyn FnOnce() + Send>;

pub(super) struct Commit {
    rounds: Mutex<Rounds>,
    /// The last round that has been synced and has run its completions.
    completed: AtomicU64,
    /// Set when no later round will ever complete.
    pub(super) aborted: OnceLock<Error>,
    finished: Signal,
    /// Held across a sync. The kernel reports a write error once, so two syncs must not overlap.
    pub(super) syncing: Mutex<()>,
    pub(super) times: SyncTimes,
    /// A position: every record before it has been published.
    pub(super) published: AtomicU64,
    /// A position: every record before it is on disk.
    synced: AtomicU64,
    is_time_wanted: AtomicBool,
}

#[derive(Default)]
struct Rounds {
    started: u64,
    has_leader: bool,
    /// The highest ticket given out.
    wanted: u64,
    /// The threads that are blocked on the next round.
    waiters: usize,
    /// How many are to be expected: those that the last round served, and those it kept waiting.
    crowd: usize,
    /// How long the last round took.
    took: Duration,
    /// For the next round, in the order of their tickets.
    completions: Vec<Completion>,
}

impl Commit {
    pub(super) fn new(synced: Position) -> Self {
        Self {
            rounds: Mutex::new(Rounds::default()),
            completed: AtomicU64::new(0),
            aborted: OnceLock::new(),
            finished: Signal::new(),
            syncing: Mutex::new(()),
            times: SyncTimes::default(),
            published: AtomicU64::new(synced.0),
            synced: AtomicU64::new(synced.0),
            is_time_wanted: AtomicBool::new(false),
        }
    }

    /// Fails every ticket that has not completed.
    pub(super) fn abort(&self, error: Error) -> Error {
        let error = self.aborted.get_or_init(|| error).clone();
        let never_run = std::mem::take(&mut self.rounds.lock().completions);
        drop(never_run);
        self.finished.notify_all();
        error
    }

    /// Completes every ticket, now and later: the log is sealed, and all of it is on disk.
    pub(super) fn finish(&self) {
        self.completed.store(u64::MAX, SeqCst);
    }

    fn outcome(&self, ticket: Ticket) -> Option<Result<()>> {
        if self.completed.load(SeqCst) >= ticket.0 {
            return Some(Ok(()));
        }
        self.aborted.get().cloned().map(Err)
    }

    pub(super) fn synced(&self) -> Position {
        Position(self.synced.load(SeqCst))
    }

    pub(super) fn raise_synced(&self, to: Position) {
        self.synced.fetch_max(to.0, SeqCst);
    }
}

impl Log {
    /// Asks for a sync. Someone must then [`wait`](Self::wait), or ring `sync_wanted`.
    pub(crate) fn ticket(&self, completion: Option<Completion>) -> Ticket {
        let mut rounds = self.commit.rounds.lock();
        rounds.completions.extend(completion);
        rounds.wanted = rounds.started + 1;
        Ticket(rounds.wanted)
    }

    /// The ticket that a change just published must wait for, if the mode makes changes wait.
    #[inline]
    pub(crate) fn commit(&self) -> Option<Ticket> {
        self.waits_for_disk().then(|| self.ticket(None))
    }

    #[inline]
    pub(crate) fn waits_for_disk(&self) -> bool {
        self.config.durability == Durability::Disk
    }

    /// Blocks until the ticket's sync is done, and does that sync if nobody else is syncing.
    /// The caller must hold no lock that a completion takes.
    pub(crate) fn wait(&self, ticket: Ticket) -> Result<()> {
        let (mut is_counted, mut has_spun) = (false, false);
        loop {
            if let Some(outcome) = self.commit.outcome(ticket) {
                return outcome;
            }
            let mut rounds = self.commit.rounds.lock();
            if rounds.started < ticket.0 && !std::mem::replace(&mut is_counted, true) {
                rounds.waiters += 1;
            }
            if rounds.has_leader && rounds.took < QUICK_ROUND && !has_spun && !MODEL {
                // Waking a crowd one by one takes longer than a quick disk's sync.
                has_spun = true;
                let until = Instant::now() + 2 * QUICK_ROUND;
                let round = Ticket(self.commit.completed.load(SeqCst) + 1);
                drop(rounds);
                while self.commit.outcome(round).is_none() && Instant::now() < until {
                    yield_now();
                }
            } else if rounds.has_leader {
                // Listening under the lock: the leader takes it before it notifies.
                let sleeper = self.commit.finished.listen();
                drop(rounds);
                if self.commit.outcome(ticket).is_none() {
                    sleeper.wait(None);
                }
            } else if rounds.started < ticket.0 {
                rounds.has_leader = true;
                self.lead(self.gather(rounds));
            }
        }
    }

    /// Waits for a sync that another thread does. Ring `sync_wanted` first.
    pub(crate) async fn wait_async(&self, ticket: Ticket) -> Result<()> {
        loop {
            let sleeper = self.commit.finished.listen();
            match self.commit.outcome(ticket) {
                Some(outcome) => return outcome,
                None => sleeper.wait_async(None).await,
            }
        }
    }

    /// Does the syncs that tickets have asked for.
    pub(crate) fn serve_tickets(&self) -> Result<()> {
        let wanted = self.commit.rounds.lock().wanted;
        self.wait(Ticket(wanted))
    }

    /// Whether the record at `position` is known to be on disk.
    pub(crate) fn is_synced(&self, position: Position) -> bool {
        position < self.commit.synced()
    }

    /// Has the next flush store the time, which has changed something that no record shows.
    pub(crate) fn keep_time(&self) {
        if !self.commit.is_time_wanted.load(SeqCst) {
            self.commit.is_time_wanted.store(true, SeqCst);
        }
    }

    /// Syncs whatever is unsynced, and then the mark. Does nothing on an idle log.
    pub(crate) fn flush(&self) -> Result<()> {
        if self.commit.synced() < self.tail(&pin()) {
            self.wait(self.ticket(None))?;
        }
        let mut marks = self.marks.lock();
        self.advance_mark(&mut marks)?;
        marks.sync().map_err(|error| self.mark_failed(error))
    }

    /// Lets the threads that the last round has just woken come back, for at most as long as that round
    /// took. Otherwise a crowd settles into two halves that take turns, at half the rate. A lone caller
    /// never waits here.
    fn gather<'a>(&'a self, mut rounds: MutexGuard<'a, Rounds>) -> MutexGuard<'a, Rounds> {
        let mut deadline = None;
        while rounds.waiters < rounds.crowd && !MODEL {
            let now = Instant::now();
            if now >= *deadline.get_or_insert(now + rounds.took.min(LONGEST_GATHERING)) {
                break;
            }
            drop(rounds);
            yield_now();
            rounds = self.commit.rounds.lock();
        }
        rounds
    }

    fn lead(&self, mut rounds: MutexGuard<'_, Rounds>) {
        rounds.started += 1;
        let (round, served) = (Ticket(rounds.started), std::mem::take(&mut rounds.waiters));
        let (completions, start) = (std::mem::take(&mut rounds.completions), Instant::now());
        drop(rounds);
        let synced = self.sync_from(0).and_then(|synced| {
            self.commit.raise_synced(synced);
            // Whoever holds the file is syncing it, and the next flush catches up.
            self.marks.try_lock().map_or(Ok(()), |mut marks| self.advance_mark(&mut marks))
        });
        if synced.is_ok() {
            completions.into_iter().for_each(|complete| complete());
            self.commit.completed.fetch_max(round.0, SeqCst);
        }
        let mut rounds = self.commit.rounds.lock();
        (rounds.crowd, rounds.took) = (served + rounds.waiters, start.elapsed());
        rounds.has_leader = false;
        drop(rounds);
        self.commit.finished.notify_all();
    }

    fn advance_mark(&self, marks: &mut mark::MarkFile) -> Result<()> {
        let synced = self.commit.synced();
        let is_news = synced > marks.mark.synced || self.commit.is_time_wanted.swap(false, SeqCst);
        if !is_news || self.check().is_err() {
            return Ok(());
        }
        let mark = Mark {
            synced: synced.max(marks.mark.synced),
            time: self.time.now().millis(),
            ..marks.mark
        };
        marks.write(mark).map_err(|error| self.mark_failed(error))
    }

    pub(super) fn mark_failed(&self, error: std::io::Error) -> Error {
        self.fail(&self.io_error("write", mark::FILE_NAME, error))
    }
}
