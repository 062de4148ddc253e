//! Who a client has said that it is.

use std::sync::Arc;

use super::reply::{Outcome, Refusal};
use crate::server::access::{Gate, LoginFailure, User};

/// What a client that has not authenticated may send in one request, and leave unread.
pub(crate) const UNAUTHENTICATED_BYTES: usize = 4 << 10;
/// After this many the connection closes, so that guesses cannot be pipelined.
const MAX_WRONG_PASSWORDS: u8 = 8;

pub(super) struct Login {
    user: Option<Arc<User>>,
    wrong_passwords: u8,
}

impl Login {
    pub(super) fn new(gate: &Gate) -> Self {
        Self { user: gate.owner().cloned(), wrong_passwords: 0 }
    }

    #[inline]
    pub(super) fn user(&self) -> Outcome<&Arc<User>> {
        self.user.as_ref().ok_or(Refusal::NotLoggedIn)
    }

    #[inline]
    pub(super) fn is_locked_out(&self) -> bool {
        self.wrong_passwords >= MAX_WRONG_PASSWORDS
            || self.user.as_deref().is_some_and(User::is_revoked)
    }

    /// True if the connection had another user before.
    pub(super) async fn attempt(
        &mut self,
        gate: &Gate,
        name: &[u8],
        password: &[u8],
    ) -> Outcome<bool> {
        match gate.log_in(name, password).await {
            Ok(user) => {
                Ok(self.user.replace(user.clone()).is_some_and(|old| !Arc::ptr_eq(&old, &user)))
            }
            Err(failure) => {
                self.wrong_passwords += u8::from(!matches!(failure, LoginFailure::NoUsers));
                Err(Refusal::Login(failure))
            }
        }
    }
}
