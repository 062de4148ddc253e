//! Reading a line of an export.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use leaseq::Message;
use leaseq::internal::ALL_FEATURES;
use serde::Deserialize;
use serde::de::IgnoredAny;

/// An unknown field is refused, since a mistyped one would be lost in silence.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Line {
    payload: Option<String>,
    payload_base64: Option<String>,
    priority: u8,
    tenant: Option<String>,
    group: Option<String>,
    dedupe_key: Option<String>,
    headers: Vec<Header>,
    state: Option<String>,
    until: Option<u64>,
    expires_at: Option<u64>,
    // The message's past, which a new one does not take over.
    id: IgnoredAny,
    enqueued_at: IgnoredAny,
    replaces: IgnoredAny,
    attempts: IgnoredAny,
    deliveries: IgnoredAny,
    consumer: IgnoredAny,
    last_error: IgnoredAny,
    reason: IgnoredAny,
    died_at: IgnoredAny,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Header {
    name: String,
    value: Option<String>,
    value_base64: Option<String>,
}

/// The message that a line stands for at `now`, checked against the limits of every store. The error says what is wrong.
pub fn parse_line(text: &[u8], now: SystemTime) -> Result<Message<'static>, String> {
    // serde would take an array for a struct's fields in order.
    if !text.trim_ascii_start().starts_with(b"{") {
        return Err(r#"it is no JSON object; write it like {"payload":"resize 42"}"#.into());
    }
    let line: Line = serde_json::from_slice(text)
        .map_err(|error| error.to_string().replace(" at line 1 column ", " at column "))?;
    let time = |ms| UNIX_EPOCH + Duration::from_millis(ms);
    let mut message =
        Message::from(bytes("payload", line.payload, line.payload_base64)?).priority(line.priority);
    message = line.tenant.into_iter().fold(message, Message::tenant);
    message = line.group.into_iter().fold(message, Message::group);
    message = line.dedupe_key.into_iter().fold(message, Message::dedupe_key);
    for Header { name, value, value_base64 } in line.headers {
        message = message.header(name, bytes("value", value, value_base64)?);
    }
    // The `until` of a leased message is the end of its lease.
    let delayed_until =
        line.until.filter(|_| matches!(line.state.as_deref(), None | Some("delayed")));
    message = delayed_until.map(time).into_iter().fold(message, Message::deliver_at);
    let ttl = line.expires_at.map(|ms| time(ms).duration_since(now).unwrap_or_default());
    message = ttl.into_iter().fold(message, |it, ttl| it.ttl(ttl.max(Duration::from_millis(1))));
    let checked = ALL_FEATURES.check_batch(std::slice::from_ref(&message), usize::MAX);
    checked.map(|()| message).map_err(|error| error.to_string())
}

fn bytes(name: &str, text: Option<String>, base64: Option<String>) -> Result<Vec<u8>, String> {
    match (text, base64) {
        (Some(text), None) => Ok(text.into_bytes()),
        (None, Some(text)) => {
            BASE64_STANDARD.decode(text).map_err(|it| format!("{name}_base64 is not base64: {it}"))
        }
        _ => Err(format!("it must have either {name} or {name}_base64")),
    }
}
