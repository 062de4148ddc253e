//! An engine, and the socket through which other processes use it.

use std::os::unix::fs::{FileTypeExt, lchown};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::{fs, io};

use leaseq::internal::{LockedDirectory, NotInherited, checked_durability};
use leaseq::{Engine, EngineOptions, Result};

use crate::server::{Server, ServerOptions};
use crate::unix_socket;

/// Dropping it closes it.
#[derive(Debug)]
pub struct Owner {
    server: Option<Server>,
    engine: Engine,
    _socket: Option<DirectorySocket>,
}

#[derive(Debug)]
struct DirectorySocket {
    directory: PathBuf,
    listener: NotInherited<UnixListener>,
}

pub(super) fn socket_path(directory: &Path) -> PathBuf {
    directory.join("leaseq.sock")
}

impl Owner {
    /// Fails as `Locked` if the directory has an owner. Of `server` only the memory budget counts.
    pub fn start(
        directory: &Path,
        options: &EngineOptions,
        server: &ServerOptions,
    ) -> Result<Self> {
        checked_durability(options)?;
        let locked = LockedDirectory::new(directory)?;
        // Some file systems hold no sockets, and a full one must still drain.
        let socket = DirectorySocket::bind(directory, &locked).inspect_err(|error| {
            tracing::warn!(%error, ?directory, "no other process can attach, for want of a socket");
        });
        let (socket, engine) = (socket.ok(), locked.open(options)?);
        let server = socket.as_ref().map(|socket| server.share(&engine, &socket.listener));
        Ok(Self { server: server.transpose()?, engine, _socket: socket })
    }

    /// It is closed with the owner.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Answers the calls that it has read, and leaves the others to the next owner.
    pub fn close(mut self) -> Result<()> {
        self.end()
    }

    fn end(&mut self) -> Result<()> {
        self.server.take().map_or(Ok(()), Server::shutdown).and(self.engine.close())
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        // The engine logs what a caller of `close` would be told.
        let _ = self.end();
    }
}

impl DirectorySocket {
    fn bind(directory: &Path, locked: &LockedDirectory) -> io::Result<Self> {
        let directory = std::path::absolute(directory)?;
        let path = socket_path(&directory);
        if is_socket(&path) {
            fs::remove_file(&path)?;
        }
        let listener = unix_socket::listen(&path)?;
        // Only root can give it away, and root must: the directory's own user has to reach it.
        locked.owner().map(|(user, group)| lchown(&path, Some(user), Some(group)));
        Ok(Self { directory, listener })
    }
}

impl Drop for DirectorySocket {
    /// The engine has given up the lock by now. If somebody else has taken it, the socket is theirs to replace.
    fn drop(&mut self) {
        let path = socket_path(&self.directory);
        if is_socket(&path)
            && let Ok(_locked) = LockedDirectory::new(&self.directory)
        {
            let _ = fs::remove_file(path);
        }
    }
}

fn is_socket(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket())
}
