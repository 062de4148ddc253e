use leaseq_io::Server;

use crate::harness::{Fixture, rows};

#[test]
fn exec_commits_an_ack_and_puts_together() {
    let fixture = Fixture::new();
    let mut client = fixture.connect();
    client.call("Q.DECLARE out");
    client.call("Q.PUT jobs in");
    let ack = format!("Q.ACK jobs {}", client.lease("jobs"));
    client.call("MULTI");
    for line in ["Q.PUT out a", &ack, "Q.PUTMANY jobs MESSAGE b MESSAGE c"] {
        assert_eq!(client.call(line), "QUEUED");
    }
    assert_eq!(fixture.connect().call("Q.GET out"), "[]");

    client.send("EXEC\nQ.GET out\nQ.GET jobs COUNT 9");
    let (exec, out, jobs) = (client.shown(), rows(&client.reply()), rows(&client.reply()));
    assert_eq!(
        exec,
        format!("[[{}, 0], 1, [[{}, 0], [{}, 0]]]", out[0][0], jobs[0][0], jobs[1][0])
    );
    assert_eq!(client.call(&ack), "0");
}

#[test]
fn a_transaction_that_fails_or_is_given_up_changes_nothing() {
    let fixture = Fixture::new();
    let mut client = fixture.connect();
    client.call("Q.DECLARE small MAXMESSAGES 1");
    client.call("Q.PUT small a");
    let receipt = client.lease("small");
    client.call(&format!("Q.RELEASE small {receipt}"));
    for (line, answer, word) in [
        (&*format!("Q.ACK small {receipt}"), "QUEUED", "STALE"),
        ("Q.PUT small b", "QUEUED", "FULL"),
        ("Q.PUT missing b", "-NOQUEUE", "EXECABORT"),
        ("Q.PUT small b BLOCK 5", "-INVALID", "EXECABORT"),
        ("Q.PURGE small", "-ERR Q.PURGE cannot be part", "EXECABORT"),
        ("MULTI", "-ERR", "EXECABORT"),
        ("NONSENSE", "-ERR", "EXECABORT"),
    ] {
        assert_eq!([client.call("MULTI"), client.call("Q.PUT jobs a")], ["OK", "QUEUED"]);
        assert!(client.call(line).starts_with(answer), "{line}");
        client.refused("EXEC", word);
    }
    client.send("MULTI\nQ.PUT jobs a\nDISCARD");
    assert_eq!([client.shown(), client.shown(), client.shown()], ["OK", "QUEUED", "OK"]);
    client.refused("EXEC", "ERR EXEC without MULTI");
    client.send("MULTI\nQ.PUT jobs a").finish_sending();
    while client.try_reply().is_some() {}
    assert_eq!(fixture.jobs.stats().unwrap().ready, 0);
}

#[test]
fn an_open_transaction_is_bounded() {
    let fixture = Fixture::fast(Server::options().max_request_bytes(400_000));
    for (payload, fitting) in [("a".to_owned(), 10_000), ("a".repeat(90_000), 4)] {
        let (mut client, put) = (fixture.connect(), format!("Q.PUT jobs {payload}\n"));
        client.call("MULTI");
        client.send(&put.repeat(fitting));
        (0..fitting).for_each(|_| assert_eq!(client.shown(), "QUEUED"));
        client.refused(&put, "TOOLARGE");
        client.refused("EXEC", "EXECABORT");
    }
}
