//! A program that a guard has started, with all its descendants.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;

use rustix::io::Errno;
use rustix::process::{
    Pid, Signal, WaitOptions, getpid, kill_process, kill_process_group, test_kill_process_group,
    wait,
};

use super::lifeline::Lifeline;
use super::protocol::{HEADER_PREFIX, Invocation, Link, Start, Uptime};
use super::relay::Relays;
use super::watch::Seen;
use super::{descriptors, processes};

/// It leads a process group, so that its own `kill 0` spares the guard.
pub(super) struct Program {
    pub(super) pid: Pid,
    /// Its wait status, once it has ended.
    status: Option<i32>,
    is_stopped: bool,
    is_gone: bool,
    pub(super) relays: Relays,
    _lifeline: Lifeline,
}

/// Reads a payload from the worker into a file with no name. Unlike a pipe, that is whole before the
/// program starts, so nobody's death can make a part of it look like all. The outer error is the link's.
pub(super) fn receive_payload(link: &mut Link, bytes: usize) -> io::Result<io::Result<File>> {
    #[cfg(target_os = "linux")]
    let mut file = rustix::fs::memfd_create("payload", rustix::fs::MemfdFlags::CLOEXEC)
        .map_or_else(|errno| Err(errno.into()), |fd| Ok(File::from(fd)));
    #[cfg(not(target_os = "linux"))]
    let mut file = tempfile::tempfile();
    link.receive_bytes(bytes, |piece| {
        if let Ok(Err(error)) = file.as_mut().map(|file| file.write_all(piece)) {
            file = Err(error);
        }
    })?;
    Ok(file.and_then(|mut file| file.rewind().map(|()| file)))
}

impl Program {
    pub(super) fn start(start: &Start, payload: File, waker: &Arc<UnixStream>) -> io::Result<Self> {
        let Invocation { words, variables, sharing, .. } = &start.invocation;
        let mut command = Command::new(&words[0]);
        // This worker may be a job of another.
        let inherited = std::env::vars_os().map(|(name, _)| name);
        for name in
            inherited.filter(|name| name.as_encoded_bytes().starts_with(HEADER_PREFIX.as_bytes()))
        {
            command.env_remove(name);
        }
        command.args(&words[1..]).envs(variables.iter().cloned());
        command.stdin(payload).process_group(0);
        let (relays, lifeline) = (Relays::start(&mut command, *sharing, waker)?, Lifeline::new()?);
        // A program that uses `select` breaks under a limit that the worker has raised for itself.
        let own_limit = descriptors::soft_limit();
        descriptors::set_soft_limit(start.open_files);
        let pid = command.spawn().map(|child| Pid::from_child(&child));
        pid.iter().for_each(|&pid| lifeline.tie(pid));
        descriptors::set_soft_limit(own_limit);
        Ok(Self {
            pid: pid?,
            status: None,
            is_stopped: false,
            relays,
            is_gone: false,
            _lifeline: lifeline,
        })
    }

    /// A guard that `sees_all` is an ancestor of all that is left, and can find it. Any other knows only
    /// the process group.
    pub(super) fn look(&mut self, now: Uptime, sees_all: bool) -> Seen {
        let has_children = self.reap();
        self.is_gone = self.is_gone
            || match sees_all {
                true => !has_children,
                false => self.status.is_some() && test_kill_process_group(self.pid).is_err(),
            };
        if self.is_gone {
            self.relays.finish();
        }
        let Self { status, is_stopped, is_gone, .. } = *self;
        Seen { status, is_stopped, is_gone, output: self.relays.look(now), ..Seen::default() }
    }

    /// Collects the program, and the orphans that the guard has adopted, as far as they have ended. Says
    /// whether any child is left.
    fn reap(&mut self) -> bool {
        let options = WaitOptions::NOHANG | WaitOptions::UNTRACED | WaitOptions::CONTINUED;
        loop {
            match wait(options) {
                Ok(Some((pid, status))) if pid == self.pid && self.status.is_none() => {
                    self.is_stopped = status.stopped();
                    self.status = (status.exited() || status.signaled()).then(|| status.as_raw());
                }
                Ok(Some(_)) | Err(Errno::INTR) => {}
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }

    /// A signal fails only for a process that has gone, or that runs as another user.
    pub(super) fn signal_group(&self, signal: Signal) {
        let _ = kill_process_group(self.pid, signal);
    }

    /// Signals the descendants that have left the process group. This reads all of `/proc`.
    pub(super) fn signal_strays(&self, signals: &[Signal]) {
        let all = processes::of_guard(getpid(), |_| false);
        for stray in all.iter().filter(|process| process.group != self.pid.as_raw_pid()) {
            signals.iter().for_each(|&signal| _ = kill_process(stray.pid, signal));
        }
    }
}
