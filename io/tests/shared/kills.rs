//! The owner is killed under load.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::Duration;
use std::{env, process, thread};

use leaseq::{ErrorKind, NewEvent, QueueSpec, QueueStore, Receive, Result, StreamSpec};
use leaseq_io::{Client, SharedEngine};

use crate::{Process, open, wait_until};

const TEST: &str = "kills::no_confirmed_message_is_lost_or_stored_twice_in_a_hundred_kills";

/// Moves what has come to the stream `seen`, which so has each stored message once.
fn consume(engine: &SharedEngine) -> Result<()> {
    let mut step = engine.transaction();
    for lease in engine.receive("jobs", Receive::up_to(8))? {
        step.ack("jobs", lease.receipt()).append("seen", NewEvent::new(lease.payload()));
    }
    step.commit().map(drop)
}

/// Notes each message in a file of its own once that is confirmed. It ends at any error that is not allowed.
fn load(root: &Path) -> ! {
    let (engine, id) =
        (open(root.join("data")), format!("{}-{}", process::id(), fastrand::u32(..)));
    let mut confirmed = File::create(root.join(format!("{id}.txt"))).unwrap();
    for number in 0.. {
        let payload = format!("{id} {number}\n");
        match engine.enqueue("jobs", payload.as_str().into()) {
            Ok(_) => confirmed.write_all(payload.as_bytes()).unwrap(),
            Err(error) => assert!(error.is_outcome_unknown(), "{error}"),
        }
        if let Err(error) = consume(&engine) {
            assert!(
                error.is_outcome_unknown() || error.kind() == ErrorKind::StaleReceipt,
                "{error}"
            );
        }
        if engine.is_owner() {
            thread::sleep(Duration::from_micros(300));
        }
    }
    unreachable!()
}

#[test]
fn no_confirmed_message_is_lost_or_stored_twice_in_a_hundred_kills() {
    if let Some(root) = env::var_os("ROLE") {
        load(root.as_ref());
    }
    let root = tempfile::tempdir().unwrap();
    let data = root.path().join("data");
    let engine = open(&data);
    let visibility = Duration::from_millis(300);
    engine.declare(QueueSpec::new("jobs").visibility(visibility).unlimited_attempts()).unwrap();
    engine.declare_stream(StreamSpec::new("seen")).unwrap();
    drop(engine);

    let mut processes = [(); 4].map(|()| Process::start(TEST, root.path()));
    for _ in 0..100 {
        let mut owner = None;
        wait_until(|| {
            let info =
                Client::options().connect_socket(data.join("leaseq.sock")).and_then(|it| it.info());
            owner =
                info.ok().filter(|it| it["total_commands_processed"].parse::<u32>().unwrap() > 100);
            owner.is_some()
        });
        thread::sleep(Duration::from_micros(fastrand::u64(..5000)));
        assert!(processes.iter_mut().all(|it| it.0.try_wait().unwrap().is_none()));
        let id = &owner.unwrap()["process_id"];
        *processes.iter_mut().find(|it| it.0.id().to_string() == *id).unwrap() =
            Process::start(TEST, root.path());
    }
    drop(processes);

    let engine = open(&data);
    wait_until(|| consume(&engine).is_ok() && !engine.has_pending("jobs").unwrap());
    let mut seen = HashMap::new();
    while let events @ [_, ..] = &engine.read("seen", seen.len() as u64, 10_000).unwrap()[..] {
        for event in events {
            assert!(
                seen.insert(event.payload().to_vec(), ()).is_none(),
                "{event:?} was stored twice"
            );
        }
    }
    let files =
        fs::read_dir(&root).unwrap().filter_map(|it| fs::read_to_string(it.unwrap().path()).ok());
    let confirmed = files.collect::<Vec<_>>();
    let confirmed: Vec<_> = confirmed
        .iter()
        .flat_map(|it| it.split_inclusive('\n'))
        .filter(|it| it.ends_with('\n'))
        .collect();
    let lost: Vec<_> =
        confirmed.iter().filter(|line| !seen.contains_key(line.as_bytes())).collect();
    println!("{} confirmed, {} stored", confirmed.len(), seen.len());
    assert!(lost.is_empty() && confirmed.len() > 500, "{lost:?} of {}", confirmed.len());
}
