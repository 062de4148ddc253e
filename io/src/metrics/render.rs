//! The page of metrics, and those that belong to no queue or stream.

use std::mem;
use std::time::UNIX_EPOCH;

use futures_lite::future::yield_now;
use leaseq::internal::{queues_after, schedules_after, streams_after};
use leaseq::{Engine, ErrorKind, LogStats, Queue, QueueStats, Result, Scheduled, Stream};

use super::census::Census;
use super::families::{Families, Labels};
use super::named::{QUEUE_FAMILIES, STREAM_FAMILIES, Samples, TENANT_FAMILIES};
use super::traffic::{MemoryUse, Traffic};

/// How many names are read, or samples encoded, before connections get their turn.
const NAMES_IN_TURN: usize = 64;
const SAMPLES_IN_TURN: usize = 256;

/// The start of the page at `/metrics`. It fails for an engine that has stopped, so that no part of a page is sent.
pub(crate) fn render_server(
    engine: Option<&Engine>,
    traffic: &Traffic,
    memory: MemoryUse,
    auth_failures: u64,
) -> Result<String> {
    let mut page = Families::default();
    if let Some(engine) = engine {
        queues_after(engine, "", 1)?;
        add_log(&mut page, &engine.log_stats());
    }
    add_memory(&mut page, memory);
    add_traffic(&mut page, traffic);
    let help = "Wrong passwords, and other users turned away.";
    page.add("auth_failures_total", help, &[], auth_failures as f64);
    page.into_text()
}

/// Hands `send` the rest of the page, in pieces that end with a line.
///
/// The samples of a family must stand together. So each family takes its own pass over the names, and
/// the page is never in memory as a whole. A sample is as of the time at which its piece is made.
pub(crate) async fn render_named(
    census: &Census,
    mut send: impl AsyncFnMut(&str) -> Result<()>,
) -> Result<()> {
    let by_state = QUEUE_FAMILIES.iter().map(|family| ("state", family));
    for (label, &(name, help, samples)) in
        by_state.chain(TENANT_FAMILIES.iter().map(|family| ("tenant", family)))
    {
        let (mut family, mut last) = (Family::new(name, help, &mut send), None::<Queue>);
        if let Census::Store(queues, _) = census {
            for (queue, stats) in queues {
                family.add_queue(queue, label, samples, stats).await?;
            }
            family.flush().await?;
        }
        while let Census::Engine(engine) = census
            && let queues @ [_, ..] =
                &queues_after(engine, last.as_ref().map_or("", Queue::name), NAMES_IN_TURN)?[..]
        {
            for queue in queues {
                let stats = match label {
                    "tenant" => queue.stats_async().await,
                    _ => leaseq::internal::brief_stats(queue).await,
                };
                let Some(stats) = unless_dropped(stats)? else { continue };
                family.add_queue(queue.name(), label, samples, &stats).await?;
            }
            family.flush().await?;
            last = queues.last().cloned();
        }
    }
    let help = "When a schedule ticks next. It lies in the past while a tick cannot be stored.";
    let mut ticks = Family::new("schedule_next_tick_timestamp_seconds", help, &mut send);
    match census {
        Census::Engine(engine) => {
            let mut last = String::new();
            while let page @ [.., newest] = &schedules_after(engine, &last, NAMES_IN_TURN)?[..] {
                ticks.add_ticks(page).await?;
                newest.schedule.name().clone_into(&mut last);
            }
            return render_streams(engine, send).await;
        }
        Census::Store(_, schedules) => ticks.add_ticks(schedules).await?,
        Census::Away => {}
    }
    let mut is_up = Family::new("store_up", "1 if this page has the database's counts.", &mut send);
    is_up.add(&[], matches!(census, Census::Store(..)).into()).await?;
    is_up.flush().await
}

async fn render_streams(
    engine: &Engine,
    mut send: impl AsyncFnMut(&str) -> Result<()>,
) -> Result<()> {
    for &(name, help, samples) in STREAM_FAMILIES {
        let (mut family, mut last) = (Family::new(name, help, &mut send), None::<Stream>);
        while let streams @ [_, ..] =
            &streams_after(engine, last.as_ref().map_or("", Stream::name), NAMES_IN_TURN)?[..]
        {
            for stream in streams {
                let Some(stats) = unless_dropped(stream.stats())? else { continue };
                for (follower, value) in samples(&stats) {
                    let labels =
                        [("stream", stream.name()), ("follower", follower.unwrap_or_default())];
                    family.add(&labels[..1 + usize::from(follower.is_some())], value).await?;
                }
            }
            family.flush().await?;
            last = streams.last().cloned();
        }
    }
    Ok(())
}

/// A family that is sent in pieces.
struct Family<'a, F> {
    name: &'static str,
    help: &'static str,
    send: &'a mut F,
    piece: Families,
    samples: usize,
    is_begun: bool,
}

impl<'a, F: AsyncFnMut(&str) -> Result<()>> Family<'a, F> {
    fn new(name: &'static str, help: &'static str, send: &'a mut F) -> Self {
        Self { name, help, send, piece: Families::default(), samples: 0, is_begun: false }
    }

    async fn add(&mut self, labels: Labels<'_>, value: f64) -> Result<()> {
        self.piece.add(self.name, self.help, labels, value);
        self.samples += 1;
        if self.samples == SAMPLES_IN_TURN { self.flush().await } else { Ok(()) }
    }

    /// `label` names the second label, for the samples that have one.
    async fn add_queue(
        &mut self,
        queue: &str,
        label: &'static str,
        samples: fn(&QueueStats) -> Samples<'_>,
        stats: &QueueStats,
    ) -> Result<()> {
        for (second, value) in samples(stats) {
            let labels = [("queue", queue), (label, second.unwrap_or_default())];
            self.add(&labels[..1 + usize::from(second.is_some())], value).await?;
        }
        Ok(())
    }

    async fn add_ticks(&mut self, schedules: &[Scheduled]) -> Result<()> {
        for (name, at) in schedules.iter().filter_map(|it| Some((it.schedule.name(), it.next_at?)))
        {
            self.add(
                &[("schedule", name)],
                at.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64(),
            )
            .await?;
        }
        self.flush().await
    }

    /// Sends the samples so far, and lets connections have their turn.
    async fn flush(&mut self) -> Result<()> {
        if mem::take(&mut self.samples) > 0 {
            let text = mem::take(&mut self.piece).into_text()?;
            // The encoder starts each piece with the lines `# HELP` and `# TYPE`, which may not repeat.
            let repeated = if mem::replace(&mut self.is_begun, true) { 2 } else { 0 };
            (self.send)(text.splitn(repeated + 1, '\n').last().unwrap_or_default()).await?;
        }
        yield_now().await;
        Ok(())
    }
}

fn unless_dropped<T>(stats: Result<T>) -> Result<Option<T>> {
    match stats {
        Err(error) if matches!(error.kind(), ErrorKind::NoQueue | ErrorKind::NoStream) => Ok(None),
        stats => stats.map(Some),
    }
}

fn add_memory(page: &mut Families, MemoryUse { used, peak, limit, waiting }: MemoryUse) {
    let mut add = |name, help, value: usize| page.add(name, help, &[], value as f64);
    add("memory_bytes", "What connections hold of the memory budget.", used);
    add("memory_peak_bytes", "The most that they have held since the start.", peak);
    add("max_memory_bytes", "The memory budget.", limit);
    add("connections_waiting_for_memory", "Connections that wait for the budget.", waiting);
}

fn add_log(page: &mut Families, stats: &LogStats) {
    page.add("disk_bytes", "Size of the directory's files.", &[], stats.disk_bytes as f64);
    let help = "The part of that which is deleted, and kept by payloads that the program holds.";
    page.add("pinned_bytes", help, &[], stats.pinned_bytes as f64);
    page.add("segments", "Segments of the log.", &[], stats.segments as f64);
    let LogStats { sync_histogram, syncs, sync_time, .. } = stats;
    let help = "Time that a sync takes.";
    page.add_histogram("sync_seconds", help, sync_histogram, *syncs, *sync_time);
}

fn add_traffic(page: &mut Families, traffic: &Traffic) {
    let mut add = |name, help, value: u64| page.add(name, help, &[], value as f64);
    add("connections", "Open connections.", traffic.connections.get());
    add("connections_blocked", "Connections that wait in a BLOCK.", traffic.blocked.get());
    add("connections_following", "Connections that follow a stream.", traffic.following.get());
    let counters = [
        ("connections_accepted_total", "Connections served.", &traffic.accepted),
        ("connections_rejected_total", "Connections there was no room for.", &traffic.rejected),
        ("accept_failures_total", "Accepts that lacked a resource.", &traffic.accept_failures),
        ("tls_failures_total", "Handshakes that failed.", &traffic.tls_failures),
        ("broken_frames_total", "Connections closed for their input.", &traffic.broken_frames),
        ("commands_total", "Commands received.", &traffic.commands),
        ("error_replies_total", "Commands and frames answered with an error.", &traffic.errors),
        (
            "unsent_leases_total",
            "Leases released because their reply was not sent.",
            &traffic.unsent_leases,
        ),
        ("memory_refusals_total", "Requests the budget had no room for.", &traffic.memory_refusals),
        ("connections_stalled_total", "Connections closed for their memory.", &traffic.stalled),
        ("received_bytes_total", "Bytes of requests read.", &traffic.received_bytes),
        ("sent_bytes_total", "Bytes of replies and pushes sent.", &traffic.sent_bytes),
    ];
    counters.into_iter().for_each(|(name, help, counter)| add(name, help, counter.get()));
}
