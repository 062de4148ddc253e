//! A queue's settings, as its declaration holds them.

use std::time::Duration;

use bytes::{Buf, BufMut};

use super::fields::{bits, number};
use crate::api::{QueueSettings, QueueSpec};
use crate::queue::rules::Rules;

pub(super) fn encode_rules(rules: &Rules, mut body: &mut [u8]) {
    let settings = rules.settings();
    body.put_u8(bits([
        rules.is_paused,
        settings.discard_expired,
        settings.discard_oldest_when_full,
        rules.dead_age_ms.is_some(),
    ]));
    body.put_u32_le(settings.max_attempts.unwrap_or(0));
    body.put_u64_le(rules.visibility_ms);
    body.put_u64_le(rules.window_ms);
    for optional in [rules.ttl_ms, settings.max_messages, settings.max_bytes, rules.dead_age_ms] {
        body.put_u64_le(optional.unwrap_or(0));
    }
    for text in texts(settings) {
        body.put_u16_le(text.len() as u16);
        body.put_slice(text.as_bytes());
    }
}

pub(super) fn decode_rules(body: &mut &[u8]) -> Option<Rules> {
    let flags = body.try_get_u8().ok().filter(|flags| flags >> 4 == 0)?;
    let optional = |body: &mut &[u8]| number(body).map(|value| Some(value).filter(|&v| v != 0));
    let text = |body: &mut &[u8]| {
        let bytes = body.try_get_u16_le().ok()?;
        Some(str::from_utf8(body.split_off(..usize::from(bytes))?).ok()?.to_owned())
    };
    let spec = QueueSpec(QueueSettings {
        max_attempts: Some(body.try_get_u32_le().ok()?).filter(|&attempts| attempts != 0),
        visibility: Duration::from_millis(number(body)?),
        dedupe_window: Duration::from_millis(number(body)?),
        ttl: optional(body)?.map(Duration::from_millis),
        max_messages: optional(body)?,
        max_bytes: optional(body)?,
        discard_dead_after: Some(Duration::from_millis(number(body)?)).filter(|_| flags & 8 != 0),
        discard_expired: flags & 2 != 0,
        discard_oldest_when_full: flags & 4 != 0,
        name: text(body)?,
        description: text(body)?,
        owner: text(body)?,
    });
    spec.check().is_ok().then(|| Rules::new(spec, flags & 1 != 0))
}

pub(super) fn texts(settings: &QueueSettings) -> [&str; 3] {
    [&settings.name, &settings.description, &settings.owner]
}
