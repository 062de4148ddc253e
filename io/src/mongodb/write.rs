//! Conditional changes: one as a statement, several as a transaction.

use std::cmp::Reverse;

use leaseq::ErrorKind;
use leaseq::document::Change;
use mongodb::ClientSession;
use mongodb::bson::{Document as Fields, doc};
use mongodb::options::ReadConcern;

use super::error::{
    self, CONFLICTS, DUPLICATE_KEY, DriverError, DriverResult, NO_SUCH_TRANSACTION, NOT_COMMITTED,
    raise,
};
use super::layout::{self, Collections};

/// A command holds 16 MiB. One statement that is larger than this goes alone.
const COMMAND_BYTES: usize = 4 << 20;
/// A command of this size may take a slow link a noticeable time.
const LARGE_BYTES: usize = 256 << 10;
/// What a statement needs beside its head, its body and its texts.
const STATEMENT_BYTES: usize = 200;

/// How a transaction's statements have fared.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum WriteOutcome {
    Applied,
    /// A condition does not hold.
    Refused,
    /// Another transaction has changed one of the documents, or has ended this one.
    Conflict,
}

/// Statements of one kind, for one command.
struct Batch {
    verb: &'static str,
    list: &'static str,
    statements: Vec<Fields>,
    bytes: usize,
}

impl Collections {
    /// The server recognises a statement that the driver repeats, and answers as it did before.
    pub(super) async fn write_one(&self, change: &Change) -> DriverResult<bool> {
        match change {
            Change::Insert(document) => {
                match self.documents.insert_one(layout::encode(document)).await {
                    Err(error) if error::code(&error) == Some(DUPLICATE_KEY) => Ok(false),
                    inserted => inserted.map(|_| true),
                }
            }
            Change::Update { key, expected, stamp, head } => {
                let update = layout::restamp(stamp, Some(head));
                Ok(self.documents.update_one(at(key, *expected), update).await?.matched_count == 1)
            }
            Change::Delete { key, expected } => {
                Ok(self.documents.delete_one(at(key, *expected)).await?.deleted_count == 1)
            }
        }
    }

    /// Makes the changes in a transaction, which stays open only if they were all applied.
    pub(super) async fn stage(
        &self,
        changes: &[Change],
    ) -> DriverResult<(WriteOutcome, ClientSession)> {
        // The statements are built before the transaction starts, since one that idles is aborted.
        let batches = batches(changes);
        let mut session = self.database.client().start_session().causal_consistency(false).await?;
        session.start_transaction().read_concern(ReadConcern::local()).await?;
        for batch in batches {
            let outcome = match self.send(batch, &mut session).await {
                Err(error) if is_conflict(&error) => WriteOutcome::Conflict,
                outcome => outcome?,
            };
            if outcome != WriteOutcome::Applied {
                session.abort_transaction().await?;
                return Ok((outcome, session));
            }
        }
        Ok((WriteOutcome::Applied, session))
    }

    async fn send(&self, batch: Batch, session: &mut ClientSession) -> DriverResult<WriteOutcome> {
        let count = batch.statements.len();
        let command = doc! { batch.verb: self.documents.name(), batch.list: batch.statements };
        let reply = self.database.run_command(command).session(session).await?;
        let Some(fault) = reply.get_array("writeErrors").ok().and_then(|it| it.first()) else {
            let matched = reply.get_i32("n")?;
            return Ok(if matched as usize == count {
                WriteOutcome::Applied
            } else {
                WriteOutcome::Refused
            });
        };
        match fault.as_document().and_then(|fault| fault.get_i32("code").ok()) {
            Some(DUPLICATE_KEY) => Ok(WriteOutcome::Refused),
            code => Err(raise(code.map_or(ErrorKind::Io, error::kind_of_code), fault.to_string())),
        }
    }
}

/// False if the transaction is known to have been aborted.
pub(super) async fn commit(mut session: ClientSession) -> DriverResult<bool> {
    match session.commit_transaction().await {
        // The server gives the label only once a majority agrees that there was no commit.
        Err(error) if is_conflict(&error) && error.contains_label(NOT_COMMITTED) => Ok(false),
        committed => committed.map(|()| true),
    }
}

fn is_conflict(error: &DriverError) -> bool {
    error::code(error).is_some_and(|code| CONFLICTS.contains(&code) || code == NO_SUCH_TRANSACTION)
}

fn at(key: &str, version: i64) -> Fields {
    doc! { "_id": key, "version": version }
}

/// Keys are distinct, so the order is free. The largest command goes first, since the transaction begins only when that has
/// arrived, and would look abandoned while a later one is on its way. Of small ones inserts go last: they seldom fail.
fn batches(changes: &[Change]) -> Vec<Batch> {
    let mut kinds: [Vec<Batch>; 3] = Default::default();
    for change in changes {
        let (rank, verb, list, statement) = match change {
            Change::Update { key, expected, stamp, head } => {
                let update = layout::restamp(stamp, Some(head));
                (0, "update", "updates", doc! { "q": at(key, *expected), "u": update })
            }
            Change::Delete { key, expected } => {
                (1, "delete", "deletes", doc! { "q": at(key, *expected), "limit": 1 })
            }
            Change::Insert(document) => (2, "insert", "documents", layout::encode(document)),
        };
        let (bytes, batches) = (size(change), &mut kinds[rank]);
        match batches.last_mut().filter(|last| last.bytes + bytes <= COMMAND_BYTES) {
            Some(last) => {
                last.statements.push(statement);
                last.bytes += bytes;
            }
            None => batches.push(Batch { verb, list, statements: vec![statement], bytes }),
        }
    }
    let mut all: Vec<_> = kinds.into_iter().flatten().collect();
    all.sort_by_key(|batch| Reverse(batch.bytes / LARGE_BYTES));
    all
}

fn size(change: &Change) -> usize {
    let (stamp, bytes) = match change {
        Change::Insert(new) => (Some(&new.stamp), new.head.len() + new.body.len()),
        Change::Update { stamp, head, .. } => (Some(stamp), head.len()),
        Change::Delete { .. } => (None, 0),
    };
    let index_values = stamp.into_iter().flat_map(|stamp| [&stamp.order, &stamp.timer]).flatten();
    STATEMENT_BYTES + change.key().len() + index_values.map(String::len).sum::<usize>() + bytes
}

#[cfg(test)]
mod tests {
    use leaseq::document::{Document, Stamp};

    use super::*;

    #[test]
    fn large_payload_goes_before_its_key_and_a_small_one_after_the_conditions() {
        let insert = |key: &str, bytes| {
            let stamp = Stamp { version: 0, order: None, timer: None };
            Change::Insert(Document {
                key: key.into(),
                stamp,
                head: "".into(),
                body: vec![0; bytes].into(),
            })
        };
        let order = |bytes| {
            let changes = [
                Change::Delete { key: "a".into(), expected: 0 },
                insert("key", 0),
                insert("message", bytes),
            ];
            Vec::from_iter(batches(&changes).iter().map(|it| (it.verb, it.bytes > LARGE_BYTES)))
        };
        assert_eq!(order(6 << 20), [("insert", true), ("delete", false), ("insert", false)]);
        assert_eq!(order(100), [("delete", false), ("insert", false)]);
    }
}
