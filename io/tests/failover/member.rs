//! One of the processes: a producer and two consumers, which take orders on standard input.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;
use std::{env, io, panic, process, thread};

use leaseq::{Message, QueueSpec, QueueStore, Receive, Result};

use super::journal::{Event, Journal, Subject, now_us};
use super::{MEMBERS, PATIENCE, QUEUE, VISIBILITY, open};

pub(super) const ORDERS: &str = "LEASEQ_FAILOVER_MEMBER";
pub(super) const OPEN: &str = "open";
pub(super) const KEEP_A_LEASE: &str = "keep";
pub(super) const STOP_SENDING: &str = "stop";

const GROUPS: u64 = 7;
/// A producer that runs far ahead of the consumers would only make the test long.
const MAX_BACKLOG: u64 = 100;
const WORK: Duration = Duration::from_millis(5);
const PAUSE: Duration = Duration::from_millis(25);

pub(super) fn group_of(number: u64) -> u64 {
    number % GROUPS
}

pub(super) fn has_dedupe_key(number: u64) -> bool {
    number.is_multiple_of(3)
}

/// In a process that [`run`](super::run) started, does a member's work and never returns.
pub(crate) fn serve_if_member() {
    let Ok(orders) = env::var(ORDERS) else { return };
    panic::set_hook(Box::new(|panic| {
        eprintln!("a member {panic}");
        process::exit(1);
    }));
    let [index, journal, url, ack_url] = orders.lines().collect::<Vec<_>>().try_into().unwrap();
    let index = index.parse().unwrap();
    let journal = Journal::open(journal.as_ref(), index);
    journal.note(Event::Started, Subject::default());
    assert_eq!(io::stdin().lines().next().unwrap().unwrap(), OPEN);
    let store = open(url);
    let acks = if ack_url == url { store.clone() } else { open(ack_url) };
    let spec = QueueSpec::new(QUEUE).unlimited_attempts().visibility(VISIBILITY);
    store.declare(spec.dedupe_window(10 * PATIENCE)).unwrap();
    let member = Member {
        store: &*store,
        acks: &*acks,
        journal,
        is_sending: true.into(),
        keeps_a_lease: false.into(),
    };
    thread::scope(|scope| {
        scope.spawn(|| member.produce(index));
        scope.spawn(|| member.consume());
        scope.spawn(|| member.consume());
        for order in io::stdin().lines() {
            match &*order.unwrap() {
                KEEP_A_LEASE => member.keeps_a_lease.store(true, SeqCst),
                STOP_SENDING => member.is_sending.store(false, SeqCst),
                other => panic!("got the order {other:?}"),
            }
        }
        process::exit(0)
    })
}

struct Member<'a> {
    store: &'a dyn QueueStore,
    acks: &'a dyn QueueStore,
    journal: Journal,
    is_sending: AtomicBool,
    keeps_a_lease: AtomicBool,
}

impl Member<'_> {
    fn produce(&self, index: usize) {
        let mut number = index as u64;
        while self.is_sending.load(SeqCst) {
            thread::sleep(PAUSE);
            if self.persist(|| self.store.stats(QUEUE)).ready > MAX_BACKLOG {
                continue;
            }
            for _ in 0..4 {
                let text = number.to_string();
                let mut message = Message::new(&text).group(group_of(number).to_string());
                if has_dedupe_key(number) {
                    message = message.dedupe_key(&text);
                }
                self.persist(|| self.store.enqueue(QUEUE, message.clone()));
                self.journal.note(Event::Sent, Subject { number, ..Subject::default() });
                number += MEMBERS as u64;
            }
        }
        self.journal.note(Event::Quiet, Subject::default());
    }

    fn consume(&self) {
        loop {
            let receive = || Ok((now_us(), self.store.receive(QUEUE, Receive::up_to(1))?));
            let (asked_us, leases) = self.persist(receive);
            let Some(lease) = leases.first() else {
                thread::sleep(PAUSE);
                continue;
            };
            let number = str::from_utf8(lease.payload()).unwrap().parse().unwrap();
            assert_eq!(lease.group(), Some(&*group_of(number).to_string()));
            let id = BuildHasherDefault::<DefaultHasher>::new().hash_one(lease.id());
            let subject = Subject { number, id, asked_us };
            self.journal.note(Event::Took, subject);
            if self.keeps_a_lease.swap(false, SeqCst) {
                return self.journal.note(Event::Kept, subject);
            }
            thread::sleep(WORK);
            self.journal.note(Event::Handled, subject);
            if self.persist(|| self.acks.ack(QUEUE, lease.receipt())) {
                self.journal.note(Event::Acked, subject);
            }
        }
    }

    fn persist<T>(&self, call: impl Fn() -> Result<T>) -> T {
        loop {
            match call() {
                Ok(answer) => return answer,
                Err(error) => assert!(error.is_retryable(), "{error:?}"),
            }
            self.journal.note(Event::Failed, Subject::default());
            thread::sleep(PAUSE);
        }
    }
}
