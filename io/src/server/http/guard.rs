//! Who a request is from, and keeping other sites' pages out.

use std::net::IpAddr;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use hyper::{Method, StatusCode};

use super::State;
use super::port::Peer;
use super::reply::{Answer, Rejection};
use crate::resp::OTHER_USER;
use crate::server::access::User;

fn header<'a>(request: &'a Parts, name: &str) -> Option<&'a str> {
    request.headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// Browsers set `Sec-Fetch-Site` and `Origin`, and no page can forge them. Beyond that, a page can send JSON to another
/// origin only after a preflight, which this server never grants.
pub(super) fn check_origin(request: &Parts) -> Answer<()> {
    let is_own = match (header(request, "sec-fetch-site"), header(request, "origin")) {
        (Some(site), _) => matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => {
            origin.split_once("://").is_some_and(|it| Some(it.1) == header(request, "host"))
        }
        (None, None) => true,
    };
    if !is_own {
        return Err(Rejection::new(
            StatusCode::FORBIDDEN,
            "the request comes from another site's page",
        ));
    }
    let media_type = header(request, "content-type").and_then(|it| it.split(';').next());
    if request.method == Method::POST
        && !media_type.is_some_and(|it| it.trim().eq_ignore_ascii_case("application/json"))
    {
        return Err(Rejection::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "send Content-Type: application/json",
        ));
    }
    Ok(())
}

/// The token of a session, if the request has one.
pub(super) fn token(request: &Parts) -> Option<&str> {
    credentials(request, "bearer")
}

pub(super) async fn identify(request: &Parts, peer: Peer, state: &State) -> Answer<Arc<User>> {
    let gate = &state.backend.gate;
    if let Some(owner) = gate.owner() {
        if !peer.is_owner {
            gate.count_failure();
            return Err(Rejection::new(StatusCode::FORBIDDEN, OTHER_USER));
        }
        // Another site can point its own name at 127.0.0.1, and its page is then of the same origin.
        if !header(request, "host").is_none_or(is_loopback) {
            let text =
                "the server has no password, so it answers only to localhost or a loopback address";
            return Err(Rejection::new(StatusCode::FORBIDDEN, text));
        }
        return Ok(owner.clone());
    }
    let basic = credentials(request, "basic").and_then(|text| BASE64_STANDARD.decode(text).ok());
    if let Some((login, colon)) =
        basic.as_ref().and_then(|it| Some((it, it.iter().position(|&byte| byte == b':')?)))
    {
        return Ok(gate.log_in(&login[..colon], &login[colon + 1..]).await?);
    }
    let user = token(request).and_then(|token| state.sessions.user(token));
    user.ok_or_else(|| Rejection::new(StatusCode::UNAUTHORIZED, "log in first"))
}

fn credentials<'a>(request: &'a Parts, scheme: &str) -> Option<&'a str> {
    let (given, credentials) = header(request, "authorization")?.split_once(' ')?;
    given.eq_ignore_ascii_case(scheme).then_some(credentials.trim())
}

fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let address = authority.host().trim_matches(['[', ']']).parse::<IpAddr>();
        authority.host().eq_ignore_ascii_case("localhost")
            || address.is_ok_and(|it| it.to_canonical().is_loopback())
    })
}
