use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use leaseq::document::{Change, DocumentStore};
use leaseq::{DocumentQueue, ErrorKind, Message, QueueStore, Receive};
use leaseq_io::postgres::PostgresStore;
use postgres::Config;

use crate::Schema;

fn config(schema: &Schema) -> Config {
    schema.url().parse().unwrap()
}

#[test]
fn a_server_that_is_absent_or_silent_is_unavailable() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let dir = tempfile::tempdir().unwrap();
    let absent = dir.path().to_str().unwrap().replace('/', "%2F");
    for host in [silent.local_addr().unwrap().to_string(), absent] {
        let url = format!("postgres://me:secret@{host}/shop?connect_timeout=1");
        let error = PostgresStore::connect(&url).unwrap_err();
        assert_eq!((error.kind(), error.is_outcome_unknown()), (ErrorKind::Unavailable, false));
        assert!(!format!("{error:?}").contains("secret"), "{error}");
    }
}

#[test]
#[ignore = "needs a server"]
fn the_host_after_a_silent_one_is_tried() {
    let (schema, silent) = (Schema::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = schema.url().replace('@', &format!("@{},", silent.local_addr().unwrap()));
    PostgresStore::connect(&format!("{url}&connect_timeout=2")).unwrap();
    assert_eq!(schema.count("SELECT count(*) FROM leaseq_store"), 1);
}

#[test]
fn a_slip_that_moves_the_password_is_refused_before_any_server_sees_it() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = listener.local_addr().unwrap();
    for rest in [format!("me@{host}/shop&password=secret"), format!("me%3Asecret@{host}/shop")] {
        let error = PostgresStore::connect(&format!("postgres://{rest}")).unwrap_err();
        assert!(error.kind() == ErrorKind::Invalid && !format!("{error:?}").contains("secret"));
    }
}

#[test]
#[ignore = "needs a server"]
fn the_server_is_told_to_drop_a_client_that_stops_reading() {
    let schema = Schema::new();
    drop(schema.queues());
    let spy =
        "ALTER TABLE leaseq_documents ADD ms text DEFAULT current_setting('tcp_user_timeout')";
    schema.connect().batch_execute(spy).unwrap();
    schema.queues().enqueue("jobs", Message::new("a")).unwrap();
    let sql = "SELECT count(*) FROM leaseq_documents WHERE body = 'a' AND ms = '30000'";
    assert_eq!(schema.count(sql), 1);
}

#[test]
#[ignore = "needs a server"]
fn a_wrong_password_or_database_is_not_retryable_and_no_password_is_shown() {
    let schema = Schema::new();
    let password = String::from_utf8(config(&schema).get_password().unwrap().into()).unwrap();
    assert!(!format!("{:?}", schema.queues()).contains(&password));
    assert!(!format!("{:?}", schema.store()).contains(&password));
    for (url, cause) in [
        (schema.url().replace(&password, &format!("{password}x")), "authentication failed"),
        (schema.url().replace(&format!(":{password}"), ""), "password missing"),
        (format!("{}&dbname=absent", schema.url()), "does not exist"),
        (format!("{}&options=-c%20search_path%3Dabsent", schema.url()), "no schema"),
    ] {
        let error = PostgresStore::connect(&url).unwrap_err();
        let text = format!("{error:?}");
        assert!(
            !error.is_retryable() && text.contains(cause) && !text.contains(&password),
            "{text}"
        );
    }
}

#[test]
#[ignore = "needs a server"]
fn an_idle_connection_that_the_server_ended_is_replaced_unnoticed() {
    let schema = Schema::new();
    let queues = schema.queues();
    let end = "SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity \
        WHERE application_name = current_schema AND pid <> pg_backend_pid()";
    assert!(schema.count(end) > 0);
    schema.wait_for_sessions(0, "true");
    queues.enqueue("jobs", Message::new("a")).unwrap();
    assert_eq!(queues.stats("jobs").unwrap().ready, 1);
}

#[test]
#[ignore = "needs a server"]
fn many_threads_take_turns_on_few_connections() {
    let schema = Schema::new();
    drop(schema.queues());
    schema.wait_for_sessions(0, "true");
    let options = PostgresStore::options();
    let error = options.clone().max_connections(0).connect(&schema.url()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Invalid);
    let queues = DocumentQueue::new(options.max_connections(2).connect(&schema.url()).unwrap());
    thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| queues.enqueue("jobs", Message::new("a")).unwrap());
        }
    });
    assert_eq!(queues.stats("jobs").unwrap().ready, 16);
    let sessions = "SELECT count(*) FROM pg_stat_activity \
        WHERE application_name = current_schema AND query LIKE '%leaseq_%' AND pid <> pg_backend_pid()";
    assert!((1..=2).contains(&schema.count(sessions)));
}

#[test]
#[ignore = "needs a server"]
fn commits_are_synced_whatever_the_default() {
    let schema = Schema::new();
    drop(schema.queues());
    let spy =
        "ALTER TABLE leaseq_documents ADD mode text DEFAULT current_setting('synchronous_commit')";
    schema.connect().batch_execute(spy).unwrap();
    for (default, used) in
        [("off", "on"), ("local", "on"), ("remote_write", "on"), ("remote_apply", "remote_apply")]
    {
        let url = format!("{}%20-c%20synchronous_commit%3D{default}", schema.url());
        let queues = DocumentQueue::new(PostgresStore::connect(&url).unwrap());
        queues.enqueue("jobs", Message::new(default)).unwrap();
        let sql = format!(
            "SELECT count(*) FROM leaseq_documents WHERE body = '{default}' AND mode = '{used}'"
        );
        assert_eq!(schema.count(&sql), 1);
    }

    // Nor does a connection that is open follow the server to a weaker setting.
    let queues = schema.queues();
    schema.set_on_server("synchronous_commit", Some("off"));
    queues.enqueue("jobs", Message::new("reloaded")).unwrap();
    schema.set_on_server("synchronous_commit", None);
    let sql = "SELECT count(*) FROM leaseq_documents WHERE body = 'reloaded' AND mode = 'on'";
    assert_eq!(schema.count(sql), 1);
}

#[test]
#[ignore = "needs a server"]
fn a_store_is_made_used_and_dropped_inside_a_runtime() {
    let schema = Schema::new();
    let url = schema.url();
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        let queues = DocumentQueue::new(PostgresStore::connect(&url).unwrap());
        queues.declare(leaseq::QueueSpec::new("jobs")).unwrap();
        queues.enqueue("jobs", Message::new("a")).unwrap();
        assert_eq!(queues.receive("jobs", Receive::up_to(1)).unwrap().len(), 1);
    });
}

#[test]
#[ignore = "needs a server"]
fn a_server_that_falls_silent_fails_the_call_and_a_change_is_in_doubt() {
    let schema = Schema::new();
    let port = config(&schema).get_ports()[0];
    let (relay_port, is_mute) = relay(port);
    let url = schema.url().replace(&format!(":{port}/"), &format!(":{relay_port}/"));
    drop(schema.store());
    let store =
        PostgresStore::options().reply_timeout(Duration::from_secs(1)).connect(&url).unwrap();
    for is_change in [false, true] {
        is_mute.store(true, SeqCst);
        let error = match is_change {
            true => store.write(&[Change::Delete { key: "k".into(), expected: 1 }]).unwrap_err(),
            false => store.get(&["k".into()]).unwrap_err(),
        };
        assert_eq!((error.kind(), error.is_outcome_unknown()), (ErrorKind::Unavailable, is_change));
        is_mute.store(false, SeqCst);
        assert_eq!(store.get(&["k".into()]).unwrap(), []);
    }
}

#[test]
#[ignore = "needs a server"]
fn a_role_needs_only_the_documented_rights_and_a_standby_is_unavailable() {
    let schema = Schema::new();
    drop(schema.queues());
    let connect = |setting: &str| {
        let url = format!("{}%20-c%20{}", schema.url(), setting.replace('=', "%3D"));
        PostgresStore::connect(&url).map(DocumentQueue::new)
    };
    let batch = ["a", "b"].map(Message::new);
    // Not even its reads may be used.
    let error = connect("default_transaction_read_only=on").unwrap_err();
    assert_eq!((error.kind(), error.is_outcome_unknown()), (ErrorKind::Unavailable, false));

    let role = &schema.0;
    let grants = format!(
        "CREATE ROLE {role}; GRANT USAGE ON SCHEMA {role} TO {role}; \
         GRANT SELECT ON leaseq_store TO {role}; GRANT USAGE ON leaseq_numbers TO {role}; \
         GRANT SELECT, INSERT, UPDATE, DELETE ON leaseq_documents TO {role}"
    );
    schema.connect().batch_execute(&grants).unwrap();
    let queues = connect(&format!("role={role}")).unwrap();
    queues.enqueue_batch("jobs", &batch).unwrap();
    assert_eq!(queues.receive("jobs", Receive::up_to(9)).unwrap().len(), 2);
    schema
        .connect()
        .batch_execute(&format!("REVOKE DELETE ON leaseq_documents FROM {role}"))
        .unwrap();
    assert_eq!(queues.purge("jobs").unwrap_err().kind(), ErrorKind::Invalid);

    // That is no fault of a server's client.
    let server =
        leaseq_io::Server::options().listen(([127, 0, 0, 1], 0).into()).start_over(queues).unwrap();
    let client = leaseq_io::Client::connect(server.addr().unwrap().to_string()).unwrap();
    let error = client.purge("jobs").unwrap_err();
    assert!(
        error.kind() == ErrorKind::Unavailable && error.to_string().contains("permission denied"),
        "{error:?}"
    );
}

/// Passes connections on to the server, and drops its answers while the flag is set.
fn relay(port: u16) -> (u16, Arc<AtomicBool>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let is_mute = Arc::new(AtomicBool::new(false));
    let handles = (listener.local_addr().unwrap().port(), is_mute.clone());
    thread::spawn(move || {
        for mut client in listener.incoming().map(Result::unwrap) {
            let mut server = TcpStream::connect(("127.0.0.1", port)).unwrap();
            let (mut from, mut to) = (client.try_clone().unwrap(), server.try_clone().unwrap());
            thread::spawn(move || io::copy(&mut from, &mut to).and(to.shutdown(Shutdown::Both)));
            let (is_mute, mut buffer) = (is_mute.clone(), [0; 4096]);
            thread::spawn(move || {
                while let Ok(length @ 1..) = server.read(&mut buffer) {
                    if !is_mute.load(SeqCst) {
                        client.write_all(&buffer[..length]).ok();
                    }
                }
            });
        }
    });
    handles
}
