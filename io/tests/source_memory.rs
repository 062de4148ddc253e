//! Sources that offer 1 GiB to a slow handler. One test, since all threads are counted.

#![allow(unsafe_code)]

#[path = "../../core/tests/wrapped/mod.rs"]
#[allow(dead_code, reason = "the bench serves other tests too")]
mod wrapped;

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::{self, Read, Write};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use leaseq::admission::{Channel, Context};
use leaseq::{Enqueued, MessageId, QueueSpec};
use leaseq_io::LineSource;

const MIB: usize = 1 << 20;
const GIB: usize = 1 << 30;

static LIVE_BYTES: AtomicUsize = AtomicUsize::new(0);
static PEAK_BYTES: AtomicUsize = AtomicUsize::new(0);
static HANDLED_BYTES: AtomicUsize = AtomicUsize::new(0);

struct HighWater;

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for HighWater {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK_BYTES.fetch_max(LIVE_BYTES.fetch_add(layout.size(), SeqCst) + layout.size(), SeqCst);
        // SAFETY: the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size(), SeqCst);
        // SAFETY: the same contract.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: HighWater = HighWater;

/// Sleeps once in each MiB, which is slower than any of the sources.
fn handle_slowly(bytes: usize) {
    let before = HANDLED_BYTES.fetch_add(bytes, SeqCst);
    if (before + bytes) / MIB > before / MIB {
        thread::sleep(Duration::from_millis(1));
    }
}

/// Runs `offer`, which must stay within `most_bytes` of heap. Returns how much was handled.
fn within(what: &str, most_bytes: usize, offer: impl FnOnce()) -> usize {
    let before = LIVE_BYTES.load(SeqCst);
    PEAK_BYTES.store(before, SeqCst);
    offer();
    let peak = PEAK_BYTES.load(SeqCst) - before;
    println!("{what}: at most {} KiB", peak >> 10);
    assert!(peak <= most_bytes, "{what} took {peak} bytes");
    HANDLED_BYTES.swap(0, SeqCst)
}

/// A source that never waits for a delivery, so that only the capacities hold it back.
fn flood_a_channel() {
    let handler = |block: &Vec<u8>, _: &Context<'_>| {
        handle_slowly(block.len());
        Ok(())
    };
    let channel = Channel::options(4, 16).open(handler).unwrap();
    let block = vec![1; MIB / 4];
    for _ in 0..GIB / MIB {
        channel.reserve(4).unwrap().start(vec![block.clone(); 4]).unwrap().dispatch();
    }
    assert!(channel.wait_idle(Duration::MAX));
}

fn flood_a_pipe(source: &LineSource) {
    const LINE_BYTES: usize = 256 << 10;
    let (reader, mut writer) = io::pipe().unwrap();
    let line = "x".repeat(LINE_BYTES) + "\n";
    let send = move || (0..GIB / LINE_BYTES).try_for_each(|_| writer.write_all(line.as_bytes()));
    let sender = thread::spawn(send);
    source.read(reader).unwrap();
    sender.join().unwrap().unwrap();
}

#[test]
fn gibibyte_reaches_a_slow_handler_in_flat_memory() {
    assert_eq!(within("a channel", 7 * MIB, flood_a_channel), GIB);

    let bench = wrapped::Bench::new();
    bench.engine.declare(QueueSpec::new("lines")).unwrap();
    let mut store = bench.wrapped();
    store.enqueue_batch = |_, _, messages| {
        messages.iter().for_each(|message| handle_slowly(message.parts().payload.len()));
        Ok(vec![Enqueued::new(MessageId::from_u128(0), false); messages.len()])
    };
    let source = LineSource::options().drop_rejects().open(store, "lines").unwrap();
    assert_eq!(within("lines from a pipe", 2 * MIB, || flood_a_pipe(&source)), GIB);

    let endless =
        || assert_eq!(source.read(io::repeat(b'x').take(GIB as u64)).unwrap().rejected, 1);
    assert_eq!(within("one endless line", 3 * MIB, endless), 0);
}
