//! A guard's process: what it sets up, and its wait for the next attempt.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;
use std::{env, fs, thread};

use signal_hook::consts::{SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGXFSZ};
use signal_hook::flag;
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::SignalOnly;

use super::program::{self, Program};
use super::protocol::{Ending, GUARD_ARGUMENT, GUARD_NAME, Link, Order, Report, Start, Uptime};
use super::watch::{Action, Watch};
use super::{dispositions, processes};

/// systemd sends the first to every process of a service, and a job may send one to its parent.
const STOP_SIGNALS: [i32; 4] = [SIGTERM, SIGINT, SIGHUP, SIGQUIT];

struct Guard {
    link: Link,
    /// Readable after a signal, and when a relay has ended.
    wakeups: SignalDelivery<UnixStream, SignalOnly>,
    waker: Arc<UnixStream>,
    is_signalled: Arc<AtomicBool>,
    /// 1 from the worker's SIGTSTP until its SIGCONT. Handlers set it, since `wakeups` loses their order.
    is_paused: Arc<AtomicUsize>,
    sees_all: bool,
}

/// If this process was started as a guard, serves its worker until that hangs up.
pub(crate) fn run_if_guard() -> Option<ExitCode> {
    env::args_os().skip(1).eq([GUARD_ARGUMENT]).then(|| match Guard::new() {
        Ok(mut guard) => {
            let _worker_has_gone = guard.serve();
            ExitCode::SUCCESS
        }
        Err(error) => {
            let _nowhere_else_to_say_it = writeln!(io::stderr(), "{GUARD_NAME}: {error}");
            ExitCode::FAILURE
        }
    })
}

impl Guard {
    fn new() -> io::Result<Self> {
        // With no controlling terminal, Ctrl-C and a hang-up reach only the worker, and a job that opens
        // `/dev/tty` gets an error, where in the background it would be stopped for ever.
        rustix::process::setsid()?;
        let _only_linux_has_it = fs::write("/proc/self/comm", GUARD_NAME);
        let sees_all = processes::adopt_orphans() && processes::can_be_listed();

        dispositions::unignore_all();
        let (is_signalled, is_paused) =
            (Arc::<AtomicBool>::default(), Arc::<AtomicUsize>::default());
        for signal in STOP_SIGNALS {
            flag::register(signal, is_signalled.clone())?;
        }
        flag::register_usize(SIGTSTP, is_paused.clone(), 1)?;
        flag::register_usize(SIGCONT, is_paused.clone(), 0)?;
        let (reader, waker) = UnixStream::pair()?;
        waker.set_nonblocking(true)?;
        // With SIGXFSZ caught, a write past the limit on file size is an error that can be reported.
        let signals = STOP_SIGNALS.into_iter().chain([SIGTSTP, SIGCONT, SIGCHLD, SIGXFSZ]);
        let wakeups = SignalDelivery::with_pipe(reader, waker.try_clone()?, SignalOnly, signals)?;
        dispositions::unblock_all();

        let link = Link::new(io::stdin().as_fd().try_clone_to_owned()?.into());
        Ok(Self { link, wakeups, waker: waker.into(), is_signalled, is_paused, sees_all })
    }

    fn serve(&mut self) -> io::Result<()> {
        while !self.is_signalled.load(SeqCst) {
            // Any other order was meant for an attempt that ended while it was on its way.
            if let Some(Order::Start(start)) = self.next_order(Duration::MAX)? {
                let mut last_words = String::new();
                let (ending, is_reusable) = self.attempt(&start, &mut last_words)?;
                let is_last = !is_reusable || self.is_signalled.load(SeqCst);
                self.link.send(&Report::Ended { ending, is_last, last_words })?;
                if is_last {
                    break;
                }
            }
        }
        Ok(())
    }

    fn next_order(&mut self, timeout: Duration) -> io::Result<Option<Order>> {
        let order = self.link.receive(timeout, Some(self.wakeups.get_read().as_fd()));
        self.wakeups.pending().for_each(drop);
        order
    }

    /// Returns once nothing of the attempt runs, and says whether its relays have ended too.
    fn attempt(&mut self, start: &Start, last_words: &mut String) -> io::Result<(Ending, bool)> {
        let payload = match program::receive_payload(&mut self.link, start.payload_bytes)? {
            Ok(payload) => payload,
            Err(error) => return Ok((Ending::of_error("put a payload in a file", &error), true)),
        };
        if Uptime::now() >= start.kill_at {
            return Ok((Ending::Unrenewed, true));
        }
        Ok(match Program::start(start, payload, &self.waker) {
            Ok(mut program) => {
                let ended = self.watch(&mut program, start.kill_at);
                *last_words = program.relays.last_words();
                ended
            }
            Err(error) if error.kind() == io::ErrorKind::ArgumentListTooLong => {
                (Ending::TooLong, true)
            }
            Err(error) => {
                (Ending::of_error(&format!("run {:?}", start.invocation.words[0]), &error), true)
            }
        })
    }

    fn watch(&mut self, program: &mut Program, kill_at: Uptime) -> (Ending, bool) {
        // A report fails only if the worker has gone, which the next read shows.
        let _ = self.link.send(&Report::Started { pid: program.pid.as_raw_pid() });
        let (mut watch, mut has_worker) = (Watch::new(Uptime::now(), kill_at), true);
        loop {
            let now = Uptime::now();
            let mut seen = program.look(now, self.sees_all);
            seen.is_signalled = self.is_signalled.load(SeqCst);
            seen.is_paused = self.is_paused.load(SeqCst) == 1;
            for action in watch.advance(now, &seen) {
                match action {
                    Action::SignalGroup(signal) => program.signal_group(signal),
                    Action::SignalStrays(signals) => program.signal_strays(signals),
                    Action::Report(report) => _ = self.link.send(&report),
                    Action::End(ending) => return (ending, seen.output.is_drained),
                }
            }
            let sleep = watch.time_to_next_look(Uptime::now());
            if !has_worker {
                thread::sleep(sleep);
                continue;
            }
            match self.next_order(sleep) {
                Ok(Some(Order::Renew { kill_at })) => watch.renew(kill_at),
                Ok(Some(Order::End)) => watch.order_end(Uptime::now()),
                Ok(Some(Order::Start(_)) | None) => {}
                // Nobody is left to acknowledge the job, so its lease is as good as over.
                Err(_) => {
                    has_worker = false;
                    watch.renew(Uptime::now());
                }
            }
        }
    }
}
