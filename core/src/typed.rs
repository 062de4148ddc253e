//! With the feature `serde`: ids and receipts as their text, and payloads as JSON.

use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::admission::Failure;
use crate::api::{Message, MessageId, Receipt, StoredMessage};
use crate::error::{Error, Result};
use crate::limits;
use crate::worker::Job;

macro_rules! as_text {
    ($($kind:ty),*) => {$(
        impl Serialize for $kind {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $kind {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
            }
        }
    )*};
}
as_text!(MessageId, Receipt);

impl Message<'_> {
    /// A message whose payload is `value` as JSON. It fails for a value that JSON cannot hold.
    pub fn json(value: &(impl Serialize + ?Sized)) -> Result<Self> {
        let unwritable =
            |error| Error::invalid(format!("a payload cannot be written as JSON: {error}"));
        serde_json::to_vec(value).map(Self::owned).map_err(unwritable)
    }
}

impl StoredMessage {
    /// Reads the payload as JSON. The error names the field at fault.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(self.payload()).map_err(|error| {
            // Tracking the path is slow, so only a payload that has failed is read again for it.
            let tracked = serde_path_to_error::deserialize::<_, T>(
                &mut serde_json::Deserializer::from_slice(self.payload()),
            );
            let cause = tracked.map_or_else(|error| error.to_string(), |_| error.to_string());
            Error::invalid(format!(
                "the payload is not the JSON expected: {}",
                limits::cut(&cause, 1000)
            ))
        })
    }
}

impl Job {
    /// Reads the payload as JSON. With `?`, one that cannot be read is a dead letter at once.
    ///
    /// ```
    /// use leaseq::{Engine, Message, QueueSpec, worker::Worker};
    ///
    /// #[derive(serde::Serialize, serde::Deserialize)]
    /// struct Resize {
    ///     width: u32,
    /// }
    ///
    /// # let dir = tempfile::tempdir()?;
    /// let engine = Engine::open(dir.path())?;
    /// let jobs = engine.declare(QueueSpec::new("jobs"))?;
    /// jobs.enqueue_batch([Message::json(&Resize { width: 640 })?, Message::new("{}")])?;
    /// let summary = Worker::new(engine, "jobs").until_empty(true).run(|job| {
    ///     let Resize { width } = job.json()?;
    ///     assert_eq!(width, 640);
    ///     Ok(())
    /// })?;
    /// assert_eq!((summary.succeeded, summary.dead_lettered), (1, 1));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        StoredMessage::json(self).map_err(Failure::permanent)
    }
}
