//! Receivers that wait, and whose clock decides. A `ManualClock` would make them poll, so these run in real time.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, SystemTime};

use leaseq::{
    DocumentQueue, Message, MessageState, QueueSet, QueueSpec, QueueStore, Receive, Schedule,
    Setting, When,
};
use leaseq_io::postgres::PostgresStore;

use crate::{Schema, eventually};

const LISTENS: &str = "query LIKE 'LISTEN%' AND state = 'idle'";
/// Shorter than the slow poll, so only a notification or a timer can bring a message in time.
const WAIT: Duration = Duration::from_secs(40);

fn receive(queues: &DocumentQueue<PostgresStore>) -> usize {
    queues.receive("jobs", Receive::up_to(1).wait(WAIT)).unwrap().len()
}

/// Returns once ten waits in a row, by each of 50 threads, have sent no statement.
fn fall_quiet(schema: &Schema, queues: &DocumentQueue<PostgresStore>) {
    let latest = "SELECT (extract(epoch FROM max(query_start)) * 1e6)::bigint FROM pg_stat_activity \
        WHERE application_name = current_schema AND query NOT LIKE '%pg_stat_activity%' AND query LIKE '%leaseq%'";
    let short = || Receive::up_to(1).wait(Duration::from_millis(20));
    let set = QueueSet::new(["jobs"]).unwrap();
    let is_empty = || {
        queues.receive("jobs", short()).unwrap().is_empty()
            && queues.receive_any(&set, short()).unwrap().is_empty()
    };
    let idle = || (0..5).for_each(|_| assert!(is_empty()));
    let is_quiet = (0..20).any(|_| {
        let before = schema.count(latest);
        thread::scope(|scope| (0..50).for_each(|_| drop(scope.spawn(idle))));
        schema.count(latest) == before
    });
    assert!(is_quiet, "idle receivers go on sending statements");
}

#[test]
#[ignore = "needs a server"]
fn idle_receivers_send_nothing_and_miss_no_change_of_another_process() {
    let schema = Schema::new();
    let (queues, other) = (schema.queues(), schema.queues());
    let send = |message| other.enqueue("jobs", message).map(drop).unwrap();
    let take = || {
        other
            .receive("jobs", Receive::up_to(1).visibility(Duration::from_secs(3600)))
            .unwrap()
            .remove(0)
            .receipt()
    };

    fall_quiet(&schema, &queues);
    send(Message::new("plain"));
    assert_eq!(receive(&queues), 1);

    fall_quiet(&schema, &queues);
    send(Message::new("delayed").delay(Duration::from_millis(200)));
    assert_eq!(receive(&queues), 1);

    send(Message::new("released"));
    let receipt = take();
    fall_quiet(&schema, &queues);
    assert!(other.release("jobs", receipt).unwrap());
    assert_eq!(receive(&queues), 1);

    send(Message::new("first").group("g"));
    let receipt = take();
    send(Message::new("second").group("g"));
    fall_quiet(&schema, &queues);
    assert!(other.ack("jobs", receipt).unwrap());
    assert_eq!(receive(&queues), 1);

    send(Message::new("lapsed"));
    let receipt = take();
    fall_quiet(&schema, &queues);
    assert!(other.extend("jobs", receipt, Duration::from_millis(200)).unwrap());
    assert_eq!(receive(&queues), 1);

    other.pause("jobs").unwrap();
    eventually("it saw the pause", || queues.stats("jobs").unwrap().is_paused);
    send(Message::new("paused"));
    fall_quiet(&schema, &queues);
    other.resume("jobs").unwrap();
    assert_eq!(receive(&queues), 1);

    let mut client = schema.connect();
    let mut transaction = client.transaction().unwrap();
    leaseq_io::postgres::enqueue(&other, &mut transaction, "jobs", &[Message::new("committed")])
        .unwrap();
    fall_quiet(&schema, &queues);
    transaction.commit().unwrap();
    assert_eq!(receive(&queues), 1);
}

#[test]
#[ignore = "needs a server"]
fn idle_receivers_wake_for_a_tenant_a_tick_a_rate_and_a_freed_place() {
    let schema = Schema::new();
    let (queues, other) = (schema.queues(), schema.queues());
    let spec =
        QueueSpec::new("jobs").visibility(Duration::from_secs(3600)).max_leased_per_tenant(1);
    other.declare(spec).unwrap();
    fall_quiet(&schema, &queues);
    other.enqueue_batch("jobs", &vec![Message::new("a").tenant("t"); 2]).unwrap();
    let first = queues.receive("jobs", Receive::up_to(2).wait(WAIT)).unwrap();
    fall_quiet(&schema, &queues);
    assert!(first.len() == 1 && other.ack("jobs", first[0].receipt()).unwrap());
    assert_eq!(receive(&queues), 1);

    let rate = leaseq::Rate::new(1, Duration::from_millis(300));
    other
        .alter("jobs", &[Setting::MaxLeasedPerTenant(None), Setting::RateLimit(Some(rate))])
        .unwrap();
    fall_quiet(&schema, &queues);
    other.enqueue_batch("jobs", &vec![Message::new("paced"); 2]).unwrap();
    assert_eq!([receive(&queues), receive(&queues)], [1, 1]);

    fall_quiet(&schema, &queues);
    other
        .schedule(Schedule::new("beat", When::Every(Duration::from_millis(300)), "jobs", "tick"))
        .unwrap();
    assert_eq!(receive(&queues), 1);
}

/// A trigger that runs at the commit holds each of two writers up, for as long as the test holds a lock.
#[test]
#[ignore = "needs a server"]
fn of_two_commits_that_overlap_one_notifies_and_the_other_is_heard_of_even_if_that_one_fails() {
    let schema = Schema::new();
    let (queues, other, mut gate) = (schema.queues(), schema.queues(), schema.connect());
    let hold_up = "CREATE FUNCTION hold_up() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN \
        PERFORM set_config('lock_timeout', '0', true), pg_advisory_xact_lock(TG_RELID::int, length(NEW.body)); RETURN NULL; END $$; \
        CREATE CONSTRAINT TRIGGER hold_up AFTER INSERT ON leaseq_documents INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION hold_up(); \
        SELECT pg_advisory_lock('leaseq_documents'::regclass::int, n) FROM generate_series(1, 2) n";
    gate.batch_execute(hold_up).unwrap();
    fall_quiet(&schema, &queues);
    thread::scope(|scope| {
        let [first, second] = [(1, "a"), (2, "bb")].map(|(count, payload)| {
            let (other, message) = (&other, Message::new(payload));
            let writer = scope.spawn(move || other.enqueue("jobs", message));
            schema.wait_for_sessions(count, "wait_event = 'advisory'");
            writer
        });
        let notifiers = "FROM pg_locks JOIN pg_stat_activity USING (pid) \
            WHERE application_name = current_schema AND locktype = 'advisory' AND objsubid = 1 AND mode = 'ExclusiveLock'";
        assert_eq!(schema.count(&format!("SELECT count(pg_cancel_backend(pid)) {notifiers}")), 1);
        assert!(first.join().unwrap().is_err());
        gate.batch_execute("SELECT pg_advisory_unlock_all()").unwrap();
        second.join().unwrap().unwrap();
    });
    assert_eq!(receive(&queues), 1);
}

#[test]
#[ignore = "needs a server"]
fn one_batch_wakes_as_many_receivers() {
    let schema = Schema::new();
    let (queues, received) = (schema.queues(), AtomicUsize::new(0));
    thread::scope(|scope| {
        (0..16).for_each(|_| drop(scope.spawn(|| received.fetch_add(receive(&queues), SeqCst))));
        schema.wait_for_sessions(1, LISTENS);
        schema.queues().enqueue_batch("jobs", &vec![Message::new("a"); 16]).unwrap();
    });
    assert_eq!(received.into_inner(), 16);
}

#[test]
#[ignore = "needs a server"]
fn what_is_sent_while_nobody_listens_is_received_and_listening_resumes() {
    let schema = Schema::new();
    let queues = schema.queues();
    fall_quiet(&schema, &queues);
    let end = format!(
        "SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE application_name = current_schema AND {LISTENS}"
    );
    assert_eq!(schema.count(&end), 1);
    schema.queues().enqueue("jobs", Message::new("a")).unwrap();
    assert_eq!(receive(&queues), 1);
    fall_quiet(&schema, &queues);
    drop(queues);
    schema.wait_for_sessions(0, "true");
}

/// The database's clock is an hour behind ours: the schema has a `clock_timestamp` that hides the usual one.
#[test]
#[ignore = "needs a server"]
fn a_client_whose_clock_is_ahead_takes_no_live_lease() {
    let schema = Schema::new();
    let behind = "CREATE FUNCTION clock_timestamp() RETURNS timestamptz LANGUAGE sql \
        AS $$ SELECT pg_catalog.clock_timestamp() - interval '1 hour' $$";
    schema.connect().batch_execute(behind).unwrap();
    let open = || {
        DocumentQueue::new(PostgresStore::connect(&format!("{},pg_catalog", schema.url())).unwrap())
    };
    let (queues, other) = (open(), open());
    queues.declare(QueueSpec::new("jobs").visibility(Duration::from_secs(600))).unwrap();
    let id = queues.enqueue("jobs", Message::new("a")).unwrap().id();
    let lease = queues.receive("jobs", Receive::up_to(1)).unwrap().remove(0);

    let found = other.find("jobs", id).unwrap().unwrap();
    assert!(
        matches!(found.state(), MessageState::Leased { until, .. } if *until < SystemTime::now()),
        "{found:?}"
    );
    assert!(other.receive("jobs", Receive::up_to(1)).unwrap().is_empty());
    assert!(other.ack("jobs", lease.receipt()).unwrap());
}

#[test]
#[ignore = "needs a server"]
fn a_late_answer_about_the_time_shortens_no_lease() {
    let schema = Schema::new();
    let late = "CREATE FUNCTION clock_timestamp() RETURNS timestamptz LANGUAGE plpgsql AS $$ \
        DECLARE t timestamptz := pg_catalog.clock_timestamp(); BEGIN PERFORM pg_sleep(1); RETURN t; END $$";
    schema.connect().batch_execute(late).unwrap();
    let queues = schema.queues();
    let id = queues.enqueue("jobs", Message::new("a")).unwrap().id();
    let slow = DocumentQueue::new(
        PostgresStore::connect(&format!("{},pg_catalog", schema.url())).unwrap(),
    );
    let earliest = SystemTime::now() + Duration::from_secs(601);
    slow.receive("jobs", Receive::up_to(1).visibility(Duration::from_secs(600))).unwrap();
    let found = queues.find("jobs", id).unwrap().unwrap();
    assert!(
        matches!(found.state(), MessageState::Leased { until, .. } if *until >= earliest),
        "{found:?}"
    );
}

#[test]
#[ignore = "needs a server"]
fn a_handle_that_joins_a_listening_store_forgets_the_pause_that_it_saw() {
    let schema = Schema::new();
    let first = schema.queues();
    let second = DocumentQueue::new(first.store().clone());
    fall_quiet(&schema, &first);
    second.pause("jobs").unwrap();
    second.enqueue("jobs", Message::new("a")).unwrap();
    first.resume("jobs").unwrap();
    assert_eq!(receive(&second), 1);
}

#[test]
#[ignore = "needs a server"]
fn after_a_failed_call_it_listens_anew() {
    let schema = Schema::new();
    let queues = schema.queues();
    fall_quiet(&schema, &queues);
    let listener = schema.count(&format!("SELECT pid::bigint FROM pg_stat_activity WHERE application_name = current_schema AND {LISTENS}"));
    schema
        .connect()
        .batch_execute("ALTER TABLE leaseq_documents ADD CHECK (body <> 'refused')")
        .unwrap();
    queues.enqueue("jobs", Message::new("refused")).unwrap_err();
    schema.wait_for_sessions(1, &format!("{LISTENS} AND pid <> {listener}"));
}
