//! A table so large that a second thread helps to rebuild it.

use std::time::Duration;

use leaseq::{Durability, Engine, ManualClock, Message, QueueSpec};

const COUNT: usize = 18_000;

/// In turn: plain, keyed, in a group with one other message, and delayed.
fn message(number: usize) -> Message<'static> {
    let message = Message::new("x");
    match number % 4 {
        0 => message,
        1 => message.dedupe_key(format!("order-{number}")),
        2 => message.group(format!("user-{}", number / 8)),
        _ => message.delay(Duration::from_secs(60)),
    }
}

#[test]
fn each_message_keeps_its_own_key_group_or_delay_over_a_reopen() {
    let (dir, clock) = (tempfile::tempdir().unwrap(), ManualClock::new());
    let options = Engine::options().durability(Durability::Process).clock(clock);
    let engine = options.open(&dir).unwrap();
    let queue = engine.declare(QueueSpec::new("jobs")).unwrap();
    let ids: Vec<_> =
        (0..COUNT).map(|number| queue.enqueue(message(number)).unwrap().id()).collect();
    engine.close().unwrap();

    let engine = options.open(&dir).unwrap();
    let queue = engine.queue("jobs").unwrap();
    for number in (1..COUNT).step_by(4) {
        assert_eq!(queue.enqueue(message(number)).unwrap().id(), ids[number]);
    }
    let received = std::iter::from_fn(|| queue.try_receive().unwrap()).map(|lease| lease.id());
    let expected = (0..COUNT).filter(|number| number % 4 < 2 || number % 8 == 2);
    assert!(received.eq(expected.map(|number| ids[number])));
}
