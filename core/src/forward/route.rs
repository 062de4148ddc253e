//! A link with its processor, and the thread that runs it.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::link::Link;
use super::nesting::{Activity, Nesting};
use super::options::ForwardOptions;
use super::processor::{Next, Processor};
use super::report::SinkStats;
use super::sink::Sink;
use crate::error::{Error, ErrorKind, Result};
use crate::handles::Engine;
use crate::sync::contain::contain;
use crate::sync::locks::Mutex;

/// How long a processor rests after its engine has failed it, and a waiter between looks at the engine.
const RETRY_MS: u64 = 1000;

/// Dropping it stops the thread, once a send in flight has ended.
pub(super) struct Route {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

struct Shared {
    link: Link,
    processor: Mutex<Processor>,
    is_stopping: AtomicBool,
}

impl Route {
    pub(super) fn open(
        engine: &Engine,
        backlog: &str,
        sink: impl Sink,
        options: &ForwardOptions,
    ) -> Result<Self> {
        let link = Link::open(engine, backlog, Box::new(sink), options)?;
        let processor = Mutex::new(Processor::load(&link)?);
        let shared = Arc::new(Shared { link, processor, is_stopping: AtomicBool::new(false) });
        Ok(Self { shared, thread: None })
    }

    pub(super) fn start(&mut self) -> Result<()> {
        if !self.link().options.is_manual {
            let (shared, thread) = (self.shared.clone(), thread::Builder::new());
            let started = thread.name("leaseq-forward".into()).spawn(move || shared.run());
            self.thread = Some(started.map_err(|error| Error::io("start a processor", error))?);
        }
        Ok(())
    }

    #[inline]
    pub(super) fn link(&self) -> &Link {
        &self.shared.link
    }

    pub(super) fn process(&self) -> Result<()> {
        let next = self.shared.process();
        // This call may have changed `retry_at`, for which the thread has set its wake-up.
        self.link().wakeup.notify();
        next.map(drop)
    }

    pub(super) fn stats(&self) -> Result<SinkStats> {
        let link = self.link();
        let stats = link.backlog.entries.stats()?;
        let waiting = stats.pending();
        let waiting = waiting + u64::from(link.is_owed.load(SeqCst));
        Ok(link.counters.read(waiting, link.status.lock().outage().cloned()))
    }

    pub(super) fn wait_until_empty(&self, deadline: Option<Instant>) -> Result<bool> {
        loop {
            let sleeper = self.link().emptied.listen();
            match self.check_empty(deadline)? {
                Break(is_empty) => return Ok(is_empty),
                Continue(next_check) => sleeper.wait(Some(next_check)),
            }
        }
    }

    pub(super) async fn wait_until_empty_async(&self, deadline: Option<Instant>) -> Result<bool> {
        loop {
            let sleeper = self.link().emptied.listen();
            match self.check_empty(deadline)? {
                Break(is_empty) => return Ok(is_empty),
                Continue(next_check) => sleeper.wait_async(Some(next_check)).await,
            }
        }
    }

    /// A waiter's answer, or when to check again, since nothing announces that the engine has closed.
    fn check_empty(&self, deadline: Option<Instant>) -> Result<ControlFlow<bool, Instant>> {
        let (link, now) = (self.link(), Instant::now());
        link.engine.queue(link.name())?;
        let is_empty = !link.has_backlog();
        if is_empty || deadline.is_some_and(|deadline| deadline <= now) {
            return Ok(Break(is_empty));
        }
        let next_check = now + Duration::from_millis(RETRY_MS);
        Ok(Continue(deadline.map_or(next_check, |deadline| deadline.min(next_check))))
    }

    /// Tells the thread to stop, and does not wait for it.
    pub(super) fn stop(&self) {
        self.shared.is_stopping.store(true, SeqCst);
        self.link().wakeup.notify();
    }
}

impl Drop for Route {
    fn drop(&mut self) {
        self.stop();
        // A sink or a listener may drop the last handle on the thread itself, which cannot join itself.
        let other = self.thread.take().filter(|it| it.thread().id() != thread::current().id());
        // The panic hook has already reported a panic of the thread.
        drop(other.map(JoinHandle::join));
    }
}

impl Shared {
    fn process(&self) -> Result<Next> {
        // A sink or a listener runs under a processor's lock, and may call `process`. Waiting for this
        // lock then could deadlock, on itself or with another processor, so a nested call only tries it.
        let nesting = Nesting::enter(Activity::Processing);
        let processor = if nesting.depth == 0 {
            Some(self.processor.lock())
        } else {
            self.processor.try_lock()
        };
        let Some(mut processor) = processor else { return Ok(Next::Now) };
        let is_stopping = || self.is_stopping.load(SeqCst);
        loop {
            let next = processor.step(&self.link, is_stopping)?;
            if next != Next::Now || is_stopping() {
                return Ok(next);
            }
        }
    }

    fn run(&self) {
        let (time, mut last_error) = (self.link.engine.time(), None);
        while !self.is_stopping.load(SeqCst) {
            let alarm = match self.process() {
                Ok(next) => {
                    last_error = None;
                    if let Next::At(alarm) = next { Some(alarm) } else { None }
                }
                Err(error) if error.kind() == ErrorKind::Closed => return,
                Err(error) => {
                    if last_error.replace(error.to_string()) != last_error {
                        contain(|| {
                            tracing::error!(sink = self.link.name(), %error, "cannot resend the backlog");
                        });
                    }
                    Some(time.now().after(RETRY_MS))
                }
            };
            self.link.wakeup.wait(alarm.and_then(|alarm| time.instant_of(alarm)));
        }
    }
}
