//! A peer that is a program of its own, started on loopback for one round.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::Once;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use crate::load::threads::PATIENCE;

/// Killed when it is dropped.
pub(super) struct Daemon {
    child: Child,
    pub(super) addr: SocketAddr,
}

impl Daemon {
    /// Runs `command` with a free port as its last argument. `None` if the program is not installed,
    /// which is said once.
    pub(super) fn start(command: &mut Command, said_missing: &Once) -> Result<Option<Self>> {
        let name = command.get_program().display().to_string();
        let addr = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        command.arg(addr.port().to_string()).stdin(Stdio::null()).stdout(Stdio::null());
        let child = match command.spawn() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                said_missing.call_once(|| {
                    eprintln!("{name} is not installed, so it is not measured; install {name}");
                });
                return Ok(None);
            }
            child => child.with_context(|| format!("cannot start {name}"))?,
        };
        let (mut daemon, deadline) = (Self { child, addr }, Instant::now() + PATIENCE);
        while TcpStream::connect(addr).is_err() {
            if let Some(status) = daemon.child.try_wait()? {
                bail!("{name} ended at once, with {status}");
            }
            ensure!(Instant::now() < deadline, "{name} does not listen on {addr}");
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(Some(daemon))
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if self.child.kill().is_ok() {
            self.child.wait().ok();
        }
    }
}
