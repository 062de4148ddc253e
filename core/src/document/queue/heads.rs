//! The format's version, which starts every head, and what the heads of messages and their like hold.

use std::time::Duration;

use bytes::Bytes;

use super::catalog::Declared;
use super::layout::{Id, Rank};
use super::message::{LeaseToken, MessageHead, Phase};
use crate::api::attributes::{Attributes, HeadNotes};
use crate::api::{QueueSettings, QueueSpec, Rate};
use crate::clock::{Millis, span_ms};
use crate::document::codec::{Reader, Writer};
use crate::document::port::Document;
use crate::error::{Error, ErrorKind, Result};
use crate::limits::{self, HIGHEST_PRIORITY};

const FORMAT: u8 = 2;

pub(super) trait Head: Sized {
    /// The earliest version that can hold it. So version 0.1.0 shares a queue until that uses what it does not know.
    fn format(&self) -> u8 {
        1
    }

    fn write(&self, out: &mut Writer);

    fn read(fields: &mut Reader<'_>) -> Option<Self>;

    fn encode(&self) -> Bytes {
        let mut out = Writer(Vec::with_capacity(64));
        self.write(out.u8(self.format()));
        out.0.into()
    }

    fn decode(document: &Document) -> Result<Self> {
        let mut fields = Reader(&document.head);
        match fields.u8() {
            Some(format @ 1..=FORMAT) => Self::read(&mut fields)
                .filter(|head| fields.0.is_empty() && head.format() == format),
            Some(0) | None => None,
            Some(newer) => {
                let text = format!(
                    "document {:?} has format {newer}, but this leaseq reads up to {FORMAT}; \
                     use a newer leaseq",
                    document.key
                );
                return Err(Error::new(ErrorKind::NewerFormat, text));
            }
        }
        .ok_or_else(|| damaged(&document.key))
    }
}

pub(super) fn damaged(key: &str) -> Error {
    let text = format!("document {key:?} is not as leaseq wrote it; restore it from a backup");
    Error::new(ErrorKind::Damaged, text)
}

/// A group that has members which are ready, or one which holds it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Group {
    /// The member that holds the group, or else the best of the ready ones.
    pub(super) lead: Rank,
    /// How many ready members wait behind it.
    pub(super) parked: u64,
}

/// A dedupe key that is taken, or was.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct TakenKey {
    pub(super) by: Id,
    /// `NEVER` while the message exists.
    pub(super) until: Millis,
}

/// How many messages a queue has discarded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Discards(pub(super) u64);

impl Head for Group {
    fn write(&self, out: &mut Writer) {
        out.u8(self.lead.lag).u64(self.lead.id.0).u64(self.parked);
    }

    fn read(fields: &mut Reader<'_>) -> Option<Self> {
        let lead = Rank { lag: fields.u8()?, id: Id(fields.u64()?) };
        Some(Self { lead, parked: fields.u64()? })
    }
}

impl Head for TakenKey {
    fn write(&self, out: &mut Writer) {
        out.u64(self.by.0).u64(self.until.0);
    }

    fn read(fields: &mut Reader<'_>) -> Option<Self> {
        Some(Self { by: Id(fields.u64()?), until: time(fields)? })
    }
}

impl Head for Discards {
    fn write(&self, out: &mut Writer) {
        out.u64(self.0);
    }

    fn read(fields: &mut Reader<'_>) -> Option<Self> {
        fields.u64().map(Self)
    }
}

impl Head for Declared {
    fn format(&self) -> u8 {
        let set = self.spec.settings();
        let has_caps = set.max_messages.or(set.max_bytes).is_some() || set.discard_oldest_when_full;
        let has_limits = set.max_leased.or(set.max_leased_per_tenant).is_some()
            || set.rate_limit.or(set.rate_limit_per_tenant).is_some();
        1 + u8::from(has_caps || has_limits || self.limits_epoch > 0)
    }

    fn write(&self, out: &mut Writer) {
        let set = self.spec.settings();
        out.bytes(&set.name).bytes(&set.description).bytes(&set.owner);
        out.option(set.max_attempts, Writer::u32);
        out.u64(span_ms(set.visibility)).u64(span_ms(set.dedupe_window));
        out.option(set.ttl.map(span_ms), Writer::u64).u8(set.discard_expired.into());
        out.option(set.discard_dead_after.map(span_ms), Writer::u64);
        if self.format() == 1 {
            return;
        }
        out.option(set.max_messages, Writer::u64).option(set.max_bytes, Writer::u64);
        out.u8(set.discard_oldest_when_full.into());
        out.option(set.max_leased, Writer::u32).option(set.max_leased_per_tenant, Writer::u32);
        for rate in [set.rate_limit, set.rate_limit_per_tenant] {
            out.option(rate, |out, rate| out.u32(rate.count).u64(span_ms(rate.period)));
        }
        out.u64(self.limits_epoch);
    }

    fn read(fields: &mut Reader<'_>) -> Option<Self> {
        let span = |fields: &mut Reader<'_>| fields.u64().map(Duration::from_millis);
        let rate = |fields: &mut Reader<'_>| Some(Rate::new(fields.u32()?, span(fields)?));
        let (defaults, mut limits_epoch) = (QueueSpec::new(fields.text()?).0, 0);
        let mut set = QueueSettings {
            description: fields.text()?,
            owner: fields.text()?,
            max_attempts: fields.option(Reader::u32)?,
            visibility: span(fields)?,
            dedupe_window: span(fields)?,
            ttl: fields.option(span)?,
            discard_expired: fields.flag()?,
            discard_dead_after: fields.option(span)?,
            ..defaults
        };
        if !fields.0.is_empty() {
            set = QueueSettings {
                max_messages: fields.option(Reader::u64)?,
                max_bytes: fields.option(Reader::u64)?,
                discard_oldest_when_full: fields.flag()?,
                max_leased: fields.option(Reader::u32)?,
                max_leased_per_tenant: fields.option(Reader::u32)?,
                rate_limit: fields.option(rate)?,
                rate_limit_per_tenant: fields.option(rate)?,
                ..set
            };
            limits_epoch = fields.u64()?;
        }
        let spec = QueueSpec(set);
        spec.check().is_ok().then_some(Self { spec, limits_epoch })
    }
}

impl Head for MessageHead {
    fn format(&self) -> u8 {
        1 + u8::from(self.tenant().is_some())
    }

    fn write(&self, out: &mut Writer) {
        out.u8(self.priority).u64(self.enqueued_at.0).option(self.ttl_ms, Writer::u64);
        out.u64(self.expires_at.0).u32(self.attempts).u8(self.was_delivered.into());
        out.option(self.token, |out, token| out.u64(token.version as u64).u64(token.deadline.0));
        match &self.phase {
            Phase::Ready => out.u8(0),
            Phase::Parked => out.u8(1),
            Phase::Delayed { until } => out.u8(2).u64(until.0),
            Phase::Leased { until } => out.u8(3).u64(until.0),
            Phase::Dead { since, reason } => out.u8(4).u64(since.0).bytes(reason),
        };
        out.bytes([&self.notes.encode()[..], &self.attributes].concat());
    }

    fn read(fields: &mut Reader<'_>) -> Option<Self> {
        let token = |fields: &mut Reader<'_>| {
            Some(LeaseToken { version: fields.u64()? as i64, deadline: time(fields)? })
        };
        let mut head = Self {
            priority: fields.u8().filter(|&priority| priority <= HIGHEST_PRIORITY)?,
            enqueued_at: time(fields)?,
            notes: HeadNotes::default(),
            ttl_ms: fields.option(Reader::u64)?,
            expires_at: time(fields)?,
            attempts: fields.u32()?,
            was_delivered: fields.flag()?,
            token: fields.option(token)?,
            phase: match fields.u8()? {
                0 => Phase::Ready,
                1 => Phase::Parked,
                2 => Phase::Delayed { until: time(fields)? },
                3 => Phase::Leased { until: time(fields)? },
                4 => Phase::Dead { since: time(fields)?, reason: fields.text()? },
                _ => return None,
            },
            attributes: Bytes::new(),
        };
        let (notes, attributes) = HeadNotes::split(fields.bytes()?)?;
        (head.notes, head.attributes) = (notes, Bytes::copy_from_slice(attributes));
        let attributes = Attributes(attributes);
        let mut labels = [attributes.group(), attributes.dedupe_key(), attributes.tenant()]
            .into_iter()
            .flatten();
        let is_valid = labels.all(|label| limits::label("a label", label).is_ok())
            && (head.phase != Phase::Parked || attributes.group().is_some());
        is_valid.then_some(head)
    }
}

pub(super) fn time(fields: &mut Reader<'_>) -> Option<Millis> {
    fields.u64().map(Millis).filter(|&time| time <= Millis::NEVER)
}
