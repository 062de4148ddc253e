//! A server's streams.

use std::time::{SystemTime, UNIX_EPOCH};

use leaseq::internal::{check_batch_length, event_key, event_parts, span_ms};
use leaseq::{AsEvent, Result, StreamEvent, StreamPosition, StreamSpec, StreamStats};

use super::call::Effect;
use super::follower::RemoteFollower;
use super::handle::Client;
use super::request::Request;
use super::rows;
use super::store::MAX_COUNT;
use crate::resp::Value;

/// Each of these behaves as the method of [`Stream`](leaseq::Stream) or
/// [`Engine`](leaseq::Engine) that it is named for.
impl Client {
    /// Creates a stream, or replaces the retention of one that exists.
    pub fn declare_stream(&self, spec: StreamSpec) -> Result<()> {
        spec.check()?;
        // A server that has no such setting would refuse it.
        let usual = StreamSpec::new("").settings().dedupe_window;
        let window = Some(spec.settings().dedupe_window).filter(|&window| window != usual);
        let request = Request::on("S.DECLARE", spec.name())
            .option("MAXBYTES", spec.settings().max_bytes)
            .option("MAXAGE", spec.settings().max_age.map(span_ms))
            .option("WINDOW", window.map(span_ms));
        self.pool.call(&request, Effect::Changes, rows::ok)
    }

    /// The names of the streams, sorted.
    pub fn streams(&self) -> Result<Vec<String>> {
        self.pool.call(&Request::new("S.LIST"), Effect::Reads, rows::names)
    }

    /// A stream's retention.
    pub fn stream_spec(&self, stream: &str) -> Result<StreamSpec> {
        self.pool.call(&Request::on("S.SETTINGS", stream), Effect::Reads, rows::stream_spec)
    }

    /// What a stream holds, and where its named followers stand.
    pub fn stream_stats(&self, stream: &str) -> Result<StreamStats> {
        self.pool.call(&Request::on("S.STATS", stream), Effect::Reads, rows::stream_stats)
    }

    /// Removes a stream, and returns how many events went with it.
    pub fn drop_stream(&self, stream: &str) -> Result<u64> {
        self.pool.call(&Request::on("S.DROP", stream), Effect::Changes, Value::as_u64)
    }

    /// Stores an event.
    pub fn append(&self, stream: &str, event: impl AsEvent) -> Result<StreamPosition> {
        let request = Request::on("S.APPEND", stream).event(&event)?.with("FULL");
        self.pool.call(&request, Effect::Changes, rows::position)
    }

    /// Stores up to 10,000 events, all or none. Returns the position of the last, or the tip if there
    /// is none.
    pub fn append_batch(&self, stream: &str, events: &[impl AsEvent]) -> Result<StreamPosition> {
        if events.is_empty() {
            return self.tip(stream);
        }
        check_batch_length(events.len())?;
        let has_headers = |event| event_parts(event).is_ok_and(|mut it| it.1.next().is_some());
        let has_options =
            events.iter().any(|event| has_headers(event) || event_key(event).is_some());
        let verb = if has_options { "S.APPENDEVENTS" } else { "S.APPENDMANY" };
        let add = |request: Request, event| request.flag("EVENT", has_options).event(event);
        let request = events.iter().try_fold(Request::on(verb, stream), add)?;
        self.pool.call(&request, Effect::Changes, rows::position)
    }

    /// Sends a delta to the live followers, and returns how many took it. It is not stored.
    pub fn emit(&self, stream: &str, payload: impl AsRef<[u8]>) -> Result<usize> {
        self.pool.call(&Request::on("S.EMIT", stream).with(payload), Effect::Changes, rows::count)
    }

    /// As [`emit`](Self::emit), for a delta that supersedes earlier ones with the same key.
    pub fn emit_keyed(
        &self,
        stream: &str,
        key: impl AsRef<[u8]>,
        payload: impl AsRef<[u8]>,
    ) -> Result<usize> {
        let request = Request::on("S.EMIT", stream).with(payload).with("KEY").with(key);
        self.pool.call(&request, Effect::Changes, rows::count)
    }

    /// The position of the newest event.
    pub fn tip(&self, stream: &str) -> Result<StreamPosition> {
        self.pool.call(&Request::on("S.TIP", stream), Effect::Reads, rows::position)
    }

    /// The position just before the first event that was appended at `time` or later, by the server's clock.
    pub fn position_at(&self, stream: &str, time: SystemTime) -> Result<StreamPosition> {
        let ms = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
        let request = Request::on("S.SEEK", stream).shown(u64::try_from(ms).unwrap_or(u64::MAX));
        self.pool.call(&request, Effect::Reads, rows::position)
    }

    /// The position just before the first event held now, as a bare sequence. To read or follow from
    /// there, pass [`StreamPosition::OLDEST`].
    pub fn oldest(&self, stream: &str) -> Result<StreamPosition> {
        Ok(self.stream_stats(stream)?.first.saturating_sub(1).into())
    }

    /// Reads the events after a position: up to `limit`, and at most 10,000. The server ends the list
    /// early once it has 16 MiB, or when its memory is short. Only an empty one means the tip.
    pub fn read(
        &self,
        stream: &str,
        after: impl Into<StreamPosition>,
        limit: usize,
    ) -> Result<Vec<StreamEvent>> {
        let request = Request::on("S.READ", stream).shown(after.into());
        let request = request.option("COUNT", Some(limit.min(MAX_COUNT))).with("FULL");
        let event = |row: &Value| rows::event(row.as_list()?);
        self.pool.call(&request, Effect::Reads, |reply| rows::list(reply, event))
    }

    /// Follows a stream from a position, on a connection of its own.
    pub fn follow(&self, stream: &str, after: impl Into<StreamPosition>) -> Result<RemoteFollower> {
        RemoteFollower::start(self.clone(), stream, after.into())
    }

    /// Follows from what was last committed under `name`, or else from [`StreamPosition::OLDEST`].
    pub fn follow_named(&self, stream: &str, name: &str) -> Result<RemoteFollower> {
        self.follow(stream, self.position(stream, name)?.unwrap_or(StreamPosition::OLDEST))
    }

    /// Stores where the follower of this name resumes.
    pub fn commit_position(
        &self,
        stream: &str,
        name: &str,
        position: impl Into<StreamPosition>,
    ) -> Result<()> {
        let request = Request::on("S.COMMIT", stream).with(name).shown(position.into());
        self.pool.call(&request, Effect::Changes, rows::ok)
    }

    /// Removes a committed position. False if there was none.
    pub fn forget_position(&self, stream: &str, name: &str) -> Result<bool> {
        self.pool.call(&Request::on("S.FORGET", stream).with(name), Effect::Changes, rows::flag)
    }

    /// What was last committed under this name.
    pub fn position(&self, stream: &str, name: &str) -> Result<Option<StreamPosition>> {
        let request = Request::on("S.POSITION", stream).with(name);
        self.pool.call(&request, Effect::Reads, |reply| rows::optional(reply, rows::position))
    }
}
