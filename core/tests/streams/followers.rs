//! A hundred threads that follow two racing producers, and stall at random.

use std::thread;
use std::time::Duration;

use futures_lite::future::block_on;
use leaseq::{Durability, ErrorKind, Follower, Stream, Update};

use crate::rig::{MODES, Rig};

const FOLLOWERS: usize = 100;
const EVENTS: u64 = 1200;

/// Appends `EVENTS` from two threads, in batches of 1 to 4, between deltas.
fn produce(stream: &Stream) {
    thread::scope(|scope| {
        for producer in 0..2 {
            scope.spawn(move || {
                for step in 0..EVENTS / 5 {
                    stream.emit_keyed([producer], "delta").unwrap();
                    let events = (0..=step % 4).map(|index| format!("{producer} {step} {index}"));
                    stream.append_batch(events).unwrap();
                    thread::sleep(Duration::from_micros(200));
                }
            });
        }
    });
}

struct Listener {
    random: fastrand::Rng,
    seen: Vec<leaseq::StreamEvent>,
    resets: u64,
}

impl Listener {
    fn all() -> Vec<Self> {
        let one =
            |seed| Self { random: fastrand::Rng::with_seed(seed), seen: Vec::new(), resets: 0 };
        (0..FOLLOWERS as u64).map(one).collect()
    }

    fn follow(&mut self, stream: &Stream) -> Follower {
        let after = self.seen.last().map(|event| event.position()).unwrap_or_default();
        stream.follow_with_capacity(after, self.random.usize(1..32)).unwrap()
    }

    /// Listens until it has `count` events, through each of the ways to wait.
    fn listen(&mut self, mut follower: Follower, count: u64) -> leaseq::Result<()> {
        while (self.seen.len() as u64) < count {
            let update = match self.random.u8(..3) {
                0 => follower.receive_timeout(Duration::from_secs(60))?.expect("an update"),
                1 => block_on(follower.receive_async())?,
                _ => follower
                    .wait()
                    .and_then(|()| follower.try_receive())?
                    .map_or_else(|| follower.receive(), Ok)?,
            };
            match update {
                Update::Event(event) => self.seen.push(event),
                Update::Tip(tip) => assert_eq!(tip, self.seen.len() as u64),
                Update::Reset { delivered, tip, .. } => {
                    assert!(delivered == self.seen.len() as u64 && delivered < tip);
                    self.resets += 1;
                }
                _ => {}
            }
            if self.random.u8(..) == 0 {
                thread::sleep(Duration::from_millis(self.random.u64(..30)));
            }
        }
        Ok(())
    }
}

/// Runs all listeners beside `main`, and returns what stopped each.
fn run(
    listeners: &mut [Listener],
    stream: &Stream,
    count: u64,
    main: impl FnOnce(),
) -> Vec<Option<ErrorKind>> {
    thread::scope(|scope| {
        let threads: Vec<_> = (listeners.iter_mut())
            .map(|listener| {
                let follower = listener.follow(stream);
                scope
                    .spawn(move || listener.listen(follower, count).err().map(|error| error.kind()))
            })
            .collect();
        main();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

fn assert_all_have_everything(listeners: &[Listener], stream: &Stream, count: u64) {
    let history = stream.read(0, usize::MAX).unwrap();
    assert!(history.iter().map(|event| event.seq()).eq(1..=count));
    assert!(listeners.iter().all(|listener| listener.seen == history));
    assert!(listeners.iter().any(|listener| listener.resets > 0));
}

#[test]
fn hundred_stalling_followers_each_get_every_event_once_and_in_order() {
    for mode in MODES {
        let rig = Rig::new(mode);
        let (stream, mut listeners) = (rig.stream(), Listener::all());
        assert_eq!(run(&mut listeners, &stream, EVENTS, || produce(&stream)), [None; FOLLOWERS]);
        assert_all_have_everything(&listeners, &stream, EVENTS);
    }
}

#[test]
fn hundred_stalling_followers_resume_across_a_restart() {
    let mut rig = Rig::new(Durability::Process);
    let (stream, mut listeners) = (rig.stream(), Listener::all());
    let ends = run(&mut listeners, &stream, 2 * EVENTS, || {
        produce(&stream);
        rig.engine.close().unwrap();
    });
    assert_eq!(ends, [Some(ErrorKind::Closed); FOLLOWERS]);

    let stream = rig.reopen();
    assert_eq!(run(&mut listeners, &stream, 2 * EVENTS, || produce(&stream)), [None; FOLLOWERS]);
    assert_all_have_everything(&listeners, &stream, 2 * EVENTS);
}

#[test]
fn readers_see_no_gap_while_compaction_moves_the_events() {
    let rig = Rig::new(Durability::Process);
    let stream = rig.stream();
    stream.append_batch((1..=500).map(|seq| seq.to_string())).unwrap();
    thread::scope(|scope| {
        let compaction = scope.spawn(|| (0..10).for_each(|_| crate::rig::compact(&rig)));
        while !compaction.is_finished() {
            let events = stream.read(0, 500).unwrap();
            assert!(
                events
                    .iter()
                    .map(|event| event.payload().to_vec())
                    .eq((1..=500).map(|seq| seq.to_string().into_bytes()))
            );
        }
    });
}

#[test]
fn consume_without_a_peek_takes_nothing_from_a_backlog() {
    let directory = tempfile::tempdir().unwrap();
    let engine = leaseq::Engine::open(directory.path()).unwrap();
    let stream = engine.declare_stream(leaseq::StreamSpec::new("events")).unwrap();
    stream.append_batch(["a", "b", "c"]).unwrap();
    let mut follower = stream.follow(0).unwrap();
    assert!(follower.peek().unwrap().is_some());
    follower.consume();
    let position = follower.position();
    follower.consume();
    assert_eq!(follower.position(), position);
}
