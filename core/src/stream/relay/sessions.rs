//! The sessions that have followers. Any other costs a relay nothing.

use std::collections::HashMap;

use super::audience::Audience;
use crate::delivery::{Record, Sender};
use crate::error::{Error, ErrorKind, Result};

#[derive(Default)]
pub(super) struct Sessions {
    by_tenant: HashMap<Box<str>, HashMap<Box<str>, Session>>,
    is_closed: bool,
}

#[derive(Default)]
struct Session {
    audience: Audience,
    /// Those that have been reset count too.
    followers: usize,
    /// The highest sequence passed on.
    tip: u64,
}

impl Sessions {
    pub(super) fn join(&mut self, tenant: &str, session: &str, follower: Sender) -> Result<()> {
        if self.is_closed {
            return Err(closed());
        }
        let session =
            self.by_tenant.entry(tenant.into()).or_default().entry(session.into()).or_default();
        session.followers += 1;
        session.audience.admit(follower);
        Ok(())
    }

    /// Takes back a follower that was reset.
    pub(super) fn rejoin(&mut self, tenant: &str, session: &str, follower: Sender) {
        match self.get(tenant, session) {
            Some(session) => session.audience.admit(follower),
            None => follower.close(),
        }
    }

    pub(super) fn leave(&mut self, tenant: &str, session: &str) {
        let Some(sessions) = self.by_tenant.get_mut(tenant) else { return };
        let Some(Session { followers, .. }) = sessions.get_mut(session) else { return };
        *followers -= 1;
        if *followers == 0 {
            sessions.remove(session);
        }
        if sessions.is_empty() {
            self.by_tenant.remove(tenant);
        }
    }

    pub(super) fn send(&mut self, tenant: &str, session: &str, record: Record) {
        if let Some(Session { audience, tip, .. }) = self.get(tenant, session) {
            *tip = record.seq().unwrap_or(0).max(*tip);
            audience.send(&record, *tip);
        }
    }

    pub(super) fn reset_all(&mut self) {
        self.all().for_each(|session| session.audience.reset_all(session.tip));
    }

    pub(super) fn close(&mut self) {
        self.all().for_each(|session| session.audience.dismiss());
        *self = Self { by_tenant: HashMap::new(), is_closed: true };
    }

    fn get(&mut self, tenant: &str, session: &str) -> Option<&mut Session> {
        self.by_tenant.get_mut(tenant)?.get_mut(session)
    }

    fn all(&mut self) -> impl Iterator<Item = &mut Session> {
        self.by_tenant.values_mut().flat_map(HashMap::values_mut)
    }
}

pub(super) fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the relay is closed; follow another")
}
