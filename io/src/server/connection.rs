//! Moving bytes between a socket and its session.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Instant;

use futures_lite::future::yield_now;
use tracing::Instrument;

use super::service::Service;
use super::session::{Need, Session};
use super::socket::Socket;
use crate::metrics::Counted;
use crate::resp::RequestDecoder;

struct Connection {
    socket: Socket,
    requests: RequestDecoder,
    session: Session,
    service: Rc<Service>,
    /// When it is closed unless it has authenticated.
    greet_by: Option<Instant>,
    _counted: Counted,
}

/// Counts the connection at once, and serves it when polled.
pub(super) fn serve(
    socket: Socket,
    peer: Option<SocketAddr>,
    service: Rc<Service>,
) -> impl Future<Output = ()> {
    service.traffic.accepted.add(1);
    let id = service.traffic.accepted.get();
    let connection = Box::new(Connection {
        socket,
        requests: RequestDecoder::new(0, 0),
        session: Session::new(id, service.clone()),
        greet_by: service.greeting_deadline(),
        _counted: service.traffic.connections.enter(),
        service,
    });
    let peer = peer.map(tracing::field::display);
    connection.run().instrument(tracing::info_span!("connection", id, peer))
}

impl Connection {
    async fn run(mut self: Box<Self>) {
        tracing::debug!("opened");
        let mut outcome = self.converse().await;
        self.session.end(self.socket.watch.is_stopping());
        if outcome.is_ok() {
            outcome = self.send_the_rest().await;
        }
        self.session.release_unsent().await;
        match outcome {
            Ok(()) => self.socket.close(self.service.closing_deadline()).await,
            Err(error) => tracing::debug!(%error, "cut off"),
        }
        tracing::debug!("closed");
    }

    /// Serves until the client has said all that it will, or the server stops.
    async fn converse(&mut self) -> io::Result<()> {
        while !self.socket.watch.is_stopping() {
            let need = self.session.serve(&mut self.requests).await;
            self.send()?;
            if need == Need::End {
                break;
            }
            if matches!(need, Need::Input | Need::Engine) {
                self.requests.shrink();
                self.session.shrink();
            }
            let mut polls = 0_u64;
            poll_fn(|cx| {
                polls += 1;
                self.poll_ready(need, cx)
            })
            .await?;
            // Whoever could go on at once lets the others go first.
            if polls == 1 {
                yield_now().await;
            }
            if need == Need::Input && self.socket.can_read() {
                match self.socket.read(|bytes| self.requests.feed(bytes)) {
                    Err(error) if error.kind() == ErrorKind::UnexpectedEof => break,
                    read => self.service.traffic.received_bytes.add(read? as u64),
                }
            }
        }
        Ok(())
    }

    /// Ready when another round would get somewhere.
    fn poll_ready(&mut self, need: Need, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self { socket, session, .. } = self;
        let watch = &socket.watch;
        if watch.is_stopping() {
            return Poll::Ready(Ok(()));
        }
        let greet_by = self.greet_by.filter(|_| !session.is_authenticated());
        let deadlines = [greet_by.or(session.blocked_until()), session.backup_deadline()];
        let deadline = deadlines.into_iter().flatten().min();
        let is_late = watch.has_passed(deadline);
        if is_late && deadline == session.backup_deadline() {
            return Poll::Ready(Err(io::Error::other("its backup has stalled")));
        }
        if is_late && greet_by.is_some() {
            return Poll::Ready(Err(io::Error::other("it did not authenticate in time")));
        }
        if matches!(need, Need::Input | Need::Engine) {
            session.push_updates(cx);
        }
        let can_go_on = match need {
            Need::Input => socket.can_read(),
            Need::Room => session.has_room(),
            Need::Engine if is_late || watch.ready().has_hung_up.get() => {
                session.give_up();
                true
            }
            Need::Engine => session.poll_blocked(cx).is_ready(),
            Need::Turn | Need::End => true,
        };
        let can_send = !session.output().is_empty() && socket.can_write();
        if can_go_on || can_send { Poll::Ready(Ok(())) } else { Poll::Pending }
    }

    fn send(&mut self) -> io::Result<usize> {
        let count = self.socket.write(self.session.output())?;
        self.service.traffic.sent_bytes.add(count as u64);
        self.session.mark_sent(count);
        Ok(count)
    }

    /// A client that keeps reading may take its time, unless the server is stopping.
    async fn send_the_rest(&mut self) -> io::Result<()> {
        let mut deadline = self.service.closing_deadline();
        loop {
            let is_whole = self.session.finish_reply().await;
            if self.send()? > 0 && !self.socket.watch.is_stopping() {
                deadline = self.service.closing_deadline();
            }
            if is_whole && self.session.output().is_empty() {
                return Ok(());
            }
            yield_now().await;
            self.socket.until(deadline, Socket::can_write).await?;
        }
    }
}
