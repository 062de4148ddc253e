//! A worker with a controlling terminal.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::process::Child;

use libc::{SIG_DFL, SIG_IGN, SIGHUP, SIGTSTP};
use rustix::fs::{Mode, OFlags, open};
use rustix::process::{ioctl_tiocsctty, setsid};
use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};

use super::processes::{WAIT, assert_unspent, before_exec, dispose, last_attempt};
use super::script;
use crate::rig::{Rig, eventually};

/// A worker that leads a session, as under `ssh -t` or `docker run -it`.
struct Session {
    worker: Worker,
    screen: BufReader<File>,
}

struct Worker(Child);

impl Session {
    fn start(rig: &Rig, options: &str, text: &str, on_hang_up: libc::sighandler_t) -> Self {
        let screen =
            openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        unlockpt(&screen).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let terminal = open(ptsname(&screen, []).unwrap(), flags, Mode::empty()).unwrap();
        let copy = || OwnedFd::try_clone(&terminal).unwrap();
        let mut command = script(rig, options, text);
        command.env("TERM", "xterm").stdin(copy()).stdout(copy()).stderr(copy());
        dispose(&mut command, &[SIGHUP], on_hang_up);
        dispose(&mut command, &[SIGTSTP], SIG_DFL);
        before_exec(&mut command, move || Ok(setsid().and_then(|_| ioctl_tiocsctty(&terminal))?));
        Self { worker: Worker(command.spawn().unwrap()), screen: BufReader::new(screen.into()) }
    }

    fn await_text(&mut self, text: &str) {
        assert!((&mut self.screen).lines().any(|line| line.unwrap().contains(text)));
    }
}

impl Worker {
    fn wait(&mut self) -> Option<i32> {
        eventually("the worker ended", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap().code()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn a_job_writes_to_the_terminal_and_fails_at_once_if_it_asks_for_input() {
    let rig = last_attempt(Rig::new());
    let text = "[ -t 1 ] && { cat /dev/tty 2>/dev/null || { echo no input >&2; exit 7; }; }";
    let mut session = Session::start(&rig, "", text, SIG_DFL);
    session.await_text("a job failed");
    session.screen.get_mut().write_all(b"\x03").unwrap();
    assert_eq!(session.worker.wait(), Some(0));
    assert_eq!(rig.column("dead jobs", "reason"), ["sh ended with exit status: 7: no input"]);
}

#[test]
fn a_batch_shows_its_progress_and_wipes_that_for_each_line_of_a_job() {
    let rig = last_attempt(Rig::new());
    rig.feed("put jobs", b"b\nc\n").text();
    let mut session = Session::start(&rig, "--until-empty", "sleep 0.5; cat; echo", SIG_DFL);
    session.await_text("0/3 jobs");
    session.await_text("\r\x1b[Kb");
    session.await_text("2/3 jobs");
    session.await_text("3 succeeded");
    assert_eq!(session.worker.wait(), Some(0));
}

#[test]
fn ctrl_c_reaches_only_the_worker_and_ctrl_z_needs_a_shell() {
    let rig = last_attempt(Rig::new());
    let mut session = Session::start(&rig, "", &format!("echo started; {WAIT}"), SIG_DFL);
    session.await_text("started");
    session.screen.get_mut().write_all(b"\x1a\x03").unwrap();
    session.await_text("stopping");
    rig.write("go", "");
    assert_eq!(session.worker.wait(), Some(0));
    assert_eq!(rig.counts(), [0; 4]);
}

#[test]
fn a_job_is_not_blamed_for_a_terminal_that_hangs_up() {
    for (on_hang_up, code) in [(SIG_DFL, 0), (SIG_IGN, 1)] {
        let rig = last_attempt(Rig::new());
        let text =
            format!("echo started; {WAIT}; while [ -t 1 ]; do sleep 0.05; done; echo result");
        let mut session = Session::start(&rig, "", &text, on_hang_up);
        session.await_text("started");
        drop(session.screen);
        rig.write("go", "");
        assert_eq!(session.worker.wait(), Some(code));
        assert_unspent(&rig);
    }
}
