//! How many entries a call touches under one hold of a queue's lock.

use std::time::Duration;

use super::{SECOND, Site, count_steps, spec};
use crate::call::{FirstNow, Slice, Stall};
use crate::queue::{calls, touched};
use crate::storage::Directory;
use crate::sync::stepping::Step;
use crate::{Durability, Engine, ErrorKind, Message, Nack, Page, QueueSet, QueueSpec, Receive};

const MANY: u64 = 12_000;
/// A slice changes each of its entries in a few lookups, or reads a page of 64 in place of four of them.
const ONE_SLICE: usize = 17 * Slice::LENGTH;
/// What a call about one message needs.
const A_FEW: usize = 12;

#[track_caller]
fn within<T>(most: usize, call: impl FnOnce() -> crate::Result<T>) -> T {
    touched::take_most();
    let (answer, touched) = (call().unwrap(), touched::take_most());
    assert!(touched <= most, "{touched} entries under one hold");
    answer
}

fn with_dead_letters() -> Site {
    let site = Site::new(spec());
    site.fill(MANY, |message, _| message.ttl(SECOND));
    site.clock.advance(SECOND);
    assert_eq!(within(ONE_SLICE, || site.jobs.stats()).dead, MANY);
    site
}

#[test]
fn delays_end_in_slices_and_in_order() {
    let site = Site::new(spec());
    site.fill(MANY, |message, number| message.delay(Duration::from_millis(MANY - number)));
    site.clock.advance(Duration::from_millis(MANY));
    let mut leases = Vec::new();
    // A batch ends where the log needs a new segment.
    while let rest @ 1.. = 10_000 - leases.len() {
        let batch = within(ONE_SLICE, || site.jobs.receive_batch(Receive::up_to(rest)));
        assert!(!batch.is_empty());
        leases.extend(batch);
    }
    assert!(leases.iter().zip(0..).all(|(lease, number)| *lease.payload() == format!("{number}")));
    let age = within(ONE_SLICE, || site.jobs.stats()).oldest_ready_age;
    assert_eq!(age, Some(Duration::from_millis(MANY - 1)));
}

#[test]
fn calls_about_one_message_apply_only_its_timer() {
    let site = Site::new(spec().discard_expired(true).max_messages(2 * MANY));
    site.fill(2, |message, _| message.ttl(60 * SECOND));
    let leases = site.jobs.receive_batch(Receive::up_to(2)).unwrap();
    site.fill(MANY, |message, number| message.dedupe_key(number.to_string()).ttl(SECOND));
    site.clock.advance(SECOND);
    let again = || site.jobs.enqueue(Message::new("x").dedupe_key("7"));
    assert!(!within(A_FEW, again).is_duplicate());
    assert!(within(A_FEW, again).is_duplicate());
    assert!(within(A_FEW, || site.jobs.nack(leases[0].receipt(), Nack::After(SECOND))));
    let mut step = site.engine.transaction();
    step.ack(&site.jobs, leases[1].receipt()).enqueue(&site.jobs, "y");
    within(A_FEW, || step.commit());
    assert_eq!(within(ONE_SLICE, || site.jobs.stats()).discarded, MANY);
}

#[test]
fn full_is_answered_only_after_what_has_expired_is_discarded() {
    let site = Site::new(spec().discard_expired(true).max_messages(MANY));
    site.fill(MANY, |message, _| message.ttl(SECOND));
    site.clock.advance(SECOND);
    within(ONE_SLICE, || site.jobs.enqueue("fits"));
}

#[test]
fn refusal_at_a_cap_visits_no_message() {
    let site = Site::new(spec().max_bytes(1 << 20).discard_oldest_when_full(true));
    site.jobs.enqueue(Message::new(&[0; 900 << 10]).group("held")).unwrap();
    site.jobs.receive().unwrap();
    site.fill(MANY, |message, number| message.delay(SECOND * (number % 2) as u32));
    let refused = within(0, || Ok(site.jobs.enqueue(&[0; 200 << 10]).unwrap_err()));
    assert_eq!((refused.kind(), site.jobs.stats().unwrap().discarded), (ErrorKind::Full, 0));
}

#[test]
fn call_answers_although_timers_keep_falling_due() {
    let site = Site::new(spec());
    site.fill(MANY, |message, number| message.delay(SECOND * (1 + number as u32 / 1000)));
    let first_now = FirstNow::default();
    let stats = loop {
        site.clock.advance(SECOND);
        match calls::stats(&site.jobs.state, &first_now) {
            Err(Stall::Yield) => {}
            outcome => break outcome.ok().unwrap(),
        }
    };
    assert_eq!((stats.ready, stats.delayed), (1000, MANY - 1000));
}

#[test]
fn dead_letters_are_passed_listed_and_redriven_in_slices() {
    let site = with_dead_letters();
    site.jobs.enqueue(Message::new("last").delay(SECOND)).unwrap();
    assert_eq!(within(Slice::LENGTH, || site.jobs.peek(Page::first(1)))[0].payload(), "last");
    let all = Page::first(MANY as usize);
    assert_eq!(within(ONE_SLICE, || site.jobs.dead_letters(all)).len() as u64, MANY);
    assert_eq!(within(ONE_SLICE, || site.jobs.redrive_all()), MANY);
    let peeked = within(ONE_SLICE, || site.jobs.peek(all));
    assert!(peeked.len() as u64 == MANY && peeked.is_sorted_by_key(|one| one.id()));
}

#[test]
fn changed_declaration_touches_no_dead_letter_that_is_in_the_log() {
    let site = with_dead_letters();
    within(0, || site.engine.declare(spec().description("other")));
    within(ONE_SLICE, || site.engine.declare(spec().discard_dead_after(9 * SECOND)));
    within(0, || site.engine.declare(spec().discard_dead_after(SECOND)));
    site.clock.advance(SECOND);
    assert_eq!(within(ONE_SLICE, || site.jobs.stats()).discarded, MANY);
}

#[test]
fn purge_and_drop_are_one_step_that_visits_few_slots() {
    const PLAIN: u64 = 100_000;
    let site = Site::new(spec().max_messages(PLAIN + MANY));
    let fill = || {
        site.fill(PLAIN, |message, _| message);
        site.fill(MANY, |message, number| message.group(number.to_string()));
        site.jobs.receive().unwrap()
    };
    let in_one_step = |call: &dyn Fn() -> crate::Result<u64>| {
        let atomics = count_steps(Step::BeforeAtomic, || assert_eq!(within(0, call), PLAIN + MANY));
        assert!(atomics < PLAIN as usize, "{atomics} steps");
    };
    let lease = fill();
    in_one_step(&|| site.jobs.purge());
    assert!(!site.jobs.ack(lease.receipt()).unwrap());
    assert!(site.jobs.state.with_table(|table| !table.purged_blocks.is_empty()));
    // The caps and the stats are exact, although the purge has left blocks to be emptied.
    fill();
    let stats = site.jobs.stats().unwrap();
    assert_eq!((stats.ready + 1, stats.leased, stats.acked), (PLAIN + MANY, 1, 0));
    assert_eq!(stats.discarded, PLAIN + MANY);
    in_one_step(&|| site.engine.drop_queue("jobs"));
}

#[test]
fn windows_are_forgotten_by_their_end_in_slices() {
    let site = Site::new(spec().dedupe_window(3600 * SECOND));
    let (state, start) = (&site.jobs.state, site.engine.time().now().millis());
    let next_tidy = || calls::tidy(state).ok().unwrap();
    let pass = |key: u64| {
        site.jobs.enqueue(Message::new("x").dedupe_key(key.to_string())).unwrap();
        assert!(site.jobs.ack(site.jobs.receive().unwrap().receipt()).unwrap());
    };
    assert_eq!(next_tidy(), None);
    pass(MANY);
    site.engine.declare(spec().dedupe_window(SECOND)).unwrap();
    (0..MANY).for_each(pass);
    // A ring that has been busy is looked at again in the next round.
    assert_eq!([next_tidy(), next_tidy()], [Some(crate::clock::Millis(0)), Some(start.plus(1000))]);
    site.clock.advance(SECOND);
    within(ONE_SLICE, || {
        site.engine.shared().run(|| calls::tidy(state).map(crate::call::Done::now))
    });
    assert_eq!(state.with_table(|table| table.items()), 1);
    assert_eq!(next_tidy(), Some(start.plus(3_600_000)));
}

#[test]
fn leases_are_released_in_slices() {
    let site = Site::new(spec());
    site.fill(10_000, |message, _| message);
    site.jobs.receive_batch(Receive::up_to(10_000)).unwrap();
    site.engine.close().unwrap();
    let storage = Box::new(Directory::lock(site.directory.path()).unwrap());
    let options = Engine::options().durability(Durability::Process).clock(site.clock);
    let jobs = options.open_manual(storage).unwrap().queue("jobs").unwrap();
    let release = || calls::end_leases(&jobs.state).map(crate::call::Done::now);
    within(ONE_SLICE, || jobs.shared().run(release));
    assert_eq!(jobs.stats().unwrap().ready, 10_000);
}

#[test]
fn sync_completes_while_the_lock_is_held_and_keeps_the_order() {
    let site = Site::in_mode(Durability::Disk, spec());
    site.jobs.enqueue_unawaited(&[Message::new("a").group("g"), Message::new("b")]).unwrap();
    site.jobs.enqueue_unawaited(&[Message::new("c")]).unwrap();
    assert!(site.jobs.try_receive().unwrap().is_none());
    let no_wait = |step| assert!(step != Step::BeforeWait, "the sync waits for the queue's lock");
    let sync = || site.engine.log().serve_tickets().unwrap();
    site.jobs.state.with_table(|_| crate::sync::stepping::watch(no_wait, sync));
    for payload in ["a", "b", "c"] {
        assert_eq!(site.jobs.try_receive().unwrap().unwrap().payload(), payload);
    }
}

#[test]
fn tenants_are_passed_over_counted_let_go_and_forgotten_in_slices() {
    let site = Site::new(spec().rate_limit_per_tenant(1, SECOND));
    let serve_each = || {
        for _ in 0..MANY {
            let lease = within(ONE_SLICE, || site.jobs.try_receive()).unwrap();
            assert!(within(A_FEW, || site.jobs.ack(lease.receipt())));
        }
        assert!(within(ONE_SLICE, || site.jobs.try_receive()).is_none());
    };
    site.fill(3 * MANY, |message, number| message.tenant((number % MANY).to_string()));
    serve_each();
    let stats = within(ONE_SLICE, || site.jobs.stats());
    assert_eq!((stats.tenants, stats.held_back, stats.largest_tenants.len()), (MANY, 2 * MANY, 10));
    site.clock.advance(SECOND);
    serve_each();
    within(0, || site.engine.declare(spec().rate_limit_per_tenant(1, SECOND / 2)));
    site.clock.advance(SECOND);
    serve_each();

    site.clock.advance(SECOND);
    let tidy = || calls::tidy(&site.jobs.state).map(crate::call::Done::now);
    within(ONE_SLICE, || site.engine.shared().run(tidy));
    assert_eq!(site.jobs.state.with_table(|table| table.items()), 0);
}

#[test]
fn find_cancel_and_replace_ignore_the_backlog() {
    let site = Site::new(spec());
    site.fill(MANY, |message, number| {
        message.dedupe_key(number.to_string()).tenant("t").delay(SECOND)
    });
    site.clock.advance(SECOND);
    let id =
        within(A_FEW, || site.jobs.enqueue(Message::new("x").dedupe_key("7").replace(true))).id();
    assert!(
        within(A_FEW, || site.jobs.find(id)).is_some() && within(A_FEW, || site.jobs.cancel(id))
    );
}

#[test]
fn idle_members_of_a_set_cost_a_receive_nothing() {
    let steps = |idle: usize| {
        let site = Site::new(spec());
        let names: Vec<_> = (0..idle).map(|number| format!("idle-{number}")).collect();
        names.iter().for_each(|name| drop(site.engine.declare(QueueSpec::new(name)).unwrap()));
        let set = QueueSet::new(names.iter().map(String::as_str).chain(["jobs"])).unwrap();
        let receive =
            || assert_eq!(site.engine.receive_any(&set, Receive::up_to(1)).unwrap().len(), 1);
        site.fill(2, |message, _| message);
        receive();
        count_steps(Step::BeforeAtomic, receive)
    };
    assert_eq!(steps(1000), steps(1));
}
