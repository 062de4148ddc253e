//! Counters other than the clock.

pub(crate) mod device;
pub(crate) mod files;
pub(crate) mod heap;
pub(crate) mod processor;
pub(crate) mod transfers;
