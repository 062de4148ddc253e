//! Retention, and the disk space that it frees.

use std::time::Duration;

use leaseq::{Durability, Engine, ErrorKind, StreamPosition, StreamSpec, Update};

use crate::rig::{MODES, Rig, compact, drain, fails};

#[test]
fn reader_behind_retention_is_told_the_first_sequence_held() {
    for mode in MODES {
        let rig = Rig::new(mode);
        let stream = rig.engine.declare_stream(StreamSpec::new("s").max_bytes(4)).unwrap();
        let (mut slow, mut live) =
            (stream.follow_with_capacity(0, 1).unwrap(), stream.follow(0).unwrap());
        stream.append_batch(["aa", "bb", "cc"]).unwrap();
        fails(stream.read(0, 1), ErrorKind::Trimmed, "first sequence still held is 2");
        fails(stream.follow(0), ErrorKind::Trimmed, "first sequence still held is 2");
        (0..2).for_each(|_| drop(slow.receive().unwrap()));
        fails(slow.receive(), ErrorKind::Trimmed, "first sequence still held is 2");
        assert_eq!(live.receive().unwrap(), Update::Tip(0));
        (0..2).for_each(|_| fails(live.receive(), ErrorKind::Trimmed, "still held is 2"));
        assert_eq!(stream.stats().unwrap().live_followers, 0);

        stream.append("larger").unwrap();
        let stats = stream.stats().unwrap();
        assert_eq!((stats.first, stats.tip, stats.bytes), (4, 4, 6));
    }
}

#[test]
fn numbering_and_positions_outlive_every_event() {
    let mut rig = Rig::new(Durability::Process);
    let hour = Duration::from_secs(3600);
    let stream = rig.engine.declare_stream(StreamSpec::new("s").max_age(hour)).unwrap();
    let last = stream.append_batch(["a"; 300]).unwrap();
    stream.commit_position("me", last).unwrap();
    rig.clock.advance(hour - Duration::from_millis(1));
    assert_eq!(stream.stats().unwrap().first, 1);
    rig.clock.advance(Duration::from_millis(1));
    compact(&rig);

    let stream = rig.reopen();
    assert_eq!((stream.stats().unwrap().first, stream.tip().unwrap()), (301, last));
    let mut follower = stream.follow(stream.position("me").unwrap().unwrap()).unwrap();
    stream.append("b").unwrap();
    assert_eq!(drain(&mut follower), "tip(300) 301:b");
}

fn small_directory() -> Rig {
    Rig::with(Engine::options().durability(Durability::Process).max_disk_bytes(1 << 20))
}

#[test]
fn retention_lets_twenty_times_the_directory_pass_through_it() {
    let mut rig = small_directory();
    let stream = rig.engine.declare_stream(StreamSpec::new("s").max_bytes(200_000)).unwrap();
    (0..20_000).for_each(|_| _ = stream.append([7; 1000]).unwrap());
    assert!(rig.engine.log_stats().disk_bytes <= 1 << 20);
    assert_eq!(rig.reopen().read(19_800, 1000).unwrap().len(), 200);
}

#[test]
fn full_directory_refuses_appends_and_recovers_through_retention_or_a_drop() {
    let rig = small_directory();
    type Relief = fn(&Engine);
    let reliefs: [Relief; 2] = [
        |engine| drop(engine.declare_stream(StreamSpec::new("s").max_bytes(1000)).unwrap()),
        |engine| _ = engine.drop_stream("s").unwrap(),
    ];
    for relief in reliefs {
        let stream = rig.stream();
        stream.commit_position("me", 0).unwrap();
        let before = stream.tip().unwrap().seq();
        let stored = (0..2000).take_while(|_| stream.append([7; 1000]).is_ok()).count() as u64;
        fails(stream.append([7; 1000]), ErrorKind::Full, "max_disk_bytes");
        assert!(stored > 700, "{stored}");
        assert_eq!(stream.tip().unwrap().seq(), before + stored);
        stream.commit_position("me", before + stored).unwrap();
        relief(&rig.engine);
        rig.stream().append([7; 1000]).unwrap();
    }
}

#[test]
fn position_behind_retention_is_trimmed_and_not_stale_whatever_replay_still_finds() {
    let mut rig = Rig::new(Durability::Process);
    rig.engine.declare_stream(StreamSpec::new("s").max_bytes(1)).unwrap();
    let positions = [(); 3].map(|()| rig.reopen().append("a").unwrap());
    compact(&rig);
    let stream = rig.reopen();
    fails(stream.read(positions[0], 1), ErrorKind::Trimmed, "still held is 3");
    stream.commit_position("late", positions[0]).unwrap();
    assert_eq!(stream.position("late").unwrap(), Some(positions[0]));
    assert_eq!(stream.read(positions[1], 1).unwrap()[0].position(), positions[2]);
}

#[test]
fn new_name_follows_from_the_oldest_event_and_a_known_one_skips_none() {
    let rig = Rig::new(Durability::Process);
    let stream = rig.engine.declare_stream(StreamSpec::new("s").max_bytes(2)).unwrap();
    assert_eq!(drain(&mut stream.follow_named("me").unwrap()), "tip(0)");
    stream.append_batch(["a", "b", "c"]).unwrap();
    assert_eq!(stream.oldest().unwrap().seq(), 1);
    assert_eq!(drain(&mut stream.follow_named("me").unwrap()), "2:b 3:c tip(3)");
    stream.commit_position("me", 2).unwrap();
    assert_eq!(drain(&mut stream.follow_named("me").unwrap()), "3:c tip(3)");
    stream.append_batch(["d", "e"]).unwrap();
    fails(stream.follow_named("me"), ErrorKind::Trimmed, "still held is 4");
}

#[test]
fn oldest_is_a_position_that_every_call_takes() {
    let rig = Rig::new(Durability::Process);
    let stream = rig.engine.declare_stream(StreamSpec::new("s").max_bytes(2)).unwrap();
    let oldest: StreamPosition = "oldest".parse().unwrap();
    assert_eq!((oldest, &*oldest.to_string()), (StreamPosition::OLDEST, "OLDEST"));
    assert_eq!(drain(&mut stream.follow(oldest).unwrap()), "tip(0)");

    stream.append_batch(["a", "b", "c"]).unwrap();
    assert_eq!(stream.read(oldest, 1).unwrap()[0].payload(), "b");
    let mut follower = stream.follow(oldest).unwrap();
    assert_eq!(follower.position(), stream.oldest().unwrap());
    assert_eq!(drain(&mut follower), "2:b 3:c tip(3)");
    stream.commit_position("me", oldest).unwrap();
    assert_eq!(stream.position("me").unwrap(), Some(stream.oldest().unwrap()));
}

#[test]
fn retention_never_overtakes_oldest() {
    let rig = Rig::new(Durability::Process);
    let stream = rig.engine.declare_stream(StreamSpec::new("s").max_bytes(1)).unwrap();
    stream.append("a").unwrap();
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| (0..50_000).for_each(|_| _ = stream.append("a").unwrap()));
        while !writer.is_finished() {
            assert_eq!(stream.read(StreamPosition::OLDEST, 1).unwrap().len(), 1);
            let mut follower = stream.follow_named("new").unwrap();
            let start = follower.position().seq();
            follower.receive().unwrap();
            assert_eq!(follower.position().seq(), start + 1);
        }
    });
}

#[test]
fn follower_from_the_floor_of_a_full_stream_outruns_a_slower_producer() {
    let rig = Rig::new(Durability::Process);
    let stream = rig.engine.declare_stream(StreamSpec::new("s").max_bytes(1000)).unwrap();
    stream.append_batch(["a"; 1500]).unwrap();
    let mut follower = stream.follow(StreamPosition::OLDEST).unwrap();
    for _ in 0..20 {
        stream.append_batch(["b"; 50]).unwrap();
        (0..100).for_each(|_| drop(follower.try_receive().unwrap()));
    }
    drain(&mut follower);
    assert_eq!(follower.position(), stream.tip().unwrap());
}

#[test]
fn lag_counts_the_events_held_and_missed_counts_the_rest() {
    let rig = Rig::new(Durability::Process);
    let spec = StreamSpec::new("s").max_bytes(3).max_age(Duration::from_secs(1));
    let stream = rig.engine.declare_stream(spec).unwrap();
    let behind = || {
        let named = stream.stats().unwrap().positions.remove(0);
        (named.lag, named.missed)
    };
    stream.commit_position("me", stream.append("a").unwrap()).unwrap();
    stream.append_batch(["b", "c", "d"]).unwrap();
    assert_eq!(behind(), (3, 0));
    stream.append_batch(["e", "f"]).unwrap();
    assert_eq!(behind(), (3, 2));
    rig.clock.advance(Duration::from_secs(1));
    assert_eq!(behind(), (0, 5));

    stream.append("g").unwrap();
    rig.clock.advance(Duration::from_secs(1));
    stream.commit_position("me", StreamPosition::OLDEST).unwrap();
    assert_eq!(behind(), (0, 0));
}
