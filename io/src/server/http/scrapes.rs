//! Sharing a store's census between scrapes. Anyone may ask for the metrics, and a store counts all its messages for them.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use tokio::task::spawn_local;
use tokio::time::timeout;

use crate::metrics::Census;
use crate::served::Served;

/// How long a scrape waits for a census. It then makes do with the last.
const PATIENCE: Duration = Duration::from_secs(5);
/// One that has taken this long is used again, for so many times as long.
const COSTLY: Duration = Duration::from_millis(250);
const REST_FACTOR: u32 = 4;
/// When the next begins this long after one has ended, and is slow, the old one is not shown.
const OLDEST: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(super) struct Scrapes {
    /// With its end, and until when no other is taken.
    last: RefCell<Option<(Rc<Census>, Instant, Instant)>>,
    is_running: Cell<bool>,
    ended: Notify,
}

impl Scrapes {
    /// At most one census of a store is taken at a time.
    pub(super) async fn census(self: &Rc<Self>, served: &Served) -> Rc<Census> {
        if served.engine().is_some() {
            return Census::of(served).await.into();
        }
        if self.last.borrow().as_ref().is_none_or(|last| last.2 <= Instant::now()) {
            if !self.is_running.replace(true) {
                spawn_local(self.clone().take(served.clone()));
            }
            timeout(PATIENCE, self.ended.notified()).await.ok();
        }
        let last = self
            .last
            .borrow()
            .clone()
            .filter(|last| last.1.elapsed() < OLDEST || Instant::now() < last.2);
        last.map_or_else(|| Census::Away.into(), |last| last.0)
    }

    async fn take(self: Rc<Self>, served: Served) {
        let (began, census) = (Instant::now(), Census::of(&served).await);
        let is_costly = began.elapsed() > COSTLY && !matches!(census, Census::Away);
        let rest = if is_costly { began.elapsed() * REST_FACTOR } else { Duration::ZERO };
        self.last.replace(Some((census.into(), Instant::now(), Instant::now() + rest)));
        self.is_running.set(false);
        self.ended.notify_waiters();
    }
}
