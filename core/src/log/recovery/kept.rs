//! The keep list at recovery: reading it, doing without it, and leaving only the one in force.

use std::collections::BTreeSet;

use crate::error::Result;
use crate::log::format::checkpoint::Checkpoint;
use crate::log::format::keep_list::{self, KeepList};
use crate::log::format::segment::is_cold;
use crate::log::keep::Listed;
use crate::storage::Storage;

pub(super) struct Kept {
    /// Those of the lists in the directory.
    serials: BTreeSet<u64>,
    pub(super) list: KeepList,
    /// Whether `list` stands in for one that is lost.
    is_guessed: bool,
}

impl Kept {
    /// Keeps nothing so far. `names` are the directory's files.
    pub(super) fn new(names: &[String]) -> Self {
        let serials = names.iter().filter_map(|name| keep_list::serial_of(name)).collect();
        let list = KeepList { live: Some(Vec::new()), ..KeepList::default() };
        Self { serials, list, is_guessed: false }
    }

    /// Reads the list that `checkpoint` names, if any. Returns what is wrong with it, if anything.
    pub(super) fn read(
        &mut self,
        storage: &dyn Storage,
        checkpoint: &Checkpoint,
    ) -> Result<Option<&'static str>> {
        let Some(serial) = checkpoint.keep_list else { return Ok(None) };
        if !self.serials.contains(&serial) {
            return Ok(Some("the file is missing"));
        }
        let failed = |error| storage.error("read", &keep_list::file_name(serial), error);
        Ok(match KeepList::read(storage, serial).map_err(failed)? {
            Some((identity, list))
                if identity == checkpoint.identity && list.head <= checkpoint.head =>
            {
                self.list = list;
                None
            }
            Some(_) => Some("it is not the keep list of this log"),
            None => Some("neither copy is readable"),
        })
    }

    /// Keeps all the `files` that a list could have named.
    pub(super) fn keep_all(&mut self, files: &BTreeSet<u64>, head: u64) {
        let segments = files.iter().copied().filter(|&it| it < head || is_cold(it)).collect();
        (self.list, self.is_guessed) = (KeepList { head, segments, live: None }, true);
    }

    pub(super) fn forget_live(&mut self) {
        (self.list.live, self.is_guessed) = (None, true);
    }

    /// The head and the list of a log whose checkpoint is lost. It has the segments `files`, of which
    /// those in `sound` are not cold and have a header.
    pub(super) fn guess(
        &mut self,
        storage: &dyn Storage,
        identity: u64,
        files: &BTreeSet<u64>,
        sound: &[u64],
    ) -> (u64, Option<u64>) {
        let read = |&serial: &u64| {
            let (owner, list) = KeepList::read(storage, serial).ok()??;
            (owner == identity).then_some((serial, list))
        };
        if let Some((serial, list)) = self.serials.iter().rev().find_map(read) {
            // The head moves on under one list for as long as it passes nothing live.
            let head = sound.iter().copied().find(|&it| it >= list.head).unwrap_or(list.head);
            self.list = list;
            return (head, Some(serial));
        }
        if self.serials.is_empty() && !files.iter().any(|&it| is_cold(it)) {
            return (sound.first().map_or(1, |&first| first), None);
        }
        // Kept segments have holes between them, which are no damage.
        let head = sound.chunk_by(|a, b| a + 1 == *b).next_back().map_or(1, |run| run[0]);
        self.keep_all(files, head);
        (head, None)
    }

    /// The list for the next checkpoint to name. One that was guessed is written and synced first.
    pub(super) fn repair(&self, storage: &dyn Storage, checkpoint: &Checkpoint) -> Result<Listed> {
        let next = self.serials.last().copied().max(checkpoint.keep_list).map_or(1, |it| it + 1);
        let serial = if self.is_guessed { Some(next) } else { checkpoint.keep_list };
        let Some(serial) = serial.filter(|_| !self.list.segments.is_empty()) else {
            return Ok(Listed::default());
        };
        let name = keep_list::file_name(serial);
        let size = || {
            if self.is_guessed {
                let file = storage.create(&name)?;
                file.write_at(0, &self.list.encode(checkpoint.identity, serial))?;
                file.sync().and_then(|()| storage.sync_directory())?;
            }
            storage.open(&name)?.size()
        };
        let file_bytes = size().map_err(|error| storage.error("recover", &name, error))?;
        Ok(Listed { serial: Some(serial), file_bytes, segments: self.list.segments.clone() })
    }

    /// Removes the lists but that of `serial`, which the checkpoint on disk names.
    pub(super) fn remove_others(&self, storage: &dyn Storage, serial: Option<u64>) -> Result<()> {
        self.serials.iter().filter(|&&other| Some(other) != serial).try_for_each(|&other| {
            let name = keep_list::file_name(other);
            storage.remove(&name).map_err(|error| storage.error("remove", &name, error))
        })
    }
}
