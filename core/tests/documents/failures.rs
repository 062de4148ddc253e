//! A store that fails at each call in turn, before the call or after applying it.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use leaseq::{ErrorKind, Lease, Message, Nack, QueueSpec, QueueStore, Receive, Result};

use crate::rig::{JOBS, Site, Verdict, drain, secs, text};

const GROUPS: [&str; 2] = ["g", "h"];

/// What the script has been told.
#[derive(Default)]
struct Ledger {
    tried: Vec<Vec<String>>,
    confirmed: BTreeSet<String>,
    acked: BTreeSet<String>,
    /// Their enqueue failed, with an outcome that is known.
    refused: BTreeSet<String>,
    /// An ack or a purge of them was applied, or said that it may have been.
    in_doubt: BTreeSet<String>,
}

struct Script<'a> {
    site: &'a Site,
    queues: &'a dyn QueueStore,
    ledger: Ledger,
}

/// Its first letter names its group, and it is its own dedupe key.
fn member(name: &str) -> Message<'_> {
    Message::new(name).group(&name[..1]).dedupe_key(name)
}

fn settings(spec: QueueSpec) -> QueueSpec {
    spec.max_attempts(2).dedupe_window(secs(50))
}

fn may_have_applied<T>(answer: &Result<T>) -> bool {
    answer.as_ref().err().is_none_or(|error| error.is_outcome_unknown())
}

impl Script<'_> {
    /// Makes every kind of write that a queue has.
    fn run(&mut self) -> Result<()> {
        self.put(&[member("g1"), member("g2"), member("h1").delay(secs(5)), "plain".into()])?;
        self.put(&[member("h2").ttl(secs(20)), member("h3").ttl(secs(20))])?;
        self.queues.stats(JOBS)?;
        self.put(&[member("g3").priority(9)])?;
        let first = self.take(["g3", "plain", "h2"])?;
        self.queues.extend(JOBS, first[0].receipt(), secs(10))?;
        self.ack(&first[1..2])?;
        self.queues.nack(JOBS, first[0].receipt(), Nack::After(secs(1)))?;
        self.site.pass(30);
        let second = self.take(["g3", "h1"])?;
        self.queues.release(JOBS, second[1].receipt())?;
        self.site.pass(30);
        let third = self.take(["g1", "h1"])?;
        self.queues.nack(JOBS, third[0].receipt(), Nack::DeadLetter("no".into()))?;
        self.queues.redrive(JOBS, third[0].id())?;
        self.queues.redrive_all(JOBS)?;
        self.queues.declare(settings(QueueSpec::new(JOBS)).description("changed"))?;
        let fourth = self.take(["g3"])?;
        self.ack(&[third[1].clone(), fourth[0].clone()])?;
        self.site.pass(5);
        let fifth = self.take(["g1", "h2"])?;
        self.ack(&fifth[..1])?;
        self.site.pass(45);
        self.take(["g2"])?;
        let purged = self.queues.purge(JOBS);
        if may_have_applied(&purged) {
            self.ledger.in_doubt.extend(self.ledger.confirmed.clone());
        }
        purged.map(drop)
    }

    fn put(&mut self, messages: &[Message<'_>]) -> Result<()> {
        let name = |it: &Message<'_>| String::from_utf8(it.parts().payload.into()).unwrap();
        self.ledger.tried.push(messages.iter().map(name).collect());
        let answers = self.queues.enqueue_batch(JOBS, messages);
        if !may_have_applied(&answers) {
            self.ledger.refused.extend(messages.iter().map(name));
        }
        answers?;
        self.ledger.confirmed.extend(messages.iter().map(name));
        Ok(())
    }

    #[track_caller]
    fn take<const N: usize>(&mut self, expected: [&str; N]) -> Result<Vec<Lease>> {
        let leases = self.queues.receive(JOBS, Receive::up_to(10))?;
        assert_eq!(Vec::from_iter(leases.iter().map(text)), expected);
        Ok(leases)
    }

    fn ack(&mut self, leases: &[Lease]) -> Result<()> {
        let receipts: Vec<_> = leases.iter().map(Lease::receipt).collect();
        let count = self.queues.ack_batch(JOBS, &receipts);
        if may_have_applied(&count) {
            self.ledger.in_doubt.extend(leases.iter().map(text));
        }
        assert_eq!(count?, leases.len());
        self.ledger.acked.extend(leases.iter().map(text));
        Ok(())
    }
}

/// `heir` takes over, with nobody's help but the clock's.
fn assert_recovers(site: &Site, heir: &dyn QueueStore, ledger: &Ledger) {
    site.pass(100);
    heir.redrive_all(JOBS).unwrap();
    let drained = drain(heir);
    let left: BTreeSet<_> = drained.iter().cloned().collect();
    assert_eq!(left.len(), drained.len(), "{drained:?}");
    assert!(left.is_disjoint(&(&ledger.acked | &ledger.refused)), "{left:?}");
    assert!(ledger.confirmed.is_subset(&(&left | &ledger.in_doubt)), "{left:?}");
    for batch in ledger.tried.iter().filter(|batch| !ledger.confirmed.contains(&batch[0])) {
        assert!([0, batch.len()].contains(&batch.iter().filter(|it| left.contains(*it)).count()));
    }

    site.pass(100);
    assert!(drain(heir).is_empty());
    assert_eq!(site.keys(), [""; 0]);
    for name in ledger.tried.concat().iter().filter(|name| GROUPS.contains(&&name[..1])) {
        assert!(!heir.enqueue(JOBS, member(name)).unwrap().is_duplicate());
        assert_eq!(drain(heir), [name.as_str()]);
    }
}

/// Runs the script once for each of its calls and each way to fail it. The store then stays away from
/// that handle, until it `comes_back` or for ever.
fn fail_each_call(comes_back: bool) {
    for verdict in [Verdict::FailBefore, Verdict::FailAfter] {
        for fatal in 0.. {
            let (site, calls) = (Site::new(settings), AtomicUsize::new(0));
            let is_back = AtomicBool::new(false);
            let queues = site.watched(|_| match calls.fetch_add(1, SeqCst) {
                call if call < fatal || is_back.load(SeqCst) => Verdict::Pass,
                call if call == fatal => verdict,
                _ => Verdict::FailBefore,
            });
            let mut script = Script { site: &site, queues: &queues, ledger: Ledger::default() };
            let outcome = script.run();
            println!("{verdict:?} at call {fatal}: {outcome:?}");
            is_back.store(comes_back, SeqCst);
            let other = site.handle();
            assert_recovers(
                &site,
                if comes_back { &queues as &dyn QueueStore } else { &other },
                &script.ledger,
            );
            match outcome {
                Err(error) => assert_eq!(error.kind(), ErrorKind::Unavailable),
                Ok(()) if fatal > 50 => break,
                Ok(()) => panic!("the script made only {fatal} calls"),
            }
        }
    }
}

#[test]
fn process_that_dies_at_any_call_leaves_no_group_or_key_stuck() {
    fail_each_call(false);
}

#[test]
fn handle_that_loses_its_store_at_any_call_goes_on_when_that_is_back() {
    fail_each_call(true);
}

#[test]
fn purge_that_dies_between_its_writes_leaves_the_rest_of_a_group_deliverable() {
    let site = Site::new(|spec| spec);
    let members: Vec<_> = (0..1010).map(|n| Message::owned(n.to_string()).group("g")).collect();
    site.handle().enqueue_batch(JOBS, &members).unwrap();
    let writes = AtomicUsize::new(0);
    let dying = site.watched(|is_write| match writes.fetch_add(is_write.into(), SeqCst) {
        0 => Verdict::Pass,
        _ => Verdict::FailBefore,
    });
    assert!(dying.purge(JOBS).unwrap_err().is_outcome_unknown());
    assert_eq!(drain(&site.handle()), Vec::from_iter((1000..1010).map(|n| n.to_string())));
    assert_eq!(site.keys(), [""; 0]);
}
