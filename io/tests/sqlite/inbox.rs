//! The inbox on SQLite.

use std::thread;
use std::time::Duration;

use leaseq::inbox::InboxError;
use leaseq_io::sqlite::inbox;
use rusqlite::Connection;
use tempfile::TempDir;

fn connect(directory: &TempDir) -> Connection {
    let connection = Connection::open(directory.path().join("shop.db")).unwrap();
    connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF").unwrap();
    inbox::migrate(&connection).unwrap();
    connection
}

fn claim(connection: &mut Connection, [consumer, source, id]: [&str; 3]) -> inbox::Result<bool> {
    let transaction = connection.transaction().unwrap();
    let is_new = inbox::claim(&transaction, consumer, source, id)?;
    transaction.commit().unwrap();
    Ok(is_new)
}

#[test]
fn claim_is_true_once_for_each_consumer_source_and_id() {
    let directory = tempfile::tempdir().unwrap();
    let claims = [
        ["c", "s", "1"],
        ["d", "s", "1"],
        ["c", "t", "1"],
        ["c", "s", "01"],
        ["C", "s", "1"],
        ["c", "s", "'); DROP TABLE leaseq_inbox; --"],
    ];
    for is_new in [true, false] {
        let mut connection = connect(&directory);
        claims.iter().for_each(|&one| assert_eq!(claim(&mut connection, one).unwrap(), is_new));
    }
    assert!(matches!(claim(&mut connect(&directory), ["c", "s", ""]), Err(InboxError::Invalid(_))));
}

#[test]
fn second_claimant_is_told_to_retry_and_gets_a_claim_that_was_rolled_back() {
    let directory = tempfile::tempdir().unwrap();
    let (mut first, mut second) = (connect(&directory), connect(&directory));
    second.busy_timeout(Duration::ZERO).unwrap();
    let held = first.transaction().unwrap();
    assert!(inbox::claim(&held, "c", "s", "1").unwrap());
    assert!(matches!(claim(&mut second, ["c", "s", "1"]), Err(InboxError::Retry(_))));
    held.rollback().unwrap();
    assert!(claim(&mut second, ["c", "s", "1"]).unwrap());
}

#[test]
fn claim_is_refused_once_sqlite_has_ended_the_transaction() {
    let directory = tempfile::tempdir().unwrap();
    let mut connection = connect(&directory);
    let transaction = connection.transaction().unwrap();
    transaction.execute_batch("CREATE TABLE t (x NOT NULL)").unwrap();
    transaction.execute("INSERT OR ROLLBACK INTO t VALUES (NULL)", []).unwrap_err();
    let refusal = inbox::claim(&transaction, "c", "s", "1").unwrap_err();
    assert!(refusal.to_string().contains("cannot be made outside one"), "{refusal}");
    drop(transaction);
    assert!(claim(&mut connection, ["c", "s", "1"]).unwrap());
}

#[test]
fn prune_frees_only_the_older_claims() {
    let directory = tempfile::tempdir().unwrap();
    let mut connection = connect(&directory);
    claim(&mut connection, ["c", "s", "old"]).unwrap();
    connection.execute("UPDATE leaseq_inbox SET claimed_at = claimed_at - 7200000", []).unwrap();
    claim(&mut connection, ["c", "s", "new"]).unwrap();
    let prune = |hours: u64| inbox::prune(&connection, Duration::from_secs(hours * 3600));
    assert_eq!([3, 1, 1].map(|hours| prune(hours).unwrap()), [0, 1, 0]);
    assert!(matches!(prune(1 << 40), Err(InboxError::Invalid(_))));
    let claims = ["old", "new"].map(|id| claim(&mut connection, ["c", "s", id]).unwrap());
    assert_eq!(claims, [true, false]);
}

#[test]
fn racing_connections_that_roll_back_apply_each_event_once() {
    let directory = tempfile::tempdir().unwrap();
    let checker = connect(&directory);
    checker.execute_batch("CREATE TABLE effects (id TEXT)").unwrap();
    let race = |mut connection: Connection, mut random: fastrand::Rng| {
        for id in (0..200).map(|id| id.to_string()) {
            loop {
                let transaction = connection.transaction().unwrap();
                match inbox::claim(&transaction, "c", "s", &id) {
                    Err(InboxError::Retry(_)) => continue,
                    Ok(false) => break,
                    new => assert!(new.unwrap()),
                }
                transaction.execute("INSERT INTO effects VALUES (?1)", [&id]).unwrap();
                if random.bool() {
                    transaction.commit().unwrap();
                }
            }
        }
    };
    thread::scope(|scope| {
        for (connection, seed) in [1, 2, 3, 4].map(|seed| (connect(&directory), seed)) {
            scope.spawn(move || race(connection, fastrand::Rng::with_seed(seed)));
        }
    });
    let sql = "SELECT count(*), count(DISTINCT id) FROM effects";
    assert_eq!(checker.query_row(sql, [], |row| <(u32, u32)>::try_from(row)), Ok((200, 200)));
}
