//! A follower's side: it reads each event from the log, goes live near the tip, and goes back when reset.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::seat::{Seat, Turn};
use crate::api::Upkeep;
use crate::delivery;
use crate::error::Result;
use crate::stream::page::{PAGE_EVENTS, Page};
use crate::stream::read::Start;
use crate::stream::record::StoredEvent;
use crate::stream::{StreamEvent, StreamPosition, StreamState, Update};
use crate::sync::shim::{Backoff, Guard, pin};
use crate::sync::wait;

/// More deltas than this are freed by upkeep when their follower leaves.
const FREED_DELTAS: usize = 1024;
const LONGEST_NAP: Duration = Duration::from_millis(250);

pub(crate) struct Cursor {
    pub(crate) stream: Arc<StreamState>,
    capacity: usize,
    /// `None` while the follower catches up.
    seat: Option<Arc<Seat>>,
    /// With a seat, the events up to this one come before anything else that the seat has.
    due: u64,
    /// Whether an [`Update::Tip`] follows the event `due`.
    is_tip_due: bool,
    /// Where the next events were when they were last looked up.
    page: Page,
    /// The running total of the payloads before the event that is read next.
    bytes: u64,
    /// What comes before all else. An event here is a copy, so that it keeps no segment mapped.
    held: Option<Update>,
    /// Whether the caller has seen `held`.
    is_peeked: bool,
    /// The last event consumed.
    pub(crate) position: StreamPosition,
}

/// What one try for the next update comes to.
enum Next {
    Update(Update),
    /// A slice of work is done, and there may be more.
    Again,
    Nothing,
}

impl Cursor {
    pub(crate) fn new(
        stream: Arc<StreamState>,
        after: StreamPosition,
        capacity: usize,
    ) -> Result<Self> {
        delivery::check_capacity(capacity)?;
        stream.begin_publishing()?;
        let mut page = Page::default();
        let Start { after: position, bytes, event } =
            stream.start(after, PAGE_EVENTS, &mut page)?;
        // Its segment could be deleted before it is asked for, and so retention overtake `OLDEST`.
        let first = event.filter(|_| after == StreamPosition::OLDEST);
        let bytes = bytes + first.as_ref().map_or(0, |first| first.payload.len() as u64);
        let held = first.map(Update::Event).map(copied);
        let mut this = Self {
            stream,
            capacity,
            seat: None,
            due: 0,
            is_tip_due: false,
            page,
            bytes,
            held,
            is_peeked: false,
            position,
        };
        // One that starts near the tip is live at once, and misses no delta sent after this call.
        this.go_live_if_near();
        Ok(this)
    }

    pub(crate) fn peek(&mut self) -> Result<Option<&Update>> {
        self.stream.check()?;
        while self.held.is_none() {
            match self.try_next()? {
                Next::Update(update) => self.held = Some(copied(update)),
                Next::Again => {}
                Next::Nothing => break,
            }
        }
        self.is_peeked = self.held.is_some();
        Ok(self.held.as_ref())
    }

    /// Takes what was peeked, and never an update that the caller has not seen.
    pub(crate) fn consume_peeked(&mut self) {
        if let Some(update) = self.held.take_if(|_| self.is_peeked) {
            self.deliver(update);
        }
    }

    pub(crate) fn next(&mut self, timeout: Duration) -> Result<Option<Update>> {
        let mut deadline = None;
        loop {
            match self.try_next()? {
                Next::Update(update) => return Ok(Some(self.deliver(update))),
                Next::Again => {}
                Next::Nothing if timeout.is_zero() => return Ok(None),
                Next::Nothing => {
                    if !self.sleep(*deadline.get_or_insert_with(|| wait::deadline(timeout))) {
                        return Ok(None);
                    }
                }
            }
        }
    }

    pub(crate) async fn next_async(&mut self, timeout: Duration) -> Result<Option<Update>> {
        let mut deadline = None;
        loop {
            match self.try_next()? {
                Next::Update(update) => return Ok(Some(self.deliver(update))),
                Next::Again => futures_lite::future::yield_now().await,
                Next::Nothing => {
                    let deadline = *deadline.get_or_insert_with(|| wait::deadline(timeout));
                    if !self.sleep_async(deadline).await {
                        return Ok(None);
                    }
                }
            }
        }
    }

    pub(crate) fn wait(&self) -> Result<()> {
        self.sleep(None);
        self.stream.check()
    }

    pub(crate) async fn wait_async(&self) -> Result<()> {
        self.sleep_async(None).await;
        self.stream.check()
    }

    #[inline]
    fn try_next(&mut self) -> Result<Next> {
        self.stream.check()?;
        if let Some(update) = self.held.take() {
            return Ok(Next::Update(update));
        }
        self.go_live_if_near();
        let delivered = self.position.seq();
        let Some(seat) = self.seat.as_ref().filter(|_| delivered >= self.due) else {
            return self.next_event();
        };
        if std::mem::take(&mut self.is_tip_due) {
            return Ok(Next::Update(Update::Tip(delivered)));
        }
        match seat.take(&self.stream.tip, &self.stream.audience.losses) {
            Turn::Event => {
                self.due += 1;
                self.next_event()
            }
            Turn::Delta(payload) => Ok(Next::Update(Update::Delta(payload))),
            Turn::Reset { tip } => {
                self.leave_seat();
                Ok(Next::Update(Update::Reset { delivered, tip }))
            }
            Turn::Again => Ok(Next::Again),
            Turn::Nothing => Ok(Next::Nothing),
        }
    }

    /// Waiting until it is at the very tip, a follower might never catch a busy stream.
    #[inline]
    fn go_live_if_near(&mut self) {
        let StreamState { tip, audience, .. } = &*self.stream;
        if self.seat.is_none()
            && tip.get() - self.position.seq() <= self.capacity.min(PAGE_EVENTS) as u64
        {
            let (seat, due) = audience.admit(self.capacity, tip);
            (self.seat, self.due, self.is_tip_due) = (Some(seat), due, true);
        }
    }

    fn leave_seat(&mut self) {
        let Some(seat) = self.seat.take() else { return };
        let deltas = seat.leave(&self.stream.tip, &self.stream.audience.losses);
        if deltas.len() > FREED_DELTAS {
            self.stream.log.trash.put(deltas);
        }
    }

    /// Reads the event after `position`, which is visible. A follower that cannot is no longer live.
    #[inline]
    fn next_event(&mut self) -> Result<Next> {
        let event = match self.hinted_event(&pin()) {
            Some(event) => Some(event),
            None => self.look_up()?,
        };
        let Some(event) = event else { return Ok(Next::Again) };
        self.bytes += event.payload.len() as u64;
        Ok(Next::Update(Update::Event(event)))
    }

    fn look_up(&mut self) -> Result<Option<StreamEvent>> {
        let start = self.stream.start(self.position, PAGE_EVENTS, &mut self.page);
        let Start { bytes, event, .. } = start.inspect_err(|_| {
            self.page.clear();
            self.leave_seat();
        })?;
        self.bytes = bytes;
        Ok(event)
    }

    /// The next event, if it can be had without the stream's lock.
    #[inline]
    fn hinted_event(&mut self, guard: &Guard) -> Option<StreamEvent> {
        let (stream, seq) = (&*self.stream, self.position.seq() + 1);
        let paged = self.page.take(seq, &stream.log, guard).map(|it| (it.record, it.event));
        // A page of history is delivered even if retention has passed it since. Without that start, a
        // follower from the floor of a busy stream would be overtaken by the next append.
        if self.seat.is_none() || self.is_tip_due {
            return paged.and_then(|(record, event)| stream.share_if_intact(&record, &event));
        }
        let recent = stream.recent.get().filter(|it| !it.may_be_trimmed(seq, self.bytes))?;
        let (record, event) = paged.or_else(|| {
            let record = stream.log.read_unverified(recent.hint(seq, stream.tip.get())?, guard)?;
            Some((record, StoredEvent::read(&record).filter(|event| event.id.seq == seq)?))
        })?;
        let is_held = !recent.is_expired(event.time, || stream.log.time.now().millis());
        is_held.then(|| stream.share_if_intact(&record, &event))?
    }

    #[inline]
    fn deliver(&mut self, update: Update) -> Update {
        self.is_peeked = false;
        if let Update::Event(event) = &update {
            self.position = event.position;
        }
        update
    }
}

/// Waiting. It reads no event, which would keep its segment mapped until the caller came for it.
impl Cursor {
    /// Whether a try would give an update or an error.
    fn has_news(&self) -> bool {
        self.held.is_some()
            || self.is_tip_due
            || self.seat.as_ref().is_none_or(|seat| seat.has_news(&self.stream.tip))
            || self.stream.check().is_err()
    }

    /// False if `deadline` has passed with no news. An event often comes within microseconds, and waking
    /// a sleeper costs the producer, so it spins a little first.
    fn sleep(&self, deadline: Option<Instant>) -> bool {
        let backoff = Backoff::new();
        while !backoff.is_completed() {
            if self.has_news() {
                return true;
            }
            backoff.snooze();
        }
        let check = || self.has_news().then_some(());
        while wait::until(&self.stream.tip.news, self.nap(deadline), check).is_none() {
            if wait::has_passed(deadline) {
                return false;
            }
        }
        true
    }

    async fn sleep_async(&self, deadline: Option<Instant>) -> bool {
        let check = || self.has_news().then_some(());
        while !self.has_news()
            && wait::until_async(&self.stream.tip.news, self.nap(deadline), check).await.is_none()
        {
            if wait::has_passed(deadline) {
                return false;
            }
        }
        true
    }

    /// When to look again. An engine with no threads has none to wake its followers if the log fails.
    fn nap(&self, deadline: Option<Instant>) -> Option<Instant> {
        let nap =
            (self.stream.log.config.upkeep == Upkeep::Manual).then(|| Instant::now() + LONGEST_NAP);
        deadline.into_iter().chain(nap).min()
    }
}

impl Drop for Cursor {
    fn drop(&mut self) {
        self.leave_seat();
    }
}

/// The same update, with no payload in the log.
fn copied(mut update: Update) -> Update {
    if let Update::Event(event) = &mut update {
        event.payload = Bytes::copy_from_slice(&event.payload);
        event.attributes = event.attributes.as_deref().map(Bytes::copy_from_slice);
    }
    update
}
