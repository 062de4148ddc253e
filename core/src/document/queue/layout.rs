//! The keys and indexed values of a queue's documents.

use std::fmt::Write;
use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use crate::api::MessageId;
use crate::clock::Millis;
use crate::document::{Bodies, Index, Scan};
use crate::limits::HIGHEST_PRIORITY;

/// No queue's name is empty, so no queue's documents start like this.
const DECLARATIONS: &str = "/queues/";
/// The order of a paused queue's declaration.
pub(super) const PAUSED: &str = "/paused";
pub(super) const IDENTITY: &str = "/identity";
/// The key and the order of a schedule's name.
pub(super) const SCHEDULES: &str = "/schedules/";
/// The order of a schedule that has a next tick.
pub(super) const TICKS: &str = "/ticks/";

/// A number from the store's sequence, and below it one bit: whether the message has a group, a dedupe key or a
/// tenant. A receipt holds the id, so an ack knows without a read if other documents must change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Id(pub(super) u64);

impl Id {
    pub(super) fn new(number: u64, has_labels: bool) -> Self {
        Self(number << 1 | u64::from(has_labels))
    }

    /// `None` for an id that no document store gave out.
    pub(super) fn of(id: MessageId) -> Option<Self> {
        id.to_u128().try_into().ok().map(Self)
    }

    pub(super) fn has_labels(self) -> bool {
        self.0 & 1 == 1
    }

    pub(super) fn public(self) -> MessageId {
        MessageId::from_u128(self.0.into())
    }
}

/// A position in the order of delivery. The least goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    /// How far its priority is below the highest.
    pub(super) lag: u8,
    pub(super) id: Id,
}

impl Rank {
    pub(super) fn new(priority: u8, id: Id) -> Self {
        Self { lag: HIGHEST_PRIORITY - priority, id }
    }

    /// The order that has this position in `range`.
    pub(super) fn within(self, range: IndexRange) -> String {
        format!("{}{}/{:016x}", range.0.start, self.lag, self.id.0)
    }
}

/// A tenant's name as keys and orders hold it: in base64, since hex would make that of a group too long. It is empty for
/// the unnamed tenant.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct TenantLabel(pub(super) String);

impl TenantLabel {
    pub(super) fn of(name: Option<&str>) -> Self {
        Self(name.map(|name| URL_SAFE_NO_PAD.encode(name)).unwrap_or_default())
    }

    pub(super) fn is_named(&self) -> bool {
        !self.0.is_empty()
    }

    /// How keys and orders name a group of this tenant.
    pub(super) fn group(&self, name: &str) -> String {
        with_hex(if self.is_named() { format!("{}.", self.0) } else { String::new() }, name)
    }
}

/// In hex, so that no store sees a user's text.
fn with_hex(start: String, label: &str) -> String {
    label.bytes().fold(start, |mut text, byte| {
        let _always_ok = write!(text, "{byte:02x}");
        text
    })
}

/// A range of an index.
#[derive(Clone, Debug)]
pub(super) struct IndexRange(pub(super) Range<String>);

impl IndexRange {
    /// Every value that starts with `prefix`.
    pub(super) fn under(prefix: String) -> Self {
        let end = format!("{prefix}~");
        Self(prefix..end)
    }

    pub(super) fn only(value: String) -> Self {
        let end = format!("{value} ");
        Self(value..end)
    }

    /// For its first `limit` documents, without bodies.
    pub(super) fn first(self, index: Index, limit: usize) -> Scan {
        Scan { index, range: self.0, limit, bodies: Bodies::Without }
    }

    /// For the whole of the document with this key.
    pub(super) fn whole_document(key: String) -> Scan {
        Scan { bodies: Bodies::With, ..Self::only(key).first(Index::Key, 1) }
    }

    pub(super) fn range(&self) -> Range<&str> {
        &self.0.start..&self.0.end
    }

    /// Moves the start past `value`. A space is the least character of any value.
    pub(super) fn start_after(&mut self, value: &str) {
        self.0.start = format!("{value} ").min(self.0.end.clone());
    }
}

/// What follows the queue's name in a key, an order or a timer, as `ready` does in `jobs/ready/`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Prefix(&'static str);

impl Prefix {
    // Keys.
    pub(super) const MESSAGE: Self = Self("message");
    pub(super) const GROUP: Self = Self("group");
    pub(super) const DEDUPE: Self = Self("dedupe");
    pub(super) const DISCARDS: Self = Self("discards");
    pub(super) const TENANT: Self = Self("tenant");
    pub(super) const HAS_TENANTS: Self = Self("has-tenants");
    pub(super) const CREDIT: Self = Self("credit");
    pub(super) const ROOM: Self = Self("room");
    pub(super) const GONE: Self = Self("gone");
    pub(super) const SCHEDULE: Self = Self("schedule");
    // Orders. Those of messages lie from `DAMAGED` to `READY`, and no others do.
    pub(super) const READY: Self = Self("ready");
    pub(super) const OFFERED: Self = Self("offered");
    pub(super) const PARKED: Self = Self("parked");
    pub(super) const DELAYED: Self = Self("delayed");
    pub(super) const LEASED: Self = Self("leased");
    pub(super) const DEAD: Self = Self("dead");
    pub(super) const DAMAGED: Self = Self("damaged");
    pub(super) const WINDOW: Self = Self("window");
    pub(super) const HELD: Self = Self("tenant-held");
    // Timers. `LINE` ends where `DUE` begins, so one look finds whatever keeps a receive from being a plain take.
    pub(super) const LINE: Self = Self("due.line");
    pub(super) const DUE: Self = Self("due");
    pub(super) const DIED: Self = Self("died");
}

/// Names the documents of the queue with this name, which has been checked.
#[derive(Clone, Copy)]
pub(super) struct Layout<'a>(pub(super) &'a str);

impl Layout<'_> {
    pub(super) fn declarations() -> IndexRange {
        // `IndexRange::under` ends at `~`, which sorts after every character of a name.
        IndexRange::under(DECLARATIONS.to_owned())
    }

    pub(super) fn declaration(self) -> String {
        [DECLARATIONS, self.0].concat()
    }

    pub(super) fn prefix(self, prefix: Prefix) -> String {
        [self.0, "/", prefix.0, "/"].concat()
    }

    pub(super) fn whole(self, prefix: Prefix) -> IndexRange {
        IndexRange::under(self.prefix(prefix))
    }

    pub(super) fn message(self, id: Id) -> String {
        self.by_id(Prefix::MESSAGE, id)
    }

    pub(super) fn by_id(self, prefix: Prefix, id: Id) -> String {
        format!("{}/{}/{:016x}", self.0, prefix.0, id.0)
    }

    pub(super) fn dedupe(self, key: &str) -> String {
        with_hex(self.prefix(Prefix::DEDUPE), key)
    }

    pub(super) fn tenant(self, tenant: &TenantLabel) -> String {
        self.prefix(Prefix::TENANT) + &tenant.0
    }

    /// What follows `prefix` in `value`, if it starts with that.
    pub(super) fn rest(self, prefix: Prefix, value: &str) -> Option<&str> {
        value.strip_prefix(self.0)?.strip_prefix('/')?.strip_prefix(prefix.0)?.strip_prefix('/')
    }

    /// The orders of all messages.
    pub(super) fn any_state(self) -> IndexRange {
        IndexRange(self.prefix(Prefix::DAMAGED)..self.whole(Prefix::READY).0.end)
    }

    pub(super) fn by_time(self, prefix: Prefix, time: Millis) -> String {
        format!("{}/{}/{:011x}", self.0, prefix.0, time.0)
    }

    /// Timers of one time fire in id order.
    pub(super) fn timer(self, prefix: Prefix, time: Millis, id: Id) -> String {
        format!("{}/{:016x}", self.by_time(prefix, time), id.0)
    }

    /// Every time up to and including `time`.
    pub(super) fn up_to(self, prefix: Prefix, time: Millis) -> IndexRange {
        IndexRange(self.prefix(prefix)..self.by_time(prefix, time) + "~")
    }

    /// The time of a value that [`by_time`](Self::by_time) or [`timer`](Self::timer) has made.
    pub(super) fn time(self, prefix: Prefix, value: &str) -> Option<Millis> {
        let digits = self.rest(prefix, value)?.split('/').next()?;
        u64::from_str_radix(digits, 16).ok().map(Millis)
    }

    /// The orders of a tenant's deliverable messages.
    pub(super) fn ready_of(self, tenant: &TenantLabel) -> IndexRange {
        match tenant.is_named() {
            true => IndexRange::under(format!("{}{}/", self.prefix(Prefix::OFFERED), tenant.0)),
            false => self.whole(Prefix::READY),
        }
    }

    pub(super) fn parked_in(self, group: &str) -> IndexRange {
        IndexRange::under(format!("{}{group}/", self.prefix(Prefix::PARKED)))
    }

    /// The one order of all a tenant's leased messages.
    pub(super) fn leased(self, tenant: &TenantLabel) -> String {
        self.prefix(Prefix::LEASED) + &tenant.0
    }

    /// The orders of the delayed messages of one priority whose timers are set for `time` or earlier.
    pub(super) fn delayed_up_to(self, lag: u8, time: Millis) -> IndexRange {
        let start = format!("{}{lag}/", self.prefix(Prefix::DELAYED));
        let end = format!("{start}{:011x}~", time.0);
        IndexRange(start..end)
    }

    pub(super) fn delayed(self, rank: Rank, time: Millis) -> String {
        format!("{}{}/{:011x}/{:016x}", self.prefix(Prefix::DELAYED), rank.lag, time.0, rank.id.0)
    }

    /// The id or the time that `value` holds on `prefix`, if it holds that and no more.
    pub(super) fn number(self, prefix: Prefix, value: &str) -> Option<u64> {
        u64::from_str_radix(self.rest(prefix, value)?, 16).ok()
    }
}
