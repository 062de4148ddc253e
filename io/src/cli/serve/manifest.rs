//! Keeping a server's queues and schedules as its manifest declares them.
//!
//! A declaration needs room on the disk, and only a server that runs can be drained. So one that does not
//! fit never stops the server: it waits, and is tried again.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use leaseq::{ErrorKind, QueueManifest, QueueSpec, QueueStore, Schedule};

const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// A read that hangs, as on a FIFO, holds a thread and a descriptor for good.
const MAX_READS: usize = 3;

pub(super) struct ManifestKeeper {
    path: Option<PathBuf>,
    sender: Sender<Event>,
    events: Receiver<Event>,
    /// Declarations that there has been no room for, in the order of the file.
    waiting: Vec<Declaration>,
    reads: Vec<JoinHandle<()>>,
    /// The number of the last read that was started.
    newest_read: u64,
    /// The number of the last read that was applied. What an older one finds is out of date.
    applied_read: u64,
}

enum Declaration {
    Queue(QueueSpec),
    Schedule(Schedule),
}

enum Event {
    Reload,
    Read(u64, leaseq::Result<QueueManifest>),
}

impl ManifestKeeper {
    pub(super) fn new(path: Option<PathBuf>) -> Self {
        let (sender, events) = mpsc::channel();
        Self {
            path,
            sender,
            events,
            waiting: Vec::new(),
            reads: Vec::new(),
            newest_read: 0,
            applied_read: 0,
        }
    }

    /// A call that asks for a reload, and never blocks. One asked for during the start follows it.
    pub(super) fn reloader(&self) -> impl Fn() + Send + use<> {
        let sender = self.sender.clone();
        move || drop(sender.send(Event::Reload))
    }

    /// Declares what there is room for, and leaves the others waiting.
    pub(super) fn apply(
        &mut self,
        manifest: &QueueManifest,
        store: &dyn QueueStore,
    ) -> leaseq::Result<()> {
        let queues = manifest.queues().iter().cloned().map(Declaration::Queue);
        self.waiting =
            queues.chain(manifest.schedules().iter().cloned().map(Declaration::Schedule)).collect();
        if let Some(error) = self.declare_waiting(store)? {
            let (queues, first) = (self.waiting.len(), self.waiting[0].name());
            tracing::warn!(%error, queues, first, "declarations of the manifest wait for room");
        }
        Ok(())
    }

    /// Reloads and retries on a thread of its own, which the process does not wait for.
    pub(super) fn spawn(self, store: Arc<dyn QueueStore>) -> io::Result<()> {
        thread::Builder::new()
            .name("leaseq-manifest".into())
            .spawn(move || self.run(&*store))
            .map(drop)
    }

    fn run(mut self, store: &dyn QueueStore) {
        loop {
            let pause = if self.waiting.is_empty() { Duration::MAX } else { RETRY_PAUSE };
            let applied = match self.events.recv_timeout(pause) {
                Ok(Event::Reload) => {
                    self.start_read();
                    continue;
                }
                Ok(Event::Read(number, _)) if number < self.applied_read => continue,
                Ok(Event::Read(number, read)) => read.and_then(|manifest| {
                    self.applied_read = number;
                    self.apply(&manifest, store)
                }),
                Err(_) => self.declare_waiting(store).map(drop),
            };
            match applied {
                Ok(()) if self.waiting.is_empty() => {
                    let path = self.path.as_ref().map(tracing::field::debug);
                    tracing::info!(path, "applied the manifest");
                }
                Ok(()) => {}
                Err(error) if error.kind() == ErrorKind::Closed => return,
                Err(error) => {
                    tracing::error!(%error, "the manifest was not applied; still serving")
                }
            }
        }
    }

    /// Reads the file on another thread, so that a read that hangs does not hold up the next.
    fn start_read(&mut self) {
        let Some(path) = self.path.clone() else {
            return tracing::info!("SIGHUP declares nothing without --manifest");
        };
        self.reads.retain(|read| !read.is_finished());
        if self.reads.len() >= MAX_READS {
            return tracing::error!(
                ?path,
                "the manifest was not applied: earlier reads of it hang"
            );
        }
        let (sender, number) = (self.sender.clone(), self.newest_read + 1);
        let read = move || drop(sender.send(Event::Read(number, QueueManifest::load(path))));
        match thread::Builder::new().spawn(read) {
            Ok(read) => {
                self.reads.push(read);
                self.newest_read = number;
            }
            Err(error) => tracing::error!(%error, "the manifest was not applied; still serving"),
        }
    }

    /// Returns why the first of those that still wait was refused. After a failure none waits.
    fn declare_waiting(&mut self, store: &dyn QueueStore) -> leaseq::Result<Option<leaseq::Error>> {
        let (mut refusal, mut waiting) = (None, Vec::new());
        for declaration in std::mem::take(&mut self.waiting) {
            // Each refusal costs a search for space, so after one nothing new is tried. A change to a
            // queue that exists may draw on the reserve, and may be what makes room.
            let is_change = || matches!(&declaration, Declaration::Queue(spec) if store.spec(spec.name()).is_ok());
            if refusal.is_some() && !is_change() {
                waiting.push(declaration);
                continue;
            }
            match declaration.apply(store) {
                Ok(()) => {}
                // The manifest has been checked, so what is too large is a count, or a payload.
                Err(error) if matches!(error.kind(), ErrorKind::Full | ErrorKind::TooLarge) => {
                    refusal.get_or_insert(error);
                    waiting.push(declaration);
                }
                Err(error) => return Err(error),
            }
        }
        self.waiting = waiting;
        Ok(refusal)
    }
}

impl Declaration {
    fn name(&self) -> &str {
        match self {
            Self::Queue(spec) => spec.name(),
            Self::Schedule(schedule) => schedule.name(),
        }
    }

    fn apply(&self, store: &dyn QueueStore) -> leaseq::Result<()> {
        match self {
            Self::Queue(spec) => store.declare(spec.clone()),
            Self::Schedule(schedule) => store.schedule(schedule.clone()),
        }
    }
}
