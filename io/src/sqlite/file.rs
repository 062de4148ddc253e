//! The database's file, before SQLite sees it: its name, its mode and its owner.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use leaseq::internal::Mutex;
use leaseq::{Error, ErrorKind, Result};
use rustix::fs::{Mode, OFlags};

/// Closing a descriptor drops every lock that the process has on its file, SQLite's included. So while
/// one thread holds the descriptor of a new file, no other may go on to open that file with SQLite.
static CREATING: Mutex<()> = Mutex::new(());

/// `path` as a name that SQLite can only take for a file's. It would read `file:x.db` as a URI for
/// `x.db`, whatever the flags of the open.
pub(super) fn absolute(path: &Path) -> Result<PathBuf> {
    let bytes = path.as_os_str().as_bytes();
    if bytes.is_empty() || bytes == b":memory:" || bytes.contains(&0) {
        return Err(Error::new(ErrorKind::Invalid, "it is no path; name a file on a local disk"));
    }
    if path.is_dir() {
        return Err(Error::new(ErrorKind::Io, "it is a directory; name a file in it"));
    }
    // Other programs read such a name as a URI. A new file beside theirs would hide its messages.
    let uri = bytes.strip_prefix(b"file:").and_then(|rest| rest.split(|&it| it == b'?').next());
    if let Some(other) = uri.map(|it| Path::new(OsStr::from_bytes(it)))
        && other.is_file()
        && !path.exists()
    {
        let text = format!("it is taken as a path, not as a URI; did you mean {other:?}?");
        return Err(Error::new(ErrorKind::Invalid, text));
    }
    std::path::absolute(path).map_err(explain)
}

/// Refuses a file on a network file system, or one that would be made there. WAL mode keeps its index
/// in shared memory, which a second host does not see, so the two would overwrite each other's commits.
#[cfg(target_os = "linux")]
pub(super) fn check_is_local(path: &Path) -> Result<()> {
    let stats = path.ancestors().find_map(|path| rustix::fs::statfs(path).ok());
    stats.map_or(Ok(()), |stats| check_kind_is_local(stats.f_type as u32))
}

#[cfg(not(target_os = "linux"))]
pub(super) fn check_is_local(_: &Path) -> Result<()> {
    Ok(())
}

/// `kind` is a magic number of `statfs`.
#[cfg(target_os = "linux")]
fn check_kind_is_local(kind: u32) -> Result<()> {
    let name = match kind {
        0x6969 => "NFS",
        0x517b | 0xfe53_4d42 | 0xff53_4d42 => "SMB",
        0x00c3_6400 => "CephFS",
        _ => return Ok(()),
    };
    let text = format!("it is on {name}, where a second host would corrupt it; use a local disk");
    Err(Error::new(ErrorKind::Invalid, text))
}

/// Creates an empty file, for its owner only, unless there is one. If root creates it, it gets the
/// directory's owner. SQLite gives the `-wal` and `-shm` files the same mode and owner.
pub(super) fn create_if_missing(path: &Path) -> Result<()> {
    let _alone = CREATING.lock();
    let mut path = path.to_owned();
    // A circle of links fails `try_exists`, so the loop ends.
    while !path.try_exists().map_err(explain)? {
        let Ok(target) = fs::read_link(&path) else { return create(&path).map_err(explain) };
        path.pop();
        path.push(target);
    }
    Ok(())
}

fn create(path: &Path) -> io::Result<()> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::NotFound)?;
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let directory = File::from(rustix::fs::open(parent, flags, Mode::empty())?);
    // `EXCL` follows no link, so the file is in `directory`, and only its owner can be given the file.
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let file = match rustix::fs::openat(&directory, name, flags, Mode::RUSR | Mode::WUSR) {
        Err(rustix::io::Errno::EXIST) => return Ok(()),
        created => File::from(created?),
    };
    let owner = directory.metadata()?;
    if file.metadata()?.uid() == 0
        && owner.uid() != 0
        && let Err(error) = fchown(&file, Some(owner.uid()), Some(owner.gid()))
    {
        tracing::warn!(?path, %error, "the new database stays root's, unlike its directory");
    }
    Ok(())
}

pub(super) fn explain(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            Error::new(ErrorKind::Full, format!("{error}; free some disk space"))
        }
        _ => Error::new(ErrorKind::Io, error.to_string()),
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn network_file_system_is_refused_by_name() {
        for (kind, name) in [(0x6969, "NFS"), (0xfe53_4d42, "SMB"), (0x00c3_6400, "CephFS")] {
            let error = check_kind_is_local(kind).unwrap_err();
            assert!(error.kind() == ErrorKind::Invalid && error.to_string().contains(name));
        }
        let local = tempfile::tempdir().unwrap();
        check_is_local(&local.path().join("new.db")).unwrap();
    }
}
