//! Random calls, clock moves, compactions and reopens, with every answer checked against a plain model.
//!
//! `LEASEQ_SEEDS=1000` runs more seeds, and `LEASEQ_SEED=7` runs one and prints each of its steps.

mod calls;
mod dice;
mod listings;
mod plain;
mod world;

use std::panic::{AssertUnwindSafe, catch_unwind};

use world::World;

const SEEDS: u64 = 40;
const STEPS: usize = 1500;

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect("a number"))
}

#[test]
fn every_answer_agrees_with_a_plain_model() {
    let only = setting("LEASEQ_SEED");
    let seeds = only.map_or(0..setting("LEASEQ_SEEDS").unwrap_or(SEEDS), |seed| seed..seed + 1);
    let fails = |&seed: &u64| {
        catch_unwind(AssertUnwindSafe(|| World::new(seed, only.is_some()).run(STEPS))).is_err()
    };
    let failed: Vec<u64> = seeds.filter(fails).take(5).collect();
    assert!(failed.is_empty(), "seeds {failed:?} failed; run one with LEASEQ_SEED");
}
