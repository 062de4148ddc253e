//! What a delivery queue costs behind a stalled consumer, as the allocator sees it.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use leaseq::delivery::{self, Record, Sender};

const CAPACITY: usize = 256;
const PAYLOAD: usize = 16 << 10;
/// For a ring with all its hints and their buffer, and the one that the consumer last read.
const OVERHEAD: isize = 448 * CAPACITY as isize;

thread_local! {
    // For each thread, since tests run side by side.
    static LIVE: Cell<isize> = const { Cell::new(0) };
    static CALLS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE.set(LIVE.get() + layout.size() as isize);
        CALLS.set(CALLS.get() + 1);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        LIVE.set(LIVE.get() - layout.size() as isize);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn fill(tx: &Sender) {
    (0..CAPACITY).for_each(|_| tx.enqueue(Record::ephemeral(vec![0; PAYLOAD])).unwrap());
}

#[test]
fn memory_stays_bounded_behind_a_stalled_consumer() {
    // Ever new keys, a few keys, and a few keys with repairs between.
    for (keys, repair_every) in [(usize::MAX, usize::MAX), (7, usize::MAX), (300, 700)] {
        let before = LIVE.get();
        let (tx, mut rx) = delivery::bounded(CAPACITY).unwrap();
        tx.enqueue(Record::ephemeral("held")).unwrap();
        let head = rx.head().unwrap();
        for number in 1..300_000_usize {
            tx.enqueue(Record::ephemeral("x").coalesce_key((number % keys).to_le_bytes())).unwrap();
            if number % repair_every == 0 {
                tx.repair(Record::control("reset")).unwrap();
            }
            assert!(LIVE.get() - before < OVERHEAD, "{} bytes", LIVE.get() - before);
        }
        assert_eq!(head.bytes(), "held");
    }
}

#[test]
fn discarded_records_release_their_bytes_without_the_consumer() {
    let discards: [fn(&Sender); 4] = [
        |tx| (0..CAPACITY).for_each(|_| tx.enqueue(Record::control("x")).unwrap()),
        |tx| tx.repair(Record::control("x")).unwrap(),
        |tx| assert_eq!(tx.clear(), CAPACITY),
        Sender::close,
    ];
    for discard in discards {
        let before = LIVE.get();
        let (tx, mut rx) = delivery::bounded(CAPACITY).unwrap();
        fill(&tx);
        assert!(rx.head().is_some());
        assert!(LIVE.get() - before > (CAPACITY * PAYLOAD) as isize);
        discard(&tx);
        assert!(LIVE.get() - before < OVERHEAD);
    }
}

#[test]
fn dropped_queue_leaves_nothing_behind() {
    let use_a_queue = || {
        let (tx, mut rx) = delivery::bounded(CAPACITY).unwrap();
        fill(&tx);
        std::mem::forget(rx.head());
        fill(&tx);
    };
    // The first use on a thread sets up what later ones share.
    use_a_queue();
    let before = LIVE.get();
    use_a_queue();
    assert_eq!(LIVE.get(), before);
}

#[test]
fn steady_traffic_allocates_nothing() {
    let (tx, mut rx) = delivery::bounded(CAPACITY).unwrap();
    let mut round = || {
        for number in 0..4 * CAPACITY {
            tx.enqueue(Record::ephemeral("x").coalesce_key([number as u8 % 16])).unwrap();
        }
        assert_eq!(std::iter::from_fn(|| rx.try_next()).count(), CAPACITY);
    };
    round();
    let before = CALLS.get();
    round();
    assert_eq!(CALLS.get(), before);
}
