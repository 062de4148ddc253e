//! One RESP connection: input goes to its interpreter, and its caller's output to the socket.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::panic::AssertUnwindSafe;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use futures_lite::FutureExt;
use futures_lite::future::yield_now;
use rustls::ServerConfig;
use tracing::Instrument;

use super::deadlock::{Deadlock, Stage};
use super::limits::Limits;
use super::reactor::READ_BYTES;
use super::socket::Socket;
use super::stall::Stall;
use crate::metrics::{GaugeGuard, Traffic};
use crate::resp::{Encoder, RequestDecoder};
use crate::server::broker::{Broker, Caller, WaitingFor};
use crate::server::memory::Part;
use crate::server::resp::Interpreter;
use crate::tls::explain;

/// How much is written before the others get their turn.
const SEND_BYTES: usize = 256 << 10;

struct Connection {
    socket: Socket,
    caller: Caller<Encoder>,
    limits: Limits,
    traffic: Rc<Traffic>,
    /// When it is closed unless it has authenticated.
    greet_by: Option<Instant>,
    deadlock: Deadlock,
    stall: Stall,
    _counted: GaugeGuard,
}

/// Counts the connection at once, and serves it when polled.
pub(super) fn serve(
    socket: Socket,
    peer: Option<SocketAddr>,
    tls: Option<Arc<ServerConfig>>,
    broker: Rc<Broker>,
    limits: Limits,
) -> impl Future<Output = ()> {
    let has_hung_up = socket.task().ready().has_hung_up.clone();
    let (traffic, caller) = (broker.traffic().clone(), Caller::new(broker, peer, has_hung_up));
    traffic.accepted.add(1);
    let id = traffic.accepted.get();
    let (greet_by, _counted) = (limits.greeting_deadline(), traffic.connections.enter());
    let (deadlock, stall) = Default::default();
    let connection = Box::new(Connection {
        socket,
        caller,
        limits,
        traffic,
        greet_by,
        deadlock,
        stall,
        _counted,
    });
    let peer = peer.map(tracing::field::display);
    connection.run(id, tls).instrument(tracing::info_span!("connection", id, peer))
}

impl Connection {
    async fn run(mut self: Box<Self>, id: u64, tls: Option<Arc<ServerConfig>>) {
        tracing::debug!("opened");
        if let Some(config) = tls
            && let Err(error) = Box::pin(self.socket.start_tls(config, self.greet_by)).await
        {
            // A health check that only connects is no failure.
            if error.kind() == ErrorKind::InvalidData {
                self.traffic.tls_failures.add(1);
                let cause = explain(&error).unwrap_or_else(|| error.to_string());
                tracing::warn!(cause, "a client's handshake failed");
                self.socket.close(self.limits.closing_deadline()).await;
            }
            return;
        }
        // The panic hook has reported a panic. What it left of the output is not sent, so all that is
        // still asked of the caller is to give back its leases.
        let served = AssertUnwindSafe(self.serve_and_send(id)).catch_unwind().await;
        let outcome = served.unwrap_or_else(|_| Err(io::Error::other("its task panicked")));
        self.caller.end(false);
        self.caller.account().stop_waiting();
        self.caller.account().set(Part::Requests, 0);
        self.caller.release_unsent().await;
        match outcome {
            Ok(()) => self.socket.close(self.limits.closing_deadline()).await,
            Err(error) => tracing::debug!(%error, "cut off"),
        }
        tracing::debug!("closed");
    }

    async fn serve_and_send(&mut self, id: u64) -> io::Result<()> {
        self.serve_requests(id).await?;
        self.caller.account().set(Part::Requests, 0);
        let is_stopping = self.socket.task().is_stopping();
        self.caller.end(is_stopping);
        // An attached process takes this for the answer to a request that was never read, and so knows that it can
        // send that one to the next owner.
        if is_stopping && self.limits.is_shared {
            self.caller.say_closed();
        }
        self.send_the_rest().await
    }

    /// Serves until the client has sent its last request, or the server stops.
    async fn serve_requests(&mut self, id: u64) -> io::Result<()> {
        let Limits { max_connections, max_request_bytes, .. } = self.limits;
        let mut interpreter = Interpreter::new(id, max_connections, max_request_bytes);
        // `serve` sets the limits before each request.
        let mut requests = RequestDecoder::new(0, 0);
        while !self.socket.task().is_stopping() {
            let next = interpreter.serve(&mut requests, &mut self.caller).await;
            self.send()?;
            if next == WaitingFor::Close || self.has_refused_all(next) {
                break;
            }
            if next != WaitingFor::Turn {
                self.caller.shrink();
            }
            let mut polls = 0_u64;
            poll_fn(|cx| {
                polls += 1;
                self.poll_ready(next, cx)
            })
            .await?;
            // If the first poll was ready, this task has not yielded. A client that always has more to
            // do would then keep the thread to itself.
            if polls == 1 {
                yield_now().await;
            }
            self.caller.deliver().await;
            match self.deadlock.give_way() {
                Some(Stage::Buffering) => self.caller.set_buffering(true),
                Some(_) => {
                    tracing::warn!("refusing the rest of a pipeline whose replies are not read");
                    interpreter.refuse_the_rest();
                }
                None => {}
            }
            if self.should_read(next)
                && let most @ 1.. =
                    interpreter.room_for_input(&mut requests, &mut self.caller, READ_BYTES)
            {
                match self.socket.read_up_to(most, |bytes| requests.feed(bytes)) {
                    Ok(0) => {}
                    Ok(count) => {
                        self.traffic.received_bytes.add(count as u64);
                        self.caller.account().set(Part::Requests, requests.allocated_bytes());
                        self.stall.note_traffic();
                    }
                    Err(error) if error.kind() != ErrorKind::UnexpectedEof => return Err(error),
                    Err(_) if next == WaitingFor::Input => break,
                    // The refusals that are owed must still be written.
                    Err(_) => {}
                }
            }
        }
        Ok(())
    }

    /// Whether a client whose pipeline was refused has sent all of it, and has been sent every error.
    fn has_refused_all(&self, next: WaitingFor) -> bool {
        self.deadlock.stage() == Stage::Refusing
            && next == WaitingFor::Input
            && !self.socket.can_read()
            && self.caller.output().is_empty()
    }

    fn should_read(&self, next: WaitingFor) -> bool {
        match (next, self.deadlock.stage()) {
            (WaitingFor::Input, _) => self.socket.can_read(),
            (WaitingFor::Room, Stage::Refusing) => self.socket.is_peer_sending(),
            _ => false,
        }
    }

    /// Ready when `next` has come, when there is input to read or output to send, when a deadlock is
    /// to be ended, or when the server stops.
    fn poll_ready(&mut self, next: WaitingFor, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let should_read = self.should_read(next);
        let Self { socket, caller, .. } = self;
        let has_hung_up = next == WaitingFor::Engine && socket.poll_hang_up(cx);
        let task = socket.task();
        caller.account().stop_waiting();
        if task.is_stopping() || caller.is_locked_out() {
            return Poll::Ready(Ok(()));
        }
        let is_unread = !caller.output().is_empty() && !socket.can_write();
        let awaits_client = is_unread || (next == WaitingFor::Input && !should_read);
        self.stall.watch(awaits_client && !caller.account().is_small(), self.limits.stall_timeout);
        if self.stall.is_in_the_way(caller.account().budget()) {
            self.traffic.stalled.add(1);
            tracing::warn!("closing a connection that has stalled with memory that others need");
            return Poll::Ready(Err(io::Error::other("it has stalled")));
        }
        let greet_by = self.greet_by.filter(|_| !caller.is_authenticated());
        let is_stuck = next == WaitingFor::Room
            && socket.is_peer_sending()
            && !socket.can_write()
            && !caller.has_room()
            && caller.is_authenticated();
        let give_way_at = self.deadlock.watch(is_stuck, self.limits.unread_timeout);
        let call_deadline = caller.blocked_until().or(caller.memory_wait().deadline());
        let deadlines = [greet_by.or(call_deadline), caller.backup_deadline(), give_way_at];
        let deadline = deadlines.into_iter().flatten().min();
        let first = deadline.into_iter().chain(self.stall.deadline()).min();
        let is_late = task.has_passed(first);
        if is_late && first != deadline {
            // The stall's deadline has passed since it was looked at. The next poll looks again.
            return Poll::Ready(Ok(()));
        }
        if is_late && deadline == caller.backup_deadline() {
            return Poll::Ready(Err(io::Error::other("its backup has stalled")));
        }
        if is_late && greet_by.is_some() {
            return Poll::Ready(Err(io::Error::other("it did not authenticate in time")));
        }
        if is_unread {
            caller.note_unread(cx);
        }
        let has_updates = next != WaitingFor::Turn && caller.poll_updates(cx).is_ready();
        let can_go_on = match next {
            WaitingFor::Input => should_read,
            WaitingFor::Room => should_read || is_late || caller.has_room(),
            WaitingFor::Engine if is_late || has_hung_up => {
                caller.give_up();
                true
            }
            WaitingFor::Engine => caller.poll_blocked(cx).is_ready(),
            WaitingFor::Memory => caller.poll_memory(is_late, cx).is_ready(),
            WaitingFor::Turn | WaitingFor::Close => true,
        };
        let can_send = !caller.output().is_empty() && socket.can_write();
        if can_go_on || can_send || has_updates { Poll::Ready(Ok(())) } else { Poll::Pending }
    }

    fn send(&mut self) -> io::Result<usize> {
        let mut count = 0;
        while count < SEND_BYTES
            && let written @ 1.. = self.socket.write(self.caller.output())?
        {
            self.traffic.sent_bytes.add(written as u64);
            self.caller.mark_sent(written);
            count += written;
        }
        if count > 0 {
            self.stall.note_traffic();
            self.deadlock.note_reading();
            self.caller.set_buffering(false);
        }
        Ok(count)
    }

    /// Sends the replies that are still owed. Each write renews the deadline, so a slow reader gets
    /// them all. Once the server is stopping it does not, or that reader could hold up the shutdown.
    async fn send_the_rest(&mut self) -> io::Result<()> {
        let mut deadline = self.limits.closing_deadline();
        self.caller.sync().await;
        loop {
            if self.send()? > 0 && !self.socket.task().is_stopping() {
                deadline = self.limits.closing_deadline();
            }
            if self.caller.output().is_empty() {
                return Ok(());
            }
            yield_now().await;
            self.socket.until(deadline, Socket::can_write).await?;
        }
    }
}
