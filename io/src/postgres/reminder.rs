//! Notifying a moment after a commit that has left that to another, which may have failed. See `leaseq_tell`.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;
use std::{mem, thread};

use leaseq::internal::{Mutex, PerProcess, spawn};

use super::pool::Pool;
use super::query::Query;

const PAUSE: Duration = Duration::from_millis(100);

/// The topics to tell of. While there are any, a thread is on its way to do so.
pub(super) struct Reminders(PerProcess<Mutex<BTreeSet<String>>>);

impl Reminders {
    pub(super) fn new() -> Self {
        Self(PerProcess::new())
    }

    fn topics(&self) -> &Mutex<BTreeSet<String>> {
        self.0.get_or_init(Mutex::default)
    }
}

pub(super) fn add(pool: &Arc<Pool>, untold: Vec<String>) {
    let mut topics = pool.reminders.topics().lock();
    let start = || {
        let pool = pool.clone();
        spawn("leaseq-reminder", move || run(&pool)).is_ok()
    };
    if !untold.is_empty() && (!topics.is_empty() || start()) {
        topics.extend(untold);
    }
}

fn run(pool: &Pool) {
    thread::sleep(PAUSE);
    let topics = mem::take(&mut *pool.reminders.topics().lock());
    if let Err(error) = pool.run(Query::tell(topics.into_iter().collect())) {
        tracing::debug!(%error, "receivers that have not heard of a change find it at their slow poll");
    }
}
