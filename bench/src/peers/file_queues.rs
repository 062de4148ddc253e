//! Queues in files, from other crates. Neither has leases or checksums its payloads.

use anyhow::{Context, Result};
use futures_lite::future::block_on;
use queue_file::QueueFile;

use crate::harness::Round;
use crate::load::payloads::{BATCH, SMALL};

pub(crate) fn queue_file(round: Round<'_>) -> Result<f64> {
    let mut queue = QueueFile::open(round.dir.join("jobs"))?;
    queue.set_sync_writes(false);
    queue.set_overwrite_on_remove(false);
    round.short().rate(|number| {
        queue.add(SMALL.get(number))?;
        SMALL.check(number, &queue.peek()?.context("a message was not delivered")?)?;
        queue.remove()?;
        Ok(1)
    })
}

/// Its receiver saves its position only now and then, so a kill undoes acks.
pub(crate) fn yaque_batches(round: Round<'_>) -> Result<f64> {
    let mut sender = yaque::SenderBuilder::new().segment_size(32 << 20).open(round.dir)?;
    let mut receiver = yaque::ReceiverBuilder::new().save_every_nth(None).open(round.dir)?;
    round.short().rate(|_| {
        block_on(async {
            sender.send_batch(SMALL.batch()).await?;
            let batch = receiver.recv_batch(BATCH).await?;
            SMALL.check_batch(batch.iter().map(Vec::as_slice))?;
            batch.commit()?;
            Ok(BATCH as u64)
        })
    })
}
