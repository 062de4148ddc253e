//! A deterministic simulation: the shipped engine without its threads, on a disk in memory.
//!
//! [`Dice`] choose every call, every round of upkeep, every move of the clock and every fault. While
//! the engine runs, each answer must be that of a plain [`model`]. A [`ledger`] keeps the values that a
//! crash may leave of each thing in the model, and what an open finds must be among them.

mod callbacks;
mod coverage;
mod crash;
mod dice;
pub(crate) mod disk;
#[cfg(test)]
mod documents;
mod flow_calls;
mod inode;
mod ledger;
mod listings;
mod model;
mod plain_queue;
mod plain_stream;
mod plain_turns;
mod queue_calls;
#[cfg(test)]
mod routing;
#[cfg(test)]
mod schedules;
mod steps;
mod stream_calls;
mod survivors;
#[cfg(test)]
mod tests;
mod transactions;
mod wall_clock;
mod world;

use dice::Dice;
use world::World;

/// Runs the simulation with `choices` in place of its dice, until they are used up.
#[cfg_attr(not(feature = "testing"), allow(unreachable_pub))]
pub fn fuzz_operations(choices: &[u8]) {
    let mut world = World::new(Dice::loaded(choices), false);
    while world.dice.is_loaded() {
        world.step();
    }
    world.finish();
}
