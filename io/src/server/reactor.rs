//! The event loop. Each task owns one socket and one alarm, and is polled when either is ready, when
//! its waker is called, and when the server starts to stop.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::time::{Duration, Instant};

use mio::event::{Event, Source};
use mio::{Events, Interest, Token};
use parking_lot::Mutex;
use slab::Slab;

const INBOX: Token = Token(usize::MAX);
/// Waking a sleeping thread can cost more than serving a whole pipeline.
const LINGER: Duration = Duration::from_micros(300);
const EVENTS: usize = 1024;
/// The most that a connection reads before the others get their turn.
const READ_BYTES: usize = 64 << 10;

pub(super) struct Reactor {
    poll: RefCell<mio::Poll>,
    inbox: Arc<Inbox>,
    tasks: RefCell<Slab<Rc<Task>>>,
    alarms: RefCell<BTreeSet<(Instant, usize)>>,
    is_stopping: Cell<bool>,
    /// Every read goes through here, so that an idle connection needs no buffer.
    pub(super) scratch: RefCell<Box<[u8]>>,
}

struct Task {
    future: RefCell<Option<Pin<Box<dyn Future<Output = ()>>>>>,
    waker: Waker,
    is_due: Cell<bool>,
    alarm: Cell<Option<Instant>>,
    ready: Readiness,
}

/// Events are edges, so they are remembered until the socket would block.
#[derive(Default)]
pub(super) struct Readiness {
    pub(super) can_read: Cell<bool>,
    pub(super) is_write_blocked: Cell<bool>,
    /// The peer will send no more, though what it has sent may be unread.
    pub(super) has_hung_up: Cell<bool>,
}

/// A task's view of the loop.
pub(super) struct Watch {
    pub(super) reactor: Rc<Reactor>,
    task: Rc<Task>,
    key: usize,
}

/// How other threads reach the loop.
pub(super) struct Inbox {
    mail: Mutex<Mail>,
    waker: mio::Waker,
}

#[derive(Default)]
struct Mail {
    woken: Vec<usize>,
    must_stop: bool,
    /// Only a loop that may be asleep is worth a system call.
    is_asleep: bool,
}

struct TaskWaker(Arc<Inbox>, usize);

impl Reactor {
    pub(super) fn new(poll: mio::Poll, inbox: Arc<Inbox>) -> Rc<Self> {
        Rc::new(Self {
            poll: RefCell::new(poll),
            inbox,
            tasks: RefCell::default(),
            alarms: RefCell::default(),
            is_stopping: Cell::new(false),
            scratch: RefCell::new(vec![0; READ_BYTES].into()),
        })
    }

    /// Starts a task for `source`, which leaves the loop when it is closed.
    pub(super) fn spawn<S: Source, F: Future<Output = ()> + 'static>(
        self: &Rc<Self>,
        mut source: S,
        start: impl FnOnce(S, Watch) -> F,
    ) -> io::Result<()> {
        let key = self.tasks.borrow().vacant_key();
        let interest = Interest::READABLE | Interest::WRITABLE;
        self.poll.borrow().registry().register(&mut source, Token(key), interest)?;
        let task = Rc::new(Task {
            future: RefCell::new(None),
            waker: Arc::new(TaskWaker(self.inbox.clone(), key)).into(),
            is_due: Cell::new(false),
            alarm: Cell::new(None),
            ready: Readiness::default(),
        });
        self.tasks.borrow_mut().insert(task.clone());
        let watch = Watch { reactor: self.clone(), task: task.clone(), key };
        task.future.replace(Some(Box::pin(start(source, watch))));
        task.waker.wake_by_ref();
        Ok(())
    }

    /// Runs until every task has ended. While work keeps coming within [`LINGER`] of the last, it
    /// stays awake for more.
    pub(super) fn run(&self) -> io::Result<()> {
        let (mut events, mut due) = (Events::with_capacity(EVENTS), Vec::new());
        let has_cores = std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1);
        let linger = if has_cores { LINGER } else { Duration::ZERO };
        let (mut idle_since, mut is_busy) = (Instant::now(), false);
        while !self.tasks.borrow().is_empty() {
            let is_lingering = is_busy && idle_since.elapsed() < linger;
            let timeout = if is_lingering { Some(Duration::ZERO) } else { self.time_to_sleep() };
            match self.poll.borrow_mut().poll(&mut events, timeout) {
                Err(error) if error.kind() != io::ErrorKind::Interrupted => {
                    self.tasks.take().into_iter().for_each(|(_, task)| drop(task.future.take()));
                    return Err(error);
                }
                _ => self.collect(&events, &mut due),
            }
            if due.is_empty() {
                std::thread::yield_now();
                continue;
            }
            is_busy = idle_since.elapsed() < linger;
            due.drain(..).for_each(|key| self.poll_task(key));
            idle_since = Instant::now();
        }
        Ok(())
    }

    fn time_to_sleep(&self) -> Option<Duration> {
        let mut mail = self.inbox.mail.lock();
        if !mail.woken.is_empty() || mail.must_stop != self.is_stopping.get() {
            return Some(Duration::ZERO);
        }
        mail.is_asleep = true;
        self.alarms.borrow().first().map(|alarm| alarm.0.saturating_duration_since(Instant::now()))
    }

    /// Lists each task that is due, once. All events are noted before any task runs, so a blocked
    /// receiver that has hung up takes no message that came in the same round.
    fn collect(&self, events: &Events, due: &mut Vec<usize>) {
        let (tasks, mut alarms) = (self.tasks.borrow(), self.alarms.borrow_mut());
        let must_stop = {
            let mut mail = self.inbox.mail.lock();
            mail.is_asleep = false;
            due.append(&mut mail.woken);
            mail.must_stop
        };
        if must_stop && !self.is_stopping.replace(true) {
            due.extend(tasks.iter().map(|(key, _)| key));
        }
        for event in events {
            tasks.get(event.token().0).inspect(|task| task.ready.note(event));
            due.push(event.token().0);
        }
        while let Some(&(_, key)) = alarms.first().filter(|alarm| alarm.0 <= Instant::now()) {
            alarms.pop_first();
            tasks.get(key).inspect(|task| task.alarm.set(None));
            due.push(key);
        }
        due.retain(|&key| tasks.get(key).is_some_and(|task| !task.is_due.replace(true)));
    }

    fn poll_task(&self, key: usize) {
        let task = self.tasks.borrow()[key].clone();
        task.is_due.set(false);
        let Some(mut future) = task.future.take() else { return };
        // A panic has been reported by its hook, and costs only its own connection.
        let poll = || future.as_mut().poll(&mut Context::from_waker(&task.waker));
        match catch_unwind(AssertUnwindSafe(poll)) {
            Ok(poll) if poll.is_pending() => drop(task.future.replace(Some(future))),
            _ => drop(self.tasks.borrow_mut().remove(key)),
        }
    }
}

impl Readiness {
    fn note(&self, event: &Event) {
        let has_ended = event.is_read_closed() || event.is_error();
        self.has_hung_up.set(self.has_hung_up.get() || has_ended);
        self.can_read.set(self.can_read.get() || has_ended || event.is_readable());
        if event.is_writable() || event.is_write_closed() || event.is_error() {
            self.is_write_blocked.set(false);
        }
    }
}

impl Watch {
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
        let old = self.task.alarm.replace(ahead);
        if old != ahead {
            let mut alarms = self.reactor.alarms.borrow_mut();
            old.map(|old| alarms.remove(&(old, self.key)));
            alarms.extend(ahead.map(|new| (new, self.key)));
        }
        ahead != deadline
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.has_passed(None);
    }
}

impl Inbox {
    pub(super) fn new(poll: &mio::Poll) -> io::Result<Arc<Self>> {
        let waker = mio::Waker::new(poll.registry(), INBOX)?;
        Ok(Arc::new(Self { mail: Mutex::default(), waker }))
    }

    pub(super) fn stop(&self) {
        self.post(|mail| mail.must_stop = true);
    }

    fn post(&self, write: impl FnOnce(&mut Mail)) {
        let mut mail = self.mail.lock();
        write(&mut mail);
        let was_asleep = std::mem::take(&mut mail.is_asleep);
        drop(mail);
        if was_asleep && let Err(error) = self.waker.wake() {
            tracing::error!(%error, "cannot wake the server's loop");
        }
    }
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.0.post(|mail| mail.woken.push(self.1));
    }
}
