//! A server on a free loopback port, and a plain blocking client.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use leaseq::{Durability, Engine, EngineOptions, ManualClock, Queue, QueueSpec};
use leaseq_io::resp::{Encoder, ReplyDecoder, Value};
use leaseq_io::{Server, ServerOptions};
use tempfile::TempDir;

/// Turns a hang into a failure.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Fixture {
    pub(crate) server: Server,
    pub(crate) engine: Engine,
    pub(crate) jobs: Queue,
    pub(crate) clock: ManualClock,
    pub(crate) dir: TempDir,
}

impl Fixture {
    /// In `Disk` mode, with the queue `jobs`.
    pub(crate) fn new() -> Self {
        Self::with(Engine::options(), Server::options())
    }

    pub(crate) fn fast(server: ServerOptions) -> Self {
        Self::with(Engine::options().durability(Durability::Process), server)
    }

    pub(crate) fn with(engine: EngineOptions, server: ServerOptions) -> Self {
        let (dir, clock) = (tempfile::tempdir().unwrap(), ManualClock::new());
        let engine = engine.clock(clock.clone()).open(dir.path().join("data")).unwrap();
        let jobs = engine.declare(QueueSpec::new("jobs")).unwrap();
        let server = server.listen(any_port()).start(&engine).unwrap();
        Self { server, engine, jobs, clock, dir }
    }

    pub(crate) fn connect(&self) -> Client {
        Client::connect(self.server.addr().unwrap())
    }

    /// Waits until `INFO` shows this line.
    pub(crate) fn await_info(&self, line: &str) {
        self.connect().await_info(line);
    }
}

pub(crate) fn any_port() -> SocketAddr {
    ([127, 0, 0, 1], 0).into()
}

#[track_caller]
pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// A request for each line, whose arguments are split at spaces.
pub(crate) fn frames(lines: &str) -> Vec<u8> {
    let mut out = Encoder::new();
    lines.lines().for_each(|line| _ = out.request(&line.split(' ').collect::<Vec<_>>()));
    out.as_bytes().to_vec()
}

/// A value on one line: `[a, 1, nil]`, `{name: value}`, `>[push]` or `-WORD text`.
pub(crate) fn show(value: &Value) -> String {
    let list = |items: &[Value]| items.iter().map(show).collect::<Vec<_>>().join(", ");
    match value {
        Value::Nil => "nil".into(),
        Value::Status(text) => text.clone(),
        Value::Error(text) => format!("-{text}"),
        Value::Integer(number) => number.to_string(),
        Value::Bulk(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        Value::Array(items) => format!("[{}]", list(items)),
        Value::Push(items) => format!(">[{}]", list(items)),
        Value::Map(pairs) => {
            let pairs =
                pairs.iter().map(|(name, value)| format!("{}: {}", show(name), show(value)));
            format!("{{{}}}", pairs.collect::<Vec<_>>().join(", "))
        }
        other => panic!("unexpected value {other:?}"),
    }
}

/// The fields of each row of a listing.
pub(crate) fn rows(listing: &Value) -> Vec<Vec<String>> {
    let list = |value: &Value| value.as_list().unwrap_or_else(|| panic!("{value:?}")).to_vec();
    list(listing).iter().map(|row| list(row).iter().map(show).collect()).collect()
}

pub(crate) struct Client<S = TcpStream> {
    pub(crate) stream: S,
    replies: ReplyDecoder,
}

impl Client {
    pub(crate) fn connect(addr: SocketAddr) -> Self {
        let stream = TcpStream::connect(addr).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_nodelay(true).unwrap();
        Self::over(stream)
    }

    pub(crate) fn finish_sending(&self) {
        self.stream.shutdown(Shutdown::Write).unwrap();
    }
}

impl<S: Read + Write> Client<S> {
    pub(crate) fn over(stream: S) -> Self {
        Self { stream, replies: ReplyDecoder::new() }
    }

    /// Sends a request for each line, in one write.
    pub(crate) fn send(&mut self, lines: &str) -> &mut Self {
        self.send_bytes(&frames(lines))
    }

    pub(crate) fn send_bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.stream.write_all(bytes).unwrap();
        self
    }

    /// `None` once the server has closed the connection.
    pub(crate) fn try_reply(&mut self) -> Option<Value> {
        loop {
            if let Some(value) = self.replies.decode().unwrap() {
                return Some(value);
            }
            let mut buffer = [0; 16 << 10];
            match self.stream.read(&mut buffer) {
                Err(error) if error.kind() == ErrorKind::ConnectionReset => return None,
                Ok(0) => return None,
                read => self.replies.feed(&buffer[..read.unwrap()]),
            }
        }
    }

    pub(crate) fn reply(&mut self) -> Value {
        self.try_reply().expect("the connection is open")
    }

    pub(crate) fn shown(&mut self) -> String {
        show(&self.reply())
    }

    pub(crate) fn call(&mut self, line: &str) -> String {
        self.send(line).shown()
    }

    pub(crate) fn rows(&mut self, line: &str) -> Vec<Vec<String>> {
        rows(&self.send(line).reply())
    }

    /// Leases one message, and returns its receipt.
    pub(crate) fn lease(&mut self, queue: &str) -> String {
        self.rows(&format!("Q.GET {queue}")).remove(0).remove(1)
    }

    /// Expects an error that starts with `start`.
    #[track_caller]
    pub(crate) fn refused(&mut self, line: &str, start: &str) {
        let reply = self.call(line);
        assert!(reply.starts_with(&format!("-{start}")), "{line} gave {reply}");
    }

    pub(crate) fn await_info(&mut self, line: &str) {
        eventually(line, || self.call("INFO").lines().any(|shown| shown == line));
    }
}
