//! What each format stored can be read for ever, and a newer format is left alone.

use std::fs;
use std::path::Path;

use leaseq::document::{Bodies, DocumentStore, FileStore, Index};
use leaseq::{
    DocumentQueue, ErrorKind, ManualClock, Message, Nack, Page, QueueSpec, QueueStore, Receive,
};

use crate::rig::{JOBS, Site, drain, secs, take};
use crate::second_format;

/// What [`fill`] left in a file store of format 1, without its reserve.
const FIXTURE: &[u8] = include_bytes!("../data/documents-1");

fn spec() -> QueueSpec {
    let spec = QueueSpec::new(JOBS).description("a fixture").owner("tests").max_attempts(3);
    spec.dedupe_window(secs(60)).ttl(secs(900)).discard_expired(true).discard_dead_after(secs(600))
}

fn open(directory: &Path, clock: &ManualClock) -> DocumentQueue<FileStore> {
    DocumentQueue::new(FileStore::open(directory).unwrap()).clock(clock.clone())
}

/// Leaves a document of each kind and a message in each state, a second after the clock's start.
fn fill(directory: &Path) {
    let clock = ManualClock::new();
    let queues = open(directory, &clock);
    queues.declare(spec()).unwrap();
    let messages = [
        Message::new("acked").dedupe_key("window"),
        Message::new("dead").header("trace", "7"),
        Message::new("extended"),
        Message::new("holder").group("g"),
        Message::new("parked").group("g").dedupe_key("taken"),
        Message::new("delayed").delay(secs(10)).priority(9),
        Message::new("discarded").ttl(secs(1)),
        Message::new("ready"),
    ];
    queues.enqueue_batch(JOBS, &messages).unwrap();
    let leases = take(&queues, 4);
    queues.ack(JOBS, leases[0].receipt()).unwrap();
    queues.nack(JOBS, leases[1].receipt(), Nack::DeadLetter("no".into())).unwrap();
    queues.extend(JOBS, leases[2].receipt(), secs(20)).unwrap();
    clock.advance(secs(1));
    queues.stats(JOBS).unwrap();
}

fn assert_filled(directory: &Path) {
    let clock = ManualClock::new();
    clock.advance(secs(1));
    let queues = open(directory, &clock);
    assert_eq!(queues.queues().unwrap(), [spec()]);
    let stats = queues.stats(JOBS).unwrap();
    let counts = [stats.ready, stats.delayed, stats.leased, stats.dead, stats.discarded];
    assert_eq!(counts, [2, 1, 2, 1, 1]);
    let dead = queues.dead_letters(JOBS, Page::first(9)).unwrap().remove(0);
    assert_eq!((dead.reason(), dead.attempts(), dead.header("trace")), ("no", 1, Some(&b"7"[..])));
    for key in ["window", "taken"] {
        assert!(queues.enqueue(JOBS, Message::new("").dedupe_key(key)).unwrap().is_duplicate());
    }
    queues.enqueue(JOBS, Message::new("new").group("g")).unwrap();
    assert_eq!(drain(&queues), ["ready"]);
    clock.advance(secs(19));
    assert_eq!(drain(&queues), ["delayed", "extended"]);
    clock.advance(secs(10));
    assert_eq!(drain(&queues), ["holder", "parked", "new"]);
}

#[test]
fn fixture_of_format_1_holds_what_a_new_store_does() {
    let (old, new) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    fill(new.path());
    assert_filled(new.path());
    fs::write(old.path().join("documents"), FIXTURE).unwrap();
    assert_filled(old.path());
}

#[test]
fn fixture_of_format_2_holds_what_a_new_store_does() {
    let (old, new) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    second_format::fill(&open(new.path(), &ManualClock::new()));
    fs::write(old.path().join("documents"), include_bytes!("../data/documents-2")).unwrap();
    for directory in [new, old] {
        let clock = ManualClock::new();
        second_format::check(&open(directory.path(), &clock), &clock);
    }
}

#[test]
fn file_of_a_newer_format_is_refused_untouched() {
    let (directory, mut newer) = (tempfile::tempdir().unwrap(), FIXTURE.to_vec());
    newer[8] = 2;
    fs::write(directory.path().join("documents"), &newer).unwrap();
    let error = FileStore::open(directory.path()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NewerFormat);
    assert!(error.to_string().contains("format 2, but this leaseq reads up to 1"), "{error}");
    assert_eq!(fs::read(directory.path().join("documents")).unwrap(), newer);
}

#[test]
fn queue_of_a_newer_format_is_refused_untouched() {
    let site = Site::new(|spec| spec);
    site.handle().enqueue(JOBS, "a".into()).unwrap();
    site.set_head("/queues/jobs", |head| head[0] = 3);
    let all = || site.store.scan(Index::Key, " ".."~", 9, Bodies::With).unwrap();
    let (queues, before) = (site.handle(), all());
    let answers = [
        queues.declare(QueueSpec::new(JOBS)),
        queues.enqueue(JOBS, "b".into()).map(drop),
        queues.receive(JOBS, Receive::up_to(1)).map(drop),
        queues.purge(JOBS).map(drop),
    ];
    assert_eq!(answers.map(|answer| answer.unwrap_err().kind()), [ErrorKind::NewerFormat; 4]);
    assert_eq!(all(), before);
}
