//! Enqueue, receive, ack and extend, of plain messages.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use super::{Scene, freeze_everywhere};
use crate::storage::Directory;
use crate::sync::locks::Mutex;
use crate::{Durability, Engine, Lease, ManualClock, Message, Queue, QueueSpec, Receipt, Receive};

const SEGMENT_BYTES: usize = 32 << 10;
/// A segment's label and its end, and a message's header, number and time.
const OVERHEAD_BYTES: usize = 64 + 16 + 16 + 16;
/// The size of a queue's first block.
const BLOCK_SLOTS: u32 = 64;
const HOUR: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, PartialEq)]
enum Setting {
    Bare,
    /// With caps, priorities, times to live, headers and named consumers.
    Dressed,
    /// The call starts a segment. An enqueue adds a block to the ring, and an ack frees one.
    AtEdges,
    /// Up to the wait for the disk.
    OnDisk,
}

struct Jobs {
    setting: Setting,
    queue: Queue,
    next_number: AtomicU32,
    /// Leased before the frozen call began.
    held: Vec<Receipt>,
    /// The number of each message that has been leased, and the receipts that are still to be used.
    received: Mutex<(BTreeSet<u32>, Vec<Receipt>)>,
}

impl Jobs {
    /// Each scene starts a segment, with a spare ready, so that a call takes the same steps in each.
    fn stage(engine: &Engine, setting: Setting, (held, ready): (u32, u32)) -> Self {
        let filler = engine.declare(QueueSpec::new("filler")).unwrap();
        let fill_segment = || {
            engine.prepare_manually().unwrap();
            filler.enqueue(&[0; SEGMENT_BYTES - OVERHEAD_BYTES]).unwrap();
            engine.prepare_manually().unwrap();
        };
        fill_segment();
        let _ = engine.drop_queue("jobs");
        let spec = match setting {
            Setting::Dressed => QueueSpec::new("jobs").max_messages(999).max_bytes(99_999),
            _ => QueueSpec::new("jobs"),
        };
        let (queue, received) = (engine.declare(spec).unwrap(), Mutex::default());
        let mut this = Self { setting, queue, next_number: 0.into(), held: Vec::new(), received };
        if setting == Setting::AtEdges {
            this.enqueue(BLOCK_SLOTS - held - ready);
            this.drain();
        }
        this.enqueue(held + ready);
        (0..held).for_each(|_| _ = this.receive(1));
        this.held = std::mem::take(&mut this.received.get_mut().1);
        if setting == Setting::AtEdges {
            fill_segment();
        }
        this
    }

    fn message(&self) -> Message<'static> {
        let number = self.next_number.fetch_add(1, SeqCst);
        let message = Message::owned(number.to_le_bytes().to_vec());
        match self.setting {
            Setting::Dressed => message.priority(number as u8 % 2).ttl(HOUR).header("a", "b"),
            _ => message,
        }
    }

    fn enqueue(&self, count: u32) {
        self.queue.enqueue_batch((0..count).map(|_| self.message())).unwrap();
    }

    fn receive(&self, count: usize) -> usize {
        let request = match self.setting {
            Setting::Dressed => Receive::up_to(count).consumer(format!("takes-{count}")),
            _ => Receive::up_to(count),
        };
        self.queue.receive_batch(request).unwrap().iter().map(|lease| self.note(lease)).count()
    }

    fn note(&self, lease: &Lease) {
        let number = u32::from_le_bytes(lease.payload()[..].try_into().unwrap());
        let (numbers, receipts) = &mut *self.received.lock();
        assert!(numbers.insert(number), "{number} was leased twice");
        receipts.push(lease.receipt());
    }

    fn drain(&self) {
        while self.receive(99) > 0 {}
        let receipts = std::mem::take(&mut self.received.lock().1);
        assert_eq!(self.queue.ack_batch(receipts.iter().copied()).unwrap(), receipts.len());
    }
}

impl Scene for Jobs {
    /// They pass the frozen call by more than a block, and get every message of their own.
    fn others(&self) {
        let first = self.next_number.load(SeqCst);
        self.queue.enqueue(self.message()).unwrap();
        let lease = self.queue.try_receive().unwrap().unwrap();
        self.note(&lease);
        assert!(self.queue.extend(lease.receipt(), HOUR).unwrap());
        assert!(self.queue.ack(self.received.lock().1.pop().unwrap()).unwrap());
        self.enqueue(BLOCK_SLOTS + 2);
        self.drain();
        let received = &self.received.lock().0;
        assert!((first..self.next_number.load(SeqCst)).all(|number| received.contains(&number)));
    }

    fn check(&self) {
        self.drain();
        self.queue.ack_batch(self.held.iter().copied()).unwrap();
        let (count, stats) =
            (u64::from(self.next_number.load(SeqCst)), self.queue.stats().unwrap());
        assert_eq!([self.received.lock().0.len() as u64, stats.acked], [count; 2]);
        assert_eq!([stats.ready, stats.leased, stats.bytes], [0; 3]);
    }

    fn ends_at_lock(&self) -> bool {
        self.setting == Setting::OnDisk
    }
}

fn open(directory: &tempfile::TempDir, setting: Setting) -> Engine {
    let mode = if setting == Setting::OnDisk { Durability::Disk } else { Durability::Process };
    let options = Engine::options().durability(mode).segment_bytes(SEGMENT_BYTES as u64);
    let storage = Box::new(Directory::lock(directory.path()).unwrap());
    options.clock(ManualClock::new()).open_manual(storage).unwrap()
}

/// `call` starts with so many messages held, and so many ready.
fn freeze_in_each_setting(counts: (u32, u32), call: fn(&Jobs)) {
    for setting in [Setting::Bare, Setting::Dressed, Setting::AtEdges, Setting::OnDisk] {
        let directory = tempfile::tempdir().unwrap();
        let engine = open(&directory, setting);
        let steps = freeze_everywhere(|| Jobs::stage(&engine, setting, counts), call);
        println!("up to {steps} steps");
    }
}

#[test]
fn a_frozen_enqueue_holds_up_nobody() {
    freeze_in_each_setting((0, 1), |jobs| _ = jobs.queue.enqueue(jobs.message()).unwrap());
}

#[test]
fn a_frozen_enqueue_of_a_batch_holds_up_nobody() {
    freeze_in_each_setting((0, 0), |jobs| jobs.enqueue(2));
}

#[test]
fn a_frozen_receive_holds_up_nobody() {
    freeze_in_each_setting((0, 1), |jobs| {
        jobs.queue.try_receive().unwrap().inspect(|lease| jobs.note(lease));
    });
}

#[test]
fn a_frozen_receive_of_a_batch_holds_up_nobody() {
    freeze_in_each_setting((0, 3), |jobs| _ = jobs.receive(2));
}

#[test]
fn a_frozen_ack_holds_up_nobody() {
    freeze_in_each_setting((1, 0), |jobs| assert!(jobs.queue.ack(jobs.held[0]).unwrap()));
}

#[test]
fn a_frozen_ack_of_a_batch_holds_up_nobody() {
    freeze_in_each_setting((2, 0), |jobs| {
        assert_eq!(jobs.queue.ack_batch(jobs.held.iter().copied()).unwrap(), 2);
    });
}

#[test]
fn a_frozen_extension_holds_up_nobody() {
    freeze_in_each_setting((1, 0), |jobs| assert!(jobs.queue.extend(jobs.held[0], HOUR).unwrap()));
}

/// Shows that the other tests can fail.
#[test]
#[should_panic = "held up by a call"]
fn a_frozen_release_holds_up_receivers() {
    let directory = tempfile::tempdir().unwrap();
    let engine = open(&directory, Setting::Bare);
    let stage = || Jobs::stage(&engine, Setting::Bare, (1, 0));
    freeze_everywhere(stage, |jobs| {
        // It will be leased again.
        jobs.received.lock().0.clear();
        assert!(jobs.queue.release(jobs.held[0]).unwrap());
    });
}
