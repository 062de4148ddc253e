//! A store that fails, hangs or answers late when a test says so.

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use leaseq::{
    DeadLetter, Engine, Enqueued, Error, ErrorKind, Lease, Message, MessageId, Nack, Page,
    QueueFeatures, QueueSpec, QueueStats, QueueStore, Receipt, Receive, Result,
};

use crate::rig::eventually;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fault {
    /// The call fails, and has no effect.
    Refused,
    /// The call hangs before it takes effect.
    Silent,
    /// The call takes effect, and then hangs.
    Late,
    /// The call takes effect, and fails.
    Unanswered,
}

/// An engine behind a link that the test can break.
#[derive(Clone)]
pub(crate) struct Remote {
    engine: Engine,
    link: Arc<(Mutex<Link>, Condvar)>,
}

#[derive(Default)]
struct Link {
    /// The fault, and the calls that it strikes. None named means all.
    fault: Option<(Fault, &'static [&'static str])>,
    struck: Vec<&'static str>,
}

impl Remote {
    pub(crate) fn new(engine: &Engine) -> Self {
        Self { engine: engine.clone(), link: Arc::default() }
    }

    pub(crate) fn fail(&self, fault: Fault, calls: &'static [&'static str]) {
        self.link.0.lock().unwrap().fault = Some((fault, calls));
    }

    pub(crate) fn mend(&self) {
        self.link.0.lock().unwrap().fault = None;
        self.link.1.notify_all();
    }

    /// Waits until a fault has struck `call` this often.
    pub(crate) fn await_struck(&self, call: &str, count: usize) {
        eventually(|| self.struck(call) >= count);
    }

    pub(crate) fn struck(&self, call: &str) -> usize {
        self.link.0.lock().unwrap().struck.iter().filter(|it| **it == call).count()
    }

    fn call<T>(&self, name: &'static str, call: impl Fn() -> Result<T>) -> Result<T> {
        let fault = self.link.0.lock().unwrap().fault;
        let Some((fault, _)) = fault.filter(|(_, calls)| calls.is_empty() || calls.contains(&name))
        else {
            return call();
        };
        let answer = matches!(fault, Fault::Late | Fault::Unanswered).then(&call);
        let mut link = self.link.0.lock().unwrap();
        link.struck.push(name);
        let error = Error::new(ErrorKind::Unavailable, "the link is down");
        match fault {
            Fault::Refused => Err(error),
            Fault::Unanswered => Err(error.with_unknown_outcome()),
            Fault::Silent | Fault::Late => {
                drop(self.link.1.wait_while(link, |link| link.fault.is_some()));
                answer.unwrap_or_else(call)
            }
        }
    }
}

macro_rules! over_the_link {
    ($($method:ident($($argument:ident: $kind:ty),*) -> $answer:ty;)*) => {$(
        fn $method(&self, $($argument: $kind),*) -> Result<$answer> {
            self.call(stringify!($method), || QueueStore::$method(&self.engine, $(Clone::clone(&$argument)),*))
        }
    )*};
}

impl QueueStore for Remote {
    fn features(&self) -> QueueFeatures {
        self.engine.features()
    }

    over_the_link! {
        declare(spec: QueueSpec) -> ();
        spec(queue: &str) -> Option<QueueSpec>;
        enqueue_batch(queue: &str, batch: &[Message<'_>]) -> Vec<Enqueued>;
        receive(queue: &str, request: Receive) -> Vec<Lease>;
        ack_batch(queue: &str, receipts: &[Receipt]) -> usize;
        nack(queue: &str, receipt: Receipt, nack: Nack) -> bool;
        release(queue: &str, receipt: Receipt) -> bool;
        extend(queue: &str, receipt: Receipt, visibility: Duration) -> bool;
        stats(queue: &str) -> QueueStats;
        dead_letters(queue: &str, page: Page) -> Vec<DeadLetter>;
        redrive(queue: &str, id: MessageId) -> bool;
        purge(queue: &str) -> u64;
    }
}
