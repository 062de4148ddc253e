//! `queues.json`: queues and schedules declared without code.
//!
//! A [`QueueManifest`] holds only specs that pass [`QueueSpec::check`], with distinct names. The parser
//! takes the same values as `queues.schema.json`. An error names the entry at fault, and repeats text
//! from the file only escaped and cut short.

mod fields;
mod json;
mod schedules;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::api::QueueSpec;
use crate::error::{Error, ErrorKind, Result, within};
use crate::limits;
use crate::schedule::Schedule;
use crate::store::{AsyncStore, QueueFeatures, QueueStore, lacks};
use crate::sync::pool;

const MANIFEST_BYTES: usize = 16 << 20;

/// The queues and schedules that a `queues.json` file declares, checked and ready to apply to any store.
///
/// ```
/// use leaseq::{Engine, QueueManifest};
///
/// let manifest = QueueManifest::from_bytes(
///     r#"{"version": 1, "queues": [{"name": "mail", "max_attempts": 3}]}"#,
/// )?;
/// # let dir = tempfile::tempdir()?;
/// let engine = Engine::open(dir.path())?;
/// manifest.apply(&engine)?;
/// assert_eq!(engine.queue("mail")?.spec().settings().max_attempts, Some(3));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueueManifest {
    queues: Vec<QueueSpec>,
    schedules: Vec<Schedule>,
}

impl QueueManifest {
    /// The manifest's JSON Schema, for editors and linters.
    pub const SCHEMA: &str = include_str!("../../queues.schema.json");

    /// Reads a manifest from a file or a pipe, and blocks while it does.
    ///
    /// # Errors
    /// [`Io`](ErrorKind::Io) if it cannot be read, and otherwise as [`from_bytes`](Self::from_bytes).
    /// Every error names the path.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let unreadable = |error| Error::io(format_args!("read the manifest {path:?}"), error);
        let in_file = |error| within(format_args!("manifest {path:?}"), error);
        let file = File::open(path).map_err(unreadable)?;
        let stated_bytes = file.metadata().map_err(unreadable)?.len();
        check_size(stated_bytes.try_into().unwrap_or(usize::MAX)).map_err(in_file)?;

        // A pipe or a device states no size, and may have no end.
        let mut bytes = Vec::new();
        file.take(MANIFEST_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
        if bytes.len() > MANIFEST_BYTES {
            let text = format!("it goes on past the limit of {MANIFEST_BYTES} bytes");
            return Err(in_file(Error::new(ErrorKind::TooLarge, text)));
        }
        Self::parse(&bytes).map_err(in_file)
    }

    /// The async twin of [`load`](Self::load).
    pub async fn load_async(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref().to_owned();
        pool::unblock(move || Self::load(path)).await
    }

    /// Parses a manifest in UTF-8 or UTF-16, with or without a byte-order mark.
    ///
    /// # Errors
    /// [`TooLarge`](ErrorKind::TooLarge) past 16 MiB or another limit, and
    /// [`Invalid`](ErrorKind::Invalid) for any other fault. The text gives the line and column of bad
    /// JSON, or the index and name of the queue at fault.
    pub fn from_bytes(bytes: impl AsRef<[u8]>) -> Result<Self> {
        Self::parse(bytes.as_ref()).map_err(|error| within("manifest", error))
    }

    /// The declarations, in the order of the file.
    pub fn queues(&self) -> &[QueueSpec] {
        &self.queues
    }

    /// The schedules, in the order of the file.
    pub fn schedules(&self) -> &[Schedule] {
        &self.schedules
    }

    /// Declares every queue on `store` and then sets every schedule, and leaves unlisted ones alone. Blocks as the
    /// store does.
    ///
    /// # Errors
    /// [`Unsupported`](ErrorKind::Unsupported), with nothing changed, if anything needs a feature
    /// that the store lacks. If the store itself fails part way, the error says at which entry; those
    /// before it stand, and applying again is safe.
    pub fn apply(&self, store: &(impl QueueStore + ?Sized)) -> Result<()> {
        self.check(store.features())?;
        self.queues.iter().enumerate().try_for_each(|(index, spec)| {
            store
                .declare(spec.clone())
                .map_err(|error| stopped_at("queues", index, spec.name(), error))
        })?;
        self.schedules.iter().enumerate().try_for_each(|(index, schedule)| {
            store
                .schedule(schedule.clone())
                .map_err(|error| stopped_at("schedules", index, schedule.name(), error))
        })
    }

    /// The async twin of [`apply`](Self::apply).
    pub async fn apply_async(&self, store: &AsyncStore) -> Result<()> {
        self.check(store.features())?;
        for (index, spec) in self.queues.iter().enumerate() {
            store
                .declare(spec.clone())
                .await
                .map_err(|error| stopped_at("queues", index, spec.name(), error))?;
        }
        for (index, schedule) in self.schedules.iter().enumerate() {
            store
                .schedule(schedule.clone())
                .await
                .map_err(|error| stopped_at("schedules", index, schedule.name(), error))?;
        }
        Ok(())
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        check_size(bytes.len())?;
        fields::read(json::parse(&json::decode(bytes)?)?)
    }

    fn check(&self, features: QueueFeatures) -> Result<()> {
        if !self.schedules.is_empty() && !features.schedules {
            return Err(lacks("schedules", "the manifest"));
        }
        self.queues.iter().enumerate().try_for_each(|(index, spec)| {
            let refused = |error| within(format_args!("manifest: queues[{index}]"), error);
            features.check_spec(spec).map_err(refused)
        })
    }
}

fn check_size(bytes: usize) -> Result<()> {
    limits::at_most("a size", bytes, MANIFEST_BYTES, "bytes")
}

fn stopped_at(list: &str, index: usize, name: &str, error: Error) -> Error {
    within(format_args!("manifest: applied up to {list}[{index}] ({name:?}), which failed"), error)
}
