//! Responses, and the errors that become them.

use bytes::Bytes;
use http_body_util::channel::Channel;
use http_body_util::{Either, Full};
use hyper::StatusCode;
use hyper::header::{CONTENT_TYPE, HeaderName, HeaderValue};
use leaseq::ErrorKind;
use serde_json::{Value, json};

use crate::server::access::LoginFailure;

pub(super) type Body = Either<Full<Bytes>, Channel<Bytes, leaseq::Error>>;
pub(super) type Response = hyper::Response<Body>;
pub(super) type Answer<T = Response> = Result<T, Rejection>;

/// On every response. The page runs only its own scripts, cannot turn a string into markup, and cannot be framed.
const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub(super) struct Rejection(pub(super) StatusCode, pub(super) String);

pub(super) fn with_body(media_type: &'static str, body: Body) -> Response {
    let mut response = Response::new(body);
    let headers = response.headers_mut();
    headers.extend(
        HEADERS
            .map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value))),
    );
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    response
}

pub(super) fn whole(media_type: &'static str, bytes: impl Into<Bytes>) -> Response {
    with_body(media_type, Either::Left(Full::new(bytes.into())))
}

pub(super) fn json(value: Value) -> Response {
    whole("application/json", value.to_string())
}

pub(super) fn text(line: &str) -> Response {
    whole("text/plain; charset=utf-8", format!("{line}\n"))
}

impl Rejection {
    pub(super) fn new(status: StatusCode, text: impl Into<String>) -> Self {
        Self(status, text.into())
    }

    pub(super) fn bad(fault: impl ToString) -> Self {
        Self(StatusCode::BAD_REQUEST, fault.to_string())
    }

    pub(super) fn into_response(self, is_json: bool) -> Response {
        let mut response = if is_json { json(json!({ "error": self.1 })) } else { text(&self.1) };
        *response.status_mut() = self.0;
        response
    }
}

impl From<leaseq::Error> for Rejection {
    fn from(error: leaseq::Error) -> Self {
        let status = match leaseq::internal::kind_for_client(&error) {
            ErrorKind::Denied => StatusCode::FORBIDDEN,
            ErrorKind::NoQueue | ErrorKind::NoStream => StatusCode::NOT_FOUND,
            ErrorKind::Invalid | ErrorKind::TooLarge | ErrorKind::StalePosition => {
                StatusCode::BAD_REQUEST
            }
            ErrorKind::Full | ErrorKind::Trimmed => StatusCode::CONFLICT,
            ErrorKind::Closed | ErrorKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(status, error.to_string())
    }
}

impl From<LoginFailure> for Rejection {
    fn from(failure: LoginFailure) -> Self {
        let status = match failure {
            LoginFailure::NoUsers => StatusCode::BAD_REQUEST,
            LoginFailure::Wrong => StatusCode::UNAUTHORIZED,
            LoginFailure::Busy => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, failure.text())
    }
}
