//! Claims in the engine's own transactions.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use leaseq::{Durability, Engine, ErrorKind, ManualClock, QueueSpec, Stream, StreamSpec};

use crate::refusal;

const VICTIM: &str = "LEASEQ_CLAIMS_VICTIM";

fn open(directory: &Path, durability: Durability) -> (Engine, Stream) {
    let options = Engine::options().durability(durability).segment_bytes(16 << 10);
    let engine = options.open(directory).unwrap();
    let effects = engine.declare_stream(StreamSpec::new("effects")).unwrap();
    (engine, effects)
}

/// Appends `id` once for each consumer. False if that had been done.
fn handle(engine: &Engine, effects: &Stream, consumer: &str, id: u32) -> bool {
    let mut step = engine.transaction();
    step.claim(consumer, "/shop", &id.to_string()).append(effects, format!("{consumer} {id:06}"));
    step.commit().inspect_err(|error| assert_eq!(error.kind(), ErrorKind::AlreadyClaimed)).is_ok()
}

fn sorted(effects: &Stream) -> Vec<String> {
    let mut all = Vec::new();
    while let page @ [_, ..] = &effects.read(all.len() as u64, 1000).unwrap()[..] {
        all.extend(page.iter().map(|event| String::from_utf8(event.payload().to_vec()).unwrap()));
    }
    all.sort();
    all
}

#[test]
fn claim_already_made_fails_the_whole_transaction_and_is_named() {
    let directory = tempfile::tempdir().unwrap();
    let (engine, effects) = open(directory.path(), Durability::Disk);
    let jobs = engine.declare(QueueSpec::new("jobs").max_messages(2)).unwrap();
    jobs.enqueue("job").unwrap();
    assert!(handle(&engine, &effects, "billing", 7));

    let (receipt, mut step) = (jobs.receive().unwrap().receipt(), engine.transaction());
    step.claim("billing", "/shop", "6").claim("billing", "/shop", "7");
    step.ack(&jobs, receipt).enqueue(&jobs, "a").enqueue(&jobs, "b").append(&effects, "again");
    let expected = r#"AlreadyClaimed: the claim of consumer "billing" on source "/shop", id "7""#;
    assert!(refusal(step.commit()).starts_with(expected));

    assert!(!engine.is_claimed("billing", "/shop", "6").unwrap());
    assert_eq!((sorted(&effects).len(), jobs.stats().unwrap().ready), (1, 0));
    assert!(jobs.ack(receipt).unwrap());
    jobs.enqueue_batch(["the cap", "is whole"]).unwrap();
}

#[test]
fn bad_claim_is_refused_with_its_cause_and_claims_nothing() {
    let directory = tempfile::tempdir().unwrap();
    let (engine, _) = open(directory.path(), Durability::Process);
    let long = "x".repeat(1025);
    for ([consumer, source, id], cause) in [
        (["", "s", "i"], "Invalid: a claim's consumer is empty"),
        (["c", "", "i"], "Invalid: a claim's source is empty"),
        (["c", "s", ""], "Invalid: a claim's id is empty"),
        (["c", "s\0t", "i"], "Invalid: a claim's source holds a NUL"),
        ([&long[..257], "s", "i"], "past the limit of 256"),
        (["c", "s", &long], "past the limit of 1024"),
        (["c", "s", "good"], "is in the transaction twice"),
    ] {
        let mut step = engine.transaction();
        step.claim("c", "s", "good").claim(consumer, source, id);
        assert!(refusal(step.commit()).contains(cause), "{cause}");
    }
    let mut step = engine.transaction();
    (0..=10_000).for_each(|id| _ = step.claim("c", "s", &id.to_string()));
    assert!(refusal(step.commit()).starts_with("TooLarge"));
    assert!(refusal(engine.prune_claims(Duration::MAX)).starts_with("TooLarge"));
    assert!(!engine.is_claimed("c", "s", "good").unwrap());
}

#[test]
fn racing_threads_apply_each_event_once_for_each_consumer() {
    for (durability, events) in [(Durability::Process, 3000), (Durability::Disk, 60)] {
        let directory = tempfile::tempdir().unwrap();
        let (engine, _) = open(directory.path(), durability);
        // A stream for each thread, so that only the claims order them.
        let race = |racer: usize| {
            let effects = engine.declare_stream(StreamSpec::new(racer.to_string())).unwrap();
            (0..events).for_each(|id| _ = handle(&engine, &effects, ["a", "b"][racer % 2], id));
            sorted(&effects)
        };
        let mut applied = thread::scope(|scope| {
            let racers: Vec<_> = (0..8).map(|racer| scope.spawn(move || race(racer))).collect();
            racers.into_iter().flat_map(|racer| racer.join().unwrap()).collect::<Vec<_>>()
        });
        applied.sort();
        let each = |consumer| (0..events).map(move |id| format!("{consumer} {id:06}"));
        assert!(applied.into_iter().eq(each("a").chain(each("b"))));
    }
}

#[test]
fn directory_that_claims_have_filled_can_be_pruned_and_used_again() {
    let (directory, clock) = (tempfile::tempdir().unwrap(), ManualClock::new());
    let options = Engine::options().durability(Durability::Process).max_disk_bytes(512 << 10);
    let engine = options.clock(clock.clone()).open(directory.path()).unwrap();
    let claim = |id: u64| {
        let mut step = engine.transaction();
        step.claim("c", "s", &format!("{id:0100}"));
        step.commit()
    };
    let count = (0..10_000).find(|&id| claim(id).is_err()).unwrap();
    assert!(count > 2000 && refusal(claim(count)).starts_with("Full"), "{count}");
    assert!(refusal(claim(0)).starts_with("AlreadyClaimed"));

    clock.advance(Duration::from_secs(2));
    let pruned = futures_lite::future::block_on(engine.prune_claims_async(Duration::from_secs(1)));
    assert_eq!(pruned.unwrap(), count);
    (0..count / 2).for_each(|id| _ = claim(id).unwrap());
}

/// The child of the next test: handles events amid garbage until it is killed, and prints each.
fn handle_until_killed(directory: &Path) {
    let (engine, effects) = open(directory, Durability::Process);
    let garbage = engine.declare(QueueSpec::new("garbage")).unwrap();
    for id in 0..100_000 {
        if handle(&engine, &effects, "c", id) {
            println!("confirmed {id}");
            garbage.enqueue(&[0_u8; 1000][..]).unwrap();
            garbage.purge().unwrap();
        }
    }
}

#[test]
fn kill_leaves_each_claim_with_its_effect() {
    if let Some(directory) = env::var_os(VICTIM) {
        return handle_until_killed(directory.as_ref());
    }
    let directory = tempfile::tempdir().unwrap();
    for round in 1..=6 {
        let mut child = Command::new(env::current_exe().unwrap())
            .args(["kill_leaves_each_claim", "--nocapture"])
            .env(VICTIM, directory.path())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines().map_while(Result::ok);
        let mut confirmed = lines.filter_map(|line| line.split_once("confirmed ")?.1.parse().ok());
        let early: usize = confirmed.nth(round * 100).unwrap();
        child.kill().unwrap();
        child.wait().unwrap();
        let last = confirmed.fold(early, Ord::max);

        let (engine, effects) = open(directory.path(), Durability::Process);
        let applied = sorted(&effects);
        assert!(applied.len() > last);
        assert!(applied.iter().cloned().eq((0..applied.len()).map(|id| format!("c {id:06}"))));
        for id in 0..applied.len() + 2 {
            let is_claimed = engine.is_claimed("c", "/shop", &id.to_string()).unwrap();
            assert_eq!(is_claimed, id < applied.len(), "{id}");
        }
    }
}
