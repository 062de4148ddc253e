//! A stream's counts.

use super::StreamPosition;

/// What a stream holds, at one instant. Past 256 of them, the positions are read a page at a time.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct StreamStats {
    /// The first sequence still held, or `tip + 1` if none is. Retention has removed all before it.
    /// To read that event too, start at [`Stream::oldest`](crate::Stream::oldest), which is one less.
    pub first: u64,
    /// The newest sequence, or 0.
    pub tip: u64,
    /// The payload bytes of the events held.
    pub bytes: u64,
    /// Followers that are live, as opposed to catching up.
    pub live_followers: u64,
    /// How often a follower has overflowed since the engine was opened.
    pub resets: u64,
    /// How many deltas have been evicted or dropped at a full follower since then.
    pub evictions: u64,
    /// The committed positions, in the order of their names.
    pub positions: Vec<NamedPosition>,
}

/// What a named follower has committed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NamedPosition {
    /// The follower's name.
    pub name: String,
    /// Where it resumes.
    pub position: StreamPosition,
    /// How many of the events held come after that.
    pub lag: u64,
    /// How many events after that retention has removed. Unless this is 0, resuming fails as
    /// [`Trimmed`](crate::ErrorKind::Trimmed).
    pub missed: u64,
}
