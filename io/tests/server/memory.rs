//! The memory budget that all connections share.

use std::os::unix::net::UnixStream;
use std::thread;
use std::time::Duration;

use leaseq::{ErrorKind, Page, QueueSpec, QueueStore, Receive, StreamSpec};
use leaseq_io::resp::Value;
use leaseq_io::{Server, ServerOptions};
use tempfile::TempDir;

use crate::harness::{Client, Fixture, PATIENCE, eventually, frames, show};

const MIB: usize = 1 << 20;
const BUDGET: usize = 16 * MIB;

/// Its clients use a Unix socket, whose buffers are too small to take a large request or reply.
struct Rig {
    fixture: Fixture,
    dir: TempDir,
}

impl Rig {
    /// Nobody is refused or closed unless `options` shortens a timeout.
    fn new(options: impl FnOnce(ServerOptions) -> ServerOptions) -> Self {
        let (dir, never) = (tempfile::tempdir().unwrap(), Duration::MAX);
        let patient = Server::options().memory_timeout(never).stall_timeout(never);
        let options = options(patient.max_memory(BUDGET).socket(dir.path().join("socket")));
        Self { fixture: Fixture::fast(options), dir }
    }

    fn refusing() -> Self {
        Self::new(|options| options.memory_timeout(Duration::ZERO))
    }

    fn connect(&self) -> Client<UnixStream> {
        let stream = UnixStream::connect(self.dir.path().join("socket")).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        Client::over(stream)
    }

    fn remote(&self) -> leaseq_io::Client {
        leaseq_io::Client::connect(self.fixture.server.addr().unwrap()).unwrap()
    }

    fn info(&self, name: &str) -> usize {
        self.remote().info().unwrap()[name].parse().unwrap()
    }

    /// Two clients that hold the shared part and the reserve, with replies that they do not read.
    fn fill(&self) -> [Client<UnixStream>; 2] {
        let ballast = self.fixture.engine.declare(QueueSpec::new("ballast")).unwrap();
        [9 * MIB, 2 * MIB].map(|bytes| {
            ballast.enqueue(vec![0; bytes]).unwrap();
            let mut client = self.connect();
            client.send("Q.GET ballast");
            eventually("it is leased", || ballast.stats().unwrap().ready == 0);
            client
        })
    }

    /// Small requests run, and the budget has been kept.
    fn check_health(&self) {
        let mut client = self.connect();
        assert_eq!([client.call("PING"), client.call("Q.DECLARE small")], ["PONG", "OK"]);
        assert!(client.call("Q.PUT small a").ends_with(", 0]"));
        let receipt = client.lease("small");
        assert_eq!(client.call(&format!("Q.ACK small {receipt}")), "1");
        assert!(self.info("memory_peak_bytes") <= BUDGET);
    }

    fn await_empty(&self) {
        eventually("all memory is given back", || self.info("memory_bytes") < 16 << 10);
    }
}

fn put(bytes: usize) -> Vec<u8> {
    let head = format!("*3\r\n$5\r\nQ.PUT\r\n$4\r\njobs\r\n${bytes}\r\n");
    [head.as_bytes(), &vec![b'a'; bytes], b"\r\n"].concat()
}

fn is_refusal(reply: &Value) -> bool {
    matches!(reply, Value::Error(it) if it.starts_with("UNAVAILABLE the server's memory budget"))
}

#[test]
fn large_requests_at_once_take_turns_and_are_all_stored() {
    let (rig, request) = (Rig::new(|options| options), put(3 * MIB));
    thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| assert!(rig.connect().send_bytes(&request).shown().ends_with(", 0]")));
        }
    });
    assert_eq!(rig.fixture.jobs.stats().unwrap().bytes, 48 * MIB as u64);
    rig.check_health();
    rig.await_empty();
}

#[test]
fn unfinished_requests_past_the_budget_are_refused_and_their_connections_go_on() {
    let (rig, request) = (Rig::refusing(), put(3 * MIB));
    let (start, end) = request.split_at(request.len() - 9);
    let mut clients: Vec<_> = (0..12).map(|_| rig.connect()).collect();
    clients.iter_mut().for_each(|client| _ = client.send_bytes(start));
    rig.check_health();

    let replies: Vec<_> = clients.iter_mut().map(|it| it.send_bytes(end).reply()).collect();
    let refused = replies.iter().filter(|reply| is_refusal(reply)).count();
    assert!((7..=10).contains(&refused), "{refused} were refused");
    assert_eq!(rig.info("memory_refusals"), refused);
    assert_eq!(rig.fixture.jobs.stats().unwrap().ready, 12 - refused as u64);
    clients.iter_mut().for_each(|client| assert_eq!(client.call("PING"), "PONG"));
    rig.await_empty();
}

#[test]
fn a_get_with_no_room_is_refused_and_spends_no_attempt() {
    let rig = Rig::refusing();
    let jobs = &rig.fixture.jobs;
    jobs.enqueue(vec![0; 2 * MIB]).unwrap();
    let (deaf, mut client) = (rig.fill(), rig.connect());
    for line in ["Q.GET jobs", "Q.GET jobs BLOCK 1", "Q.PEEK jobs"] {
        assert!(is_refusal(&client.send(line).reply()), "{line}");
    }
    rig.check_health();

    drop(deaf);
    rig.await_empty();
    assert_eq!(client.rows("Q.GET jobs")[0][2], "1");
    let ballast = rig.fixture.engine.queue("ballast").unwrap();
    let released = ballast.receive_batch(Receive::up_to(9)).unwrap();
    assert_eq!(released.iter().map(|lease| lease.attempt()).collect::<Vec<_>>(), [1, 1]);
}

#[test]
fn calls_that_wait_for_room_run_in_order_once_others_have_read() {
    let rig = Rig::new(|options| options);
    let log = rig.fixture.engine.declare_stream(StreamSpec::new("log")).unwrap();
    log.append(vec![0; 2 * MIB]).unwrap();
    rig.fixture.jobs.enqueue_batch(vec![vec![0; 2 * MIB]; 2]).unwrap();
    let (mut deaf, lines) =
        (rig.fill(), ["Q.GET jobs", "Q.GET jobs BLOCK FOREVER", "S.READ log 0"]);
    let mut clients = lines.map(|_| rig.connect());
    clients.iter_mut().zip(lines).for_each(|(it, line)| _ = it.send(&format!("{line}\nPING")));
    eventually("all wait", || rig.info("memory_waiting_clients") == 3);
    assert_eq!(rig.fixture.jobs.stats().unwrap().leased, 0);

    deaf.iter_mut().for_each(|client| _ = client.reply());
    for client in &mut clients {
        assert_eq!((client.reply().as_list().unwrap().len(), &*client.shown()), (1, "PONG"));
    }
    assert_eq!(rig.info("memory_refusals"), 0);
    rig.check_health();
}

#[test]
fn a_stalled_client_is_closed_only_when_memory_is_short() {
    let rig = Rig::new(|options| options.stall_timeout(Duration::from_millis(1)));
    let (mut stalled, request) = (rig.connect(), put(7 * MIB));
    stalled.send_bytes(&request[..6 * MIB]);
    thread::sleep(Duration::from_millis(50));
    assert_eq!(rig.info("stalled_connections_closed"), 0);

    // A blocked put is not stalled, since it does not wait for its client.
    rig.connect().call("Q.DECLARE full MAXMESSAGES 1");
    rig.connect().call("Q.PUT full a");
    let mut blocked = [(); 50].map(|()| rig.connect());
    let line = format!("Q.PUT full {} BLOCK FOREVER", "b".repeat(100_000));
    blocked.iter_mut().for_each(|client| _ = client.send(&line));
    assert_eq!(stalled.try_reply(), None);
    assert_eq!(rig.fixture.jobs.stats().unwrap().ready, 0);
    rig.connect().await_info("stalled_connections_closed:1");
}

#[test]
fn open_transactions_count_and_one_with_no_room_changes_nothing() {
    let (rig, request) = (Rig::refusing(), put(MIB));
    let mut clients = [(); 8].map(|()| rig.connect());
    let fill = |client: &mut Client<UnixStream>| {
        assert_eq!(client.call("MULTI"), "OK");
        (0..3).filter(|_| !is_refusal(&client.send_bytes(&request).reply())).count() == 3
    };
    let are_whole = clients.each_mut().map(fill);
    let whole = are_whole.iter().filter(|&&is_whole| is_whole).count();
    assert!((3..=5).contains(&whole) && rig.info("memory_bytes") > whole * 3 * MIB);
    rig.check_health();

    for (client, is_whole) in clients.iter_mut().zip(are_whole) {
        assert_eq!(client.call("EXEC").starts_with("-EXECABORT"), !is_whole);
    }
    assert_eq!(rig.fixture.jobs.stats().unwrap().ready, 3 * whole as u64);
    rig.await_empty();
}

#[test]
fn what_the_whole_budget_cannot_hold_is_too_large_at_once() {
    let rig = Rig::new(|options| options.max_memory(8 * MIB));
    let mut client = rig.connect();
    assert!(client.send_bytes(&put(9 * MIB)).shown().starts_with("-TOOLARGE this needs more"));
    rig.fixture.jobs.enqueue(vec![0; 9 * MIB]).unwrap();
    client.refused("Q.GET jobs BLOCK FOREVER", "TOOLARGE this needs more");
    assert_eq!(rig.fixture.jobs.receive().unwrap().attempt(), 1);

    let error = Server::options().max_memory(MIB).start(&rig.fixture.engine).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Invalid);
}

#[test]
fn a_page_is_whole_or_refused_and_the_client_reads_it_in_parts() {
    let rig = Rig::new(|options| options);
    let ids = rig.fixture.jobs.enqueue_batch(vec![vec![0; MIB]; 9]).unwrap();
    let mut client = rig.connect();
    assert!(client.call("Q.PEEK jobs").ends_with("read in pages of 3"));
    assert_eq!(client.call("PING"), "PONG");
    let peeked = rig.remote().peek("jobs", Page::first(100)).unwrap();
    assert!(peeked.iter().map(|it| it.id()).eq(ids.iter().map(|it| it.id())));
    let two = Receive::up_to(9).max_bytes(MIB + 1);
    assert_eq!(rig.remote().receive("jobs", two).unwrap().len(), 2);
}

#[test]
fn a_follower_that_does_not_read_gives_up_its_deltas_and_misses_no_event() {
    let rig = Rig::new(|options| options);
    let (mut follower, mut emitter) = (rig.connect(), rig.connect());
    emitter.call("S.DECLARE chat");
    follower.send("S.FOLLOW chat 0");
    assert_eq!([follower.shown(), follower.shown()], ["OK", "[tip, 0]"]);
    let emit = frames(&format!("S.EMIT chat {}", "a".repeat(MIB / 2)));
    for seq in 1..=48 {
        assert!(emitter.send_bytes(&emit).reply().as_u64().is_some());
        assert_eq!(emitter.call("S.APPEND chat event"), seq.to_string());
    }
    assert!(rig.info("memory_peak_bytes") < BUDGET / 3);

    let (mut last, mut resets) = (0, 0);
    while last < 48 {
        let push = follower.reply();
        let push = push.as_list().unwrap();
        last += u64::from(show(&push[0]) == "event");
        resets += u64::from(show(&push[0]) == "reset");
        assert!(show(&push[0]) == "delta" || push[1].as_u64() == Some(last));
    }
    assert_eq!(resets, 1);
}

#[test]
fn a_follower_waits_for_room_for_a_large_event() {
    let rig = Rig::refusing();
    let log = rig.fixture.engine.declare_stream(StreamSpec::new("log")).unwrap();
    log.append_batch([vec![b'a'], vec![0; 2 * MIB]]).unwrap();
    let (deaf, mut follower) = (rig.fill(), rig.connect());
    assert_eq!([follower.call("S.FOLLOW log 0"), follower.shown()], ["OK", "[event, 1, a]"]);
    eventually("it waits", || rig.info("memory_waiting_clients") == 1);
    assert_eq!(follower.call("PING"), "PONG");

    drop(deaf);
    assert_eq!(follower.shown(), "[reset, 1, 2]");
    assert_eq!(follower.reply().as_list().unwrap()[2].as_bytes().unwrap().len(), 2 * MIB);
    assert_eq!(follower.shown(), "[tip, 2]");
}

#[cfg(target_os = "linux")]
#[test]
fn a_reply_that_is_not_read_keeps_no_segment_mapped() {
    let options = leaseq::Engine::options().durability(leaseq::Durability::Process);
    let fixture = Fixture::with(options.segment_bytes(MIB as u64), Server::options());
    fixture.jobs.enqueue_batch(vec![vec![0; 100_000]; 400]).unwrap();
    let mut deaf = [fixture.connect(), fixture.connect()];
    deaf[0].send("Q.PEEK jobs COUNT 400");
    deaf[1].send("Q.GET jobs COUNT 400");
    deaf.iter().for_each(|client| _ = client.stream.peek(&mut [0]).unwrap());
    fixture.jobs.purge().unwrap();

    let directory = fixture.dir.path().to_str().unwrap();
    eventually("the messages' segment is deleted and unmapped", || {
        fixture.jobs.enqueue(vec![0; 100_000]).and_then(|_| fixture.jobs.purge()).unwrap();
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        let is_pinned = |line: &str| line.contains(directory) && line.ends_with("(deleted)");
        fixture.engine.log_stats().disk_bytes < 30 * MIB as u64 && !maps.lines().any(is_pinned)
    });
    assert_eq!(deaf[0].reply().as_list().unwrap().len(), 400);
}
