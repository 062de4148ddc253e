//! Addresses, passwords and reconnection.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::thread;
use std::time::Duration;

use leaseq::{ErrorKind, Message, QueueStore, Receive, StreamSpec};
use leaseq_io::resp::Encoder;
use leaseq_io::{Client, Server};

use crate::rig::{PATIENCE, Rig, wait_until};

#[test]
fn client_outlives_a_restart_of_the_server_on_a_unix_socket() {
    let rig = Rig::new();
    let path = rig.dir.path().join("socket");
    let start = || Server::options().socket(&path).start(&rig.engine).unwrap();
    let server = start();
    let client = Client::options().reconnect_timeout(Duration::ZERO).connect_socket(&path).unwrap();
    client.enqueue("jobs", Message::new("before")).unwrap();
    server.shutdown().unwrap();

    let error = client.enqueue("jobs", Message::new("between")).unwrap_err();
    assert_eq!((error.kind(), error.is_outcome_unknown()), (ErrorKind::Unavailable, false));
    assert!(error.to_string().contains(path.to_str().unwrap()), "{error}");

    let _server = start();
    client.enqueue("jobs", Message::new("after")).unwrap();
    assert_eq!(rig.jobs.stats().unwrap().ready, 2);
}

#[test]
fn waiting_receive_and_follower_go_on_across_a_clean_restart() {
    let rig = Rig::new();
    let path = rig.dir.path().join("socket");
    let start = || Server::options().socket(&path).start(&rig.engine).unwrap();
    let (server, log) = (start(), rig.engine.declare_stream(StreamSpec::new("log")).unwrap());
    let [patient, hasty] = [PATIENCE, Duration::ZERO]
        .map(|limit| Client::options().reconnect_timeout(limit).connect_socket(&path).unwrap());
    let mut follower = patient.follow("log", 0).unwrap();
    let [patient, hasty] = [patient, hasty].map(|client| {
        thread::spawn(move || client.receive("jobs", Receive::up_to(1).wait(PATIENCE)))
    });
    wait_until(|| info(&path).contains("blocked_clients:2"));
    server.shutdown().unwrap();
    let error = hasty.join().unwrap().unwrap_err();
    assert_eq!((error.kind(), error.is_outcome_unknown()), (ErrorKind::Unavailable, false));

    let _server = start();
    rig.jobs.enqueue("a").and(log.append("b")).unwrap();
    assert_eq!(patient.join().unwrap().unwrap()[0].attempt(), 1);
    while follower.position().seq() == 0 {
        follower.receive_timeout(PATIENCE).unwrap().expect("an update");
    }
}

fn info(socket: &Path) -> String {
    let (mut stream, mut text) = (UnixStream::connect(socket).unwrap(), String::new());
    stream.write_all(Encoder::new().request(&["INFO"]).request(&["QUIT"]).as_bytes()).unwrap();
    stream.read_to_string(&mut text).map(|_| text).unwrap()
}

#[test]
fn put_waits_for_a_server_that_is_coming_back() {
    let rig = Rig::new();
    let (proxy, client) = rig.proxied();
    proxy.cut(3);
    client.enqueue("jobs", Message::new("a")).unwrap();
    assert_eq!((proxy.seen("HELLO"), proxy.seen("Q.PUT")), (2, 1));
}

#[test]
fn every_new_connection_authenticates() {
    let rig = Rig::with(Server::options().password("sesame"));
    let proxy = rig.proxy();
    let client = Client::options().password("sesame").connect(proxy.addr).unwrap();
    proxy.cut(0);
    assert_eq!(client.queues().unwrap(), ["jobs"]);
    assert!(!format!("{client:?}").contains("sesame"));
}

#[test]
fn refusal_names_its_cause_and_never_the_password() {
    let (guarded, open) = (Rig::with(Server::options().password("other")), Rig::new());
    let (guarded, open) = (guarded.server.addr().unwrap(), open.server.addr().unwrap());
    let parrot = TcpListener::bind("127.0.0.1:0").unwrap();
    let parrot_addr = parrot.local_addr().unwrap();
    let parrot = thread::spawn(move || {
        let (mut peer, _) = parrot.accept().unwrap();
        peer.write_all(b"-ERR unknown command HELLO 3 AUTH default sesame\r\n").unwrap();
        peer.read_to_end(&mut Vec::new()).ok();
    });
    let options = Client::options().password("sesame");
    let refusals = [
        (Client::connect(guarded), "needs a password"),
        (options.connect(guarded), "password is wrong"),
        (options.connect(open), "has no password"),
        (options.connect(parrot_addr), "no leaseq server"),
        (options.connect(format!("default:sesame@{open}")), "HOST:PORT"),
        (options.clone().reply_timeout(Duration::ZERO).connect(open), "reply_timeout"),
    ];
    for (refused, cause) in refusals {
        let error = refused.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert!(error.to_string().contains(cause), "{error}");
        assert!(!format!("{error:?} {options:?}").contains("sesame"), "{error}");
    }
    parrot.join().unwrap();
}

#[test]
fn peer_that_never_greets_times_out() {
    let mute = TcpListener::bind("127.0.0.1:0").unwrap();
    let options = Client::options().connect_timeout(Duration::from_millis(20));
    let error = options.connect(mute.local_addr().unwrap()).unwrap_err();
    assert!(
        error.kind() == ErrorKind::Unavailable && error.to_string().contains("timed out"),
        "{error}"
    );
}
