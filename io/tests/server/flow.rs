//! Flow control as it is written on the wire. The client's run of the conformance suite covers its rules.

use std::time::Duration;

use crate::harness::{Fixture, show};

#[test]
fn blocked_getany_wakes_for_any_queue_and_names_it() {
    let fixture = Fixture::new();
    let mut client = fixture.connect();
    client.call("Q.DECLARE mail RATE 1 1000");
    client.send("Q.GETANY 2 jobs mail WEIGHTS 3 1 BLOCK FOREVER");
    fixture.await_info("blocked_clients:1");
    fixture.engine.queue("mail").unwrap().enqueue_batch(["first", "second"]).unwrap();
    let first = show(&client.reply());
    assert!(first.starts_with("[[mail, [") && first.contains(", 1, first, "), "{first}");

    client.send("Q.GETANY 2 jobs mail BLOCK FOREVER");
    fixture.await_info("blocked_clients:1");
    fixture.clock.advance(Duration::from_secs(1));
    assert!(client.shown().contains(", 1, second, "));
}

#[test]
fn alter_keeps_what_it_is_not_given() {
    let fixture = Fixture::new();
    let mut client = fixture.connect();
    assert_eq!(client.call("Q.ALTER jobs MAXLEASED 3 TENANTRATE 5 200 ATTEMPTS 2"), "OK");
    assert_eq!(client.call("Q.ALTER jobs UNSET MAXLEASED UNSET ATTEMPTS TENANTLEASED 1"), "OK");
    let expected = leaseq::QueueSpec::new("jobs").max_leased_per_tenant(1);
    assert_eq!(fixture.jobs.spec(), expected.rate_limit_per_tenant(5, Duration::from_millis(200)));
}

#[test]
fn transaction_takes_tenants_and_replaces() {
    let fixture = Fixture::new();
    let mut client = fixture.connect();
    client.call("Q.PUT jobs old DEDUPE k");
    ["MULTI", "Q.PUT jobs new TENANT t DEDUPE k REPLACE MAXDELAY 5 AT 1", "EXEC"]
        .iter()
        .for_each(|line| _ = client.call(line));
    let lease = fixture.jobs.try_receive().unwrap().unwrap();
    assert_eq!(
        (&lease.payload()[..], lease.tenant(), fixture.jobs.stats().unwrap().ready),
        (&b"new"[..], Some("t"), 0)
    );
}

#[test]
fn bad_request_is_named_and_changes_nothing() {
    let fixture = Fixture::new();
    let mut client = fixture.connect();
    for (line, named) in [
        ("Q.ALTER jobs MAXLEASED 1 RATE 0 1000", "rate_limit"),
        ("Q.ALTER jobs RATE 1 fast", "RATE"),
        ("Q.ALTER jobs UNSET COLOUR", "COLOUR"),
        ("Q.PUT jobs a REPLACE", "dedupe key"),
        ("Q.PUT jobs a AT 18446744073709551615", "time of delivery"),
        ("Q.GETANY 0", "no queue"),
        ("Q.GETANY 2 jobs jobs", "twice"),
        ("Q.GETANY 2 jobs none", "none"),
        ("Q.GETANY 1 jobs WEIGHTS 0", "weight"),
        ("Q.GETANY 18446744073709551615 jobs", "limit"),
        ("Q.SCHEDULE s jobs a", "CRON"),
        ("Q.SCHEDULE s jobs a CRON never", "never"),
        ("Q.SCHEDULE s jobs a CRON @daily ZONE Mars", "Mars"),
        ("Q.SCHEDULE s jobs a CRON @daily EVERY 5", "EVERY"),
        ("Q.STATS $schedules", "$schedules"),
    ] {
        let reply = client.call(line);
        assert!(reply.starts_with('-') && reply.contains(named), "{line} gave {reply}");
    }
    assert_eq!(
        (fixture.jobs.spec(), fixture.jobs.stats().unwrap().enqueued),
        (leaseq::QueueSpec::new("jobs"), 0)
    );
    assert_eq!(client.call("Q.SCHEDULES"), "[]");
}
