//! From a request to its handler.

use std::rc::Rc;

use hyper::body::Incoming;
use hyper::header::{CONNECTION, HeaderValue, WWW_AUTHENTICATE};
use hyper::{Method, Request, StatusCode};

use super::api::{self, Api, Input};
use super::port::{Peer, Site};
use super::reply::{Answer, Rejection, Response};
use super::{State, assets, guard, monitoring};
use crate::server::access::Need;

#[derive(Clone, Copy)]
enum Route {
    Health,
    Readiness,
    Metrics,
    Login,
    Api(Api),
}

const TABLE: &[(&str, &str, Route)] = &[
    ("GET", "/healthz", Route::Health),
    ("GET", "/readyz", Route::Readiness),
    ("GET", "/metrics", Route::Metrics),
    ("POST", "/api/login", Route::Login),
    ("POST", "/api/logout", Route::Api(Api::Logout)),
    ("GET", "/api/session", Route::Api(Api::Session)),
    ("GET", "/api/queues", Route::Api(Api::Queues)),
    ("GET", "/api/queue", Route::Api(Api::Queue)),
    ("GET", "/api/consumers", Route::Api(Api::Consumers)),
    ("GET", "/api/messages", Route::Api(Api::Messages)),
    ("GET", "/api/message", Route::Api(Api::Message)),
    ("GET", "/api/payload", Route::Api(Api::Payload)),
    ("GET", "/api/streams", Route::Api(Api::Streams)),
    ("GET", "/api/stream", Route::Api(Api::Stream)),
    ("GET", "/api/events", Route::Api(Api::Events)),
    ("GET", "/api/schedules", Route::Api(Api::Schedules)),
    ("POST", "/api/change", Route::Api(Api::Change)),
    ("POST", "/api/apply", Route::Api(Api::Apply)),
];

/// The method and the path of each route, so that a test can tell that it has tried them all.
pub fn routes() -> impl Iterator<Item = (&'static str, &'static str)> {
    TABLE.iter().map(|&(method, path, _)| (method, path))
}

pub(super) async fn answer(request: Request<Incoming>, peer: Peer, state: Rc<State>) -> Response {
    let is_api = request.uri().path().starts_with("/api/");
    let mut response =
        run(request, peer, state).await.unwrap_or_else(|it| it.into_response(is_api));
    // So that guesses cannot be pipelined.
    if response.status() == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    // For the API a browser would answer this with a dialog of its own.
    if response.status() == StatusCode::UNAUTHORIZED && !is_api {
        response
            .headers_mut()
            .insert(WWW_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"leaseq\""));
    }
    response
}

/// For a handler that has panicked.
pub(super) fn failed() -> Response {
    Rejection::new(StatusCode::INTERNAL_SERVER_ERROR, "the request failed; see the server's log")
        .into_response(true)
}

async fn run(request: Request<Incoming>, peer: Peer, state: Rc<State>) -> Answer {
    let (head, body) = request.into_parts();
    let (path, has_dashboard) = (head.uri.path(), peer.site == Site::Dashboard);
    let method = if head.method == Method::HEAD { "GET" } else { head.method.as_str() };
    if let Some(file) = assets::find(path).filter(|_| has_dashboard && method == "GET") {
        return Ok(file);
    }
    let found =
        TABLE.iter().find(|row| row.1 == path && (has_dashboard || !path.starts_with("/api/")));
    let &(wanted, _, route) =
        found.ok_or_else(|| Rejection::new(StatusCode::NOT_FOUND, "no such page; try /metrics"))?;
    if method != wanted {
        return Err(Rejection::new(StatusCode::METHOD_NOT_ALLOWED, format!("use {wanted}")));
    }
    let input = Input { head: &head, body, timeout: state.backend.timeout };
    match route {
        Route::Health => monitoring::health(&state.backend).await,
        Route::Readiness => monitoring::readiness(&state.backend).await,
        Route::Metrics => {
            if has_dashboard {
                guard::identify(&head, peer, &state).await?.check_everywhere(Need::READ)?;
            }
            monitoring::metrics(state).await
        }
        Route::Login => {
            guard::check_origin(&head)?;
            api::log_in(input, &state).await
        }
        Route::Api(api) => {
            guard::check_origin(&head)?;
            let user = guard::identify(&head, peer, &state).await?;
            api.answer(input, &user, &state).await
        }
    }
}
