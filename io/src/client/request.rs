//! Building a request, one argument at a time.

use std::fmt::{self, Display};
use std::time::UNIX_EPOCH;

use leaseq::internal::{event_key, event_parts, span_ms};
use leaseq::{
    AsEvent, Error, ErrorKind, Message, QueueSpec, Rate, Result, Schedule, ScheduleParts, Setting,
};

use crate::resp::Encoder;

/// The array's header has a fixed width, so that its count can be kept up to date in place.
const HEADER: &[u8] = b"*0000000\r\n";
const COUNT_END: usize = HEADER.len() - 2;

pub(super) struct Request {
    verb: &'static str,
    /// The queue or the stream, for errors to name.
    subject: Option<String>,
    frame: Encoder,
    arguments: usize,
    /// Where the frame starts: the header's unused digits lie before it.
    start: usize,
    /// How many whole requests `frame` has before the last.
    earlier: usize,
}

impl Request {
    pub(super) fn new(verb: &'static str) -> Self {
        let mut frame = Encoder::new();
        frame.buffer().reserve(256);
        frame.raw(HEADER);
        Self { verb, subject: None, frame, arguments: 0, start: 0, earlier: 0 }.with(verb)
    }

    /// A command whose first argument names a queue or a stream.
    pub(super) fn on(verb: &'static str, name: &str) -> Self {
        Self { subject: Some(name.chars().take(128).collect()), ..Self::new(verb) }.with(name)
    }

    /// `requests` between a `MULTI` and an `EXEC`. Nothing can be added to it.
    pub(super) fn transaction(requests: Vec<Self>) -> Self {
        let (earlier, mut frame) = (requests.len() + 1, Encoder::new());
        for request in [Self::new("MULTI")].into_iter().chain(requests).chain([Self::new("EXEC")]) {
            frame.raw(request.as_bytes());
        }
        Self { verb: "a transaction", subject: None, frame, arguments: 0, start: 0, earlier }
    }

    pub(super) fn earlier_requests(&self) -> usize {
        self.earlier
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        &self.frame.as_bytes()[self.start..]
    }

    pub(super) fn with(mut self, bytes: impl AsRef<[u8]>) -> Self {
        self.frame.bulk(bytes);
        self.counted()
    }

    pub(super) fn shown(mut self, value: impl Display) -> Self {
        self.frame.display(value);
        self.counted()
    }

    /// A keyword and its value, if there is one.
    pub(super) fn option(self, keyword: &str, value: Option<impl Display>) -> Self {
        value.into_iter().fold(self, |this, value| this.with(keyword).shown(value))
    }

    pub(super) fn flag(self, keyword: &str, is_set: bool) -> Self {
        if is_set { self.with(keyword) } else { self }
    }

    /// A payload and its options.
    pub(super) fn message(self, message: &Message<'_>) -> Self {
        let parts = message.parts();
        let request = self
            .with(parts.payload)
            .option("PRIORITY", Some(parts.priority).filter(|&priority| priority != 0))
            .option("DELAY", Some(span_ms(parts.delay)).filter(|&delay| delay != 0))
            .option("TTL", parts.ttl.map(span_ms))
            .option("GROUP", parts.group)
            .option("DEDUPE", parts.dedupe_key)
            .option("TENANT", parts.tenant)
            .option(
                "AT",
                parts
                    .deliver_at
                    .map(|at| span_ms(at.duration_since(UNIX_EPOCH).unwrap_or_default())),
            )
            .flag("REPLACE", parts.replaces)
            .option("MAXDELAY", parts.max_delay.map(span_ms));
        request.headers(parts.headers())
    }

    /// A payload, its dedupe key and its headers.
    pub(super) fn event(self, event: &impl AsEvent) -> Result<Self> {
        let (payload, headers) = event_parts(event)?;
        Ok(self.with(payload).option("DEDUPE", event_key(event)).headers(headers))
    }

    fn headers<'a>(self, headers: impl Iterator<Item = (&'a str, &'a [u8])>) -> Self {
        headers.fold(self, |it, (name, value)| it.with("HEADER").with(name).with(value))
    }

    pub(super) fn declare(spec: &QueueSpec) -> Self {
        let set = spec.settings();
        Self::on("Q.DECLARE", &set.name)
            .with("ATTEMPTS")
            .with(set.max_attempts.map_or("UNLIMITED".to_owned(), |most| most.to_string()))
            .option("VISIBILITY", Some(span_ms(set.visibility)))
            .option("WINDOW", Some(span_ms(set.dedupe_window)))
            .option("TTL", set.ttl.map(span_ms))
            .option("MAXMESSAGES", set.max_messages)
            .option("MAXBYTES", set.max_bytes)
            .flag("DISCARDEXPIRED", set.discard_expired)
            .option("DISCARDDEAD", set.discard_dead_after.map(span_ms))
            .flag("DISCARDOLDEST", set.discard_oldest_when_full)
            .option("DESCRIPTION", Some(&set.description))
            .option("OWNER", Some(&set.owner))
            .option("MAXLEASED", set.max_leased)
            .option("TENANTLEASED", set.max_leased_per_tenant)
            .rate("RATE", set.rate_limit)
            .rate("TENANTRATE", set.rate_limit_per_tenant)
            .option("DEADTO", set.dead_letter_to.as_ref())
    }

    /// One change of a `Q.ALTER`.
    pub(super) fn setting(self, setting: &Setting) -> Result<Self> {
        let number = |this: Self, keyword, value: Option<u64>| {
            this.option(keyword, value).unset(keyword, value.is_none())
        };
        let flag =
            |this: Self, keyword, is_set: bool| this.flag(keyword, is_set).unset(keyword, !is_set);
        let rate = |this: Self, keyword, rate: Option<Rate>| {
            this.rate(keyword, rate).unset(keyword, rate.is_none())
        };
        Ok(match *setting {
            Setting::Description(ref text) => self.with("DESCRIPTION").with(text),
            Setting::Owner(ref text) => self.with("OWNER").with(text),
            Setting::MaxAttempts(None) => self.with("ATTEMPTS").with("UNLIMITED"),
            Setting::MaxAttempts(most) => self.option("ATTEMPTS", most),
            Setting::Visibility(span) => number(self, "VISIBILITY", Some(span_ms(span))),
            Setting::DedupeWindow(span) => number(self, "WINDOW", Some(span_ms(span))),
            Setting::Ttl(span) => number(self, "TTL", span.map(span_ms)),
            Setting::MaxMessages(most) => number(self, "MAXMESSAGES", most),
            Setting::MaxBytes(most) => number(self, "MAXBYTES", most),
            Setting::DiscardExpired(is_set) => flag(self, "DISCARDEXPIRED", is_set),
            Setting::DiscardDeadAfter(span) => number(self, "DISCARDDEAD", span.map(span_ms)),
            Setting::DiscardOldestWhenFull(is_set) => flag(self, "DISCARDOLDEST", is_set),
            Setting::MaxLeased(most) => number(self, "MAXLEASED", most.map(u64::from)),
            Setting::MaxLeasedPerTenant(most) => number(self, "TENANTLEASED", most.map(u64::from)),
            Setting::RateLimit(value) => rate(self, "RATE", value),
            Setting::RateLimitPerTenant(value) => rate(self, "TENANTRATE", value),
            Setting::DeadLetterTo(ref queue) => {
                self.option("DEADTO", queue.as_ref()).unset("DEADTO", queue.is_none())
            }
            _ => return Err(Error::new(ErrorKind::Unsupported, "the wire has no such setting")),
        })
    }

    pub(super) fn schedule(schedule: &Schedule) -> Self {
        let ScheduleParts { name, queue, message, when, zone, missed, .. } = schedule.parts();
        let (cron, every) = when.parts();
        Self::on("Q.SCHEDULE", name)
            .with(queue)
            .message(message)
            .option("CRON", cron)
            .option("EVERY", every.map(span_ms))
            .option("ZONE", zone.as_ref())
            .option("MISSED", Some(missed.name()))
    }

    fn rate(self, keyword: &str, rate: Option<Rate>) -> Self {
        rate.into_iter().fold(self, |this, rate| {
            this.with(keyword).shown(rate.count).shown(span_ms(rate.period))
        })
    }

    fn unset(self, keyword: &str, is_unset: bool) -> Self {
        self.option("UNSET", is_unset.then_some(keyword))
    }

    /// Counts the argument just written, in the header. Callers check a batch's length first, so the
    /// count never outgrows `HEADER`'s seven digits.
    fn counted(mut self) -> Self {
        self.arguments += 1;
        let mut digits = itoa::Buffer::new();
        let digits = digits.format(self.arguments).as_bytes();
        self.start = COUNT_END - digits.len() - 1;
        let header = &mut self.frame.buffer()[self.start..COUNT_END];
        header[0] = b'*';
        header[1..].copy_from_slice(digits);
        self
    }
}

impl Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.verb)?;
        self.subject.iter().try_for_each(|subject| write!(f, " {subject:?}"))
    }
}
