//! Messages and settings as JSON.

use std::time::{SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use leaseq::internal::{span_ms, state_of};
use leaseq::{
    DeadLetter, MessageState, Peeked, QueueSettings, Rate, StoredMessage, StreamSettings,
};
use serde_json::{Value, json};

/// Milliseconds since 1970.
pub fn unix_ms(time: SystemTime) -> u64 {
    span_ms(time.duration_since(UNIX_EPOCH).unwrap_or_default())
}

/// Sets `name` to the bytes as text. If they are not UTF-8, it is null and `NAME_base64` has them.
pub fn with_bytes(mut object: Value, name: &str, bytes: &[u8]) -> Value {
    let text = str::from_utf8(bytes).ok();
    object[name] = text.into();
    if text.is_none() {
        object[format!("{name}_base64")] = BASE64_STANDARD.encode(bytes).into();
    }
    object
}

/// A list and no object, since a name may repeat.
pub fn headers<'a>(headers: impl Iterator<Item = (&'a str, &'a [u8])>) -> Value {
    headers.map(|(name, value)| with_bytes(json!({ "name": name }), "value", value)).collect()
}

/// Adds to `object` what every message has, but for its payload.
pub fn with_attributes(message: &StoredMessage, mut object: Value) -> Value {
    object["id"] = message.id().to_string().into();
    object["priority"] = message.priority().into();
    object["tenant"] = message.tenant().into();
    object["group"] = message.group().into();
    object["dedupe_key"] = message.dedupe_key().into();
    object["replaces"] = message.replaces().into();
    object["enqueued_at"] = unix_ms(message.enqueued_at()).into();
    object["headers"] = headers(message.headers());
    object
}

/// All but the payload of a message in any state.
pub fn peeked(message: &Peeked) -> Value {
    let (state, time, note) = state_of(message.state());
    let is_dead = matches!(message.state(), MessageState::Dead { .. });
    let mut object = json!({
        "state": state,
        "attempts": message.attempts(),
        "deliveries": message.deliveries(),
        "last_error": message.last_error(),
        "expires_at": message.expires_at().map(unix_ms),
    });
    object[if is_dead { "died_at" } else { "until" }] = time.map(unix_ms).into();
    object[if is_dead { "reason" } else { "consumer" }] = note.into();
    with_attributes(message, object)
}

/// All but its payload.
pub fn dead_letter(letter: &DeadLetter) -> Value {
    let object = json!({
        "state": "dead",
        "attempts": letter.attempts(),
        "reason": letter.reason(),
        "died_at": unix_ms(letter.died_at()),
        "last_error": letter.last_error(),
    });
    with_attributes(letter, object)
}

/// Under the names that a manifest gives them.
pub fn queue_settings(settings: &QueueSettings) -> Value {
    let rate = |rate: Rate| json!({ "count": rate.count, "period_ms": span_ms(rate.period) });
    json!({
        "name": settings.name,
        "description": settings.description,
        "owner": settings.owner,
        "max_attempts": settings.max_attempts,
        "visibility_ms": span_ms(settings.visibility),
        "dedupe_window_ms": span_ms(settings.dedupe_window),
        "ttl_ms": settings.ttl.map(span_ms),
        "max_messages": settings.max_messages,
        "max_bytes": settings.max_bytes,
        "discard_expired": settings.discard_expired,
        "discard_dead_after_ms": settings.discard_dead_after.map(span_ms),
        "discard_oldest_when_full": settings.discard_oldest_when_full,
        "max_leased": settings.max_leased,
        "max_leased_per_tenant": settings.max_leased_per_tenant,
        "rate_limit": settings.rate_limit.map(rate),
        "rate_limit_per_tenant": settings.rate_limit_per_tenant.map(rate),
        "dead_letter_to": settings.dead_letter_to,
    })
}

/// Under the names that the wire gives them.
pub fn stream_settings(settings: &StreamSettings) -> Value {
    json!({
        "name": settings.name,
        "max_bytes": settings.max_bytes,
        "max_age_ms": settings.max_age.map(span_ms),
        "dedupe_window_ms": span_ms(settings.dedupe_window),
    })
}
