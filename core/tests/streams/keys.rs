//! Appends with a dedupe key.

use std::collections::BTreeMap;
use std::time::Duration;

use leaseq::{ErrorKind, NewEvent, QueueSpec, StreamSpec};

use crate::rig::{MODES, Rig, fails};

fn keyed(key: &str) -> NewEvent<&'static str> {
    NewEvent::new("event").header("h", "v").dedupe_key("overridden").dedupe_key(key)
}

#[test]
fn keys_follow_a_plain_model_through_batches_transactions_and_restarts() {
    for (seed, mode) in (0..).zip(MODES) {
        let (mut rig, mut dice) = (Rig::new(mode), fastrand::Rng::with_seed(seed));
        let spec = StreamSpec::new("s").dedupe_window(Duration::from_secs(10));
        let mut stream = rig.engine.declare_stream(spec.clone()).unwrap();
        let (mut now, mut tip, mut holders) = (0, 0, BTreeMap::<String, (u64, u64)>::new());
        for _ in 0..300 {
            let keys: Vec<_> = (0..dice.usize(1..4)).map(|_| dice.u8(..30).to_string()).collect();
            let expect = |key: &String| {
                if holders.get(key).is_none_or(|&(_, at)| at + 10 <= now) {
                    tip += 1;
                    holders.insert(key.clone(), (tip, now));
                }
                holders[key].0
            };
            let expected: Vec<_> = keys.iter().map(expect).collect();
            if dice.bool() {
                let last = stream.append_batch(keys.iter().map(|key| keyed(key))).unwrap();
                assert_eq!(Some(&last.seq()), expected.last());
            } else {
                let mut step = rig.engine.transaction();
                keys.iter().for_each(|key| _ = step.append(&stream, keyed(key)));
                assert_eq!(
                    Vec::from_iter(step.commit().unwrap().appended.iter().map(|it| it.seq())),
                    expected
                );
            }
            let pause = dice.u64(..2);
            rig.clock.advance(Duration::from_secs(pause));
            now += pause;
            if dice.u8(..25) == 0 {
                stream = rig.reopen();
            }
        }
        assert_eq!((stream.tip().unwrap().seq(), stream.spec()), (tip, spec));
        assert_eq!(Vec::from_iter(stream.read(0, 1).unwrap()[0].headers()), [("h", &b"v"[..])]);
    }
}

#[test]
fn a_bad_key_or_window_is_refused_and_stores_nothing() {
    let rig = Rig::new(MODES[0]);
    let stream = rig.stream();
    fails(stream.append_batch([keyed("a"), keyed("")]), ErrorKind::Invalid, "a dedupe key");
    fails(stream.append(keyed(&"a".repeat(257))), ErrorKind::TooLarge, "a dedupe key");
    let never = StreamSpec::new("s").dedupe_window(Duration::ZERO);
    fails(rig.engine.declare_stream(never), ErrorKind::Invalid, "dedupe_window");
    assert_eq!(stream.append(keyed("a")).unwrap().seq(), 1);
}

#[test]
fn a_transaction_does_not_outlive_the_event_that_its_duplicate_stands_for() {
    for is_lost in [false, true] {
        let options = leaseq::Engine::options().durability(MODES[0]).upkeep(leaseq::Upkeep::Manual);
        let (rig, copy) = (Rig::with(options), tempfile::tempdir().unwrap());
        let (stream, done) = (rig.stream(), rig.engine.declare(QueueSpec::new("done")).unwrap());
        rig.engine.sync().unwrap();
        stream.append(NewEvent::new("the original").dedupe_key("k")).unwrap();
        let mut step = rig.engine.transaction();
        step.append(&stream, keyed("k")).enqueue(&done, "appended");
        step.commit().unwrap();

        // The directory as a power cut may leave it.
        for file in std::fs::read_dir(rig.dir.path()).unwrap().map(Result::unwrap) {
            let mut bytes = std::fs::read(file.path()).unwrap();
            let at = bytes
                .iter()
                .take(1 << 16)
                .zip(0..)
                .find(|(_, at)| bytes[*at..].starts_with(b"the original"))
                .map(|it| it.1);
            at.filter(|_| is_lost).into_iter().for_each(|at| bytes[at] = 0);
            std::fs::write(copy.path().join(file.file_name()), bytes).unwrap();
        }
        let engine = rig.options.open(copy.path()).unwrap();
        let kept = (
            engine.stream("s").unwrap().tip().unwrap().seq(),
            engine.queue("done").unwrap().stats().unwrap().ready,
        );
        assert_eq!(kept, if is_lost { (0, 0) } else { (1, 1) });
    }
}
