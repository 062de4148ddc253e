//! Declarations, and a handle's cache of them.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use super::heads::Head;
use super::layout::Layout;
use crate::api::QueueSpec;
use crate::clock::Millis;
use crate::document::port::DocumentStore;
use crate::error::{Error, ErrorKind, Result};
use crate::limits;
use crate::sync::locks::RwLock;
use crate::sync::signal::Signal;

/// A cached declaration is read again once this has passed, on the handle's clock or in real time.
const CACHE_TIME: Duration = Duration::from_millis(500);

/// One reading of a queue's declaration.
pub(super) struct Declaration {
    pub(super) spec: QueueSpec,
    pub(super) version: i64,
    /// Where this handle's receivers wait. `Catalog::keep` carries it over to the next reading, so a
    /// receiver that waits on an old reading is still woken.
    pub(super) deliverable: Arc<Signal>,
    /// Whether `Call::prune` has run since this reading, which limits it to twice a second.
    pub(super) is_pruned: AtomicBool,
    read_at: (Instant, Millis),
}

impl Declaration {
    /// Asks the store.
    pub(super) fn read(store: &dyn DocumentStore, name: &str, now: Millis) -> Result<Option<Self>> {
        limits::name("queue", name)?;
        let started = Instant::now();
        let Some(document) = store.get(&[Layout(name).declaration()])?.pop() else {
            return Ok(None);
        };
        let spec = match QueueSpec::decode(&document) {
            Ok(spec) if spec.name() == name => spec,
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
        Ok(Some(Self { read_at: (started, now), ..Self::new(spec, document.stamp.version, now) }))
    }

    pub(super) fn new(spec: QueueSpec, version: i64, now: Millis) -> Self {
        let (deliverable, is_pruned) = (Arc::new(Signal::new()), AtomicBool::new(false));
        Self { spec, version, deliverable, is_pruned, read_at: (Instant::now(), now) }
    }
}

#[derive(Default)]
pub(super) struct Catalog(RwLock<HashMap<String, Arc<Declaration>>>);

impl Catalog {
    pub(super) fn fresh(&self, name: &str, now: Millis) -> Option<Arc<Declaration>> {
        let is_fresh = |declaration: &&Arc<Declaration>| {
            declaration.read_at.0.elapsed().max(now.since(declaration.read_at.1)) < CACHE_TIME
        };
        self.0.read().get(name).filter(is_fresh).cloned()
    }

    /// Caches `declaration`, unless a racing call has cached a later reading. Returns the cached one.
    pub(super) fn keep(&self, mut declaration: Declaration) -> Arc<Declaration> {
        let mut queues = self.0.write();
        if let Some(old) = queues.get(declaration.spec.name()) {
            if old.read_at.0 > declaration.read_at.0 {
                return old.clone();
            }
            declaration.deliverable = old.deliverable.clone();
        }
        let declaration = Arc::new(declaration);
        queues.insert(declaration.spec.name().to_owned(), declaration.clone());
        declaration
    }
}

pub(super) fn undeclared(name: &str) -> Error {
    Error::new(ErrorKind::NoQueue, format!("there is no queue {name:?}; declare it first"))
}
