use std::io::{Read, Write};
use std::time::Duration;

use leaseq::Engine;
use leaseq_io::Server;

use crate::harness::{Client, Fixture, any_port};

fn fetch(fixture: &Fixture, request: &str) -> String {
    let mut stream = Client::connect(fixture.server.metrics_addr().unwrap()).stream;
    stream.write_all(request.as_bytes()).unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    response
}

#[test]
fn the_page_counts_what_has_happened() {
    let fixture = Fixture::with(Engine::options(), Server::options().metrics(any_port()));
    let mut client = fixture.connect();
    client.call("Q.PUTMANY jobs MESSAGE a MESSAGE b MESSAGE c MESSAGE d DELAY 9000");
    let receipts = [client.lease("jobs"), client.lease("jobs")];
    client.call(&format!("Q.ACK jobs {}", receipts[0]));
    for line in ["S.DECLARE chat", "S.APPENDMANY chat a b c", "S.COMMIT chat a\"\\b 1", "NONSENSE"]
    {
        client.call(line);
    }
    let chat = fixture.engine.stream("chat").unwrap();
    let _stalled = chat.follow_with_capacity(3, 1).unwrap();
    (0..3).for_each(|_| _ = chat.emit("delta").unwrap());
    (0..2).for_each(|_| _ = chat.append("event").unwrap());
    fixture.clock.advance(Duration::from_millis(1500));

    let page = fetch(
        &fixture,
        "GET /metrics?x=1 HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n",
    );
    assert!(page.starts_with("HTTP/1.1 200 OK\r\n") && page.ends_with("\n\r\n0\r\n\r\n"));
    for line in [
        r#"queue_messages{queue="jobs",state="ready"} 1"#,
        r#"queue_messages{queue="jobs",state="delayed"} 1"#,
        r#"queue_messages{queue="jobs",state="leased"} 1"#,
        r#"queue_oldest_ready_age_seconds{queue="jobs"} 1.5"#,
        r#"queue_enqueued_total{queue="jobs"} 4"#,
        r#"queue_delivered_total{queue="jobs"} 2"#,
        r#"queue_acked_total{queue="jobs"} 1"#,
        r#"stream_lag_events{stream="chat",follower="a\"\\b"} 4"#,
        r#"stream_evictions_total{stream="chat"} 3"#,
        r#"stream_resets_total{stream="chat"} 1"#,
        "connections 1",
        "max_memory_bytes 536870912",
        "memory_refusals_total 0",
        "pinned_bytes 0",
        "commands_total 8",
        "error_replies_total 1",
    ] {
        assert!(page.contains(&format!("\nleaseq_{line}\n")), "{line} is not in {page}");
    }
    let value = |name: &str| page.lines().find_map(|it| it.strip_prefix(name)?.parse::<f64>().ok());
    let syncs = value("leaseq_sync_seconds_count ").unwrap();
    assert!(syncs > 0.0 && value("leaseq_sync_seconds_bucket{le=\"+Inf\"} ") == Some(syncs));
    assert!(value("leaseq_disk_bytes ").unwrap() > 0.0);
}

#[test]
fn what_retention_expiry_and_a_purge_have_removed_is_not_counted_as_held() {
    let fixture = Fixture::fast(Server::options().metrics(any_port()));
    let mut client = fixture.connect();
    let script = "S.DECLARE sized MAXBYTES 2\nS.DECLARE aged MAXAGE 1000\n\
        S.COMMIT sized me 0\nS.COMMIT aged me 0\n\
        S.APPENDMANY sized a b c d e\nS.APPENDMANY aged a b c\n\
        Q.DECLARE brief TTL 1000 DISCARDEXPIRED\nQ.PUT brief a\n\
        Q.PUT jobs a\nQ.PUT jobs b\nQ.GET jobs\nQ.PURGE jobs";
    script.lines().for_each(|line| assert!(!client.call(line).starts_with('-'), "{line}"));
    fixture.clock.advance(Duration::from_secs(2));

    let page = fetch(&fixture, "GET /metrics HTTP/1.0\r\n\r\n");
    for line in [
        r#"stream_events{stream="sized"} 2"#,
        r#"stream_payload_bytes{stream="sized"} 2"#,
        r#"stream_appended_total{stream="sized"} 5"#,
        r#"stream_lag_events{stream="sized",follower="me"} 2"#,
        r#"stream_missed_events{stream="sized",follower="me"} 3"#,
        r#"stream_events{stream="aged"} 0"#,
        r#"stream_payload_bytes{stream="aged"} 0"#,
        r#"stream_lag_events{stream="aged",follower="me"} 0"#,
        r#"stream_missed_events{stream="aged",follower="me"} 3"#,
        r#"queue_messages{queue="brief",state="ready"} 0"#,
        r#"queue_payload_bytes{queue="brief"} 0"#,
        r#"queue_oldest_ready_age_seconds{queue="brief"} 0"#,
        r#"queue_discarded_total{queue="brief"} 1"#,
        r#"queue_messages{queue="jobs",state="leased"} 0"#,
        r#"queue_payload_bytes{queue="jobs"} 0"#,
        r#"queue_oldest_ready_age_seconds{queue="jobs"} 0"#,
        r#"queue_enqueued_total{queue="jobs"} 2"#,
        r#"queue_acked_total{queue="jobs"} 0"#,
    ] {
        assert!(page.contains(&format!("\nleaseq_{line}\n")), "{line} is not in {page}");
    }
    let remote = leaseq_io::Client::connect(fixture.server.addr().unwrap()).unwrap();
    assert_eq!(remote.stream_stats("sized").unwrap().positions[0].missed, 3);
}

#[test]
fn the_page_shows_what_limits_hold_back_and_when_schedules_tick() {
    let fixture = Fixture::fast(Server::options().metrics(any_port()));
    let mut client = fixture.connect();
    let script = "Q.ALTER jobs TENANTLEASED 1\nQ.PUT jobs a TENANT a\"b\nQ.PUT jobs b TENANT a\"b\nQ.GET jobs\n\
        Q.SCHEDULE sweep jobs a EVERY 60000";
    script.lines().for_each(|line| assert!(!client.call(line).starts_with('-'), "{line}"));
    let next = fixture.clock.now().duration_since(std::time::UNIX_EPOCH).unwrap().as_secs() + 60;
    let page = fetch(&fixture, "GET /metrics HTTP/1.0\r\n\r\n");
    for line in [
        r#"queue_held_back_messages{queue="jobs"} 1"#,
        r#"queue_tenants{queue="jobs"} 1"#,
        r#"tenant_messages{queue="jobs",tenant="a\"b"} 2"#,
        r#"tenant_leased_messages{queue="jobs",tenant="a\"b"} 1"#,
        r#"tenant_at_limit{queue="jobs",tenant="a\"b"} 1"#,
        &format!(r#"schedule_next_tick_timestamp_seconds{{schedule="sweep"}} {next}"#),
    ] {
        assert!(page.contains(&format!("\nleaseq_{line}\n")), "{line} is not in {page}");
    }
}

#[test]
fn the_page_needs_no_password_and_shows_nothing_of_any_message() {
    let fixture = Fixture::fast(Server::options().password("secret").metrics(any_port()));
    let script = "AUTH secret\nCLIENT SETNAME secret\nQ.DECLARE jobs DESCRIPTION secret OWNER secret\n\
        Q.PUT jobs secret GROUP secret DEDUPE secret HEADER secret secret\n\
        Q.GET jobs CONSUMER secret\nS.DECLARE chat\nS.APPEND chat secret";
    let mut client = fixture.connect();
    script.lines().for_each(|line| assert!(!client.call(line).starts_with('-'), "{line}"));
    let get = || fetch(&fixture, "GET /metrics HTTP/1.0\r\n\r\n");
    let page = get();
    assert!(page.contains(r#"state="leased"} 1"#) && !page.contains("secret"), "{page}");

    fixture.engine.close().unwrap();
    let page = get();
    assert!(page.starts_with("HTTP/1.0 503") && page.ends_with("see the server's log\n"), "{page}");
}

#[test]
fn only_the_page_is_served() {
    let fixture = Fixture::fast(Server::options().metrics(any_port()));
    for (request, status) in [
        ("GET / HTTP/1.0\r\n\r\n", "404"),
        ("POST /metrics HTTP/1.0\r\n\r\n", "405"),
        ("*1\r\n$4\r\nPING\r\n", "400"),
        (&format!("GET /{}", "a".repeat((16 << 10) - 5)), "431"),
    ] {
        assert_eq!(&fetch(&fixture, request)[9..12], status);
    }
    let head = fetch(&fixture, "HEAD /metrics HTTP/1.0\r\n\r\n");
    assert!(
        head.starts_with("HTTP/1.0 200") && head.ends_with("\r\n\r\n") && !head.contains("leaseq_")
    );
}
