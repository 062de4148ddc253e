//! The options of a message, as `put` and `schedule` take them.

use std::time::Duration;

use clap::Args;
use leaseq::Message;

use super::units::parse_duration;

#[derive(Debug, Args)]
pub(super) struct MessageArgs {
    /// From 0 to 9; higher goes first
    #[arg(long, default_value_t = 0, value_name = "N", value_parser = clap::value_parser!(u8).range(..=9))]
    priority: u8,
    /// Deliver it no sooner than this
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    delay: Option<Duration>,
    /// Expire it if it has waited this long
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    ttl: Option<Duration>,
    /// Whose message it is; tenants take turns
    #[arg(long, value_name = "NAME")]
    tenant: Option<String>,
    /// Messages of one group are delivered one at a time, in order
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    /// Store nothing if the queue knows this key; for one message only
    #[arg(long, value_name = "KEY")]
    dedupe_key: Option<String>,
    /// Replace the waiting message that has the dedupe key; with --delay, this debounces
    #[arg(long)]
    replace: bool,
    /// With --replace, deliver it no later than this after the first put of its run
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    max_delay: Option<Duration>,
    /// Add a header; may be repeated
    #[arg(long = "header", value_name = "NAME=VALUE", value_parser = parse_header)]
    headers: Vec<(String, String)>,
}

impl MessageArgs {
    pub(super) fn message<'a>(&'a self, payload: &'a [u8]) -> Message<'a> {
        let mut message = Message::new(payload).priority(self.priority);
        message = self.delay.into_iter().fold(message, Message::delay);
        message = self.ttl.into_iter().fold(message, Message::ttl);
        message = self.tenant.iter().fold(message, Message::tenant);
        message = self.group.iter().fold(message, Message::group);
        message = self.dedupe_key.iter().fold(message, Message::dedupe_key);
        message = self.replace.then_some(true).into_iter().fold(message, Message::replace);
        message = self.max_delay.into_iter().fold(message, Message::max_delay);
        self.headers.iter().fold(message, |message, (name, value)| message.header(name, value))
    }
}

pub(super) fn parse_header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write a header like trace=7f3a")?;
    Ok((name.into(), value.into()))
}
