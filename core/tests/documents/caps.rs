//! Caps across handles, and what they cost.

use leaseq::{ErrorKind, Message, QueueStore, Setting};

use crate::rig::{JOBS, Site, cost, take};

#[test]
fn enqueue_at_a_large_cap_touches_a_few_documents_and_sees_each_departure() {
    for discards in [false, true] {
        let site = Site::new(|spec| {
            spec.max_messages(5000).max_bytes(1 << 20).discard_oldest_when_full(discards)
        });
        let (producer, consumer) = (site.handle(), site.handle());
        producer.enqueue_batch(JOBS, &vec![Message::new("a"); 5000]).unwrap();
        for _ in 0..40 {
            assert!(consumer.ack(JOBS, take(&consumer, 1)[0].receipt()).unwrap());
            let put = || producer.enqueue(JOBS, "b".into()).map_err(|error| error.kind()).err();
            let (_, touched) = cost(&producer, || {
                assert_eq!([put(), put()], [None, (!discards).then_some(ErrorKind::Full)])
            });
            assert!(touched < 100, "{touched} documents were touched");
        }
        let stats = producer.stats(JOBS).unwrap();
        assert_eq!((stats.ready, stats.discarded), (5000, if discards { 40 } else { 0 }));
    }
}

#[test]
fn room_that_a_handle_frees_before_it_hears_of_the_cap_is_found() {
    let site = Site::new(|spec| spec);
    let (producer, stale) = (site.handle(), site.handle());
    stale.enqueue_batch(JOBS, &vec![Message::new("a"); 999]).unwrap();
    let lease = take(&stale, 1).remove(0);
    producer.alter(JOBS, &[Setting::MaxMessages(Some(1000))]).unwrap();
    producer.enqueue(JOBS, "b".into()).unwrap();
    assert!(stale.ack(JOBS, lease.receipt()).unwrap());
    site.pass(1);
    assert_eq!([(); 2].map(|()| producer.enqueue(JOBS, "c".into()).is_ok()), [true, false]);
}

#[test]
fn messages_that_a_handle_stores_before_it_hears_of_the_cap_are_counted() {
    let site = Site::new(|spec| spec);
    let (producer, stale) = (site.handle(), site.handle());
    stale.enqueue(JOBS, "a".into()).unwrap();
    producer.alter(JOBS, &[Setting::MaxMessages(Some(100))]).unwrap();
    producer.enqueue(JOBS, "b".into()).unwrap();
    stale.enqueue_batch(JOBS, &vec![Message::new("c"); 97]).unwrap();
    site.pass(1);
    assert_eq!([(); 2].map(|()| producer.enqueue(JOBS, "d".into()).is_ok()), [true, false]);
}

#[test]
fn full_queue_is_counted_again_once_its_count_is_old_and_not_at_each_refusal() {
    let site = Site::new(|spec| spec.max_messages(2000));
    let queues = site.handle();
    queues.enqueue_batch(JOBS, &vec![Message::new("a"); 2000]).unwrap();
    site.pass(60);
    let is_counted =
        || cost(&queues, || assert!(queues.enqueue(JOBS, "b".into()).is_err())).1 >= 2000;
    assert_eq!([is_counted(), is_counted()], [true, false]);
}

#[test]
fn large_message_takes_the_room_of_more_small_ones_than_a_write_holds_or_of_none() {
    let site = Site::new(|spec| spec);
    let queues = site.handle();
    queues.enqueue_batch(JOBS, &vec![Message::new("a"); 8000]).unwrap();
    queues
        .alter(JOBS, &[Setting::MaxBytes(Some(8000)), Setting::DiscardOldestWhenFull(true)])
        .unwrap();
    take(&queues, 500);
    let put = |bytes| {
        queues.enqueue(JOBS, Message::from(vec![0_u8; bytes])).map_err(|error| error.kind()).err()
    };
    assert_eq!((put(7501), queues.stats(JOBS).unwrap().discarded), (Some(ErrorKind::Full), 0));
    assert_eq!((put(7000), queues.stats(JOBS).unwrap().discarded), (None, 7000));
}
