//! Receiving from a set on a store that can only be asked about one queue at a time.

use std::thread;
use std::time::{Duration, Instant};

use super::port::QueueStore;
use crate::api::{Lease, Receive};
use crate::error::Result;
use crate::handles::QueueSet;
use crate::queue::set::Gathered;

const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

pub(super) fn receive_any<'s>(
    store: &(impl QueueStore + ?Sized),
    set: &'s QueueSet,
    request: &Receive,
) -> Result<Vec<(&'s str, Lease)>> {
    request.check()?;
    let (started, mut pause) = (Instant::now(), SHORTEST_PAUSE);
    loop {
        let leases = ask_each(store, set, request, vec![false; set.queues().len()])?;
        let left = request.parts().wait.saturating_sub(started.elapsed());
        if !leases.is_empty() || left.is_zero() {
            return Ok(leases);
        }
        thread::sleep(pause.min(left));
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

/// Asks in turn, until the request is met or each queue has given a short answer. Those for which `is_spent` is set are
/// passed over.
pub(crate) fn ask_each<'s>(
    store: &(impl QueueStore + ?Sized),
    set: &'s QueueSet,
    request: &Receive,
    mut is_spent: Vec<bool>,
) -> Result<Vec<(&'s str, Lease)>> {
    let mut open = is_spent.iter().filter(|is_spent| !**is_spent).count();
    let mut gathered = Gathered::new(request.parts());
    while open > 0 && gathered.wants_more() {
        let Some((member, count)) = set.rotation().lock().next(gathered.rest.count) else { break };
        if !is_spent[member] {
            let leases = match store
                .receive(set.name(member), request.part(count, gathered.rest.max_bytes))
            {
                Ok(leases) => leases,
                Err(error) if gathered.leases.is_empty() => return Err(error),
                // The leases must reach the caller. The next call meets the error again, if it lasts.
                Err(_) => {
                    set.rotation().lock().turn_to(member);
                    break;
                }
            };
            is_spent[member] = leases.len() < count;
            open -= usize::from(is_spent[member]);
            leases.into_iter().for_each(|lease| gathered.add(&**set.name(member), lease));
        }
        if is_spent[member] {
            set.rotation().lock().end_turn(member);
        }
    }
    Ok(gathered.leases)
}
