//! Reading replies. Each function gives `None` for the wrong shape, and ignores fields that a newer
//! server has added.

use std::str::FromStr;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use leaseq::{
    DeadLetter, Enqueued, Lease, Message, MessageState, NewEvent, Peeked, QueueSet, QueueSpec,
    QueueStats, Rate, Receipt, Schedule, Scheduled, Setting, StoredMessage, StreamEvent,
    StreamPosition, StreamSpec, StreamStats, TenantStats, Update, When, internal,
};

use crate::resp::Value;

pub(super) fn ok(reply: &Value) -> Option<()> {
    (reply.as_str()? == "OK").then_some(())
}

/// From the reply to `INFO`.
pub(super) fn is_disk(reply: &Value) -> Option<bool> {
    Some(reply.as_str()?.lines().any(|line| line == "durability:disk"))
}

pub(super) fn flag(reply: &Value) -> Option<bool> {
    reply.as_u64().map(|number| number != 0)
}

pub(super) fn count(reply: &Value) -> Option<usize> {
    reply.as_u64()?.try_into().ok()
}

pub(super) fn list<T>(reply: &Value, row: impl Fn(&Value) -> Option<T>) -> Option<Vec<T>> {
    reply.as_list()?.iter().map(row).collect()
}

pub(super) fn names(reply: &Value) -> Option<Vec<String>> {
    list(reply, token)
}

/// A value that may be nil.
pub(super) fn optional<'a, T>(
    value: &'a Value,
    parse: impl FnOnce(&'a Value) -> Option<T>,
) -> Option<Option<T>> {
    if *value == Value::Nil { Some(None) } else { parse(value).map(Some) }
}

/// From the text of `INFO`, in which an older server has no such line.
pub(super) fn directory_id(reply: &Value) -> Option<Option<u64>> {
    let digits = reply.as_str()?.lines().find_map(|line| line.strip_prefix("directory_id:"));
    digits.map(|digits| u64::from_str_radix(digits, 16)).transpose().ok()
}

pub(super) fn enqueued(row: &Value) -> Option<Enqueued> {
    let [id, is_duplicate, ..] = row.as_list()? else { return None };
    Some(Enqueued::new(token(id)?, flag(is_duplicate)?))
}

pub(super) fn lease(row: &Value) -> Option<Lease> {
    let (message, [receipt, attempt], rest) = stored(row, 1)?;
    // An older server's row ends before this field.
    let ttl_left = optional(rest.first().unwrap_or(&Value::Nil), span)?;
    let lease = Lease::new(message, token::<Receipt>(receipt)?.token(), attempts(attempt)?);
    let deliveries = rest.get(3).map_or(Some(lease.attempt()), attempts)?;
    Some(lease.with_ttl_left(ttl_left).with_deliveries(deliveries))
}

pub(super) fn lease_of<'s>(set: &'s QueueSet, row: &Value) -> Option<(&'s str, Lease)> {
    let [queue, fields, ..] = row.as_list()? else { return None };
    Some((set.member(queue.as_str()?)?, lease(fields)?))
}

pub(super) fn scheduled(map: &Value) -> Option<Scheduled> {
    let text = |name| map.field(name)?.as_str();
    let message = Message::owned(map.field("payload")?.as_bytes()?.clone())
        .priority(map.field("priority")?.as_u64()?.try_into().ok()?)
        .delay(span(map.field("delay_ms")?)?)
        .replace(flag(map.field("replace")?)?);
    let message = set(message, map.field("ttl_ms")?, span, Message::ttl)?;
    let message = set(message, map.field("max_delay_ms")?, span, Message::max_delay)?;
    let message = set(message, map.field("tenant")?, Value::as_str, Message::tenant)?;
    let message = set(message, map.field("group")?, Value::as_str, Message::group)?;
    let message = set(message, map.field("dedupe_key")?, Value::as_str, Message::dedupe_key)?;
    let when =
        text("cron").map(When::cron).or_else(|| span(map.field("every_ms")?).map(When::Every))?;
    let schedule = Schedule::new(
        text("name")?,
        when,
        text("queue")?,
        with_headers(message, map.field("headers")?, message_header)?,
    );
    let schedule = set(
        schedule.missed(token(map.field("missed")?)?),
        map.field("zone")?,
        Value::as_str,
        Schedule::zone,
    )?;
    Some(internal::scheduled(
        schedule,
        optional(map.field("next_at")?, time)?,
        optional(map.field("error")?, token)?,
    ))
}

pub(super) fn dead_letter(row: &Value) -> Option<DeadLetter> {
    let (message, [spent, reason], rest @ [died_at, ..]) = stored(row, 1)? else { return None };
    let dead = DeadLetter::new(message, attempts(spent)?, token(reason)?, time(died_at)?);
    Some(dead.with_last_error(rest.get(3).and_then(token)))
}

pub(super) fn peeked(row: &Value) -> Option<Peeked> {
    let (message, [spent, state], rest @ [until, consumer, ..]) = stored(row, 2)? else {
        return None;
    };
    let state = match state.as_str()? {
        "ready" => MessageState::Ready,
        "delayed" => internal::delayed(time(until)?),
        "leased" => internal::leased(time(until)?, optional(consumer, token)?),
        "dead" => internal::dead(time(until)?, token(consumer)?),
        _ => return None,
    };
    // An older server's row ends before the count of deliveries.
    let counts = [attempts(spent)?, attempts(rest.get(4).unwrap_or(spent))?];
    Some(internal::peeked(
        message,
        counts,
        state,
        rest.get(5).and_then(token),
        rest.get(6).and_then(time),
    ))
}

pub(super) fn stats(map: &Value) -> Option<QueueStats> {
    let (number, mut stats) = (|name| map.field(name)?.as_u64(), QueueStats::default());
    (stats.ready, stats.delayed) = (number("ready")?, number("delayed")?);
    (stats.leased, stats.dead) = (number("leased")?, number("dead")?);
    (stats.bytes, stats.discarded) = (number("bytes")?, number("discarded")?);
    (stats.enqueued, stats.delivered) = (number("enqueued")?, number("delivered")?);
    stats.acked = number("acked")?;
    stats.oldest_ready_age = optional(map.field("oldest_ready_age_ms")?, span)?;
    stats.is_paused = flag(map.field("paused")?)?;
    // An older server has none of these.
    (stats.held_back, stats.tenants) =
        (number("held_back").unwrap_or(0), number("tenants").unwrap_or(0));
    stats.routed = number("routed").unwrap_or(0);
    stats.largest_tenants =
        map.field("largest_tenants").map_or(Some(Vec::new()), |rows| list(rows, tenant))?;
    Some(stats)
}

fn tenant(row: &Value) -> Option<TenantStats> {
    let [name, messages, ready, leased, is_at_limit, ..] = row.as_list()? else { return None };
    let mut tenant = TenantStats::default();
    (tenant.name, tenant.messages, tenant.ready) =
        (token(name)?, messages.as_u64()?, ready.as_u64()?);
    (tenant.leased, tenant.is_at_limit) = (leased.as_u64()?, flag(is_at_limit)?);
    Some(tenant)
}

pub(super) fn spec(map: &Value) -> Option<QueueSpec> {
    let text = |name| map.field(name)?.as_str();
    let spec = QueueSpec::new(text("name")?)
        .description(text("description")?)
        .owner(text("owner")?)
        .visibility(span(map.field("visibility_ms")?)?)
        .dedupe_window(span(map.field("dedupe_window_ms")?)?)
        .discard_expired(flag(map.field("discard_expired")?)?)
        .discard_oldest_when_full(flag(map.field("discard_oldest_when_full")?)?)
        .unlimited_attempts();
    let spec = set(spec, map.field("max_attempts")?, attempts, QueueSpec::max_attempts)?;
    let spec = set(spec, map.field("ttl_ms")?, span, QueueSpec::ttl)?;
    let spec = set(spec, map.field("max_messages")?, Value::as_u64, QueueSpec::max_messages)?;
    let spec = set(spec, map.field("max_bytes")?, Value::as_u64, QueueSpec::max_bytes)?;
    let spec = set(spec, map.field("discard_dead_after_ms")?, span, QueueSpec::discard_dead_after)?;
    // An older server has no limits, and routes nothing.
    let count = |name| map.field(name).and_then(attempts);
    let rate = |name, period| Some(Rate::new(count(name)?, span(map.field(period)?)?));
    let limits = [
        Setting::MaxLeased(count("max_leased")),
        Setting::MaxLeasedPerTenant(count("max_leased_per_tenant")),
        Setting::RateLimit(rate("rate_limit", "rate_limit_ms")),
        Setting::RateLimitPerTenant(rate("rate_limit_per_tenant", "rate_limit_per_tenant_ms")),
        Setting::DeadLetterTo(map.field("dead_letter_to").and_then(token)),
    ];
    Some(limits.into_iter().fold(spec, QueueSpec::with))
}

pub(super) fn stream_spec(map: &Value) -> Option<StreamSpec> {
    let spec = StreamSpec::new(map.field("name")?.as_str()?);
    let spec = set(spec, map.field("max_bytes")?, Value::as_u64, StreamSpec::max_bytes)?;
    let spec = map
        .field("dedupe_window_ms")
        .and_then(span)
        .into_iter()
        .fold(spec, StreamSpec::dedupe_window);
    set(spec, map.field("max_age_ms")?, span, StreamSpec::max_age)
}

pub(super) fn stream_stats(map: &Value) -> Option<StreamStats> {
    let (number, mut stats) = (|name| map.field(name)?.as_u64(), StreamStats::default());
    (stats.first, stats.tip, stats.bytes) = (number("first")?, number("tip")?, number("bytes")?);
    (stats.live_followers, stats.resets) = (number("live_followers")?, number("resets")?);
    stats.evictions = number("evictions")?;
    stats.positions = list(map.field("positions")?, |row| {
        let [name, position, lag, rest @ ..] = row.as_list()? else { return None };
        // A server that sends no such count has the missed events in `lag`.
        let missed = rest.first().map_or(Some(0), Value::as_u64)?;
        Some(internal::named_position(token(name)?, token(position)?, lag.as_u64()?, missed))
    })?;
    Some(stats)
}

pub(super) fn position(row: &Value) -> Option<StreamPosition> {
    token(row.as_list()?.get(1)?)
}

pub(super) fn event(fields: &[Value]) -> Option<StreamEvent> {
    let [_, payload, position, rest @ ..] = fields else { return None };
    let event = NewEvent::new(payload.as_bytes()?.clone());
    let (event, appended_at) = match rest {
        [appended_at, headers, ..] => (
            with_headers(event, headers, |it, name, value| it.header(name, value))?,
            time(appended_at)?,
        ),
        // An older server sends neither.
        _ => (event, SystemTime::UNIX_EPOCH),
    };
    Some(internal::stream_event(token(position)?, event, appended_at))
}

/// A part of a backup: a file's name, and its next bytes.
pub(super) fn chunk(row: &Value) -> Option<(String, Bytes)> {
    let [file, bytes, ..] = row.as_list()? else { return None };
    Some((token(file)?, bytes.as_bytes()?.clone()))
}

/// Whether a push has a word that this client does not know, as a later server's may.
pub(super) fn is_newer_push(push: &[Value]) -> bool {
    let is_known = |word| matches!(word, "event" | "delta" | "tip" | "reset" | "error");
    push.first().and_then(Value::as_str).is_some_and(|word| !is_known(word))
}

/// A push that is no error.
pub(super) fn update(push: &[Value]) -> Option<Update> {
    let (word, fields) = push.split_first()?;
    Some(match (word.as_str()?, fields) {
        ("event", _) => Update::Event(event(fields)?),
        ("delta", [payload, ..]) => Update::Delta(payload.as_bytes()?.clone()),
        ("tip", [seq, ..]) => Update::Tip(seq.as_u64()?),
        ("reset", [delivered, tip, ..]) => internal::reset(delivered.as_u64()?, tip.as_u64()?),
        _ => return None,
    })
}

/// The message in a row, the two fields after its id, and the fields after the message. The first `own` of those
/// are the row's own, and the message's tenant follows them, unless the server is older.
fn stored(row: &Value, own: usize) -> Option<(StoredMessage, [&Value; 2], &[Value])> {
    let (fields, rest) = row.as_list()?.split_first_chunk()?;
    let [id, second, third, payload, group, headers, priority, key, enqueued_at] = fields;
    let message = Message::owned(payload.as_bytes()?.clone());
    let message = message.priority(priority.as_u64()?.try_into().ok()?);
    let message = set(message, group, Value::as_str, Message::group)?;
    let mut message = set(message, key, Value::as_str, Message::dedupe_key)?;
    if let Some([tenant, replaces, ..]) = rest.get(own..) {
        message = set(message.replace(flag(replaces)?), tenant, Value::as_str, Message::tenant)?;
    }
    let message = StoredMessage::new(
        token(id)?,
        with_headers(message, headers, message_header)?,
        time(enqueued_at)?,
    );
    Some((message, [second, third], rest))
}

fn with_headers<B>(builder: B, headers: &Value, add: impl Fn(B, &str, &Bytes) -> B) -> Option<B> {
    let mut pairs = headers.as_list()?.chunks_exact(2);
    pairs.try_fold(builder, |builder, pair| {
        Some(add(builder, pair[0].as_str()?, pair[1].as_bytes()?))
    })
}

fn message_header<'a>(message: Message<'a>, name: &str, value: &Bytes) -> Message<'a> {
    message.header(name, value)
}

/// Calls a builder's method, unless the value is nil.
fn set<'a, B, T>(
    builder: B,
    value: &'a Value,
    parse: impl FnOnce(&'a Value) -> Option<T>,
    method: impl FnMut(B, T) -> B,
) -> Option<B> {
    Some(optional(value, parse)?.into_iter().fold(builder, method))
}

fn token<T: FromStr>(value: &Value) -> Option<T> {
    value.as_str()?.parse().ok()
}

fn attempts(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}

fn span(value: &Value) -> Option<Duration> {
    value.as_u64().map(Duration::from_millis)
}

fn time(value: &Value) -> Option<SystemTime> {
    SystemTime::UNIX_EPOCH.checked_add(span(value)?)
}
