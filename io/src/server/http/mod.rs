//! HTTP: the dashboard, the metrics and the health checks.
//!
//! 1. All of it runs on one thread of its own. The loop is only asked short questions, through a [`Desk`].
//! 2. Changes are the broker's calls, so they need the same rights and leave the same trail as on the wire.
//! 3. No cookie is set, so a browser adds nothing to another site's request. [`guard`] refuses such requests too, since a
//!    server with no password asks for nothing.
//! 4. No request does work in proportion to a queue's length. A long job is many requests, each with a cursor.

mod api;
mod assets;
mod downloads;
mod guard;
mod monitoring;
mod port;
mod reply;
mod route;
mod scrapes;
mod sessions;
mod survey;
mod thread;

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

pub(super) use port::{Port, Site};
pub use route::routes;
pub(super) use thread::Http;

use super::access::Gate;
use super::transport::Desk;
use crate::served::Served;
use crate::tls::TlsSlot;

/// What HTTP has of the server.
pub(super) struct Backend {
    pub(super) served: Served,
    pub(super) gate: Arc<Gate>,
    pub(super) desk: Desk,
    pub(super) tls: Option<TlsSlot>,
    /// How long a connection takes new requests, and then how long the last may take.
    pub(super) timeout: Duration,
}

/// What all requests share.
struct State {
    backend: Backend,
    downloads: downloads::Downloads,
    scrapes: Rc<scrapes::Scrapes>,
    sessions: sessions::Sessions,
    survey: survey::Survey,
}
