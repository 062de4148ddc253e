//! Killed processes. A child is this binary again, running the test that started it.

use std::collections::{HashSet, VecDeque};
use std::io::{BufRead, BufReader, Read, Write};
use std::ops::ControlFlow;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use leaseq::{
    DeadLetter, Durability, Engine, Message, Nack, Page, Queue, QueueSpec, Receive, rescue,
};

use crate::rig::{PATIENCE, number_of, numbered};

pub(crate) const DIRECTORY: &str = "LEASEQ_CHILD_DIRECTORY";
const ROUND: &str = "LEASEQ_CHILD_ROUND";
const BATCH: u64 = 4;

pub(crate) fn spawn(test: &str, directory: &Path, round: u64) -> Child {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", test, "--include-ignored", "--nocapture"]).stdout(Stdio::piped());
    command.env(DIRECTORY, directory).env(ROUND, round.to_string()).spawn().unwrap()
}

fn open(directory: impl AsRef<Path>, mode: Durability) -> Engine {
    let options = Engine::options().durability(mode).segment_bytes(16 << 10).release_leases(true);
    // Under a limit cuts take no rest, so segments are reused many times in a child's short life.
    options.max_disk_bytes(64 << 20).open(directory).unwrap()
}

fn queues(engine: &Engine) -> [Queue; 2] {
    ["first", "second"]
        .map(|name| engine.declare(QueueSpec::new(name).unlimited_attempts()).unwrap())
}

/// One short write to a pipe, which arrives whole or not at all.
fn tell(what: &str, number: u64) {
    io::stdout().write_all(format!("\n{what} {number}\n").as_bytes()).unwrap();
}

fn produce(queue: &Queue, first: u64) {
    for first in (first..).step_by(BATCH as usize) {
        let style = fastrand::u8(..4);
        let message = |number| {
            let message = Message::owned(numbered(number, fastrand::usize(8..300)));
            match style {
                0 => message.group(format!("g{}", number % 5)).dedupe_key(number.to_string()),
                _ => message,
            }
        };
        queue.enqueue_batch((first..first + BATCH).map(message)).unwrap();
        (first..first + BATCH).for_each(|number| tell("stored", number));
        while queue.stats().unwrap().ready > 300 {
            thread::yield_now();
        }
    }
}

/// Now and then it drops a lease, which compaction then has to carry.
/// It also keeps some payloads, which no reuse of a segment may change.
fn consume(engine: &Engine, from: &Queue, to: &Queue) {
    let mut held = VecDeque::new();
    loop {
        for lease in from.receive_batch(Receive::up_to(3).wait(PATIENCE)).unwrap() {
            let (number, receipt) = (number_of(lease.payload()), lease.receipt());
            if fastrand::u8(..200) == 0 {
                held.push_front((lease.payload().clone(), lease.payload().to_vec()));
                assert!(
                    held.iter().all(|(payload, copy)| payload == copy),
                    "a payload has changed"
                );
                held.truncate(8);
            }
            match fastrand::u8(..100) {
                0 if lease.group().is_none() => {}
                1..10 => assert!(from.nack(receipt, Nack::After(Duration::ZERO)).unwrap()),
                10..40 => {
                    let mut step = engine.transaction();
                    step.ack(from, receipt).enqueue(to, lease.payload());
                    step.commit().unwrap();
                }
                _ => {
                    tell("acking", number);
                    assert!(from.ack(receipt).unwrap());
                    tell("acked", number);
                }
            }
        }
    }
}

/// Ends by itself only if a thread panics, or if its parent has gone.
fn work_until_killed(directory: &str, mode: Durability) -> ! {
    std::panic::set_hook(Box::new(|panic| {
        eprintln!("{panic}");
        std::process::exit(1);
    }));
    let round: u64 = env::var(ROUND).unwrap().parse().unwrap();
    tell("opening", round);
    let engine = &open(directory, mode);
    tell("opened", round);
    let [first, second] = &queues(engine);
    thread::scope(|scope| {
        for producer in 0..3 {
            scope.spawn(move || produce(first, round << 40 | producer << 32));
        }
        for (from, to) in [(first, second), (first, second), (second, first)] {
            scope.spawn(move || consume(engine, from, to));
        }
        thread::sleep(PATIENCE);
        std::process::exit(1)
    })
}

/// What the children have said, and what the last check has shown.
#[derive(Default)]
struct Ledger {
    /// Since the last check, or present at it.
    stored: HashSet<u64>,
    /// Since the last check. Each of these may be there or not.
    acking: HashSet<u64>,
    acked: HashSet<u64>,
    /// How many messages were confirmed as stored, and how many as acknowledged.
    confirmed: (u64, u64),
}

impl Ledger {
    fn read(&mut self, output: &str) {
        for (what, number) in output.lines().filter_map(|line| line.split_once(' ')) {
            let Ok(number) = number.parse() else { continue };
            match what {
                "stored" => _ = self.stored.insert(number),
                "acking" => _ = self.acking.insert(number),
                "acked" => assert!(self.acked.insert(number), "{number} was acknowledged twice"),
                _ => {}
            }
            self.confirmed.0 += u64::from(what == "stored");
            self.confirmed.1 += u64::from(what == "acked");
        }
    }

    fn check(&mut self, engine: &Engine) {
        let mut present = HashSet::new();
        for queue in queues(engine) {
            for message in queue.peek(Page::first(usize::MAX)).unwrap() {
                let number = number_of(message.payload());
                assert!(present.insert(number), "{number} is there twice");
                assert!(!self.acked.contains(&number), "the ack of {number} was undone");
            }
        }
        // What an open has shown, no later kill may take back.
        self.acked.extend(self.acking.difference(&present));
        let known = self.stored.iter().chain(&present).chain(&self.acking);
        for batch in known.map(|number| number / BATCH).collect::<HashSet<_>>() {
            for member in batch * BATCH..(batch + 1) * BATCH {
                let is_known = present.contains(&member) || self.acked.contains(&member);
                assert!(is_known, "{member} is lost");
            }
        }
        (self.stored, self.acking) = (present, HashSet::new());
    }
}

/// How many kills are known to have fallen into each of the hard places.
#[derive(Debug, Default)]
struct Hits {
    recovery: u64,
    torn_tail: u64,
    compaction: u64,
    recycling: u64,
}

impl Hits {
    fn count(&mut self, output: &str, directory: &Path) {
        if !output.contains("\nopened ") {
            self.recovery += 1;
            return;
        }
        let mut names = directory.read_dir().unwrap().map(|file| file.unwrap().path());
        self.recycling +=
            u64::from(names.any(|name| name.extension().is_some_and(|it| it == "free")));
        // A message is in the log twice only between its copying and the deletion of the original.
        let (mut messages, mut has_copy) = (HashSet::new(), false);
        let note = |entry: &rescue::Entry| {
            has_copy = entry.kind == "message" && !messages.insert(entry.summary.clone());
            if has_copy { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let verified = rescue::inspect(directory, note, |_| {}).unwrap();
        self.torn_tail += u64::from(verified.torn_bytes > 0);
        self.compaction += u64::from(has_copy);
    }
}

/// Kills the child within `span` of its having begun to open the engine and then said `bytes`.
fn kill_after(mut child: Child, bytes: u64, span: Duration) -> String {
    let (mut pipe, mut output) = (BufReader::new(child.stdout.take().unwrap()), String::new());
    while !output.contains("\nopening ") && pipe.read_line(&mut output).unwrap() > 0 {}
    pipe.by_ref().take(bytes).read_to_string(&mut output).unwrap();
    thread::sleep(span.mul_f64(fastrand::f64()));
    child.kill().unwrap();
    pipe.read_to_string(&mut output).unwrap();
    assert_eq!(child.wait().unwrap().code(), None, "the child failed by itself");
    output
}

fn survive_kills(test: &str, mode: Durability, most_bytes: u64) {
    if let Ok(directory) = env::var(DIRECTORY) {
        work_until_killed(&directory, mode);
    }
    let directory = tempfile::tempdir().unwrap();
    let (mut ledger, mut hits, mut open_time) =
        (Ledger::default(), Hits::default(), Duration::ZERO);
    let rounds = env::var("LEASEQ_KILLS").map_or(12, |kills| kills.parse().unwrap());
    for round in 1..=rounds {
        let (bytes, span) = match round % 4 {
            3 => (0, open_time),
            _ => (fastrand::u64(most_bytes / 10..most_bytes), Duration::from_millis(2)),
        };
        let output = kill_after(spawn(test, directory.path(), round), bytes, span);
        ledger.read(&output);
        hits.count(&output, directory.path());
        // Otherwise the next child recovers, and may be killed at that.
        if round % 3 == 1 || round == rounds {
            let start = Instant::now();
            let engine = open(&directory, mode);
            open_time = start.elapsed();
            ledger.check(&engine);
        }
    }
    let (stored, acked) = ledger.confirmed;
    println!("{rounds} kills in {mode:?} mode, {stored} messages, {acked} acks, {hits:?}");
    assert!(acked > 0);
    assert!(rounds < 500 || hits.recovery.min(hits.compaction).min(hits.recycling) > 0, "{hits:?}");
}

#[test]
fn kills_lose_nothing_in_process_mode() {
    survive_kills("crash::kills_lose_nothing_in_process_mode", Durability::Process, 400_000);
}

#[test]
fn kills_lose_nothing_in_disk_mode() {
    survive_kills("crash::kills_lose_nothing_in_disk_mode", Durability::Disk, 40_000);
}

#[test]
fn a_message_that_kills_its_consumer_ends_dead() {
    if let Ok(directory) = env::var(DIRECTORY) {
        let jobs = open(directory, Durability::Disk).queue("jobs").unwrap();
        tell("attempt", jobs.try_receive().unwrap().unwrap().attempt().into());
        // No destructor runs, so nothing is closed or synced.
        std::process::exit(9);
    }
    let directory = tempfile::tempdir().unwrap();
    let spec = QueueSpec::new("jobs").max_attempts(3);
    open(&directory, Durability::Disk).declare(spec).unwrap().enqueue("poison").unwrap();
    for attempt in 1..=3 {
        let child =
            spawn("crash::a_message_that_kills_its_consumer_ends_dead", directory.path(), 0);
        let output = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
        assert!(output.contains(&format!("attempt {attempt}")), "{output}");
    }
    let jobs = open(&directory, Durability::Disk).queue("jobs").unwrap();
    assert!(jobs.try_receive().unwrap().is_none());
    let dead = jobs.dead_letters(Page::first(9)).unwrap();
    assert_eq!(
        (dead.len(), dead[0].attempts(), dead[0].reason()),
        (1, 3, DeadLetter::MAX_ATTEMPTS)
    );
}

/// Each message is confirmed and then acknowledged, so a kill leaves the last at most. One that came back from a
/// file's earlier life would be older.
#[test]
fn kills_bring_nothing_back_from_a_reused_segment() {
    const TEST: &str = "crash::kills_bring_nothing_back_from_a_reused_segment";
    let mode =
        |round: u64| if round.is_multiple_of(2) { Durability::Disk } else { Durability::Process };
    if let Ok(directory) = env::var(DIRECTORY) {
        let round = env::var(ROUND).unwrap().parse().unwrap();
        let [jobs, _] = queues(&open(&directory, mode(round)));
        let (mut files, start) = (HashSet::new(), Instant::now());
        for number in (0..).take_while(|_| start.elapsed() < PATIENCE) {
            jobs.enqueue(numbered(number, 3000)).unwrap();
            assert!(jobs.ack(jobs.receive().unwrap().receipt()).unwrap());
            tell("acked", number);
            // The parent begins to count once a file has been seen under two segments' names.
            for file in std::fs::read_dir(&directory).unwrap().flatten() {
                let (name, born) =
                    (file.file_name(), file.metadata().and_then(|it| it.created()).ok());
                let identity = (std::os::unix::fs::DirEntryExt::ino(&file), born);
                if name.to_string_lossy().ends_with(".log")
                    && files.insert((identity, name))
                    && files.iter().filter(|it| it.0 == identity).count() > 1
                {
                    tell("opening", round);
                }
            }
        }
        return;
    }
    for round in 0..8 {
        let directory = tempfile::tempdir().unwrap();
        let output =
            kill_after(spawn(TEST, directory.path(), round), 300, Duration::from_millis(3));
        let last: u64 =
            output.lines().rev().find_map(|it| it.strip_prefix("acked ")).unwrap().parse().unwrap();
        let [jobs, _] = queues(&open(&directory, mode(round)));
        let left = jobs.peek(Page::first(9)).unwrap();
        assert!(left.len() <= 1 && left.iter().all(|it| number_of(it.payload()) == last + 1));
    }
}
