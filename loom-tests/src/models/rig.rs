//! One queue on a log in memory, with doors like the engine's.

use std::sync::Arc;
use std::time::Duration;

use loom::thread::JoinHandle;

use crate::api::Durability;
use crate::api::{Lease, Message, QueueSpec, QueueStats, Receipt, Receive};
use crate::call::driver::{self, Host, WaitLimit};
use crate::call::{Done, FirstNow, Step};
use crate::clock::ManualClock;
use crate::error::Result;
use crate::log::{Demand, Log};
use crate::memory::Memory;
use crate::queue::{Alarms, QueueState, calls};

pub(super) const VISIBILITY: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(super) struct Rig {
    pub(super) log: Arc<Log>,
    pub(super) queue: Arc<QueueState>,
    pub(super) alarms: Arc<Alarms>,
    pub(super) clock: ManualClock,
    pub(super) disk: Memory,
}

impl Host for Rig {
    fn log(&self) -> &Log {
        &self.log
    }

    fn make_room(&self, demand: Demand) -> Result<()> {
        self.log.allocator().grow(demand)
    }

    async fn make_room_async(&self, demand: Demand) -> Result<()> {
        self.make_room(demand)
    }
}

impl Rig {
    pub(super) fn new() -> Self {
        Self::with(QueueSpec::new("q"), Durability::Process, 1024)
    }

    pub(super) fn with(spec: QueueSpec, durability: Durability, segment_bytes: u32) -> Self {
        let disk = Memory::default();
        let ((log, clock), alarms) =
            (disk.open(durability, segment_bytes), Arc::new(Alarms::new()));
        let queue = QueueState::new(1, spec, log.clone(), alarms.clone());
        Self { log, queue, alarms, clock, disk }
    }

    pub(super) fn spawn<T: Send + 'static>(
        &self,
        run: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> JoinHandle<T> {
        let this = self.clone();
        super::spawn(move || run(&this))
    }

    pub(super) fn run<T>(&self, step: impl FnMut() -> Step<Done<T>>) -> T {
        driver::run(self, WaitLimit::none(), step).unwrap().unwrap()
    }

    pub(super) fn put(&self, payload: &'static str) {
        self.put_within(Message::new(payload), Duration::ZERO).unwrap();
    }

    pub(super) fn put_within(&self, message: Message<'_>, wait: Duration) -> Result<()> {
        if calls::single::enqueue(&self.queue, &message).is_some() {
            return Ok(());
        }
        let (messages, first_now) = ([message], FirstNow::default());
        let step = || calls::enqueue(&self.queue, &messages, &first_now, drop).map(Done::from);
        driver::run(self, WaitLimit::on(&*self.queue, wait), step).map(drop)
    }

    pub(super) fn get(&self) -> Option<Lease> {
        self.get_within(Duration::ZERO).unwrap()
    }

    /// No real time passes in a model, so a lost wake-up is a deadlock, which loom reports.
    pub(super) fn await_one(&self) -> Result<Lease> {
        self.get_within(Duration::MAX).map(Option::unwrap)
    }

    /// The payloads of all that is deliverable, in order.
    pub(super) fn get_all(&self) -> Vec<String> {
        std::iter::from_fn(|| self.get()).map(|lease| text(&lease)).collect()
    }

    pub(super) fn ack(&self, receipt: Receipt) -> bool {
        if let Some(has_held) = calls::single::ack(&self.queue, receipt) {
            return has_held;
        }
        let (receipts, mut held) = ([receipt], 0);
        let mut rest = &receipts[..];
        self.run(|| calls::ack(&self.queue, &mut rest, &mut held, |_, _| {}).map(Done::from));
        held == 1
    }

    pub(super) fn extend(&self, receipt: Receipt, visibility: Duration) -> bool {
        self.run(|| {
            calls::extend(&self.queue, receipt, visibility.as_millis() as u64).map(Done::now)
        })
    }

    pub(super) fn stats(&self) -> QueueStats {
        let first_now = FirstNow::default();
        self.run(|| calls::stats(&self.queue, &first_now).map(Done::now))
    }

    pub(super) fn redeclare(&self, spec: QueueSpec) {
        let mut redeclaring = calls::Redeclaring::default();
        self.run(|| {
            calls::redeclare(&self.queue, |_| Ok(spec.clone()), &mut redeclaring).map(Done::from)
        });
    }

    /// Makes the caller the alarm thread, until `stop_alarms`.
    pub(super) fn serve_alarms(&self) {
        while self.log.check().is_ok() {
            crate::queue::serve_alarms(&self.alarms, self.log.time.now().millis());
            self.alarms.changed.wait(None);
        }
    }

    pub(super) fn stop_alarms(&self) {
        self.log.refuse_calls();
        self.alarms.changed.notify();
    }

    pub(super) fn purge(&self) -> u64 {
        let first_now = FirstNow::default();
        self.run(|| calls::purge(&self.queue, &first_now))
    }

    fn get_within(&self, wait: Duration) -> Result<Option<Lease>> {
        calls::single::receive(&self.queue, Some, |is_empty| {
            if is_empty && wait.is_zero() { Ok(None) } else { self.get_in_steps(wait) }
        })
    }

    fn get_in_steps(&self, wait: Duration) -> Result<Option<Lease>> {
        let (request, first_now, mut lease) = (Receive::up_to(1), FirstNow::default(), None);
        let step = || {
            calls::receive(&self.queue, request.parts(), &first_now, |one| lease = Some(one))
                .map(Done::now)
        };
        driver::run(self, WaitLimit::on(&*self.queue, wait), step)?;
        Ok(lease)
    }
}

pub(super) fn text(lease: &Lease) -> String {
    String::from_utf8(lease.payload().to_vec()).unwrap()
}
