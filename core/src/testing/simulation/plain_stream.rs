//! A stream as the manual describes it: every event ever appended, and how many have been let go.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::model::{Name, Serial};
use super::plain_queue::ms;
use crate::{NewEvent, StreamSettings};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Event {
    pub(super) serial: Serial,
    pub(super) payload: Rc<[u8]>,
    pub(super) time: u64,
}

impl Event {
    pub(super) fn header(&self) -> Option<(&'static str, Vec<u8>)> {
        (self.serial % 4 == 1).then(|| ("serial", self.serial.to_le_bytes().into()))
    }

    pub(super) fn to_new(&self) -> NewEvent<&[u8]> {
        let event = NewEvent::new(&*self.payload);
        self.header().into_iter().fold(event, |event, (name, value)| event.header(name, value))
    }
}

#[derive(Clone)]
pub(super) struct PlainStream {
    pub(super) settings: StreamSettings,
    pub(super) events: Rc<Vec<Event>>,
    /// How many of them retention has removed.
    pub(super) floor: usize,
    pub(super) positions: BTreeMap<Name, u64>,
}

impl PlainStream {
    pub(super) fn new(settings: StreamSettings) -> Self {
        Self { settings, events: Rc::default(), floor: 0, positions: BTreeMap::new() }
    }

    pub(super) fn append(&mut self, events: &[Event]) {
        Rc::make_mut(&mut self.events).extend_from_slice(events);
    }

    /// The events that readers see, removed ones included.
    pub(super) fn visible(&self, hidden_from: Serial) -> &[Event] {
        &self.events[..self.events.partition_point(|event| event.serial < hidden_from)]
    }

    pub(super) fn reach(&mut self, now: u64, hidden_from: Serial) {
        self.floor = self.floor.max(removed(self.visible(hidden_from), &self.settings, now));
    }
}

/// How many of `events` are too old, or do not fit. The newest always fits.
pub(super) fn removed(events: &[Event], settings: &StreamSettings, now: u64) -> usize {
    let is_old = |event: &Event| settings.max_age.is_some_and(|age| event.time + ms(age) <= now);
    let mut bytes = 0;
    let fitting = events.iter().rev().take_while(|event| {
        bytes += event.payload.len() as u64;
        settings.max_bytes.is_none_or(|most| bytes <= most)
    });
    events.len().saturating_sub(fitting.count().max(1)).max(events.partition_point(is_old))
}
