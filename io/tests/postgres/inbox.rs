//! The inbox on PostgreSQL.

use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use leaseq::inbox::InboxError;
use leaseq_io::postgres::inbox;
use postgres::{Client, IsolationLevel, NoTls};

use crate::Schema;

const CONSUMERS: [&str; 2] = ["billing", "mail"];
const EVENTS: i64 = 150;

fn migrated(schema: &Schema) -> Client {
    let mut client = schema.connect();
    inbox::migrate(&mut client).unwrap();
    client
}

fn claim(client: &mut Client, [consumer, source, id]: [&str; 3]) -> inbox::Result<bool> {
    let mut transaction = client.transaction().unwrap();
    let is_new = inbox::claim(&mut transaction, consumer, source, id)?;
    transaction.commit().unwrap();
    Ok(is_new)
}

/// One delivery, which is settled unless it was rolled back.
fn deliver(client: &mut Client, random: &mut fastrand::Rng, consumer: &str, id: &str) -> bool {
    let levels = [IsolationLevel::ReadCommitted, IsolationLevel::RepeatableRead];
    let begin = client.build_transaction().isolation_level(levels[random.usize(..2)]);
    let mut transaction = begin.start().unwrap();
    match inbox::claim(&mut transaction, consumer, "/shop", id) {
        Err(InboxError::Retry(_)) => return false,
        Ok(false) => {
            transaction.rollback().unwrap();
            let sql = "SELECT FROM effects WHERE consumer = $1 AND id = $2";
            assert_eq!(client.execute(sql, &[&consumer, &id]).unwrap(), 1, "told to skip {id}");
            return true;
        }
        new => assert!(new.unwrap()),
    }
    transaction.execute("INSERT INTO effects VALUES ($1, $2)", &[&consumer, &id]).unwrap();
    random.bool() && transaction.commit().is_ok()
}

#[test]
#[ignore = "needs a server"]
fn eight_racing_connections_that_roll_back_apply_each_event_once_for_each_consumer() {
    let (schema, start) = (Schema::new(), Barrier::new(8));
    let mut checker = schema.connect();
    checker.batch_execute("CREATE TABLE effects (consumer text, id text)").unwrap();
    let race = |mut client: Client, mut random: fastrand::Rng| {
        start.wait();
        inbox::migrate(&mut client).unwrap();
        let mut rollbacks = 0;
        for (id, consumer) in (0..EVENTS).flat_map(|id| CONSUMERS.map(|consumer| (id, consumer))) {
            let is_settled =
                |_: &usize| deliver(&mut client, &mut random, consumer, &id.to_string());
            rollbacks += (0..1000).find(is_settled).unwrap();
        }
        rollbacks
    };
    let rollbacks: usize = thread::scope(|scope| {
        let clients: [_; 8] = std::array::from_fn(|seed| (schema.connect(), seed as u64));
        let racers = clients.map(|(client, seed)| {
            scope.spawn(move || race(client, fastrand::Rng::with_seed(seed)))
        });
        racers.into_iter().map(|racer| racer.join().unwrap()).sum()
    });
    let sql = "SELECT count(*), count(DISTINCT (consumer, id)) FROM effects";
    let row = checker.query_one(sql, &[]).unwrap();
    assert_eq!((row.get(0), row.get(1)), (2 * EVENTS, 2 * EVENTS));
    assert!(rollbacks > 100, "{rollbacks}");
}

#[test]
#[ignore = "needs a server"]
fn second_claimant_waits_for_the_outcome_of_the_first() {
    let schema = Schema::new();
    let [mut first, mut second, mut watcher] = [(); 3].map(|()| migrated(&schema));
    let waiting = "SELECT FROM pg_stat_activity \
        WHERE application_name = current_schema() AND wait_event_type = 'Lock'";
    for (id, commits) in [("committed", true), ("rolled back", false)] {
        thread::scope(|scope| {
            let mut held = first.transaction().unwrap();
            assert!(inbox::claim(&mut held, "c", "s", id).unwrap());
            let waiter = scope.spawn(|| claim(&mut second, ["c", "s", id]).unwrap());
            while watcher.execute(waiting, &[]).unwrap() == 0 {
                assert!(!waiter.is_finished(), "it did not wait");
            }
            if commits { held.commit() } else { held.rollback() }.unwrap();
            assert_eq!(waiter.join().unwrap(), !commits);
        });
    }
}

#[test]
#[ignore = "needs a server"]
fn claimant_that_cannot_wait_is_told_to_retry_and_a_migration_need_not_wait() {
    let schema = Schema::new();
    let [mut first, mut second] = [(); 2].map(|()| migrated(&schema));
    second.batch_execute("SET lock_timeout = '200ms'").unwrap();
    let mut held = first.transaction().unwrap();
    assert!(inbox::claim(&mut held, "c", "s", "1").unwrap());
    assert!(matches!(claim(&mut second, ["c", "s", "1"]), Err(InboxError::Retry(_))));
    // Only the table's own locks are at issue, not other tests' migrations.
    let without_advisory_lock = inbox::MIGRATION.split_once(';').unwrap().1;
    second.batch_execute(without_advisory_lock).unwrap();
}

#[test]
#[ignore = "needs a server"]
fn any_text_within_the_limits_is_claimed_and_a_missing_table_is_an_error() {
    let schema = Schema::new();
    let mut client = schema.connect();
    assert!(matches!(claim(&mut client, ["c", "s", "1"]), Err(InboxError::Database(_))));
    inbox::migrate(&mut client).unwrap();
    let long: String = std::iter::repeat_with(fastrand::alphanumeric).take(2304).collect();
    let longest = [&long[..256], &long[256..1280], &long[1280..]];
    for one in [longest, ["c", "s", "'); DROP TABLE leaseq_inbox; --"], ["é", "\\", "$1"]] {
        assert_eq!([(); 2].map(|()| claim(&mut client, one).unwrap()), [true, false]);
    }
    assert!(matches!(claim(&mut client, ["c", "s", ""]), Err(InboxError::Invalid(_))));
}

#[test]
#[ignore = "needs a server"]
fn prune_frees_only_the_older_claims() {
    let schema = Schema::new();
    let mut client = migrated(&schema);
    claim(&mut client, ["c", "s", "old"]).unwrap();
    client.batch_execute("UPDATE leaseq_inbox SET claimed_at = now() - interval '2 h'").unwrap();
    claim(&mut client, ["c", "s", "new"]).unwrap();
    let ages = [3, 1, 1].map(|hours| Duration::from_secs(hours * 3600));
    assert_eq!(ages.map(|age| inbox::prune(&mut client, age).unwrap()), [0, 1, 0]);
    assert_eq!(["old", "new"].map(|id| claim(&mut client, ["c", "s", id]).unwrap()), [true, false]);
}

#[test]
#[ignore = "needs a server"]
fn async_driver_claims_once_and_prunes() {
    let schema = Schema::new();
    let settings = schema.url();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    // Spawned, so that the calls' futures must be `Send`.
    let task = runtime.spawn(async move {
        let (mut client, connection) = tokio_postgres::connect(&settings, NoTls).await.unwrap();
        tokio::spawn(connection);
        inbox::migrate_async(&client).await.unwrap();
        for (is_new, commits) in [(true, false), (true, true), (false, true)] {
            let transaction = client.transaction().await.unwrap();
            assert_eq!(inbox::claim_async(&transaction, "c", "s", "1").await.unwrap(), is_new);
            if commits {
                transaction.commit().await.unwrap();
            }
        }
        assert_eq!(inbox::prune_async(&client, Duration::from_secs(3600)).await.unwrap(), 0);
        assert_eq!(inbox::prune_async(&client, Duration::ZERO).await.unwrap(), 1);
    });
    runtime.block_on(task).unwrap();
}
