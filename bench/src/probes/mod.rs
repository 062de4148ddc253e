//! Counters other than the clock.

pub(crate) mod device;
pub(crate) mod files;
pub(crate) mod heap;
pub(crate) mod processor;
#[cfg(feature = "postgres")]
pub(crate) mod relay;
pub(crate) mod transfers;
