//! `leaseq schedule`, `unschedule` and `schedules`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use leaseq::internal::span_ms;
use leaseq::{Missed, QueueStore, ScheduleParts, Scheduled, When};
use leaseq_io::operator::json::{headers, unix_ms, with_bytes};
use serde_json::{Value, json};

use super::escape;
use super::failure::{Failure, Outcome};
use super::listing::long_cell;
use super::message_args::MessageArgs;
use super::output::{Output, Row};
use super::store_args::StoreArgs;
use super::table::or_dash;
use super::units::{self, parse_duration};

/// Put a message at each tick of a cron text or an interval
///
/// Ticks happen while a server or a program has the directory open. Setting a schedule again with the
/// same timing keeps its next tick.
#[derive(Debug, Args)]
pub(super) struct Schedule {
    /// The schedule's name: 1 to 64 characters of a-z 0-9 . _ -
    name: String,
    /// The queue's name
    queue: String,
    /// The payload; write -- before one that may start with a dash
    payload: OsString,
    /// Minute, hour, day of the month, month and day of the week, such as '30 3 * * MON-FRI'
    #[arg(long, value_name = "TEXT")]
    cron: Option<String>,
    /// The time between two ticks, in place of --cron
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, conflicts_with_all = ["cron", "zone"])]
    every: Option<Duration>,
    /// The time zone of the cron text, such as Europe/Berlin [default: UTC]
    #[arg(long, value_name = "NAME")]
    zone: Option<String>,
    /// How many messages the ticks give that pass while the directory is closed
    #[arg(long, value_name = "RULE", default_value = "one",
          value_parser = PossibleValuesParser::new(["skip", "one", "all"]).try_map(|it| it.parse::<Missed>()))]
    missed: Missed,
    #[command(flatten)]
    options: MessageArgs,
}

/// Remove a schedule, and keep the messages that it has put
#[derive(Debug, Args)]
pub(super) struct Unschedule {
    /// The schedule's name
    name: String,
}

impl Schedule {
    pub(super) fn run(self, args: &StoreArgs, output: &mut Output) -> Outcome {
        let when = self.cron.map(When::Cron).or(self.every.map(When::Every));
        let when = when.ok_or_else(|| {
            Failure::Usage("say when it ticks: --cron TEXT or --every DURATION".into())
        })?;
        let schedule = leaseq::Schedule::new(
            &self.name,
            when,
            self.queue,
            self.options.message(self.payload.as_bytes()),
        );
        let schedule =
            self.zone.into_iter().fold(schedule, leaseq::Schedule::zone).missed(self.missed);
        schedule.check().map_err(Failure::usage)?;
        args.with_any(|store| {
            store.schedule(schedule)?;
            let listed = store
                .schedules()
                .map_err(|error| Failure::from(error).noting("scheduled all the same"))?;
            let next_at =
                listed.iter().find(|it| it.schedule.name() == self.name).and_then(|it| it.next_at);
            let (name, next) = (&self.name, next_at.map_or("never".into(), units::date));
            output.change(
                format_args!("scheduled {name}; next tick: {next}"),
                json!({ "name": name, "next_at": next_at.map(unix_ms) }),
            )
        })
    }
}

impl Unschedule {
    pub(super) fn run(self, store: &dyn QueueStore, output: &mut Output) -> Outcome {
        if !store.unschedule(&self.name)? {
            return Err(Failure::Failed(format!(
                "there is no schedule {:?}; see `leaseq schedules`",
                self.name
            )));
        }
        output.change(format_args!("unscheduled {}", self.name), json!({ "unscheduled": 1 }))
    }
}

pub(super) fn list(store: &dyn QueueStore, output: &mut Output) -> Outcome {
    let (schedules, mut listing) = (store.schedules()?, output.listing());
    listing.add(&schedules)?;
    listing.finish("there are no schedules; see `leaseq schedule`")
}

impl Row for Scheduled {
    const TITLES: &[&str] =
        &["SCHEDULE", "QUEUE", "WHEN", "ZONE", "MISSED", "NEXT", "ERROR", "PAYLOAD"];

    fn cells(&self, is_brief: bool) -> Vec<String> {
        let ScheduleParts { name, queue, message, when, zone, missed, .. } = self.schedule.parts();
        let (cron, every) = when.parts();
        vec![
            escape::cell(name),
            escape::cell(queue),
            or_dash(cron.map(escape::cell).or(every.map(units::duration))),
            or_dash(zone.as_ref().map(escape::cell)),
            missed.name().into(),
            or_dash(self.next_at.map(units::date)),
            or_dash(self.error.as_ref().map(|error| long_cell(error.as_bytes(), is_brief))),
            long_cell(message.payload(), is_brief),
        ]
    }

    fn json(&self) -> Value {
        let ScheduleParts { name, queue, message, when, zone, missed, .. } = self.schedule.parts();
        let (parts, (cron, every)) = (message.parts(), when.parts());
        let object = json!({
            "name": name,
            "queue": queue,
            "cron": cron,
            "every_ms": every.map(span_ms),
            "zone": zone,
            "missed": missed.name(),
            "next_at": self.next_at.map(unix_ms),
            "error": self.error,
            "priority": parts.priority,
            "delay_ms": span_ms(parts.delay),
            "ttl_ms": parts.ttl.map(span_ms),
            "tenant": parts.tenant,
            "group": parts.group,
            "dedupe_key": parts.dedupe_key,
            "replace": parts.replaces,
            "max_delay_ms": parts.max_delay.map(span_ms),
            "headers": headers(parts.headers()),
        });
        with_bytes(object, "payload", parts.payload)
    }
}
