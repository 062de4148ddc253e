//! A pass of reclaiming: survey, refresh, plan, copy and cut, in the order that K3 and K4 ask for.

use std::time::{Duration, Instant};

use super::census::Census;
use super::evacuate::evacuate;
use super::inventory::Inventory;
use super::plan::{Ended, Layout, Urgency};
use super::refresh::Refresh;
use super::subject::{Outcome, Subject, Subjects, attempt, finish};
use super::survey::{Reach, Survey};
use crate::error::{ErrorKind, Result};
use crate::log::{KeepList, Log, Position, is_cold};
use crate::sync::shim::pin;

/// A routine cut that rewrites the keep list has to win this many times its size, unless much waits.
const LIST_SHARE: u64 = 8;

pub(super) struct Cleaner {
    survey: Survey,
    inventory: Inventory,
    census: Census,
    /// The census has counted every change before this.
    counted_to: Position,
    /// Whether a round of tidying begins when the survey is over.
    is_round_next: bool,
    refresh: Refresh,
    /// The segments before this have been trimmed.
    trimmed_below: u64,
    /// Those before this are read ahead. The survey may stay far behind it, in a backlog.
    read_ahead_below: u64,
    /// The size of the inventory's part of the last keep list written.
    list_bytes: u64,
}

/// How hard a pass tries.
#[derive(Clone, Copy)]
pub(crate) struct Pass {
    pub(crate) urgency: Urgency,
    pub(crate) reach: Reach,
    /// Whether it only keeps up with the log, unless much has gathered.
    pub(crate) is_resting: bool,
}

impl Pass {
    /// One that leaves nothing for later.
    pub(crate) fn whole(urgency: Urgency) -> Self {
        Self { urgency, reach: Reach::Tail, is_resting: false }
    }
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
        let mut refresh = Refresh::default();
        refresh.stale.extend(inventory.shares().map(|(subject, _)| subject));
        Self {
            survey: Survey::new(Position::start_of(head), unlisted),
            inventory,
            census: Census::default(),
            counted_to: Position::start_of(head),
            is_round_next: false,
            refresh,
            trimmed_below: head,
            read_ahead_below: head,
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
        self.counted_to = self.counted_to.max(position);
        log.space.count(self.census.messages(), self.counted_to);
    }

    /// Whether nothing is held but declarations and the like, as of the last pass.
    pub(super) fn is_drained(&self, log: &Log) -> bool {
        self.census.messages() == 0
            && self.inventory.total_live_bytes() < log.config.segment_bytes.into()
    }

    /// Begins a round of [`tidy`](Self::tidy). See [`Survey::begin_round`].
    pub(super) fn begin_tidying(&mut self, log: &Log, least_reach: Reach) {
        self.survey.begin_round(log, least_reach);
        self.is_round_next = true;
    }

    pub(super) fn begin_looking(&mut self, log: &Log, reach: Reach) {
        self.survey.begin(log, reach);
    }

    /// Does a slice of what must precede a pass, and says whether more may be left. After the last, the
    /// inventory has no key whose removal lies before the survey's cursor (K3).
    pub(super) fn look(&mut self, log: &Log, subjects: &impl Subjects) -> Result<bool> {
        if !self.survey.is_under_way() {
            return self.refresh.step(log, subjects, &mut self.inventory);
        }
        if let Some(mut met) = self.survey.step(log, subjects, &mut self.inventory)? {
            // The reserve must know of a backlog, even while the survey hopes that it will drain unread.
            let (marked, end) = self.survey.marked(log);
            self.count(log, subjects, met.iter().copied().chain(marked), end);
            self.refresh.stale.append(&mut met);
            if std::mem::take(&mut self.is_round_next) {
                self.census.begin_round(log.time.now().millis());
            }
        }
        Ok(true)
    }

    /// Does a slice of the round, and says whether more are left.
    pub(super) fn tidy(&mut self, log: &Log, subjects: &impl Subjects) -> Result<bool> {
        if self.is_round_next {
            return self.look(log, subjects);
        }
        if let Some(number) = self.census.next() {
            self.refresh.stale.insert(number);
            let tidy = |subject: std::sync::Arc<dyn Subject>| attempt(log, || subject.tidy());
            match subjects.numbered(number).map_or(Ok(Outcome::Dropped), tidy)? {
                Outcome::Done(next) => {
                    // A purge leaves its messages to be counted out here.
                    self.count(log, subjects, [number], self.counted_to);
                    self.census.schedule(number, next);
                }
                Outcome::Yielded => {}
                Outcome::Dropped => self.census.forget(number),
                Outcome::NoRoom => self.census.schedule(number, Some(Default::default())),
            }
        }
        Ok(self.census.next().is_some())
    }

    /// Deletes what is dead, and empties what is worth that. Blocks, and calls `rest` in long work.
    pub(super) fn pass<S: Subjects>(
        &mut self,
        log: &Log,
        subjects: &S,
        Pass { urgency, reach, is_resting }: Pass,
        rest: &mut dyn FnMut(),
    ) -> Result<Passed> {
        self.catch_up(log, subjects, reach)?;
        let open = self.survey.cursor.segment();
        // A cut syncs every segment from `open` on, so first look at those that have ended meanwhile.
        if urgency >= Urgency::Refused && log.seal_if_spent(open, self.inventory.live_bytes(open))
            || open < log.segments.active_number()
        {
            self.catch_up(log, subjects, reach)?;
        }
        let layout = self.layout(log);
        let is_resting = is_resting && !log.budget().is_much_to_reclaim(layout.excess_bytes());
        let passed = match is_resting {
            true => Some(Passed::default()),
            false => self.reclaim(log, subjects, &layout, urgency, rest)?,
        };
        // If a writer is stalled or the disk is full, slowing the others would not help.
        let lag_bytes =
            passed.map_or(0, |_| self.layout(log).excess_bytes() + self.survey.unseen_bytes(log));
        log.allocator().set_lag(lag_bytes);
        let active = log.segments.active_number();
        (std::mem::replace(&mut self.read_ahead_below, active)..active)
            .for_each(|it| log.expect_reads(it));
        let open = self.survey.cursor.segment();
        (std::mem::replace(&mut self.trimmed_below, open)..open).try_for_each(|it| log.trim(it))?;
        Ok(passed.unwrap_or_default())
    }

    fn catch_up(&mut self, log: &Log, subjects: &impl Subjects, reach: Reach) -> Result<()> {
        self.begin_looking(log, reach);
        while self.look(log, subjects)? {}
        Ok(())
    }

    /// `None` if there is something to do that has to be left for later.
    fn reclaim<S: Subjects>(
        &mut self,
        log: &Log,
        subjects: &S,
        layout: &Layout,
        urgency: Urgency,
        rest: &mut dyn FnMut(),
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
                evacuate(log, subjects, &mut self.inventory, &plan.victims, rest)?;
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
        while let Some(&number) = self.refresh.unstated.first() {
            if let Some(subject) = subjects.numbered(number)
                && let Outcome::NoRoom = finish(log, || subject.restate())?
            {
                return Ok(None);
            }
            self.refresh.unstated.remove(&number);
        }
        let (head, began) = (layout.next_head(), log.time.instant());
        if !log.await_writers(Some(Instant::now() + Duration::from_millis(200)))? {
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
}
