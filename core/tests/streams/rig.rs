//! An engine in a temporary directory, with small segments and a manual clock.

use leaseq::{Durability, Engine, EngineOptions, ErrorKind, Follower, ManualClock, Stream, Update};
use tempfile::TempDir;

pub(crate) const MODES: [Durability; 2] = [Durability::Process, Durability::Disk];

pub(crate) struct Rig {
    pub(crate) engine: Engine,
    pub(crate) clock: ManualClock,
    pub(crate) options: EngineOptions,
    pub(crate) dir: TempDir,
}

impl Rig {
    pub(crate) fn new(durability: Durability) -> Self {
        Self::with(Engine::options().durability(durability).segment_bytes(64 << 10))
    }

    pub(crate) fn with(options: EngineOptions) -> Self {
        let (dir, clock) = (tempfile::tempdir().unwrap(), ManualClock::new());
        let options = options.clock(clock.clone());
        Self { engine: options.open(dir.path()).unwrap(), clock, options, dir }
    }

    /// The stream "s", declared with no retention.
    pub(crate) fn stream(&self) -> Stream {
        self.engine.declare_stream(leaseq::StreamSpec::new("s")).unwrap()
    }

    /// Closes and opens the engine, and returns the stream "s".
    pub(crate) fn reopen(&mut self) -> Stream {
        self.engine.close().unwrap();
        self.engine = self.options.open(self.dir.path()).unwrap();
        self.engine.stream("s").unwrap()
    }
}

pub(crate) fn describe(update: &Update) -> String {
    match update {
        Update::Event(event) => format!("{}:{}", event.seq(), event.payload().escape_ascii()),
        Update::Delta(payload) => format!("~{}", payload.escape_ascii()),
        Update::Tip(tip) => format!("tip({tip})"),
        Update::Reset { delivered, tip, .. } => format!("reset({delivered},{tip})"),
        other => panic!("{other:?}"),
    }
}

/// All that a follower has now, as one line.
pub(crate) fn drain(follower: &mut Follower) -> String {
    let updates = std::iter::from_fn(|| follower.try_receive().unwrap());
    updates.map(|update| describe(&update)).collect::<Vec<_>>().join(" ")
}

#[track_caller]
pub(crate) fn fails<T: std::fmt::Debug>(result: leaseq::Result<T>, kind: ErrorKind, text: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(text), "{error:?}");
}

/// The names of a directory's segments, oldest first.
pub(crate) fn segments(dir: &std::path::Path) -> Vec<std::path::PathBuf> {
    let files = std::fs::read_dir(dir).unwrap().map(|file| file.unwrap().path());
    let mut segments: Vec<_> =
        files.filter(|path| path.extension().is_some_and(|end| end == "log")).collect();
    segments.sort();
    segments
}

/// Passes garbage through the log until the head has passed every segment that exists now.
pub(crate) fn compact(rig: &Rig) {
    let newest = segments(rig.dir.path()).pop().unwrap();
    let mut later = None;
    let garbage = rig.engine.declare(leaseq::QueueSpec::new("garbage")).unwrap();
    for _ in 0..5000 {
        later = later.or(segments(rig.dir.path()).into_iter().filter(|it| *it > newest).nth(2));
        if later.as_ref().is_some_and(|later| !later.exists()) {
            return;
        }
        garbage.enqueue_batch([&[0_u8; 1000][..]; 7]).unwrap();
        garbage.purge().unwrap();
        // Paced by the backlog, which each later call would have to wait for.
        let backlog = segments(rig.dir.path()).len() as u64;
        std::thread::sleep(std::time::Duration::from_micros(backlog.pow(2).min(1000) * 10));
    }
    panic!("{} was never passed", newest.display());
}
