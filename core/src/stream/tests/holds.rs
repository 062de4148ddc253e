//! What is done under a stream's lock, and who waits for it.

use std::time::Duration;

use tempfile::TempDir;

use super::touched;
use crate::clock::Millis;
use crate::storage::Directory;
use crate::{Durability, Engine, ManualClock, Stream, StreamSpec, Update};

const HOUR: Duration = Duration::from_secs(3600);
const EVENTS: u64 = 200_000;
/// The runs that are freed at once, a search, and a walk through one run.
const MOST_TOUCHED: usize = 450;
const RUN_EVENTS: usize = 256;

struct Rig {
    engine: Engine,
    stream: Stream,
    clock: ManualClock,
    _dir: TempDir,
}

impl Rig {
    fn new(durability: Durability) -> Self {
        let (dir, clock) = (tempfile::tempdir().unwrap(), ManualClock::new());
        let options = Engine::options().durability(durability).clock(clock.clone());
        let engine = options.open_manual(Box::new(Directory::lock(dir.path()).unwrap())).unwrap();
        let stream = engine.declare_stream(spec()).unwrap();
        Self { engine, stream, clock, _dir: dir }
    }

    /// With `EVENTS` of two bytes, whose last hundredth is a second younger than the rest.
    fn filled() -> Self {
        let rig = Self::new(Durability::Process);
        for batch in 1..=100 {
            rig.clock.advance(Duration::from_secs((batch == 100).into()));
            rig.stream.append_batch((0..EVENTS / 100).map(|_| "ab")).unwrap();
        }
        rig
    }

    fn declare(&self, spec: StreamSpec) {
        self.engine.declare_stream(spec).unwrap();
    }
}

fn spec() -> StreamSpec {
    StreamSpec::new("s").max_age(HOUR).max_bytes(2 * EVENTS)
}

#[test]
fn retention_removes_any_number_of_events_and_touches_few() {
    type Cause = fn(&Rig);
    let causes: [(Cause, u64, u64); 4] = [
        (|rig| rig.declare(spec().max_bytes(1001)), EVENTS - 499, 1000),
        (|rig| _ = rig.stream.append(vec![0; 2 * EVENTS as usize - 6]), EVENTS - 2, 2 * EVENTS),
        (|rig| rig.declare(spec().max_age(Duration::from_secs(1))), EVENTS - 1999, 4000),
        (|rig| rig.clock.advance(HOUR), EVENTS + 1, 0),
    ];
    for (cause, first, bytes) in causes {
        let rig = Rig::filled();
        let (stats, count) = touched(|| {
            cause(&rig);
            rig.stream.stats().unwrap()
        });
        assert!(count < MOST_TOUCHED, "{count}");
        assert_eq!((stats.first, stats.bytes), (first, bytes));
        let ((), freed) = touched(|| rig.engine.log().trash.empty());
        assert!(
            freed + 128 >= (first as usize - 1) / RUN_EVENTS,
            "{freed} runs were left to upkeep"
        );
    }
}

#[test]
fn no_call_on_a_long_stream_walks_it() {
    let rig = Rig::filled();
    let stream = &rig.stream;
    let (mut follower, count) = touched(|| stream.follow_with_capacity(0, 1 << 22).unwrap());
    assert!(count <= 5, "{count}");
    assert!(touched(|| (0..512).for_each(|_| _ = follower.receive().unwrap())).1 < 520);
    assert!(touched(|| stream.read(EVENTS / 2, 10).unwrap()).1 < RUN_EVENTS + 15);
    let (position, count) = touched(|| stream.position_at(rig.clock.now()).unwrap());
    assert!(position.seq() == EVENTS / 100 * 99 && count < RUN_EVENTS + 25, "{count}");
    assert_eq!(touched(|| (stream.emit("x").unwrap(), stream.stats().unwrap())).1, 0);
    assert_eq!(touched(|| rig.engine.drop_stream("s").unwrap()), (EVENTS, 0));
    assert!(touched(|| rig.engine.log().trash.empty()).1 >= EVENTS as usize / RUN_EVENTS);
}

#[test]
fn an_append_to_a_full_stream_reads_no_old_event() {
    let rig = Rig::filled();
    assert_eq!(touched(|| (0..1000).for_each(|_| _ = rig.stream.append("cd").unwrap())).1, 0);
    assert_eq!(rig.stream.stats().unwrap().first, 1001);
}

#[test]
fn live_followers_receive_and_get_deltas_while_the_stream_is_locked() {
    let rig = Rig::new(Durability::Process);
    let mut follower = rig.stream.follow(0).unwrap();
    rig.stream.append_batch([""; 1000]).unwrap();
    let _locked = rig.stream.state.contents.lock();
    assert_eq!(rig.stream.emit("x").unwrap(), 1);
    assert_eq!(std::iter::from_fn(|| follower.try_receive().unwrap()).count(), 1002);
}

#[test]
fn an_append_visits_no_follower() {
    let steps = |followers: usize| {
        let rig = Rig::new(Durability::Process);
        let _live: Vec<_> = (0..followers).map(|_| rig.stream.follow(0).unwrap()).collect();
        rig.stream.append("first").unwrap();
        let count = std::rc::Rc::new(std::cell::Cell::new(0));
        let counted = count.clone();
        let hook = move |_| counted.set(counted.get() + 1);
        crate::sync::stepping::watch(hook, || rig.stream.append("x").unwrap());
        assert_eq!(rig.stream.stats().unwrap().live_followers, followers as u64);
        count.get()
    };
    assert_eq!(steps(1), steps(500));
}

#[test]
fn a_commit_completes_while_the_stream_is_locked() {
    let rig = Rig::new(Durability::Disk);
    rig.declare(spec().max_bytes(1));
    let mut follower = rig.stream.follow(0).unwrap();
    assert_eq!(follower.receive().unwrap(), Update::Tip(0));
    rig.stream.append_unawaited(&[b"a", b"b"]).unwrap();
    assert_eq!(follower.try_receive().unwrap(), None);

    let locked = rig.stream.state.contents.lock();
    rig.engine.log().serve_tickets().unwrap();
    assert!(matches!(follower.try_receive().unwrap(), Some(Update::Event(it)) if it.seq() == 1));
    drop(locked);
    let stats = rig.stream.stats().unwrap();
    assert_eq!((stats.first, stats.tip, stats.bytes), (2, 2, 1));
}

#[test]
fn next_tidy_is_when_there_is_something_to_free() {
    let rig = Rig::new(Durability::Process);
    let (state, now) = (&rig.stream.state, || rig.engine.time().now().millis());
    let tidied = || {
        assert!(state.log_floor().is_ok());
        state.next_tidy()
    };
    assert_eq!(tidied(), None);
    let ends = [(); 2].map(|()| {
        rig.clock.advance(Duration::from_secs(1));
        rig.stream.append("a").unwrap();
        now().plus(3_600_000)
    });
    for end in ends {
        assert_eq!(tidied(), Some(end));
        rig.clock.advance(end.since(now()));
        // This raises the floor, and leaves it unwritten.
        rig.stream.stats().unwrap();
        assert_eq!(state.next_tidy(), Some(Millis(0)));
    }
    assert_eq!(tidied(), None);
    rig.declare(StreamSpec::new("s"));
    rig.stream.append("kept for ever").unwrap();
    assert_eq!(tidied(), None);
}
