use std::sync::Arc;

use super::{check, spawn};
use crate::shim::{AtomicBool, Ordering};
use crate::sync::signal::Signal;

#[test]
fn sleeper_never_misses_the_wake_up() {
    check(4, || {
        let shared = Arc::new((Signal::new(), AtomicBool::new(false)));
        let waker = spawn({
            let shared = shared.clone();
            move || {
                shared.1.store(true, Ordering::SeqCst);
                shared.0.notify(1);
            }
        });
        let sleeper = shared.0.listen();
        if !shared.1.load(Ordering::Acquire) {
            sleeper.wait(None);
        }
        assert!(shared.1.load(Ordering::Acquire));
        waker.join().unwrap();
    });
}
