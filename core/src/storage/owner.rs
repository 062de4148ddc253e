//! Whose a new file is.
//!
//! An operator who runs a command on a service's directory must leave files that the service can open.

use std::io;
use std::os::fd::AsFd;

use rustix::fs::{Gid, Mode, Stat, Uid, fchmod, fchown, fstat};

/// Gives a new `file` to the user whose directory it is in. `sibling` is a file that the directory has
/// had from its start, and knows better than a directory that is root's, such as a volume.
pub(crate) fn hand_to_owner(
    file: impl AsFd,
    directory: &Stat,
    sibling: Option<&Stat>,
) -> io::Result<()> {
    let creator = fstat(&file)?.st_uid;
    let Some(model) = model(directory, sibling) else { return Ok(()) };
    let (user, group) = (Uid::from_raw(model.st_uid), Gid::from_raw(model.st_gid));
    if model.st_uid == creator || fchown(&file, Some(user), Some(group)).is_ok() {
        return Ok(());
    }
    // Only root gives files away. Others can only share them, as the sibling is shared.
    let Some(sibling) = sibling.filter(|sibling| sibling.st_uid != creator) else { return Ok(()) };
    let shared = Mode::RUSR | Mode::WUSR | Mode::RGRP | Mode::WGRP;
    if Mode::from_raw_mode(sibling.st_mode).contains(shared)
        && fchown(&file, None, Some(Gid::from_raw(sibling.st_gid))).is_ok()
    {
        return Ok(fchmod(&file, shared)?);
    }
    let text = format!(
        "the directory's files belong to user {}, who could not open it; run this as that user",
        sibling.st_uid
    );
    Err(io::Error::new(io::ErrorKind::PermissionDenied, text))
}

/// Whichever of the two says whose a new file is. `None` if both are root's.
pub(super) fn model<'a>(directory: &'a Stat, sibling: Option<&'a Stat>) -> Option<&'a Stat> {
    sibling.into_iter().chain([directory]).find(|model| model.st_uid != 0)
}
