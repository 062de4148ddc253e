use std::time::Duration;

use crate::harness::Fixture;

#[test]
fn claim_lets_one_of_two_pipelined_transactions_through() {
    let fixture = Fixture::new();
    let mut client = fixture.connect();
    assert_eq!(client.call("I.CLAIMED billing /shop 7"), "0");
    client.send(&"MULTI\nI.CLAIM billing /shop 7\nQ.PUT jobs invoice\nEXEC\n".repeat(2));
    let replies: Vec<String> = (0..8).map(|_| client.shown()).collect();
    assert!(replies[3].starts_with("[1, ["), "{replies:?}");
    let refusal = r#"-CLAIMED the claim of consumer "billing" on source "/shop", id "7" has"#;
    assert!(replies[7].starts_with(refusal), "{replies:?}");
    assert_eq!(client.call("I.CLAIMED billing /shop 7"), "1");
    assert_eq!(fixture.jobs.stats().unwrap().ready, 1);
}

#[test]
fn claim_outside_a_transaction_or_with_bad_parts_is_refused() {
    let fixture = Fixture::new();
    let mut client = fixture.connect();
    client.refused("I.CLAIM billing /shop 7", "ERR I.CLAIM without MULTI");
    client.call("MULTI");
    client.refused("I.CLAIM billing /shop", "ERR wrong number");
    client.refused("EXEC", "EXECABORT");
    client.send("MULTI\nQ.PUT jobs a\nI.CLAIM billing /shop 7");
    client.send_bytes(b"*4\r\n$7\r\nI.CLAIM\r\n$1\r\na\r\n$1\r\nb\r\n$0\r\n\r\n");
    (0..4).for_each(|_| drop(client.reply()));
    client.refused("EXEC", "INVALID a claim's id is empty");
    assert_eq!([client.call("I.CLAIMED billing /shop 7"), client.call("Q.GET jobs")], ["0", "[]"]);
}

#[test]
fn prune_frees_the_claims_that_are_older_than_its_age() {
    let fixture = Fixture::new();
    let mut client = fixture.connect();
    for id in ["old", "new"] {
        client.send(&format!("MULTI\nI.CLAIM billing /shop {id}\nEXEC"));
        assert_eq!([client.shown(), client.shown(), client.shown()], ["OK", "QUEUED", "[1]"]);
        fixture.clock.advance(Duration::from_secs(1));
    }
    client.refused("I.PRUNE -1", "INVALID");
    assert_eq!([client.call("I.PRUNE 1500"), client.call("I.PRUNE 1500")], ["1", "0"]);
    assert_eq!(client.call("I.CLAIMED billing /shop old"), "0");
    assert_eq!(client.call("I.CLAIMED billing /shop new"), "1");
}
