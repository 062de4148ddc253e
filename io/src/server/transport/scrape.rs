//! Just enough HTTP to answer `GET /metrics`, once for each connection.

use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::time::Instant;

use super::limits::Limits;
use super::socket::Socket;
use crate::server::broker::Broker;

const MAX_HEAD_BYTES: usize = 16 << 10;
const MAX_HEADERS: usize = 64;

/// Counts the connection at once, and serves it when polled.
pub(super) fn serve(
    mut socket: Socket,
    broker: Rc<Broker>,
    limits: Limits,
) -> impl Future<Output = ()> {
    let counted = broker.traffic().scrapes.enter();
    async move {
        match answer(&mut socket, &broker, limits.greeting_deadline()).await {
            Ok(()) => socket.close(limits.closing_deadline()).await,
            Err(error) => tracing::debug!(%error, "a scrape was cut off"),
        }
        drop(counted);
    }
}

/// A request for the page.
#[derive(Clone, Copy)]
struct Wanted {
    has_body: bool,
    /// The page's length is not known at its start. In chunks, one that is cut short can be told from
    /// a whole one, but HTTP/1.0 has none.
    is_chunked: bool,
}

async fn answer(socket: &mut Socket, broker: &Broker, by: Option<Instant>) -> io::Result<()> {
    let mut head = Vec::new();
    let wanted = loop {
        until(socket, by, Socket::can_read).await?;
        socket.read(|bytes| head.extend_from_slice(bytes))?;
        match parse(&head) {
            Some(Ok(wanted)) => break wanted,
            Some(Err(status)) => {
                let body = format!("{status}; try GET /metrics\n");
                return send(socket, by, &refusal(status, &body, true)).await;
            }
            None => {}
        }
    };
    let coding = if wanted.is_chunked { "Transfer-Encoding: chunked\r\n" } else { "" };
    let mut unsent_head = Some(response_head("200 OK", coding));
    let send_piece = async |piece: &str| {
        let mut text = unsent_head.take().unwrap_or_default();
        match wanted {
            Wanted { has_body: false, .. } => {}
            Wanted { is_chunked: true, .. } => text += &format!("{:x}\r\n{piece}\r\n", piece.len()),
            Wanted { .. } => text += piece,
        }
        let sent = send(socket, by, &text).await;
        sent.map_err(|error| leaseq::Error::new(leaseq::ErrorKind::Io, error.to_string()))
    };
    match broker.metrics(send_piece).await {
        Ok(()) if wanted.has_body && wanted.is_chunked => send(socket, by, "0\r\n\r\n").await,
        Ok(()) => Ok(()),
        Err(error) if unsent_head.is_none() => Err(io::Error::other(error)),
        // A scrape has no password, and the error's text may name the server's files.
        Err(error) => {
            tracing::warn!(%error, "cannot serve the metrics");
            let body = "the engine has stopped; see the server's log\n";
            send(socket, by, &refusal("503 Service Unavailable", body, wanted.has_body)).await
        }
    }
}

/// `length_header` is a whole line, or empty.
fn response_head(status: &str, length_header: &str) -> String {
    let format = prometheus::TEXT_FORMAT;
    format!(
        "HTTP/1.1 {status}\r\nContent-Type: {format}; charset=utf-8\r\n{length_header}\
         Connection: close\r\n\r\n"
    )
}

fn refusal(status: &str, body: &str, has_body: bool) -> String {
    response_head(status, &format!("Content-Length: {}\r\n", body.len()))
        + if has_body { body } else { "" }
}

async fn send(socket: &mut Socket, by: Option<Instant>, text: &str) -> io::Result<()> {
    let mut rest = text.as_bytes();
    while !rest.is_empty() {
        until(socket, by, Socket::can_write).await?;
        rest = &rest[socket.write(rest)?..];
    }
    Ok(())
}

/// How the metrics are wanted, or else the status that refuses the request. `None` until the head is
/// whole.
fn parse(head: &[u8]) -> Option<Result<Wanted, &'static str>> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    match request.parse(head) {
        Ok(status) if status.is_complete() => {}
        Ok(_) if head.len() <= MAX_HEAD_BYTES => return None,
        _ => return Some(Err("400 Bad Request")),
    }
    Some(match (request.method?, request.path?.split('?').next()?) {
        (method @ ("GET" | "HEAD"), "/metrics") => {
            Ok(Wanted { has_body: method == "GET", is_chunked: request.version? > 0 })
        }
        (_, "/metrics") => Err("405 Method Not Allowed"),
        _ => Err("404 Not Found"),
    })
}

/// Waits until the socket `can`, but fails once the server is stopping: a scrape is owed no reply.
async fn until(socket: &Socket, by: Option<Instant>, can: fn(&Socket) -> bool) -> io::Result<()> {
    socket.until(by, |socket| can(socket) || socket.task().is_stopping()).await?;
    if can(socket) { Ok(()) } else { Err(ErrorKind::ConnectionAborted.into()) }
}
