use std::time::Duration;

use leaseq::Page;
use leaseq_io::Server;

use crate::harness::{Fixture, eventually, rows};

#[test]
fn a_blocked_get_wakes_for_a_put_and_holds_back_later_commands() {
    let fixture = Fixture::new();
    let mut client = fixture.connect();
    client.send("ECHO before\nQ.GET jobs BLOCK FOREVER\nECHO after");
    assert_eq!(client.shown(), "before");
    fixture.await_info("blocked_clients:1");
    fixture.jobs.enqueue("from the program").unwrap();
    assert_eq!(rows(&client.reply())[0][3], "from the program");
    assert_eq!(client.shown(), "after");

    client.send("Q.GET jobs BLOCK 18446744073709551615");
    fixture.await_info("blocked_clients:1");
    fixture.clock.advance(Duration::from_secs(30));
    assert_eq!(rows(&client.reply())[0][2], "2");
}

#[test]
fn a_get_that_times_out_takes_nothing() {
    let fixture = Fixture::new();
    let mut client = fixture.connect();
    assert_eq!(
        [client.call("Q.GET jobs BLOCK 0"), client.call("Q.GET jobs BLOCK 5")],
        ["[]", "[]"]
    );
    client.call("Q.PUT jobs a");
    assert_eq!(fixture.jobs.stats().unwrap().ready, 1);
}

#[test]
fn each_message_wakes_one_of_many_blocked_clients() {
    let fixture = Fixture::new();
    let mut clients: Vec<_> = (0..40).map(|_| fixture.connect()).collect();
    clients.iter_mut().for_each(|client| _ = client.send("Q.GET jobs BLOCK FOREVER"));
    fixture.await_info("blocked_clients:40");
    clients.drain(..10);
    fixture.await_info("blocked_clients:30");
    fixture.jobs.enqueue_batch((0..30).map(|number| format!("{number:02}"))).unwrap();
    let mut got: Vec<_> =
        clients.iter_mut().map(|it| rows(&it.reply())[0][2..4].join(" ")).collect();
    got.sort();
    assert_eq!(got, (0..30).map(|number| format!("1 {number:02}")).collect::<Vec<_>>());
}

#[test]
fn a_client_that_stops_sending_ends_its_wait_and_gets_its_replies() {
    let fixture = Fixture::new();
    let mut client = fixture.connect();
    client.send("Q.GET jobs BLOCK FOREVER\nECHO after").finish_sending();
    assert_eq!([client.shown(), client.shown()], ["[]", "after"]);
    assert_eq!(client.try_reply(), None);
}

#[test]
fn a_blocked_get_learns_of_a_dropped_queue_and_a_closed_engine() {
    let fixture = Fixture::new();
    let mut client = fixture.connect();
    client.send("Q.GET jobs BLOCK FOREVER");
    fixture.await_info("blocked_clients:1");
    fixture.engine.drop_queue("jobs").unwrap();
    assert!(client.shown().starts_with("-NOQUEUE"));

    client.call("Q.DECLARE jobs");
    client.send("Q.GET jobs BLOCK FOREVER");
    fixture.await_info("blocked_clients:1");
    fixture.engine.close().unwrap();
    assert!(client.shown().starts_with("-CLOSED"));
}

#[test]
fn a_put_can_wait_for_room() {
    let fixture = Fixture::new();
    let mut client = fixture.connect();
    client.call("Q.DECLARE jobs MAXMESSAGES 1");
    client.call("Q.PUT jobs a");
    client.refused("Q.PUT jobs b BLOCK 5", "FULL");
    client.refused("Q.PUTMANY jobs BLOCK FOREVER MESSAGE b MESSAGE c", "TOOLARGE");
    client.send("Q.PUT jobs d BLOCK FOREVER\nQ.GET jobs");
    fixture.await_info("blocked_clients:1");
    fixture.jobs.ack(fixture.jobs.receive().unwrap().receipt()).unwrap();
    let (sent, lease) = (client.shown(), rows(&client.reply()).remove(0));
    assert_eq!((sent, &*lease[3]), (format!("[{}, 0]", lease[0]), "d"));
}

#[test]
fn leases_that_were_never_sent_are_released_when_the_client_goes() {
    let fixture = Fixture::fast(Server::options().max_unread_bytes(64 << 10));
    fixture.jobs.enqueue_batch((0..201).map(|_| vec![0; 80 << 10])).unwrap();
    let mut client = fixture.connect();
    client.lease("jobs");
    client.send("Q.GET jobs COUNT 200");
    eventually("all are leased", || fixture.jobs.stats().unwrap().leased == 201);
    drop(client);
    eventually("the unsent are back", || fixture.jobs.stats().unwrap().ready == 200);
    let attempts: Vec<_> =
        fixture.jobs.peek(Page::first(999)).unwrap().iter().map(|it| it.attempts()).collect();
    assert_eq!(attempts, [&[1][..], &[0; 200]].concat());
}
