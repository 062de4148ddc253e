//! A queue's settings, as its declaration holds them.

use std::time::Duration;

use bytes::{Buf, BufMut};

use super::fields::{bits, number};
use crate::api::{QueueSettings, QueueSpec, Rate};
use crate::clock::span_ms;
use crate::queue::rules::Rules;

/// The name of the queue in which an engine keeps its schedules. No user's queue can have it, and it sorts first.
pub(crate) const SCHEDULES_QUEUE: &str = "$schedules";

/// After the texts come fields of a tag, a length and a value, for the settings that are set.
const MAX_LEASED: u8 = 1;
const MAX_LEASED_PER_TENANT: u8 = 2;
const RATE_LIMIT: u8 = 3;
const RATE_LIMIT_PER_TENANT: u8 = 4;
const DEAD_LETTER_TO: u8 = 5;

pub(super) fn rules_bytes(rules: &Rules) -> usize {
    let mut bytes = 53 + texts(rules.settings()).iter().map(|text| 2 + text.len()).sum::<usize>();
    each_field(rules.settings(), |_, value| bytes += 2 + value.len());
    bytes
}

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
    each_field(settings, |tag, value| {
        body.put_slice(&[tag, value.len() as u8]);
        body.put_slice(value);
    });
}

pub(super) fn decode_rules(body: &mut &[u8]) -> Option<Rules> {
    let flags = body.try_get_u8().ok().filter(|flags| flags >> 4 == 0)?;
    let optional = |body: &mut &[u8]| number(body).map(|value| Some(value).filter(|&v| v != 0));
    let text = |body: &mut &[u8]| {
        let bytes = body.try_get_u16_le().ok()?;
        Some(str::from_utf8(body.split_off(..usize::from(bytes))?).ok()?.to_owned())
    };
    let mut settings = QueueSettings {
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
        ..QueueSpec::new("").0
    };
    while let Ok(tag) = body.try_get_u8() {
        let bytes = body.try_get_u8().ok()?;
        read_field(tag, body.split_off(..usize::from(bytes))?, &mut settings)?;
    }
    let is_own = settings.name == SCHEDULES_QUEUE && settings.check().is_ok();
    let spec = QueueSpec(settings);
    (is_own || spec.check().is_ok()).then(|| Rules::new(spec, flags & 1 != 0))
}

fn texts(settings: &QueueSettings) -> [&str; 3] {
    [&settings.name, &settings.description, &settings.owner]
}

fn each_field(set: &QueueSettings, mut field: impl FnMut(u8, &[u8])) {
    for (tag, most) in
        [(MAX_LEASED, set.max_leased), (MAX_LEASED_PER_TENANT, set.max_leased_per_tenant)]
    {
        most.inspect(|most| field(tag, &most.to_le_bytes()));
    }
    for (tag, rate) in
        [(RATE_LIMIT, set.rate_limit), (RATE_LIMIT_PER_TENANT, set.rate_limit_per_tenant)]
    {
        if let Some(Rate { count, period }) = rate {
            field(tag, &[&count.to_le_bytes()[..], &span_ms(period).to_le_bytes()].concat());
        }
    }
    set.dead_letter_to.iter().for_each(|queue| field(DEAD_LETTER_TO, queue.as_bytes()));
}

/// `None` if the field is unknown, malformed or repeated. A setting that is not understood must not be ignored.
fn read_field(tag: u8, mut value: &[u8], set: &mut QueueSettings) -> Option<()> {
    if tag == DEAD_LETTER_TO {
        let queue = str::from_utf8(value).ok()?.to_owned();
        return set.dead_letter_to.replace(queue).is_none().then_some(());
    }
    let count = value.try_get_u32_le().ok()?;
    let mut rate = || Some(Rate { count, period: Duration::from_millis(number(&mut value)?) });
    let is_first = match tag {
        MAX_LEASED => set.max_leased.replace(count).is_none(),
        MAX_LEASED_PER_TENANT => set.max_leased_per_tenant.replace(count).is_none(),
        RATE_LIMIT => set.rate_limit.replace(rate()?).is_none(),
        RATE_LIMIT_PER_TENANT => set.rate_limit_per_tenant.replace(rate()?).is_none(),
        _ => return None,
    };
    (is_first && value.is_empty()).then_some(())
}
