use std::sync::Arc;
use std::thread;
use std::time::Duration;

use leaseq::{ErrorKind, Lease, ManualClock, Message, QueueSpec, QueueStore, Receive};
use leaseq_io::postgres::{enqueue, enqueue_async, inbox};
use postgres::{IsolationLevel, NoTls};

use crate::Schema;

fn keyed(payload: &str) -> Message<'_> {
    Message::new(payload).group("g").dedupe_key("k")
}

/// Receives and acknowledges the one deliverable message.
#[track_caller]
fn expect(queues: &dyn QueueStore, payload: &str) {
    let [lease]: [Lease; 1] =
        queues.receive("jobs", Receive::up_to(9)).unwrap().try_into().unwrap();
    assert_eq!(lease.payload(), payload);
    assert!(queues.ack("jobs", lease.receipt()).unwrap());
}

#[test]
#[ignore = "needs a server"]
fn messages_last_if_and_only_if_their_transaction_commits() {
    let schema = Schema::new();
    let (queues, mut client) = (schema.queues(), schema.connect());
    let batch = [keyed("a"), keyed("copy"), Message::new("b").group("g")];
    for commits in [false, true] {
        let mut transaction = client.transaction().unwrap();
        let error = enqueue(&queues, &mut transaction, "typo", &batch).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NoQueue);
        let sent = enqueue(&queues, &mut transaction, "jobs", &batch).unwrap();
        assert_eq!(
            sent.iter().map(|it| it.is_duplicate()).collect::<Vec<_>>(),
            [false, true, false]
        );
        assert!(enqueue(&queues, &mut transaction, "jobs", &batch[..1]).unwrap()[0].is_duplicate());
        assert!(queues.receive("jobs", Receive::up_to(9)).unwrap().is_empty());
        if commits { transaction.commit() } else { transaction.rollback() }.unwrap();
        assert_eq!(queues.stats("jobs").unwrap().ready, if commits { 2 } else { 0 });
    }
    assert!(queues.enqueue("jobs", keyed("copy")).unwrap().is_duplicate());
    expect(&queues, "a");
    expect(&queues, "b");
}

#[test]
#[ignore = "needs a server"]
fn an_async_transaction_decides_likewise() {
    let schema = Schema::new();
    let (queues, url) = (Arc::new(schema.queues()), schema.url());
    let shared = queues.clone();
    let task = async move {
        let (mut client, socket) = tokio_postgres::connect(&url, NoTls).await.unwrap();
        tokio::spawn(socket);
        for (payload, commits) in [("a", false), ("b", true)] {
            let transaction = client.transaction().await.unwrap();
            let batch = [keyed(payload), keyed("copy")];
            let sent = enqueue_async(&shared, &transaction, "jobs", &batch).await.unwrap();
            assert_eq!((sent[0].is_duplicate(), sent[1].is_duplicate()), (false, true));
            if commits { transaction.commit().await } else { transaction.rollback().await }
                .unwrap();
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(runtime.spawn(task)).unwrap();
    expect(&queues, "b");
}

/// The transaction takes a key whose window has ended, so it locks what a receive would prune.
#[test]
#[ignore = "needs a server"]
fn an_open_transaction_holds_up_no_producer_or_consumer_of_its_group() {
    let (schema, clock) = (Schema::new(), ManualClock::new());
    let (queues, mut client) = (schema.queues().clock(clock.clone()), schema.connect());
    queues.declare(QueueSpec::new("jobs").dedupe_window(Duration::from_secs(1))).unwrap();
    queues.enqueue("jobs", keyed("a")).unwrap();
    expect(&queues, "a");
    queues.enqueue("jobs", Message::new("b").group("g")).unwrap();
    clock.advance(Duration::from_secs(3600));

    let mut transaction = client.transaction().unwrap();
    assert!(!enqueue(&queues, &mut transaction, "jobs", &[keyed("d")]).unwrap()[0].is_duplicate());
    queues.enqueue("jobs", Message::new("c").group("g").dedupe_key("other")).unwrap();
    expect(&queues, "b");
    expect(&queues, "c");
    assert_eq!(queues.stats("jobs").unwrap().ready, 0);
    transaction.commit().unwrap();
    expect(&queues, "d");
}

#[test]
#[ignore = "needs a server"]
fn a_rival_for_a_key_learns_how_the_first_transaction_ended() {
    for commits in [false, true] {
        let schema = Schema::new();
        let (queues, mut first, mut rival) = (schema.queues(), schema.connect(), schema.connect());
        let mut transaction = first.transaction().unwrap();
        enqueue(&queues, &mut transaction, "jobs", &[keyed("first")]).unwrap();
        let is_duplicate = thread::scope(|scope| {
            let rival = scope.spawn(|| {
                let mut transaction = rival.transaction().unwrap();
                let sent = enqueue(&queues, &mut transaction, "jobs", &[keyed("rival")]).unwrap();
                transaction.commit().unwrap();
                sent[0].is_duplicate()
            });
            schema.wait_for_sessions(1, "wait_event_type = 'Lock'");
            if commits { transaction.commit() } else { transaction.rollback() }.unwrap();
            rival.join().unwrap()
        });
        assert_eq!(is_duplicate, commits);
        assert_eq!(queues.stats("jobs").unwrap().ready, 1);
        expect(&queues, if commits { "first" } else { "rival" });
    }
}

#[test]
#[ignore = "needs a server"]
fn a_key_taken_after_the_snapshot_is_a_reason_to_retry() {
    let schema = Schema::new();
    let (queues, mut client) = (schema.queues(), schema.connect());
    let builder = client.build_transaction().isolation_level(IsolationLevel::RepeatableRead);
    let mut transaction = builder.start().unwrap();
    transaction.batch_execute("SELECT 1").unwrap();
    queues.enqueue("jobs", keyed("a")).unwrap();
    assert!(enqueue(&queues, &mut transaction, "jobs", &[keyed("b")]).unwrap_err().is_retryable());
}

#[test]
#[ignore = "needs a server"]
fn a_key_freed_after_the_snapshot_makes_no_duplicate() {
    for level in [IsolationLevel::RepeatableRead, IsolationLevel::Serializable] {
        let schema = Schema::new();
        let (queues, mut client) = (schema.queues(), schema.connect());
        queues.enqueue("jobs", keyed("a")).unwrap();
        let mut transaction = client.build_transaction().isolation_level(level).start().unwrap();
        let mut send = || enqueue(&queues, &mut transaction, "jobs", &[keyed("b")]);
        assert!(send().unwrap()[0].is_duplicate());
        // That has left no lock on the key, which this ack frees.
        expect(&queues, "a");
        assert!(send().unwrap_err().is_retryable());
    }
}

#[test]
#[ignore = "needs a server"]
fn only_the_transaction_that_enqueues_or_claims_is_made_to_sync() {
    let schema = Schema::new();
    let (queues, mut client) = (schema.queues(), schema.connect());
    inbox::migrate(&mut client).unwrap();
    let show = "SHOW synchronous_commit";
    for default in ["off", "local", "remote_write", "remote_apply"] {
        client.batch_execute(&format!("SET synchronous_commit = {default}")).unwrap();
        for is_claim in [false, true] {
            let mut transaction = client.transaction().unwrap();
            match is_claim {
                true => assert!(inbox::claim(&mut transaction, "me", "/shop", default).unwrap()),
                false => drop(enqueue(&queues, &mut transaction, "jobs", &[keyed("a")]).unwrap()),
            }
            let used = if default == "remote_apply" { default } else { "on" };
            assert_eq!(transaction.query_one(show, &[]).unwrap().get::<_, &str>(0), used);
            transaction.commit().unwrap();
            assert_eq!(client.query_one(show, &[]).unwrap().get::<_, &str>(0), default);
        }
    }
}

#[test]
#[ignore = "needs a server"]
fn a_transaction_that_timed_out_is_worth_a_retry_and_a_read_only_one_is_not() {
    let schema = Schema::new();
    let (queues, mut client) = (schema.queues(), schema.connect());
    let mut transaction = client.build_transaction().read_only(true).start().unwrap();
    let error = enqueue(&queues, &mut transaction, "jobs", &[keyed("a")]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Invalid, "{error}");
    transaction.rollback().unwrap();

    let mut transaction = client.transaction().unwrap();
    transaction.batch_execute("SET LOCAL idle_in_transaction_session_timeout = 100").unwrap();
    schema.wait_for_sessions(0, "state = 'idle in transaction'");
    let error = enqueue(&queues, &mut transaction, "jobs", &[keyed("a")]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable, "{error}");
}

#[test]
#[ignore = "needs a server"]
fn open_transaction_under_a_cap_counts_against_it_and_puts_off_a_tick_but_no_receive() {
    let (schema, clock) = (Schema::new(), ManualClock::new());
    let (queues, mut client) =
        (leaseq::DocumentQueue::new(schema.store()).clock(clock.clone()), schema.connect());
    let second = Duration::from_secs(1);
    queues.declare(QueueSpec::new("jobs").max_messages(3)).unwrap();
    queues
        .schedule(leaseq::Schedule::new("beat", leaseq::When::Every(10 * second), "jobs", "tick"))
        .unwrap();
    queues.enqueue("jobs", Message::new("before")).unwrap();
    let mut transaction = client.transaction().unwrap();
    enqueue(&queues, &mut transaction, "jobs", &[Message::new("within").tenant("t")]).unwrap();
    let refused = enqueue(&queues, &mut transaction, "jobs", &["a".into(), "b".into()]);
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::Full);
    let received = || queues.receive("jobs", Receive::up_to(9)).unwrap().len();
    clock.advance(10 * second);
    assert_eq!(received(), 1);
    transaction.commit().unwrap();
    clock.advance(second);
    assert_eq!(received(), 2);
}
