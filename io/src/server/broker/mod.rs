//! What the server does for its clients, in no protocol and with no socket.
//!
//! All clients share one [`Broker`], and each has a [`Caller`]. A protocol hands it typed [`Call`]s,
//! and supplies the [`ReplyEncoder`] that turns their typed [`Reply`]s into bytes.
//!
//! 1. Calls run one at a time, and are answered in order. A call that reads sees the changes before it.
//! 2. No reply is sent before the changes up to its own are durable. If their sync fails, each reply
//!    that waited for it becomes that error.
//! 3. A lease whose reply was not sent in full is released, and spends no attempt.
//! 4. A blocked call that is given up has leased and stored nothing.
//! 5. A reply is a copy. Nothing that points into the log is held while a client does not read.
//! 6. A call that the memory budget has no room for has changed nothing, and may be made again.
//! 7. Long work yields after each slice. The client's next call still waits for its end.
//! 8. Nothing is stored for a client that is known to have hung up. It may have given up and sent it again.
//!
//! Over a store each change is durable when its call returns, so no reply is held. There rule 4 is kept by releasing what
//! a get leases too late, and by making a blocked put's tries outside its wait. Rule 8 holds as of the moment at which
//! the store is called.

mod admin;
mod backup;
mod blocked;
mod call;
mod caller;
mod changes;
mod consumers;
mod listing;
mod login;
mod outbox;
mod pace;
mod reply;
mod rights;
mod row;
mod shared;
mod source;
mod store_calls;
mod subscription;
mod transaction;
mod unsent;
mod waits;

pub(super) use admin::queue_call;
pub(super) use call::{
    BackupStep, Call, Detail, EngineCall, Follow, Get, ListCall, MessageCall, QueueCall, Read,
    StreamCall,
};
pub(super) use caller::{Caller, WaitingFor};
pub(super) use login::UNAUTHENTICATED_BYTES;
pub(super) use pace::ADMIN_COST;
pub(super) use reply::{Outcome, Refusal, Reply, ReplyEncoder};
pub(super) use rights::Scope;
pub(super) use row::Row;
pub(super) use shared::{Broker, Config, Lookup};
pub(super) use source::Source;
pub(super) use transaction::OpenTransaction;

#[cfg(test)]
mod tests;
