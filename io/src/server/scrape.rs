//! Just enough HTTP to answer `GET /metrics`, once for each connection.

use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::time::Instant;

use super::service::Service;
use super::socket::Socket;
use crate::metrics;

const MAX_HEAD_BYTES: usize = 16 << 10;
const MAX_HEADERS: usize = 64;

enum Asked {
    Metrics { with_body: bool },
    Refused(&'static str),
}

/// Counts the connection at once, and serves it when polled.
pub(super) fn serve(mut socket: Socket, service: Rc<Service>) -> impl Future<Output = ()> {
    let counted = service.traffic.scrapes.enter();
    async move {
        let deadline = service.greeting_deadline();
        match answer(&mut socket, &service, deadline).await {
            Ok(()) => socket.close(service.closing_deadline()).await,
            Err(error) => tracing::debug!(%error, "a scrape was cut off"),
        }
        drop(counted);
    }
}

async fn answer(socket: &mut Socket, service: &Service, by: Option<Instant>) -> io::Result<()> {
    let mut head = Vec::new();
    let asked = loop {
        until(socket, by, Socket::can_read).await?;
        socket.read(|bytes| head.extend_from_slice(bytes))?;
        if let Some(asked) = parse(&head) {
            break asked;
        }
    };
    let (status, body) = match asked {
        Asked::Refused(status) => (status, format!("{status}; try GET /metrics\n")),
        Asked::Metrics { .. } => match metrics::render(&service.engine, &service.traffic).await {
            Ok(text) => ("200 OK", text),
            Err(error) => ("503 Service Unavailable", format!("{error}\n")),
        },
    };
    let response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {}; charset=utf-8\r\nContent-Length: {}\r\n\
         Connection: close\r\n\r\n{}",
        prometheus::TEXT_FORMAT,
        body.len(),
        if matches!(asked, Asked::Metrics { with_body: false }) { "" } else { &body },
    );
    let mut rest = response.as_bytes();
    while !rest.is_empty() {
        until(socket, by, Socket::can_write).await?;
        rest = &rest[socket.write(rest)?..];
    }
    Ok(())
}

/// `None` until the head is whole.
fn parse(head: &[u8]) -> Option<Asked> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    match request.parse(head) {
        Ok(status) if status.is_complete() => {}
        Ok(_) if head.len() <= MAX_HEAD_BYTES => return None,
        _ => return Some(Asked::Refused("400 Bad Request")),
    }
    Some(match (request.method?, request.path?.split('?').next()?) {
        (method @ ("GET" | "HEAD"), "/metrics") => Asked::Metrics { with_body: method == "GET" },
        (_, "/metrics") => Asked::Refused("405 Method Not Allowed"),
        _ => Asked::Refused("404 Not Found"),
    })
}

/// A scrape does not hold up a shutdown.
async fn until(socket: &Socket, by: Option<Instant>, can: fn(&Socket) -> bool) -> io::Result<()> {
    socket.until(by, |socket| can(socket) || socket.watch.is_stopping()).await?;
    if can(socket) { Ok(()) } else { Err(ErrorKind::ConnectionAborted.into()) }
}
