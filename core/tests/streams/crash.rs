//! Killed processes, lost sectors and damage.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use leaseq::{Durability, Engine, EngineOptions, ErrorKind, QueueSpec, StreamSpec};
use tempfile::TempDir;

use crate::rig::{Rig, fails, segments};

const VICTIM: &str = "LEASEQ_STREAM_VICTIM";

fn options() -> EngineOptions {
    Engine::options().durability(Durability::Process).flush_interval(Duration::from_secs(3600))
}

/// The child of the next test: threads append until it is killed, and print what was confirmed.
fn append_until_killed(dir: &Path) {
    let engine = options().segment_bytes(16 << 10).open(dir).unwrap();
    let stream = engine.declare_stream(StreamSpec::new("s").max_bytes(60_000)).unwrap();
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                for _ in 0..1_000_000 {
                    let last = stream.append_batch([[1; 100], [2; 100], [3; 100]]).unwrap();
                    stream.commit_position("me", last).unwrap();
                    println!("confirmed {last}");
                }
            });
        }
    });
}

#[test]
fn kill_leaves_every_confirmed_batch_whole_and_no_gap() {
    if let Some(dir) = env::var_os(VICTIM) {
        return append_until_killed(dir.as_ref());
    }
    let dir = tempfile::tempdir().unwrap();
    for round in 1..=8 {
        let mut child = Command::new(env::current_exe().unwrap())
            .args(["kill_leaves_every_confirmed_batch", "--nocapture"])
            .env(VICTIM, dir.path())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        let mut confirmed = lines.filter_map(|line| line.split_once("confirmed ")?.1.parse().ok());
        let early: leaseq::StreamPosition = confirmed.nth(round * 300).unwrap();
        child.kill().unwrap();
        child.wait().unwrap();
        let last = confirmed.fold(early, |a, b| std::cmp::max_by_key(a, b, |it| it.seq()));

        let stream = options().open(dir.path()).unwrap().stream("s").unwrap();
        let stats = stream.stats().unwrap();
        assert!(stats.tip.is_multiple_of(3) && stats.first == stats.tip - 599, "{stats:?}");
        let events = stream.read(stats.first - 1, usize::MAX).unwrap();
        assert!(events.iter().map(|event| event.seq()).eq(stats.first..=stats.tip));
        assert!(
            events
                .iter()
                .all(|event| event.payload()[..] == [(1 + (event.seq() + 2) % 3) as u8; 100])
        );
        stream.read(last, 1).unwrap();
        stream.read(stream.position("me").unwrap().unwrap(), 1).unwrap();
    }
}

/// A copy of a directory in which `lose` has changed the segments' bytes.
fn image(dir: &Path, mut lose: impl FnMut(&mut Vec<u8>)) -> TempDir {
    let copy = tempfile::tempdir().unwrap();
    fs::copy(dir.join("leaseq.mark"), copy.path().join("leaseq.mark")).unwrap();
    for segment in segments(dir) {
        // The spare may be in the making.
        let Ok(mut bytes) = fs::read(&segment) else { continue };
        lose(&mut bytes);
        fs::write(copy.path().join(segment.file_name().unwrap()), bytes).unwrap();
    }
    copy
}

fn wipe(text: &'static str) -> impl FnMut(&mut Vec<u8>) {
    move |bytes| {
        if let Some(at) = bytes.windows(text.len()).position(|window| window == text.as_bytes()) {
            bytes[at..at + text.len()].fill(0);
        }
    }
}

#[test]
fn position_that_power_loss_took_back_is_refused_even_once_its_number_is_reused() {
    let rig = Rig::with(options());
    let stream = rig.stream();
    let [kept, lost, _] =
        ["first", "second", "third"].map(|payload| stream.append(payload).unwrap());
    stream.commit_position("me", lost).unwrap();
    let dir = image(rig.dir.path(), wipe("second"));

    let engine = options().open(dir.path()).unwrap();
    let stream = engine.stream("s").unwrap();
    assert_eq!((stream.tip().unwrap(), stream.position("me").unwrap()), (kept, None));
    assert!(engine.open_report().torn_bytes > 0);
    fails(stream.follow(lost), ErrorKind::StalePosition, "taken back");
    assert_eq!(stream.append("another").unwrap().seq(), lost.seq());
    engine.close().unwrap();

    // The voided third event has a predecessor now, and must not come back.
    let stream = options().open(dir.path()).unwrap().stream("s").unwrap();
    fails(stream.follow(lost), ErrorKind::StalePosition, "was taken back by power loss");
    assert!(stream.read(kept, 9).unwrap().iter().map(|event| event.payload()).eq(["another"]));
    assert_eq!(stream.read(lost.seq(), 9).unwrap(), []);
}

/// Events go from a stream to a queue and on to another stream, each step in a transaction.
#[test]
fn any_loss_of_unsynced_sectors_leaves_each_step_done_once_or_not_at_all() {
    let rig = Rig::with(options());
    let (input, jobs) = (rig.stream(), rig.engine.declare(QueueSpec::new("jobs")).unwrap());
    let output = rig.engine.declare_stream(StreamSpec::new("out")).unwrap();
    let payload = |seq: u64| format!("{seq:0200}");
    input.append_batch((1..=20).map(payload)).unwrap();
    for seq in 1..=40 {
        input.append(payload(seq + 20)).unwrap();
        let mut step = rig.engine.transaction();
        step.commit_position(&input, "me", seq)
            .enqueue(&jobs, leaseq::Message::owned(payload(seq)));
        step.commit().unwrap();
        let (job, mut step) = (jobs.receive().unwrap(), rig.engine.transaction());
        step.ack(&jobs, job.receipt()).append(&output, job.payload().clone());
        step.commit().unwrap();
    }
    let mut outcomes = std::collections::BTreeSet::new();
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let dir = image(rig.dir.path(), |bytes| {
            let sectors = bytes.chunks_mut(512).skip(1);
            sectors.filter(|_| random.u8(..40) == 0).for_each(|sector| sector.fill(0));
            bytes.truncate(random.usize(8192..100_000));
        });
        let engine = options().release_leases(true).open(dir.path()).unwrap();
        let [input, output] = ["s", "out"].map(|name| engine.stream(name).unwrap());
        let payloads = |stream: &leaseq::Stream| {
            stream.read(0, 99).unwrap().into_iter().map(|event| event.into_payload())
        };
        assert!(payloads(&input).eq((1..=input.tip().unwrap().seq()).map(payload)), "seed {seed}");

        let done = input.position("me").unwrap().unwrap_or_default().seq();
        let jobs = engine.queue("jobs").unwrap().receive_batch(leaseq::Receive::up_to(99)).unwrap();
        let results = payloads(&output).chain(jobs.iter().map(|job| job.payload().clone()));
        assert!(results.eq((1..=done).map(payload)), "seed {seed}");
        outcomes.insert(done);
    }
    assert!(outcomes.len() > 10, "{outcomes:?}");
}

#[test]
fn damaged_event_fails_the_open_or_is_named_to_readers() {
    let rig = Rig::with(options());
    let stream = rig.stream();
    ["first", "second", "third"].iter().for_each(|payload| _ = stream.append(payload).unwrap());
    rig.engine.close().unwrap();
    let dir = image(rig.dir.path(), wipe("second"));
    fails(options().open(dir.path()), ErrorKind::Damaged, "offset");

    let stream = options().skip_damage(true).open(dir.path()).unwrap().stream("s").unwrap();
    assert_eq!(stream.read(0, 9).unwrap().len(), 1);
    fails(stream.read(1, 9), ErrorKind::Damaged, "events 2 to 2");
    assert_eq!(stream.read(2, 9).unwrap()[0].payload(), "third");
    assert_eq!(stream.append("fourth").unwrap().seq(), 4);
}
