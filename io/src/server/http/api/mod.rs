//! The JSON that the dashboard's scripts ask for. `dashboard/api.js` has its shapes. Any release may change them.

mod apply;
mod change;
mod messages;
mod queues;
mod streams;

use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use hyper::StatusCode;
use hyper::body::Incoming;
use hyper::http::request::Parts;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::reply::{self, Answer, Rejection};
use super::{State, guard};
use crate::server::access::{DEFAULT_USER, User};
use crate::server::broker::Scope;

/// Room for a name and a password, however they are escaped.
const LOGIN_BYTES: usize = 8 << 10;
/// Room for the largest payload that the page edits, with every byte escaped.
const BODY_BYTES: usize = 2 << 20;
/// How many rows a page of any list has.
const PAGE_ROWS: usize = 50;

#[derive(Clone, Copy)]
pub(super) enum Api {
    Logout,
    Session,
    Queues,
    Queue,
    Consumers,
    Messages,
    Message,
    Payload,
    Streams,
    Stream,
    Events,
    Schedules,
    Change,
    Apply,
}

pub(super) struct Input<'a> {
    pub(super) head: &'a Parts,
    pub(super) body: Incoming,
    pub(super) timeout: Duration,
}

/// The query of a request about one queue or stream.
#[derive(Deserialize)]
struct Named {
    name: String,
}

#[derive(Deserialize)]
struct Login {
    user: String,
    password: String,
}

impl Api {
    pub(super) async fn answer(self, input: Input<'_>, user: &User, state: &State) -> Answer {
        let (scope, survey) = (Scope { served: &state.backend.served, user }, &state.survey);
        let value = match self {
            Self::Logout => {
                guard::token(input.head).inspect(|token| state.sessions.end(token));
                json!({})
            }
            Self::Session => {
                let has_login = state.backend.gate.owner().is_none();
                let (user, is_over_store) =
                    (has_login.then(|| user.name()), scope.served.engine().is_none());
                json!({ "user": user, "version": env!("CARGO_PKG_VERSION"), "is_over_store": is_over_store })
            }
            Self::Queues => queues::list(scope, survey, input.query()?).await,
            Self::Queue => queues::one(scope, survey, input.query()?).await?,
            Self::Consumers => {
                queues::consumers(scope, &state.backend.desk, input.query()?).await?
            }
            Self::Schedules => queues::schedules(scope, input.query()?).await?,
            Self::Messages => messages::list(scope, input.query()?).await?,
            Self::Message => messages::one(scope, input.query()?).await?,
            Self::Payload => {
                return messages::payload(scope, &state.downloads, input.query()?).await;
            }
            Self::Streams => streams::list(scope, survey, input.query()?).await,
            Self::Stream => streams::one(scope, survey, input.query()?).await?,
            Self::Events => streams::events(scope, input.query()?)?,
            Self::Change => change::run(scope, input.json(BODY_BYTES).await?).await?,
            Self::Apply => apply::run(scope, input.json(BODY_BYTES).await?).await?,
        };
        if matches!(self, Self::Change | Self::Apply) {
            survey.note_change();
        }
        Ok(reply::json(value))
    }
}

pub(super) async fn log_in(input: Input<'_>, state: &State) -> Answer {
    let Login { user, password } = input.json(LOGIN_BYTES).await?;
    let name = if user.is_empty() { DEFAULT_USER } else { &user };
    let user = state.backend.gate.log_in(name.as_bytes(), password.as_bytes()).await?;
    Ok(reply::json(json!({ "token": state.sessions.begin(user)? })))
}

impl Input<'_> {
    fn query<T: DeserializeOwned>(&self) -> Answer<T> {
        serde_urlencoded::from_str(self.head.uri.query().unwrap_or_default())
            .map_err(Rejection::bad)
    }

    async fn json<T: DeserializeOwned>(self, most_bytes: usize) -> Answer<T> {
        let body =
            tokio::time::timeout(self.timeout, Limited::new(self.body, most_bytes).collect()).await;
        let body = body
            .map_err(|_| Rejection::new(StatusCode::REQUEST_TIMEOUT, "the body came too slowly"))?;
        let body = body.map_err(|it| {
            Rejection::bad(format!("cannot read a body of up to {most_bytes} bytes: {it}"))
        })?;
        serde_json::from_slice(&body.to_bytes()).map_err(Rejection::bad)
    }
}

/// Parses an id or a position. An empty text stands for none.
fn token<T: std::str::FromStr<Err = leaseq::Error>>(text: &str) -> leaseq::Result<Option<T>> {
    (!text.is_empty()).then(|| text.parse()).transpose()
}
