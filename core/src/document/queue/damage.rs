//! A document whose head cannot be read is logged, and the rest of its queue goes on.
//!
//! A message is set aside. It keeps its head and its body, its dedupe key, and its group if it led
//! that, until a purge. Any other document is written anew by the next call that would change it.

use std::slice;

use super::call::{Call, new_version};
use super::layout::Prefix;
use super::message::MessageDocument;
use crate::document::port::{Change, Document, Stamp};
use crate::error::{ErrorKind, Result};
use crate::sync::contain::contain;

/// What was read from the document `key`, which is no message. `None` if that is damaged.
pub(super) fn unless_damaged<T>(key: &str, read: Result<T>) -> Result<Option<T>> {
    match read {
        Err(error) if error.kind() == ErrorKind::Damaged => {
            contain(|| {
                tracing::error!(key, "a document is damaged; calls go on without what it held")
            });
            Ok(None)
        }
        read => read.map(Some),
    }
}

impl Call<'_> {
    /// Decodes messages, and sets the damaged ones aside.
    pub(super) fn decode(&self, documents: &[Document]) -> Result<Vec<MessageDocument>> {
        documents.iter().filter_map(|document| self.decode_one(document).transpose()).collect()
    }

    pub(super) fn decode_one(&self, document: &Document) -> Result<Option<MessageDocument>> {
        match MessageDocument::decode(self.layout(), document) {
            Err(error) if error.kind() == ErrorKind::Damaged => {
                self.set_aside(document).map(|()| None)
            }
            found => found.map(Some),
        }
    }

    /// Moves a message to `Prefix::DAMAGED` and takes its timer, so that no later scan meets it. If
    /// another call has changed it first, whoever meets it next looks again.
    pub(super) fn set_aside(
        &self,
        Document { key, stamp: old, head, .. }: &Document,
    ) -> Result<()> {
        let order = Some(self.layout().prefix(Prefix::DAMAGED));
        if old.order == order && old.timer.is_none() {
            return Ok(());
        }
        contain(|| {
            tracing::error!(key, "a message is damaged; it is set aside, and counted as dead")
        });
        let stamp = Stamp { version: new_version(), order, timer: None };
        let (expected, head) = (old.version, head.clone());
        let update = Change::Update { key: key.clone(), expected, stamp, head };
        let is_changed = || {
            let found = self.store.get(slice::from_ref(key))?;
            Ok(found.iter().all(|now| now.stamp.version != expected))
        };
        self.retries()
            .repeat(|| if self.write(vec![update.clone()])? { Ok(true) } else { is_changed() })
    }
}
