//! An engine's queues, by name and by number.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::RwLock;

use crate::api::QueueSpec;
use crate::error::{Error, ErrorKind, Result};
use crate::limits;
use crate::log::Log;
use crate::queue::{Alarms, Done, QueueState, Step};

pub(super) struct Catalog(RwLock<Queues>);

struct Queues {
    by_name: BTreeMap<String, Arc<QueueState>>,
    by_number: HashMap<u32, Arc<QueueState>>,
    /// Above every number that a record in the log names.
    next_number: u64,
}

impl Catalog {
    pub(super) fn new(next_number: u64) -> Self {
        Self(RwLock::new(Queues {
            by_name: BTreeMap::new(),
            by_number: HashMap::new(),
            next_number,
        }))
    }

    /// Adds a replayed queue. Returns an older one of the same name, whose drop was lost.
    pub(super) fn restore(&self, queue: Arc<QueueState>) -> Option<Arc<QueueState>> {
        self.0.write().insert(queue)
    }

    pub(super) fn named(&self, name: &str) -> Result<Arc<QueueState>> {
        self.0.read().named(name).cloned()
    }

    pub(super) fn numbered(&self, number: u32) -> Option<Arc<QueueState>> {
        self.0.read().by_number.get(&number).cloned()
    }

    /// In the order of their names.
    pub(super) fn all(&self) -> Vec<Arc<QueueState>> {
        self.0.read().by_name.values().cloned().collect()
    }

    /// `spec` has been checked.
    pub(super) fn declare(
        &self,
        spec: &QueueSpec,
        log: &Arc<Log>,
        alarms: &Arc<Alarms>,
    ) -> Step<Done<Arc<QueueState>>> {
        let mut queues = self.0.write();
        if let Some(queue) = queues.by_name.get(spec.name()) {
            return Ok(Done(queue.clone(), queue.redeclare(spec)?));
        }
        limits::at_most("a queue count", queues.by_name.len() + 1, limits::QUEUES, "queues")?;
        let used_up = |_| Error::invalid("the directory has used all its queue numbers");
        let number = u32::try_from(queues.next_number).map_err(used_up)?;
        let queue = QueueState::new(number, spec.clone(), log.clone(), alarms.clone());
        let ticket = queue.store()?;
        queues.next_number += 1;
        queues.insert(queue.clone());
        Ok(Done(queue, ticket))
    }

    pub(super) fn remove(&self, name: &str) -> Step<Done<u64>> {
        let mut queues = self.0.write();
        let queue = queues.named(name)?.clone();
        let done = queue.destroy()?;
        queues.by_name.remove(name);
        queues.by_number.remove(&queue.number);
        Ok(done)
    }
}

impl Queues {
    fn named(&self, name: &str) -> Result<&Arc<QueueState>> {
        limits::name("queue", name)?;
        let missing = || format!("queue {name:?} does not exist; declare it first");
        self.by_name.get(name).ok_or_else(|| Error::new(ErrorKind::NoQueue, missing()))
    }

    fn insert(&mut self, queue: Arc<QueueState>) -> Option<Arc<QueueState>> {
        self.by_number.insert(queue.number, queue.clone());
        let older = self.by_name.insert(queue.name.to_string(), queue)?;
        self.by_number.remove(&older.number)
    }
}
