//! What leaseq is compared with, each at its fastest settings.

pub(crate) mod beanstalkd;
pub(crate) mod canned;
pub(crate) mod daemon;
pub(crate) mod file_queues;
pub(crate) mod floor;
pub(crate) mod outside;
pub(crate) mod redis;
pub(crate) mod scanned;
pub(crate) mod serde_envelope;
pub(crate) mod sqlite;
