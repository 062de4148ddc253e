//! The values that callers give to a queue and get back, whichever store holds it.

pub(crate) mod attributes;
mod durability;
mod id;
mod lease;
mod message;
mod rate;
mod receive;
mod setting;
mod spec;
mod stats;
mod stored;
mod upkeep;

pub use durability::Durability;
pub use id::{MessageId, Receipt};
pub use lease::{Lease, Nack};
pub use message::{Enqueued, Message, MessageParts};
pub use rate::Rate;
pub use receive::{Page, PageParts, Receive, ReceiveParts};
pub use setting::Setting;
pub use spec::{QueueSettings, QueueSpec};
pub use stats::{QueueStats, TenantStats};
pub use stored::{DeadLetter, MessageState, Peeked, StoredMessage};
pub use upkeep::{Upkeep, UpkeepBudget, UpkeepLeft};
