//! A slow walk over every queue and stream, which gives the dashboard its lists, rates and charts.
//!
//! Requests read what the last walk found, so their cost does not reach the engine however many pages are open. The walk
//! rests between pages of names, and so keeps to a tenth of one core while someone looks, and to a hundredth otherwise.

mod history;
mod rows;
mod trouble;

use std::cell::{Cell, Ref, RefCell};
use std::collections::BTreeMap;
use std::time::{Duration, Instant, SystemTime};

use leaseq::internal::{pending, streams_after};
use leaseq::{Result, Stream};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use self::history::{History, Row, Watched};
pub(super) use self::rows::{Counts, QueueRow, StreamRow};
pub(super) use self::trouble::Trouble;
use crate::operator::json::unix_ms;
use crate::served::{Served, ServedQueue};

const PAGE_NAMES: usize = 128;
/// The time between two walks, and how many times its own length each page rests.
const WATCHED: (Duration, u32) = (Duration::from_secs(2), 9);
const UNWATCHED: (Duration, u32) = (Duration::from_secs(10), 99);
/// How long after a request someone counts as looking.
const ATTENTION: Duration = Duration::from_secs(30);
/// How long a request waits for a walk that it has asked for.
const PATIENCE: Duration = Duration::from_millis(150);

#[derive(Default)]
pub(super) struct Survey {
    found: RefCell<Found>,
    asked_at: Cell<Option<Instant>>,
    /// Set by a change, until a walk begins.
    is_outdated: Cell<bool>,
    wanted: Notify,
    walked: Notify,
}

#[derive(Default)]
pub(super) struct Found {
    pub(super) queues: BTreeMap<Box<str>, Watched<QueueRow>>,
    pub(super) streams: BTreeMap<Box<str>, Watched<StreamRow>>,
    /// Of all queues together.
    pub(super) total: History,
    /// When the last whole walk began, in milliseconds since 1970.
    pub(super) at: u64,
    /// Whether there has been one.
    pub(super) is_complete: bool,
    /// Whether the last walk has failed, since the store is away.
    pub(super) is_outdated: bool,
}

/// One walk.
struct Walk {
    number: u64,
    at: u64,
    /// How many more names may be given a history.
    room: usize,
}

impl Survey {
    /// The borrow must end before the next `await`.
    pub(super) async fn look(&self) -> Ref<'_, Found> {
        let was_watched = self.is_watched();
        self.asked_at.set(Some(Instant::now()));
        if !was_watched || self.is_outdated.get() {
            self.wanted.notify_one();
            timeout(PATIENCE, self.walked.notified()).await.ok();
        }
        self.found.borrow()
    }

    pub(super) fn note_change(&self) {
        self.is_outdated.set(true);
    }

    /// Ends when the engine has stopped. A store may come back.
    pub(super) async fn run(&self, served: &Served) {
        for number in 1.. {
            self.is_outdated.set(false);
            let began = Instant::now();
            let has_failed = self.walk(served, number).await.is_err();
            if has_failed && served.engine().is_some() {
                return;
            }
            self.found.borrow_mut().is_outdated = has_failed;
            self.walked.notify_waiters();
            // A store counts a queue's messages for its stats, so the rest grows with the walk.
            let is_costly = served.engine().is_none() && !has_failed;
            let rest = if is_costly { began.elapsed() * self.pace().1 } else { Duration::ZERO };
            timeout(self.pace().0.max(rest), self.wanted.notified()).await.ok();
        }
    }

    async fn walk(&self, served: &Served, number: u64) -> Result<()> {
        let room = {
            let Found { queues, streams, .. } = &*self.found.borrow();
            history::room(queues.values()).min(history::room(streams.values()))
        };
        let mut walk = Walk { number, at: unix_ms(SystemTime::now()), room };
        let (mut totals, mut last) = (Counts::default(), String::new());
        loop {
            let ((page, is_last), began) =
                (served.queues_after(&last, PAGE_NAMES).await?, Instant::now());
            for queue in &page {
                match self.visit(queue, &mut walk).await {
                    Ok(row) => totals.add(&row.counts),
                    Err(error) if error.is_retryable() && served.engine().is_none() => {
                        return Err(error);
                    }
                    // It may have been dropped meanwhile.
                    Err(_) => {}
                }
            }
            let Some(newest) = page.last().filter(|_| !is_last) else { break };
            newest.name().clone_into(&mut last);
            self.rest(page.len(), began).await;
        }
        let mut last = None::<Stream>;
        while let Some(engine) = served.engine()
            && let page @ [_, ..] =
                &streams_after(engine, last.as_ref().map_or("", Stream::name), PAGE_NAMES)?[..]
        {
            let began = Instant::now();
            for stream in page {
                let Ok(stats) = stream.stats() else { continue };
                walk.note(&mut self.found.borrow_mut().streams, stream.name(), |old| {
                    StreamRow::next(&stats, old)
                });
            }
            last = page.last().cloned();
            self.rest(page.len(), began).await;
        }
        let mut found = self.found.borrow_mut();
        found.queues.retain(|_, it| it.walk == number);
        found.streams.retain(|_, it| it.walk == number);
        found.total.add(totals.sample(walk.at));
        (found.at, found.is_complete) = (walk.at, true);
        Ok(())
    }

    async fn visit(&self, queue: &ServedQueue, walk: &mut Walk) -> Result<QueueRow> {
        let mut stats = queue.brief_stats().await?;
        if stats.tenants > 0 && stats.largest_tenants.is_empty() && trouble::has_waited(&stats) {
            stats = queue.stats().await?;
        }
        // An empty queue has no trouble, so its settings are not read.
        let spec = if pending(&stats) + stats.dead > 0 || stats.is_paused {
            Some(queue.spec().await?)
        } else {
            None
        };
        let next = |old: Option<&_>| {
            QueueRow::next(&stats, queue, spec.as_ref().map(|spec| spec.settings()), old)
        };
        Ok(walk.note(&mut self.found.borrow_mut().queues, queue.name(), next))
    }

    /// The rest between two walks covers a last page that is not full.
    async fn rest(&self, names: usize, began: Instant) {
        if names == PAGE_NAMES {
            // A page that was held up has not used that time.
            sleep(began.elapsed().min(Duration::from_millis(2)) * self.pace().1).await;
        }
    }

    fn pace(&self) -> (Duration, u32) {
        if self.is_watched() || !self.found.borrow().is_complete { WATCHED } else { UNWATCHED }
    }

    fn is_watched(&self) -> bool {
        self.asked_at.get().is_some_and(|at| at.elapsed() < ATTENTION)
    }
}

impl Walk {
    fn note<R: Row>(
        &mut self,
        all: &mut BTreeMap<Box<str>, Watched<R>>,
        name: &str,
        next: impl FnOnce(Option<&R>) -> R,
    ) -> R {
        if let Some(watched) = all.get_mut(name) {
            (watched.row, watched.walk) = (next(Some(&watched.row)), self.number);
            watched.add_sample(self.at, &mut self.room);
            return watched.row;
        }
        let mut watched = Watched::new(next(None), self.number);
        watched.add_sample(self.at, &mut self.room);
        all.entry(name.into()).or_insert(watched).row
    }
}
