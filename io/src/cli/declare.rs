//! `leaseq declare` and `settings`, and how a declaration is shown.

use std::num::NonZeroU32;
use std::time::Duration;

use clap::{Args, ValueEnum};
use leaseq::{ErrorKind, QueueSettings, QueueSpec, QueueStore, Rate, Setting};
use leaseq_io::operator::json::queue_settings;
use serde_json::Value;

use super::failure::{Failure, Outcome};
use super::output::{Output, Row};
use super::store_args::StoreArgs;
use super::table::or_dash;
use super::units::{self, parse_duration, parse_rate, parse_size};

/// Create a queue, or change its settings and keep its messages
///
/// A setting that is left out stays as it is, or in a new queue has its default.
#[derive(Debug, Args)]
pub(super) struct Declare {
    /// 1 to 64 characters of a-z 0-9 . _ -
    queue: String,
    /// Deliveries before a message becomes a dead letter [default: 8]
    #[arg(long, value_name = "N")]
    max_attempts: Option<NonZeroU32>,
    /// Retry for ever
    #[arg(long, conflicts_with = "max_attempts")]
    unlimited_attempts: bool,
    /// How long a lease hides a message [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    visibility: Option<Duration>,
    /// How long a dedupe key is remembered after its message is acknowledged [default: 0s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    dedupe_window: Option<Duration>,
    /// Make a dead letter of a message that has waited this long
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    ttl: Option<Duration>,
    /// Refuse puts while the queue holds this many messages
    #[arg(long, value_name = "N")]
    max_messages: Option<u64>,
    /// Refuse puts while its payloads add up to this size
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_bytes: Option<u64>,
    /// Discard expired messages, rather than keep them as dead letters
    #[arg(long)]
    discard_expired: bool,
    /// Discard dead letters at this age
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    discard_dead_after: Option<Duration>,
    /// At a cap, discard the oldest message rather than refuse the put
    #[arg(long)]
    discard_oldest_when_full: bool,
    /// Let at most this many leases run at once
    #[arg(long, value_name = "N")]
    max_leased: Option<u32>,
    /// The same for each tenant
    #[arg(long, value_name = "N")]
    max_leased_per_tenant: Option<u32>,
    /// Deliver at most at this rate, such as 10/s or 500/5m
    #[arg(long, value_name = "RATE", value_parser = parse_rate)]
    rate_limit: Option<Rate>,
    /// The same for each tenant
    #[arg(long, value_name = "RATE", value_parser = parse_rate)]
    rate_limit_per_tenant: Option<Rate>,
    /// Move dead letters to this queue, with their origin and reason in headers
    #[arg(long, value_name = "QUEUE")]
    dead_letter_to: Option<String>,
    /// What the queue is for
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// Who looks after it
    #[arg(long, value_name = "TEXT")]
    owner: Option<String>,
    /// Return this setting to its default; may be repeated
    #[arg(long, value_name = "SETTING", value_enum, conflicts_with = "reset")]
    unset: Vec<SettingName>,
    /// Return every setting that is left out to its default
    #[arg(long)]
    reset: bool,
}

/// Show a queue's settings
#[derive(Debug, Args)]
pub(super) struct Settings {
    /// The queue's name
    queue: String,
}

/// A queue's limits on leases and rates, as a table of their own.
struct Limits<'a>(&'a QueueSettings);

#[derive(Clone, Copy, Debug, ValueEnum)]
enum SettingName {
    MaxAttempts,
    Visibility,
    DedupeWindow,
    Ttl,
    MaxMessages,
    MaxBytes,
    DiscardExpired,
    DiscardDeadAfter,
    DiscardOldestWhenFull,
    MaxLeased,
    MaxLeasedPerTenant,
    RateLimit,
    RateLimitPerTenant,
    DeadLetterTo,
    Description,
    Owner,
}

impl Declare {
    pub(super) fn run(self, args: &StoreArgs, output: &mut Output) -> Outcome {
        let changes: Vec<_> =
            self.unset.iter().map(|name| name.default()).chain(self.given()).collect();
        let mut spec = changes.iter().cloned().fold(QueueSpec::new(&self.queue), QueueSpec::with);
        spec.check().map_err(Failure::usage)?;
        args.creating(|store| match (!self.reset).then(|| store.alter(&self.queue, &changes)) {
            Some(Err(error)) if error.kind() != ErrorKind::NoQueue => Err(error.into()),
            Some(Ok(())) => {
                let altered = store
                    .spec(&self.queue)
                    .map_err(|error| Failure::from(error).noting("declared all the same"))?;
                spec = altered.unwrap_or_else(|| spec.clone());
                Ok(())
            }
            _ => Ok(store.declare(spec.clone())?),
        })?;
        print(spec, output)
    }

    fn given(&self) -> impl Iterator<Item = Setting> {
        let given = [
            self.max_attempts.map(|most| Setting::MaxAttempts(Some(most.get()))),
            self.unlimited_attempts.then_some(Setting::MaxAttempts(None)),
            self.visibility.map(Setting::Visibility),
            self.dedupe_window.map(Setting::DedupeWindow),
            self.ttl.map(Some).map(Setting::Ttl),
            self.max_messages.map(Some).map(Setting::MaxMessages),
            self.max_bytes.map(Some).map(Setting::MaxBytes),
            self.discard_expired.then_some(Setting::DiscardExpired(true)),
            self.discard_dead_after.map(Some).map(Setting::DiscardDeadAfter),
            self.discard_oldest_when_full.then_some(Setting::DiscardOldestWhenFull(true)),
            self.max_leased.map(Some).map(Setting::MaxLeased),
            self.max_leased_per_tenant.map(Some).map(Setting::MaxLeasedPerTenant),
            self.rate_limit.map(Some).map(Setting::RateLimit),
            self.rate_limit_per_tenant.map(Some).map(Setting::RateLimitPerTenant),
            self.dead_letter_to.clone().map(Some).map(Setting::DeadLetterTo),
            self.description.clone().map(Setting::Description),
            self.owner.clone().map(Setting::Owner),
        ];
        given.into_iter().flatten()
    }
}

impl Settings {
    pub(super) fn run(self, store: &dyn QueueStore, output: &mut Output) -> Outcome {
        let unknown = || Failure::Failed("this store does not tell a queue's settings".into());
        print(store.spec(&self.queue)?.ok_or_else(unknown)?, output)
    }
}

impl SettingName {
    fn default(self) -> Setting {
        let new = QueueSpec::new("");
        match self {
            Self::MaxAttempts => Setting::MaxAttempts(new.settings().max_attempts),
            Self::Visibility => Setting::Visibility(new.settings().visibility),
            Self::DedupeWindow => Setting::DedupeWindow(new.settings().dedupe_window),
            Self::Ttl => Setting::Ttl(None),
            Self::MaxMessages => Setting::MaxMessages(None),
            Self::MaxBytes => Setting::MaxBytes(None),
            Self::DiscardExpired => Setting::DiscardExpired(false),
            Self::DiscardDeadAfter => Setting::DiscardDeadAfter(None),
            Self::DiscardOldestWhenFull => Setting::DiscardOldestWhenFull(false),
            Self::MaxLeased => Setting::MaxLeased(None),
            Self::MaxLeasedPerTenant => Setting::MaxLeasedPerTenant(None),
            Self::RateLimit => Setting::RateLimit(None),
            Self::RateLimitPerTenant => Setting::RateLimitPerTenant(None),
            Self::DeadLetterTo => Setting::DeadLetterTo(None),
            Self::Description => Setting::Description(String::new()),
            Self::Owner => Setting::Owner(String::new()),
        }
    }
}

fn print(spec: QueueSpec, output: &mut Output) -> Outcome {
    if output.is_json() {
        return output.json(&spec.json());
    }
    output.table(std::slice::from_ref(&spec))?;
    let limits = Limits(spec.settings());
    if limits.cells(false).iter().any(|cell| cell != "-") {
        output.line("")?;
        output.table(&[limits])?;
    }
    Ok(())
}

impl Row for Limits<'_> {
    const TITLES: &'static [&'static str] =
        &["MAX-LEASED", "RATE", "TENANT-LEASED", "TENANT-RATE", "DEAD-TO"];

    fn cells(&self, _: bool) -> Vec<String> {
        vec![
            or_dash(self.0.max_leased),
            or_dash(self.0.rate_limit.map(units::rate)),
            or_dash(self.0.max_leased_per_tenant),
            or_dash(self.0.rate_limit_per_tenant.map(units::rate)),
            or_dash(self.0.dead_letter_to.as_ref()),
        ]
    }

    fn json(&self) -> Value {
        queue_settings(self.0)
    }
}

impl Row for QueueSpec {
    const TITLES: &[&str] =
        &["QUEUE", "ATTEMPTS", "VISIBILITY", "WINDOW", "TTL", "MAX-MESSAGES", "MAX-BYTES"];

    fn cells(&self, _: bool) -> Vec<String> {
        let settings = self.settings();
        vec![
            settings.name.clone(),
            settings.max_attempts.map_or("unlimited".into(), |attempts| attempts.to_string()),
            units::duration(settings.visibility),
            units::duration(settings.dedupe_window),
            or_dash(settings.ttl.map(units::duration)),
            or_dash(settings.max_messages),
            or_dash(settings.max_bytes.map(units::size)),
        ]
    }

    fn json(&self) -> Value {
        queue_settings(self.settings())
    }
}
