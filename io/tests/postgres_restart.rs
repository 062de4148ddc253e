//! Disrupts the server of `.ci/postgres`, which is why it is apart from the other tests on it.

mod failover;

use std::env;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, SystemTime};

use leaseq::{DocumentQueue, ErrorKind, Message, QueueSpec, QueueStore};
use leaseq_io::postgres::PostgresStore;
use parking_lot::{Mutex, MutexGuard};
use postgres::types::FromSqlOwned;
use postgres::{Client, NoTls};

/// One test's turn at the server, with a schema of its own.
struct Server {
    url: String,
    _turn: MutexGuard<'static, ()>,
}

impl Server {
    fn new(schema: &str) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let (_turn, url) =
            (TURN.lock(), env::var("LEASEQ_TEST_POSTGRES").expect("run .ci/postgres"));
        Client::connect(&url, NoTls)
            .unwrap()
            .batch_execute(&format!("CREATE SCHEMA {schema}"))
            .unwrap();
        Self { url: format!("{url}&options=-c%20search_path%3D{schema}"), _turn }
    }

    fn control(&self, verb: &str) -> String {
        let program = env::var("LEASEQ_TEST_POSTGRES_CONTROL").unwrap();
        let output = Command::new(program).arg(verb).output().unwrap();
        assert!(output.status.success(), "{verb}: {output:?}");
        String::from_utf8(output.stdout).unwrap().trim().into()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.control("reset");
    }
}

/// A process of `leaseq serve --store`, and its URL.
struct Serving(Child, String);

impl Serving {
    fn start(store: &str) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_leaseq"));
        command
            .args(["serve", "--listen", "127.0.0.1:0"])
            .env("LEASEQ_STORE", store)
            .stdout(Stdio::piped());
        let mut serving = Self(command.spawn().unwrap(), String::new());
        let line =
            BufReader::new(serving.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        serving.1 = line.replace("listening on ", "leaseq://");
        serving
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

fn ask<T: FromSqlOwned>(url: &str, sql: &str) -> T {
    Client::connect(url, NoTls).unwrap().query_one(sql, &[]).unwrap().get(0)
}

#[test]
#[ignore = "needs a server"]
fn processes_share_a_queue_while_one_is_killed_and_the_server_restarts() {
    failover::serve_if_member();
    let server = Server::new("restarted");
    let started_at = || ask::<SystemTime>(&server.url, "SELECT pg_postmaster_start_time()");
    let before = started_at();
    let failed_calls = failover::run(&server.url, || drop(server.control("restart")));
    assert_ne!(started_at(), before, "the server did not restart");
    assert!(failed_calls > 0, "no member noticed the restart");
}

#[test]
#[ignore = "needs a server"]
fn no_confirmed_message_is_lost_when_the_primary_dies_and_its_standby_is_promoted() {
    failover::serve_if_member();
    let server = Server::new("promoted");
    let standby = server.control("add-standby");
    let both = server.url.replace("/postgres?", &format!(",127.0.0.1:{standby}/postgres?"));
    let failed_calls = failover::run(&both, || drop(server.control("fail-over")));
    assert_eq!(ask::<String>(&both, "SHOW port"), standby);
    assert!(failed_calls > 0, "no member noticed the failover");
}

#[test]
#[ignore = "needs a server"]
fn two_servers_carry_on_and_lose_nothing_when_the_primary_dies_and_its_standby_is_promoted() {
    failover::serve_if_member();
    let server = Server::new("served");
    let standby = server.control("add-standby");
    let both = server.url.replace("/postgres?", &format!(",127.0.0.1:{standby}/postgres?"));
    let mut servers = [(); 2].map(|()| Serving::start(&both));
    let failed_calls = failover::run_through(&[&servers[0].1, &servers[1].1], || {
        drop(server.control("fail-over"))
    });
    assert_eq!(ask::<String>(&both, "SHOW port"), standby);
    assert!(failed_calls > 0, "no member noticed the failover");
    assert!(servers.iter_mut().all(|it| it.0.try_wait().unwrap().is_none()));
}

#[test]
#[ignore = "needs a server"]
fn without_its_standby_nothing_is_confirmed_and_no_backend_is_left_waiting() {
    let server = Server::new("unreplicated");
    server.control("add-standby");
    let patient = DocumentQueue::new(PostgresStore::connect(&server.url).unwrap());
    patient.declare(QueueSpec::new("jobs")).unwrap();
    // The first draw from a sequence would wait for the standby too, before anything is stored.
    patient.enqueue("jobs", Message::new("replicated")).unwrap();
    let options = PostgresStore::options().reply_timeout(Duration::from_secs(2));
    let queues = DocumentQueue::new(options.connect(&server.url).unwrap());
    server.control("stop-standby");

    // The second finds the first's key, which only the primary has.
    for _ in 0..2 {
        let error = queues.enqueue("jobs", Message::new("a").dedupe_key("k")).unwrap_err();
        assert_eq!((error.kind(), error.is_outcome_unknown()), (ErrorKind::Unavailable, true));
        assert!(error.to_string().contains("standby"), "{error}");
    }
    let waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND application_name = 'leaseq'";
    assert_eq!(ask::<i64>(&server.url, waiting), 0);
    assert_eq!(patient.stats("jobs").unwrap().ready, 2);
}
