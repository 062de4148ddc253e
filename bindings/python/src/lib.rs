//! `leaseq._native`. The doc comments of its classes are their docstrings, and `_native.pyi` has their types.
//!
//! 1. Every call on a store goes through [`calls`], which lets go of the interpreter meanwhile.
//! 2. No thread that Rust has started runs Python. A worker's jobs are fetched by Python's own threads.
//! 3. A message's payload is copied when it is received, so no Python object keeps the log's memory.

mod calls;
mod engine;
mod follower;
mod message;
mod options;
mod queue;
mod records;
mod stream;
mod transaction;
mod values;
mod worker;

#[pyo3::pymodule(name = "_native")]
mod native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        engine::{Engine, in_memory, open_directory, open_url},
        follower::Follower,
        message::{Enqueued, Lease, Message, Peeked},
        queue::Queue,
        stream::Stream,
        transaction::Transaction,
        values::seconds,
        worker::{Job, Worker},
    };

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        leaseq_io::on_signal(crate::calls::is_interrupted);
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
