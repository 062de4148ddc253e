//! What plain calls cost their thread beside time.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::time::Duration;

use leaseq::{Durability, Error, Receive};

use crate::{Rig, options};

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the same contract.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Allocations, sleeps and page faults. Only Linux counts the last two for a thread.
fn so_far() -> [u64; 3] {
    #[cfg(target_os = "linux")]
    {
        use nix::sys::resource::{UsageWho, getrusage};
        let usage = getrusage(UsageWho::RUSAGE_THREAD).unwrap();
        let faults = usage.minor_page_faults() + usage.major_page_faults();
        [ALLOCATIONS.get(), usage.voluntary_context_switches() as u64, faults as u64]
    }
    #[cfg(not(target_os = "linux"))]
    [ALLOCATIONS.get(), 0, 0]
}

/// Runs `turns` of a thousand cycles, with upkeep and 10 ms between them, and counts only in the cycles.
fn count(rig: &Rig, turns: u64, mut cycle: impl FnMut()) -> [u64; 3] {
    let mut counts = [0; 3];
    for _ in 0..turns {
        let before = so_far();
        (0..1000).for_each(|_| cycle());
        let after = so_far();
        counts = [0, 1, 2].map(|index| counts[index] + after[index] - before[index]);
        rig.clock.advance(Duration::from_millis(10));
        rig.keep_up();
    }
    counts
}

/// It runs in a process of its own: a thread of another test that stalls in a call keeps ring blocks from
/// being reused, and one that maps a file makes a page fault wait.
#[test]
fn plain_cycles_allocate_nothing_never_sleep_and_seldom_fault() {
    if !options::is_alone("counts::plain_cycles_allocate_nothing_never_sleep_and_seldom_fault") {
        return;
    }
    let rig = Rig::new();
    count(&rig, 200, || rig.cycle(&[7; 128]));
    // Past the end of a span of blocks, and through many segments and several cuts.
    let round = |_| {
        let syncs = rig.syncs();
        let [allocations, sleeps, faults] = count(&rig, 300, || rig.cycle(&[7; 128]));
        assert_eq!(allocations, 0);
        (sleeps, faults, rig.syncs() - syncs)
    };
    // Writeback that another program causes write-protects the log's pages too, and so adds faults to a round.
    let mut rounds = (0..3).map(round).inspect(|it| println!("sleeps, faults and syncs: {it:?}"));
    assert!(
        rounds.any(|(sleeps, faults, syncs)| sleeps == 0 && syncs >= 3 && faults <= 20 * syncs)
    );

    let (request, mut leases) =
        (Receive::up_to(1).consumer("me").spin(Duration::from_micros(5)), Vec::new());
    let mut in_place = || {
        rig.jobs.enqueue_with(128, |_| Ok::<_, Error>(())).unwrap();
        rig.jobs.receive_into(&request, &mut leases).unwrap();
        assert!(rig.jobs.ack(leases.pop().unwrap().receipt()).unwrap());
    };
    count(&rig, 20, &mut in_place);
    assert_eq!(count(&rig, 40, &mut in_place)[..2], [0, 0]);

    let preallocated = |_| {
        let rig = Rig::with(|options| options.preallocate(16 << 20));
        rig.cycle(b"first");
        count(&rig, 30, || rig.cycle(&[7; 128]))
    };
    // Other programs' writes can have the kernel write these pages back, after which each faults again.
    let [allocations, sleeps, faults] =
        (0..3).map(preallocated).min_by_key(|counts| counts[2]).unwrap();
    // The queue's counters get their lanes, once.
    assert!(allocations <= 1 && sleeps == 0 && faults <= 20, "{allocations}, {sleeps}, {faults}");

    let rig = Rig::with(|options| options.durability(Durability::Disk).preallocate(4 << 20));
    (0..3).for_each(|_| rig.cycle(b"warm"));
    let before = ALLOCATIONS.get();
    (0..100).for_each(|_| rig.cycle(&[7; 128]));
    assert_eq!(ALLOCATIONS.get(), before);
}
