//! Every limit: the value at it passes, and the one past it fails, is named, and changes nothing.

use std::fmt::Debug;
use std::time::Duration;

use leaseq::{ErrorKind, Message, Nack, Page, QueueSpec, Receive, Result};

use crate::rig::{Rig, number_of, numbered, secs};

const TEN_YEARS: Duration = secs(3653 * 24 * 3600);

#[track_caller]
fn assert_too_large(outcome: Result<impl Debug>, value: usize, limit: usize) {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TooLarge, "{error}");
    assert!([value, limit].iter().all(|n| error.to_string().contains(&n.to_string())), "{error}");
}

#[test]
fn each_part_of_a_message_has_its_limit() {
    let rig = Rig::new();
    let (_engine, jobs) = rig.jobs();
    type Make = fn(usize) -> Message<'static>;
    let parts: [(usize, Make); 5] = [
        (16 << 20, |bytes| Message::owned(vec![0; bytes])),
        (64, |count| (0..count).fold("".into(), |message: Message<'_>, _| message.header("h", ""))),
        (64 << 10, |bytes| Message::new("").header("h", vec![0; bytes - 1])),
        (256, |bytes| Message::new("").group("g".repeat(bytes))),
        (256, |bytes| Message::new("").dedupe_key("k".repeat(bytes))),
    ];
    for (limit, make) in parts {
        assert_too_large(jobs.enqueue_batch(["good".into(), make(limit + 1)]), limit + 1, limit);
        jobs.enqueue(make(limit)).unwrap();
    }
    assert_eq!(jobs.receive_batch(Receive::up_to(99)).unwrap().len(), parts.len());
}

#[test]
fn batches_and_transactions_have_their_limits() {
    let rig = Rig::with(|options| options.max_payload_bytes(64 << 20));
    let (engine, jobs) = rig.jobs();
    let large = numbered(7, 64 << 20);
    assert_too_large(jobs.enqueue_batch(vec![""; 10_001]), 10_001, 10_000);
    assert_too_large(jobs.enqueue_batch([&large[..], b"x"]), (64 << 20) + 1, 64 << 20);
    let mut step = engine.transaction();
    for _ in 0..10_001 {
        step.enqueue(&jobs, "");
    }
    assert_too_large(step.commit(), 10_001, 10_000);
    jobs.enqueue(&large).unwrap();
    jobs.enqueue_batch(vec![""; 10_000]).unwrap();
    engine.close().unwrap();

    let (_engine, jobs) = rig.jobs();
    assert_eq!((number_of(jobs.receive().unwrap().payload()), jobs.purge().unwrap()), (7, 10_001));
}

#[test]
fn durations_past_ten_years_are_refused() {
    let rig = Rig::new();
    let (engine, jobs) = rig.jobs_with(|spec| spec.max_attempts(u32::MAX).max_bytes(u64::MAX));
    jobs.enqueue("x").unwrap();
    let receipt = jobs.receive_timeout(Duration::MAX).unwrap().unwrap().receipt();
    for span in [TEN_YEARS + Duration::from_nanos(1), Duration::MAX, TEN_YEARS] {
        let declare = |spec: QueueSpec| engine.declare(spec).err();
        let errors = [
            jobs.enqueue(Message::new("").delay(span)).err(),
            jobs.enqueue(Message::new("").ttl(span)).err(),
            jobs.receive_batch(Receive::up_to(1).visibility(span)).err(),
            jobs.extend(receipt, span).err(),
            jobs.nack(receipt, Nack::After(span)).err(),
            declare(QueueSpec::new("other").visibility(span)),
            declare(QueueSpec::new("other").dedupe_window(span)),
            declare(QueueSpec::new("other").ttl(span)),
        ];
        let expected = (span > TEN_YEARS).then_some(ErrorKind::TooLarge);
        assert_eq!(errors.map(|error| error.map(|error| error.kind())), [expected; 8]);
    }
    rig.clock.advance(TEN_YEARS - secs(1));
    assert!(jobs.try_receive().unwrap().is_none());
    rig.clock.advance(secs(1));
    assert_eq!(jobs.receive_batch(Receive::up_to(9)).unwrap().len(), 2);
}

#[test]
fn a_long_consumer_name_is_refused_and_a_long_reason_is_cut() {
    let rig = Rig::new();
    let (_engine, jobs) = rig.jobs();
    jobs.enqueue("x").unwrap();
    let receive = |bytes| jobs.receive_batch(Receive::up_to(1).consumer("c".repeat(bytes)));
    assert_too_large(receive(257), 257, 256);
    let receipt = receive(256).unwrap()[0].receipt();
    assert!(jobs.nack(receipt, Nack::DeadLetter("€".repeat(2000))).unwrap());
    assert_eq!(jobs.dead_letters(Page::first(1)).unwrap()[0].reason(), "€".repeat(4096 / 3));
}

#[test]
fn bad_names_and_zeros_are_invalid() {
    let rig = Rig::new();
    let (engine, jobs) = rig.jobs();
    let names = ["", "Jobs", "a b", "a/b", "é", &"n".repeat(65)];
    let names = names.map(|name| engine.declare(QueueSpec::new(name)).unwrap_err());
    let others = [
        jobs.receive_batch(Receive::up_to(0)).unwrap_err(),
        jobs.receive_batch(Receive::up_to(1).visibility(Duration::ZERO)).unwrap_err(),
        jobs.enqueue(Message::new("").priority(10)).unwrap_err(),
    ];
    names.iter().chain(&others).for_each(|error| assert_eq!(error.kind(), ErrorKind::Invalid));
    assert!(engine.queue("missing").unwrap_err().to_string().contains("missing"));
}

#[test]
fn an_engine_holds_a_hundred_thousand_queues() {
    let rig = Rig::with(|options| options.segment_bytes(32 << 20));
    let engine = rig.open();
    let declare = |number: usize| engine.declare(QueueSpec::new(number.to_string()));
    (0..100_000).for_each(|number| drop(declare(number).unwrap()));
    assert_too_large(declare(100_000), 100_001, 100_000);
    declare(0).unwrap();
}

#[test]
fn extreme_ids_and_receipts_survive_their_text_form() {
    for number in [0, 1, 1 << 64, 1 << 96, u128::MAX] {
        let id = leaseq::MessageId::from_u128(number);
        let receipt = leaseq::Receipt::new(id, number);
        assert_eq!(id.to_string().parse::<leaseq::MessageId>().unwrap(), id);
        assert_eq!(receipt.to_string().parse::<leaseq::Receipt>().unwrap(), receipt);
    }
}
