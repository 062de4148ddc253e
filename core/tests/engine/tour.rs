//! The calls that programs are written against, spelled as programs spell them.

use leaseq::{Durability, Engine, ManualClock, Message, Nack, Page, QueueSpec, Receive};

use crate::rig::secs;

#[test]
fn the_main_calls_compile_and_run() -> Result<(), Box<dyn std::error::Error>> {
    let (dir, payloads) = (tempfile::tempdir()?, vec![vec![1_u8], vec![2]]);
    assert_eq!(Engine::open(dir.path().join("data"))?.durability(), Durability::Disk);

    let clock = ManualClock::new();
    let engine = Engine::options()
        .durability(Durability::Process)
        .clock(clock.clone())
        .segment_bytes(4 << 20)
        .max_disk_bytes(1 << 30)
        .open(&dir)?;

    let spec = QueueSpec::new("jobs").max_attempts(5).visibility(secs(30)).dedupe_window(secs(300));
    engine.declare(spec.max_messages(1_000_000))?;
    let jobs = engine.queue("jobs")?;

    jobs.enqueue("resize 42")?;
    let sent = jobs.enqueue(
        Message::new(b"resize 43").priority(7).delay(secs(5)).group("user-9").dedupe_key("43"),
    )?;
    assert_eq!((sent.id(), sent.is_duplicate()), (sent.id().to_string().parse()?, false));
    jobs.enqueue_batch(payloads.iter().map(Message::new))?;
    clock.advance(secs(5));

    let lease = jobs.receive()?;
    let maybe = jobs.try_receive()?;
    let leases = jobs.receive_batch(Receive::up_to(64).visibility(secs(10)))?;
    assert_eq!((lease.id(), lease.attempt(), lease.payload()), (sent.id(), 1, &"resize 43".into()));
    let receipt = lease.receipt();
    assert_eq!(receipt, receipt.to_string().parse()?);

    assert!(jobs.extend(receipt, secs(30))? && jobs.ack(receipt)?);
    assert_eq!(jobs.ack_batch(leases.iter().map(|l| l.receipt()))?, 2);
    assert!(!jobs.nack(receipt, Nack::After(secs(1)))?);
    assert!(jobs.nack(maybe.unwrap().receipt(), Nack::DeadLetter("why".into()))?);

    let stats = jobs.stats()?;
    assert_eq!([stats.ready, stats.delayed, stats.leased, stats.dead], [0, 0, 0, 1_u64]);
    for dead in jobs.dead_letters(Page::first(100))? {
        assert_eq!((dead.reason(), dead.payload()), ("why", &"resize 42".into()));
        assert!(jobs.dead_letters(Page::first(100).after(dead.id()))?.is_empty());
        assert!(jobs.redrive(dead.id())?);
    }
    assert_eq!(jobs.purge()?, 1);

    engine.sync()?;
    engine.close()?;
    Ok(())
}
