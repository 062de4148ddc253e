//! The backup of a running engine.

use std::collections::VecDeque;
use std::fmt;
use std::path::Path;

use bytes::{Buf, Bytes};

use super::backup::{BackupWriter, Copied, refuse_nesting};
use super::progress::Progress;
use crate::error::Result;
use crate::handles::Engine;
use crate::log::{CHUNK_BYTES, Log};
use crate::sync::pool;

/// The files of an engine as they were at one instant, in [`Chunk`]s for a [`BackupWriter`].
///
/// The engine goes on, and may even be closed. Segments that it deletes keep their disk space until
/// their chunks, or the snapshot, have been dropped.
pub struct Snapshot {
    /// What is left of each file.
    files: VecDeque<(String, Bytes)>,
}

/// The next part of a file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Chunk {
    /// The file's name, with no directory.
    pub file: String,
    /// At most 1 MiB.
    pub bytes: Bytes,
}

impl Engine {
    /// Copies the engine to `to`, which must be new or empty, and checks the copy. Blocks the caller
    /// alone. After a failure nothing is left in `to`.
    ///
    /// The copy is the state of one instant, after every call that returned before this one began.
    pub fn backup(
        &self,
        to: impl AsRef<Path>,
        mut progress: impl FnMut(Progress),
    ) -> Result<Copied> {
        refuse_nesting(&self.shared().log.directory(), to.as_ref())?;
        let snapshot = Snapshot::of(self)?;
        let mut writer = BackupWriter::create(to, snapshot.remaining_bytes())?;
        for chunk in snapshot {
            progress(writer.write(&chunk.file, &chunk.bytes)?);
        }
        writer.finish(progress)
    }

    /// The async twin of [`backup`](Self::backup). Cancelled, it finishes in the background.
    pub async fn backup_async(
        &self,
        to: impl AsRef<Path>,
        progress: impl FnMut(Progress) + Send + 'static,
    ) -> Result<Copied> {
        self.shared().log.check()?;
        let (this, to) = (self.clone(), to.as_ref().to_owned());
        pool::unblock(move || this.backup(to, progress)).await
    }
}

impl Snapshot {
    /// The sending end of a backup that travels, with what [`Engine::backup`] would copy. Blocks for
    /// a sync, so that the copy holds nothing that power loss could take from the source.
    pub fn of(engine: &Engine) -> Result<Self> {
        engine.shared().log.check()?;
        let files = engine.shared().reclaimer.exclusively(Log::snapshot)?;
        engine.sync().map(|()| Self { files })
    }

    /// The async twin of [`of`](Self::of).
    pub async fn of_async(engine: &Engine) -> Result<Self> {
        engine.shared().log.check()?;
        let engine = engine.clone();
        pool::unblock(move || Self::of(&engine)).await
    }

    /// The size of the chunks that are yet to come.
    pub fn remaining_bytes(&self) -> u64 {
        self.files.iter().map(|file| file.1.len() as u64).sum()
    }

    /// The async twin of `next`. The chunk has been read into memory, whereas the bytes of `next`
    /// point into the log, and reading them may wait for the disk.
    pub async fn next_async(&mut self) -> Option<Chunk> {
        let mapped = self.peek()?.bytes;
        let bytes = pool::unblock(move || Bytes::copy_from_slice(&mapped)).await;
        self.next().map(|chunk| Chunk { bytes, ..chunk })
    }

    fn peek(&self) -> Option<Chunk> {
        let (file, rest) = self.files.front()?;
        Some(Chunk { file: file.clone(), bytes: rest.slice(..rest.len().min(CHUNK_BYTES)) })
    }
}

impl Iterator for Snapshot {
    type Item = Chunk;

    fn next(&mut self) -> Option<Chunk> {
        let chunk = self.peek()?;
        let (_, rest) = self.files.front_mut()?;
        rest.advance(chunk.bytes.len());
        if rest.is_empty() {
            self.files.pop_front();
        }
        Some(chunk)
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot").field("remaining_bytes", &self.remaining_bytes()).finish()
    }
}
