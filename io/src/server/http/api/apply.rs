//! Redriving, discarding, cancelling and moving messages, by their ids or by a filter.

use leaseq::internal::check_batch_length;
use leaseq::{MessageId, StoredMessage};
use serde::Deserialize;
use serde_json::{Value, json};

use super::messages::{Choice, Searched};
use crate::operator::json::unix_ms;
use crate::operator::{Action, Weighed, in_pages};
use crate::served::ServedQueue;
use crate::server::broker::{QueueCall, Reply, Scope, queue_call};
use crate::server::http::reply::Answer;

/// The most that one request changes by a filter.
const STEP_MESSAGES: usize = 2048;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Request {
    action: Verb,
    choice: Choice,
    /// If given, the filter and the cursor of `choice` count for nothing.
    ids: Option<Vec<String>>,
    /// From the first step's answer. Messages enqueued after this time were not confirmed by the operator, and are left.
    before: Option<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Verb {
    Redrive,
    Discard,
    Cancel,
    MoveTo(String),
}

impl Verb {
    async fn apply(
        &self,
        scope: Scope<'_>,
        queue: &ServedQueue,
        ids: Vec<MessageId>,
    ) -> Answer<u64> {
        let call = match self {
            Self::Redrive => QueueCall::Each(Action::Redrive, ids),
            Self::Discard => QueueCall::Each(Action::Discard, ids),
            Self::Cancel => QueueCall::Each(Action::Cancel, ids),
            Self::MoveTo(target) => QueueCall::Move(scope.queue(target)?, ids),
        };
        Ok(if let Reply::Count(count) = queue_call(scope, queue.clone(), call).await? {
            count
        } else {
            0
        })
    }
}

/// One step. The page sends the next with the `after` and the `before` of its answer.
pub(super) async fn run(
    scope: Scope<'_>,
    Request { action, choice, ids, before }: Request,
) -> Answer<Value> {
    let queue = scope.queue(&choice.name)?;
    // With no ids this only checks the rights, which must come before any search.
    action.apply(scope, &queue, Vec::new()).await?;
    let before = before.unwrap_or_else(|| unix_ms(scope.served.now()));
    let (mut chosen, mut is_past) = (Vec::new(), false);
    let Searched { scanned, after } = match ids {
        Some(ids) => {
            check_batch_length(ids.len())?;
            for id in &ids {
                let found = scope.served.store().find(queue.name(), id.parse()?).await?;
                chosen.extend(found.map(|message| Weighed::from(&*message)));
            }
            Searched { scanned: ids.len(), after: None }
        }
        None => {
            let take = |message: &StoredMessage, _: &dyn Fn() -> Value| {
                is_past = unix_ms(message.enqueued_at()) > before;
                (!is_past && chosen.len() < STEP_MESSAGES)
                    .then(|| chosen.push(message.into()))
                    .is_some()
            };
            choice.search(scope, take).await?
        }
    };
    let (count, mut done) = (chosen.len() as u64, 0);
    for page in in_pages(chosen) {
        match action.apply(scope, &queue, page).await {
            Ok(more) => done += more,
            // The page must still learn of what has been done.
            Err(rejection) if done > 0 => {
                return Ok(json!({ "done": done, "left": 0, "scanned": 0, "error": rejection.1 }));
            }
            Err(rejection) => return Err(rejection),
        }
    }
    let after = after.filter(|_| !is_past).map(|id| id.to_string());
    Ok(
        json!({ "done": done, "left": count.saturating_sub(done), "scanned": scanned, "after": after, "before": before }),
    )
}
