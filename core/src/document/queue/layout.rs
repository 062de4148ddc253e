//! The keys and indexed values of a queue's documents.

use std::fmt::Write;
use std::ops::Range;

use crate::api::MessageId;
use crate::clock::Millis;
use crate::limits::HIGHEST_PRIORITY;

/// No queue's name is empty, so no queue's documents start like this.
const DECLARATIONS: &str = "/queues/";
/// The order of a paused queue's declaration.
pub(super) const PAUSED: &str = "/paused";
pub(super) const IDENTITY: &str = "/identity";

/// A number from the store's sequence, and below it one bit: whether the message has a group or a
/// dedupe key. A receipt holds the id, so an ack knows without a read if other documents must change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Id(pub(super) u64);

impl Id {
    pub(super) fn new(number: u64, has_group_or_key: bool) -> Self {
        Self(number << 1 | u64::from(has_group_or_key))
    }

    /// `None` for an id that no document store gave out.
    pub(super) fn of(id: MessageId) -> Option<Self> {
        id.to_u128().try_into().ok().map(Self)
    }

    pub(super) fn has_group_or_key(self) -> bool {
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
}

/// A range of an index.
#[derive(Clone, Debug)]
pub(super) struct IndexRange(pub(super) Range<String>);

impl IndexRange {
    /// Every value that starts with `prefix`.
    fn under(prefix: String) -> Self {
        let end = format!("{prefix}~");
        Self(prefix..end)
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
    // Orders.
    pub(super) const READY: Self = Self("ready");
    pub(super) const PARKED: Self = Self("parked");
    pub(super) const DELAYED: Self = Self("delayed");
    pub(super) const LEASED: Self = Self("leased");
    pub(super) const DEAD: Self = Self("dead");
    pub(super) const DAMAGED: Self = Self("damaged");
    pub(super) const WINDOW: Self = Self("window");
    // Timers.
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

    /// For a group or a dedupe key. It is in hex, so that no store sees a user's text.
    pub(super) fn by_label(self, prefix: Prefix, label: &str) -> String {
        label.bytes().fold(self.prefix(prefix), |mut text, byte| {
            let _always_ok = write!(text, "{byte:02x}");
            text
        })
    }

    /// Undoes [`by_label`](Self::by_label).
    pub(super) fn label(self, prefix: Prefix, key: &str) -> Option<String> {
        let pairs = key.strip_prefix(&self.prefix(prefix))?.as_bytes().chunks(2);
        let bytes = pairs.map(|pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok());
        String::from_utf8(bytes.collect::<Option<_>>()?).ok()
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
        let digits = value.strip_prefix(&self.prefix(prefix))?.split('/').next()?;
        u64::from_str_radix(digits, 16).ok().map(Millis)
    }

    pub(super) fn ready(self, rank: Rank) -> String {
        format!("{}{}/{:016x}", self.prefix(Prefix::READY), rank.lag, rank.id.0)
    }

    pub(super) fn parked(self, group: &str, rank: Rank) -> String {
        format!("{}/{}/{:016x}", self.by_label(Prefix::PARKED, group), rank.lag, rank.id.0)
    }

    pub(super) fn parked_in(self, group: &str) -> IndexRange {
        IndexRange::under(self.by_label(Prefix::PARKED, group) + "/")
    }

    /// The id or the time that `value` holds on `prefix`, if it holds that and no more.
    pub(super) fn number(self, prefix: Prefix, value: &str) -> Option<u64> {
        let rest = value.strip_prefix(self.0)?.strip_prefix('/')?;
        u64::from_str_radix(rest.strip_prefix(prefix.0)?.strip_prefix('/')?, 16).ok()
    }
}
