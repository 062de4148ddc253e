//! `/metrics`, `/healthz` and `/readyz`. Anyone may reach these, so no error of the engine or the store is quoted: it may name files.

use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Either;
use http_body_util::channel::Channel;
use hyper::StatusCode;
use leaseq::{Error, ErrorKind};
use tokio::task::spawn_local;
use tokio::time::timeout;

use super::reply::{self, Answer, Rejection};
use super::{Backend, State};
use crate::metrics::render_named;

const MEDIA_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
/// A loop that has not answered by then counts as hung.
const PATIENCE: Duration = Duration::from_secs(5);

fn unavailable(text: &str) -> Rejection {
    Rejection::new(StatusCode::SERVICE_UNAVAILABLE, text)
}

fn stopped(error: Error) -> Rejection {
    tracing::warn!(%error, "telling a monitor that the engine has stopped");
    unavailable("the engine has stopped; see the server's log")
}

/// Whether the loop runs.
pub(super) async fn health(backend: &Backend) -> Answer {
    let answered = timeout(PATIENCE, backend.desk.ask(|_| ())).await;
    answered
        .map(|_| reply::text("ok"))
        .map_err(|_| unavailable("the server's loop does not answer"))
}

/// Whether it also takes requests, and the engine takes changes or the store answers.
pub(super) async fn readiness(backend: &Backend) -> Answer {
    match timeout(PATIENCE, backend.served.check()).await {
        Ok(Ok(())) => {}
        Ok(Err(error)) if backend.served.engine().is_some() => return Err(stopped(error)),
        _ => return Err(unavailable("the store does not answer; see the server's log")),
    }
    let healthy = health(backend).await?;
    if backend.desk.is_stopping() {
        Err(unavailable("the server is stopping"))
    } else {
        Ok(healthy)
    }
}

/// The page is made as the scraper reads it. One that fails halfway is cut off, and so is not taken for whole.
pub(super) async fn metrics(state: Rc<State>) -> Answer {
    let start = timeout(PATIENCE, state.backend.desk.ask(|broker| broker.own_metrics())).await;
    let start = start.map_err(|_| unavailable("the server's loop does not answer"))?;
    let start = start.ok_or_else(|| unavailable("the server is stopping"))?.map_err(stopped)?;
    let (mut sender, body) = Channel::new(4);
    spawn_local(async move {
        let mut send = async |piece: &str| {
            let sent = sender.send_data(Bytes::copy_from_slice(piece.as_bytes())).await;
            sent.map_err(|_| Error::new(ErrorKind::Io, "the scraper has left"))
        };
        if send(&start).await.is_ok()
            && let Err(error) =
                render_named(&*state.scrapes.census(&state.backend.served).await, send).await
        {
            sender.abort(error);
        }
    });
    Ok(reply::with_body(MEDIA_TYPE, Either::Right(body)))
}
