//! A queue as users hold it.

mod enqueue;
mod leases;
mod operate;
mod transfer;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::engine::Engine;
use crate::api::QueueSpec;
use crate::call::driver::{self, WaitLimit};
use crate::call::{Done, Step};
use crate::engine::Shared;
use crate::error::Result;
use crate::queue::QueueState;

/// A durable queue whose messages are leased to consumers until they are acknowledged.
///
/// Clones are cheap, and any number of threads may use one. In `Disk` mode every change but a receive
/// or an extension waits for a sync. Each call that can wait has an async twin, which works on any
/// runtime and is safe to cancel: a change that has been written completes without its caller, and a
/// receive that is dropped takes nothing.
///
/// Calls fail as those of the [`Engine`] do, and as [`NoQueue`](crate::ErrorKind::NoQueue) once the queue
/// has been dropped.
///
/// ```
/// use std::time::Duration;
/// use leaseq::{Engine, Nack, QueueSpec};
///
/// # let dir = tempfile::tempdir()?;
/// let jobs = Engine::open(dir.path())?.declare(QueueSpec::new("jobs"))?;
/// jobs.enqueue("resize 42")?;
///
/// let first = jobs.receive()?;
/// jobs.nack(first.receipt(), Nack::After(Duration::ZERO))?;
///
/// let second = jobs.receive()?;
/// assert_eq!((second.id(), second.attempt()), (first.id(), 2));
/// assert!(!jobs.ack(first.receipt())?);
/// assert!(jobs.ack(second.receipt())?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Queue {
    engine: Engine,
    pub(crate) state: Arc<QueueState>,
}

impl Queue {
    pub(super) fn new(engine: Engine, state: Arc<QueueState>) -> Self {
        Self { engine, state }
    }

    /// The queue's name.
    pub fn name(&self) -> &str {
        &self.state.name
    }

    /// The queue's settings as they are now.
    pub fn spec(&self) -> QueueSpec {
        self.state.spec()
    }

    #[inline]
    pub(crate) fn shared(&self) -> &Arc<Shared> {
        self.engine.shared()
    }

    #[inline]
    fn run<T>(&self, wait: Duration, step: impl FnMut() -> Step<Done<T>>) -> Result<Option<T>> {
        driver::run(self.shared(), WaitLimit::on(&*self.state, wait), step)
    }

    async fn run_async<T>(
        &self,
        wait: Duration,
        step: impl FnMut() -> Step<Done<T>>,
    ) -> Result<Option<T>> {
        driver::run_async(self.shared(), WaitLimit::on(&*self.state, wait), step).await
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Queue").field(&self.name()).finish()
    }
}
