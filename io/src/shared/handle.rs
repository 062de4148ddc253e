//! The handle that programs hold.

use std::ops::Deref;
use std::path::Path;

use leaseq::Result;

use super::options::SharedOptions;
use crate::any::AnyStore;

/// A directory that any number of this user's processes have open at once.
///
/// The first is the *owner*: it runs the engine, and serves the others through a socket in the directory. When it
/// closes or dies, one of them takes over. Leases and receipts outlast that. A call that was cut off is repeated if
/// that is safe, and otherwise fails with an error that [`is_outcome_unknown`](leaseq::Error::is_outcome_unknown).
///
/// It is a [`QueueStore`](leaseq::QueueStore), and derefs to an [`AnyStore`] for streams, transactions and the rest.
/// In a forked child it attaches anew at the first call.
///
/// ```
/// use leaseq::{QueueSpec, QueueStore, Receive};
/// use leaseq_io::SharedEngine;
///
/// # let dir = tempfile::tempdir()?;
/// let (first, second) = (SharedEngine::open(dir.path())?, SharedEngine::open(dir.path())?);
/// first.declare(QueueSpec::new("jobs"))?;
/// first.enqueue("jobs", "resize 42".into())?;
/// let lease = second.receive("jobs", Receive::up_to(1))?.remove(0);
///
/// first.close()?;
/// assert!(second.ack("jobs", lease.receipt())?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct SharedEngine(pub(super) AnyStore);

impl SharedEngine {
    /// Opens `directory` with the default settings, as [`SharedOptions::open`] does.
    pub fn open(directory: impl AsRef<Path>) -> Result<Self> {
        Self::options().open(directory)
    }

    /// Starts the settings of a shared engine.
    pub fn options() -> SharedOptions {
        SharedOptions::default()
    }

    /// Whether this process runs the engine. Once it does, it goes on until it is closed.
    pub fn is_owner(&self) -> bool {
        self.engine().is_some()
    }
}

impl Deref for SharedEngine {
    type Target = AnyStore;

    fn deref(&self) -> &AnyStore {
        &self.0
    }
}

impl From<SharedEngine> for AnyStore {
    fn from(shared: SharedEngine) -> Self {
        shared.0
    }
}
