//! What keeps received payloads in place for C to read.

use std::cell::RefCell;

use leaseq::internal::ProcessBound;
use leaseq::{Lease, StreamEvent};
use leaseq_io::operator::json::unix_ms;
use try_lock::TryLock;

use crate::handles::{Handle, Object, alone};
use crate::pointers::{Growing, In, Out};
use crate::status::{Outcome, Status, call, invalid};
use crate::values::{Bytes, Header};

thread_local! {
    /// `LEASEQ_THREAD_BUFFER`.
    static OWN: RefCell<ProcessBound<Held>> = RefCell::new(ProcessBound::new(Held::default()));
}

pub(crate) struct Buffer(TryLock<ProcessBound<Held>>);

/// At most one of the first three has anything.
#[derive(Default)]
pub(crate) struct Held {
    pub(crate) leases: Vec<Lease>,
    pub(crate) events: Vec<StreamEvent>,
    pub(crate) delta: Option<leaseq::Bytes>,
    /// The arrays that `leaseq_describe` has pointed to.
    headers: Vec<Headers>,
}

struct Headers(Box<[Header]>);

// SAFETY: they point into the leases and events beside them, which any thread may hold.
unsafe impl Send for Headers {}

#[repr(C)]
struct Details {
    size: usize,
    stored_at_ms: u64,
    priority: u64,
    texts: [Bytes; 3],
    headers: In<Header>,
    header_count: usize,
}

// SAFETY: its fields are integers and pointers that may be NULL.
unsafe impl Growing for Details {}

impl Object for Buffer {
    const NAME: &str = "buffer";
}

impl Handle<Buffer> {
    /// Lets go of what it has held, for `fill` to put in what is new.
    #[inline(always)]
    pub(crate) fn refill<R>(self, fill: impl FnOnce(&mut Held) -> Outcome<R>) -> Outcome<R> {
        self.held(|held| {
            held.leases.clear();
            if !held.events.is_empty() || !held.headers.is_empty() || held.delta.is_some() {
                held.events.clear();
                held.headers.clear();
                held.delta = None;
            }
            fill(held)
        })
    }

    #[inline(always)]
    fn held<R>(self, call: impl FnOnce(&mut Held) -> Outcome<R>) -> Outcome<R> {
        if !self.is_threads_own() {
            return self.with(|buffer| call(here(&mut *alone(&buffer.0, Buffer::NAME)?)));
        }
        let in_use = |_| invalid("the thread's buffer is in use");
        let outcome = OWN.try_with(|own| call(here(&mut *own.try_borrow_mut().map_err(in_use)?)));
        outcome.unwrap_or_else(|_| Err(Self::freed()))
    }
}

/// A forked child finds it empty.
#[inline(always)]
fn here(bound: &mut ProcessBound<Held>) -> &mut Held {
    if bound.get().is_none() {
        *bound = ProcessBound::new(Held::default());
    }
    bound.get_mut().expect("it is this process's by now")
}

impl Held {
    fn describe(&mut self, index: usize) -> Outcome<Details> {
        let header = |(name, value): (&str, &[u8])| Header {
            name: Bytes::of(name),
            value: Bytes::of(value),
        };
        let (stored_at, priority, texts, headers): (_, _, _, Box<[_]>) =
            match (self.leases.get(index), self.events.get(index)) {
                (Some(it), _) => (
                    it.enqueued_at(),
                    it.priority(),
                    [it.group(), it.tenant(), it.dedupe_key()],
                    it.headers().map(header).collect(),
                ),
                (_, Some(it)) => {
                    (it.appended_at(), 0, [None; 3], it.headers().map(header).collect())
                }
                _ => {
                    return Err(invalid(format!(
                        "the buffer holds no lease or event at index {index}"
                    )));
                }
            };
        let texts = texts.map(|text| text.map_or(Bytes::ABSENT, Bytes::of));
        self.headers.push(Headers(headers));
        let kept = &self.headers[self.headers.len() - 1].0;
        let (stored_at_ms, priority) = (unix_ms(stored_at), priority.into());
        Ok(Details {
            size: 0,
            stored_at_ms,
            priority,
            texts,
            headers: In::to(kept),
            header_count: kept.len(),
        })
    }
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_buffer_new(buffer: Out<Handle<Buffer>>) -> Status {
    let new = || Handle::new(Buffer(TryLock::new(ProcessBound::new(Held::default()))));
    call(|| buffer.required("the place for the buffer").map(|it| it.set(new())))
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_buffer_free(buffer: Handle<Buffer>) -> Status {
    call(|| {
        // First, so that a buffer which a receive is filling is refused and stays.
        buffer.held(|held| Ok(std::mem::take(held)))?;
        if buffer.is_threads_own() { Ok(()) } else { buffer.free(|_| Ok(())) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_describe(
    buffer: Handle<Buffer>,
    index: usize,
    details: Out<Details>,
) -> Status {
    call(|| details.set_known(buffer.held(|held| held.describe(index))?, "the details"))
}
