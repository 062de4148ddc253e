//! The file in which the members note what they do, a line at a time.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Event {
    /// The member waits for the word to open the store.
    Started,
    /// An enqueue was confirmed.
    Sent,
    /// A receive returned a lease.
    Took,
    /// The work is done, and the ack is about to be sent.
    Handled,
    /// An ack answered true.
    Acked,
    /// The victim has a lease that it will never settle.
    Kept,
    /// A call failed as retryable.
    Failed,
    /// The member sends no more.
    Quiet,
}

const EVENTS: [Event; 8] = {
    use Event::*;
    [Started, Sent, Took, Handled, Acked, Kept, Failed, Quiet]
};

/// One delivery, or with only a number, one message.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Subject {
    pub(super) number: u64,
    /// The message's id, hashed.
    pub(super) id: u64,
    /// When the receive was called. The lease lasts its visibility from then, at least.
    pub(super) asked_us: u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    pub(super) event: Event,
    pub(super) member: usize,
    pub(super) at_us: u64,
    pub(super) subject: Subject,
}

pub(super) struct Journal {
    path: PathBuf,
    file: File,
    member: usize,
}

impl Journal {
    pub(super) fn open(path: &Path, member: usize) -> Self {
        let file = File::options().create(true).append(true).open(path).unwrap();
        Self { path: path.to_owned(), file, member }
    }

    pub(super) fn note(&self, event: Event, Subject { number, id, asked_us }: Subject) {
        // One append of a size that divides a page, so that no kill can tear it.
        let (event, member, at_us) = (event as u8, self.member, now_us());
        let line =
            format!("{:127}\n", format!("{event} {member} {at_us} {number} {id} {asked_us}"));
        (&self.file).write_all(line.as_bytes()).unwrap();
    }

    pub(super) fn read(&self) -> Vec<Entry> {
        let entry = |line: &str| {
            let fields: Vec<u64> = line.split_whitespace().map(|it| it.parse().unwrap()).collect();
            let [event, member, at_us, number, id, asked_us] = fields.try_into().unwrap();
            let subject = Subject { number, id, asked_us };
            Entry { event: EVENTS[event as usize], member: member as usize, at_us, subject }
        };
        fs::read_to_string(&self.path).unwrap().lines().map(entry).collect()
    }
}

pub(super) fn now_us() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros() as u64
}
