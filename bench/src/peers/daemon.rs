//! A peer or a database that is a program of its own, started on loopback.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};

use crate::load::threads::WAIT_LIMIT;

/// Killed when it is dropped.
pub(crate) struct Daemon {
    child: Child,
    pub(crate) addr: SocketAddr,
    ending: Signal,
}

impl Daemon {
    /// Runs `command` with a free port as its last argument. `None` if the program is not installed,
    /// which is said once.
    pub(crate) fn start(command: &mut Command) -> Result<Option<Self>> {
        let name = command.get_program().display().to_string();
        let addr = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        command.arg(addr.port().to_string()).stdin(Stdio::null()).stdout(Stdio::null());
        let child = match command.spawn() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                say_missing(&name);
                return Ok(None);
            }
            child => child.with_context(|| format!("cannot start {name}"))?,
        };
        let mut daemon = Self { child, addr, ending: Signal::KILL };
        let deadline = Instant::now() + WAIT_LIMIT;
        while TcpStream::connect(addr).is_err() {
            if let Some(status) = daemon.child.try_wait()? {
                bail!("{name} ended at once, with {status}");
            }
            ensure!(Instant::now() < deadline, "{name} does not listen on {addr}");
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(Some(daemon))
    }

    #[cfg(feature = "postgres")]
    pub(crate) fn ended_by(mut self, signal: Signal) -> Self {
        self.ending = signal;
        self
    }
}

pub(crate) fn say_missing(name: &str) {
    static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if SAID.lock().insert(name.into()) {
        eprintln!("{name} is not installed, so it is not measured; install {name}");
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // Once it has been waited for, its id may be another's.
        let is_running = matches!(self.child.try_wait(), Ok(None));
        if is_running && kill_process(Pid::from_child(&self.child), self.ending).is_ok() {
            self.child.wait().ok();
        }
    }
}
