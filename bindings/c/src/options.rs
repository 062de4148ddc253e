//! The header's structs of options, as the engine's. Zero leaves the engine's default.

use std::ffi::c_void;
use std::time::Duration;

use leaseq::{
    Durability, Engine, EngineOptions, ErrorKind, Message, NewEvent, QueueSpec, Rate, Receive,
    Setting, StreamSpec, Upkeep,
};

use crate::pointers::{Growing, In, Text};
use crate::status::{Outcome, failure};
use crate::values::{Header, time, wait};

macro_rules! growing {
    ($($visibility:vis struct $name:ident { $($field:ident: $kind:ty,)* })*) => {$(
        #[repr(C)]
        $visibility struct $name { size: usize, $($field: $kind,)* }

        // SAFETY: its fields are integers and pointers that may be NULL.
        unsafe impl Growing for $name {}
    )*};
}

growing! {
    pub(crate) struct OpenOptions {
        flags: u64,
        max_disk_bytes: u64,
        segment_bytes: u64,
        max_payload_bytes: u64,
        preallocate_bytes: u64,
        on_thread_start: Option<extern "C" fn(*mut c_void)>,
        context: usize,
    }

    pub(crate) struct QueueOptions {
        flags: u64,
        max_attempts: u64,
        visibility_ms: u64,
        dedupe_window_ms: u64,
        ttl_ms: u64,
        max_messages: u64,
        max_bytes: u64,
        discard_dead_after_ms: u64,
        max_leased: u64,
        max_leased_per_tenant: u64,
        rate_limit: [u64; 2],
        rate_limit_per_tenant: [u64; 2],
        dead_letter_to: Text,
        description: Text,
        owner: Text,
    }

    pub(crate) struct MessageOptions {
        flags: u64,
        priority: u64,
        delay_ms: u64,
        deliver_at_ms: u64,
        max_delay_ms: u64,
        ttl_ms: u64,
        group: Text,
        tenant: Text,
        dedupe_key: Text,
        headers: In<Header>,
        header_count: usize,
    }

    pub(crate) struct ReceiveOptions {
        wait_ms: u64,
        spin_us: u64,
        visibility_ms: u64,
        max_bytes: u64,
        consumer: Text,
    }

    pub(crate) struct StreamOptions {
        max_bytes: u64,
        max_age_ms: u64,
        dedupe_window_ms: u64,
    }

    pub(crate) struct EventOptions {
        dedupe_key: Text,
        headers: In<Header>,
        header_count: usize,
    }
}

/// The lowest `N` bits. No other may be set.
fn flags<const N: usize>(bits: u64) -> Outcome<[bool; N]> {
    match bits >> N {
        0 => Ok(std::array::from_fn(|bit| bits >> bit & 1 == 1)),
        _ => Err(failure(
            ErrorKind::Unsupported,
            format!("the flags {bits:#x} are not all known here"),
        )),
    }
}

#[inline]
fn number<T: TryFrom<u64>>(value: u64, what: &str) -> Outcome<Option<T>> {
    let too_large =
        |_| failure(ErrorKind::TooLarge, format!("{what} of {value} is past its limit"));
    (value != 0).then(|| value.try_into().map_err(too_large)).transpose()
}

#[inline]
fn span(ms: u64) -> Option<Duration> {
    (ms != 0).then(|| Duration::from_millis(ms))
}

fn rate([count, period_ms]: [u64; 2]) -> Outcome<Option<Rate>> {
    let rate = Rate::new(number(count, "a rate")?.unwrap_or(0), Duration::from_millis(period_ms));
    Ok(([count, period_ms] != [0, 0]).then_some(rate))
}

#[inline]
fn with<B, T>(builder: B, value: Option<T>, set: impl FnMut(B, T) -> B) -> B {
    value.into_iter().fold(builder, set)
}

impl OpenOptions {
    /// And whether the directory is to be exclusive.
    pub(crate) fn engine(&self) -> Outcome<(EngineOptions, bool)> {
        let [is_process, is_exclusive, is_manual] = flags(self.flags)?;
        let mut it = Engine::options().preallocate(self.preallocate_bytes);
        it = with(it, is_process.then_some(Durability::Process), EngineOptions::durability);
        it = with(it, is_manual.then_some(Upkeep::Manual), EngineOptions::upkeep);
        it =
            with(it, number(self.max_disk_bytes, "max_disk_bytes")?, EngineOptions::max_disk_bytes);
        it = with(it, number(self.segment_bytes, "segment_bytes")?, EngineOptions::segment_bytes);
        it = with(
            it,
            number(self.max_payload_bytes, "max_payload_bytes")?,
            EngineOptions::max_payload_bytes,
        );
        let context = self.context;
        let hook = self.on_thread_start.map(|hook| move || hook(context as *mut c_void));
        Ok((with(it, hook, EngineOptions::on_thread_start), is_exclusive))
    }
}

impl QueueOptions {
    pub(crate) fn spec(&self, name: &str) -> Outcome<QueueSpec> {
        let [discards_expired, discards_oldest] = flags(self.flags)?;
        let mut it = match self.max_attempts {
            u64::MAX => QueueSpec::new(name).unlimited_attempts(),
            most => {
                with(QueueSpec::new(name), number(most, "max_attempts")?, QueueSpec::max_attempts)
            }
        };
        it = with(it, span(self.visibility_ms), QueueSpec::visibility);
        it = with(it, span(self.dedupe_window_ms), QueueSpec::dedupe_window);
        it = with(it, self.description.optional("the description")?, QueueSpec::description);
        it = with(it, self.owner.optional("the owner")?, QueueSpec::owner);
        it = with(it, self.dead_letter_to.optional("dead_letter_to")?, QueueSpec::dead_letter_to);
        let settings = [
            Setting::DiscardExpired(discards_expired),
            Setting::DiscardOldestWhenFull(discards_oldest),
            Setting::Ttl(span(self.ttl_ms)),
            Setting::MaxMessages(number(self.max_messages, "max_messages")?),
            Setting::MaxBytes(number(self.max_bytes, "max_bytes")?),
            Setting::DiscardDeadAfter(span(self.discard_dead_after_ms)),
            Setting::MaxLeased(number(self.max_leased, "max_leased")?),
            Setting::MaxLeasedPerTenant(number(
                self.max_leased_per_tenant,
                "max_leased_per_tenant",
            )?),
            Setting::RateLimit(rate(self.rate_limit)?),
            Setting::RateLimitPerTenant(rate(self.rate_limit_per_tenant)?),
        ];
        Ok(settings.into_iter().fold(it, QueueSpec::with))
    }
}

impl MessageOptions {
    pub(crate) fn message<'call>(
        options: &In<Self>,
        payload: &'call [u8],
    ) -> Outcome<Message<'call>> {
        let (options, mut it) = (options.options()?, Message::new(payload));
        let [replaces] = flags(options.flags)?;
        it = with(it, replaces.then_some(true), Message::replace);
        it = with(it, number(options.priority, "a priority")?, Message::priority);
        it = with(it, span(options.delay_ms), Message::delay);
        it = with(it, number(options.deliver_at_ms, "a time")?.map(time), Message::deliver_at);
        it = with(it, span(options.max_delay_ms), Message::max_delay);
        it = with(it, span(options.ttl_ms), Message::ttl);
        it = with(it, options.group.optional("the group")?, Message::group);
        it = with(it, options.tenant.optional("the tenant")?, Message::tenant);
        it = with(it, options.dedupe_key.optional("the dedupe key")?, Message::dedupe_key);
        let mut headers = options.headers.many(options.header_count, "the headers")?.iter();
        headers
            .try_fold(it, |it, header| header.parts().map(|(name, value)| it.header(name, value)))
    }
}

impl ReceiveOptions {
    #[inline]
    pub(crate) fn request(options: &In<Self>, count: usize) -> Outcome<Receive> {
        if options.is_null() {
            return Ok(Receive::up_to(count));
        }
        let options = options.options()?;
        let mut it = Receive::up_to(count)
            .wait(wait(options.wait_ms))
            .spin(Duration::from_micros(options.spin_us));
        it = with(it, span(options.visibility_ms), Receive::visibility);
        it = with(it, number(options.max_bytes, "max_bytes")?, Receive::max_bytes);
        Ok(with(it, options.consumer.optional("the consumer")?, Receive::consumer))
    }
}

impl StreamOptions {
    pub(crate) fn spec(&self, name: &str) -> Outcome<StreamSpec> {
        let it = with(
            StreamSpec::new(name),
            number(self.max_bytes, "max_bytes")?,
            StreamSpec::max_bytes,
        );
        let it = with(it, span(self.max_age_ms), StreamSpec::max_age);
        Ok(with(it, span(self.dedupe_window_ms), StreamSpec::dedupe_window))
    }
}

impl EventOptions {
    pub(crate) fn event<'call>(&self, payload: &'call [u8]) -> Outcome<NewEvent<&'call [u8]>> {
        let it = with(
            NewEvent::new(payload),
            self.dedupe_key.optional("the dedupe key")?,
            NewEvent::dedupe_key,
        );
        let mut headers = self.headers.many(self.header_count, "the headers")?.iter();
        headers
            .try_fold(it, |it, header| header.parts().map(|(name, value)| it.header(name, value)))
    }
}
