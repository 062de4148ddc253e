//! The calls on a stream and on its followers.

use leaseq::{Result, Stream, StreamEvent, StreamPosition, Update};
use leaseq_io::{AnyFollower, AnyStore};
use std::ffi::{c_int, c_void};
use try_lock::TryLock;

use crate::buffer::{Buffer, Held};
use crate::handles::{Handle, Object, alone};
use crate::named::Named;
use crate::options::EventOptions;
use crate::pointers::{Fill, FillFunction, In, Out, Text};
use crate::status::{Outcome, Status, call};
use crate::values::{Bytes, Words, time, wait};

pub(crate) type StreamHandle = Handle<Named<Stream>>;

const NOTHING: c_int = 0;
const EVENT: c_int = 1;
const DELTA: c_int = 2;
const TIP: c_int = 3;
const RESET: c_int = 4;

/// `None` once it is freed.
struct Follower(TryLock<Option<AnyFollower>>);

#[repr(C)]
struct PlainEvent {
    payload: Bytes,
    position: Words,
    kind: c_int,
}

impl Object for Follower {
    const NAME: &str = "follower";
}

impl Follower {
    fn next(&self, wait_ms: u64, held: &mut Held) -> Outcome<PlainEvent> {
        let mut follower = alone(&self.0, Self::NAME)?;
        let follower = follower.as_mut().ok_or_else(Handle::<Self>::freed)?;
        let (kind, payload) = match follower.receive_timeout(wait(wait_ms))? {
            Some(Update::Event(event)) => {
                held.events.push(event);
                (EVENT, Bytes::of(held.events[0].payload()))
            }
            Some(Update::Delta(payload)) => (DELTA, Bytes::of(held.delta.insert(payload))),
            Some(Update::Tip(_)) => (TIP, Bytes::ABSENT),
            Some(Update::Reset { .. }) => (RESET, Bytes::ABSENT),
            _ => (NOTHING, Bytes::ABSENT),
        };
        Ok(PlainEvent { payload, position: follower.position().into(), kind })
    }
}

fn by_name<T>(stream: StreamHandle, call: impl FnOnce(&AnyStore, &str) -> Result<T>) -> Outcome<T> {
    stream.with(|it| call(&it.store, &it.name))
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_append(
    stream: StreamHandle,
    payload: In<u8>,
    length: usize,
    options: In<EventOptions>,
    position: Out<Words>,
) -> Status {
    let event = || options.options()?.event(payload.many(length, "the payload")?);
    let append = |it: &Named<Stream>| {
        it.directly(|stream| stream.append(event()?))
            .unwrap_or_else(|| it.store.append(&it.name, event()?))
    };
    call(|| stream.with(append).map(|it| position.set(it.into())))
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_append_with(
    stream: StreamHandle,
    length: usize,
    fill: Option<FillFunction>,
    context: *mut c_void,
    position: Out<Words>,
) -> Status {
    Fill::call(fill, context, |fill| {
        stream.with(|it| {
            let direct =
                it.directly(|stream| stream.append_with(length, |payload| fill.run(payload)));
            let answer = direct.unwrap_or_else(|| it.store.append(&it.name, fill.aside(length)?));
            answer.map(|it| position.set(it.into()))
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_emit(stream: StreamHandle, payload: In<u8>, length: usize) -> Status {
    call(|| {
        let payload = payload.many(length, "the payload")?;
        by_name(stream, |store, name| store.emit(name, payload).map(drop))
    })
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_read(
    stream: StreamHandle,
    after: Words,
    buffer: Handle<Buffer>,
    events: Out<PlainEvent>,
    capacity: usize,
    count: Out<usize>,
) -> Status {
    call(|| {
        let (events, count) =
            (events.required("the array of events")?, count.required("the count")?);
        let plain = |it: &StreamEvent| PlainEvent {
            payload: Bytes::of(it.payload()),
            position: it.position().into(),
            kind: EVENT,
        };
        buffer.refill(|held| {
            held.events =
                by_name(stream, |store, name| store.read(name, after.position(), capacity))?;
            count.set(held.events.len().min(capacity));
            events.set_all(held.events.iter().map(plain), capacity);
            Ok(())
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_tip(stream: StreamHandle, position: Out<Words>) -> Status {
    call(|| by_name(stream, AnyStore::tip).map(|it| position.set(it.into())))
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_position_at(
    stream: StreamHandle,
    time_ms: u64,
    position: Out<Words>,
) -> Status {
    call(|| {
        by_name(stream, |store, name| store.position_at(name, time(time_ms)))
            .map(|it| position.set(it.into()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_commit_position(
    stream: StreamHandle,
    follower: Text,
    position: Words,
) -> Status {
    call(|| {
        let follower = follower.required("the name")?;
        by_name(stream, |store, name| store.commit_position(name, follower, position.position()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_committed_position(
    stream: StreamHandle,
    follower: Text,
    position: Out<Words>,
) -> Status {
    call(|| {
        let follower = follower.required("the name")?;
        let committed = by_name(stream, |store, name| store.position(name, follower))?;
        position.set(committed.unwrap_or(StreamPosition::OLDEST).into());
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_follow(
    stream: StreamHandle,
    after: Words,
    follower: Out<Handle<Follower>>,
) -> Status {
    call(|| {
        let follower = follower.required("the place for the follower")?;
        let started = by_name(stream, |store, name| store.follow(name, after.position()))?;
        follower.set(Handle::new(Follower(TryLock::new(Some(started)))));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_next(
    follower: Handle<Follower>,
    wait_ms: u64,
    buffer: Handle<Buffer>,
    event: Out<PlainEvent>,
) -> Status {
    call(|| {
        let event = event.required("the event")?;
        follower.with(|it| buffer.refill(|held| it.next(wait_ms, held))).map(|it| event.set(it))
    })
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_follower_free(follower: Handle<Follower>) -> Status {
    call(|| {
        follower.with(|it| Ok(alone(&it.0, Follower::NAME)?.take()))?;
        follower.free(|_| Ok(()))
    })
}
