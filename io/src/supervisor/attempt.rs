//! The worker's side of an attempt: hand it to a guard, pass on what becomes of its lease, and judge its end.

use std::ffi::OsString;
use std::io;
use std::os::fd::RawFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use leaseq::worker::{Backoff, Interruption, Job, Stopper};
use rustix::process::Pid;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::guards::{GuardHandle, Guards};
use super::protocol::{Ending, Invocation, Order, Report, Start, TIME_TO_END, Uptime};
use super::signals::Listener;
use super::{descriptors, secrets};

/// The most by which SIGKILL precedes the lapse of a lease. The worker interrupts a job earlier still.
const LONGEST_MARGIN: Duration = Duration::from_secs(1);
/// The longest that an interruption or a renewal waits to be passed on.
const LONGEST_LOOK: Duration = Duration::from_millis(50);
/// How long a guard may take over an order to end, beyond [`TIME_TO_END`], before the worker steps in.
const GUARDS_SLACK: Duration = Duration::from_secs(3);
/// How much later than a program the worker may get a signal that was sent to both.
const SIGNAL_SKEW: Duration = Duration::from_millis(500);
/// The pause after a hindrance, so that a worker does not spin on a message that it cannot run. It is
/// random, so that jobs which ran short together do not come back together.
const TIME_TO_RECOVER: Backoff =
    Backoff::exponential(Duration::from_secs(1), Duration::from_secs(1));

/// How an attempt has ended. Nothing of it runs any more.
pub(crate) enum Verdict {
    /// By itself, and while no signal was stopping the worker unless it succeeded.
    Exited(ExitStatus),
    /// With a failure that a signal to the whole service may have caused.
    ExitedInShutdown(ExitStatus),
    /// It was ended through a fault of its own. The text follows the program's name.
    Failed(&'static str),
    /// It was ended, or never began, through no fault of its own.
    Excused(String),
    /// As `Excused`, and no other job would fare better.
    Blocked(String),
    /// It never began, since its arguments and variables are more than the system takes.
    TooLong,
}

/// There is one in a process, since it takes over its signals and its children.
pub(crate) struct Supervisor {
    guards: Arc<Guards>,
    listener: Arc<Listener>,
    open_files: Option<u64>,
    /// How many of the jobs that were asked for can run at once.
    pub(crate) jobs: usize,
}

impl Supervisor {
    /// To be called before the store is opened, and before the process has other threads.
    pub(crate) fn start(
        jobs: usize,
        passed_variables: &[OsString],
        passed_descriptors: &[RawFd],
    ) -> io::Result<Self> {
        let open_files = descriptors::soft_limit();
        let jobs =
            descriptors::make_room(jobs, descriptors::withhold_inherited(passed_descriptors)?);
        let guards = Arc::new(Guards::new(secrets::withheld_variables(passed_variables)));
        Ok(Self { listener: Listener::start(guards.clone())?, guards, open_files, jobs })
    }

    /// Runs `work`, which calls [`attempt`](Self::attempt) until a signal has used `stopper`. The store
    /// must be open, since the passwords in the environment are blotted out.
    pub(crate) fn supervise<T>(&self, stopper: Stopper, work: impl FnOnce() -> T) -> T {
        secrets::conceal(&self.guards.withheld_variables);
        self.listener.begin_work(stopper);
        let result = work();
        self.guards.dismiss();
        self.listener.end_work();
        result
    }

    /// Runs a program for the job, until it ends or the job is interrupted. Returns the end of its standard error too.
    pub(crate) fn attempt(&self, job: &Job, invocation: Invocation) -> (Verdict, String) {
        let (ending, last_words) = match self.guards.take() {
            Ok(guard) if job.interruption().is_some() => {
                self.guards.give_back(guard);
                let cause = "it was interrupted before it could start".into();
                return (Verdict::Excused(cause), String::new());
            }
            Ok(guard) => self.run(guard, job, invocation),
            Err(error) => (Ending::of_error("start a guard for the job", &error), String::new()),
        };
        (self.judge(ending, job), last_words)
    }

    fn judge(&self, ending: Ending, job: &Job) -> Verdict {
        match (ending, job.interruption()) {
            (Ending::Exited(status), _) => self.judge_exit(ExitStatus::from_raw(status)),
            (Ending::StayedStopped, _) => Verdict::Failed("was stopped, and never continued"),
            (Ending::Ordered { was_held_up: false }, Some(Interruption::TimeLimit)) => {
                Verdict::Failed("ran past its time limit")
            }
            (Ending::Ordered { .. }, Some(Interruption::TimeLimit)) => {
                Verdict::Excused("it was held up until its time limit".into())
            }
            (Ending::Ordered { .. }, Some(Interruption::Shutdown)) => {
                Verdict::Excused("the worker is stopping".into())
            }
            (Ending::Ordered { .. } | Ending::Unrenewed, _) => {
                Verdict::Excused("its lease could not be kept".into())
            }
            (Ending::Hindered(cause), _) => {
                // Under a limit on processes, idle guards could hold all the room that jobs need.
                self.guards.dismiss_idle();
                self.listener.is_signalled_within(TIME_TO_RECOVER.delay(1));
                Verdict::Excused(cause)
            }
            (Ending::Blocked(cause), _) => Verdict::Blocked(cause),
            (Ending::TooLong, _) => Verdict::TooLong,
        }
    }

    fn judge_exit(&self, status: ExitStatus) -> Verdict {
        // A shell exits with 128 more than the signal that killed its command.
        let signal = status.signal().or(status.code().map(|code| code - 128));
        let is_by_stop = signal.is_some_and(|signal| [SIGTERM, SIGINT, SIGHUP].contains(&signal));
        let wait = if is_by_stop { SIGNAL_SKEW } else { Duration::ZERO };
        match !status.success() && self.listener.is_signalled_within(wait) {
            true => Verdict::ExitedInShutdown(status),
            false => Verdict::Exited(status),
        }
    }

    fn run(&self, mut guard: GuardHandle, job: &Job, invocation: Invocation) -> (Ending, String) {
        let margin = (job.lease_left() / 20).min(LONGEST_MARGIN);
        let input = if invocation.has_payload { &[][..] } else { job.payload() };
        let (open_files, payload_bytes) = (self.open_files, input.len());
        let kill_at = lapses_at(job) - margin;
        let start = Order::Start(Start { invocation, open_files, payload_bytes, kill_at });
        let mut progress = Progress { margin, kill_at, ordered_at: Uptime::NEVER, group: None };
        let ended = (guard.link.send(&start))
            .and_then(|()| guard.link.send_bytes(input))
            .and_then(|()| self.follow(&mut guard, job, &mut progress));
        let ending = match ended {
            Ok(Some((ending, is_last, last_words))) => {
                if !is_last {
                    self.guards.give_back(guard);
                }
                return (ending, last_words);
            }
            Ok(None) if progress.ordered_at == Uptime::NEVER => Ending::Unrenewed,
            Ok(None) => Ending::Ordered { was_held_up: false },
            Err(_) => Ending::Hindered("its guard process has died".into()),
        };
        if !self.guards.kill(guard, progress.group) {
            tracing::error!("a process of the job cannot be killed, and is left behind");
        }
        (ending, String::new())
    }

    /// Waits for [`Report::Ended`]. Gives none if that is overdue, and fails if the guard has died.
    fn follow(
        &self,
        guard: &mut GuardHandle,
        job: &Job,
        progress: &mut Progress,
    ) -> io::Result<Option<(Ending, bool, String)>> {
        let look = (progress.margin / 2).clamp(Duration::from_millis(1), LONGEST_LOOK);
        loop {
            // Read before the wait: a guard is overdue only if it is silent after its time.
            let is_overdue = Uptime::now() >= progress.overdue_at();
            match guard.link.receive(look, None)? {
                Some(Report::Ended { ending, is_last, last_words }) => {
                    return Ok(Some((ending, is_last, last_words)));
                }
                Some(Report::Started { pid }) => progress.group = Pid::from_raw(pid),
                Some(Report::Signalled) => self.listener.stop_for_guard(),
                Some(Report::Stopped) => {
                    tracing::warn!("the job is stopped, and fails unless it is continued")
                }
                Some(Report::Lingering) => {
                    tracing::warn!("waiting for a process of the job that SIGKILL has not ended")
                }
                None if is_overdue => return Ok(None),
                None => {}
            }
            // An order fails if the guard has exited. Its last report may still be there to read.
            let kill_at = lapses_at(job) - progress.margin;
            if kill_at > progress.kill_at + progress.margin {
                progress.kill_at = kill_at;
                let _ = guard.link.send(&Order::Renew { kill_at });
            }
            if progress.ordered_at == Uptime::NEVER && job.interruption().is_some() {
                progress.ordered_at = Uptime::now();
                let _ = guard.link.send(&Order::End);
            }
        }
    }
}

/// What the worker and a guard have told each other of one attempt.
struct Progress {
    /// How long before the lease lapses the guard kills.
    margin: Duration,
    kill_at: Uptime,
    ordered_at: Uptime,
    group: Option<Pid>,
}

impl Progress {
    fn overdue_at(&self) -> Uptime {
        self.kill_at.min(self.ordered_at + TIME_TO_END) + GUARDS_SLACK
    }
}

fn lapses_at(job: &Job) -> Uptime {
    // The clock is read first, so that a pause between the two makes the result early, and never late.
    let now = Uptime::now();
    now + job.lease_left()
}
