//! The suite that holds every [`QueueStore`] to the same behaviour. Run it on a store of your own.
//!
//! A case uses only the trait's calls, on queues or keys of its own, and moves time only through the
//! manual clock. So cases do not depend on each other, and one that fails does not stop the rest.
//!
//! ```
//! use leaseq::conformance::Suite;
//! use leaseq::{Engine, ManualClock};
//!
//! # let dir = tempfile::tempdir()?;
//! let clock = ManualClock::new();
//! let store = Engine::options().clock(clock.clone()).open(dir.path())?;
//! Suite::new(&store, &clock).only("groups::").run().assert_passed();
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[macro_use]
mod case;

mod by_id;
mod caps;
mod dead_letters;
mod dedupe;
mod documents;
mod expiry;
mod flow;
mod groups;
mod leases;
mod limits;
mod messages;
mod report;
mod schedules;
mod tenants;
mod test_queue;
mod threads;

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use self::case::{Outcome, Stop};
pub use self::documents::check_documents;
pub use self::report::Report;
use self::test_queue::{Case, TestQueue};
use crate::clock::ManualClock;
use crate::store::QueueStore;

const TOPICS: [(&str, &[Case]); 13] = [
    ("messages", messages::CASES),
    ("leases", leases::CASES),
    ("dead_letters", dead_letters::CASES),
    ("groups", groups::CASES),
    ("dedupe", dedupe::CASES),
    ("expiry", expiry::CASES),
    ("caps", caps::CASES),
    ("limits", limits::CASES),
    ("tenants", tenants::CASES),
    ("flow", flow::CASES),
    ("by_id", by_id::CASES),
    ("schedules", schedules::CASES),
    ("threads", threads::CASES),
];

/// A run of the suite on one store.
///
/// Each case declares queues of its own, named `conformance-` and a random part, and purges them at
/// its end. A case that needs a feature which the store does not report is skipped, and another
/// checks that the store refuses that feature.
#[must_use = "nothing happens until it is run"]
pub struct Suite<'a> {
    store: &'a dyn QueueStore,
    clock: &'a ManualClock,
    max_payload_bytes: usize,
    filter: &'a str,
}

impl<'a> Suite<'a> {
    /// `store` takes all its time from `clock`, which the suite advances and nothing else may.
    pub fn new(store: &'a dyn QueueStore, clock: &'a ManualClock) -> Self {
        Self { store, clock, max_payload_bytes: crate::limits::DEFAULT_PAYLOAD_BYTES, filter: "" }
    }

    /// Says what the store's largest payload is, if not 16 MiB. The cases need at least 4 KiB.
    pub fn max_payload_bytes(self, max_payload_bytes: usize) -> Self {
        Self { max_payload_bytes, ..self }
    }

    /// Runs only the cases whose name contains `filter`. A name reads `topic::behaviour`.
    pub fn only(self, filter: &'a str) -> Self {
        Self { filter, ..self }
    }

    /// Runs the cases one after another, and blocks while it does. One that fails, or in which the
    /// store panics, does not stop the rest.
    pub fn run(&self) -> Report {
        let mut report = Report::default();
        for (topic, cases) in TOPICS {
            for (behaviour, case) in cases {
                let name = format!("{topic}::{behaviour}");
                if name.contains(self.filter) {
                    report.add(name, self.run_case(*case));
                }
            }
        }
        report
    }

    fn run_case(&self, case: fn(&TestQueue<'_>) -> Outcome) -> Outcome {
        let queue = TestQueue::new(self.store, self.clock, self.max_payload_bytes);
        let whole = || {
            queue.declare(|spec| spec)?;
            let outcome = case(&queue);
            outcome.and(queue.purge().map(drop).map_err(Stop::from))
        };
        catch_unwind(AssertUnwindSafe(whole)).unwrap_or_else(Stop::panicked)
    }
}

impl fmt::Debug for Suite<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Suite").field("filter", &self.filter).finish_non_exhaustive()
    }
}
