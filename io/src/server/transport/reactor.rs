//! The event loop. Each task owns one socket and one timer, and is polled when either is ready, when
//! its waker is called, and when the server starts to stop.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::{BTreeSet, VecDeque};
use std::io::{self, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::time::{Duration, Instant};

use leaseq::internal::Mutex;
use mio::event::{Event, Source};
use mio::{Events, Interest, Token};
use slab::Slab;

const WAKER: Token = Token(usize::MAX);
/// How long a busy loop polls for more work before it sleeps. Being woken from sleep can take longer
/// than serving a whole pipeline.
const SPIN: Duration = Duration::from_micros(300);
/// After a round has taken this long, its other tasks wait for fresh events. Their clients may have given up and hung up
/// meanwhile.
const STALE: Duration = Duration::from_millis(50);
const EVENTS: usize = 1024;
/// The most that a connection reads before the others get their turn.
pub(super) const READ_BYTES: usize = 64 << 10;

pub(crate) struct Reactor {
    poll: RefCell<mio::Poll>,
    waker: Arc<LoopWaker>,
    tasks: RefCell<Slab<Rc<Task>>>,
    timers: RefCell<BTreeSet<(Instant, usize)>>,
    is_stopping: Cell<bool>,
    /// Every read goes through here, so that an idle connection needs no buffer.
    read_buffer: RefCell<Box<[u8]>>,
}

struct Task {
    future: RefCell<Option<Pin<Box<dyn Future<Output = ()>>>>>,
    waker: Waker,
    is_due: Cell<bool>,
    timer: Cell<Option<Instant>>,
    ready: Readiness,
}

/// mio reports only that a socket has become ready, and does not repeat it. So each event is kept
/// here until a read or a write finds that the socket would block.
#[derive(Default)]
pub(super) struct Readiness {
    pub(super) can_read: Cell<bool>,
    pub(super) is_write_blocked: Cell<bool>,
    /// The peer will send no more, though what it has sent may be unread.
    pub(super) has_hung_up: Rc<Cell<bool>>,
}

/// A task's view of the loop.
pub(super) struct TaskHandle {
    reactor: Rc<Reactor>,
    task: Rc<Task>,
    key: usize,
}

/// How other threads reach the loop.
pub(crate) struct LoopWaker {
    wakeups: Mutex<Wakeups>,
    waker: mio::Waker,
}

#[derive(Default)]
struct Wakeups {
    woken: Vec<usize>,
    must_stop: bool,
    must_poll_all: bool,
    /// Set before the loop may sleep. While it is awake it finds `woken` by itself, so other threads
    /// skip the system call that would wake it.
    is_asleep: bool,
}

struct TaskWaker(Arc<LoopWaker>, usize);

impl Reactor {
    pub(crate) fn new(poll: mio::Poll, waker: Arc<LoopWaker>) -> Rc<Self> {
        Rc::new(Self {
            poll: RefCell::new(poll),
            waker,
            tasks: RefCell::default(),
            timers: RefCell::default(),
            is_stopping: Cell::new(false),
            read_buffer: RefCell::new(vec![0; READ_BYTES].into()),
        })
    }

    /// Adds a task for `source`. The task must be [started](TaskHandle::start) at once, or the loop
    /// never ends, and must [deregister](TaskHandle::deregister) the source before it closes it.
    pub(super) fn register(self: &Rc<Self>, source: &mut dyn Source) -> io::Result<TaskHandle> {
        let key = self.tasks.borrow().vacant_key();
        let interest = Interest::READABLE | Interest::WRITABLE;
        self.poll.borrow().registry().register(source, Token(key), interest)?;
        Ok(self.add_task())
    }

    /// The same for a task that has no socket.
    pub(super) fn add_task(self: &Rc<Self>) -> TaskHandle {
        let key = self.tasks.borrow().vacant_key();
        let task = Rc::new(Task {
            future: RefCell::new(None),
            waker: Arc::new(TaskWaker(self.waker.clone(), key)).into(),
            is_due: Cell::new(false),
            timer: Cell::new(None),
            ready: Readiness::default(),
        });
        self.tasks.borrow_mut().insert(task.clone());
        TaskHandle { reactor: self.clone(), task, key }
    }

    /// Runs until every task has ended. While work keeps coming within [`SPIN`] of the last, it
    /// stays awake for more.
    pub(crate) fn run(&self) -> io::Result<()> {
        let (mut events, mut due) = (Events::with_capacity(EVENTS), Vec::new());
        let mut round = VecDeque::new();
        let has_cores = std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1);
        let spin = if has_cores { SPIN } else { Duration::ZERO };
        let (mut idle_since, mut is_busy) = (Instant::now(), false);
        while !self.tasks.borrow().is_empty() {
            let is_spinning = is_busy && idle_since.elapsed() < spin;
            let timeout = if is_spinning || !round.is_empty() {
                Some(Duration::ZERO)
            } else {
                self.time_to_sleep()
            };
            let polled = self.poll.borrow_mut().poll(&mut events, timeout);
            match polled {
                Err(error) if error.kind() != io::ErrorKind::Interrupted => {
                    self.tasks.take().into_iter().for_each(|(_, task)| drop(task.future.take()));
                    return Err(error);
                }
                // As after SIGCONT. The events that came meanwhile must be known before a task runs.
                Err(_) => continue,
                Ok(()) => self.collect(&events, &mut due),
            }
            round.extend(due.drain(..));
            if round.is_empty() {
                std::thread::yield_now();
                continue;
            }
            let began = Instant::now();
            is_busy = began - idle_since < spin;
            while let Some(key) = round.pop_front() {
                self.poll_task(key);
                idle_since = Instant::now();
                if idle_since - began > STALE {
                    break;
                }
            }
        }
        Ok(())
    }

    fn time_to_sleep(&self) -> Option<Duration> {
        let mut wakeups = self.waker.wakeups.lock();
        if !wakeups.woken.is_empty()
            || wakeups.must_poll_all
            || wakeups.must_stop != self.is_stopping.get()
        {
            return Some(Duration::ZERO);
        }
        wakeups.is_asleep = true;
        self.timers.borrow().first().map(|timer| timer.0.saturating_duration_since(Instant::now()))
    }

    /// Lists each task that is due, once. All events are noted before any task runs: a blocked receiver
    /// may be woken for a message in the round in which its client hangs up, and it must see
    /// `has_hung_up` first, or it would lease a message that nobody reads.
    fn collect(&self, events: &Events, due: &mut Vec<usize>) {
        let (tasks, mut timers) = (self.tasks.borrow(), self.timers.borrow_mut());
        let (must_stop, must_poll_all) = {
            let mut wakeups = self.waker.wakeups.lock();
            wakeups.is_asleep = false;
            due.append(&mut wakeups.woken);
            (wakeups.must_stop, std::mem::take(&mut wakeups.must_poll_all))
        };
        if (must_stop && !self.is_stopping.replace(true)) || must_poll_all {
            due.extend(tasks.iter().map(|(key, _)| key));
        }
        for event in events {
            tasks.get(event.token().0).inspect(|task| task.ready.note(event));
            due.push(event.token().0);
        }
        while let Some(&(_, key)) = timers.first().filter(|timer| timer.0 <= Instant::now()) {
            timers.pop_first();
            tasks.get(key).inspect(|task| task.timer.set(None));
            due.push(key);
        }
        due.retain(|&key| tasks.get(key).is_some_and(|task| !task.is_due.replace(true)));
    }

    fn poll_task(&self, key: usize) {
        let task = self.tasks.borrow()[key].clone();
        task.is_due.set(false);
        let Some(mut future) = task.future.take() else { return };
        // A task that panics is dropped, so that the others go on. The panic hook has reported it.
        let poll = || future.as_mut().poll(&mut Context::from_waker(&task.waker));
        match catch_unwind(AssertUnwindSafe(poll)) {
            Ok(poll) if poll.is_pending() => drop(task.future.replace(Some(future))),
            _ => drop(self.tasks.borrow_mut().remove(key)),
        }
    }
}

impl Readiness {
    /// Reads once, and takes note of whether that has emptied the socket.
    pub(super) fn read(&self, mut socket: impl Read, buffer: &mut [u8]) -> io::Result<usize> {
        let read = socket.read(buffer);
        // A read that does not fill the buffer has emptied the socket, so no further call is spent on a
        // `WouldBlock`. But after a hang-up no event follows, and only another read finds the end.
        self.can_read.set(match &read {
            Ok(count) => *count == buffer.len() || self.has_hung_up.get(),
            Err(error) => error.kind() != io::ErrorKind::WouldBlock,
        });
        read
    }

    fn note(&self, event: &Event) {
        let has_ended = event.is_read_closed() || event.is_error();
        self.has_hung_up.set(self.has_hung_up.get() || has_ended);
        self.can_read.set(self.can_read.get() || has_ended || event.is_readable());
        if event.is_writable() || event.is_write_closed() || event.is_error() {
            self.is_write_blocked.set(false);
        }
    }
}

impl TaskHandle {
    /// Runs the future that `make` builds around this handle.
    pub(super) fn start<F: Future<Output = ()> + 'static>(self, make: impl FnOnce(Self) -> F) {
        let task = self.task.clone();
        task.future.replace(Some(Box::pin(make(self))));
        task.waker.wake_by_ref();
    }

    /// Closing `source` is not enough. A forked child keeps the socket open and so registered, and its
    /// events would reach whichever task has this one's key by then.
    pub(super) fn deregister(&self, source: &mut dyn Source) {
        if let Err(error) = self.reactor.poll.borrow().registry().deregister(source) {
            tracing::debug!(%error, "cannot deregister a socket");
        }
    }

    pub(super) fn read_buffer(&self) -> RefMut<'_, Box<[u8]>> {
        self.reactor.read_buffer.borrow_mut()
    }

    pub(super) fn ready(&self) -> &Readiness {
        &self.task.ready
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.reactor.is_stopping.get()
    }

    /// Whether `deadline` has passed. If not, the task is polled when it does, in place of any
    /// deadline that it asked about before.
    pub(super) fn has_passed(&self, deadline: Option<Instant>) -> bool {
        let ahead = deadline.filter(|&deadline| Instant::now() < deadline);
        let old = self.task.timer.replace(ahead);
        if old != ahead {
            let mut timers = self.reactor.timers.borrow_mut();
            old.map(|old| timers.remove(&(old, self.key)));
            timers.extend(ahead.map(|new| (new, self.key)));
        }
        ahead != deadline
    }
}

impl Drop for TaskHandle {
    /// Cancels the timer.
    fn drop(&mut self) {
        self.has_passed(None);
    }
}

impl LoopWaker {
    /// Creates the poller for a [`Reactor`], which itself cannot leave the thread that makes it.
    pub(crate) fn with_poll() -> io::Result<(Arc<Self>, mio::Poll)> {
        let poll = mio::Poll::new()?;
        let waker = mio::Waker::new(poll.registry(), WAKER)?;
        Ok((Arc::new(Self { wakeups: Mutex::default(), waker }), poll))
    }

    pub(crate) fn stop(&self) {
        self.notify(|wakeups| wakeups.must_stop = true);
    }

    pub(crate) fn poll_all(&self) {
        self.notify(|wakeups| wakeups.must_poll_all = true);
    }

    fn notify(&self, write: impl FnOnce(&mut Wakeups)) {
        let mut wakeups = self.wakeups.lock();
        write(&mut wakeups);
        let was_asleep = std::mem::take(&mut wakeups.is_asleep);
        drop(wakeups);
        if was_asleep && let Err(error) = self.waker.wake() {
            tracing::error!(%error, "cannot wake the server's loop");
        }
    }
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.0.notify(|wakeups| wakeups.woken.push(self.1));
    }
}
