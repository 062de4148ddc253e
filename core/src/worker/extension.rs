//! Extending the leases of one slot, on a thread of the heartbeat's `Callers`.

use super::job::Interruption;
use super::shared::Shared;
use super::slot::{HeldLease, Stage};

/// The longest wait before a failed extension is tried again.
const RETRY_MS: u64 = 500;

/// Extends the leases that the slot held at `serial`, and sets the time for the next extension.
pub(super) fn extend(shared: &Shared, index: usize, serial: u64) {
    let mutex = &shared.slots[index];
    let held = match mutex.lock() {
        slot if slot.serial == serial => slot.held.clone(),
        _ => return,
    };
    let lose = |held: &HeldLease| {
        let slot = mutex.lock();
        // Once the handler has returned, a refusal only means that its settlement came first.
        let is_handling = slot.serial == serial && slot.stage == Stage::Handling;
        drop(slot);
        held.state.refuse();
        if is_handling && !held.state.is_acked() {
            held.state.interrupt(Interruption::LeaseLost);
        }
    };

    let mut extend_at = shared.now().plus(shared.extend_after_ms());
    let mut failure = None;
    for one in held.iter().filter(|one| !one.state.is_refused() && !one.state.is_acked()) {
        // The store counts the new lease from some time after this, however late its answer comes.
        let asked_at = shared.now();
        match shared.source.queues[one.queue].extend_blocking(one.receipt, shared.visibility()) {
            Ok(true) => one.state.renew(asked_at.plus(shared.visibility_ms)),
            Ok(false) => lose(one),
            Err(error) => {
                if !shared.source.is_transient(&error) {
                    held.iter().for_each(lose);
                }
                extend_at = asked_at.plus(shared.extend_after_ms().div_ceil(4).min(RETRY_MS));
                failure = Some(error);
                break;
            }
        }
    }
    let mut slot = mutex.lock();
    if slot.serial == serial {
        slot.extend_at = extend_at;
    }
    drop(slot);
    if let Some(error) = failure {
        shared.store_failed("extend", error);
    }
}
