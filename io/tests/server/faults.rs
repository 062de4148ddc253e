//! What goes wrong on a network.

use std::io::{ErrorKind, Write};
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::task::{Context, Wake, Waker};
use std::thread;
use std::time::Duration;

use leaseq::{QueueSpec, StreamSpec};
use leaseq_io::Server;
use leaseq_io::resp::Value;

use crate::harness::{Client, Fixture, eventually, frames, rows, show};

#[test]
fn a_byte_at_a_time_and_ten_thousand_in_one_write_get_the_same_replies() {
    let round = "Q.PUT jobs a PRIORITY 3\nECHO hello\nQ.PUT missing a\nQ.PURGE jobs\nQ.GET jobs\n";
    let replies = |rounds: usize, piece_bytes: usize| {
        let fixture = Fixture::fast(Server::options());
        let mut client = fixture.connect();
        frames(&round.repeat(rounds)).chunks(piece_bytes).for_each(|it| _ = client.send_bytes(it));
        (0..5 * rounds).map(|_| client.shown()).collect::<Vec<_>>()
    };
    let (at_once, bytewise) = (replies(2000, usize::MAX), replies(20, 1));
    assert_eq!(at_once[..100], bytewise);
    assert!(bytewise[0].ends_with(", 0]") && bytewise[3] == "1");
    assert!(at_once.chunks(5).all(|replies| replies[1..] == bytewise[1..5]));
}

#[test]
fn a_client_that_never_reads_is_no_longer_read_from() {
    let fixture =
        Fixture::fast(Server::options().max_unread_bytes(256 << 10).unread_timeout(Duration::MAX));
    let (mut deaf, request) = (fixture.connect(), frames(&format!("ECHO {}", "a".repeat(9000))));
    deaf.stream.set_write_timeout(Some(Duration::from_millis(300))).unwrap();
    let refused = (0..20_000).find_map(|sent| Some((sent, deaf.stream.write_all(&request).err()?)));
    let (sent, error) = refused.expect("the server has taken 180 MB");
    assert_eq!(error.kind(), ErrorKind::WouldBlock);

    assert_eq!(fixture.connect().call("PING"), "PONG");
    (0..sent).for_each(|_| assert_eq!(deaf.shown().len(), 9000));
}

#[test]
fn a_stalled_follower_is_reset_and_gets_every_event_once_in_order() {
    const EVENTS: u64 = 4000;
    let fixture = Fixture::fast(Server::options());
    let chat = fixture.engine.declare_stream(StreamSpec::new("chat")).unwrap();
    let mut follower = fixture.connect();
    follower.send("S.FOLLOW chat 0 CAPACITY 16");
    assert_eq!([follower.shown(), follower.shown()], ["OK", "[tip, 0]"]);
    (1..=EVENTS).for_each(|seq| _ = chat.append([seq as u8; 8 << 10]).unwrap());
    assert_eq!(chat.stats().unwrap().live_followers, 0);

    let (mut last, mut resets) = (0, 0);
    loop {
        let push = follower.reply();
        let push = push.as_list().unwrap();
        let number = push[1].as_u64().unwrap();
        last += u64::from(push[0].as_str() == Some("event"));
        assert_eq!(number, last);
        match push[0].as_str().unwrap() {
            "event" => assert_eq!(push[2].as_bytes().unwrap()[..], [last as u8; 8 << 10]),
            "reset" => resets += 1,
            _ if last == EVENTS => break,
            _ => {}
        }
    }
    assert!(resets > 0 && resets == chat.stats().unwrap().resets);
}

#[test]
fn a_broken_frame_gets_an_error_and_a_close_and_nothing_after_it_runs() {
    let fixture = Fixture::new();
    let mut bystander = fixture.connect();
    for (frame, start) in [
        ("*1\r\n$9999999999999999999\r\n", "-TOOLARGE"),
        ("*9999999999\r\n", "-TOOLARGE"),
        ("*1\r\n$99999999999999999999999\r\n", "-ERR protocol"),
        ("*-1\r\n", "-ERR protocol"),
        ("*1\r\n:1\r\n", "-ERR protocol"),
        ("*1\r\n$2\r\nPING\r\n", "-ERR protocol"),
        ("Q.PUT jobs inline\r\n", "-ERR protocol"),
        ("\x16\x03\x01", "-ERR protocol"),
        (
            "POST / HTTP/1.1\r\nHost: localhost\r\n\r\n",
            "-ERR protocol error: this port speaks RESP",
        ),
    ] {
        let mut client = fixture.connect();
        let after = frames(&"Q.PUT jobs after\n".repeat(9));
        client.send_bytes(&[&frames("Q.PUT jobs before"), frame.as_bytes(), &after].concat());
        assert!(client.shown().ends_with(", 0]"));
        assert!(client.shown().starts_with(start), "{frame:?}");
        assert_eq!((client.try_reply(), bystander.call("Q.PURGE jobs")), (None, "1".into()));
    }
}

#[test]
fn others_are_served_during_a_flood() {
    let fixture = Fixture::fast(Server::options());
    let (mut flooder, mut other) = (fixture.connect(), fixture.connect());
    let (mut sender, is_over) =
        (Client::over(flooder.stream.try_clone().unwrap()), AtomicBool::new(false));
    thread::scope(|scope| {
        let flood = scope.spawn(|| {
            let burst = frames(&"Q.STATS jobs\n".repeat(4000));
            let ended = (0..20_000).any(|_| (sender.send_bytes(&burst), is_over.load(SeqCst)).1);
            sender.finish_sending();
            ended
        });
        flooder.reply();
        scope.spawn(|| std::io::copy(&mut flooder.stream, &mut std::io::sink()));
        (0..20).for_each(|_| assert_eq!(other.call("PING"), "PONG"));
        is_over.store(true, SeqCst);
        assert!(flood.join().unwrap(), "the flood ran out before the other client was served");
    });
}

/// Holds up whichever thread wakes it, between two meetings at the barrier.
struct Trap(Barrier);

impl Wake for Trap {
    fn wake(self: Arc<Self>) {
        self.0.wait();
        self.0.wait();
    }
}

/// Runs `test` while no sync can complete: the syncing thread is caught as it wakes a receiver.
fn while_the_disk_hangs(fixture: &Fixture, test: impl FnOnce()) {
    let bait = fixture.engine.declare(QueueSpec::new("bait")).unwrap();
    let (trap, mut receive) = (Arc::new(Trap(Barrier::new(2))), pin!(bait.receive_async()));
    let waker = Waker::from(trap.clone());
    assert!(receive.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
    thread::scope(|scope| {
        scope.spawn(|| bait.enqueue("a").unwrap());
        trap.0.wait();
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(test));
        trap.0.wait();
        outcome.unwrap();
    });
}

#[test]
fn replies_wait_for_one_shared_sync_while_others_are_served() {
    let fixture = Fixture::new();
    fixture.jobs.enqueue("old").unwrap();
    let mut writers: Vec<_> = (0..10).map(|_| fixture.connect()).collect();
    let mut syncs = 0;
    while_the_disk_hangs(&fixture, || {
        writers.iter_mut().for_each(|it| _ = it.send(&"Q.PUT jobs new\nPING\n".repeat(10)));
        eventually("all are written", || fixture.jobs.stats().unwrap().bytes == 3 * 101);
        let leases = fixture.connect().rows("Q.GET jobs COUNT 9");
        assert_eq!((leases.len(), &*leases[0][3]), (1, "old"));
        for writer in &writers {
            writer.stream.set_nonblocking(true).unwrap();
            assert_eq!(writer.stream.peek(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
            writer.stream.set_nonblocking(false).unwrap();
        }
        syncs = fixture.engine.log_stats().syncs;
    });
    for writer in &mut writers {
        (0..10).for_each(|_| assert!(writer.shown().ends_with(", 0]") && writer.shown() == "PONG"));
    }
    // The second would be the periodic flush.
    assert!((1..=2).contains(&(fixture.engine.log_stats().syncs - syncs)));
}

#[test]
fn a_shutdown_sends_what_it_owes_and_releases_what_it_cannot_send() {
    let options = Server::options().shutdown_timeout(Duration::from_millis(200));
    let fixture = Fixture::with(leaseq::Engine::options(), options);
    let large = fixture.engine.declare(QueueSpec::new("large")).unwrap();
    large.enqueue_batch(vec![vec![0; 1 << 20]; 16]).unwrap();
    let [mut idle, mut blocked, mut deaf, mut writer] = [(); 4].map(|()| fixture.connect());
    deaf.send("Q.GET large COUNT 16");
    eventually("all are leased", || large.stats().unwrap().leased == 16);
    blocked.send("Q.GET large BLOCK FOREVER");
    idle.await_info("blocked_clients:1");

    while_the_disk_hangs(&fixture, || {
        writer.send("Q.PUT jobs a");
        eventually("it is written", || fixture.jobs.stats().unwrap().bytes == 1);
        fixture.server.stopper().stop();
        assert!(blocked.shown().starts_with("-CLOSED"));
        assert_eq!(idle.try_reply(), None);
    });
    assert!(writer.shown().ends_with(", 0]"));
    fixture.server.wait().unwrap();
    assert_eq!(large.receive().unwrap().attempt(), 1);
    assert_eq!(large.stats().unwrap().ready, 15);
}

#[test]
fn any_mix_of_words_gets_one_reply_and_leaves_the_connection_open() {
    let fixture = Fixture::fast(Server::options());
    let mut client = fixture.connect();
    let listed = client.send("COMMAND DOCS").reply();
    let commands =
        listed.as_list().unwrap().chunks(2).map(|it| show(it[1].field("summary").unwrap()));
    // These end the conversation, or add to it.
    let commands: Vec<_> =
        commands.filter(|it| it != "QUIT" && !it.starts_with("S.FOLLOW")).collect();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut values: Vec<_> =
        "0 1 7  -1 é 18446744073709551615 1-1-1".split(' ').map(String::from).collect();
    for step in 0..20_000 {
        let syntax = rng.choice(&commands).unwrap();
        let words: Vec<_> =
            syntax.split(|it| " []|".contains(it)).filter(|it| *it != "BLOCK").collect();
        let mut line = [words[0], "jobs"][..rng.usize(1..9).min(2)].join(" ");
        for _ in 0..rng.usize(..5) {
            let word = rng.choice(&words).unwrap().to_string();
            line =
                format!("{line} {}", if rng.bool() { &word } else { rng.choice(&values).unwrap() });
        }
        let reply = client.send(&format!("{line}\nDISCARD\nECHO {step}")).reply();
        if words[0] == "Q.GET" && matches!(reply, Value::Array(_)) {
            values.truncate(8);
            values.extend(rows(&reply).into_iter().flat_map(|lease| lease.into_iter().take(2)));
        }
        assert_eq!((client.reply(), client.shown()).1, step.to_string(), "{line}");
    }
}
