//! A user of a running server.

use std::fmt::Display;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use leaseq::{Error, ErrorKind, Result};
use subtle::ConstantTimeEq;

use super::rights::Need;
use super::secret::{Digest, Secret};
use super::users::Entry;

/// How much of a name a refusal repeats.
const QUOTED_CHARACTERS: usize = 80;

/// It never changes: a reload that alters its entry revokes it, and makes another.
pub(crate) struct User {
    name: String,
    pub(super) entry: Entry,
    /// That of the password, once someone has given it. Later logins are spared the slow hash.
    known: OnceLock<Digest>,
    is_revoked: AtomicBool,
}

impl User {
    pub(super) fn new(name: &str, entry: Entry) -> Self {
        let known = match &entry.secret {
            Secret::Plain(password) => entry.secret.digest(password).into(),
            Secret::Hashed(_) => OnceLock::new(),
        };
        Self { name: name.to_owned(), entry, known, is_revoked: AtomicBool::new(false) }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    #[inline]
    pub(crate) fn is_revoked(&self) -> bool {
        self.is_revoked.load(SeqCst)
    }

    /// Whether [`check`](Self::check) would pass.
    #[inline]
    pub(crate) fn may(&self, need: Need, name: &str) -> bool {
        self.entry.rights.hold_on(need, name) && !self.is_revoked()
    }

    /// Fails as `Denied` unless the user has one of the rights of `need` on `name`. A revoked one has none.
    #[inline]
    pub(crate) fn check(&self, need: Need, name: &str) -> Result<()> {
        if self.may(need, name) { Ok(()) } else { Err(self.denied(need, name)) }
    }

    /// The same for what touches every name.
    pub(crate) fn check_everywhere(&self, need: Need) -> Result<()> {
        if self.entry.rights.hold_everywhere(need) && !self.is_revoked() {
            Ok(())
        } else {
            Err(self.denied(need, "*"))
        }
    }

    /// Writes a line of the trail of who changed what. The span that it is in names the peer.
    pub(crate) fn record(&self, action: &str, name: &str, detail: impl Display) {
        let detail = detail.to_string();
        let detail = (!detail.is_empty()).then_some(&*detail);
        tracing::info!(user = &*self.name, action, name, detail, "changed");
    }

    pub(super) fn revoke(&self) {
        self.is_revoked.store(true, SeqCst);
    }

    pub(super) fn is_known_password(&self, password: &[u8]) -> bool {
        let digest = self.entry.secret.digest(password);
        self.known.get().is_some_and(|known| known.ct_eq(&digest).into())
    }

    /// Takes tens of milliseconds.
    pub(super) fn verify(&self, password: &[u8]) -> bool {
        let is_right = self.entry.secret.admits(password);
        if is_right {
            self.known.get_or_init(|| self.entry.secret.digest(password));
        }
        is_right
    }

    #[cold]
    fn denied(&self, need: Need, name: &str) -> Error {
        let name: String = name.chars().take(QUOTED_CHARACTERS).collect();
        let text = format!("user {:?} has no {} on {name:?}", self.name, need.in_words());
        Error::new(ErrorKind::Denied, text)
    }
}
