//! How many steps the ring's searches take, and that consumers' names keep none on the locked path.

use super::{Site, count_steps, spec};
use crate::clock::Millis;
use crate::queue::{Ring, Seq, Word};
use crate::sync::shim::pin;
use crate::sync::stepping::Step;
use crate::{MessageState, Page, Receive};

/// The steps of finding one deadline, in the middle of a ring of `slots`.
fn steps_of_a_timer(slots: usize) -> usize {
    let (ring, guard, deadline) = (Ring::empty(), pin(), Millis(5));
    ring.taken_slot(ring.take(slots).plus(slots - 1), &guard);
    let slot = ring.slot(Seq(slots as u64 / 2), &guard).unwrap();
    assert!(ring.publish(slot, Word::ready(0, Some(deadline))) && ring.cover(slot, deadline));
    let mut visited = Vec::new();
    let steps = count_steps(Step::BeforeAtomic, || {
        let Ok(()) = ring.sweep(deadline, &guard, |first| {
            visited.push(first.seq.0);
            Ok::<_, std::convert::Infallible>(())
        });
    });
    assert_eq!((visited, ring.due()), (vec![slot.seq.0 / 64 * 64], deadline));
    steps
}

#[test]
fn timer_in_a_large_ring_takes_under_twice_the_steps() {
    let [small, large] = [100_000, 5_000_000].map(steps_of_a_timer);
    assert!(large < 2 * small, "{large} steps against {small}");
}

#[test]
fn first_message_at_a_new_priority_is_found_without_reading_the_backlog() {
    let (ring, guard) = (Ring::empty(), pin());
    let put = |priority| {
        let slot = ring.taken_slot(ring.take(1), &guard).unwrap();
        assert!(ring.publish(slot, Word::ready(priority, None)));
        slot
    };
    let steps_to_find = |seq| {
        count_steps(Step::BeforeAtomic, || assert_eq!(ring.front(&guard).unwrap().slot.seq, seq))
    };
    (0..300_000).for_each(|_| _ = put(0));
    let urgent = put(9);
    assert!(steps_to_find(urgent.seq) < 6000);
    assert!(ring.vacate(urgent, urgent.word(), &guard));
    let steps: Vec<_> = (0..60).map(|_| steps_to_find(Seq(0))).collect();
    assert!(steps.iter().all(|&steps| steps < 10_000) && steps[59] < 20, "{steps:?}");
}

#[test]
fn new_consumers_never_run_out_of_numbers() {
    let site = Site::new(spec());
    site.fill(4000, |message, _| message);
    let name = |number: usize| format!("worker-{}", number / 2);
    let receive = |number| {
        assert_eq!(
            site.jobs.receive_batch(Receive::up_to(1).consumer(name(number))).unwrap().len(),
            1
        );
    };
    (0..4000).for_each(receive);
    assert_eq!(site.jobs.state.with_table(|table| table.len()), 0);
    for (number, peeked) in site.jobs.peek(Page::first(4000)).unwrap().iter().enumerate() {
        let MessageState::Leased { consumer, .. } = peeked.state() else { panic!("{peeked:?}") };
        assert_eq!(consumer.as_deref(), Some(&*name(number)));
    }
}
