//! Handing out a backup. The client asks for each chunk, so at most one is in memory for it.

use std::time::Instant;

use leaseq::internal::Snapshot;

use super::Session;
use super::args::Args;
use super::refusal::{Outcome, Refusal};

pub(super) struct Backup {
    snapshot: Snapshot,
    /// A snapshot holds on to disk space, so a client that stalls cannot keep it.
    deadline: Option<Instant>,
}

impl Session {
    pub(super) async fn backup_command(&mut self, mut args: Args<'_>) -> Outcome {
        let step = args.keyword();
        args.end()?;
        match step.as_deref() {
            Some(b"START") => {
                self.backup = None;
                let snapshot = Snapshot::of_async(&self.service.engine).await?;
                tracing::info!(bytes = snapshot.remaining_bytes(), "a backup begins");
                self.replies.out.integer(snapshot.remaining_bytes());
                self.keep_backup(snapshot);
                Ok(())
            }
            Some(b"NEXT") => self.next_chunk().await,
            Some(b"STOP") => {
                self.backup = None;
                self.ok()
            }
            Some(_) => args.unknown(),
            None => args.bytes().map(drop),
        }
    }

    /// When the connection is closed, unless it has asked for more of its backup.
    pub(in crate::server) fn backup_deadline(&self) -> Option<Instant> {
        self.backup.as_ref()?.deadline
    }

    async fn next_chunk(&mut self) -> Outcome {
        let none = || Refusal::misuse("this connection has no backup; send BACKUP START");
        let mut snapshot = self.backup.take().ok_or_else(none)?.snapshot;
        match snapshot.next_async().await {
            Some(chunk) => {
                self.replies.out.array(2).bulk(chunk.file).bulk(chunk.bytes);
                self.keep_backup(snapshot);
            }
            None => _ = self.replies.out.nil(),
        }
        Ok(())
    }

    fn keep_backup(&mut self, snapshot: Snapshot) {
        let deadline = Instant::now().checked_add(self.service.options.backup_timeout);
        self.backup = Some(Box::new(Backup { snapshot, deadline }));
    }
}
