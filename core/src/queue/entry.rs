//! What the table knows of one message.

use std::sync::Arc;

use super::groups::GroupId;
use super::key_map::Hashed;
use super::state::State;
use super::tally::Size;
use crate::log::Position;

pub(super) struct Entry {
    pub(super) position: Position,
    pub(super) size: Size,
    pub(super) priority: u8,
    pub(super) state: State,
    pub(super) group: Option<GroupId>,
    pub(super) key: Option<Key>,
    /// Whether it waits for the sync of its enqueue. Until then it is in no index.
    pub(super) is_hidden: bool,
    /// False if the clock has changed the state since its last record.
    pub(super) is_logged: bool,
}

/// A message's dedupe key, with the epoch of its id.
pub(super) struct Key {
    pub(super) name: Hashed<Arc<str>>,
    pub(super) epoch: u32,
}
