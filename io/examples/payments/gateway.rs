//! A mock of a payment gateway. It refuses some calls, and carries out some that it never answers.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use crate::ORDERS;

#[derive(Clone, Default)]
pub(crate) struct Gateway(Arc<Mutex<Books>>);

#[derive(Default)]
pub(crate) struct Books {
    /// The order of each charge that a card has seen.
    pub(crate) charges: Vec<u64>,
    pub(crate) refused: u64,
    pub(crate) unanswered: u64,
    pub(crate) repeats: u64,
    idempotency_keys: HashSet<String>,
    calls: HashMap<u64, u32>,
}

impl Gateway {
    pub(crate) fn start(socket: &Path) -> io::Result<Self> {
        let (listener, gateway) = (UnixListener::bind(socket)?, Self::default());
        let serving = gateway.clone();
        // A call fails only if the service has been killed.
        thread::spawn(move || {
            listener.incoming().for_each(|it| _ = it.and_then(|it| serving.serve(&it)))
        });
        Ok(gateway)
    }

    pub(crate) fn books(&self) -> MutexGuard<'_, Books> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn serve(&self, mut connection: &UnixStream) -> io::Result<()> {
        let mut line = String::new();
        BufReader::new(connection).read_line(&mut line)?;
        let call = line.strip_suffix('\n').and_then(|line| line.split_once(' '));
        let answer =
            call.and_then(|(key, order)| Some(self.books().charge(key, order.parse().ok()?)));
        connection.write_all(answer.unwrap_or("bad request").as_bytes())
    }
}

impl Books {
    fn charge(&mut self, key: &str, order: u64) -> &'static str {
        let calls = *self.calls.entry(order).and_modify(|calls| *calls += 1).or_insert(1);
        if order > ORDERS {
            return "declined";
        }
        if order.is_multiple_of(7) && calls == 1 {
            self.refused += 1;
            return "try later";
        }
        if !self.idempotency_keys.insert(key.to_owned()) {
            self.repeats += 1;
            return "charged";
        }
        self.charges.push(order);
        let is_unanswered = order.is_multiple_of(11);
        self.unanswered += u64::from(is_unanswered);
        if is_unanswered { "" } else { "charged" }
    }
}
