//! Changes to a whole queue, and the edit of one message.

use std::time::Duration;

use hyper::StatusCode;
use leaseq::{Rate, Setting};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::server::broker::{QueueCall, Reply, Scope, queue_call};
use crate::server::http::reply::{Answer, Rejection};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Request {
    name: String,
    change: Change,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Change {
    Pause,
    Resume,
    Purge,
    Drop,
    Alter(Vec<NewValue>),
    Edit { id: String, payload: String },
}

/// Each is named as in [`queue_settings`](crate::operator::json::queue_settings).
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum NewValue {
    Description(String),
    Owner(String),
    MaxAttempts(Option<u32>),
    VisibilityMs(u64),
    DedupeWindowMs(u64),
    TtlMs(Option<u64>),
    MaxMessages(Option<u64>),
    MaxBytes(Option<u64>),
    DiscardExpired(bool),
    DiscardDeadAfterMs(Option<u64>),
    DiscardOldestWhenFull(bool),
    MaxLeased(Option<u32>),
    MaxLeasedPerTenant(Option<u32>),
    RateLimit(Option<NewRate>),
    RateLimitPerTenant(Option<NewRate>),
    DeadLetterTo(Option<String>),
}

#[derive(Deserialize)]
struct NewRate {
    count: u32,
    period_ms: u64,
}

pub(super) async fn run(scope: Scope<'_>, Request { name, change }: Request) -> Answer<Value> {
    let call = match change {
        Change::Pause => QueueCall::Pause,
        Change::Resume => QueueCall::Resume,
        Change::Purge => QueueCall::Purge,
        Change::Drop => QueueCall::Drop,
        // The engine applies the list under the queue's lock.
        Change::Alter(values) if values.len() > 32 => {
            return Err(Rejection::bad("give each setting once"));
        }
        Change::Alter(values) => QueueCall::Alter(values.into_iter().map(Setting::from).collect()),
        Change::Edit { id, payload } => QueueCall::Edit(id.parse()?, payload.into_bytes()),
    };
    match queue_call(scope, scope.queue(&name)?, call).await? {
        Reply::Count(count) => Ok(json!({ "count": count })),
        Reply::Stored(enqueued) => Ok(json!({ "id": enqueued.id().to_string() })),
        Reply::Nothing => Err(Rejection::new(
            StatusCode::CONFLICT,
            "the message is leased or gone, so nothing was changed",
        )),
        _ => Ok(json!({})),
    }
}

impl From<NewValue> for Setting {
    fn from(value: NewValue) -> Self {
        let span = Duration::from_millis;
        let rate = |NewRate { count, period_ms }| Rate::new(count, span(period_ms));
        match value {
            NewValue::Description(text) => Self::Description(text),
            NewValue::Owner(text) => Self::Owner(text),
            NewValue::MaxAttempts(most) => Self::MaxAttempts(most),
            NewValue::VisibilityMs(ms) => Self::Visibility(span(ms)),
            NewValue::DedupeWindowMs(ms) => Self::DedupeWindow(span(ms)),
            NewValue::TtlMs(ms) => Self::Ttl(ms.map(span)),
            NewValue::MaxMessages(most) => Self::MaxMessages(most),
            NewValue::MaxBytes(most) => Self::MaxBytes(most),
            NewValue::DiscardExpired(is_set) => Self::DiscardExpired(is_set),
            NewValue::DiscardDeadAfterMs(ms) => Self::DiscardDeadAfter(ms.map(span)),
            NewValue::DiscardOldestWhenFull(is_set) => Self::DiscardOldestWhenFull(is_set),
            NewValue::MaxLeased(most) => Self::MaxLeased(most),
            NewValue::MaxLeasedPerTenant(most) => Self::MaxLeasedPerTenant(most),
            NewValue::RateLimit(new) => Self::RateLimit(new.map(rate)),
            NewValue::RateLimitPerTenant(new) => Self::RateLimitPerTenant(new.map(rate)),
            NewValue::DeadLetterTo(queue) => Self::DeadLetterTo(queue),
        }
    }
}
