//! Streams, their followers and their events.

use std::cmp::Reverse;

use leaseq::{ErrorKind, StreamEvent, StreamPosition};
use serde::Deserialize;
use serde_json::{Value, json};

use super::messages::with_preview;
use super::queues::{List, page_of};
use super::{Named, PAGE_ROWS};
use crate::operator::json::{self, stream_settings, unix_ms};
use crate::server::access::Need;
use crate::server::broker::Scope;
use crate::server::http::reply::Answer;
use crate::server::http::survey::{StreamRow, Survey};

#[derive(Deserialize)]
pub(super) struct Events {
    name: String,
    /// The page ends with the event before this sequence, or else with the newest.
    before: Option<u64>,
}

pub(super) async fn list(scope: Scope<'_>, survey: &Survey, query: List) -> Value {
    let found = survey.look().await;
    let rows = found
        .streams
        .iter()
        .filter(|(name, _)| name.contains(&query.search) && scope.user.may(Need::ANY, name));
    let rows: Vec<_> = rows.collect();
    let matches = rows.len();
    let rows =
        page_of(rows, query.offset, |&(name, it)| (Reverse((it.row.missed > 0, it.row.lag)), name));
    let rows = rows
        .iter()
        .map(|(name, it)| json!({ "name": name, "counts": it.row, "spark": it.spark() }));
    json!({ "rows": rows.collect::<Vec<_>>(), "matches": matches, "is_complete": found.is_complete })
}

pub(super) async fn one(scope: Scope<'_>, survey: &Survey, Named { name }: Named) -> Answer<Value> {
    let stream = scope.stream(&name)?;
    let (stats, found) = (stream.stats()?, survey.look().await);
    let watched = found.streams.get(&*name);
    let followers = page_of(stats.positions.iter().collect(), 0, |&it| {
        (Reverse((it.missed, it.lag)), &it.name)
    });
    let followers = followers.iter().map(|it| json!({ "name": it.name, "seq": it.position.seq(), "lag": it.lag, "missed": it.missed }));
    Ok(json!({
        "counts": StreamRow::new(&stats, watched.map_or(0.0, |it| it.row.in_rate)),
        "followers": followers.collect::<Vec<_>>(),
        "settings": stream_settings(stream.spec().settings()),
        "history": watched.map(|it| it.samples(found.at)).unwrap_or_default(),
        "may_read": scope.user.may(Need::FOLLOW, &name),
    }))
}

/// Newest first.
pub(super) fn events(scope: Scope<'_>, Events { name, before }: Events) -> Answer<Value> {
    scope.user.check(Need::FOLLOW, &name)?;
    let stream = scope.stream(&name)?;
    let last = stream.tip()?.seq().min(before.map_or(u64::MAX, |seq| seq.saturating_sub(1)));
    let after = last.saturating_sub(PAGE_ROWS as u64);
    let events = match stream.read(after, PAGE_ROWS) {
        Err(error) if error.kind() == ErrorKind::Trimmed => {
            stream.read(StreamPosition::OLDEST, PAGE_ROWS)
        }
        events => events,
    }?;
    let row = |event: &StreamEvent| {
        let (at, headers) = (unix_ms(event.appended_at()), json::headers(event.headers()));
        with_preview(
            json!({ "seq": event.seq(), "appended_at": at, "headers": headers }),
            event.payload(),
        )
    };
    let rows: Vec<_> = events.iter().rev().filter(|event| event.seq() <= last).map(row).collect();
    Ok(json!({ "rows": rows, "before": (after > stream.oldest()?.seq()).then_some(after + 1) }))
}
