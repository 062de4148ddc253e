//! Work that must follow a sync, and must happen even if the caller has gone.

use std::sync::Weak;

pub(crate) enum Completion {
    /// The commonest kind, which takes no allocation. It is left out if its subject has gone.
    Words(Weak<dyn Completes>, [u64; 3]),
    Boxed(Box<dyn FnOnce() + Send>),
}

/// A subject that can say in three words what a sync will let it show.
pub(crate) trait Completes: Send + Sync {
    fn complete(&self, words: [u64; 3]);
}

impl Completion {
    pub(crate) fn boxed(work: impl FnOnce() + Send + 'static) -> Self {
        Self::Boxed(Box::new(work))
    }

    pub(crate) fn run(self) {
        match self {
            Self::Words(subject, words) => drop(subject.upgrade().inspect(|it| it.complete(words))),
            Self::Boxed(work) => work(),
        }
    }
}
