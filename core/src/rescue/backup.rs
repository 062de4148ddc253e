//! Writing a backup, wherever its files come from.

use std::fmt;
use std::path::Path;

use super::progress::{Progress, Stage};
use super::verify::check;
use crate::error::{Error, ErrorKind, Result};
use crate::log::{OpenReport, Skipped, Source, Target};

/// What a backup holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Copied {
    /// How many files.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
}

/// Copies `directory` to `to`, which must be new or empty, and checks the copy. An engine opens it
/// as it is. After a failure nothing is left in `to`.
///
/// # Errors
/// Those of [`verify`](super::verify), [`Invalid`](ErrorKind::Invalid) if `to` is not empty or lies
/// inside `directory`, and [`Damaged`](ErrorKind::Damaged), which calls for [`salvage`](super::salvage).
pub fn backup(
    directory: impl AsRef<Path>,
    to: impl AsRef<Path>,
    mut progress: impl FnMut(Progress),
) -> Result<Copied> {
    let (source, writer) = copy(directory.as_ref(), to.as_ref(), &mut progress)?;
    refuse_damage(&source.complete(OpenReport::default()).skipped)?;
    if !writer.target.has_checkpoint() {
        refuse_damage(&source.scan(|_| true, |_| {})?.skipped)?;
    }
    writer.finish(progress)
}

/// Locks `directory`, and copies its files as they are.
pub(super) fn copy(
    directory: &Path,
    to: &Path,
    mut progress: impl FnMut(Progress),
) -> Result<(Source, BackupWriter)> {
    let source = Source::lock(directory)?;
    refuse_nesting(directory, to)?;
    let mut writer = BackupWriter::create(to, source.copied_bytes())?;
    source.copy(|name, bytes| writer.write(name, bytes).map(&mut progress))?;
    Ok((source, writer))
}

/// The receiving end of a backup that travels: it takes the [`Chunk`](super::snapshot::Chunk)s of a
/// [`Snapshot`](super::snapshot::Snapshot), and does not trust them.
///
/// No engine opens the directory until [`finish`](Self::finish) has succeeded, even after a crash.
/// Dropped before that, the writer removes what it wrote.
pub struct BackupWriter {
    pub(super) target: Target,
    copied: Copied,
    progress: Progress,
}

impl BackupWriter {
    /// Creates the directory `to` for its owner only, or takes it if it is empty. `total_bytes` is
    /// what progress is measured against.
    pub fn create(to: impl AsRef<Path>, total_bytes: u64) -> Result<Self> {
        let (target, progress) =
            (Target::create(to.as_ref())?, Progress::start(Stage::Copying, total_bytes));
        Ok(Self { target, copied: Copied::default(), progress })
    }

    /// Adds `bytes` to the end of a file. Blocks. Fails as [`Invalid`](ErrorKind::Invalid) unless
    /// the file is one of leaseq's own, and comes in the order of a snapshot.
    pub fn write(&mut self, file: &str, bytes: &[u8]) -> Result<Progress> {
        self.copied.files += u64::from(self.target.append(file, bytes)?);
        self.copied.bytes += bytes.len() as u64;
        Ok(self.progress.advance(bytes.len() as u64))
    }

    /// Checks every record, syncs, and makes the directory one that opens. Blocks. Fails as
    /// [`Damaged`](ErrorKind::Damaged) if anything is missing or wrong.
    pub fn finish(self, progress: impl FnMut(Progress)) -> Result<Copied> {
        if !self.target.has_checkpoint() {
            let to = self.target.path().display();
            let text = format!("the backup to {to} ended before its last file; take it again");
            return Err(Error::new(ErrorKind::Damaged, text));
        }
        refuse_damage(&check(&self.target.preview()?, progress, |_| {})?.damage)?;
        self.target.publish()?;
        self.target.keep();
        Ok(self.copied)
    }
}

impl fmt::Debug for BackupWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BackupWriter").field("to", &self.target.path()).finish_non_exhaustive()
    }
}

/// A copy inside its source would be a change to the source, and be lost with it.
pub(super) fn refuse_nesting(directory: &Path, to: &Path) -> Result<()> {
    let absolute = std::path::absolute(to).unwrap_or_default();
    let existing = absolute.ancestors().find_map(|ancestor| ancestor.canonicalize().ok());
    if existing.zip(directory.canonicalize().ok()).is_some_and(|(to, from)| to.starts_with(from)) {
        let (to, directory) = (to.display(), directory.display());
        return Err(Error::invalid(format!("{to} is within {directory}; copy to another place")));
    }
    Ok(())
}

pub(super) fn refuse_damage(damage: &[Skipped]) -> Result<()> {
    let Some(Skipped { file, offset, cause, .. }) = damage.first() else { return Ok(()) };
    // Without its directory: what is wrong in a copy is most likely wrong in its source.
    let file = file.file_name().unwrap_or_default().display();
    let text = format!(
        "{file} is damaged at offset {offset}: {cause}; no copy was kept. Verify the source, and \
         salvage it if the damage is there"
    );
    Err(Error::new(ErrorKind::Damaged, text))
}
