//! A worker whose store is a client.

use leaseq::worker::{Backoff, Worker};
use leaseq::{Engine, Page, QueueSpec};
use leaseq_io::{Client, Server};

#[test]
fn last_error_reaches_the_dead_letter_across_the_wire() {
    let dir = tempfile::tempdir().unwrap();
    let engine = Engine::open(dir.path().join("data")).unwrap();
    let jobs = engine.declare(QueueSpec::new("jobs").max_attempts(2)).unwrap();
    jobs.enqueue("x").unwrap();
    let socket = dir.path().join("socket");
    let _server = Server::options().socket(&socket).start(&engine).unwrap();
    let client = Client::options().connect_socket(&socket).unwrap();

    let worker = Worker::new(client, "jobs").backoff(Backoff::NONE).until_empty(true);
    worker.run(|job| Err(format!("refused {}", job.attempt()).into())).unwrap();
    assert_eq!(jobs.dead_letters(Page::first(1)).unwrap()[0].reason(), "refused 2");
}
