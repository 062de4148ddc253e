//! Letting an interpreter end a call that waits for a server, as it must on Ctrl-C.

use std::io;
use std::sync::OnceLock;

static IS_INTERRUPTED: OnceLock<fn() -> bool> = OnceLock::new();

/// For language bindings: `is_interrupted` is asked on the calling thread when a signal has cut a wait short, and
/// before each reconnect. If it says so, the call fails.
pub fn on_signal(is_interrupted: fn() -> bool) {
    IS_INTERRUPTED.get_or_init(|| is_interrupted);
}

pub(super) fn check() -> io::Result<()> {
    match IS_INTERRUPTED.get().is_some_and(|is_interrupted| is_interrupted()) {
        true => Err(io::ErrorKind::Interrupted.into()),
        false => Ok(()),
    }
}
