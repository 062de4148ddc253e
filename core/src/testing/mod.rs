//! What tests the engine from inside: the simulation, frozen threads, the format fixtures, and the
//! entry points of the fuzz targets. These need an engine without threads, on a disk in memory.

#[cfg(test)]
mod bad_blocks;
#[cfg(test)]
mod bounded;
#[cfg(test)]
mod claims;
#[cfg(test)]
mod cold;
#[cfg(test)]
mod fixture;
#[cfg(test)]
mod frozen;
#[cfg(feature = "testing")]
pub mod fuzz;
#[cfg(test)]
mod malformed;
mod manual_upkeep;
#[cfg(feature = "testing")]
mod memory;
#[cfg(test)]
mod power;
mod raw;
pub(crate) mod simulation;
