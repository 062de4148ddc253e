//! A pause for a future, on any runtime. Each process has its own thread for it, so it ends in a forked child too.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::contain::contain;
use super::locks::Mutex;
use crate::storage::PerProcess;

static TIMER: PerProcess<Mutex<Timer>> = PerProcess::new();

#[derive(Default)]
struct Timer {
    /// By deadline, and then by a serial number.
    sleepers: BTreeMap<(Instant, u64), Waker>,
    serials: u64,
    thread: Option<Thread>,
    /// When the thread will look next, unless it is unparked.
    looks_at: Option<Instant>,
}

/// Ends once its time has passed.
#[derive(Debug)]
pub struct Delay {
    /// `None` if it never ends.
    deadline: Option<Instant>,
    serial: Option<u64>,
}

impl Delay {
    /// The time runs from now.
    pub fn new(span: Duration) -> Self {
        Self { deadline: Instant::now().checked_add(span), serial: None }
    }
}

impl Future for Delay {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let Some(deadline) = self.deadline else { return Poll::Pending };
        if Instant::now() >= deadline {
            return Poll::Ready(());
        }
        let (waker, mut timer) = (cx.waker().clone(), timer().lock());
        timer.serials += 1;
        let serial = *self.serial.get_or_insert(timer.serials);
        let replaced = timer.sleepers.insert((deadline, serial), waker);
        let is_heard = timer.look_by(deadline);
        // A waker's destructor may drop another delay.
        drop((timer, replaced));
        if !is_heard {
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }
}

impl Drop for Delay {
    fn drop(&mut self) {
        if let Some(key) = self.deadline.zip(self.serial) {
            let _waker = timer().lock().sleepers.remove(&key);
        }
    }
}

impl Timer {
    /// False if the system has no thread to spare.
    fn look_by(&mut self, deadline: Instant) -> bool {
        if self.thread.is_none() {
            let started = super::background::spawn("leaseq-timer", run);
            self.thread = started.ok().map(|it| it.thread().clone());
        }
        if self.looks_at.is_none_or(|at| deadline < at) {
            self.looks_at = Some(deadline);
            self.thread.iter().for_each(Thread::unpark);
        }
        self.thread.is_some()
    }
}

fn timer() -> &'static Mutex<Timer> {
    TIMER.get_or_init(Mutex::default)
}

fn run() {
    loop {
        let (mut timer, now) = (timer().lock(), Instant::now());
        let due = timer.sleepers.first_entry().filter(|it| it.key().0 <= now).map(|it| it.remove());
        let next = timer.sleepers.first_key_value().map(|(key, _)| key.0);
        timer.looks_at = next;
        drop(timer);
        match (due, next) {
            (Some(waker), _) => _ = contain(|| waker.wake()),
            (None, Some(at)) => thread::park_timeout(at.saturating_duration_since(now)),
            (None, None) => thread::park(),
        }
    }
}
