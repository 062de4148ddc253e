//! The values that callers give to a queue and get back, whichever store holds it.

pub(crate) mod attributes;
mod durability;
mod id;
mod lease;
mod message;
mod receive;
mod spec;
mod stats;
mod stored;
mod upkeep;

pub use durability::Durability;
pub use id::{MessageId, Receipt};
pub use lease::{Lease, Nack};
pub use message::{Enqueued, Message, MessageParts};
pub use receive::{Page, PageParts, Receive, ReceiveParts};
pub use spec::{QueueSettings, QueueSpec};
pub use stats::QueueStats;
pub use stored::{DeadLetter, MessageState, Peeked, StoredMessage};
pub use upkeep::{Upkeep, UpkeepBudget, UpkeepLeft};
