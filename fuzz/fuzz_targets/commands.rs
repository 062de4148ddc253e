//! Any sequence of wire commands, on a real server: each gets one reply, none panics, and what they
//! leave is the same after a restart.
//!
//! A line is a request, and its words are the arguments. `@` stands for the last receipt that the
//! server sent, and `#` for the last id. A line `+N` moves the clock on by N ms.

#![no_main]

use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use leaseq::{Durability, Engine, ManualClock, MessageId, Page, QueueSpec, Receipt, StreamSpec};
use leaseq_io::Server;
use leaseq_io::resp::{Encoder, ReplyDecoder, Value};

/// Few enough that a run of requests fits the socket's buffer.
const MAX_LINES: usize = 60;

struct Connection {
    socket: UnixStream,
    requests: Encoder,
    replies: ReplyDecoder,
    owed: usize,
    last_receipt: Bytes,
    last_id: Bytes,
}

impl Connection {
    fn open(path: &Path) -> Self {
        let (socket, requests) = (UnixStream::connect(path).unwrap(), Encoder::new());
        let (replies, none) = (ReplyDecoder::new(), Bytes::new());
        let mut connection =
            Self { socket, requests, replies, owed: 0, last_receipt: none.clone(), last_id: none };
        connection.add(b"HELLO 3");
        connection
    }

    fn add(&mut self, line: &[u8]) {
        let mut words: Vec<&[u8]> = line.split(|&byte| byte == b' ').collect();
        if words.iter().any(|word| matches!(*word, b"@" | b"#")) {
            self.exchange();
        }
        for at in 0..words.len() {
            let follows = |word: &[u8]| at > 0 && words[at - 1].eq_ignore_ascii_case(word);
            words[at] = match words[at] {
                // A wait would never end, and in RESP2 a push would pass for a reply.
                _ if follows(b"BLOCK") => b"0",
                _ if follows(b"HELLO") => b"3",
                b"@" => &self.last_receipt,
                b"#" => &self.last_id,
                word => word,
            };
        }
        self.requests.request(&words);
        self.owed += 1;
    }

    /// Sends the requests as one run, and reads their replies.
    fn exchange(&mut self) {
        self.socket.write_all(self.requests.as_bytes()).unwrap();
        self.requests.clear();
        while self.owed > 0 {
            self.owed -= usize::from(self.next_is_reply().expect("a request got no reply"));
        }
    }

    /// `None` once the server has closed the connection.
    fn next_is_reply(&mut self) -> Option<bool> {
        loop {
            if let Some(value) = self.replies.decode().unwrap() {
                self.note_tokens(&value);
                return Some(!matches!(value, Value::Push(_)));
            }
            let mut buffer = [0; 4096];
            match self.socket.read(&mut buffer) {
                // The fuzzer's own timer is a signal.
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Ok(0) | Err(_) => return None,
                Ok(count) => self.replies.feed(&buffer[..count]),
            }
        }
    }

    fn note_tokens(&mut self, value: &Value) {
        value.as_list().unwrap_or_default().iter().for_each(|item| self.note_tokens(item));
        let Some((text, bytes)) = value.as_str().zip(value.as_bytes()) else { return };
        if text.parse::<Receipt>().is_ok() {
            self.last_receipt = bytes.clone();
        } else if text.parse::<MessageId>().is_ok() {
            self.last_id = bytes.clone();
        }
    }

    fn quit(mut self) {
        self.add(b"QUIT");
        self.exchange();
        while let Some(is_reply) = self.next_is_reply() {
            assert!(!is_reply, "a reply answered no request");
        }
    }
}

fn contents(engine: &Engine) -> Vec<String> {
    let queues = engine.queues().unwrap().into_iter().map(|queue| {
        let (page, stats) = (Page::first(1000), queue.stats().unwrap());
        let counts = (stats.ready, stats.delayed, stats.leased, stats.bytes, stats.is_paused);
        format!("{:?}", (queue.name(), counts, queue.peek(page), queue.dead_letters(page)))
    });
    let streams = engine.streams().unwrap().into_iter().map(|stream| {
        let stats = stream.stats().unwrap();
        format!("{:?}", (stream.name(), stats.tip, stats.positions))
    });
    queues.chain(streams).collect()
}

libfuzzer_sys::fuzz_target!(|script: &[u8]| {
    let (scratch, clock) = (tempfile::tempdir().unwrap(), ManualClock::new());
    let (data, socket) = (scratch.path().join("data"), scratch.path().join("socket"));
    let open = || {
        let options = Engine::options().durability(Durability::Process).segment_bytes(64 << 10);
        options.clock(clock.clone()).open(&data).unwrap()
    };
    let engine = open();
    engine.declare(QueueSpec::new("q")).unwrap();
    engine.declare_stream(StreamSpec::new("s")).unwrap();
    let server = Server::options().socket(&socket).start(&engine).unwrap();

    let mut connection = Connection::open(&socket);
    for line in script.split(|&byte| byte == b'\n').take(MAX_LINES) {
        match str::from_utf8(line).ok().and_then(|it| it.strip_prefix('+')?.parse::<u32>().ok()) {
            Some(millis) => {
                connection.exchange();
                clock.advance(Duration::from_millis(millis.into()));
            }
            None if line.to_ascii_uppercase().starts_with(b"QUIT") => break,
            None => connection.add(line),
        }
    }
    connection.quit();
    server.shutdown().unwrap();

    let before = contents(&engine);
    engine.close().unwrap();
    assert_eq!(contents(&open()), before);
});
