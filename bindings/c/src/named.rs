//! What the handle of a queue or a stream stands for.

use std::sync::OnceLock;

use leaseq::internal::hold_forks;
use leaseq::{Engine, ErrorKind, Queue, Result, Stream};
use leaseq_io::AnyStore;

use crate::engine::Opened;
use crate::handles::{Handle, Object};
use crate::status::Outcome;

pub(crate) struct Named<T> {
    pub(crate) engine: Handle<Opened>,
    pub(crate) store: AnyStore,
    pub(crate) name: String,
    /// The engine's own handle, from the first call that found this process to be the owner.
    direct: OnceLock<T>,
}

pub(crate) trait Subject: Sized + Send + Sync + 'static {
    fn find(engine: &Engine, name: &str) -> Result<Self>;
}

impl Subject for Queue {
    fn find(engine: &Engine, name: &str) -> Result<Self> {
        engine.queue(name)
    }
}

impl Subject for Stream {
    fn find(engine: &Engine, name: &str) -> Result<Self> {
        engine.stream(name)
    }
}

impl Object for Named<Queue> {
    const NAME: &str = "queue";
}

impl Object for Named<Stream> {
    const NAME: &str = "stream";
}

impl<T: Subject> Named<T> {
    pub(crate) fn new(engine: Handle<Opened>, store: AnyStore, name: &str) -> Self {
        Self { engine, store, name: name.into(), direct: OnceLock::new() }
    }

    /// Makes `call` on the engine's own handle, which spares it a lookup by name. `None` if it must go by name: this
    /// process is attached, or the handle has refused since it is a parent's or was dropped.
    #[inline(always)]
    pub(crate) fn directly<R>(&self, call: impl FnOnce(&T) -> Outcome<R>) -> Option<Outcome<R>> {
        use ErrorKind::{Closed, NoQueue, NoStream};
        match call(self.direct.get().or_else(|| self.find())?) {
            Err(it)
                if matches!(it.kind(), Closed | NoQueue | NoStream) && !it.is_outcome_unknown() =>
            {
                None
            }
            outcome => Some(outcome),
        }
    }

    #[cold]
    fn find(&self) -> Option<&T> {
        let (found, _held) = (T::find(self.store.engine()?, &self.name).ok()?, hold_forks());
        Some(self.direct.get_or_init(|| found))
    }
}
