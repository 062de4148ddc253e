//! The store, for commands that only look, such as `stats`, `peek`, `dead` and `tail`.
//!
//! They write and create nothing, so they can be run on a backup, on a read-only copy, and by root. They attach to
//! the owner of a shared directory, but never take over from it.

use std::path::Path;

use leaseq::QueueStore;
use leaseq::internal::open_unchanged;
use leaseq_io::{AnyStore, Reached};

use super::failure::Outcome;
use super::store_args::{Selection, StoreArgs, check_exists, check_holds_data, run_on, sharing};

/// As [`StoreArgs::with`].
pub(super) fn at(args: &StoreArgs, command: impl FnOnce(&AnyStore) -> Outcome) -> Outcome {
    match args.selection()? {
        Selection::Directory(path) => in_directory(&path, command),
        _ => args.with(command),
    }
}

/// As [`StoreArgs::with_any`].
pub(super) fn at_any(
    args: &StoreArgs,
    command: impl FnOnce(&dyn QueueStore) -> Outcome,
) -> Outcome {
    let Selection::Url(url) = args.selection()? else {
        return at(args, |store| command(store));
    };
    if let ("dir", Some(path)) = (url.scheme(), url.path()) {
        return in_directory(path, |store| command(store));
    }
    check_exists(&url)?;
    match url.snapshot()? {
        Some(snapshot) => command(&snapshot),
        None => args.with_any(|store| command(store)),
    }
}

/// Whether a look shows one moment of the store, so that a later one takes another call.
pub(super) fn is_snapshot(selection: &Selection) -> bool {
    match selection {
        Selection::Url(url) => matches!(url.scheme(), "dir" | "file" | "sqlite"),
        other => matches!(other, Selection::Directory(_)),
    }
}

fn in_directory(path: &Path, command: impl FnOnce(&AnyStore) -> Outcome) -> Outcome {
    check_holds_data(path)?;
    match sharing().reach(path, || open_unchanged(path))? {
        Reached::Own(engine) => run_on(engine, command),
        Reached::Attached(client) => run_on(client, command),
    }
}
