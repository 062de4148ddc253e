//! The heap that events, followers and claims take. One test, since all threads are counted.

mod heap;

use std::time::Duration;

use leaseq::{Durability, Engine, ManualClock, Relay, StreamSpec};

/// What `work` returns, having left at most `most_bytes` more on the heap.
fn leaving<T>(what: &str, most_bytes: usize, work: impl FnOnce() -> T) -> T {
    let (before, kept) = (heap::bytes(), work());
    let left = heap::bytes().saturating_sub(before);
    println!("{what}: {left} bytes");
    assert!(left <= most_bytes, "{what}: {left} bytes");
    kept
}

#[test]
fn followers_take_no_heap_for_their_room_and_pruned_claims_none_at_all() {
    let (dir, clock) = (tempfile::tempdir().unwrap(), ManualClock::new());
    let options = Engine::options().durability(Durability::Process).clock(clock.clone());
    let engine = options.open(&dir).unwrap();
    let stream = engine.declare_stream(StreamSpec::new("s")).unwrap();
    let follow = || stream.follow_with_capacity(0, 1 << 22).unwrap();
    let followers = leaving("1,000 followers", 400_000, || [(); 1000].map(|()| Box::new(follow())));
    leaving("100,000 events that wait for them", 100_000, || {
        (0..10).for_each(|_| _ = stream.append_batch(["event"; 10_000]).unwrap());
    });
    drop(followers);
    let _stalled = stream.follow_with_capacity(100_000, 1 << 22).unwrap();
    leaving("10,000 deltas that wait", 1_500_000, || {
        (0..10_000_u32)
            .for_each(|key| _ = stream.emit_keyed(key.to_le_bytes(), Vec::new()).unwrap());
    });

    let relay = Relay::new(1).unwrap();
    leaving("a relay's follower of 100,000", 8_200_000, || {
        relay.follow("t", "s", 0, 100_000).unwrap()
    });

    leaving("50,000 claims, once pruned", 50_000, || {
        for batch in 0..50 {
            let mut step = engine.transaction();
            (0..1000).for_each(|id| _ = step.claim("c", "s", &format!("{batch} {id}")));
            step.commit().unwrap();
            clock.advance(Duration::from_millis(1));
        }
        assert_eq!(engine.prune_claims(Duration::ZERO).unwrap(), 50_000);
    });
}
