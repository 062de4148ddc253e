//! Telling a pooler from a server. A server greets a client with the id of the backend, and a pooler with one of its own.
//!
//! The driver keeps that id to itself, but writes it into a cancel request. So it is given a tape to write one on.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_postgres::tls::{ChannelBinding, TlsConnect, TlsStream};
use tokio_postgres::{Client, Error};

/// It agrees to TLS, and then does without.
struct Tape<'a>(&'a mut Vec<u8>);

struct NoHandshake;

/// Whether the session is the client's alone.
pub(super) async fn is_direct(client: &Client) -> Result<bool, Error> {
    let rows = client.query_typed("SELECT pg_backend_pid()", &[]).await?;
    let backend = rows.first().map(|row| row.try_get(0)).transpose()?;
    Ok(backend.is_some() && backend == announced_pid(client).await)
}

/// Nothing is sent.
async fn announced_pid(client: &Client) -> Option<i32> {
    let mut written = Vec::new();
    client.cancel_token().cancel_query_raw(Tape(&mut written), NoHandshake).await.ok()?;
    // The request ends with the id and a secret, of four bytes each.
    written.last_chunk::<8>()?.first_chunk().map(|id| i32::from_be_bytes(*id))
}

impl AsyncRead for Tape<'_> {
    fn poll_read(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        buffer.put_slice(b"S");
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Tape<'_> {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Poll::Ready(io::Write::write(self.get_mut().0, bytes))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

impl TlsStream for Tape<'_> {
    fn channel_binding(&self) -> ChannelBinding {
        ChannelBinding::none()
    }
}

impl<'a> TlsConnect<Tape<'a>> for NoHandshake {
    type Stream = Tape<'a>;
    type Error = Infallible;
    type Future = Ready<Result<Tape<'a>, Infallible>>;

    fn connect(self, tape: Tape<'a>) -> Self::Future {
        ready(Ok(tape))
    }
}
