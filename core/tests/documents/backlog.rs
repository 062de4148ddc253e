//! What a call costs, counted in calls on the store and in documents.

use leaseq::{Message, Nack, QueueStore, Receive};

use crate::rig::{JOBS, Site, cost, secs, take, text};

/// Of a new handle's first receive and its ack, with `backlog` in the way and `leased` of it leased.
fn cost_behind(backlog: &[Message<'_>], leased: usize, expected: &str) -> (usize, usize) {
    let site = Site::new(|spec| spec);
    let producer = site.handle();
    producer.enqueue_batch(JOBS, backlog).unwrap();
    if leased > 0 {
        assert_eq!(take(&producer, leased).len(), leased);
    }
    producer.enqueue(JOBS, Message::new("last")).unwrap();
    site.pass(1);
    let consumer = site.handle();
    let (calls, touched) = cost(&consumer, || {
        let lease = take(&consumer, 1).remove(0);
        assert_eq!(text(&lease), expected);
        assert!(consumer.ack(JOBS, lease.receipt()).unwrap());
    });
    assert!(touched < 20, "{touched} documents were touched");
    (calls, touched)
}

#[test]
fn receive_touches_a_few_documents_behind_any_backlog() {
    let count = 10_000;
    let of = |message: Message<'static>| vec![message; count];
    let plain = || Message::new("first");
    let costs = [
        cost_behind(&of(plain()), 0, "first"),
        cost_behind(&of(plain().ttl(secs(60))), 0, "first"),
        cost_behind(&of(plain().delay(secs(60))), 0, "last"),
        cost_behind(&of(plain()), count, "last"),
        cost_behind(&of(plain().group("blocked")), 1, "last"),
        cost_behind(&of(plain().group("free")), 0, "first"),
    ];
    assert!(costs.iter().all(|&(calls, _)| calls < 12), "{costs:?}");
}

#[test]
fn members_enqueued_by_many_short_lived_processes_leave_a_receive_little_to_do() {
    let site = Site::new(|spec| spec);
    for _ in 0..3000 {
        site.handle().enqueue(JOBS, Message::new("member").group("g")).unwrap();
    }
    let consumer = site.handle();
    let (_, touched) = cost(&consumer, || assert_eq!(take(&consumer, 2).len(), 1));
    assert!(touched < 400, "{touched} documents were touched");
}

#[test]
fn members_enqueued_in_transactions_leave_a_receive_little_to_do() {
    let site = Site::new(|spec| spec);
    let (queues, members) = (site.handle(), vec![Message::new("member").group("g"); 64]);
    for _ in 0..30 {
        queues.enqueue_within(&site.store, &site.store, JOBS, &members).unwrap();
    }
    let (_, touched) = cost(&queues, || assert_eq!(take(&queues, 2).len(), 1));
    assert!(touched < 400, "{touched} documents were touched");
}

#[test]
fn whether_any_message_is_pending_costs_one_document() {
    let site = Site::new(|spec| spec);
    let queues = site.handle();
    let check = |expected| {
        let (_, touched) =
            cost(&queues, || assert_eq!(queues.has_pending(JOBS).unwrap(), expected));
        // The declaration may be read again.
        assert!(touched <= 2, "{touched} documents were touched");
    };
    check(false);
    queues.enqueue(JOBS, Message::new("dies")).unwrap();
    check(true);
    let receipt = take(&queues, 1)[0].receipt();
    check(true);
    queues.nack(JOBS, receipt, Nack::DeadLetter("no".into())).unwrap();
    check(false);
    queues.enqueue_batch(JOBS, &vec![Message::new("late").delay(secs(60)); 3000]).unwrap();
    check(true);
}

#[test]
fn receive_bounded_in_bytes_passes_the_bound_by_one_message_at_most() {
    for seed in 0..40 {
        let (mut rng, site) = (fastrand::Rng::with_seed(seed), Site::new(|spec| spec));
        let queues = site.handle();
        let sizes: Vec<usize> = (0..60).map(|_| rng.choice([0, 9, 900, 9000]).unwrap()).collect();
        let messages: Vec<_> =
            sizes.iter().map(|&bytes| Message::from(vec![0_u8; bytes])).collect();
        queues.enqueue_batch(JOBS, &messages).unwrap();
        let (mut received, mut batches) = (Vec::new(), 0);
        while let [before @ .., last] =
            &queues.receive(JOBS, Receive::up_to(20).max_bytes(20_000)).unwrap()[..]
        {
            assert!(before.iter().map(|it| it.payload().len()).sum::<usize>() < 20_000);
            received.extend(before.iter().chain([last]).map(|it| it.payload().len()));
            batches += 1;
        }
        assert!(received == sizes && batches < 25, "seed {seed}");
    }
}

#[test]
fn plain_cycle_takes_five_calls_that_each_touch_one_document_at_most() {
    let site = Site::new(|spec| spec);
    let queues = site.handle();
    let cycle = || {
        queues.enqueue(JOBS, Message::new("a")).unwrap();
        assert!(queues.ack(JOBS, take(&queues, 1)[0].receipt()).unwrap());
    };
    // The least, since some cycles read the declaration again.
    assert_eq!((0..20).map(|_| cost(&queues, cycle)).min(), Some((5, 3)));
}

#[test]
fn age_is_found_behind_messages_that_became_ready_later_and_costs_a_plain_backlog_one_head() {
    let site = Site::new(|spec| spec);
    let queues = site.handle();
    let age = || queues.stats(JOBS).unwrap().oldest_ready_age;
    queues.enqueue_batch(JOBS, &vec![Message::new("late").delay(secs(10)); 1500]).unwrap();
    site.pass(1);
    queues.enqueue_batch(JOBS, &vec![Message::new("plain"); 1500]).unwrap();
    site.pass(10);
    assert_eq!(age(), Some(secs(10)));

    take(&queues, 1500);
    // The tallies count each message once, and the declaration may be read again.
    let (_, touched) = cost(&queues, || assert_eq!(age(), Some(secs(10))));
    assert!(touched <= 3002, "{touched} documents were touched");
}

#[test]
fn peek_passes_many_dead_letters_in_few_calls() {
    let site = Site::new(|spec| spec);
    let queues = site.handle();
    queues.enqueue_batch(JOBS, &vec![Message::new("dead").ttl(secs(1)); 2000]).unwrap();
    let id = queues.enqueue(JOBS, Message::new("alive")).unwrap().id();
    site.pass(1);
    assert_eq!(queues.stats(JOBS).unwrap().dead, 2000);
    let (calls, _) = cost(&queues, || {
        assert_eq!(queues.peek(JOBS, leaseq::Page::first(1)).unwrap()[0].id(), id)
    });
    assert!(calls < 10, "{calls} calls were made");
}

#[test]
fn receive_after_very_many_delays_end_applies_none_that_cannot_come_first() {
    let site = Site::new(|spec| spec);
    let queues = site.handle();
    let late: Vec<_> =
        (0..10_000).map(|it| Message::owned(it.to_string()).delay(secs(60))).collect();
    queues.enqueue_batch(JOBS, &late).unwrap();
    queues.enqueue(JOBS, Message::new("lapsed").priority(7)).unwrap();
    queues.receive(JOBS, Receive::up_to(1).visibility(secs(70))).unwrap();
    queues.enqueue(JOBS, Message::new("ended last").priority(8).delay(secs(80))).unwrap();
    queues.enqueue(JOBS, Message::new("ready").priority(9)).unwrap();
    queues.enqueue(JOBS, Message::new("low").priority(1)).unwrap();
    site.pass(90);
    for (expected, most) in
        [("ready", 300), ("ended last", 300), ("lapsed", 300), ("low", 300), ("0", 800), ("1", 800)]
    {
        let (_, touched) = cost(&queues, || assert_eq!(text(&take(&queues, 1)[0]), expected));
        assert!(touched < most, "{expected} touched {touched} documents");
    }
    let rest: Vec<_> = take(&queues, 10_000).iter().map(text).collect();
    assert_eq!(rest, Vec::from_iter((2..10_000).map(|it| it.to_string())));
}

#[test]
fn receive_finds_the_one_message_behind_very_many_timers_that_give_none() {
    let crowds = [
        Message::new("expires").ttl(secs(5)),
        Message::new("expires delayed").delay(secs(9)).ttl(secs(5)),
        Message::new("blocked").delay(secs(5)).group("held"),
    ];
    for (crowd, tenant) in crowds.iter().flat_map(|crowd| [(crowd, None), (crowd, Some("t"))]) {
        let site = Site::new(|spec| spec);
        let (queues, own) =
            (site.handle(), |message| tenant.into_iter().fold(message, Message::tenant));
        queues.enqueue(JOBS, own(Message::new("holder").group("held"))).unwrap();
        take(&queues, 1);
        queues.enqueue_batch(JOBS, &vec![own(crowd.clone()); 1000]).unwrap();
        queues.enqueue(JOBS, own(Message::new("last").delay(secs(10)))).unwrap();
        site.pass(10);
        assert_eq!(
            Vec::from_iter(take(&queues, 1).iter().map(text)),
            ["last"],
            "{crowd:?} {tenant:?}"
        );
    }
}

#[test]
fn handle_settles_its_own_lease_with_no_read_and_sees_what_another_has_done_to_it() {
    let site = Site::new(|spec| spec);
    let (queues, other) = (site.handle(), site.handle());
    queues.enqueue_batch(JOBS, &vec![Message::new("a"); 10]).unwrap();
    let retry =
        |lease: &leaseq::Lease| queues.nack(JOBS, lease.receipt(), Nack::After(secs(9))).unwrap();
    let leases = take(&queues, 10);
    assert_eq!(leases[2..].iter().map(|it| cost(&queues, || assert!(retry(it))).0).min(), Some(1));
    assert!(
        other.extend(JOBS, leases[0].receipt(), secs(60)).unwrap()
            && other.ack(JOBS, leases[1].receipt()).unwrap()
    );
    assert_eq!([retry(&leases[0]), retry(&leases[1])], [true, false]);
}
