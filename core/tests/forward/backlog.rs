//! The backlog as an ordinary queue, and as a stored format.

use std::os::unix::fs::FileExt;
use std::time::Duration;

use leaseq::forward::{Outbox, Replicator, Sent};
use leaseq::{Durability, Engine, ErrorKind, Message, Page, QueueManifest, QueueSpec};

use crate::rig::Fate::{Fail, Take};
use crate::rig::{Rig, SECOND, undo};

macro_rules! fixture {
    ($name:literal) => {
        &include_bytes!(concat!("../data/backlog-v1/", $name))[..]
    };
}

/// An outbox whose sink has failed once, so that these messages are kept.
fn keeping(rig: &Rig, spec: QueueSpec, texts: &[&str]) -> Outbox {
    rig.engine.declare(spec).unwrap();
    let outbox = rig.outbox();
    rig.sinks[0].will(&[Fail]);
    texts.iter().for_each(|&text| assert_eq!(outbox.send(text).unwrap(), Sent::Deferred));
    outbox
}

fn everything() -> Message<'static> {
    let message = Message::new("one").priority(7).delay(SECOND * 5).ttl(SECOND * 86_400);
    message.group("ada").dedupe_key("k-1").header("trace", "a1").header("trace", b"\xff")
}

#[test]
fn manifest_sets_the_time_to_live_and_the_caps() {
    let rig = Rig::new();
    let manifest =
        r#"{ "version": 1, "queues": [{ "name": "a", "ttl_ms": 10000, "max_messages": 2 }] }"#;
    let manifest = QueueManifest::from_bytes(manifest).unwrap();
    manifest.apply(&rig.engine).unwrap();
    let outbox = rig.outbox();
    rig.sinks[0].will(&[Fail]);
    outbox.send("1").unwrap();
    outbox.send(Message::new("2").ttl(SECOND * 20)).unwrap();
    let error = outbox.send("3").unwrap_err();
    assert_eq!(error.sinks()[0].keep_failure.as_ref().unwrap().kind(), ErrorKind::Full);

    rig.clock.advance(SECOND * 10);
    outbox.process().unwrap();
    assert_eq!(rig.sinks[0].taken(), ["2"]);
    assert_eq!(rig.reports(), ["a Full: 3", "a expired: 1"]);
    let (stats, queue) = (outbox.stats().unwrap(), rig.engine.queue("a").unwrap().stats().unwrap());
    assert_eq!((stats.discarded, stats.not_kept, queue.discarded, queue.dead), (1, 1, 1, 0));
}

#[test]
fn what_the_queue_discards_itself_is_reported_by_count() {
    let rig = Rig::new();
    let spec = QueueSpec::new("a").max_messages(2).discard_oldest_when_full(true);
    let outbox = keeping(&rig, spec, &["1", "2", "3", "4", "5"]);
    rig.clock.advance(SECOND);
    outbox.process().unwrap();
    assert_eq!(rig.sinks[0].taken(), ["4", "5"]);
    assert_eq!(rig.reports(), ["a discarded 3: "]);
    assert_eq!(outbox.stats().unwrap().discarded, 3);
}

#[test]
fn what_expires_between_runs_is_reported_once() {
    for (discard_expired, report) in [(false, "a expired: 1"), (true, "a discarded 1: ")] {
        let mut rig = Rig::new();
        let spec = QueueSpec::new("a").ttl(SECOND).discard_expired(discard_expired);
        drop(keeping(&rig, spec, &["1"]));
        for _ in 0..3 {
            rig.restart(SECOND * 10);
            rig.outbox().process().unwrap();
        }
        assert_eq!(rig.reports(), [report]);
    }
}

#[test]
fn operator_can_pause_lease_discard_and_purge() {
    let rig = Rig::new();
    let outbox = keeping(&rig, QueueSpec::new("a"), &["1", "2", "3"]);
    let queue = rig.engine.queue("a").unwrap();
    queue.try_receive().unwrap().unwrap();
    queue.pause().unwrap();
    assert!(queue.discard(queue.peek(Page::first(2)).unwrap()[1].id()).unwrap());
    rig.clock.advance(SECOND);
    outbox.process().unwrap();
    assert_eq!((rig.sinks[0].calls(), rig.reports()), (1, vec!["a discarded 1: ".to_owned()]));
    queue.resume().unwrap();
    outbox.process().unwrap();
    assert_eq!(rig.sinks[0].taken(), ["1", "3"]);

    rig.sinks[0].will(&[Fail]);
    outbox.send("4").unwrap();
    assert_eq!(queue.purge().unwrap(), 1);
    outbox.process().unwrap();
    assert_eq!(rig.reports(), ["a discarded 1: "]);
    assert_eq!(outbox.send("5").unwrap(), Sent::Delivered);
}

#[test]
fn purge_during_a_resend_reports_what_the_sink_did_not_get() {
    for (fate, report) in [(Take, "a discarded 2: "), (Fail, "a discarded 3: ")] {
        let mut rig = Rig::new();
        drop(keeping(&rig, QueueSpec::new("a"), &["1", "2", "3"]));
        let queue = rig.engine.queue("a").unwrap();
        let purging = move |_: &Message<'_>| {
            assert_eq!(queue.purge().unwrap(), 3);
            fate.answer()
        };
        Outbox::open_with(&rig.engine, "a", purging, &rig.options).unwrap().process().unwrap();
        rig.restart(SECOND);
        rig.outbox().process().unwrap();
        assert_eq!(rig.reports(), [report]);
    }
}

#[test]
fn kept_message_goes_on_with_what_is_left_of_its_time_to_live() {
    let mut rig = Rig::new();
    let outbox = keeping(&rig, QueueSpec::new("a").ttl(SECOND * 100), &["none"]);
    outbox.send(Message::new("own").ttl(SECOND * 10).delay(SECOND * 7)).unwrap();
    outbox.send(Message::new("past").ttl(SECOND * 4)).unwrap();
    drop(outbox);
    rig.restart(SECOND * 4);
    rig.outbox().process().unwrap();
    let sent = rig.sinks[0].messages();
    let times = Vec::from_iter(sent.iter().map(|it| (it.parts().ttl, it.parts().delay.as_secs())));
    assert_eq!(times, [(None, 0), (Some(SECOND * 6), 3)]);
    assert_eq!(rig.reports(), ["a expired: past"]);
}

#[test]
fn dropped_backlog_holds_nothing_back() {
    let rig = Rig::new();
    let outbox = keeping(&rig, QueueSpec::new("a"), &["1"]);
    rig.engine.drop_queue("a").unwrap();
    assert_eq!(outbox.process().unwrap_err().kind(), ErrorKind::NoQueue);
    assert_eq!(outbox.send("2").unwrap(), Sent::Delivered);
}

#[test]
fn backlog_that_has_filled_the_disk_still_drains() {
    let rig =
        Rig::with(Engine::options().durability(Durability::Process).max_disk_bytes(256 << 10));
    let replicator = rig.replicator();
    rig.sinks[1].set_down(true);
    let text = |number: usize| format!("{number:0300}");
    let is_kept = |number: &usize| {
        let error = replicator.send(text(*number)).unwrap_err();
        error.sinks().get(1).is_some_and(|sink| sink.keep_failure.is_none())
    };
    let kept = (0..10_000).take_while(is_kept).count();
    assert!((100..10_000).contains(&kept), "{kept}");

    rig.sinks[1].set_down(false);
    rig.clock.advance(SECOND);
    replicator.process().unwrap();
    let pairs = (0..kept).flat_map(|number| [text(number), format!("undo {}", text(number))]);
    assert!(rig.sinks[1].taken().into_iter().eq(pairs));
}

#[test]
fn backlog_serves_one_sink_and_needs_a_name_of_its_own() {
    let rig = Rig::new();
    let open = |name: &str| Outbox::open(&rig.engine, name, rig.sinks[0].clone()).map(drop);
    let first = rig.outbox();
    for name in ["a", "a.state", "A", ""] {
        assert_eq!(open(name).unwrap_err().kind(), ErrorKind::Invalid, "{name:?}");
    }
    assert_eq!(open(&"a".repeat(59)).unwrap_err().kind(), ErrorKind::TooLarge);
    drop(first);
    let [a, b] = rig.sinks.clone();
    Replicator::open(&rig.engine, ("a", a), ("a", b), undo).unwrap_err();
    open("a").unwrap();
    open(&"a".repeat(58)).unwrap();
}

#[test]
fn foreign_or_newer_queue_is_refused_untouched() {
    let newer = [b"LQFW\x03", &fixture!("single")[5..]].concat();
    let cut = &fixture!("pair")[..40];
    let cases = [
        (&newer[..], ErrorKind::NewerFormat, "has format 3, and this leaseq reads format"),
        (b"resize 42", ErrorKind::Invalid, "was not kept there for a sink"),
        (cut, ErrorKind::Invalid, "was not kept there for a sink"),
    ];
    for ((payload, kind, text), name) in
        cases.into_iter().flat_map(|it| [(it, "a"), (it, "a.state")])
    {
        let rig = Rig::new();
        let queue = rig.engine.declare(QueueSpec::new(name)).unwrap();
        queue.enqueue(payload).unwrap();
        let error = Outbox::open(&rig.engine, "a", rig.sinks[0].clone()).unwrap_err();
        assert_eq!(error.kind(), kind);
        assert!(error.to_string().contains(text), "{error}");
        assert_eq!((queue.stats().unwrap().ready, queue.spec()), (1, QueueSpec::new(name)));
        assert_eq!(rig.engine.queues().unwrap().len(), 1);
    }
}

#[test]
fn foreign_message_stops_the_processor_until_it_is_discarded() {
    let rig = Rig::new();
    let outbox = keeping(&rig, QueueSpec::new("a"), &["1"]);
    let queue = rig.engine.queue("a").unwrap();
    let stray = queue.enqueue("resize 42").unwrap().id();
    outbox.send("2").unwrap();
    rig.clock.advance(SECOND);
    for _ in 0..2 {
        assert!(outbox.process().unwrap_err().to_string().contains(&stray.to_string()));
    }
    queue.discard(stray).unwrap();
    outbox.process().unwrap();
    assert_eq!(rig.sinks[0].taken(), ["1", "2"]);
}

#[test]
fn records_of_version_1_are_read() {
    let rig = Rig::new();
    let backlog = rig.engine.declare(QueueSpec::new("a")).unwrap();
    backlog.discard(backlog.enqueue("reported already").unwrap().id()).unwrap();
    backlog
        .enqueue_batch([fixture!("single"), fixture!("pair"), fixture!("compensation")])
        .unwrap();
    let state = rig.engine.declare(QueueSpec::new("a.state")).unwrap();
    state.enqueue_batch([fixture!("owed"), fixture!("intent"), fixture!("reported")]).unwrap();

    rig.replicator().process().unwrap();
    let first = ["undo zero", "one", "two", "undo two", "undo three", "four", "undo four"];
    assert_eq!(rig.sinks[0].taken(), first);
    assert_eq!(rig.sinks[1].taken(), ["four", "undo four"]);
    assert_eq!(
        format!("{:?}", rig.sinks[0].messages()[1].parts()),
        format!("{:?}", everything().parts())
    );
    assert_eq!(rig.reports(), [""; 0]);
}

#[test]
fn pair_that_does_not_say_it_is_unsent_outlives_the_ttl_and_keeps_its_place() {
    let mut rig = Rig::new();
    let backlog = rig.engine.declare(QueueSpec::new("a").ttl(SECOND)).unwrap();
    backlog.enqueue(fixture!("pair")).unwrap();
    rig.restart(SECOND * 100);
    let replicator = rig.replicator();
    assert!(!replicator.wait_until_empty(Duration::ZERO).unwrap());
    rig.clock.advance(SECOND * 100);
    replicator.process().unwrap();
    assert_eq!(rig.sinks[0].taken(), ["two", "undo two"]);
    assert_eq!(rig.reports(), [""; 0]);
}

#[test]
fn records_are_written_as_version_1() {
    let rig = Rig::new();
    rig.sinks[0].will(&[Fail]);
    rig.outbox().send(everything()).unwrap();
    let stored = rig.engine.queue("a").unwrap().peek(Page::first(1)).unwrap();
    assert_eq!(stored[0].payload(), fixture!("single"));
}

#[test]
fn options_of_flow_control_are_written_and_read_as_version_2() {
    const FIXTURE: &[u8] = include_bytes!("../data/backlog-v2/single");
    let mut rig = Rig::new();
    let (outbox, at) =
        (keeping(&rig, QueueSpec::new("a"), &["first"]), rig.clock.now() + SECOND * 60);
    outbox
        .send(
            Message::new("a")
                .tenant("t")
                .dedupe_key("k")
                .replace(true)
                .max_delay(SECOND)
                .deliver_at(at),
        )
        .unwrap();
    let stored = rig.engine.queue("a").unwrap().peek(Page::first(2)).unwrap();
    assert!(FIXTURE.starts_with(b"LQFW\x02") && stored[1].payload() == FIXTURE);
    drop((outbox, stored));
    rig.restart(SECOND);
    rig.outbox().process().unwrap();
    let sent = rig.sinks[0].messages();
    let parts = sent[1].parts();
    assert_eq!(
        (parts.tenant, parts.replaces, parts.max_delay, parts.deliver_at),
        (Some("t"), true, Some(SECOND), Some(at))
    );
}

#[test]
fn damaged_entry_is_named_and_discarding_it_frees_the_rest() {
    let rig = Rig::new();
    let outbox = keeping(&rig, QueueSpec::new("a"), &["soon damaged", "2"]);
    let backlog = rig.engine.queue("a").unwrap();
    let id = backlog.peek(Page::first(1)).unwrap()[0].id();
    for path in std::fs::read_dir(&rig.dir).unwrap().map(|file| file.unwrap().path()) {
        let bytes = std::fs::read(&path).unwrap_or_default();
        if let Some(offset) = bytes.windows(12).position(|bytes| bytes == b"soon damaged") {
            let file = std::fs::File::options().write(true).open(path).unwrap();
            file.write_at(b"!", offset as u64).unwrap();
        }
    }
    rig.clock.advance(SECOND);
    let error = outbox.process().unwrap_err();
    assert!(error.to_string().starts_with(&format!("message {id} of queue")), "{error}");

    assert!(backlog.discard(id).unwrap());
    outbox.process().unwrap();
    assert_eq!(rig.sinks[0].taken(), ["2"]);
    assert_eq!(rig.reports(), ["a discarded 1: "]);
}
