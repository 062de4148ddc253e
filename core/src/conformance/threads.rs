//! Calls that wait, and calls that race.

use std::panic::resume_unwind;
use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

use super::case::{Outcome, needs};
use super::test_queue::{Case, LEASE_MS, TestQueue, ms, text};
use crate::{ErrorKind, Message, Receive, Result};

cases![
    waiting_receive_wakes_for_an_enqueue_and_for_time,
    waiting_receive_wakes_when_a_group_is_freed,
    receive_that_times_out_takes_nothing,
    racing_receivers_get_each_message_once,
    one_of_racing_settlements_wins,
    racing_receivers_never_share_a_group,
    racing_duplicates_store_one_message,
    racing_enqueues_never_pass_a_cap,
    racing_receivers_never_pass_a_limit,
];

const RACERS: usize = 4;
const ROUNDS: usize = 10;
/// Only a store that fails waits this long.
const PATIENCE: Duration = Duration::from_secs(20);

/// Starts `call` on several threads at once, and gathers the answers.
pub(super) fn race<T: Send>(call: impl Fn() -> Result<T> + Sync) -> Result<Vec<T>> {
    let start = Barrier::new(RACERS);
    let racer = || {
        start.wait();
        call()
    };
    thread::scope(|scope| {
        let racers = [(); RACERS].map(|()| scope.spawn(racer));
        racers.into_iter().map(joined).collect()
    })
}

fn joined<T>(thread: thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| resume_unwind(panic))
}

/// The payloads that a waiting receive gets once `event` has happened.
fn woken_by<T>(q: &TestQueue<'_>, event: impl FnOnce() -> Result<T>) -> Outcome<Vec<String>> {
    let start = Instant::now();
    let leases = thread::scope(|scope| {
        let waiting = scope.spawn(|| q.receive(Receive::up_to(10).wait(PATIENCE)));
        // Lets the receive begin. The case holds, though it shows less, if it has not.
        thread::sleep(ms(20));
        event().and(joined(waiting))
    })?;
    let woke_before_its_timeout = start.elapsed() < PATIENCE;
    expect!(woke_before_its_timeout);
    Ok(leases.iter().map(|lease| text(lease)).collect())
}

fn waiting_receive_wakes_for_an_enqueue_and_for_time(q: &TestQueue<'_>) -> Outcome {
    expect!(woken_by(q, || q.put("a"))?, ["a"]);
    let lapse = || {
        q.pass(LEASE_MS);
        Ok(())
    };
    expect!(woken_by(q, lapse)?, ["a"]);
    Ok(())
}

fn waiting_receive_wakes_when_a_group_is_freed(q: &TestQueue<'_>) -> Outcome {
    needs(q.has.groups)?;
    q.put_all(["a", "b"].map(|payload| Message::new(payload).group("g")))?;
    let holder = q.take("a")?;
    expect!(woken_by(q, || q.ack(&holder))?, ["b"]);
    Ok(())
}

fn receive_that_times_out_takes_nothing(q: &TestQueue<'_>) -> Outcome {
    expect!(q.receive(Receive::up_to(1).wait(ms(20)))?.len(), 0);
    q.put("a")?;
    expect!(q.take("a")?.attempt(), 1);
    Ok(())
}

fn racing_receivers_get_each_message_once(q: &TestQueue<'_>) -> Outcome {
    let sent: Vec<_> = q.put_all(["x"; 60])?.iter().map(|sent| sent.id()).collect();
    let mut leases = Vec::new();
    for _ in 0..sent.len() {
        leases.extend(race(|| q.receive(Receive::up_to(2)))?.concat());
        if leases.len() >= sent.len() {
            break;
        }
    }
    let mut received: Vec<_> = leases.iter().map(|lease| lease.id()).collect();
    received.sort();
    expect!(received, sent);
    Ok(())
}

fn one_of_racing_settlements_wins(q: &TestQueue<'_>) -> Outcome {
    for _ in 0..ROUNDS {
        q.put("a")?;
        let lease = q.take("a")?;
        expect!(race(|| q.give_up(&lease, "no"))?.iter().filter(|&&won| won).count(), 1);
        expect!(race(|| q.redrive(lease.id()))?.iter().filter(|&&won| won).count(), 1);
        let lease = q.take("a")?;
        expect!(race(|| q.ack(&lease))?.iter().filter(|&&won| won).count(), 1);
    }
    Ok(())
}

fn racing_receivers_never_share_a_group(q: &TestQueue<'_>) -> Outcome {
    needs(q.has.groups)?;
    let sent = q.put_all(["x"; ROUNDS].map(|payload| Message::new(payload).group("g")))?;
    for next in sent {
        let leases = race(|| q.receive(Receive::up_to(2)))?.concat();
        expect!(leases.iter().map(|lease| lease.id()).collect::<Vec<_>>(), [next.id()]);
        q.ack(&leases[0])?;
    }
    Ok(())
}

fn racing_duplicates_store_one_message(q: &TestQueue<'_>) -> Outcome {
    needs(q.has.dedupe)?;
    for key in 0..ROUNDS {
        let sent = race(|| q.put(Message::new("x").dedupe_key(key.to_string())))?;
        expect!(sent.iter().filter(|sent| !sent.is_duplicate()).count(), 1);
        expect!(sent.iter().all(|other| other.id() == sent[0].id()));
    }
    expect!(q.stats()?.ready, ROUNDS as u64);
    Ok(())
}

fn racing_enqueues_never_pass_a_cap(q: &TestQueue<'_>) -> Outcome {
    needs(q.has.caps)?;
    for cap in 1..=ROUNDS as u64 {
        q.declare(|spec| spec.max_messages(cap))?;
        race(|| match q.put("x") {
            Err(error) if error.kind() != ErrorKind::Full => Err(error),
            _ => Ok(()),
        })?;
        expect!(q.stats()?.ready, cap);
    }
    Ok(())
}

fn racing_receivers_never_pass_a_limit(q: &TestQueue<'_>) -> Outcome {
    needs(q.has.limits && q.has.tenants)?;
    q.declare(|spec| spec.max_leased(3).max_leased_per_tenant(2))?;
    for _ in 0..ROUNDS {
        q.put_all(["a", "a", "a", "b"].map(|name| Message::new(name).tenant(name)))?;
        let leases = race(|| q.receive(Receive::up_to(1)))?.concat();
        expect!(
            (leases.len(), leases.iter().filter(|it| it.tenant() == Some("a")).count()),
            (3, 2)
        );
        q.purge()?;
    }
    Ok(())
}
