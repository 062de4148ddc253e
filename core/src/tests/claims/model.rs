//! Random claims, prunes, compactions and reopens, with every answer checked against a plain map.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;

use super::{add_garbage, open, options};
use crate::{Durability, Engine, ErrorKind, ManualClock, QueueSpec};

/// Joined without a separator, some of these would make equal keys.
const PARTS: [&str; 4] = ["a", "aa", "aaa", "é b"];

type Claim = [&'static str; 3];

#[derive(Default)]
struct Plain {
    made_at: BTreeMap<Claim, u64>,
    effects: u64,
    now_ms: u64,
}

impl Plain {
    fn commit(&mut self, claims: &[Claim], is_refused: bool) -> Result<(), ErrorKind> {
        if (1..claims.len()).any(|index| claims[..index].contains(&claims[index])) {
            return Err(ErrorKind::Invalid);
        } else if is_refused {
            return Err(ErrorKind::Full);
        } else if claims.iter().any(|claim| self.made_at.contains_key(claim)) {
            return Err(ErrorKind::AlreadyClaimed);
        }
        self.made_at.extend(claims.iter().map(|&claim| (claim, self.now_ms)));
        self.effects += 1;
        Ok(())
    }

    fn prune(&mut self, age_ms: u64) -> u64 {
        let before = self.made_at.len();
        self.made_at.retain(|_, made_at| self.now_ms - *made_at <= age_ms);
        (before - self.made_at.len()) as u64
    }

    fn compare(&self, engine: &Engine, seed: u64) {
        for claim @ [consumer, source, id] in (0..64).map(numbered) {
            let is_claimed = engine.is_claimed(consumer, source, id).unwrap();
            assert_eq!(is_claimed, self.made_at.contains_key(&claim), "seed {seed}: {claim:?}");
        }
        let effects = engine.queue("effects").unwrap().stats().unwrap().ready;
        assert_eq!(effects, self.effects, "seed {seed}");
    }
}

fn numbered(number: usize) -> Claim {
    [1, 4, 16].map(|unit| PARTS[number / unit % 4])
}

fn commit(engine: &Engine, claims: &[Claim], is_refused: bool) -> Result<(), ErrorKind> {
    let mut step = engine.transaction();
    claims.iter().for_each(|[consumer, source, id]| _ = step.claim(consumer, source, id));
    step.enqueue(&engine.queue(if is_refused { "full" } else { "effects" }).unwrap(), "effect");
    step.commit().map(drop).map_err(|error| error.kind())
}

fn run(seed: u64) {
    let (mut random, mut plain, clock) =
        (Rng::with_seed(seed), Plain::default(), ManualClock::new());
    // In memory where the system offers that, since thousands of syncs prove nothing here.
    let directory = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    let mode = if seed.is_multiple_of(3) { Durability::Disk } else { Durability::Process };
    let options = options(mode).clock(clock.clone());
    let mut engine = open(&options, directory.path());
    engine.declare(QueueSpec::new("effects")).unwrap();
    engine.declare(QueueSpec::new("full").max_messages(1)).unwrap().enqueue("only").unwrap();
    for _ in 0..600 {
        match random.u8(..40) {
            0..20 => {
                let claims: Vec<_> =
                    (0..random.u8(1..4)).map(|_| numbered(random.usize(..64))).collect();
                let is_refused = random.u8(..8) == 0;
                let expected = plain.commit(&claims, is_refused);
                assert_eq!(commit(&engine, &claims, is_refused), expected, "seed {seed}");
            }
            20..28 => {
                let step_ms = random.u64(..10);
                plain.now_ms += step_ms;
                clock.advance(Duration::from_millis(step_ms));
            }
            28..30 => {
                let age_ms = random.u64(..120);
                let count = engine.prune_claims(Duration::from_millis(age_ms)).unwrap();
                assert_eq!(count, plain.prune(age_ms), "seed {seed}");
            }
            30..35 => add_garbage(&engine, random.usize(..6)),
            35..39 => engine.reclaim_by_hand().unwrap(),
            _ => {
                engine.close().unwrap();
                engine = open(&options, directory.path());
                plain.compare(&engine, seed);
            }
        }
    }
    plain.compare(&engine, seed);
}

#[test]
fn claims_agree_with_a_plain_map() {
    (0..24).for_each(run);
}
