//! Pruning in slices, and the floor that it leaves.

use std::pin::pin;
use std::time::Duration;

use futures_lite::future::{block_on, poll_once};

use super::open;
use crate::claims::Ledger;
use crate::claims::record::ClaimRecord;
use crate::clock::Millis;
use crate::log::Position;
use crate::{Durability, Engine, ManualClock};

const CLAIMS: u64 = 10_000;

fn claim(engine: &Engine, ids: std::ops::Range<u64>) {
    let mut step = engine.transaction();
    ids.for_each(|id| _ = step.claim("c", "s", &id.to_string()));
    step.commit().unwrap();
}

#[test]
fn claims_of_one_instant_go_at_once_and_are_freed_in_slices() {
    let (directory, clock) = (tempfile::tempdir().unwrap(), ManualClock::new());
    let options = Engine::options().durability(Durability::Process).clock(clock.clone());
    let engine = open(&options, directory.path());
    claim(&engine, 0..CLAIMS);
    clock.advance(Duration::from_millis(1));

    let (mut pruning, mut slices) = (pin!(engine.prune_claims_async(Duration::ZERO)), 0);
    let count = loop {
        if let Some(count) = block_on(poll_once(&mut pruning)) {
            break count.unwrap();
        }
        // Between two slices the last to be swept are gone already, and can be made again.
        assert!(!engine.is_claimed("c", "s", "999").unwrap());
        claim(&engine, CLAIMS - 1 - slices..CLAIMS - slices);
        slices += 1;
    };
    assert_eq!((count, slices), (CLAIMS, CLAIMS.div_ceil(512)));

    engine.close().unwrap();
    let engine = open(&options, directory.path());
    let held = (0..CLAIMS).filter(|id| engine.is_claimed("c", "s", &id.to_string()).unwrap());
    assert!(held.eq(CLAIMS - slices..CLAIMS));
}

#[test]
fn prune_that_was_dropped_halfway_stays_done_across_a_reopen() {
    let (directory, clock) = (tempfile::tempdir().unwrap(), ManualClock::new());
    let options = Engine::options().durability(Durability::Process).clock(clock.clone());
    let engine = open(&options, directory.path());
    claim(&engine, 0..2000);
    clock.advance(Duration::from_millis(1));
    assert!(block_on(poll_once(engine.prune_claims_async(Duration::ZERO))).is_none());
    engine.close().unwrap();
    assert_eq!(open(&options, directory.path()).prune_claims(Duration::ZERO).unwrap(), 0);
}

fn claimed(key: &str, time: u64) -> ClaimRecord<'_> {
    ClaimRecord::Claimed { key, time: Millis(time), is_copy: false }
}

#[test]
fn cold_claims_in_any_order_give_the_same_ledger() {
    let pruned = |before| ClaimRecord::Pruned { before: Millis(before) };
    let records = [
        claimed("gone", 4),
        claimed("again", 3),
        claimed("again", 6),
        claimed("again", 8),
        claimed("edge", 5),
        pruned(2),
        pruned(5),
    ];
    for seed in 0..200 {
        let mut order: Vec<_> = records.iter().zip(1..).cycle().take(2 * records.len()).collect();
        fastrand::Rng::with_seed(seed).shuffle(&mut order);
        let mut ledger = Ledger::default();
        order.into_iter().for_each(|(&one, at)| ledger.apply_cold(one, Position(at)));
        let held = ["gone", "again", "edge"].map(|key| ledger.position(key).map(|at| at.0));
        assert_eq!(
            (held, ledger.floor(), ledger.time),
            ([None, Some(4), Some(5)], Millis(5), Millis(8))
        );
        let moves = [(2, 9), (4, 9), (4, 10)];
        let moved =
            moves.map(|(from, to)| ledger.move_record("again", Position(from), Position(to)));
        assert_eq!(moved, [false, true, false]);
    }
}

#[test]
fn claim_that_follows_a_prune_in_the_log_is_held_whatever_its_time() {
    let mut ledger = Ledger::default();
    ledger.apply(ClaimRecord::Pruned { before: Millis(5) }, Position(1));
    ledger.apply(claimed("late", 4), Position(2));
    assert_eq!((ledger.position("late"), ledger.floor()), (Some(Position(2)), Millis(4)));
}
