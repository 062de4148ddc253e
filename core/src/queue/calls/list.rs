//! Listing a queue's messages. Each slice finds some under the lock, and reads them after unlocking.

use crate::api::{DeadLetter, MessageId, MessageState, Page, PageParts, Peeked, StoredMessage};
use crate::call::{FirstNow, Step};
use crate::clock::{Millis, Timeline};
use crate::error::{Error, Result};
use crate::log::{Place, Position};
use crate::queue::locked::Locked;
use crate::queue::record::Stored;
use crate::queue::ring::{Slot, Stage};
use crate::queue::rules::{Phase, Seq, State};
use crate::queue::state::QueueState;
use crate::sync::shim::pin;

/// One call's page, and how far it has come.
pub(crate) struct Listing<T> {
    page: Page,
    first_now: FirstNow,
    /// Set by the first slice.
    rest: Option<Rest>,
    listed: Vec<T>,
}

/// What is left to list.
struct Rest {
    from: Seq,
    /// The queue's tail at the first slice, so that producers cannot keep a listing from ending.
    end: Seq,
    count: usize,
}

struct Found<'g> {
    seq: Seq,
    position: Position,
    /// `None` if its segment has been deleted.
    place: Option<Place<'g>>,
    state: State,
}

impl<T> Listing<T> {
    pub(crate) fn new(page: Page) -> Self {
        Self { page, first_now: FirstNow::default(), rest: None, listed: Vec::new() }
    }

    fn step(
        &mut self,
        queue: &QueueState,
        find: impl for<'g> FnOnce(&mut Locked<'g>, &mut Rest, &mut Vec<Found<'g>>) -> Step<()>,
        describe: impl Fn(StoredMessage, State) -> T,
    ) -> Step<Vec<T>> {
        let (guard, mut found) = (pin(), Vec::new());
        let (mut locked, now) = Locked::with_time(queue, &guard)?;
        let rest = match &mut self.rest {
            Some(rest) => rest,
            none => none.insert(Rest::new(queue, self.page)?),
        };
        let outcome = self.first_now.during(now.millis(), |time| {
            locked.catch_up(time)?;
            find(&mut locked, rest, &mut found)
        });
        drop(locked);
        for found in found {
            self.listed.push(describe(found.read(queue)?, found.state));
        }
        outcome.map(|()| std::mem::take(&mut self.listed))
    }
}

/// The messages that are not dead, in id order.
pub(crate) fn peek(queue: &QueueState, listing: &mut Listing<Peeked>) -> Step<Vec<Peeked>> {
    listing.step(queue, find_alive, |message, state| peeked(message, state, &queue.log.time))
}

/// One message, in whatever state.
pub(crate) fn find(queue: &QueueState, id: MessageId) -> Step<Option<Peeked>> {
    let (guard, seq) = (pin(), Seq(id.seq));
    let (mut locked, now) = Locked::with_time(queue, &guard)?;
    if id.queue != queue.number {
        return Ok(None);
    }
    locked.fetch(seq, |word| word.due() <= now.millis());
    let found = match locked.run_timer(seq, now.millis())? {
        Some(entry) => Some(Found::new(&locked, seq, entry.position, entry.state)),
        None => queue.ring.slot(seq, &guard).and_then(|slot| Found::in_ring(&locked, slot)),
    };
    drop(locked);
    let Some(found) = found else { return Ok(None) };
    // Power loss can hand a number out again, in another epoch.
    let message = Some(found.read(queue)?).filter(|message| message.id == id);
    Ok(message.map(|message| peeked(message, found.state, &queue.log.time)))
}

pub(crate) fn dead_letters(
    queue: &QueueState,
    listing: &mut Listing<DeadLetter>,
) -> Step<Vec<DeadLetter>> {
    listing.step(queue, find_dead, |message, state| dead_letter(message, &state, &queue.log.time))
}

pub(super) fn dead_letter(message: StoredMessage, state: &State, time: &Timeline) -> DeadLetter {
    let ((reason, error), at) = (state.texts(), time.wall_time(state.at).to_system_time());
    DeadLetter::new(message, state.attempts, reason.unwrap_or_default().to_owned(), at)
        .with_last_error(error.map(str::to_owned))
}

fn find_alive<'g>(
    locked: &mut Locked<'g>,
    rest: &mut Rest,
    found: &mut Vec<Found<'g>>,
) -> Step<()> {
    let mut slots = locked.queue.ring.slots_from(rest.from, locked.guard).peekable();
    let mut tabled = locked.table.next_alive(rest.from);
    loop {
        let slot = slots.next_if(|slot| tabled.is_none_or(|seq| slot.seq < seq));
        let Some(seq) = rest.take(slot.map(|slot| slot.seq).or(tabled)) else { return Ok(()) };
        let message = match slot {
            Some(slot) => Found::in_ring(locked, slot),
            None => {
                tabled = locked.table.next_alive(rest.from);
                // Its slot, if it has one, is gone.
                slots.next_if(|slot| slot.seq == seq);
                Found::in_table(locked, seq)
            }
        };
        rest.count -= usize::from(message.is_some());
        found.extend(message);
        locked.slice.spend(1)?;
    }
}

fn find_dead<'g>(locked: &mut Locked<'g>, rest: &mut Rest, found: &mut Vec<Found<'g>>) -> Step<()> {
    while let Some(seq) = rest.take(locked.table.next_dead(rest.from)) {
        rest.count -= 1;
        found.extend(Found::in_table(locked, seq));
        locked.slice.spend(1)?;
    }
    Ok(())
}

impl Rest {
    fn new(queue: &QueueState, page: Page) -> Result<Self> {
        let PageParts { after, count } = page.parts();
        if let Some(id) = after.filter(|id| id.queue != queue.number) {
            let name = &queue.name;
            return Err(Error::invalid(format!(
                "a page starts after {id}, which is no id of queue {name:?}"
            )));
        }
        let (from, end) = (after.map_or(0, |id| id.seq.saturating_add(1)), queue.ring.tail());
        Ok(Self { from: Seq(from).min(end), end, count })
    }

    /// Moves past `next`, unless the listing ends before it.
    fn take(&mut self, next: Option<Seq>) -> Option<Seq> {
        next.filter(|&seq| seq < self.end && self.count > 0).inspect(|seq| self.from = seq.plus(1))
    }
}

impl<'g> Found<'g> {
    fn new(locked: &Locked<'g>, seq: Seq, position: Position, state: State) -> Self {
        Self { seq, position, place: locked.queue.log.locate(position, locked.guard), state }
    }

    fn in_table(locked: &Locked<'g>, seq: Seq) -> Option<Self> {
        locked.table.get(seq).map(|entry| Self::new(locked, seq, entry.position, entry.state))
    }

    fn in_ring(locked: &Locked<'g>, slot: Slot<'_>) -> Option<Self> {
        let word = slot.word();
        let state = match word.stage() {
            Stage::Ready => State::new(None, None),
            Stage::Leased => {
                State { expires_at: Millis::NEVER, ..locked.queue.ring_lease(slot, word) }
            }
            Stage::Unpublished | Stage::Gone => return None,
        };
        // Without a segment, it has been acknowledged since its word was read.
        Some(Self::new(locked, slot.seq, slot.position(), state)).filter(|it| it.place.is_some())
    }

    /// A damaged message is named by an id that `discard` accepts.
    fn read(&self, queue: &QueueState) -> Result<StoredMessage> {
        self.place.and_then(|place| queue.read(place)).ok_or_else(|| {
            let stored = self.place.and_then(|place| Stored::read(&place.read_unverified()?));
            let epoch = stored.map_or(queue.log.epoch, |stored| stored.epoch);
            let id = MessageId { epoch, ..queue.new_id(self.seq) };
            let damage = queue.log.damaged(self.position);
            let text = format!(
                "message {id} of queue {:?} cannot be read, so discard it to see the rest: {damage}",
                queue.name
            );
            Error::new(damage.kind(), text)
        })
    }
}

fn peeked(message: StoredMessage, state: State, time: &Timeline) -> Peeked {
    let (State { phase, at, attempts, .. }, deliveries) = (&state, state.deliveries());
    let (note, last_error) = state.texts();
    let (note, last_error) = (note.map(str::to_owned), last_error.map(str::to_owned));
    let (at, attempts) = (time.wall_time(*at).to_system_time(), *attempts);
    // The state of a message in the ring has no expiry.
    let expiry =
        Some(state.expires_at).filter(|&at| at != Millis::NEVER).or(message.first_expiry());
    let expires_at =
        expiry.filter(|_| *phase != Phase::Dead).map(|at| time.wall_time(at).to_system_time());
    let state = match phase {
        Phase::Ready => MessageState::Ready,
        Phase::Delayed => MessageState::Delayed { until: at },
        Phase::Leased => MessageState::Leased { until: at, consumer: note },
        Phase::Dead => MessageState::Dead { since: at, reason: note.unwrap_or_default() },
    };
    Peeked { message, attempts, state, deliveries, last_error, expires_at }
}
