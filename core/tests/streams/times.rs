//! Events' times and headers, and finding one by its time.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use leaseq::{
    Durability, ErrorKind, NewEvent, QueueSpec, Stream, StreamPosition, StreamSpec, Update,
};

use crate::rig::{MODES, Rig};

const MS: Duration = Duration::from_millis(1);
const HOUR: Duration = Duration::from_secs(3600);

fn times(stream: &Stream) -> Vec<SystemTime> {
    stream
        .read(StreamPosition::OLDEST, usize::MAX)
        .unwrap()
        .iter()
        .map(|it| it.appended_at())
        .collect()
}

#[test]
fn headers_and_time_reach_readers_and_followers_and_outlast_a_restart() {
    for mode in MODES {
        let mut rig = Rig::new(mode);
        let stream = rig.stream();
        let mut follower = stream.follow(0).unwrap();
        assert_eq!(follower.receive().unwrap(), Update::Tip(0));
        let event = || NewEvent::new("a").header("x", [0, 255]).header("y", "").header("x", "2");
        stream.append(event()).unwrap();
        stream.append_batch([event(), NewEvent::new("bc")]).unwrap();
        let mut step = rig.engine.transaction();
        step.append(&stream, event());
        step.commit().unwrap();
        assert_eq!(stream.stats().unwrap().bytes, 5);

        let followed = [(); 4].map(|()| follower.receive().unwrap());
        let events = rig.reopen().read(0, 9).unwrap();
        assert_eq!(Vec::from_iter(events.iter().cloned().map(Update::Event)), followed);
        assert_eq!(Vec::from_iter(events.iter().map(|it| it.headers().count())), [3, 3, 0, 3]);
        assert_eq!(
            Vec::from_iter(events[3].headers()),
            [("x", &[0, 255][..]), ("y", b""), ("x", b"2")]
        );
        assert_eq!(
            (events[0].header("x"), events[0].appended_at()),
            (Some(&[0, 255][..]), rig.clock.now())
        );
    }
}

#[test]
fn headers_past_a_limit_store_nothing() {
    let rig = Rig::new(Durability::Process);
    let stream = rig.stream();
    let bad = [
        (NewEvent::new("a").header("", "1"), ErrorKind::Invalid),
        (NewEvent::new("a").header("x", vec![0; 20 << 20]), ErrorKind::TooLarge),
        ((0..65).fold(NewEvent::new("a"), |it, _| it.header("x", "")), ErrorKind::TooLarge),
    ];
    for (event, kind) in bad {
        let mut step = rig.engine.transaction();
        step.append(&stream, "good").append(&stream, event.clone());
        assert_eq!(step.commit().unwrap_err().kind(), kind);
        assert_eq!(stream.append_batch([NewEvent::new("good"), event]).unwrap_err().kind(), kind);
    }
    assert_eq!(stream.tip().unwrap().seq(), 0);
}

#[test]
fn times_stand_still_after_the_wall_clock_has_gone_back_even_if_no_event_is_left() {
    let mut rig = Rig::new(Durability::Process);
    let (stream, start) = (rig.stream(), rig.clock.now());
    for wall_time in [start, start + 2 * HOUR, start - HOUR, start + 3 * HOUR, start] {
        rig.clock.advance(Duration::from_secs(2));
        rig.clock.set_wall_time(wall_time);
        stream.append_with(1, |_| Ok::<_, leaseq::Error>(())).unwrap();
    }
    let expected = [0, 2, 2, 3, 3].map(|hours| start + hours * HOUR);
    assert_eq!((times(&stream), times(&rig.reopen())), (expected.into(), expected.into()));

    let stream = rig.engine.declare_stream(StreamSpec::new("s").max_age(MS)).unwrap();
    let queue = rig.engine.declare(QueueSpec::new("q")).unwrap();
    rig.clock.advance(MS);
    let first = rig.dir.path().join("leaseq-000000000001.log");
    while first.exists() {
        queue.enqueue(vec![0; 10_000]).and_then(|_| queue.purge()).unwrap();
        std::thread::sleep(MS);
    }
    assert_eq!(times(&stream), []);
    let stream = rig.reopen();
    stream.append("later").unwrap();
    assert_eq!(times(&stream), [start + 3 * HOUR]);
}

#[test]
fn seeks_and_reads_agree_with_a_list_through_neighbours_retention_compaction_and_restarts() {
    for seed in 0..6 {
        let (mut rig, mut random) = (Rig::new(Durability::Process), fastrand::Rng::with_seed(seed));
        let most_bytes = [u64::MAX, 60_000][seed as usize % 2];
        let mut stream =
            rig.engine.declare_stream(StreamSpec::new("s").max_bytes(most_bytes)).unwrap();
        let mut all = Vec::<(SystemTime, Vec<u8>)>::new();
        for round in 0..300 {
            let neighbour = rig.engine.declare(QueueSpec::new("q")).unwrap();
            for _ in 0..random.usize(1..8) {
                rig.clock.advance(random.u32(..3) * MS);
                let count = [1, 1, 1, 40][random.usize(..4)];
                let batch =
                    Vec::from_iter((0..count).map(|_| vec![random.u8(..); random.usize(..60)]));
                stream.append_batch(&batch).unwrap();
                all.extend(batch.into_iter().map(|payload| (rig.clock.now(), payload)));
                if round % 50 < 25 {
                    neighbour
                        .enqueue(vec![0; random.usize(..9000)])
                        .and_then(|_| neighbour.purge())
                        .unwrap();
                }
            }
            if random.u8(..60) == 0 {
                stream = rig.reopen();
            }
            let mut bytes = 0;
            let floor = all.iter().rposition(|event| {
                bytes += event.1.len() as u64;
                bytes > most_bytes
            });
            let floor = floor.map_or(0, |index| index + 1);
            let time = all[random.usize(..all.len())].0 + random.u32(..2) * MS;
            for time in [time, UNIX_EPOCH - HOUR, rig.clock.now() + HOUR] {
                let expected = all.partition_point(|event| event.0 < time).max(floor);
                let position = stream.position_at(time).unwrap();
                assert_eq!(position.seq(), expected as u64, "seed {seed}");
                let events = stream.read(position, 300).unwrap();
                let events = events.iter().map(|it| (it.appended_at(), it.payload().to_vec()));
                assert!(events.eq(all[expected..].iter().take(300).cloned()), "seed {seed}");
            }
        }
    }
}
