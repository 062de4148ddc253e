//! `tail`, and streams in `stats`.

use leaseq::StreamSpec;
use leaseq_io::Client;
use rustix::process::Signal;
use serde_json::Value;

use crate::rig::{Rig, Running, eventually};

/// A server whose stream `log` holds the events e1 to e12.
fn with_events(spec: StreamSpec) -> (Rig, Client) {
    let rig = Rig::serving("--durability process");
    let client = Client::connect(rig.place.trim_start_matches("--addr ")).unwrap();
    client.declare_stream(spec).unwrap();
    for number in 1..=12 {
        client.append("log", format!("e{number}")).unwrap();
    }
    (rig, client)
}

#[test]
fn history_starts_where_it_is_asked_to() {
    let check = |rig: &Rig, tail: &str| {
        let lines = |options| rig.run(&format!("{tail} {options}")).text().lines().count();
        assert_eq!(["", "--all", "-n 0", "-n 99", "--after 4"].map(lines), [10, 12, 0, 12, 8]);
        let events = rig.run(&format!("{tail} -n 2 --json"));
        let first: Value = serde_json::from_str(events.text().lines().next().unwrap()).unwrap();
        let resumed = rig.run(&format!("{tail} --after {}", first["position"].as_str().unwrap()));
        assert_eq!(resumed.text(), "12  e12\n");
        rig.run(&format!("{tail} --after 13")).fails(1, "13");
        rig.run("tail typo").fails(1, "\"typo\"");
        assert_eq!(rig.json("stats log")["streams"][0]["tip"], 12);
    };
    let (mut rig, _) = with_events(StreamSpec::new("log"));
    check(&rig, "tail log --no-follow");
    rig.stop(Signal::TERM);
    check(&rig, "tail log");
}

#[test]
fn history_starts_no_earlier_than_retention_allows() {
    let (rig, client) = with_events(StreamSpec::new("log").max_bytes(6));
    eventually("it was trimmed", || client.stream_stats("log").unwrap().first == 11);
    assert_eq!(rig.run("tail log --all --no-follow").text(), "11  e11\n12  e12\n");
    client.commit_position("log", "late", 3).unwrap();
    let late = &rig.json("stats log")["streams"][0]["positions"][0];
    assert_eq!((&late["lag"], &late["missed"]), (&2.into(), &7.into()));
}

#[test]
fn new_events_and_deltas_are_printed_as_they_come() {
    let (rig, client) = with_events(StreamSpec::new("log"));
    let mut tail = Running::start(rig.command("tail log -n 1"));
    assert_eq!(tail.line(), "12  e12");
    client.append("log", "two\nlines").unwrap();
    assert_eq!(tail.line(), r"13  two\nlines");
    eventually("it was live", || client.emit("log", "\x07").unwrap() == 1);
    assert_eq!(tail.line(), r"-  \x07");
}

#[test]
fn history_of_a_stream_that_is_being_trimmed_never_fails() {
    let (rig, client) = with_events(StreamSpec::new("log").max_bytes(6));
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| {
            for start in ["--all", "-n 2"].repeat(8) {
                assert_ne!(rig.run(&format!("tail log {start} --no-follow")).text(), "");
            }
        });
        while !reader.is_finished() {
            client.append("log", "new").unwrap();
        }
    });
}

#[test]
fn a_tail_that_retention_overtakes_says_so_and_goes_on() {
    let (rig, client) = with_events(StreamSpec::new("log").max_bytes(6));
    let mut tail = Running::start(rig.command("tail log -n 1"));
    assert_eq!(tail.line(), "12  e12");
    // More than a follower has room for, so it goes back to a history that is gone.
    client.append_batch("log", &["sixsix"; 2000]).unwrap();
    while tail.line() != "2012  sixsix" {}
    tail.await_log("retention has removed the next events");
}

#[test]
fn since_and_until_take_a_date_or_an_age() {
    use std::time::{Duration, SystemTime, UNIX_EPOCH};

    let mut rig = Rig::new();
    let clock = leaseq::ManualClock::new();
    clock.set_wall_time(UNIX_EPOCH + Duration::from_secs(1_700_000_000));
    let engine = leaseq::Engine::options().clock(clock.clone()).open(rig.path("data")).unwrap();
    let stream = engine.declare_stream(leaseq::StreamSpec::new("s")).unwrap();
    for payload in ["a", "b", "c"] {
        stream.append(leaseq::NewEvent::new(payload).header("h\x1b", "1")).unwrap();
        clock.advance(Duration::from_secs(3600));
    }
    clock
        .advance(SystemTime::now().duration_since(clock.now()).unwrap() - Duration::from_secs(600));
    stream.append("d").unwrap();
    engine.close().unwrap();

    for is_served in [false, true] {
        if is_served {
            rig.serve("");
        }
        let tail = |options: &str| {
            let mut command = rig.command(&format!("tail s {options}"));
            let ran = crate::rig::Ran::of(command.env("TZ", "EST5"), b"");
            ran.text().lines().map(|line| &line[3..]).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(tail("--since 1h --no-follow"), "d");
        assert_eq!(tail("--since 2023-11-14T23:13:20Z --until 1h"), "b c");
        assert_eq!(tail("--since 2023-11-14 --until 2023-11-14T18:13:20"), "a");
        assert_eq!(tail("--until 0"), "a b c d");
        assert_eq!(tail("--until 1d -n 1 --full"), r"2023-11-15T00:13:20.000Z  h\x1b=1  c");
        assert_eq!(tail("--since 2100-01-01 --no-follow"), "");
        rig.run("tail s --since yesterday").fails(2, "write an age like 15m");
    }
}
