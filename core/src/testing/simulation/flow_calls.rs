//! Cancelling, altering and receiving from a set, on the model and on the engine, and what a restart does to flow control.

use std::collections::BTreeSet;

use super::coverage::Kind;
use super::dice::KEYS;
use super::model::{Name, Subject};
use super::world::World;
use crate::{Lease, QueueSettings, QueueSpec, Receive, Result, Setting};

/// The members of `World::set`.
pub(super) const SET: [(Name, u32); 2] = [("a", 2), ("b", 1)];

/// Takes one setting from the second, for the first and for the engine.
type Change = fn(&mut QueueSettings, &QueueSettings) -> Setting;

macro_rules! changes {
    ($($field:ident as $variant:ident),*) => {
        &[$(|to, from| {
            to.$field.clone_from(&from.$field);
            Setting::$variant(from.$field.to_owned())
        }),*]
    };
}

const CHANGES: &[Change] = changes![
    description as Description,
    owner as Owner,
    max_attempts as MaxAttempts,
    visibility as Visibility,
    dedupe_window as DedupeWindow,
    ttl as Ttl,
    max_messages as MaxMessages,
    max_bytes as MaxBytes,
    discard_expired as DiscardExpired,
    discard_dead_after as DiscardDeadAfter,
    discard_oldest_when_full as DiscardOldestWhenFull,
    max_leased as MaxLeased,
    max_leased_per_tenant as MaxLeasedPerTenant,
    rate_limit as RateLimit,
    rate_limit_per_tenant as RateLimitPerTenant
];

impl World {
    pub(super) fn cancel(&mut self, name: Name) -> Result<()> {
        let Some(id) = self.some_id(name, false) else { return Ok(()) };
        self.note(format_args!("cancel {name} {id}"));
        let expected =
            self.model.queue(name).discard(|serial| self.ids.by_serial[&serial] == id, true);
        assert_eq!(self.queue(name).cancel(id)?, expected);
        Ok(())
    }

    pub(super) fn alter(&mut self, name: Name) -> Result<()> {
        let (from, mut spec) =
            (self.dice.spec(name).0, QueueSpec((*self.model.queues[name].settings).clone()));
        let changes = CHANGES.iter().filter(|_| self.dice.one_in(3));
        let settings: Vec<_> = changes.map(|change| change(&mut spec.0, &from)).collect();
        self.note(format_args!("alter {name} {settings:?}"));
        self.expect_settings(name, &spec);
        self.queue(name).alter(&settings)?;
        assert_eq!(self.queue(name).spec(), spec);
        Ok(())
    }

    /// A set that comes back short has missed a member if the model has more.
    pub(super) fn receive_any(&mut self) -> Result<()> {
        if !SET.iter().all(|member| self.model.queues.contains_key(member.0)) {
            return Ok(());
        }
        let (set, count) = (self.set.clone(), self.dice.count());
        self.note(format_args!("receive {count} from the set"));
        let (mut all, mut outcome) = (Vec::new(), Ok(true));
        while all.len() < count && matches!(outcome, Ok(true)) {
            let (got, before) =
                (self.engine().receive_any(&set, Receive::up_to(count - all.len())), all.len());
            outcome = got.map(|leases| all.extend(leases)).map(|()| all.len() > before);
        }
        let is_drained = matches!(outcome, Ok(false));
        for (name, _) in SET {
            let leases: Vec<Lease> = all.extract_if(.., |it| it.0 == name).map(|it| it.1).collect();
            self.compare_leases(name, &leases, leases.len() + usize::from(is_drained), None, None);
        }
        outcome.map(drop)
    }

    /// Follows an open. A key that was taken from one message, and then freed, may be that one's again. Returns the
    /// queues where it is.
    pub(super) fn with_returned_keys(&self, unclear: &BTreeSet<Subject>) -> Vec<Subject> {
        let mut subjects = Vec::new();
        let clear = self.model.queues.iter().filter(|it| !unclear.contains(&Subject::Queue(it.0)));
        for ((name, plain), key) in clear.flat_map(|queue| KEYS.map(|key| (queue, key))) {
            let id_of = |serial| self.ids.by_serial.get(&serial).copied();
            let (found, expected) =
                (self.queue(name).key_holder(key).unwrap(), plain.holders_of(key).max());
            if expected.is_none()
                && found.is_some()
                && self.outdone.iter().any(|&it| id_of(it) == found)
            {
                subjects.push(Subject::Queue(name));
            } else if let Some(id) = expected.map_or(Some(None), |serial| id_of(serial).map(Some)) {
                assert_eq!(found, id, "key {key} of {name}");
            }
        }
        subjects
    }

    /// Counts what the stats of a queue have shown.
    pub(super) fn count_flow(&self, name: Name) {
        let plain = &self.model.queues[name];
        let met = [
            (plain.stats(self.model.now).held_back > 0, Kind::HeldBack),
            (plain.turns.has_overtaken(), Kind::TenantWaiting),
        ];
        met.iter()
            .filter(|it| it.0)
            .for_each(|it| self.disk.count(|coverage| coverage.count(it.1)));
    }
}
