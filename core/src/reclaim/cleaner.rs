//! A pass of reclaiming: survey, refresh, plan, copy and cut, in the order that K3 and K4 ask for.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::census::Census;
use super::evacuate::evacuate;
use super::inventory::Inventory;
use super::keys::{Family, Page, place};
use super::plan::{Ended, Layout, Urgency};
use super::subject::{Outcome, Subject, Subjects, attempt, finish};
use super::survey::Survey;
use crate::call::Step;
use crate::error::{ErrorKind, Result};
use crate::log::{KeepList, Log, Position, is_cold};
use crate::sync::shim::pin;

/// How many pages of keys a subject is asked about under one hold of its lock.
const SLICE_PAGES: usize = 32;
/// A routine cut that rewrites the keep list has to win this many times its size, unless much waits.
const LIST_SHARE: u64 = 8;

pub(super) struct Cleaner {
    survey: Survey,
    inventory: Inventory,
    census: Census,
    /// The subjects whose shares may hold dead keys.
    stale: BTreeSet<u32>,
    /// The subjects that have been refreshed since they last restated.
    unstated: BTreeSet<u32>,
    /// The segments before this have been trimmed.
    trimmed_below: u64,
    /// The size of the inventory's part of the last keep list written.
    list_bytes: u64,
}

/// What a pass has come to.
#[derive(Clone, Copy, Default)]
pub(crate) struct Passed {
    /// When the cut began, if there was one. It has synced all that was published by then.
    pub(crate) cut_at: Option<Instant>,
    /// Whether another pass would find more to do at once.
    pub(crate) has_more: bool,
}

impl Cleaner {
    /// `inventory` is that of the log's keep list, unless damage has taken it.
    pub(super) fn new(log: &Log, inventory: Option<Inventory>) -> Self {
        let (head, unlisted) =
            (log.head(), if inventory.is_some() { Vec::new() } else { log.kept() });
        let mut inventory = inventory.unwrap_or_default();
        inventory.mark_listed(head);
        Self {
            survey: Survey { cursor: Position::start_of(head), unlisted },
            stale: inventory.shares().map(|(subject, _)| subject).collect(),
            inventory,
            census: Census::default(),
            unstated: BTreeSet::new(),
            trimmed_below: head,
            list_bytes: 0,
        }
    }

    /// Counts the messages of the subjects in `numbers`. No other has changed before `position`.
    pub(super) fn count(
        &mut self,
        log: &Log,
        subjects: &impl Subjects,
        numbers: impl IntoIterator<Item = u32>,
        position: Position,
    ) {
        for number in numbers {
            match subjects.numbered(number) {
                Some(subject) => self.census.count(number, subject.messages()),
                None => self.census.forget(number),
            }
        }
        log.space.count(self.census.messages(), position);
    }

    /// Whether nothing is held but declarations and the like, as of the last pass.
    pub(super) fn is_drained(&self, log: &Log) -> bool {
        self.census.messages() == 0
            && self.inventory.total_live_bytes() < log.config.segment_bytes.into()
    }

    /// Begins a round of [`tidy`](Self::tidy).
    pub(super) fn begin_tidying<S: Subjects>(&mut self, log: &Log, subjects: &S) -> Result<()> {
        self.look(log, subjects)?;
        self.census.begin_round(log.time.now().millis());
        Ok(())
    }

    /// Does up to `slices` of the round, and says whether more are left.
    pub(super) fn tidy(
        &mut self,
        log: &Log,
        subjects: &impl Subjects,
        slices: u32,
    ) -> Result<bool> {
        for _ in 0..slices {
            let Some(number) = self.census.next() else { break };
            self.stale.insert(number);
            let tidy = |subject: std::sync::Arc<dyn Subject>| attempt(log, || subject.tidy());
            match subjects.numbered(number).map_or(Ok(Outcome::Dropped), tidy)? {
                Outcome::Done(next) => {
                    // A purge leaves its messages to be counted out here.
                    self.count(log, subjects, [number], self.survey.cursor);
                    self.census.schedule(number, next);
                }
                Outcome::Yielded => {}
                Outcome::Dropped => self.census.forget(number),
                Outcome::NoRoom => self.census.schedule(number, Some(Default::default())),
            }
        }
        Ok(self.census.next().is_some())
    }

    /// Deletes what is dead, and empties what is worth that. While it `is_resting` it only keeps up with
    /// the log, unless much has gathered. Blocks.
    pub(super) fn pass<S: Subjects>(
        &mut self,
        log: &Log,
        subjects: &S,
        urgency: Urgency,
        is_resting: bool,
    ) -> Result<Passed> {
        self.catch_up(log, subjects)?;
        let open = self.survey.cursor.segment();
        // A cut syncs every segment from `open` on, so first look at those that have ended meanwhile.
        if urgency >= Urgency::Refused && log.seal_if_spent(open, self.inventory.live_bytes(open))
            || open < log.segments.active_number()
        {
            self.catch_up(log, subjects)?;
        }
        let layout = self.layout(log);
        let is_resting = is_resting && !log.budget().is_much_to_reclaim(layout.excess_bytes());
        let passed = match is_resting {
            true => Some(Passed::default()),
            false => self.reclaim(log, subjects, &layout, urgency)?,
        };
        // If a writer is stalled or the disk is full, slowing the others would not help.
        let lag_bytes =
            passed.map_or(0, |_| self.layout(log).excess_bytes() + self.unseen_bytes(log));
        log.allocator().set_lag(lag_bytes);
        let open = self.survey.cursor.segment();
        (std::mem::replace(&mut self.trimmed_below, open)..open).try_for_each(|it| log.trim(it))?;
        Ok(passed.unwrap_or_default())
    }

    fn look<S: Subjects>(&mut self, log: &Log, subjects: &S) -> Result<()> {
        let mut met = self.survey.advance::<S>(log, &mut self.inventory)?;
        self.count(log, subjects, met.iter().copied(), self.survey.cursor);
        self.stale.append(&mut met);
        Ok(())
    }

    /// Leaves the inventory with no key whose removal lies before the survey's cursor (K3).
    fn catch_up<S: Subjects>(&mut self, log: &Log, subjects: &S) -> Result<()> {
        self.look(log, subjects)?;
        while let Some(&number) = self.stale.first() {
            let refresh = |subject: std::sync::Arc<dyn Subject>| {
                finish(log, || subject.log_removals())?;
                let retain = |segment, family, pages: &mut [Page]| match family {
                    Family::Placed => retain_placed(log, &*subject, segment, pages),
                    _ => {
                        pages.chunks_mut(SLICE_PAGES).try_for_each(|it| subject.retain(family, it))
                    }
                };
                finish(log, || self.inventory.retain(number, |_| true, retain))
            };
            match subjects.numbered(number).map_or(Ok(Outcome::Dropped), refresh)? {
                Outcome::Dropped => {
                    self.inventory.remove_subject(number);
                    self.unstated.remove(&number);
                }
                _ => _ = self.unstated.insert(number),
            }
            self.stale.remove(&number);
        }
        Ok(())
    }

    /// `None` if there is something to do that has to be left for later.
    fn reclaim<S: Subjects>(
        &mut self,
        log: &Log,
        subjects: &S,
        layout: &Layout,
        urgency: Urgency,
    ) -> Result<Option<Passed>> {
        let plan = layout.plan(urgency, log.budget().cold_room_bytes());
        let rewrites_list =
            !plan.victims.is_empty() || self.needs_new_list(log, layout.next_head());
        let is_dear = rewrites_list
            && plan.gain_bytes < LIST_SHARE * self.list_bytes
            && !log.budget().is_much_to_reclaim(layout.excess_bytes());
        if plan.gain_bytes == 0 || is_dear && urgency < Urgency::Refused {
            return Ok(Some(Passed::default()));
        }
        let evacuate_and_cut = || {
            if !plan.victims.is_empty() {
                evacuate(log, subjects, &mut self.inventory, &plan.victims)?;
            }
            self.cut(log, subjects)
        };
        match { evacuate_and_cut }() {
            Err(error) if error.kind() == ErrorKind::Full => Ok(None),
            cut_at => Ok(cut_at?.map(|at| Passed { cut_at: Some(at), has_more: plan.has_more })),
        }
    }

    /// Deletes the dead segments, and returns when their sync began. `None` if there are none, if there is
    /// no room to restate, or if a writer is stalled in mid-append.
    fn cut(&mut self, log: &Log, subjects: &impl Subjects) -> Result<Option<Instant>> {
        let layout = self.layout(log);
        if layout.ended.iter().all(|one| one.live_bytes > 0) {
            return Ok(None);
        }
        while let Some(&number) = self.unstated.first() {
            if let Some(subject) = subjects.numbered(number)
                && let Outcome::NoRoom = finish(log, || subject.restate())?
            {
                return Ok(None);
            }
            self.unstated.remove(&number);
        }
        let (head, began) = (layout.next_head(), Instant::now());
        if !log.await_writers(Some(began + Duration::from_millis(200)))? {
            return Ok(None);
        }
        let list = self.needs_new_list(log, head).then(|| {
            let live = self.inventory.encode(head);
            self.list_bytes = live.len() as u64;
            KeepList { head, segments: self.inventory.kept(head), live: Some(live) }
        });
        log.cut(head, list)?;
        self.inventory.mark_listed(head);
        Ok(Some(began))
    }

    fn needs_new_list(&self, log: &Log, head: u64) -> bool {
        self.inventory.is_list_stale() || self.inventory.kept(head) != log.kept()
    }

    fn layout(&self, log: &Log) -> Layout {
        let segment_bytes = log.budget().segment_bytes();
        let (open, guard) = (self.survey.cursor.segment(), pin());
        let all = log.segments.all(&guard).iter();
        let ended = all.filter(|it| it.number < open || is_cold(it.number)).map(|segment| Ended {
            number: segment.number,
            // As it will be once it is trimmed.
            size: segment.end().unwrap_or(segment.size()).into(),
            live_bytes: self.inventory.live_bytes(segment.number),
        });
        Layout { ended: ended.collect(), head: log.head(), open, segment_bytes }
    }

    /// The size of the segments that have ended since the survey.
    fn unseen_bytes(&self, log: &Log) -> u64 {
        let active = Position::start_of(log.segments.active_number());
        log.segments.bytes_from(self.survey.cursor).saturating_sub(log.segments.bytes_from(active))
    }
}

fn retain_placed(log: &Log, subject: &dyn Subject, segment: u64, pages: &mut [Page]) -> Step<()> {
    for page in pages {
        let guard = pin();
        for key in page.keys() {
            // One that cannot be read stays, so that the next open reports it.
            if let Some(record) = log.read_unverified(place(segment, key), &guard)
                && (record.is_own() || record.is_intact() && !subject.needs(&record)?)
            {
                page.bits &= !Page::of(key).bits;
            }
        }
    }
    Ok(())
}
