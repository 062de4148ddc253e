//! The engine passes the conformance suite, and stores with one fault each do not.

mod wrapped;

use std::time::Duration;

use leaseq::conformance::{Report, Suite};
use leaseq::{Durability, Engine, ManualClock, Nack, QueueFeatures, QueueStore};
use wrapped::{Bench, PAYLOAD_BYTES, Wrapped};

fn run_changed(only: &str, change: impl FnOnce(&mut Wrapped)) -> Report {
    let bench = Bench::new();
    let mut store = bench.wrapped();
    change(&mut store);
    Suite::new(&store, &bench.clock).max_payload_bytes(PAYLOAD_BYTES).only(only).run()
}

#[track_caller]
fn assert_caught(case: &str, words: &str, fault: impl FnOnce(&mut Wrapped)) {
    let report = run_changed(case.split("::").next().unwrap(), fault);
    let is_caught = report.failures().any(|it| it.0.starts_with(case) && it.1.contains(words));
    assert!(is_caught && report.to_string().contains(case), "{report}");
    assert!(std::panic::catch_unwind(|| report.assert_passed()).is_err());
}

#[test]
fn engine_passes_in_both_modes() {
    for durability in [Durability::Disk, Durability::Process] {
        let (dir, clock) = (tempfile::tempdir().unwrap(), ManualClock::new());
        let options = Engine::options().durability(durability).clock(clock.clone());
        let engine = options.open(dir.path()).unwrap();
        let report = Suite::new(&engine, &clock).run();
        report.assert_passed();
        assert_eq!(report.skipped().count(), 0);
        assert!(engine.queues().unwrap().iter().all(|queue| queue.stats().unwrap().bytes == 0));
    }
}

#[test]
fn store_without_features_passes_and_skips_their_cases() {
    let report = run_changed("", |store| store.features = QueueFeatures::NONE);
    report.assert_passed();
    assert!(report.skipped().any(|case| case.starts_with("groups::")));
    assert!(report.passed().any(|case| case.starts_with("limits::missing_feature")));
}

#[test]
#[should_panic = "0 passed"]
fn run_of_no_case_is_no_pass() {
    run_changed("no such case", |_| {}).assert_passed();
}

#[test]
fn release_that_spends_the_attempt_is_caught() {
    assert_caught("leases::release_spends_no_attempt", "leases.rs", |store| {
        store.release = |engine, queue, it| engine.nack(queue, it, Nack::After(Duration::ZERO));
    });
}

#[test]
fn ack_that_always_answers_true_is_caught() {
    assert_caught("leases::stale_receipt", "should be true, but is false", |store| {
        store.ack_batch = |engine, queue, all| engine.ack_batch(queue, all).map(|_| all.len());
    });
}

#[test]
fn batch_that_is_stored_in_part_is_caught() {
    assert_caught("caps::message_cap", "Full", |store| {
        store.enqueue_batch = |engine, queue, messages| {
            messages.iter().map(|message| engine.enqueue(queue, message.clone())).collect()
        };
    });
}

#[test]
fn receive_that_does_not_wait_is_caught() {
    assert_caught("threads::waiting_receive_wakes", "but is []", |store| {
        store.receive =
            Box::new(|engine, queue, it| engine.receive(queue, it.wait(Duration::ZERO)));
    });
}

#[test]
fn listing_in_the_wrong_order_is_caught() {
    assert_caught("dead_letters::pages_are_in_id_order", "should be", |store| {
        store.dead_letters =
            |engine, queue, page| Ok(engine.dead_letters(queue, page)?.into_iter().rev().collect());
    });
}

#[test]
fn setting_that_is_ignored_is_caught() {
    assert_caught("dedupe::window_runs_from_the_ack", "is_duplicate: false", |store| {
        store.declare = |engine, spec| engine.declare(spec.dedupe_window(Duration::ZERO)).map(drop);
    });
}

#[test]
fn panic_fails_its_case_and_names_it() {
    assert_caught("groups::nothing_overtakes", "panicked: out of order", |store| {
        store.nack = |_, _, _, _| panic!("out of order");
    });
}
