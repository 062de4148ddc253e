//! One call: when it is sent again, and what its failure says of its outcome.

use std::io;
use std::time::{Duration, Instant};

use leaseq::{Error, ErrorKind, Result};

use super::connection::Connection;
use super::pool::Pool;
use super::request::Request;
use super::rows;
use crate::resp::{Value, error_from_reply};

/// What a request does, which decides whether it may be sent again after its answer was lost.
#[derive(Clone, Copy)]
pub(super) enum Effect<'a> {
    /// It changes nothing.
    Reads,
    /// It is never repeated. Even a setting is not: the repeat could undo someone else's change.
    Changes,
    /// A change that the server may hold for this long before it answers.
    Waits(Duration),
    /// A put on this queue in which every message has a dedupe key, and none replaces.
    PutsKeyed(&'a str),
    /// A change to this many leases, whose answer counts those that were still held. On a shared directory it is
    /// repeated. If the repeat finds them all, it makes no difference whether the first one ran.
    Settles(usize),
}

/// How an exchange failed. Its connection is of no further use.
struct Failure {
    cause: io::Error,
    /// Whether the server may have had the whole request.
    was_sent: bool,
}

impl Pool {
    /// Makes a call. `parse` gives `None` for a reply of the wrong shape.
    pub(super) fn call<T>(
        &self,
        request: &Request,
        effect: Effect<'_>,
        parse: impl FnOnce(&Value) -> Option<T>,
    ) -> Result<T> {
        let (connection, answer) = self.call_and_keep(request, effect, parse)?;
        self.give_back(connection);
        Ok(answer)
    }

    /// As [`call`](Self::call), for a command that leaves state on its connection.
    pub(super) fn call_and_keep<T>(
        &self,
        request: &Request,
        effect: Effect<'_>,
        parse: impl FnOnce(&Value) -> Option<T>,
    ) -> Result<(Connection, T)> {
        let mut in_doubt_since = None;
        let changes = !matches!(effect, Effect::Reads);
        let (error, is_unknown) = match self.deliver(request, effect, &mut in_doubt_since) {
            Err(error) => (error, false),
            Ok((connection, Value::Error(text))) => {
                let mut error = error_from_reply(&text);
                match error.kind() {
                    // After either error the server may close the connection. It can still look open,
                    // so it is dropped here, or the next call would be lost on it.
                    ErrorKind::TooLarge => {}
                    ErrorKind::Closed => {
                        self.forget_idle();
                        // `receive` needs to see `Closed`, since it then reconnects and waits on.
                        if !matches!(effect, Effect::Waits(_)) {
                            error = self.shutting_down(request, &error);
                        }
                    }
                    _ => self.give_back(connection),
                }
                // The server says so itself if the change may have been made.
                (error, false)
            }
            Ok((_, reply)) if in_doubt_since.is_some() && effect.is_cut_short(&reply) => {
                let text = format!(
                    "{request} was cut off, and its repeat came too late or was not needed"
                );
                (Error::new(ErrorKind::Unavailable, text), true)
            }
            Ok((mut connection, reply)) => match parse(&reply) {
                Some(answer) => match self.sync_if_owed(&mut connection, effect) {
                    Ok(()) => return Ok((connection, answer)),
                    Err(error) => (error, true),
                },
                None => (self.unreadable(request), changes),
            },
        };
        Err(if is_unknown || in_doubt_since.is_some() {
            error.with_unknown_outcome()
        } else {
            error
        })
    }

    /// A receive needs no sync: an engine does not wait for its leases either.
    fn sync_if_owed(&self, connection: &mut Connection, effect: Effect<'_>) -> Result<()> {
        if !connection.must_sync || matches!(effect, Effect::Reads | Effect::Waits(_)) {
            return Ok(());
        }
        let save = Request::new("SAVE");
        match self.call_on(connection, &save, rows::ok) {
            // Whoever opens the directory next syncs what it finds, and power loss would have ended this process too.
            Err(error) if matches!(error.kind(), ErrorKind::Closed | ErrorKind::Unavailable) => {
                self.call_and_keep(&save, Effect::Reads, rows::ok)
                    .map(|(new, ())| *connection = new)
            }
            outcome => outcome,
        }
    }

    /// One more call on a connection that was kept. It is never repeated.
    pub(super) fn call_on<T>(
        &self,
        connection: &mut Connection,
        request: &Request,
        parse: impl FnOnce(&Value) -> Option<T>,
    ) -> Result<T> {
        match self.exchange(connection, request, Duration::ZERO) {
            Ok(Value::Error(text)) => Err(error_from_reply(&text)),
            Ok(reply) => parse(&reply).ok_or_else(|| self.unreadable(request)),
            Err(failure) => Err(self.failed(request, &failure)),
        }
    }

    pub(super) fn reply_timeout(&self) -> Duration {
        self.options.reply_timeout
    }

    pub(super) fn unreadable(&self, request: impl std::fmt::Display) -> Error {
        let server = &self.endpoint;
        let text = format!("cannot read what {server} sent for {request}; check its version");
        Error::new(ErrorKind::Io, text)
    }

    /// Turns the server's `Closed` into `Unavailable`. `Closed` would tell the caller that its own
    /// handle is finished, but the server may be back soon.
    pub(super) fn shutting_down(&self, request: &Request, cause: &Error) -> Error {
        let text = format!("{request} was ended by {}: {cause}", self.endpoint);
        let error = Error::new(ErrorKind::Unavailable, text);
        if cause.is_outcome_unknown() { error.with_unknown_outcome() } else { error }
    }

    /// Sends the request until it is answered, as often as is safe. `in_doubt_since` is set to when
    /// the first change was sent whose answer was lost.
    fn deliver(
        &self,
        request: &Request,
        effect: Effect<'_>,
        in_doubt_since: &mut Option<Instant>,
    ) -> Result<(Connection, Value)> {
        let wait = if let Effect::Waits(wait) = effect { wait } else { Duration::ZERO };
        let (mut wait_limit, mut last_failure) = (self.wait_limit(), None);
        loop {
            let mut connection = self.take(&mut wait_limit)?;
            if let (Some(since), Some(failure)) = (*in_doubt_since, &last_failure)
                && !self.window_covers(&mut connection, effect, since)
            {
                return Err(self.failed(request, failure));
            }
            let began = Instant::now();
            let failure = match self.exchange(&mut connection, request, wait) {
                // The request has not run, and the next owner can have it.
                Ok(Value::Error(text))
                    if self.is_shared()
                        && is_farewell(&text)
                        && wait.is_zero()
                        && wait_limit.pause() =>
                {
                    self.forget_idle();
                    continue;
                }
                Ok(reply) => return Ok((connection, reply)),
                Err(failure) => failure,
            };
            self.forget_idle();
            if failure.was_sent && !matches!(effect, Effect::Reads) {
                in_doubt_since.get_or_insert(began);
            }
            let may_repeat = match effect {
                Effect::PutsKeyed(_) => true,
                Effect::Settles(_) if self.is_shared() => true,
                _ => in_doubt_since.is_none(),
            };
            if !(may_repeat && failure.is_disconnect() && wait_limit.pause()) {
                return Err(self.failed(request, &failure));
            }
            tracing::debug!(%request, cause = %failure.cause, "reconnecting");
            last_failure = Some(failure);
        }
    }

    /// Whether the repeat of a put that was sent at `since` is sure to be recognised as a duplicate.
    /// A consumer may have acknowledged the first copy at once. Its dedupe keys are then remembered
    /// only for the queue's `dedupe_window`, so the repeat must arrive within that.
    fn window_covers(
        &self,
        connection: &mut Connection,
        effect: Effect<'_>,
        since: Instant,
    ) -> bool {
        let Effect::PutsKeyed(queue) = effect else { return true };
        self.call_on(connection, &Request::on("Q.SETTINGS", queue), rows::spec).is_ok_and(|spec| {
            since.elapsed().saturating_add(self.reply_timeout()) < spec.settings().dedupe_window
        })
    }

    fn exchange(
        &self,
        connection: &mut Connection,
        request: &Request,
        wait: Duration,
    ) -> Result<Value, Failure> {
        if let Err(cause) = connection.send(request) {
            // A server that refuses a frame for its size says so before it closes.
            return match connection.receive(Duration::ZERO) {
                Ok(Value::Error(text)) if text.starts_with("TOOLARGE") => Ok(Value::Error(text)),
                _ => Err(Failure { cause, was_sent: false }),
            };
        }
        let silence = self.reply_timeout().saturating_add(wait);
        if self.is_shared() {
            connection.spin();
        }
        let mut receive =
            || connection.receive(silence).map_err(|cause| Failure { cause, was_sent: true });
        // Within a transaction the first error says more than the `EXECABORT` that follows it.
        let mut refusal = None;
        for _ in 0..request.earlier_requests() {
            if let Value::Error(text) = receive()? {
                if matches!(error_from_reply(&text).kind(), ErrorKind::Closed | ErrorKind::TooLarge)
                {
                    return Ok(Value::Error(text));
                }
                refusal.get_or_insert(Value::Error(text));
            }
        }
        receive().map(|reply| refusal.unwrap_or(reply))
    }

    fn failed(&self, request: &Request, Failure { cause, was_sent }: &Failure) -> Error {
        let server = &self.endpoint;
        let text = match was_sent {
            true => format!("{request} got no answer from {server}: {cause}"),
            false => format!("cannot send {request} to {server}: {cause}"),
        };
        let is_garbled = cause.kind() == io::ErrorKind::InvalidData;
        Error::new(if is_garbled { ErrorKind::Io } else { ErrorKind::Unavailable }, text)
    }
}

impl Effect<'_> {
    fn is_cut_short(self, reply: &Value) -> bool {
        matches!(self, Self::Settles(count) if reply.as_u64() != Some(count as u64))
    }
}

fn is_farewell(reply: &str) -> bool {
    let error = error_from_reply(reply);
    error.kind() == ErrorKind::Closed && !error.is_outcome_unknown()
}

impl Failure {
    /// Whether a new connection could help. It cannot after a timeout or an interruption, which have used up the
    /// caller's time, or after a garbled reply, which would come again.
    fn is_disconnect(&self) -> bool {
        use io::ErrorKind::{Interrupted, InvalidData, TimedOut};
        !matches!(self.cause.kind(), TimedOut | Interrupted | InvalidData)
    }
}
