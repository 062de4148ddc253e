//! What a call is answered with, and the seam at which a protocol turns that into bytes.

use leaseq::internal::Chunk;
use leaseq::{
    Enqueued, Error, QueueSpec, QueueStats, StreamPosition, StreamSpec, StreamStats, Update,
};

use super::call::Detail;
use super::row::Row;
use crate::server::access::LoginFailure;
use crate::server::memory::Shortage;

pub(crate) type Outcome<T = ()> = Result<T, Refusal>;

/// Any reply but a listing of [`Row`]s. The large and rare ones are boxed, since every reply is
/// moved at the size of the largest.
pub(crate) enum Reply {
    Done,
    /// There is no such position or message, or no more of the backup.
    Nothing,
    /// A number, or a flag as 0 or 1.
    Count(u64),
    Flags(Vec<bool>),
    Stored(Enqueued),
    StoredMany(Vec<Enqueued>),
    Position(StreamPosition, Detail),
    /// A reply for each call of a transaction.
    Committed(Vec<Reply>),
    QueueSpec(Box<QueueSpec>),
    StreamSpec(Box<StreamSpec>),
    QueueStats(Box<QueueStats>),
    StreamStats(Box<StreamStats>),
    Chunk(Box<Chunk>),
}

/// Why a request was not carried out.
pub(crate) enum Refusal {
    Failed(Error),
    /// The memory budget has no room for it now. It is not answered with this: see
    /// [`Caller::wait_for_memory`](super::Caller::wait_for_memory).
    Memory(Shortage),
    /// The protocol refused it before it became a call, with a code and a text of its own.
    Protocol(Box<(&'static str, String)>),
    NotLoggedIn,
    Login(LoginFailure),
    HungUp,
    AlreadyFollowing,
    NoBackup,
    /// A call was refused while the transaction was open.
    TransactionAborted,
}

/// A buffer that a protocol appends replies to.
pub(crate) trait ReplyEncoder: Default + 'static {
    fn as_bytes(&self) -> &[u8];

    fn buffer(&mut self) -> &mut Vec<u8>;

    fn reply(&mut self, reply: Reply);

    fn refusal(&mut self, refusal: &Refusal);

    /// Encodes the header of a listing of this many rows.
    fn listing(&mut self, rows: usize);

    /// Encodes what comes before the bytes of a row's payload.
    fn row_start(&mut self, row: Row<'_>);

    /// Encodes what comes after them.
    fn row_end(&mut self, row: Row<'_>);

    /// Encodes an update that has no payload, or the error that ends the following.
    fn update(&mut self, update: Result<&Update, &Error>);
}

impl From<Shortage> for Refusal {
    fn from(shortage: Shortage) -> Self {
        Self::Memory(shortage)
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}
