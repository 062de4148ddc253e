//! The directories that a run works in. Each is removed when it is dropped.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

pub(crate) struct Scratch {
    parent: PathBuf,
}

impl Scratch {
    /// The default is beside the program, since the system's temporary directory is often in memory.
    pub(crate) fn under(parent: Option<&Path>) -> Result<Self> {
        let parent = match parent {
            Some(parent) => parent.to_owned(),
            None => std::env::current_exe()?.with_file_name(""),
        };
        let scratch = Self { parent };
        scratch.fresh()?;
        Ok(scratch)
    }

    pub(crate) fn parent(&self) -> &Path {
        &self.parent
    }

    pub(super) fn fresh(&self) -> Result<TempDir> {
        TempDir::with_prefix_in("leaseq-bench-", &self.parent)
            .with_context(|| format!("cannot work in {}", self.parent.display()))
    }

    /// Writes out what is pending, so that no side pays for the one before it.
    pub(super) fn settle(&self) -> Result<()> {
        let parent = File::open(&self.parent)?;
        #[cfg(target_os = "linux")]
        rustix::fs::syncfs(&parent)?;
        Ok(parent.sync_all()?)
    }

    pub(crate) fn is_in_memory(&self) -> bool {
        const TMPFS_MAGIC: i128 = 0x0102_1994;
        rustix::fs::statfs(&self.parent).is_ok_and(|about| i128::from(about.f_type) == TMPFS_MAGIC)
    }
}
