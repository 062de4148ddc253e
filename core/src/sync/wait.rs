//! Waiting for a condition, or for a value, on a thread or in a task.

use std::time::{Duration, Instant};

use super::shim::Mutex;
use super::signal::Signal;

/// `None` if the timeout is too long to end.
pub(crate) fn deadline(timeout: Duration) -> Option<Instant> {
    Instant::now().checked_add(timeout)
}

pub(crate) fn has_passed(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| Instant::now() >= deadline)
}

/// Blocks until `check` gives a value, or until `deadline`.
pub(crate) fn until<T>(
    signal: &Signal,
    deadline: Option<Instant>,
    mut check: impl FnMut() -> Option<T>,
) -> Option<T> {
    loop {
        let sleeper = signal.listen();
        match check() {
            None if !has_passed(deadline) => sleeper.wait(deadline),
            answer => return answer,
        }
    }
}

/// The async twin of [`until`].
pub(crate) async fn until_async<T>(
    signal: &Signal,
    deadline: Option<Instant>,
    mut check: impl FnMut() -> Option<T>,
) -> Option<T> {
    loop {
        let sleeper = signal.listen();
        if let Some(answer) = check() {
            return Some(answer);
        }
        if has_passed(deadline) {
            return None;
        }
        sleeper.wait_async(deadline).await;
    }
}

/// One value, on its way from one thread to one waiter.
pub(crate) struct Promise<T> {
    value: Mutex<Option<T>>,
    signal: Signal,
}

impl<T> Promise<T> {
    pub(crate) fn new() -> Self {
        Self { value: Mutex::new(None), signal: Signal::new() }
    }

    pub(crate) fn keep(&self, value: T) {
        *self.value.lock() = Some(value);
        self.signal.notify_all();
    }

    pub(crate) fn is_kept(&self) -> bool {
        self.value.lock().is_some()
    }

    pub(crate) fn take(&self) -> T {
        let value = until(&self.signal, None, || self.value.lock().take());
        value.expect("a wait with no deadline ends with a value")
    }

    pub(crate) async fn take_async(&self) -> T {
        let value = until_async(&self.signal, None, || self.value.lock().take()).await;
        value.expect("a wait with no deadline ends with a value")
    }
}
