//! `LEASEQ_SEEDS=10000` runs more seeds, from `LEASEQ_FIRST_SEED` on if that is set.
//! `LEASEQ_SEED=7` runs one and prints each of its steps.

use std::panic::catch_unwind;

use super::coverage::Coverage;
use super::{Dice, World};
use crate::call::slice::{Slice, TEST_LENGTH};

const SEEDS: u64 = 200;

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect("a number"))
}

/// One seed in sixteen has long lives, in which backlogs grow. Two in three have tiny slices.
fn run(seed: u64, is_verbose: bool) -> World {
    let is_calm = seed.is_multiple_of(16);
    TEST_LENGTH.set([1, 7, Slice::LENGTH][seed as usize % 3]);
    let mut world = World::new(Dice::new(seed, is_calm), is_verbose);
    (0..if is_calm { 1200 } else { 300 }).for_each(|_| world.step());
    world.finish();
    world
}

#[test]
fn no_crash_or_fault_breaks_a_promise() {
    if let Some(seed) = setting("LEASEQ_SEED") {
        return println!("{}", run(seed, true).coverage());
    }
    let (seeds, mut coverage) = (setting("LEASEQ_SEEDS").unwrap_or(SEEDS), Coverage::default());
    let fails = |&seed: &u64| {
        catch_unwind(|| run(seed, false).coverage()).map(|one| coverage.add(&one)).is_err()
    };
    let first = setting("LEASEQ_FIRST_SEED").unwrap_or(0);
    let failed: Vec<u64> = (first..first + seeds).filter(fails).take(5).collect();
    assert!(
        failed.is_empty(),
        "seeds {failed:?} failed; replay one with LEASEQ_SEED={}",
        failed[0]
    );
    println!("{coverage}");
    assert!(seeds < SEEDS || coverage.unreached().is_empty(), "missed {:?}", coverage.unreached());
}

#[test]
fn same_seed_leaves_the_same_bytes() {
    for seed in 1..6 {
        let [first, second] = [(); 2].map(|()| run(seed, false));
        assert_eq!(first.coverage(), second.coverage());
        assert!(first.disk.files() == second.disk.files(), "seed {seed}");
    }
}

#[test]
fn any_bytes_can_stand_in_for_the_dice() {
    let mut rng = fastrand::Rng::with_seed(1);
    let random = std::iter::repeat_with(|| rng.u8(..)).take(3000).collect();
    for choices in [vec![], vec![0; 500], vec![255; 500], random] {
        super::fuzz_operations(&choices);
    }
}
