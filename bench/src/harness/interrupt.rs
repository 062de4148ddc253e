//! Turns Ctrl-C into an error, so that the files of a run are removed on the way out.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};

use anyhow::{Result, ensure};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// After this, the first SIGINT or SIGTERM makes [`check`] fail, and a second SIGINT ends the process.
pub(crate) fn catch() -> Result<()> {
    flag::register_conditional_default(SIGINT, INTERRUPTED.clone())?;
    for signal in [SIGINT, SIGTERM] {
        flag::register(signal, INTERRUPTED.clone())?;
    }
    Ok(())
}

pub(crate) fn check() -> Result<()> {
    ensure!(!INTERRUPTED.load(SeqCst), "interrupted");
    Ok(())
}
