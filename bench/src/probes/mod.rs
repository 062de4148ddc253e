//! Counters other than the clock.

pub(crate) mod device;
pub(crate) mod heap;
