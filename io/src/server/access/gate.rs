//! Logging in, and replacing the users of a running server.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use leaseq::internal::Mutex;

use super::rights::Rights;
use super::secret::Secret;
use super::user::User;
use super::users::{Entry, Users};
use super::verifier::Verifier;

type ByName = BTreeMap<String, Arc<User>>;

pub(crate) struct Gate {
    /// Only a server with no users has one. It stands for the server's own user of the machine, and for root.
    owner: Option<Arc<User>>,
    users: Mutex<Arc<ByName>>,
    /// Held by a reload, so that `users` is locked only to be swapped.
    reloading: Mutex<()>,
    verifier: Verifier,
    failures: AtomicU64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum LoginFailure {
    NoUsers,
    Wrong,
    Busy,
}

impl Gate {
    pub(crate) fn new(users: Option<&Users>) -> Arc<Self> {
        let owner = || {
            User::new("(local)", Entry { secret: Secret::Plain(Vec::new()), rights: Rights::all() })
        };
        let owner = users.is_none().then(owner).map(Arc::new);
        let (users_by_name, reloading, verifier, failures) = Default::default();
        let gate = Self { owner, users: users_by_name, reloading, verifier, failures };
        users.into_iter().for_each(|users| gate.replace(users));
        Arc::new(gate)
    }

    pub(crate) fn owner(&self) -> Option<&Arc<User>> {
        self.owner.as_ref()
    }

    pub(crate) async fn log_in(
        &self,
        name: &[u8],
        password: &[u8],
    ) -> Result<Arc<User>, LoginFailure> {
        let users = self.users.lock().clone();
        let user = str::from_utf8(name).ok().and_then(|name| users.get(name));
        // An unknown name is checked against another's hash, so that the time does not tell which names exist.
        let tried = user.or(users.values().next()).ok_or(LoginFailure::NoUsers)?;
        let password = if user.is_some() { password } else { b"" };
        let is_right = match &tried.entry.secret {
            _ if tried.is_known_password(password) => true,
            Secret::Plain(_) => false,
            Secret::Hashed(_) => {
                self.verifier.verify(tried.clone(), password).await.ok_or(LoginFailure::Busy)?
            }
        };
        user.filter(|_| is_right).cloned().ok_or_else(|| {
            // A name that is nobody's may be a password that was typed in the wrong place.
            tracing::warn!(user = user.map(|user| user.name()), "a wrong password was given");
            self.count_failure();
            LoginFailure::Wrong
        })
    }

    /// Revokes each user whose entry has changed or gone.
    pub(crate) fn replace(&self, users: &Users) {
        let _reloading = self.reloading.lock();
        let old = self.users.lock().clone();
        let user = |(name, entry): (&String, &Entry)| {
            let kept = old.get(name).filter(|user| user.entry == *entry).cloned();
            (name.clone(), kept.unwrap_or_else(|| Arc::new(User::new(name, entry.clone()))))
        };
        let new = Arc::new(users.0.iter().map(user).collect::<ByName>());
        *self.users.lock() = new.clone();
        let is_kept = |user| new.get(User::name(user)).is_some_and(|it| std::ptr::eq(&**it, user));
        old.values().filter(|user| !is_kept(user)).for_each(|user| user.revoke());
    }

    pub(crate) fn count_failure(&self) {
        self.failures.fetch_add(1, SeqCst);
    }

    /// Wrong passwords, and other users of the machine who were turned away.
    pub(crate) fn failures(&self) -> u64 {
        self.failures.load(SeqCst)
    }
}

impl LoginFailure {
    pub(crate) fn text(self) -> &'static str {
        match self {
            Self::NoUsers => "this server has no password; connect without one",
            Self::Wrong => "wrong password, or no such user",
            Self::Busy => "too many logins are waiting to be checked; try again later",
        }
    }
}
