//! The dashboard's logins. They are kept in memory, so a restart ends them.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use leaseq::{Error, ErrorKind, Result};
use subtle::ConstantTimeEq;

use crate::server::access::User;

const LIFETIME: Duration = Duration::from_secs(12 * 3600);
/// One more ends that user's oldest.
const MOST_OF_A_USER: usize = 32;

struct Session {
    token: String,
    user: Arc<User>,
    began: Instant,
}

/// Oldest first.
#[derive(Default)]
pub(super) struct Sessions(RefCell<VecDeque<Session>>);

impl Sessions {
    /// Returns the token.
    pub(super) fn begin(&self, user: Arc<User>) -> Result<String> {
        let mut secret = [0; 32];
        getrandom::fill(&mut secret)
            .map_err(|it| Error::new(ErrorKind::Io, format!("cannot make a token: {it}")))?;
        let (token, mut sessions) = (BASE64_URL_SAFE_NO_PAD.encode(secret), self.0.borrow_mut());
        sessions.retain(Session::is_good);
        let own: Vec<_> = (0..sessions.len())
            .filter(|&index| Arc::ptr_eq(&sessions[index].user, &user))
            .collect();
        if own.len() >= MOST_OF_A_USER {
            sessions.remove(own[0]);
        }
        sessions.push_back(Session { token: token.clone(), user, began: Instant::now() });
        Ok(token)
    }

    pub(super) fn user(&self, token: &str) -> Option<Arc<User>> {
        self.0.borrow().iter().find(|it| it.has(token) && it.is_good()).map(|it| it.user.clone())
    }

    pub(super) fn end(&self, token: &str) {
        self.0.borrow_mut().retain(|session| !session.has(token));
    }
}

impl Session {
    fn has(&self, token: &str) -> bool {
        self.token.as_bytes().ct_eq(token.as_bytes()).into()
    }

    fn is_good(&self) -> bool {
        self.began.elapsed() < LIFETIME && !self.user.is_revoked()
    }
}
