//! `dead_letter_to`, and what a message keeps of its failures.

use std::time::Duration;

use leaseq::{
    DeadLetter, Engine, ErrorKind, ManualClock, Message, Nack, Page, Queue, QueueManifest,
    QueueSpec, Receive, Setting, StoredMessage,
};

use crate::rig::{MODES, PATIENCE, Rig, eventually, secs};

fn routing(name: &str, target: &str) -> QueueSpec {
    QueueSpec::new(name).dead_letter_to(target)
}

fn text<'a>(message: &'a StoredMessage, header: &str) -> Option<&'a str> {
    message.header(header).map(|value| str::from_utf8(value).unwrap())
}

fn kill(queue: &Queue) {
    assert!(queue.nack(queue.receive().unwrap().receipt(), Nack::DeadLetter("no".into())).unwrap());
}

#[test]
fn nack_has_moved_the_dead_letter_when_it_returns() {
    for mode in MODES {
        let rig = Rig::with(|options| options.durability(mode));
        let (engine, jobs) =
            rig.jobs_with(|it| it.dead_letter_to("failed").max_attempts(1).dedupe_window(secs(9)));
        let failed = engine.declare(QueueSpec::new("failed")).unwrap();
        let message =
            Message::new("a").priority(3).group("g").tenant("t").dedupe_key("k").header("own", "1");
        let id = jobs.enqueue(message.clone()).unwrap().id().to_string();
        jobs.nack(jobs.receive().unwrap().receipt(), Nack::Retry(secs(1), "timed out".into()))
            .unwrap();

        let moved = failed.try_receive().unwrap().unwrap();
        assert_eq!(
            (moved.priority(), moved.group(), moved.tenant(), moved.dedupe_key()),
            (3, Some("g"), Some("t"), None)
        );
        let headers: Vec<_> = moved
            .headers()
            .map(|(name, value)| format!("{name}={}", value.escape_ascii()))
            .collect();
        let origin_id = format!("leaseq-origin-id={id}");
        let expected = [
            "own=1",
            "leaseq-origin=jobs",
            &origin_id,
            "leaseq-reason=max attempts exceeded",
            "leaseq-attempts=1",
            "leaseq-last-error=timed out",
            "leaseq-dedupe-key=k",
        ];
        assert_eq!(headers, expected);
        let stats = jobs.stats().unwrap();
        assert_eq!(
            (stats.dead, stats.routed, stats.acked, stats.discarded, stats.bytes),
            (0, 1, 0, 0, 0)
        );
        assert!(jobs.enqueue(message).unwrap().is_duplicate());
    }
}

#[test]
fn lapse_and_expiry_wake_a_receiver_of_the_target_with_no_call_on_the_source() {
    for mode in MODES {
        let rig = Rig::with(|options| options.durability(mode));
        let (engine, jobs) = rig.jobs_with(|it| it.dead_letter_to("failed").max_attempts(1));
        let failed = engine.declare(QueueSpec::new("failed")).unwrap();
        jobs.enqueue_batch([Message::new("lapses"), Message::new("expires").ttl(secs(60))])
            .unwrap();
        jobs.receive().unwrap();
        for reason in [DeadLetter::MAX_ATTEMPTS, DeadLetter::EXPIRED] {
            rig.clock.advance(secs(30));
            let moved = failed.receive_timeout(PATIENCE).unwrap().unwrap();
            assert_eq!(text(&moved, DeadLetter::REASON_HEADER), Some(reason));
            failed.ack(moved.receipt()).unwrap();
        }
    }
}

#[test]
fn what_has_died_while_the_engine_was_closed_has_moved_when_it_is_open() {
    let rig = Rig::new();
    let (engine, jobs) =
        rig.jobs_with(|it| it.dead_letter_to("failed").ttl(secs(1)).discard_dead_after(secs(1)));
    engine.declare(QueueSpec::new("failed")).unwrap();
    jobs.enqueue_batch(["a"; 5000]).unwrap();
    engine.close().unwrap();
    rig.clock.advance(secs(60));
    assert_eq!(rig.open().queue("failed").unwrap().stats().unwrap().ready, 5000);
}

#[test]
fn dead_letters_stay_for_good_if_the_target_is_full_or_gone_or_came_later() {
    let rig = Rig::new();
    let (engine, jobs) = rig.jobs();
    jobs.enqueue_batch(["before", "missing", "moves", "full"]).unwrap();
    kill(&jobs);
    jobs.alter(&[Setting::DeadLetterTo(Some("failed".into()))]).unwrap();
    kill(&jobs);
    let failed = QueueSpec::new("failed").max_messages(1).discard_oldest_when_full(true);
    let failed = engine.declare(failed).unwrap();
    (0..2).for_each(|_| kill(&jobs));
    let moved = failed.receive().unwrap();
    assert!(moved.payload() == "moves" && failed.ack(moved.receipt()).unwrap());
    engine.close().unwrap();

    let dead = rig.open().queue("jobs").unwrap().dead_letters(Page::first(9)).unwrap();
    assert_eq!(Vec::from_iter(dead.iter().map(|it| it.payload())), ["before", "missing", "full"]);
}

#[test]
fn on_a_full_directory_each_dead_letter_moves_or_stays() {
    let rig = Rig::with(|options| options.max_disk_bytes(512 << 10));
    let (engine, jobs) = rig.jobs_with(|it| it.dead_letter_to("failed").ttl(secs(5)));
    let failed = engine.declare(QueueSpec::new("failed")).unwrap();
    let count = (0..).take_while(|_| jobs.enqueue("a").is_ok()).count() as u64;
    rig.clock.advance(secs(5));
    eventually(|| jobs.stats().unwrap().routed > 0);
    engine.close().unwrap();

    let engine = rig.open();
    let held = || {
        engine.queue("jobs").unwrap().stats().unwrap().dead
            + engine.queue(failed.name()).unwrap().stats().unwrap().ready
    };
    eventually(|| held() == count);
}

#[test]
fn a_circle_is_refused_and_changes_nothing() {
    let engine = Engine::in_memory().unwrap();
    let [_, _, c] = [routing("a", "b"), routing("b", "c"), QueueSpec::new("c")]
        .map(|it| engine.declare(it).unwrap());
    let manifest = r#"{"version": 1, "queues": [{"name": "x", "dead_letter_to": "y"}, {"name": "y", "dead_letter_to": "x"}]}"#;
    let refusals = [
        (engine.declare(routing("c", "a")).map(drop), "c -> a -> b -> c"),
        (c.alter(&[Setting::DeadLetterTo(Some("b".into()))]), "c -> b -> c"),
        (engine.declare(routing("d", "d")).map(drop), "d -> d"),
        (engine.declare(routing("d", "$schedules")).map(drop), "dead_letter_to queue name"),
        (QueueManifest::from_bytes(manifest).map(drop), "x -> y -> x"),
    ];
    for (refused, saying) in refusals {
        let error = refused.unwrap_err();
        assert!(
            error.kind() == ErrorKind::Invalid && error.to_string().contains(saying),
            "{error}"
        );
    }
    assert_eq!((c.spec(), engine.queues().unwrap().len()), (QueueSpec::new("c"), 3));
}

#[test]
fn two_declarations_at_once_close_no_circle() {
    let engine = Engine::in_memory().unwrap();
    for round in 0..200 {
        let (a, b) = (format!("a{round}"), format!("b{round}"));
        let declared = std::thread::scope(|scope| {
            let other = scope.spawn(|| engine.declare(routing(&a, &b)).is_ok());
            [engine.declare(routing(&b, &a)).is_ok(), other.join().unwrap()]
        });
        assert!(declared[0] != declared[1]);
    }
}

#[test]
fn last_error_and_deliveries_outlast_releases_lapses_and_a_restart() {
    let rig = Rig::new();
    let (engine, jobs) = rig.jobs_with(|it| it.max_attempts(3));
    let id = jobs.enqueue("a").unwrap().id();
    let error = "é".repeat(600);
    jobs.nack(jobs.receive().unwrap().receipt(), Nack::Retry(Duration::ZERO, error.clone()))
        .unwrap();
    jobs.release(jobs.receive().unwrap().receipt()).unwrap();
    let lease = jobs.receive_batch(Receive::up_to(1).consumer("ann")).unwrap().remove(0);
    assert_eq!((lease.attempt(), lease.deliveries()), (2, 3));
    let peeked = jobs.peek(Page::first(1)).unwrap().remove(0);
    assert!(
        matches!(peeked.state(), leaseq::MessageState::Leased { consumer: Some(name), .. } if name == "ann")
    );
    assert_eq!(peeked.last_error(), Some(&error[..1024]));
    engine.close().unwrap();

    rig.clock.advance(secs(30));
    let jobs = rig.open().queue("jobs").unwrap();
    assert_eq!(jobs.receive().unwrap().deliveries(), 4);
    rig.clock.advance(secs(30));
    let dead = jobs.dead_letters(Page::first(1)).unwrap().remove(0);
    assert_eq!(
        (dead.reason(), dead.last_error()),
        (DeadLetter::MAX_ATTEMPTS, Some(&error[..1024]))
    );
    jobs.redrive(id).unwrap();
    let found = jobs.find(id).unwrap().unwrap();
    assert_eq!((found.attempts(), found.deliveries(), found.last_error()), (0, 4, None));
}

/// One message of the source, as the manual describes it.
struct Plain {
    number: u64,
    lapses_at: Option<u64>,
    expires_at: u64,
    is_dead: bool,
}

#[test]
fn routing_agrees_with_a_plain_model() {
    for seed in 0..100 {
        let (mut random, clock) = (fastrand::Rng::with_seed(seed), ManualClock::new());
        let engine = Engine::options().clock(clock.clone()).open_in_memory().unwrap();
        let spec = routing("jobs", "failed").max_attempts(1).visibility(secs(3)).ttl(secs(7));
        let jobs = engine.declare(spec).unwrap();
        let (mut source, mut target, mut receipts) =
            (Vec::<Plain>::new(), None::<Vec<u64>>, Vec::new());
        let (mut now, mut routes) = (0, true);
        for number in 0..150 {
            let mut killed = None;
            match random.u8(..12) {
                0..=3 => {
                    jobs.enqueue(number.to_string()).unwrap();
                    source.push(Plain {
                        number,
                        lapses_at: None,
                        expires_at: now + 7,
                        is_dead: false,
                    });
                }
                4 | 5 => {
                    let plain = source.iter_mut().find(|it| !it.is_dead && it.lapses_at.is_none());
                    let lease = jobs.try_receive().unwrap();
                    assert_eq!(lease.is_some(), plain.is_some(), "seed {seed}");
                    if let Some((lease, plain)) = lease.zip(plain) {
                        plain.lapses_at = Some(now + 3);
                        receipts.push((plain.number, lease.receipt()));
                    }
                }
                6 => {
                    killed =
                        receipts.pop().filter(|it| jobs.nack(it.1, Nack::After(secs(1))).unwrap())
                }
                7 | 8 => {
                    let by = random.u64(1..4);
                    now += by;
                    clock.advance(secs(by));
                }
                9 => {
                    routes = random.u8(..4) > 0;
                    jobs.alter(&[Setting::DeadLetterTo(routes.then(|| "failed".into()))]).unwrap();
                }
                10 if target.take().is_some() => _ = engine.drop_queue("failed").unwrap(),
                _ => {
                    engine
                        .declare(QueueSpec::new("failed").max_messages(3))
                        .unwrap()
                        .purge()
                        .unwrap();
                    target = Some(Vec::new());
                }
            }
            source.retain_mut(|it| {
                let is_killed = killed.is_some_and(|killed| killed.0 == it.number);
                let dies =
                    !it.is_dead && (is_killed || it.lapses_at.unwrap_or(it.expires_at) <= now);
                it.is_dead |= dies;
                let room = target.as_mut().filter(|held| dies && routes && held.len() < 3);
                room.map(|held| held.push(it.number)).is_none()
            });

            let number_of =
                |it: &StoredMessage| str::from_utf8(it.payload()).unwrap().parse::<u64>().unwrap();
            let moved = engine.queue("failed").ok().map(|it| it.peek(Page::first(9)).unwrap());
            assert_eq!(
                moved.map(|all| Vec::from_iter(all.iter().map(|it| number_of(it)))),
                target,
                "seed {seed}"
            );
            let dead = jobs.dead_letters(Page::first(999)).unwrap();
            let expected = source.iter().filter(|it| it.is_dead).map(|it| it.number);
            assert!(dead.iter().map(|it| number_of(it)).eq(expected), "seed {seed}");
        }
    }
}

#[test]
fn a_dead_letter_with_no_room_for_the_added_headers_stays() {
    let rig = Rig::new();
    let (engine, jobs) = rig.jobs_with(|it| it.dead_letter_to("failed"));
    let failed = engine.declare(QueueSpec::new("failed")).unwrap();
    jobs.enqueue((0..62).fold(Message::new("a"), |it, _| it.header("h", "v"))).unwrap();
    kill(&jobs);
    assert_eq!((jobs.stats().unwrap().dead, failed.stats().unwrap().ready), (1, 0));
}

#[test]
fn a_replace_spares_a_dead_letter_that_has_yet_to_move() {
    let (dir, clock) = (tempfile::tempdir().unwrap(), ManualClock::new());
    let options = Engine::options().clock(clock.clone()).durability(leaseq::Durability::Process);
    let options = options.upkeep(leaseq::Upkeep::Manual);
    let engine = options.open(dir.path()).unwrap();
    _ = engine.declare(QueueSpec::new("failed")).unwrap();
    let jobs = engine.declare(routing("jobs", "failed")).unwrap();
    jobs.enqueue(Message::new("old").dedupe_key("k").ttl(secs(1))).unwrap();
    clock.advance(secs(2));
    jobs.enqueue(Message::new("new").dedupe_key("k").replace(true)).unwrap();
    engine.close().unwrap();
    let engine = options.open(dir.path()).unwrap();
    let first =
        |name| engine.queue(name).unwrap().try_receive().unwrap().unwrap().payload().clone();
    assert_eq!([first("failed"), first("jobs")], ["old", "new"]);
}
