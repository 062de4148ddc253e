//! One file of writes, each synced before the next, and rewritten when most of it is stale.

use std::io;

use super::files::{self, NAME, NEXT_NAME, read_all, remove_next, write_next};
use super::format::{self, HEADER_BYTES, JournalRecord, Replayed};
use crate::document::port::Change;
use crate::document::table::Table;
use crate::error::{Error, ErrorKind, Result};
use crate::storage::{File, Storage};
use crate::sync::contain::contain;

/// The reserve has room for this many updates of each document. A member of a group that is let in,
/// promoted, leased and acknowledged takes fewer, its group's changes included.
const RESERVE_UPDATES: u64 = 6;

pub(super) struct Journal {
    storage: Box<dyn Storage>,
    file: Box<dyn File>,
    table: Table,
    /// The end of the last record. From here to `size` lies the reserve: allocated blocks of zeros.
    end: u64,
    size: u64,
    /// How many stale bytes are never worth a rewrite.
    slack_bytes: u64,
    /// After a failed rewrite, the end at which to try again.
    rewrite_at: u64,
    /// After a failed write or sync, nobody knows what the file holds.
    failure: Option<Error>,
}

impl Journal {
    pub(super) fn open(storage: Box<dyn Storage>, slack_bytes: u64) -> Result<Self> {
        let failed = |error| storage.error("open", NAME, error);
        let file = files::open(&*storage)?;
        let mut bytes = read_all(&*file).map_err(failed)?;
        let Replayed { table, synced_end, end } = format::replay(&bytes, &storage.path(NAME))?;

        // After a failed sync, records past `synced_end` may be in the page cache but not on disk, so they
        // are written and synced again. Bytes past `end` are a torn write, and are zeroed so that no
        // later replay takes a part of them for a record.
        let torn = &mut bytes[end as usize..];
        let torn_bytes = torn.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        torn[..torn_bytes].fill(0);
        let recover = || {
            file.write_at(synced_end, &bytes[synced_end as usize..end as usize + torn_bytes])?;
            file.sync()?;
            file.write_at(0, &format::header(end))?;
            remove_next(&*storage)?;
            storage.sync_directory()
        };
        recover().map_err(failed)?;
        let size = bytes.len() as u64;
        Ok(Self { storage, file, table, end, size, slack_bytes, rewrite_at: 0, failure: None })
    }

    pub(super) fn table(&mut self) -> Result<&mut Table> {
        self.failure.clone().map_or(Ok(&mut self.table), Err)
    }

    /// Makes changes whose conditions hold, durably.
    pub(super) fn commit(&mut self, changes: &[Change]) -> Result<()> {
        let mut record = JournalRecord::new(self.table.last_number);
        changes.iter().for_each(|change| record.add(change));
        // On a full disk, receives and acks may use the reserve, so that the store can be drained.
        // A write that grows the store must leave the reserve whole.
        let only_adds = changes.iter().all(|change| matches!(change, Change::Insert(_)));
        let adds_body = |change: &Change| body_bytes(change) > 0;
        let is_growth = only_adds || changes.iter().any(adds_body);
        let added = is_growth.then(|| record.bytes() - changes.iter().map(body_bytes).sum::<u64>());
        if let Err(error) = self.make_room(record.bytes(), added) {
            if !self.rewrite_if_stale(0) {
                return Err(self.failure.clone().unwrap_or(error));
            }
            self.make_room(record.bytes(), added)?;
        }

        let bytes = record.seal(self.end);
        let end = self.end + bytes.len() as u64;
        let append = || {
            self.file.write_at(self.end, &bytes)?;
            self.file.sync()?;
            // A file that has been deleted still takes writes and syncs, and no open would find them.
            self.storage.check_present(NAME)?;
            // The header is synced with the next record. If a crash loses it, the older header names
            // an earlier end, and replay reads on past that.
            self.file.write_at(0, &format::header(end))
        };
        if let Err(error) = append() {
            return Err(self.stop(error).with_unknown_outcome());
        }
        self.end = end;
        changes.iter().for_each(|change| self.table.apply(change.clone()));
        if self.end >= self.rewrite_at {
            self.rewrite_if_stale(self.slack_bytes);
        }
        Ok(())
    }

    /// Allocates for a record, and for a whole reserve if it adds documents, of `added` bytes
    /// without their bodies.
    fn make_room(&mut self, record_bytes: u64, added: Option<u64>) -> Result<()> {
        let reserve = added.map_or(0, |added| self.reserve(added));
        let needed = self.end + record_bytes + reserve;
        if needed > self.size {
            self.grow(needed + self.slack_bytes / 4).or_else(|_| self.grow(needed))?;
        }
        Ok(())
    }

    fn reserve(&self, added: u64) -> u64 {
        self.slack_bytes / 16 + (self.table.bytes_without_bodies() + added) * RESERVE_UPDATES
    }

    fn grow(&mut self, size: u64) -> Result<()> {
        self.file.resize(size).map_err(|error| self.storage.error("extend", NAME, error))?;
        self.size = size;
        Ok(())
    }

    /// Replaces the file with one of the live documents alone, if it is twice their size and
    /// `slack_bytes` more. False if it did not.
    fn rewrite_if_stale(&mut self, slack_bytes: u64) -> bool {
        let live_bytes = HEADER_BYTES * 2 + self.table.bytes();
        if self.end <= 2 * live_bytes + slack_bytes {
            return false;
        }
        let mut next = write_next(&*self.storage, &self.table);
        // On a full disk, giving up the reserve may free enough room for the new file.
        if next.is_err() && self.size - self.end > live_bytes {
            let size = self.size;
            if self.grow(self.end).is_ok() {
                next = write_next(&*self.storage, &self.table);
                if next.is_err() {
                    let _tried_again_by_the_next_write = self.grow(size);
                }
            }
        }
        let (file, end) = match next {
            Ok(next) => next,
            Err(error) => {
                contain(
                    || tracing::warn!(%error, "the file store keeps its stale records for now"),
                );
                self.rewrite_at = self.end + live_bytes.max(self.slack_bytes) / 4;
                return false;
            }
        };
        let replaced = self.storage.rename(NEXT_NAME, NAME);
        if let Err(error) = replaced.and_then(|()| self.storage.sync_directory()) {
            self.stop(error);
            return false;
        }
        (self.file, self.end, self.size, self.rewrite_at) = (file, end, end, 0);
        let _tried_again_by_the_next_write = self.grow(end + self.reserve(0));
        true
    }

    fn stop(&mut self, source: io::Error) -> Error {
        let cause = self.storage.error("write", NAME, source);
        let error = Error::new(ErrorKind::Io, format!("{cause}; open the store again"));
        self.failure.insert(error).clone()
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        if self.failure.is_none() {
            let _only_the_header_is_unsynced = self.file.sync();
        }
    }
}

fn body_bytes(change: &Change) -> u64 {
    if let Change::Insert(document) = change { document.body.len() as u64 } else { 0 }
}
