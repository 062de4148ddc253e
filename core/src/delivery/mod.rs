//! A bounded in-memory queue from any number of producers to one slow consumer.
//!
//! Records leave first in, first out. When the queue is full, an arrival takes the room of an
//! [ephemeral](Class::Ephemeral) record; if there is none it is [`Refused`]. A producer never waits
//! for the consumer, and memory stays bounded however long the consumer stalls.
//!
//! ```
//! use leaseq::delivery::{self, Record, Refused};
//!
//! let (tx, mut rx) = delivery::bounded(2)?;
//! tx.enqueue(Record::ephemeral("typing").coalesce_key("status"))?;
//! tx.enqueue(Record::enduring(1, "hello"))?;
//! tx.enqueue(Record::enduring(2, "world"))?; // evicts "typing"
//!
//! if let Err(Refused::Overflow(_)) = tx.enqueue(Record::enduring(3, "again")) {
//!     tx.repair(Record::control("reset"))?;
//! }
//! assert_eq!(rx.try_next().unwrap().bytes(), "reset");
//! assert_eq!(rx.delivered(), 0); // so the consumer reads again from 1
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// This folder owns the queue: a `Channel` that points to a `Ring` of `Cell`s, and the consumer's
// `Reader`. It uses nothing of the engine. `envelope/` is independent of the rest.
//
// # Invariants
//
// D1. `Cell::record` is written or taken only by the cell's owner. A cell has one owner at most, and
//     none while its `state` is `QUEUED`. Ownership ends with the store of a `QUEUED` state, or when
//     the consumer's spare passes to a producer (D2c, D4). A cell is empty whenever a producer fills it.
//
// D2. A thread becomes the owner of a cell in one of these ways, and in no other:
//     a. A producer's CAS moves `Ring::tail` past a position. It owns the cell of that position.
//     b. Any thread's CAS takes `Cell::state` from `QUEUED` without `LENT` to a state that is not
//        queued. It owns that cell and the record. Records leave only by a CAS, so each leaves once.
//     c. A producer's CAS evicts a `LENT` record. It owns the consumer's spare cell (D5).
//     d. The consumer owns its spare, and a cell whose record left the queue while `LENT`.
//
// D3. Only the consumer sets `LENT` in `Cell::state`, on its front record, for a `Head`. Until the
//     consumer ends the loan it may read `Cell::record`, and nobody else touches that. Others may still
//     remove the record from the queue, by a CAS to `VACANT`; the consumer then drops it.
//
// D4. Only the consumer writes `Ring::positions` and `Ring::issued`. It issues one position, naming its
//     spare, for each record that it removes itself. An eviction issues none. So the positions that the
//     `Reader` has yet to follow, the cells that it has set aside and its front add up to the capacity.
//
// D5. Only the consumer writes `Ring::announced`, and does so before it takes or lends an ephemeral
//     record. It names that record's cell and the spare, and neither changes until the record has left
//     the queue. Producers read it to find the spare (D2c), or a position that is about to be issued.
//
// D6. The tickets in one `Cell::state` only rise, so a CAS cannot mistake a later record for the one
//     that was seen. An enqueue that starts after another has returned gets a higher ticket, and the
//     `Reader` chooses as its front the finished enqueue with the lowest ticket.
//
// D7. A producer adds its cell to `Ring::ephemeral` after it publishes an ephemeral record, and before
//     its call returns. Only a search removes a cell, having found no such record there. So a search
//     that finds nothing proves that no finished enqueue can be evicted. A refusal rests on this alone.
//
// D8. `Ring::victims` is only ever taken with `try_lock`, by a producer that finds the ring full. It
//     is released before the victim is dropped. Its ranks are hints, which `try_evict` checks. A producer
//     that publishes an ephemeral record without the lock adds the cell to `Ring::unranked`.
//
// D9. Repair, clear and close replace `Channel::ring` with one CAS. They raise the old `Ring::phase` to
//     `RETIRING` before it, and to `RETIRED` after it, and then discard every record. A producer reads
//     `phase` after it publishes, and the consumer after it finds a front. So no record stays in a
//     retired ring, and the consumer never skips one that was discarded to reach a later one.
//
// D10. The consumer sets `Channel::wake_wanted`, checks the queue again, and only then sleeps. Whoever
//     publishes a record, replaces the ring or drops the last sender reads the flag afterwards. All
//     of these are `SeqCst`, so one side sees the other and no wake-up is lost.

mod cell;
mod cell_set;
mod channel;
mod enqueue;
mod envelope;
mod evict;
mod head;
mod order;
mod reader;
mod receiver;
mod record;
mod refused;
mod ring;
mod sender;
mod tournament;
mod victims;

pub use channel::bounded;
pub(crate) use channel::check_capacity;
pub use envelope::{Envelope, EnvelopeError, parse_enduring};
pub use head::Head;
pub use receiver::Receiver;
pub use record::{Class, Record};
pub use refused::Refused;
pub use sender::Sender;
