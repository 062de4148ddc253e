//! The encoding of a message's optional parts: a run of fields, each a tag, a length and a value.

use bytes::BufMut;

use crate::clock::Millis;

const DELIVER_AT: u8 = 1;
const EXPIRES_AT: u8 = 2;
const GROUP: u8 = 3;
const DEDUPE_KEY: u8 = 4;
/// Always followed by its value.
const HEADER_NAME: u8 = 5;
const HEADER_VALUE: u8 = 6;
const TENANT: u8 = 7;
/// Only a message that replaces has it: the time of the first enqueue of its run.
const RUN_BEGAN_AT: u8 = 8;
/// These two are only in a document store's heads. See [`HeadNotes`].
const PAYLOAD_BYTES: u8 = 9;
const RUN_HAS_ENDED: u8 = 10;

/// The optional parts of a message that is being stored.
#[derive(Clone, Copy, Default)]
pub(crate) struct NewAttributes<'a> {
    pub(crate) deliver_at: Option<Millis>,
    pub(crate) expires_at: Option<Millis>,
    pub(crate) group: Option<&'a str>,
    pub(crate) dedupe_key: Option<&'a str>,
    pub(crate) tenant: Option<&'a str>,
    pub(crate) run_began_at: Option<Millis>,
    pub(crate) headers: &'a [(String, Vec<u8>)],
}

impl NewAttributes<'_> {
    #[inline]
    pub(crate) fn encoded_bytes(&self) -> usize {
        let mut bytes = 0;
        self.each_field(|_, value| bytes += 4 + value.len());
        bytes
    }

    #[inline]
    pub(crate) fn encode(&self, out: &mut impl BufMut) {
        self.each_field(|tag, value| put_field(tag, value, out));
    }

    #[inline(always)]
    fn each_field(&self, mut field: impl FnMut(u8, &[u8])) {
        for (tag, time) in [
            (DELIVER_AT, self.deliver_at),
            (EXPIRES_AT, self.expires_at),
            (RUN_BEGAN_AT, self.run_began_at),
        ] {
            time.inspect(|time| field(tag, &time.0.to_le_bytes()));
        }
        for (tag, text) in
            [(GROUP, self.group), (DEDUPE_KEY, self.dedupe_key), (TENANT, self.tenant)]
        {
            text.inspect(|text| field(tag, text.as_bytes()));
        }
        for (name, value) in self.headers {
            field(HEADER_NAME, name.as_bytes());
            field(HEADER_VALUE, value);
        }
    }
}

/// What a document store keeps before a message's own attributes. A process of version 0.1.0 on the same store passes
/// over an attribute, and would take a new field of the head for damage.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct HeadNotes {
    /// When a delay, a retry, a lease or its death last ended. `None` if it has been ready since its enqueue.
    pub(crate) ready_at: Option<Millis>,
    /// Kept only where a call needs it: under a cap or a limit, and with a tenant.
    pub(crate) payload_bytes: Option<u32>,
    /// Set when a message with a dedupe key dies after a delivery, since nothing else then tells of that.
    pub(crate) has_run_ended: bool,
}

impl HeadNotes {
    pub(crate) fn encode(self) -> Vec<u8> {
        let mut out = Vec::new();
        self.ready_at.inspect(|time| put_field(DELIVER_AT, &time.0.to_le_bytes(), &mut out));
        self.payload_bytes
            .inspect(|bytes| put_field(PAYLOAD_BYTES, &bytes.to_le_bytes(), &mut out));
        self.has_run_ended.then(|| put_field(RUN_HAS_ENDED, &[], &mut out));
        out
    }

    /// The notes, and the attributes that follow them.
    pub(crate) fn split(stored: &[u8]) -> Option<(Self, &[u8])> {
        let all = Attributes(stored);
        let bytes = all.find(PAYLOAD_BYTES).and_then(|it| it.try_into().ok());
        let notes = Self {
            ready_at: all.deliver_at(),
            payload_bytes: bytes.map(u32::from_le_bytes),
            has_run_ended: all.find(RUN_HAS_ENDED).is_some(),
        };
        Some((notes, stored.strip_prefix(&notes.encode()[..])?))
    }
}

pub(crate) fn encode_header(name: &str, value: &[u8], out: &mut impl BufMut) {
    put_field(HEADER_NAME, name.as_bytes(), out);
    put_field(HEADER_VALUE, value, out);
}

pub(crate) fn encode_dedupe_key(key: &str, out: &mut impl BufMut) {
    put_field(DEDUPE_KEY, key.as_bytes(), out);
}

#[inline(always)]
fn put_field(tag: u8, value: &[u8], out: &mut impl BufMut) {
    out.put_u32_le(u32::from(tag) | (value.len() as u32) << 8);
    out.put_slice(value);
}

/// Encoded attributes. Reading stops at the first field that is cut short.
#[derive(Clone, Copy, Default)]
pub(crate) struct Attributes<'a>(pub(crate) &'a [u8]);

impl<'a> Attributes<'a> {
    pub(crate) fn deliver_at(self) -> Option<Millis> {
        self.time(DELIVER_AT)
    }

    pub(crate) fn expires_at(self) -> Option<Millis> {
        self.time(EXPIRES_AT)
    }

    /// Whether there is a time of delivery, a group, a dedupe key or a tenant.
    pub(crate) fn needs_table(self) -> bool {
        self.fields().any(|(tag, _)| matches!(tag, DELIVER_AT | GROUP | DEDUPE_KEY | TENANT))
    }

    pub(crate) fn group(self) -> Option<&'a str> {
        str::from_utf8(self.find(GROUP)?).ok()
    }

    pub(crate) fn dedupe_key(self) -> Option<&'a str> {
        str::from_utf8(self.find(DEDUPE_KEY)?).ok()
    }

    pub(crate) fn tenant(self) -> Option<&'a str> {
        str::from_utf8(self.find(TENANT)?).ok()
    }

    pub(crate) fn run_began_at(self) -> Option<Millis> {
        self.time(RUN_BEGAN_AT)
    }

    pub(crate) fn headers(self) -> impl Iterator<Item = (&'a str, &'a [u8])> {
        let mut fields = self.fields();
        std::iter::from_fn(move || {
            let (_, name) = fields.find(|field| field.0 == HEADER_NAME)?;
            Some((str::from_utf8(name).ok()?, fields.next()?.1))
        })
    }

    fn time(self, tag: u8) -> Option<Millis> {
        Some(Millis(u64::from_le_bytes(self.find(tag)?.try_into().ok()?)).min(Millis::NEVER))
    }

    fn find(self, tag: u8) -> Option<&'a [u8]> {
        self.fields().find(|field| field.0 == tag).map(|field| field.1)
    }

    fn fields(self) -> impl Iterator<Item = (u8, &'a [u8])> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let (head, tail) = rest.split_first_chunk()?;
            let head = u32::from_le_bytes(*head);
            let (value, tail) = tail.split_at_checked((head >> 8) as usize)?;
            rest = tail;
            Some((head as u8, value))
        })
    }
}
