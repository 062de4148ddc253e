//! Routes, last errors and counts of deliveries, as they are written on the wire.

use crate::harness::Fixture;

#[test]
fn deadto_moves_a_dead_letter_and_can_be_unset() {
    let fixture = Fixture::new();
    let mut client = fixture.connect();
    assert_eq!(client.call("Q.DECLARE failed"), "OK");
    assert_eq!(client.call("Q.ALTER jobs DEADTO failed"), "OK");
    assert!(client.call("Q.ALTER failed DEADTO jobs").contains("circle failed -> jobs -> failed"));
    assert!(client.call("Q.SETTINGS jobs").contains("failed"));
    fixture.jobs.enqueue("a").unwrap();
    assert_eq!(
        client.call(&format!("Q.NACK jobs {} DEAD no", fixture.jobs.receive().unwrap().receipt())),
        "1"
    );
    assert!(client.call("Q.GET failed").contains("leaseq-reason, no"));
    assert_eq!(client.call("Q.ALTER jobs UNSET DEADTO"), "OK");
    assert_eq!(fixture.jobs.spec().settings().dead_letter_to, None);
}

#[test]
fn full_rows_count_deliveries_and_peek_shows_the_last_error() {
    let fixture = Fixture::new();
    let mut client = fixture.connect();
    fixture.jobs.enqueue("a").unwrap();
    let receipt = || fixture.jobs.receive().unwrap().receipt();
    assert_eq!(client.call(&format!("Q.NACK jobs {} AFTER 0 ERROR late", receipt())), "1");
    assert_eq!(client.call(&format!("Q.RELEASE jobs {}", receipt())), "1");
    assert!(client.call("Q.GET jobs FULL").ends_with(", 0, 3]]"));
    assert!(client.call("Q.PEEK jobs").ends_with(", 0, 3, late, nil]]"));
}
