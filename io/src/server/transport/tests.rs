//! What no client can bring about from outside, on a loop that runs on the test's thread.

use std::cell::Cell;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;
use std::time::{Duration, Instant};

use leaseq::{Durability, Engine, Queue, QueueSpec};
use mio::event::Source;
use mio::net::UnixStream;
use mio::{Interest, Registry, Token};
use tempfile::TempDir;

use super::admission::{Accepted, Admission};
use super::limits::Limits;
use super::reactor::{LoopWaker, Reactor};
use super::socket::Socket;
use crate::resp::Encoder;
use crate::server::access::{Gate, Users};
use crate::server::broker::{Broker, Config};

fn reactor() -> Rc<Reactor> {
    let (waker, poll) = LoopWaker::with_poll().unwrap();
    Reactor::new(poll, waker)
}

/// A server with the queue `jobs`, and no listener.
fn admission(password: Option<&str>) -> (Admission, Queue, TempDir) {
    let dir = tempfile::tempdir().unwrap();
    let engine = Engine::options().durability(Durability::Process).open(dir.path()).unwrap();
    let jobs = engine.declare(QueueSpec::new("jobs")).unwrap();
    let (users, never) = (password.map(Users::with_password), Duration::MAX);
    let config = Config {
        max_unread_bytes: 1 << 20,
        max_memory: 64 << 20,
        memory_timeout: never,
        backup_timeout: never,
    };
    let limits = Limits {
        is_shared: false,
        max_connections: 9,
        max_request_bytes: 1 << 20,
        greeting_timeout: never,
        shutdown_timeout: never,
        unread_timeout: never,
        stall_timeout: never,
    };
    let broker = Broker::new(engine, Gate::new(users.as_ref()), config);
    (Admission { reactor: reactor(), broker, limits, tls: None, own_descriptors: 0 }, jobs, dir)
}

struct PanicsOnWrite(UnixStream);

impl Read for PanicsOnWrite {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for PanicsOnWrite {
    fn write(&mut self, _: &[u8]) -> io::Result<usize> {
        panic!("on purpose")
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl AsFd for PanicsOnWrite {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Source for PanicsOnWrite {
    fn register(&mut self, with: &Registry, token: Token, of: Interest) -> io::Result<()> {
        self.0.register(with, token, of)
    }

    fn reregister(&mut self, with: &Registry, token: Token, of: Interest) -> io::Result<()> {
        self.0.reregister(with, token, of)
    }

    fn deregister(&mut self, with: &Registry) -> io::Result<()> {
        self.0.deregister(with)
    }
}

#[test]
fn a_connection_that_panics_releases_its_unsent_leases() {
    let (admission, jobs, _dir) = admission(None);
    jobs.enqueue("a").unwrap();
    let (stream, mut client) = UnixStream::pair().unwrap();
    client.write_all(Encoder::new().request(&["Q.GET", "jobs"]).as_bytes()).unwrap();
    let stream = owned(PanicsOnWrite(stream));
    admission.admit(Accepted { stream, peer: None, user: Some(0) }).unwrap();
    admission.reactor.run().unwrap();

    let stats = jobs.stats().unwrap();
    assert_eq!((stats.delivered, stats.leased), (1, 0));
    assert_eq!(jobs.receive().unwrap().attempt(), 1);
}

#[test]
fn a_closed_socket_that_a_child_keeps_open_does_not_hang_up_the_next() {
    let reactor = reactor();
    let (mut first, first_peer) = UnixStream::pair().unwrap();
    let _in_the_child = first.as_fd().try_clone_to_owned().unwrap();
    let task = reactor.register(&mut first).unwrap();
    task.start(|task| async { drop(Socket::new(owned(first), task)) });
    reactor.run().unwrap();

    let (mut second, _second_peer) = UnixStream::pair().unwrap();
    let (task, was_quiet) = (reactor.register(&mut second).unwrap(), Rc::new(Cell::new(false)));
    drop(first_peer);
    let report = was_quiet.clone();
    task.start(|task| async move {
        let socket = Socket::new(owned(second), task);
        _ = socket.until(Some(Instant::now() + Duration::from_millis(20)), Socket::can_read).await;
        report.set(!socket.task().ready().has_hung_up.get());
    });
    reactor.run().unwrap();
    assert!(was_quiet.get());
}

#[test]
fn without_a_password_only_the_own_user_and_root_are_served() {
    let own = rustix::process::geteuid().as_raw();
    for (password, user, reply, failures) in [
        (None, Some(own), "+OK", 0),
        (None, Some(0), "+OK", 0),
        (None, Some(own + 1), "-NOAUTH the server has no password", 1),
        (None, None, "-NOAUTH the server has no password", 0),
        (Some("sesame"), Some(own + 1), "+OK", 0),
    ] {
        let (admission, _jobs, _dir) = admission(password);
        let (stream, mut client) = UnixStream::pair().unwrap();
        client.write_all(Encoder::new().request(&["QUIT"]).as_bytes()).unwrap();
        admission.admit(Accepted { stream: owned(stream), peer: None, user }).unwrap();
        admission.reactor.run().unwrap();

        let mut start = vec![0; reply.len()];
        client.read_exact(&mut start).unwrap();
        assert_eq!(String::from_utf8(start).unwrap(), reply);
        assert_eq!(admission.broker.gate().failures(), failures);
    }
}

fn owned(stream: impl super::socket::ByteStream + 'static) -> super::socket::OwnStream {
    leaseq::internal::NotInherited::open(|| Ok(Box::new(stream) as _)).unwrap()
}
