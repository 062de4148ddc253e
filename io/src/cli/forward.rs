//! `leaseq forward`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::{Args, value_parser};
use leaseq::forward::Backoff;
use leaseq::internal::DEFAULT_BACKOFF;
use leaseq::{Error, QueueSpec, QueueStore, Receive};
use leaseq_io::{Client, ClientOptions};
use serde_json::json;

use super::failure::{Failure, Outcome};
use super::forward_counts::ForwardCounts;
use super::forward_hops::PREFIX_BYTES;
use super::forward_target::ForwardTarget;
use super::forwarder::Forwarder;
use super::output::{self, Output};
use super::stop_signals::StopSignals;
use super::store_args::{self, StoreArgs};
use super::url_argument::{self, UrlArgument};
use super::{password, units};

/// Where a batch ends. With one more message of the default largest size, a target still takes it.
const BATCH_BYTES: usize = 16 << 20;

/// Move a queue's messages to another store, in order, through its outages
///
/// A message keeps its payload, headers, priority, group, dedupe key and what is left of its time to
/// live, and is acknowledged only once the target has confirmed it. One without a dedupe key is given
/// one, so that the target drops a repeat. An outage spends no attempts.
///
/// A message that the target can never take, or that a loop of forwarders has brought back to a queue
/// which still has its dedupe key, becomes a dead letter where it is.
///
/// SIGTERM or SIGINT lets a batch in flight finish. A second signal gives it back at once.
#[derive(Debug, Args)]
pub(super) struct Forward {
    /// The queue's name
    pub(super) queue: String,
    /// Where the messages go, such as leaseq://HOST or postgres://HOST/NAME
    #[arg(long, value_name = "URL", env = "LEASEQ_TO", hide_env_values = true)]
    to: UrlArgument,
    /// The queue there, which must have been declared [default: QUEUE]
    #[arg(long, value_name = "QUEUE")]
    to_queue: Option<String>,
    /// A file with the password of the leaseq server there
    #[arg(long, value_name = "FILE")]
    to_password_file: Option<PathBuf>,
    /// The user there [default: default]
    #[arg(long, value_name = "NAME")]
    to_user: Option<String>,
    /// Connect to that server with TLS, and trust the certificates of this PEM file
    #[arg(long, value_name = "FILE")]
    to_tls_ca: Option<PathBuf>,
    /// The client certificate to show there
    #[arg(long, value_name = "FILE", requires = "to_tls_key")]
    to_tls_cert: Option<PathBuf>,
    /// That certificate's key
    #[arg(long, value_name = "FILE", requires = "to_tls_cert")]
    to_tls_key: Option<PathBuf>,
    /// Exit once the queue has no ready, delayed or leased message; with 1 if any was not forwarded
    #[arg(long)]
    pub(super) until_empty: bool,
    /// Start the dedupe keys that are made for messages with this text. It also names this source, so
    /// that a message which comes back to it becomes a dead letter at once
    #[arg(long, value_name = "TEXT")]
    pub(super) dedupe_prefix: Option<String>,
    /// Make no dedupe key for a message that has none, so that a lost answer repeats it
    #[arg(long, conflicts_with = "dedupe_prefix")]
    pub(super) no_new_keys: bool,
    /// The most messages in one enqueue. A batch also ends once it has 16MiB
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = value_parser!(u16).range(1..=10_000))]
    pub(super) batch: u16,
    /// The wait before a retry [default: doubling from 100ms to 30s]
    #[arg(long, value_name = "DURATION", value_parser = units::parse_duration)]
    retry_after: Option<Duration>,
    /// How soon the messages of a killed forwarder come back
    #[arg(long, value_name = "DURATION", value_parser = units::parse_duration, default_value = "10s")]
    pub(super) visibility: Duration,
}

impl Forward {
    /// Checks the arguments before the source is opened.
    pub(super) fn run(&self, args: &StoreArgs, output: &mut Output) -> Outcome {
        let target = self.target()?;
        self.request(1).check().map_err(Failure::usage)?;
        if self.dedupe_prefix.as_ref().is_some_and(|prefix| prefix.len() > PREFIX_BYTES) {
            return Err(Failure::Usage(format!("--dedupe-prefix has over {PREFIX_BYTES} bytes")));
        }
        args.with_any(|source| self.drain(&(Arc::new(source.clone()) as _), target, output))
    }

    fn target(&self) -> Outcome<ForwardTarget> {
        let (url, queue) = (self.to.url()?, self.to_queue.as_ref().unwrap_or(&self.queue));
        url_argument::check_is_no_url(queue.as_ref())?;
        QueueSpec::new(queue).check().map_err(Failure::usage)?;
        store_args::check_exists(url)?;
        // The source's password is never offered to the target.
        let password = self.to_password_file.as_deref().map(|file| password::find(Some(file)));
        // `Forwarder` retries after it has released its leases. A client that reconnected would hold them.
        let client = Client::options().reconnect_timeout(Duration::ZERO);
        let client =
            password.transpose()?.flatten().into_iter().fold(client, ClientOptions::password);
        let client = self.to_user.iter().fold(client, ClientOptions::user);
        let client = self.to_tls_ca.iter().fold(client, ClientOptions::tls_ca);
        let identity = self.to_tls_cert.iter().zip(&self.to_tls_key);
        let client = identity.fold(client, |client, (cert, key)| client.tls_identity(cert, key));
        Ok(ForwardTarget::new(url.clone(), client, queue))
    }

    fn drain(
        &self,
        source: &Arc<dyn QueueStore>,
        target: ForwardTarget,
        output: &mut Output,
    ) -> Outcome {
        let signals = StopSignals::listen()?;
        let mut forwarder = Forwarder::new(self, &**source, target, &signals);
        let outcome = forwarder.run();
        let counts = forwarder.counts;
        let is_drained = outcome.map_err(|failure| failure.noting(counts))?;
        if output.is_json() {
            output.json(&json!({
                "forwarded": counts.forwarded,
                "duplicates": counts.duplicates,
                "dead": counts.dead(),
                "discarded": counts.discarded(),
            }))?;
        } else {
            output::note(counts.to_string());
        }
        match (self.until_empty, is_drained) {
            (false, _) => Ok(()),
            (true, false) => Err(Failure::Failed("stopped before the queue was empty".into())),
            (true, true) => self.check_all_were_sent(&counts),
        }
    }

    fn check_all_were_sent(&self, counts: &ForwardCounts) -> Outcome {
        let messages = |count| units::counted(count, "message");
        let (refused, dead, discarded) = (counts.refused, counts.dead(), counts.discarded());
        let causes = [
            (refused > 0).then(|| format!("the target refused {}", messages(refused))),
            (dead > refused).then(|| format!("{} expired or died", messages(dead - refused))),
            (discarded > 0).then(|| format!("the source discarded {}", messages(discarded))),
            (dead > 0).then(|| format!("see `leaseq dead {}`", self.queue)),
        ];
        let text = causes.into_iter().flatten().collect::<Vec<_>>().join("; ");
        if text.is_empty() { Ok(()) } else { Err(Failure::Failed(text)) }
    }

    pub(super) fn request(&self, count: usize) -> Receive {
        Receive::up_to(count).max_bytes(BATCH_BYTES).visibility(self.visibility).consumer("forward")
    }

    /// Counts one more of `failures` in a row, and sleeps. It logs the 1st, 2nd, 4th and so on.
    pub(super) fn back_off(&self, signals: &StopSignals, error: &Error, failures: &mut u32) {
        *failures = failures.saturating_add(1);
        if failures.is_power_of_two() {
            tracing::warn!(failures = *failures, "{error}; trying again");
        }
        let fixed = |wait: Duration| Backoff::fixed(wait.max(Duration::from_millis(1)));
        signals.sleep(self.retry_after.map_or(DEFAULT_BACKOFF, fixed).delay(*failures));
    }
}
