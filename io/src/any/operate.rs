//! What operators do to queues, beyond the calls that every store has.

use std::time::Duration;

use futures_lite::future::block_on;
use leaseq::{AsyncStore, Engine, MessageId, Result};

use super::handle::{AnyStore, Route};
use crate::client::Client;
use crate::operator::Action;

impl AnyStore {
    /// Moves messages to another queue in one step, and returns how many.
    pub fn move_to(&self, queue: &str, target: &str, ids: &[MessageId]) -> Result<usize> {
        let on_engine = |it: &Engine| it.queue(queue)?.move_to(&it.queue(target)?, ids);
        self.on_either("move", on_engine, |it| it.move_to(queue, target, ids))
    }

    /// Removes a queue, and returns how many messages went with it.
    pub fn drop_queue(&self, queue: &str) -> Result<u64> {
        self.on_either("drop", |it| it.drop_queue(queue), |it| it.drop_queue(queue))
    }

    /// Returns once everything that has been confirmed so far would survive power loss.
    pub fn sync(&self) -> Result<()> {
        self.on_either("sync", Engine::sync, Client::sync)
    }

    /// Whether a transaction has made this inbox claim.
    pub fn is_claimed(&self, consumer: &str, source: &str, id: &str) -> Result<bool> {
        self.on_either(
            "claims",
            |it| it.is_claimed(consumer, source, id),
            |it| it.is_claimed(consumer, source, id),
        )
    }

    /// Forgets the claims that are older than `age`, and returns how many.
    pub fn prune_claims(&self, age: Duration) -> Result<u64> {
        self.on_either("claims", |it| it.prune_claims(age), |it| it.prune_claims(age))
    }

    /// For the `leaseq` binary: as [`Action::apply`].
    #[doc(hidden)]
    pub fn apply(&self, action: Action, queue: &str, ids: &[MessageId]) -> Result<u64> {
        self.on_route(|route| match route {
            Route::Engine(engine) => block_on(action.apply(engine, &engine.queue(queue)?, ids)),
            Route::Server(client) => client.apply(action, queue, ids),
            Route::Other(store) => block_on(action.apply_in(&AsyncStore::new(store), queue, ids)),
        })
    }

    /// For the `leaseq` binary: the bytes of deleted segments that are still on disk, if the store tells.
    #[doc(hidden)]
    pub fn pinned_bytes(&self) -> Result<Option<u64>> {
        let on_server =
            |it: &Client| Ok(it.info()?.get("pinned_bytes").and_then(|it| it.parse().ok()));
        self.on_either("log", |it| Ok(Some(it.log_stats().pinned_bytes)), on_server)
    }
}
