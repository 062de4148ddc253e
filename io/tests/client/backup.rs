//! The backup of a running server.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;
use std::{fs, thread};

use leaseq::{Engine, ErrorKind, Message, QueueStore, Receive};
use leaseq_io::resp::Encoder;
use leaseq_io::{Client, Server};

use crate::rig::{PATIENCE, Rig, wait_until};

#[test]
fn backup_under_load_holds_every_message_confirmed_before_it() {
    const BYTES: usize = 4000;
    let (rig, confirmed) = (Rig::new(), AtomicU64::new(0));
    let client = rig.client();
    let payload = |number: u64| number.to_le_bytes().repeat(BYTES / 8);
    thread::scope(|scope| {
        scope.spawn(|| {
            for number in 0..3000 {
                client.enqueue("jobs", Message::owned(payload(number))).unwrap();
                confirmed.store(number + 1, SeqCst);
            }
        });
        for least in [1, 400, 1500] {
            wait_until(|| confirmed.load(SeqCst) >= least);
            let (before, to) = (confirmed.load(SeqCst), rig.dir.path().join(least.to_string()));
            let copied = client.backup(&to, |_| {}).unwrap();
            assert!(copied.bytes > before * BYTES as u64);

            let jobs = Engine::open(&to).unwrap().queue("jobs").unwrap();
            let mut held = 0;
            while let leases @ [_, ..] = &jobs.receive_batch(Receive::up_to(5000)).unwrap()[..] {
                assert!(
                    leases.iter().zip(held..).all(|(it, number)| *it.payload() == payload(number))
                );
                held += leases.len() as u64;
            }
            assert!(held >= before, "{held} of {before}");
        }
    });
}

#[test]
fn backup_that_loses_its_connection_leaves_nothing_and_can_be_taken_again() {
    let rig = Rig::new();
    let ((proxy, client), to) = (rig.proxied(), rig.dir.path().join("copy"));
    let error = client.backup(&to, |_| proxy.cut(0)).unwrap_err();
    assert_eq!((error.kind(), to.exists()), (ErrorKind::Unavailable, false));
    client.backup(&to, |_| {}).unwrap();
    assert_eq!(client.backup(&to, |_| {}).unwrap_err().kind(), ErrorKind::Invalid);
    assert!(Engine::open(&to).unwrap().queue("jobs").is_ok());
}

#[test]
fn client_writes_no_file_but_leaseqs_own_and_no_more_than_was_announced() {
    let root = tempfile::tempdir().unwrap();
    let outside = root.path().join("outside");
    let chunks = [
        ("../outside", "a", "no file of that name"),
        (outside.to_str().unwrap(), "a", "no file of that name"),
        ("notes", "a", "no file of that name"),
        ("leaseq-000000000001.log", "too long", "cannot read"),
        ("leaseq-000000000001.log", "", "cannot read"),
        ("leaseq.mark", "a", "damaged"),
    ];
    for (file, bytes, cause) in chunks {
        let mut replies = Encoder::new();
        replies
            .map(1)
            .bulk("server")
            .bulk("leaseq")
            .integer(1)
            .array(2)
            .bulk(file)
            .bulk(bytes)
            .nil();
        let mock = TcpListener::bind("127.0.0.1:0").unwrap();
        let addr = mock.local_addr().unwrap();
        let mock = thread::spawn(move || {
            let (mut peer, _) = mock.accept().unwrap();
            peer.write_all(replies.as_bytes()).unwrap();
            peer.read_to_end(&mut Vec::new()).ok();
        });
        let error =
            Client::connect(addr).unwrap().backup(root.path().join("copy"), |_| {}).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
        assert_eq!(fs::read_dir(root.path()).unwrap().count(), 0);
        mock.join().unwrap();
    }
}

/// Sends the requests, and returns all that comes until the server closes.
fn converse(rig: &Rig, steps: &[&[&str]]) -> String {
    let (mut stream, mut requests) =
        (TcpStream::connect(rig.server.addr().unwrap()).unwrap(), Encoder::new());
    steps.iter().for_each(|step| _ = requests.request(step));
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(requests.as_bytes()).unwrap();
    let mut replies = String::new();
    stream.read_to_string(&mut replies).map(|_| replies).unwrap()
}

#[test]
fn server_closes_the_connection_of_a_backup_that_stalls() {
    let rig = Rig::with(Server::options().backup_timeout(Duration::from_millis(20)));
    assert!(converse(&rig, &[&["BACKUP", "START"]]).starts_with(':'));
}

#[test]
fn backup_needs_the_password_and_a_start_and_takes_no_path() {
    let rig = Rig::with(Server::options().password("sesame"));
    let (start, next): (&[_], &[_]) = (&["BACKUP", "START"], &["BACKUP", "NEXT"]);
    let (auth, stop, path): (&[_], &[_], &[_]) =
        (&["AUTH", "sesame"], &["backup", "stop"], &["BACKUP", "START", "copy"]);
    let replies = converse(&rig, &[start, auth, next, path, start, stop, next, &["QUIT"]]);
    let starts = ["-NOAUTH", "+OK", "-ERR", "-ERR", ":", "+OK", "-ERR", "+OK"];
    assert_eq!(replies.lines().count(), starts.len(), "{replies}");
    assert!(
        replies.lines().zip(starts).all(|(reply, start)| reply.starts_with(start)),
        "{replies}"
    );
}
