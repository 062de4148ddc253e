//! Processor time, which does not count the time for which a thread sleeps or waits for its turn.

use std::fs;
use std::future::poll_fn;
use std::pin::pin;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// What all of this process's threads have used so far.
pub(crate) fn of_process() -> Duration {
    read(ClockId::ProcessCPUTime)
}

pub(crate) fn of_thread() -> Duration {
    read(ClockId::ThreadCPUTime)
}

/// How often this thread has slept so far, and how many page faults it has taken. `None` off Linux.
pub(crate) fn sleeps_and_faults() -> Option<[u64; 2]> {
    #[cfg(target_os = "linux")]
    return nix::sys::resource::getrusage(nix::sys::resource::UsageWho::RUSAGE_THREAD).ok().map(
        |usage| {
            let faults = usage.minor_page_faults() + usage.major_page_faults();
            [usage.voluntary_context_switches() as u64, faults as u64]
        },
    );
    #[cfg(not(target_os = "linux"))]
    return None;
}

/// The longest stretch for which a call has kept its thread.
#[derive(Default)]
pub(crate) struct LongestHold(pub(crate) Duration);

impl LongestHold {
    /// Runs a blocking call, all of which is one hold.
    pub(crate) fn call<T>(&mut self, call: impl FnOnce() -> T) -> T {
        let before = read(ClockId::ThreadCPUTime);
        let answer = call();
        self.0 = self.0.max(read(ClockId::ThreadCPUTime) - before);
        answer
    }

    /// Runs an async call to its end. Each poll is one hold.
    pub(crate) fn polls<T>(&mut self, call: impl Future<Output = T>) -> T {
        let mut call = pin!(call);
        futures_lite::future::block_on(poll_fn(|context| self.call(|| call.as_mut().poll(context))))
    }
}

/// The processor time of another thread of this process.
#[derive(Clone, Copy)]
pub(crate) struct ThreadClock(libc::clockid_t);

impl ThreadClock {
    /// `None` if no thread has that name, or if this is not Linux.
    pub(crate) fn named(name: &str) -> Option<Self> {
        let has_name = |task: &fs::DirEntry| {
            fs::read_to_string(task.path().join("comm")).is_ok_and(|comm| comm.trim_end() == name)
        };
        let task = fs::read_dir("/proc/self/task").ok()?.flatten().find(has_name)?;
        let thread: libc::clockid_t = task.file_name().to_str()?.parse().ok()?;
        // Linux's number for a thread's clock. `pthread_getcpuclockid` computes the same, but from a
        // handle that only the thread's owner has.
        Some(Self((!thread << 3) | 6))
    }

    /// `None` once the thread has ended.
    #[expect(unsafe_code, reason = "rustix reads only the clocks that have names")]
    pub(crate) fn read(self) -> Option<Duration> {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `time` is valid for the one write that the call makes.
        let is_read = unsafe { libc::clock_gettime(self.0, &raw mut time) } == 0;
        is_read.then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
    }
}

fn read(clock: ClockId) -> Duration {
    let time = clock_gettime(clock);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

#[cfg(test)]
mod tests {
    use futures_lite::future::yield_now;

    use super::*;

    const SLICE: Duration = Duration::from_millis(1);

    fn burn(time: Duration) {
        let end = read(ClockId::ThreadCPUTime) + time;
        while read(ClockId::ThreadCPUTime) < end {}
    }

    #[test]
    fn a_hold_is_the_longest_poll_and_not_their_sum() {
        let (mut whole, mut hold) = (LongestHold::default(), LongestHold::default());
        whole.call(|| {
            hold.polls(async {
                for slices in [1, 3, 1] {
                    burn(SLICE * slices);
                    yield_now().await;
                }
            });
        });
        assert!(SLICE * 3 <= hold.0 && hold.0 + SLICE * 2 <= whole.0);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_named_clock_is_that_threads_own() {
        let check = || {
            burn(SLICE);
            let clock = ThreadClock::named("clock-test").unwrap();
            let before = read(ClockId::ThreadCPUTime);
            let seen = clock.read().unwrap();
            assert!(before <= seen && seen <= read(ClockId::ThreadCPUTime));
        };
        let thread = std::thread::Builder::new().name("clock-test".into()).spawn(check);
        thread.unwrap().join().unwrap();
        assert!(ThreadClock::named("no-such-thread").is_none());
    }
}
