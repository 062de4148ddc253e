//! Queues, their consumers and their schedules.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use futures_lite::future::yield_now;
use leaseq::internal::span_ms;
use leaseq::{MessageState, Page, ScheduleParts, Scheduled};
use serde::Deserialize;
use serde_json::{Value, json};

use super::messages::with_preview;
use super::{Named, PAGE_ROWS};
use crate::operator::json::{queue_settings, unix_ms};
use crate::served::ServedQueue;
use crate::server::access::Need;
use crate::server::broker::Scope;
use crate::server::http::reply::Answer;
use crate::server::http::survey::{Counts, QueueRow, Survey, Trouble};
use crate::server::transport::Desk;

/// How many of a queue's oldest messages are searched for leases.
const SEARCHED_MESSAGES: usize = 5_000;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct List {
    pub(super) search: String,
    sort: Sort,
    pub(super) offset: usize,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Sort {
    #[default]
    Attention,
    Name,
    Ready,
    Delayed,
    Leased,
    Dead,
    Age,
    In,
    Out,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct After {
    after: String,
}

impl Sort {
    /// The largest comes first, and equals stay in the order of their names.
    fn key(self, row: &QueueRow) -> (u64, u64) {
        let rate = |rate: f64| (rate * 1000.0) as u64;
        let first = match self {
            Self::Attention => row.trouble.map_or(0, Trouble::severity),
            Self::Name => return (0, 0),
            Self::Ready => row.counts.ready,
            Self::Delayed => row.counts.delayed,
            Self::Leased => row.counts.leased,
            Self::Dead => row.counts.dead,
            Self::Age => row.counts.age_ms,
            Self::In => rate(row.counts.in_rate),
            Self::Out => rate(row.counts.out_rate),
        };
        (first, row.counts.ready + row.counts.delayed + row.counts.leased)
    }
}

/// The rows from `offset` on, in the order of `key`. Only those up to there are sorted.
pub(super) fn page_of<T, K: Ord>(mut rows: Vec<T>, offset: usize, key: impl Fn(&T) -> K) -> Vec<T> {
    let end = offset.saturating_add(PAGE_ROWS);
    if end < rows.len() {
        rows.select_nth_unstable_by_key(end, &key);
        rows.truncate(end);
    }
    rows.sort_unstable_by_key(key);
    rows.split_off(offset.min(rows.len()))
}

pub(super) async fn list(Scope { served, user }: Scope<'_>, survey: &Survey, query: List) -> Value {
    let found = survey.look().await;
    let (mut totals, mut rows, mut queues, mut stuck) = (Counts::default(), Vec::new(), 0, 0);
    for (name, watched) in found.queues.iter().filter(|(name, _)| user.may(Need::ANY, name)) {
        totals.add(&watched.row.counts);
        (queues, stuck) =
            (queues + 1, stuck + u64::from(watched.row.trouble.is_some_and(Trouble::is_stuck)));
        if name.contains(&query.search) {
            rows.push(((Reverse(query.sort.key(&watched.row)), rows.len()), name, watched));
        }
    }
    let matches = rows.len();
    let rows = page_of(rows, query.offset, |row| row.0).into_iter().map(|(_, name, watched)| {
        json!({ "name": name, "counts": watched.row.counts, "trouble": watched.row.trouble, "spark": watched.spark() })
    });
    let sees_all = user.check_everywhere(Need::ANY).is_ok();
    json!({
        "rows": rows.collect::<Vec<_>>(),
        "matches": matches,
        "queues": queues,
        "stuck": stuck,
        "totals": totals,
        "history": if sees_all { found.total.samples() } else { vec![totals.sample(found.at)] },
        "disk_bytes": served.engine().filter(|_| sees_all).map(|engine| engine.log_stats().disk_bytes),
        "is_complete": found.is_complete,
        "is_outdated": found.is_outdated,
        "is_over_store": served.engine().is_none(),
    })
}

pub(super) async fn one(scope: Scope<'_>, survey: &Survey, Named { name }: Named) -> Answer<Value> {
    let queue = scope.queue(&name)?;
    let (stats, spec) = (queue.stats().await?, queue.spec().await?);
    let found = survey.look().await;
    let watched = found.queues.get(&*name);
    let row = QueueRow::now(&stats, &queue, spec.settings(), watched.map(|it| &it.row));
    let tenants = stats.largest_tenants.iter().map(|it| {
        json!({ "name": it.name, "messages": it.messages, "ready": it.ready, "leased": it.leased, "is_at_limit": it.is_at_limit })
    });
    Ok(json!({
        "counts": row.counts,
        "trouble": row.trouble,
        "is_paused": stats.is_paused,
        "bytes": stats.bytes,
        "held_back": stats.held_back,
        "tenants": stats.tenants,
        "largest_tenants": tenants.collect::<Vec<_>>(),
        "settings": queue_settings(spec.settings()),
        "history": watched.map(|it| it.samples(found.at)).unwrap_or_default(),
        "may_read": scope.user.may(Need::READ, &name),
        "may_change": scope.user.may(Need::ADMIN, &name),
    }))
}

pub(super) async fn consumers(
    scope: Scope<'_>,
    desk: &Desk,
    Named { name }: Named,
) -> Answer<Value> {
    scope.user.check(Need::READ, &name)?;
    let queue = scope.queue(&name)?;
    let (holders, unseen) = holders(scope, &queue).await?;
    let connections = desk.ask(move |broker| broker.consumers().of(&name, 4 * PAGE_ROWS)).await;
    let connections = connections.into_iter().flatten().map(|it| {
        json!({ "name": it.name, "user": it.user, "peer": it.peer.map(|peer| peer.to_string()), "gets": it.gets })
    });
    let holders = holders
        .iter()
        .map(|(name, (leases, until))| json!({ "name": name, "leases": leases, "until": until }));
    Ok(json!({
        "connections": connections.collect::<Vec<_>>(),
        "holders": holders.collect::<Vec<_>>(),
        "unseen_leases": unseen,
        "now": unix_ms(scope.served.now()),
    }))
}

/// For each consumer's name, how many leases it has and when the first ends. Then how many leases were not found.
async fn holders(
    scope: Scope<'_>,
    queue: &ServedQueue,
) -> Answer<(BTreeMap<String, (u64, u64)>, u64)> {
    let (mut holders, mut unseen) = (BTreeMap::new(), queue.stats().await?.leased);
    let mut page = Page::first(PAGE_ROWS);
    for _ in 0..SEARCHED_MESSAGES / PAGE_ROWS {
        let messages =
            if unseen > 0 { scope.served.store().peek(queue.name(), page).await? } else { break };
        let Some(last) = messages.last() else { break };
        page = page.after(last.id());
        for message in &messages {
            if let MessageState::Leased { until, consumer, .. } = message.state() {
                let held =
                    holders.entry(consumer.clone().unwrap_or_default()).or_insert((0, u64::MAX));
                (*held, unseen) =
                    ((held.0 + 1, held.1.min(unix_ms(*until))), unseen.saturating_sub(1));
            }
        }
        yield_now().await;
    }
    Ok((holders, unseen))
}

pub(super) async fn schedules(
    Scope { served, user }: Scope<'_>,
    After { mut after }: After,
) -> Answer<Value> {
    let mut rows = Vec::new();
    let has_more = 'pages: loop {
        let (page, is_last) = served.schedules_after(&after, PAGE_ROWS).await?;
        for scheduled in &page {
            if rows.len() == PAGE_ROWS {
                break 'pages true;
            }
            scheduled.schedule.name().clone_into(&mut after);
            rows.extend(
                user.may(Need::READ, &scheduled.schedule.parts().queue)
                    .then(|| schedule(scheduled)),
            );
        }
        if is_last {
            break false;
        }
        yield_now().await;
    };
    Ok(json!({ "rows": rows, "after": has_more.then_some(after), "now": unix_ms(served.now()) }))
}

fn schedule(scheduled: &Scheduled) -> Value {
    let ScheduleParts { name, queue, message, when, zone, missed, .. } = scheduled.schedule.parts();
    let (cron, every) = when.parts();
    let object = json!({
        "name": name,
        "queue": queue,
        "cron": cron,
        "every_ms": every.map(span_ms),
        "zone": zone,
        "missed": missed.name(),
        "next_at": scheduled.next_at.map(unix_ms),
        "error": scheduled.error,
    });
    with_preview(object, message.parts().payload)
}
