//! Following a stream.
//!
//! A follower is a [`Cursor`] into the log. An append only raises the stream's [`Tip`], and each follower
//! reads the events up to there when it is asked for them. So what waits for a follower is a number,
//! which keeps no segment mapped. Deltas are not in the log, and wait in the follower's `Seat`.

mod audience;
mod cursor;
mod deltas;
mod recent;
mod seat;
mod tip;

pub(super) use audience::Audience;
pub(crate) use cursor::Cursor;
pub(super) use recent::Recent;
pub(super) use tip::Tip;
