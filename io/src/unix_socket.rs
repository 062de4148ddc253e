//! Unix sockets at paths of any length.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::Duration;

use leaseq::internal::NotInherited;
use rustix::fs::Mode;
use socket2::{Domain, SockAddr, Socket, Type};

/// How many connections may wait to be accepted. The system lowers it to its own limit.
pub(crate) const BACKLOG: i32 = 4096;
/// What an address holds on every system.
const ADDRESS_BYTES: usize = 103;

/// A listener that does not block, and whose file only its owner may use.
pub(crate) fn listen(path: &Path) -> io::Result<NotInherited<UnixListener>> {
    let listener = open::<UnixListener>()?;
    let (socket, private) = (socket2::SockRef::from(&*listener), Mode::RUSR | Mode::WUSR);
    // Linux gives the file the socket's mode. Elsewhere it is narrowed by its path, before anyone can connect.
    if cfg!(target_os = "linux") {
        rustix::fs::fchmod(&*socket, private)?;
    }
    with_address(path, |address| socket.bind(address))?;
    if !cfg!(target_os = "linux") {
        rustix::fs::chmod(path, private)?;
    }
    socket.set_nonblocking(true)?;
    socket.listen(BACKLOG).map(|()| listener)
}

/// Waits up to `timeout` for room in the listener's backlog.
pub(crate) fn connect(path: &Path, timeout: Duration) -> io::Result<NotInherited<UnixStream>> {
    let stream = open::<UnixStream>()?;
    stream.set_write_timeout(Some(timeout))?;
    with_address(path, |address| socket2::SockRef::from(&*stream).connect(address)).map(|()| stream)
}

fn open<T: From<OwnedFd> + std::os::fd::AsFd>() -> io::Result<NotInherited<T>> {
    NotInherited::open(|| Ok(OwnedFd::from(Socket::new(Domain::UNIX, Type::STREAM, None)?).into()))
}

/// A path that is too long for an address is reached through a descriptor of its directory.
fn with_address(path: &Path, call: impl FnOnce(&SockAddr) -> io::Result<()>) -> io::Result<()> {
    let is_long = path.as_os_str().len() > ADDRESS_BYTES && cfg!(target_os = "linux");
    let Some((directory, name)) = path.parent().zip(path.file_name()).filter(|_| is_long) else {
        return call(&SockAddr::unix(path)?);
    };
    let too_long = |_| io::Error::new(ErrorKind::InvalidInput, "the name of its file is too long");
    let directory = File::open(Path::new(".").join(directory))?;
    let short = Path::new(&format!("/proc/self/fd/{}", directory.as_raw_fd())).join(name);
    call(&SockAddr::unix(short).map_err(too_long)?)
}
