//! Handing out a backup. The client asks for each chunk, so at most one is in memory for it.

use std::time::Instant;

use leaseq::internal::Snapshot;

use super::call::BackupStep;
use super::reply::{Outcome, Refusal, Reply};
use super::shared::Broker;
use crate::server::memory::Account;

/// The largest chunk, with its file's name.
const CHUNK_REPLY_BYTES: usize = (1 << 20) + 256;

/// The backup that a client is reading, if any, and its deadline.
#[derive(Default)]
pub(super) struct Backup(Option<Box<(Snapshot, Option<Instant>)>>);

impl Backup {
    /// A step that fails ends the backup, unless it fails for lack of memory.
    pub(super) async fn step(
        &mut self,
        broker: &Broker,
        account: &Account,
        step: BackupStep,
    ) -> Outcome<Reply> {
        let (snapshot, reply) = match step {
            BackupStep::Start => {
                self.0 = None;
                let snapshot = Snapshot::of_async(broker.served().engine_for("backups")?).await?;
                let bytes = snapshot.remaining_bytes();
                tracing::info!(bytes, "a backup begins");
                (snapshot, Reply::Count(bytes))
            }
            BackupStep::Next => {
                account.reserve_reply(CHUNK_REPLY_BYTES)?;
                let (mut snapshot, _) = *self.0.take().ok_or(Refusal::NoBackup)?;
                let Some(chunk) = snapshot.next_async().await else { return Ok(Reply::Nothing) };
                (snapshot, Reply::Chunk(chunk.into()))
            }
            BackupStep::Stop => {
                self.0 = None;
                return Ok(Reply::Done);
            }
        };
        let deadline = Instant::now().checked_add(broker.config().backup_timeout);
        self.0 = Some(Box::new((snapshot, deadline)));
        Ok(reply)
    }

    /// When the client must have asked for more. A `Snapshot` keeps its segments on disk, so one that
    /// a stalled client could keep for good would let the disk fill.
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.0.as_ref()?.1
    }
}
