//! Browsing a queue's messages.

use std::time::{Duration, Instant};

use futures_lite::future::yield_now;
use hyper::StatusCode;
use hyper::header::{CONTENT_DISPOSITION, HeaderValue};
use leaseq::{MessageId, Page, Peeked, StoredMessage};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{PAGE_ROWS, token};
use crate::operator::json::{self, unix_ms, with_bytes};
use crate::operator::{Filter, Listed};
use crate::server::access::Need;
use crate::server::broker::Scope;
use crate::server::http::downloads::Downloads;
use crate::server::http::reply::{self, Answer, Rejection};

/// How much of a payload a row shows, and how much an opened message does.
const PREVIEW_BYTES: usize = 256;
const SHOWN_BYTES: usize = 256 << 10;
/// One request searches for this long, and then answers with what it has and a cursor.
const SEARCH_TIME: Duration = Duration::from_millis(100);
const SEARCH_PAGE: usize = 64;

/// Which messages a request is about. An empty field chooses all, so a mistyped one is refused.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Choice {
    pub(super) name: String,
    dead: bool,
    tenant: String,
    group: String,
    header: String,
    reason: String,
    after: String,
}

#[derive(Deserialize)]
pub(super) struct One {
    name: String,
    id: String,
}

/// Where a search has ended.
pub(super) struct Searched {
    pub(super) scanned: usize,
    /// `None` at the end of the queue.
    pub(super) after: Option<MessageId>,
}

impl Choice {
    /// Hands `take` each chosen message and its attributes' JSON, until that returns false or the time is up.
    pub(super) async fn search(
        &self,
        scope: Scope<'_>,
        mut take: impl FnMut(&StoredMessage, &dyn Fn() -> Value) -> bool,
    ) -> Answer<Searched> {
        let (store, queue) = (scope.served.store(), scope.queue(&self.name)?);
        if self.dead {
            let fetch = async |page| store.dead_letters(queue.name(), page).await;
            self.search_in(fetch, |letter| take(letter, &|| json::dead_letter(letter))).await
        } else {
            let fetch = async |page| store.peek(queue.name(), page).await;
            self.search_in(fetch, |message| take(message, &|| json::peeked(message))).await
        }
    }

    async fn search_in<T: Listed>(
        &self,
        fetch: impl AsyncFn(Page) -> leaseq::Result<Vec<T>>,
        mut take: impl FnMut(&T) -> bool,
    ) -> Answer<Searched> {
        let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
        let (tenant, group, reason) =
            (given(&self.tenant), given(&self.group), given(&self.reason));
        let filter =
            Filter { tenant, group, reason, header: given(&self.header).into_iter().collect() };
        let (mut after, mut scanned, began) = (token(&self.after)?, 0, Instant::now());
        // A store's payloads are copies, so a page grows only while they are small.
        let mut count = 1;
        loop {
            let page = fetch(after.into_iter().fold(Page::first(count), Page::after)).await?;
            for message in &page {
                if filter.has(message) && !take(message) {
                    return Ok(Searched { scanned, after });
                }
                (scanned, after) = (scanned + 1, Some(message.id()));
            }
            if page.len() < count || began.elapsed() > SEARCH_TIME {
                return Ok(Searched { scanned, after: after.filter(|_| page.len() == count) });
            }
            let bytes: usize = page.iter().map(|message| message.payload().len()).sum();
            count = if bytes < SHOWN_BYTES { SEARCH_PAGE.min(count * 4) } else { 1 };
            yield_now().await;
        }
    }
}

pub(super) async fn list(scope: Scope<'_>, choice: Choice) -> Answer<Value> {
    scope.user.check(Need::READ, &choice.name)?;
    let mut rows = Vec::new();
    let take = |message: &StoredMessage, attributes: &dyn Fn() -> Value| {
        (rows.len() < PAGE_ROWS)
            .then(|| rows.push(with_preview(attributes(), message.payload())))
            .is_some()
    };
    let Searched { scanned, after } = choice.search(scope, take).await?;
    let (after, now) = (after.map(|id| id.to_string()), unix_ms(scope.served.now()));
    Ok(json!({ "rows": rows, "scanned": scanned, "after": after, "now": now }))
}

pub(super) async fn one(scope: Scope<'_>, one: One) -> Answer<Value> {
    let message = find(scope, one).await?;
    Ok(with_start(json::peeked(&message), message.payload(), SHOWN_BYTES))
}

/// All of it, as a file that no browser shows or runs.
pub(super) async fn payload(scope: Scope<'_>, downloads: &Downloads, one: One) -> Answer {
    let mut response = reply::whole(
        "application/octet-stream",
        downloads.copy(find(scope, one).await?.payload())?,
    );
    response.headers_mut().insert(CONTENT_DISPOSITION, HeaderValue::from_static("attachment"));
    Ok(response)
}

async fn find(scope: Scope<'_>, One { name, id }: One) -> Answer<Peeked> {
    scope.user.check(Need::READ, &name)?;
    let gone = || {
        Rejection::new(StatusCode::NOT_FOUND, "the message is gone; it may have been acknowledged")
    };
    scope.served.store().find(&name, id.parse()?).await?.ok_or_else(gone)
}

pub(super) fn with_preview(object: Value, payload: &[u8]) -> Value {
    with_start(object, payload, PREVIEW_BYTES)
}

/// Adds up to `most` bytes of the payload, and its length. Text is not cut within a character.
fn with_start(mut object: Value, payload: &[u8], most: usize) -> Value {
    let mut start = &payload[..payload.len().min(most)];
    if let Err(error) = str::from_utf8(start)
        && error.error_len().is_none()
        && payload.len() > most
    {
        start = &start[..error.valid_up_to()];
    }
    object["payload_bytes"] = payload.len().into();
    object["is_cut"] = (start.len() < payload.len()).into();
    with_bytes(object, "payload", start)
}
