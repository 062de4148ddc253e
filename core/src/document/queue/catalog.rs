//! Declarations, and a handle's cache of them.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant, SystemTime};

use super::heads::Head;
use super::layout::Layout;
use super::local::Local;
use crate::api::QueueSpec;
use crate::clock::Millis;
use crate::document::port::{DocumentStore, Stamp};
use crate::error::{Error, ErrorKind, Result};
use crate::limits;
use crate::queue::rules::Rules;
use crate::sync::locks::RwLock;

/// A cached declaration is read again once this has passed, on the handle's clock or in real time.
const CACHE_TIME: Duration = Duration::from_millis(500);

/// The head of a declaration.
pub(super) struct Declared {
    pub(super) spec: QueueSpec,
    /// How often the limits for each tenant have changed. A tenant that earlier ones held back is looked at again.
    pub(super) limits_epoch: u64,
}

/// One reading of a queue's declaration.
pub(super) struct Declaration {
    pub(super) rules: Rules,
    pub(super) limits_epoch: u64,
    pub(super) version: i64,
    /// `Catalog::keep` carries it over to the next reading.
    pub(super) local: Arc<Local>,
    /// Whether `Call::prune` has run since this reading, which limits it to twice a second.
    pub(super) is_pruned: AtomicBool,
    pub(super) store_time: Option<StoreTime>,
    pub(super) read_at: Reading,
}

/// One look at the store's clock.
#[derive(Clone, Copy)]
pub(super) struct StoreTime {
    time: SystemTime,
    answered_at: Instant,
    /// How long the answer took, and so the most by which `now` is behind.
    pub(super) lag: Duration,
}

impl StoreTime {
    /// Never ahead of the store's clock, so no lease is taken early.
    pub(super) fn now(self) -> SystemTime {
        self.time + self.answered_at.elapsed()
    }
}

/// When a reading began.
#[derive(Clone, Copy)]
pub(super) struct Reading {
    instant: Instant,
    /// By this process's own clock, or the manual one.
    now: Millis,
    /// The value of `Catalog::redeclarations`.
    redeclarations: u64,
}

impl Reading {
    /// For a declaration that this handle has just written. `redeclarations` stays, since another process may have
    /// changed it again before the write was answered.
    pub(super) fn renew(&mut self, now: Millis) {
        (self.instant, self.now) = (Instant::now(), now);
    }
}

impl Declaration {
    pub(super) fn name(&self) -> &str {
        self.rules.spec.name()
    }

    /// Asks the store.
    pub(super) fn read(
        store: &dyn DocumentStore,
        name: &str,
        read_at: Reading,
    ) -> Result<Option<Self>> {
        limits::name("queue", name)?;
        let Some(document) = store.get(&[Layout(name).declaration()])?.pop() else {
            return Ok(None);
        };
        let declared = match Declared::decode(&document) {
            Ok(declared) if declared.spec.name() == name => declared,
            Err(error) if error.kind() != ErrorKind::Damaged => return Err(error),
            _ => {
                let text = format!(
                    "document {:?} is not as leaseq wrote it; declare the queue again, which keeps \
                     its messages",
                    document.key
                );
                return Err(Error::new(ErrorKind::Damaged, text));
            }
        };
        Self::new(store, declared, &document.stamp, read_at).map(Some)
    }

    /// Asks the store for its time.
    pub(super) fn new(
        store: &dyn DocumentStore,
        Declared { spec, limits_epoch }: Declared,
        stamp: &Stamp,
        read_at: Reading,
    ) -> Result<Self> {
        let asked_at = Instant::now();
        let store_time = store.time()?.map(|time| StoreTime {
            time,
            answered_at: Instant::now(),
            lag: asked_at.elapsed(),
        });
        Ok(Self {
            rules: Rules::new(spec, stamp.order.is_some()),
            limits_epoch,
            version: stamp.version,
            local: Arc::new(Local::new()),
            is_pruned: AtomicBool::new(false),
            store_time,
            read_at,
        })
    }
}

#[derive(Default)]
pub(super) struct Catalog {
    queues: RwLock<HashMap<String, Arc<Declaration>>>,
    /// How often the store has said that a declaration may have changed.
    redeclarations: AtomicU64,
}

/// How a [`DocumentStore`] that can [`watch`](DocumentStore::watch) wakes the receivers of one handle.
#[derive(Clone, Debug)]
pub struct Watcher(pub(super) Weak<Catalog>);

impl Catalog {
    pub(super) fn begin_reading(&self, now: Millis) -> Reading {
        Reading { instant: Instant::now(), now, redeclarations: self.redeclarations.load(SeqCst) }
    }

    pub(super) fn fresh(&self, name: &str, now: Millis) -> Option<Arc<Declaration>> {
        self.latest(name).filter(|declaration| {
            let Reading { instant, now: then, redeclarations } = declaration.read_at;
            instant.elapsed().max(now.since(then)) < CACHE_TIME
                && redeclarations == self.redeclarations.load(SeqCst)
        })
    }

    /// However old.
    pub(super) fn latest(&self, name: &str) -> Option<Arc<Declaration>> {
        self.queues.read().get(name).cloned()
    }

    /// Caches `declaration`, unless a racing call has cached a later reading. Returns the cached one.
    pub(super) fn keep(&self, mut declaration: Declaration) -> Arc<Declaration> {
        let mut queues = self.queues.write();
        if let Some(old) = queues.get(declaration.name()) {
            if old.read_at.instant > declaration.read_at.instant {
                return old.clone();
            }
            declaration.local = old.local.clone();
        }
        let declaration = Arc::new(declaration);
        queues.insert(declaration.name().to_owned(), declaration.clone());
        declaration
    }
}

impl Drop for Catalog {
    /// An async receive may still wait, on a store that has been closed.
    fn drop(&mut self) {
        self.queues.get_mut().values().for_each(|queue| queue.local.waits.stir());
    }
}

impl Watcher {
    /// A write has stored a document whose key begins with `topic` and a slash. The store may leave out deletes and
    /// takes, and under any topic but the empty one, documents that are in no index.
    ///
    /// The empty topic stands for all. Say it also when writes may have been missed, before `watch` is true again.
    pub fn changed(&self, topic: &str) {
        let Some(catalog) = self.0.upgrade() else { return };
        if !topic.is_empty() {
            return catalog.latest(topic).iter().for_each(|queue| queue.local.waits.stir());
        }
        // First, so that whoever sees the news reads the declaration again.
        catalog.redeclarations.fetch_add(1, SeqCst);
        let queues: Vec<_> = catalog.queues.read().values().cloned().collect();
        queues.iter().for_each(|queue| queue.local.waits.stir());
    }

    /// Whether its handle has been dropped.
    pub fn is_gone(&self) -> bool {
        self.0.strong_count() == 0
    }
}

impl PartialEq for Watcher {
    fn eq(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }
}

pub(super) fn undeclared(name: &str) -> Error {
    Error::new(ErrorKind::NoQueue, format!("there is no queue {name:?}; declare it first"))
}
