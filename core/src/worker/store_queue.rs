//! One queue of a worker, called in the way that suits its store and its kind of handler.

use std::sync::Arc;
use std::time::Duration;

use crate::api::{Lease, Nack, QueueSettings, QueueSpec, QueueStats, Receipt, Receive};
use crate::error::{ErrorKind, Result};
use crate::handles::Queue;
use crate::store::{AsyncStore, Seal};

#[derive(Clone)]
pub(super) struct StoreQueue {
    store: AsyncStore,
    pub(super) name: Arc<str>,
    /// Saves an engine a look-up by name in each call. A member of a set has none, since a set follows a queue that
    /// is dropped and declared again.
    native: Option<Queue>,
    /// On threads of its own a worker calls the store directly, and its futures are ready at once.
    may_block: bool,
}

impl StoreQueue {
    pub(super) fn open(
        store: AsyncStore,
        name: Arc<str>,
        is_alone: bool,
        may_block: bool,
    ) -> Result<Self> {
        let native =
            store.blocking().as_engine(Seal).map(|engine| engine.queue(&name)).transpose()?;
        Ok(Self { store, name, native: native.filter(|_| is_alone), may_block })
    }

    /// The queue's settings as they are now, if the store tells them. A lasting failure is left for the
    /// call that follows to report, since a store of the user's may fail only this one.
    pub(super) async fn settings(&self) -> Result<Option<QueueSettings>> {
        match self.may_block {
            true => self.settings_blocking(),
            false => settings_of(self.store.spec(&self.name).await),
        }
    }

    pub(super) fn settings_blocking(&self) -> Result<Option<QueueSettings>> {
        settings_of(self.store.blocking().spec(&self.name))
    }

    /// Adds leases to `leases`. On an engine it may be dropped at any time.
    pub(super) async fn receive(
        &self,
        request: &Receive,
        wait: Duration,
        leases: &mut Vec<Lease>,
    ) -> Result<()> {
        let waiting = || request.clone().wait(wait);
        match &self.native {
            Some(queue) if self.may_block && queue.receive_into(request, leases)? > 0 => {}
            Some(queue) => _ = queue.receive_into_async(&waiting(), leases).await?,
            None if self.may_block => {
                *leases = self.store.blocking().receive(&self.name, waiting())?
            }
            None => *leases = self.store.receive(&self.name, waiting()).await?,
        }
        Ok(())
    }

    pub(super) async fn ack(&self, receipts: &[Receipt]) -> Result<usize> {
        match (&self.native, receipts) {
            _ if !self.may_block => self.store.ack_batch(&self.name, receipts.to_vec()).await,
            (Some(queue), &[receipt]) => queue.ack(receipt).map(usize::from),
            _ => self.store.blocking().ack_batch(&self.name, receipts),
        }
    }

    pub(super) async fn nack(&self, receipt: Receipt, nack: Nack) -> Result<bool> {
        match self.may_block {
            true => self.store.blocking().nack(&self.name, receipt, nack),
            false => self.store.nack(&self.name, receipt, nack).await,
        }
    }

    pub(super) async fn release(&self, receipt: Receipt) -> Result<bool> {
        match self.may_block {
            true => self.release_blocking(receipt),
            false => self.store.release(&self.name, receipt).await,
        }
    }

    pub(super) async fn release_after(&self, receipt: Receipt, delay: Duration) -> Result<bool> {
        match self.may_block {
            true => self.store.blocking().release_after(&self.name, receipt, delay),
            false => self.store.release_after(&self.name, receipt, delay).await,
        }
    }

    pub(super) fn release_blocking(&self, receipt: Receipt) -> Result<bool> {
        self.store.blocking().release(&self.name, receipt)
    }

    pub(super) async fn extend(&self, receipt: Receipt, visibility: Duration) -> Result<bool> {
        match self.may_block {
            true => self.extend_blocking(receipt, visibility),
            false => self.store.extend(&self.name, receipt, visibility).await,
        }
    }

    pub(super) fn extend_blocking(&self, receipt: Receipt, visibility: Duration) -> Result<bool> {
        self.store.blocking().extend(&self.name, receipt, visibility)
    }

    pub(super) async fn has_pending(&self) -> Result<bool> {
        match self.may_block {
            true => self.store.blocking().has_pending(&self.name),
            false => self.store.has_pending(&self.name).await,
        }
    }

    pub(super) async fn stats(&self) -> Result<QueueStats> {
        match self.may_block {
            true => self.store.blocking().stats(&self.name),
            false => self.store.stats(&self.name).await,
        }
    }
}

fn settings_of(answer: Result<Option<QueueSpec>>) -> Result<Option<QueueSettings>> {
    match answer {
        Err(error) if error.kind() == ErrorKind::Unavailable => Err(error),
        answer => Ok(answer.ok().flatten().map(|spec| spec.0)),
    }
}
