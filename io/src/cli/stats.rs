//! `leaseq stats`.

use std::thread;
use std::time::Duration;

use clap::Args;
use leaseq::{ErrorKind, QueueStats, QueueStore, StreamStats, TenantStats};
use leaseq_io::AnyStore;
use serde_json::{Value, json};

use super::failure::Outcome;
use super::output::{self, Output, Row};
use super::store_args::{Selection, StoreArgs};
use super::table::or_dash;
use super::units::{self, millis, parse_duration};
use super::{escape, look};

const CLEAR_SCREEN: &[u8] = b"\x1b[H\x1b[2J";
const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);

/// Count what the queues and streams hold
#[derive(Debug, Args)]
pub(super) struct Stats {
    /// Show only the queue or stream of this name
    name: Option<String>,
    /// Print again and again, until interrupted
    #[arg(long, short)]
    watch: bool,
    /// The time between two prints
    #[arg(long, requires = "watch", value_name = "DURATION", value_parser = parse_duration, default_value = "1s")]
    interval: Duration,
}

struct Named<T>(String, T);

#[derive(Default)]
struct Counts {
    queues: Vec<Named<QueueStats>>,
    streams: Vec<Named<StreamStats>>,
    /// Of the whole store, so only when no name is given.
    pinned_bytes: Option<u64>,
}

impl Stats {
    pub(super) fn run(self, args: &StoreArgs, output: &mut Output) -> Outcome {
        let selection = args.selection()?;
        if !matches!(selection, Selection::Url(_)) {
            let print =
                |store: &AnyStore, output: &mut Output| self.print(self.count(store)?, output);
            return if look::is_snapshot(&selection) {
                self.repeat(|output| look::at(args, |store| print(store, output)), output)
            } else {
                look::at(args, |store| self.repeat(|output| print(store, output), output))
            };
        }
        let print = |store: &dyn QueueStore, output: &mut Output| {
            let queues = match &self.name {
                Some(name) => vec![Named(name.clone(), store.stats(name)?)],
                None => self.gather(|| store.queue_names(), |name| store.stats(name))?,
            };
            self.print(Counts { queues, ..Counts::default() }, output)
        };
        if look::is_snapshot(&selection) {
            self.repeat(|output| look::at_any(args, |store| print(store, output)), output)
        } else {
            look::at_any(args, |store| self.repeat(|output| print(store, output), output))
        }
    }

    fn repeat(&self, print: impl Fn(&mut Output) -> Outcome, output: &mut Output) -> Outcome {
        loop {
            print(output)?;
            if !self.watch {
                return Ok(());
            }
            if !output.is_json() {
                output.line("")?;
            }
            output.flush()?;
            thread::sleep(self.interval.max(SHORTEST_INTERVAL));
        }
    }

    fn count(&self, store: &AnyStore) -> Outcome<Counts> {
        let queues = self.gather(|| store.queue_names(), |name| store.stats(name))?;
        let streams = self.gather(|| store.streams(), |name| store.stream_stats(name))?;
        if queues.is_empty()
            && streams.is_empty()
            && let Some(name) = &self.name
        {
            // For the store's own words about a queue that is missing.
            store.stats(name)?;
        }
        let pinned_bytes = if self.name.is_none() { store.pinned_bytes()? } else { None };
        Ok(Counts { queues, streams, pinned_bytes })
    }

    fn print(&self, counts: Counts, output: &mut Output) -> Outcome {
        let Counts { queues, streams, pinned_bytes } = counts;
        if output.is_json() {
            let queues: Value = queues.iter().map(Row::json).collect();
            let streams: Value = streams.iter().map(Row::json).collect();
            let mut object = json!({ "queues": queues, "streams": streams });
            pinned_bytes.into_iter().for_each(|bytes| object["pinned_bytes"] = bytes.into());
            return output.json(&object);
        }
        if queues.is_empty() && streams.is_empty() {
            output::note("there are no queues or streams; see `leaseq declare`");
        } else if self.watch && output.is_terminal() {
            output.bytes(CLEAR_SCREEN)?;
        }
        output.table(&queues)?;
        print_flow(&queues, output)?;
        if !queues.is_empty() && !streams.is_empty() {
            output.line("")?;
        }
        output.table(&streams)?;
        pinned_bytes.filter(|&bytes| bytes > 0).map_or(Ok(()), |bytes| {
            let size = units::size(bytes);
            output.line(format_args!("\n{size} of deleted segments are pinned by payloads in use"))
        })
    }

    fn gather<T>(
        &self,
        list: impl FnOnce() -> leaseq::Result<Vec<String>>,
        read: impl Fn(&str) -> leaseq::Result<T>,
    ) -> Outcome<Vec<Named<T>>> {
        let mut rows = Vec::new();
        for name in self.name.clone().map_or_else(list, |name| Ok(vec![name]))? {
            match read(&name) {
                // Dropped since it was listed, or a name of the other kind.
                Err(error) if matches!(error.kind(), ErrorKind::NoQueue | ErrorKind::NoStream) => {}
                stats => rows.push(Named(name, stats?)),
            }
        }
        Ok(rows)
    }
}

/// What limits hold back and the largest tenants, for the queues that have any.
fn print_flow(queues: &[Named<QueueStats>], output: &mut Output) -> Outcome {
    let mut tenants = Vec::new();
    for Named(name, stats) in queues {
        tenants
            .extend(stats.largest_tenants.iter().map(|tenant| Named(name.clone(), tenant.clone())));
    }
    if !tenants.is_empty() {
        output.line("")?;
        output.table(&tenants)?;
    }
    queues.iter().filter(|queue| queue.1.held_back > 0).try_for_each(|Named(name, stats)| {
        output.line(format_args!(
            "\nlimits hold back {} of {}",
            units::counted(stats.held_back, "ready message"),
            escape::cell(name)
        ))
    })
}

impl Row for Named<TenantStats> {
    const TITLES: &[&str] = &["QUEUE", "MESSAGES", "READY", "LEASED", "AT-LIMIT", "TENANT"];

    fn cells(&self, _: bool) -> Vec<String> {
        let Self(queue, tenant) = self;
        let [messages, ready, leased] =
            [tenant.messages, tenant.ready, tenant.leased].map(|count| count.to_string());
        vec![
            escape::cell(queue),
            messages,
            ready,
            leased,
            if tenant.is_at_limit { "yes" } else { "no" }.into(),
            escape::cell(&tenant.name),
        ]
    }

    fn json(&self) -> Value {
        let TenantStats { name, messages, ready, leased, is_at_limit, .. } = &self.1;
        json!({ "name": name, "messages": messages, "ready": ready, "leased": leased, "at_limit": is_at_limit })
    }
}

impl Row for Named<QueueStats> {
    const TITLES: &[&str] =
        &["QUEUE", "READY", "DELAYED", "LEASED", "DEAD", "STATE", "SIZE", "OLDEST"];

    fn cells(&self, _: bool) -> Vec<String> {
        let Self(name, stats) = self;
        let age = stats.oldest_ready_age.map(|age| Duration::from_secs(age.as_secs()));
        vec![
            escape::cell(name),
            stats.ready.to_string(),
            stats.delayed.to_string(),
            stats.leased.to_string(),
            stats.dead.to_string(),
            if stats.is_paused { "paused" } else { "active" }.into(),
            units::size(stats.bytes),
            or_dash(age.map(units::duration)),
        ]
    }

    fn json(&self) -> Value {
        let Self(name, stats) = self;
        json!({
            "name": name,
            "ready": stats.ready,
            "delayed": stats.delayed,
            "leased": stats.leased,
            "dead": stats.dead,
            "bytes": stats.bytes,
            "discarded": stats.discarded,
            "oldest_ready_age_ms": stats.oldest_ready_age.map(millis),
            "paused": stats.is_paused,
            "enqueued": stats.enqueued,
            "delivered": stats.delivered,
            "acked": stats.acked,
            "routed": stats.routed,
            "held_back": stats.held_back,
            "tenants": stats.tenants,
            "largest_tenants": stats.largest_tenants.iter().map(|it| Named(name.clone(), it.clone()).json()).collect::<Value>(),
        })
    }
}

impl Row for Named<StreamStats> {
    const TITLES: &[&str] = &["STREAM", "FIRST", "TIP", "FOLLOWERS", "RESETS", "MOST-LAG", "SIZE"];

    fn cells(&self, _: bool) -> Vec<String> {
        let Self(name, stats) = self;
        vec![
            escape::cell(name),
            stats.first.to_string(),
            stats.tip.to_string(),
            stats.live_followers.to_string(),
            stats.resets.to_string(),
            or_dash(stats.positions.iter().map(|named| named.lag).max()),
            units::size(stats.bytes),
        ]
    }

    fn json(&self) -> Value {
        let Self(name, stats) = self;
        let positions = stats.positions.iter().map(|named| {
            let (position, lag, missed) = (named.position.to_string(), named.lag, named.missed);
            json!({ "name": named.name, "position": position, "lag": lag, "missed": missed })
        });
        json!({
            "name": name,
            "first": stats.first,
            "tip": stats.tip,
            "bytes": stats.bytes,
            "live_followers": stats.live_followers,
            "resets": stats.resets,
            "evictions": stats.evictions,
            "positions": positions.collect::<Value>(),
        })
    }
}
