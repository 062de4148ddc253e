use std::time::Duration;

use leaseq::{Message, QueueSpec};
use leaseq_io::resp::Encoder;

use crate::harness::{Fixture, rows, show};

#[test]
fn a_message_goes_through_a_cycle_with_all_its_options() {
    let fixture = Fixture::new();
    let mut client = fixture.connect();
    let put = "q.put jobs hello priority 7 Group g DEDUPE k HEADER a 1 HEADER a 2 TTL 60000";
    let sent = client.call(put);
    let peeked = fixture.jobs.peek(leaseq::Page::first(1)).unwrap().remove(0);
    let id = peeked.id().to_string();
    assert_eq!(sent, format!("[{id}, 0]"));
    assert_eq!(client.call(put), format!("[{id}, 1]"));

    let lease = client.rows("Q.GET jobs CONSUMER ann").remove(0);
    assert_eq!(lease, [&id, &lease[1], "1", "hello", "g", "[a, 1, a, 2]"]);
    let row = client.rows("Q.PEEK jobs").remove(0);
    assert_eq!(row[..8], [&id, "1", "leased", "hello", "g", "[a, 1, a, 2]", "7", "k"]);
    let enqueued_at =
        peeked.enqueued_at().duration_since(std::time::UNIX_EPOCH).unwrap().as_millis();
    assert_eq!(
        row[8..],
        [
            &enqueued_at.to_string(),
            &(enqueued_at + 30_000).to_string(),
            "ann",
            "nil",
            "0",
            "1",
            "nil",
            &(enqueued_at + 60_000).to_string()
        ]
    );

    assert_eq!(client.call(&format!("Q.RELEASE jobs {}", lease[1])), "1");
    let full = client.rows("Q.GET jobs FULL").remove(0);
    assert_eq!((&*full[2], &full[6..9], &*full[9]), ("1", &row[6..9], "60000"));
    assert_eq!(client.call(&format!("Q.ACK jobs {} {}", lease[1], full[1])), "1");
    assert_eq!(client.call("Q.GET jobs"), "[]");
}

#[test]
fn a_payload_is_any_bytes() {
    let fixture = Fixture::new();
    let mut client = fixture.connect();
    for payload in [vec![], b"\r\n*1\r\n\0\xff".to_vec(), vec![7; 3 << 20]] {
        client.send_bytes(Encoder::new().request(&[b"Q.PUT", &b"jobs"[..], &payload]).as_bytes());
        client.reply();
        let leases = client.send("Q.GET jobs").reply();
        let lease = leases.as_list().unwrap()[0].as_list().unwrap();
        assert_eq!(lease[3].as_bytes().unwrap()[..], payload);
    }
}

#[test]
fn reads_behind_a_put_in_one_pipeline_see_it() {
    let fixture = Fixture::new();
    let mut client = fixture.connect();
    client.send(
        &"Q.PUT jobs a\nQ.GET jobs\nQ.PUT jobs b GROUP g\nQ.PEEK jobs\nQ.PURGE jobs\n".repeat(20),
    );
    for _ in 0..20 {
        let replies: Vec<_> = (0..5).map(|_| client.reply()).collect();
        assert_eq!(rows(&replies[1])[0][3], "a");
        assert_eq!((rows(&replies[3]).len(), show(&replies[4])), (2, "2".into()));
    }
}

#[test]
fn delays_extensions_and_retries_follow_the_engines_clock() {
    let fixture = Fixture::new();
    let mut client = fixture.connect();
    let is_hidden_for = |client: &mut crate::harness::Client, ms: u64| {
        fixture.clock.advance(Duration::from_millis(ms - 1));
        assert_eq!(client.call("Q.GET jobs"), "[]");
        fixture.clock.advance(Duration::from_millis(1));
        client.rows("Q.GET jobs VISIBILITY 70").remove(0)
    };
    client.call("Q.PUT jobs a DELAY 50");
    is_hidden_for(&mut client, 50);
    let second = is_hidden_for(&mut client, 70);
    assert_eq!(client.call(&format!("Q.EXTEND jobs {} 500", second[1])), "1");
    let third = is_hidden_for(&mut client, 500);
    assert_eq!(client.call(&format!("Q.NACK jobs {}", second[1])), "0");
    assert_eq!(client.call(&format!("Q.NACK jobs {} AFTER 20", third[1])), "1");
    assert_eq!(is_hidden_for(&mut client, 20)[2], "4");
}

#[test]
fn dead_letters_are_paged_redriven_and_discarded() {
    let fixture = Fixture::new();
    let mut client = fixture.connect();
    client.call("Q.PUTMANY jobs MESSAGE a MESSAGE b MESSAGE c MESSAGE d");
    for lease in client.rows("Q.GET jobs COUNT 9") {
        assert_eq!(client.call(&format!("Q.NACK jobs {} DEAD broken", lease[1])), "1");
    }
    let first = client.rows("Q.DEAD jobs COUNT 1").remove(0);
    assert_eq!(first[1..8], ["1", "broken", "a", "nil", "[]", "0", "nil"]);
    assert_eq!(first.len(), 13);
    let rest = client.rows(&format!("Q.DEAD jobs AFTER {}", first[0]));
    assert_eq!(rest.iter().map(|row| &row[3]).collect::<Vec<_>>(), ["b", "c", "d"]);
    assert_eq!(client.call(&format!("Q.REDRIVE jobs {}", first[0])), "1");
    assert_eq!(client.call(&format!("Q.REDRIVE jobs {}", first[0])), "0");
    assert_eq!(client.call(&format!("Q.DISCARD jobs {}", rest[0][0])), "1");
    assert_eq!(client.call("Q.REDRIVE jobs all"), "2");
    assert_eq!(fixture.jobs.stats().unwrap().ready, 3);
}

#[test]
fn every_setting_is_declared_and_shown() {
    let fixture = Fixture::new();
    let mut client = fixture.connect();
    client.call("HELLO 3");
    let declare = "Q.DECLARE all ATTEMPTS UNLIMITED VISIBILITY 1 WINDOW 2 TTL 3 MAXMESSAGES 4 MAXBYTES \
                   18446744073709551615 DISCARDEXPIRED DISCARDDEAD 6 DISCARDOLDEST DESCRIPTION d OWNER o \
                   MAXLEASED 7 TENANTLEASED 8 RATE 9 10 TENANTRATE 11 12";
    assert_eq!(client.call(declare), "OK");
    let ms = Duration::from_millis;
    let spec = QueueSpec::new("all").unlimited_attempts().visibility(ms(1)).dedupe_window(ms(2));
    let spec = spec.ttl(ms(3)).max_messages(4).max_bytes(u64::MAX).discard_expired(true);
    let spec = spec.discard_dead_after(ms(6)).discard_oldest_when_full(true);
    let spec = spec
        .max_leased(7)
        .max_leased_per_tenant(8)
        .rate_limit(9, ms(10))
        .rate_limit_per_tenant(11, ms(12));
    assert_eq!(fixture.engine.queue("all").unwrap().spec(), spec.description("d").owner("o"));
    assert_eq!(
        client.call("Q.SETTINGS all"),
        "{name: all, description: d, owner: o, max_attempts: nil, visibility_ms: 1, \
         dedupe_window_ms: 2, ttl_ms: 3, max_messages: 4, max_bytes: 18446744073709551615, \
         discard_expired: 1, discard_dead_after_ms: 6, discard_oldest_when_full: 1, max_leased: 7, \
         max_leased_per_tenant: 8, rate_limit: 9, rate_limit_ms: 10, rate_limit_per_tenant: 11, \
         rate_limit_per_tenant_ms: 12, dead_letter_to: nil}"
    );
}

#[test]
fn queues_are_listed_paused_counted_and_dropped() {
    let fixture = Fixture::new();
    let mut client = fixture.connect();
    fixture
        .jobs
        .enqueue_batch([Message::new("ab"), Message::new("c").delay(Duration::from_secs(9))])
        .unwrap();
    fixture.clock.advance(Duration::from_millis(40));
    assert_eq!([client.call("Q.DECLARE a"), client.call("Q.LIST")], ["OK", "[a, jobs]"]);
    assert_eq!([client.call("Q.PAUSE jobs"), client.call("Q.GET jobs")], ["OK", "[]"]);
    let stats = client.call("Q.STATS jobs");
    let start = "[ready, 1, delayed, 1, leased, 0, dead, 0, bytes, 3, discarded, 0, \
                 oldest_ready_age_ms, 40, paused, 1";
    assert!(stats.starts_with(start), "{stats}");
    assert_eq!([client.call("Q.RESUME jobs"), client.call("SAVE")], ["OK", "OK"]);
    client.lease("jobs");
    assert_eq!(client.call("Q.DROP jobs"), "2");
    client.refused("Q.PUT jobs a", "NOQUEUE");
}

#[test]
fn a_batch_is_stored_whole_or_not_at_all() {
    let fixture = Fixture::new();
    let mut client = fixture.connect();
    client.call("Q.DECLARE jobs MAXMESSAGES 2");
    client.refused("Q.PUTMANY jobs MESSAGE a MESSAGE b MESSAGE c", "TOOLARGE");
    client.refused("Q.PUTMANY jobs MESSAGE a MESSAGE b PRIORITY 10", "INVALID");
    assert_eq!([client.call("Q.PUTMANY jobs"), client.call("Q.PEEK jobs")], ["[]", "[]"]);
    let sent = client.rows("Q.PUTMANY jobs MESSAGE MESSAGE DEDUPE k MESSAGE b DEDUPE k MESSAGE c");
    assert_eq!((&sent[1], &*sent[2][1]), (&vec![sent[0][0].clone(), "1".into()], "0"));
}

#[test]
fn a_bad_command_gets_an_error_and_changes_nothing() {
    let fixture =
        Fixture::with(leaseq::Engine::options().max_payload_bytes(8), leaseq_io::Server::options());
    let mut client = fixture.connect();
    client.call("Q.PUTMANY jobs MESSAGE a MESSAGE b");
    let receipt = client.lease("jobs");
    let before = (fixture.jobs.stats().unwrap(), fixture.jobs.spec());
    for (line, start) in [
        ("FLUSHALL", "ERR unknown command 'FLUSHALL'"),
        ("Q.PUT jobs", "ERR wrong number of arguments; use Q.PUT queue payload"),
        ("Q.PUT jobs a DELAY", "ERR wrong number"),
        ("Q.PUT other a", "NOQUEUE queue \"other\""),
        ("Q.PUT Jobs a", "INVALID"),
        ("Q.PUT jobs 123456789", "TOOLARGE a payload of 9"),
        ("Q.PUT jobs a COLOUR red", "INVALID 'COLOUR' is not expected"),
        ("Q.PUT jobs a PRIORITY 256", "INVALID priority 256"),
        ("Q.PUT jobs a DELAY -1", "INVALID DELAY"),
        ("Q.PUT jobs a DELAY 18446744073709551615", "TOOLARGE"),
        ("Q.PUT jobs a DELAY 18446744073709551616", "TOOLARGE"),
        ("Q.PUTMANY jobs PRIORITY 1 MESSAGE a", "INVALID 'PRIORITY'"),
        ("Q.GET jobs COUNT 0", "INVALID"),
        ("Q.GET jobs COUNT 10001", "TOOLARGE"),
        ("Q.GET jobs VISIBILITY 0", "INVALID"),
        ("Q.PEEK jobs COUNT 10001", "TOOLARGE"),
        ("Q.ACK jobs", "ERR wrong number"),
        (&format!("Q.ACK jobs {receipt} nonsense"), "INVALID \"nonsense\" is not a receipt"),
        (&format!("Q.NACK jobs {receipt} AFTER 1 DEAD why"), "INVALID 'DEAD' is not expected"),
        ("Q.DISCARD jobs ALL", "INVALID"),
        ("Q.PURGE jobs now", "ERR wrong number"),
        ("Q.DECLARE jobs VISIBILITY 5 ATTEMPTS 0", "INVALID"),
        ("SELECT 1", "INVALID"),
    ] {
        client.refused(line, start);
    }
    assert_eq!((fixture.jobs.stats().unwrap(), fixture.jobs.spec()), before);
}

#[test]
fn a_run_of_puts_is_answered_as_if_they_came_one_by_one() {
    let outcome = |seed: u64, is_pipelined: bool| {
        let engine = leaseq::Engine::options().durability(leaseq::Durability::Process);
        let fixture = Fixture::with(engine.max_payload_bytes(12), leaseq_io::Server::options());
        let (mut client, mut rng) = (fixture.connect(), fastrand::Rng::with_seed(seed));
        client.call(
            rng.choice(["Q.DECLARE few MAXBYTES 90", "Q.DECLARE few MAXMESSAGES 9 DISCARDOLDEST"])
                .unwrap(),
        );
        let mut lines = Vec::new();
        for _ in 0..6 {
            let head =
                rng.choice(["Q.PUT jobs", "Q.PUT few", "Q.PUT missing", "Q.ACK jobs"]).unwrap();
            let (count, most_bytes) = (rng.usize(..30), rng.usize(5..14));
            lines.extend(
                (0..count).map(|_| format!("{head} {}", "a".repeat(rng.usize(..=most_bytes)))),
            );
        }
        lines.extend(["Q.PEEK jobs COUNT 999", "Q.PEEK few"].map(String::from));
        if is_pipelined {
            client.send(&lines.join("\n"));
        }
        let mut reply =
            |line: &String| if is_pipelined { client.reply() } else { client.send(line).reply() };
        let replies: Vec<_> = lines.iter().map(&mut reply).collect();
        let (answers, peeks) = replies.split_at(lines.len() - 2);
        let stored = peeks.iter().flat_map(rows).map(|row| row[..4].join(" "));
        answers.iter().map(show).chain(stored).collect::<Vec<_>>()
    };
    (0..20).for_each(|seed| assert_eq!(outcome(seed, true), outcome(seed, false), "seed {seed}"));
}

#[test]
fn a_get_ends_with_the_message_that_reaches_its_bound_in_bytes() {
    let fixture = Fixture::fast(leaseq_io::Server::options());
    let mut client = fixture.connect();
    // Plain messages, and those with a group, are kept in different ways.
    for has_group in [false, true] {
        for (number, bytes) in [100, 100, 100, 900, 100, 100].into_iter().enumerate() {
            let group = if has_group { format!(" GROUP {number}") } else { String::new() };
            client.call(&format!("Q.PUT jobs {}{group}", "a".repeat(bytes)));
        }
        let counts = [(); 4].map(|()| client.rows("Q.GET jobs COUNT 9 MAXBYTES 200").len());
        assert_eq!(counts, [2, 2, 2, 0]);
    }
    client.refused("Q.GET jobs MAXBYTES 0", "INVALID a receive asks for 0 bytes");
}
