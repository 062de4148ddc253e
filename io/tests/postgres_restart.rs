//! Restarts the server of `.ci/postgres`, which is why it is apart from the other tests on it.

mod failover;

use std::env;
use std::process::Command;
use std::time::SystemTime;

use postgres::{Client, NoTls};

#[test]
#[ignore = "needs a server"]
fn processes_share_a_queue_while_one_is_killed_and_the_server_restarts() {
    failover::serve_if_member();
    let [url, restart] = ["LEASEQ_TEST_POSTGRES", "LEASEQ_TEST_POSTGRES_RESTART"]
        .map(|name| env::var(name).expect("run .ci/postgres"));
    let started_at = || -> SystemTime {
        let mut client = Client::connect(&url, NoTls).unwrap();
        client.query_one("SELECT pg_postmaster_start_time()", &[]).unwrap().get(0)
    };
    let before = started_at();
    let failed_calls = failover::run(&url, || {
        assert!(Command::new(restart).status().unwrap().success());
    });
    assert_ne!(started_at(), before, "the server did not restart");
    assert!(failed_calls > 0, "no member noticed the restart");
}
