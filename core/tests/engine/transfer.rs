//! `move_to` and `edit`.

use std::thread;

use leaseq::{ErrorKind, Message, MessageState, Nack, Page, Queue, QueueSpec};

use crate::rig::{MODES, Rig, drain, numbered, secs};

fn payloads(queue: &Queue) -> Vec<String> {
    queue
        .peek(Page::first(99))
        .unwrap()
        .iter()
        .map(|it| it.payload().escape_ascii().to_string())
        .collect()
}

#[test]
fn a_move_keeps_every_option_and_leaves_the_leased_and_the_duplicates() {
    for mode in MODES {
        let rig = Rig::with(|options| options.durability(mode));
        let (engine, jobs) = rig.jobs();
        let other = engine.declare(QueueSpec::new("other")).unwrap();
        other.enqueue(Message::new("own").dedupe_key("taken")).unwrap();
        let rich = Message::new("rich")
            .priority(0)
            .tenant("t")
            .group("g")
            .dedupe_key("k")
            .header("h", "v");
        let messages =
            ["dead".into(), "leased".into(), "plain".into(), rich.delay(secs(5)).ttl(secs(9))];
        let messages =
            messages.into_iter().chain([Message::new("twin").dedupe_key("taken").replace(true)]);
        let ids: Vec<_> = messages.map(|it| jobs.enqueue(it).unwrap().id()).collect();
        jobs.nack(jobs.receive().unwrap().receipt(), Nack::DeadLetter("no".into())).unwrap();
        jobs.receive().unwrap();
        let before = jobs.find(ids[3]).unwrap().unwrap();

        assert_eq!(jobs.move_to(&other, &[&ids[..], &ids[..]].concat()).unwrap(), 3);
        engine.close().unwrap();
        let engine = rig.open();
        let (jobs, other) = (engine.queue("jobs").unwrap(), engine.queue("other").unwrap());
        assert_eq!(
            (payloads(&jobs), payloads(&other)),
            (
                vec!["leased".into(), "twin".into()],
                ["own", "dead", "plain", "rich"].map(String::from).into()
            )
        );
        let stats = jobs.stats().unwrap();
        assert_eq!((stats.dead, stats.discarded), (0, 0));
        let moved = other.peek(Page::first(9)).unwrap().pop().unwrap();
        assert!(
            matches!(moved.state(), MessageState::Delayed { .. }) && moved.expires_at().is_some()
        );
        assert_eq!((moved.state(), moved.expires_at()), (before.state(), before.expires_at()));
        assert_eq!(
            (moved.tenant(), moved.group(), moved.dedupe_key(), moved.header("h")),
            (Some("t"), Some("g"), Some("k"), Some(&b"v"[..]))
        );
        assert_eq!(other.move_to(&jobs, &[moved.id()]).unwrap(), 1);
    }
}

#[test]
fn a_refused_move_moves_nothing_and_discards_nothing() {
    let rig = Rig::new();
    let (engine, jobs) = rig.jobs();
    let small = engine
        .declare(QueueSpec::new("small").max_messages(2).discard_oldest_when_full(true))
        .unwrap();
    small.enqueue("own").unwrap();
    let ids = ["a", "b"].map(|it| jobs.enqueue(it).unwrap().id());
    assert_eq!(jobs.move_to(&small, &ids).unwrap_err().kind(), ErrorKind::Full);
    assert_eq!(jobs.move_to(&jobs, &ids).unwrap_err().kind(), ErrorKind::Invalid);
    assert_eq!(small.move_to(&jobs, &ids).unwrap(), 0);
    assert_eq!([payloads(&jobs), payloads(&small)].concat(), ["a", "b", "own"]);
}

#[test]
fn an_edit_takes_over_the_key_and_the_room_of_its_original() {
    let rig = Rig::new();
    let (engine, jobs) = rig.jobs_with(|it| it.max_messages(1).dedupe_window(secs(60)));
    let id = jobs.enqueue(Message::new("bad").dedupe_key("k")).unwrap().id();
    let lease = jobs.receive().unwrap();
    assert_eq!(jobs.edit(id, b"early").unwrap(), None);
    jobs.nack(lease.receipt(), Nack::DeadLetter("no".into())).unwrap();
    let new = jobs.edit(id, b"good").unwrap().unwrap();
    assert_eq!((new.is_duplicate(), jobs.edit(id, b"late").unwrap()), (false, None));

    engine.close().unwrap();
    let jobs = rig.open().queue("jobs").unwrap();
    assert_eq!(jobs.enqueue(Message::new("again").dedupe_key("k")).unwrap().id(), new.id());
    assert_eq!((payloads(&jobs), jobs.stats().unwrap().dead), (vec!["good".into()], 0));
}

#[test]
fn moves_in_both_directions_beside_a_consumer_lose_and_repeat_nothing() {
    let rig = Rig::with(|options| options.durability(leaseq::Durability::Process));
    let (engine, jobs) = rig.jobs();
    let other = engine.declare(QueueSpec::new("other")).unwrap();
    (0..2000).for_each(|number| _ = jobs.enqueue(numbered(number, 16)).unwrap());
    let shuttle = |from: &Queue, to: &Queue| {
        for _ in 0..200 {
            let ids: Vec<_> =
                from.peek(Page::first(20)).unwrap().iter().map(|it| it.id()).collect();
            from.move_to(to, &ids).unwrap();
        }
    };
    let mut taken = thread::scope(|scope| {
        scope.spawn(|| shuttle(&jobs, &other));
        scope.spawn(|| shuttle(&other, &jobs));
        drain(&jobs)
    });
    taken.extend([drain(&jobs), drain(&other)].concat());
    taken.sort_unstable();
    assert_eq!(taken, Vec::from_iter(0..2000));
}
