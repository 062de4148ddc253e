//! Reading an engine after a crash, checking that against the ledger, and making it the model.

use std::collections::{BTreeMap, BTreeSet};

use super::coverage::Kind;
use super::dice::KEYS;
use super::ledger::{SubjectPart, Version};
use super::listings::{Standing, standings};
use super::model::{
    CLAIM_PARTS, ClaimKey, FOLLOWERS, Model, Name, Part, QUEUES, STREAMS, Serial, Subject, Value,
    serial_of,
};
use super::plain_stream::removed;
use super::world::World;
use crate::clock::Calibration;
use crate::{Engine, QueueSettings, QueueStats, StreamEvent, StreamSettings};

/// What an engine shows.
#[derive(Default)]
struct Found {
    queues: BTreeMap<Name, (QueueSettings, QueueStats)>,
    messages: BTreeMap<(Name, Serial), Standing>,
    /// The messages that have a dedupe key taken, themselves or by their windows.
    key_holders: BTreeSet<SubjectPart>,
    /// Those whose windows cannot be seen, since a later message may have taken the key.
    overshadowed: BTreeSet<SubjectPart>,
    /// With the count of removed events, and the rest.
    streams: BTreeMap<Name, (StreamSettings, usize, Vec<StreamEvent>)>,
    positions: BTreeMap<(Name, Name), u64>,
    claims: BTreeSet<ClaimKey>,
    calibration: Calibration,
}

pub(super) fn all_claims() -> impl Iterator<Item = ClaimKey> {
    let count = CLAIM_PARTS.len();
    let claim =
        move |number: usize| [0, 1, 2].map(|at| CLAIM_PARTS[number / count.pow(at) % count]);
    (0..count.pow(3)).map(claim)
}

impl Found {
    fn in_engine(engine: &Engine) -> crate::Result<Self> {
        let mut found = Self { calibration: engine.time().calibration(), ..Self::default() };
        for name in QUEUES {
            let Ok(queue) = engine.queue(name) else { continue };
            found.queues.insert(name, (queue.spec().0, queue.stats()?));
            for standing in standings(&queue)? {
                let twin = found.messages.insert((name, standing.serial), standing);
                assert!(twin.is_none(), "{twin:?} is there twice");
            }
        }
        for name in STREAMS {
            let Ok(stream) = engine.stream(name) else { continue };
            let floor = stream.stats()?.first - 1;
            let (settings, events) =
                (stream.spec().settings().clone(), stream.read(floor, 1 << 20)?);
            found.streams.insert(name, (settings, floor as usize, events));
            for by in FOLLOWERS {
                found.positions.extend(stream.position(by)?.map(|at| ((name, by), at.seq())));
            }
        }
        for claim @ [consumer, source, id] in all_claims() {
            found.claims.extend(engine.is_claimed(consumer, source, id)?.then_some(claim));
        }
        Ok(found)
    }

    fn look_at_keys(&mut self, world: &World, parts: &[(SubjectPart, Vec<Version>)]) {
        let mut holders = Vec::new();
        for queue in self.queues.keys().map(|name| world.queue(name)) {
            holders.extend(KEYS.iter().filter_map(|key| queue.key_holder(key).unwrap()));
        }
        let mut later_keys = BTreeSet::new();
        for (place, versions) in parts.iter().rev() {
            let (subject, Part::Message(serial)) = *place else { continue };
            if world.outdone.contains(&serial) {
                self.overshadowed.insert(*place);
            } else if world.ids.by_serial.get(&serial).is_some_and(|id| holders.contains(id)) {
                self.key_holders.insert(*place);
            }
            let key = versions.iter().find_map(|version| match &version.value {
                Value::Held(item) => item.letter.key,
                Value::Acked(window) => Some(window.key),
                _ => None,
            });
            if key.is_some_and(|key| !later_keys.insert((subject, key))) {
                self.overshadowed.insert(*place);
            }
        }
    }

    fn has(&self, place: SubjectPart) -> bool {
        match place {
            (Subject::Queue(name), Part::Message(it)) => self.messages.contains_key(&(name, it)),
            (Subject::Queue(name), _) => self.queues.contains_key(name),
            (Subject::Stream(name), Part::Position(by)) => self.positions.contains_key(&(name, by)),
            (Subject::Stream(name), Part::Events) => {
                self.streams.get(name).is_some_and(|(_, floor, rest)| floor + rest.len() > 0)
            }
            (Subject::Stream(name), _) => self.streams.contains_key(name),
            (Subject::Claims, part) => {
                matches!(part, Part::ClaimKey(it) if self.claims.contains(&it))
            }
        }
    }

    /// What `value` has become by `now`, if that is what was found.
    fn fit(&self, place: SubjectPart, value: &Value, now: u64) -> Option<Value> {
        let holds_key = self.key_holders.contains(&place);
        let absent = || (!self.has(place) && !holds_key).then_some(Value::Absent);
        let fits = match (place, value) {
            (_, Value::Absent) => return absent(),
            ((Subject::Queue(name), _), Value::Queue { settings, is_paused }) => {
                let found = self.queues.get(name)?;
                found.0 == **settings && found.1.is_paused == *is_paused
            }
            ((Subject::Queue(name), _), Value::Held(item)) => {
                let mut item = item.clone();
                if !item.survives(now, &self.queues.get(name)?.0) {
                    return absent();
                }
                let found = self.messages.get(&(name, item.letter.serial))?;
                return found.is_of(&item, &self.calibration).then_some(Value::Held(item));
            }
            (_, Value::Acked(window)) if window.until <= now => return absent(),
            ((subject, _), Value::Acked(_)) => {
                let may_hold_key = holds_key || self.overshadowed.contains(&place);
                may_hold_key && !self.has(place) && self.has((subject, Part::Settings))
            }
            ((Subject::Stream(name), _), Value::Stream(settings)) => {
                self.streams.get(name)?.0 == *settings
            }
            ((Subject::Stream(name), _), Value::Events { events, .. }) => {
                let (_, floor, rest) = self.streams.get(name)?;
                let held = events.get(*floor..)?.iter().map(|event| event.serial);
                let fits = held.eq(rest.iter().map(|event| serial_of(event.payload())));
                return fits.then(|| Value::Events { events: events.clone(), floor: *floor });
            }
            ((Subject::Stream(name), Part::Position(by)), Value::Position(at)) => {
                self.positions.get(&(name, by)) == Some(at)
            }
            _ => self.has(place),
        };
        fits.then(|| value.clone())
    }
}

impl World {
    /// Returns the subjects whose future the listings leave open: versions that look alike and would
    /// act differently, or two messages with one key or group, between which an ack was lost.
    pub(super) fn accept_survivors(&mut self) -> BTreeSet<Subject> {
        let (mut found, now) = (Found::in_engine(self.engine()).unwrap(), self.model.now);
        let mut fitting = self.ledger.candidates();
        found.look_at_keys(self, &fitting);
        for (place, versions) in &mut fitting {
            self.disk.count(|coverage| coverage.count(Kind::PartCheckedAgainstLedger));
            versions.retain(|version| {
                let fitted = found.fit(*place, &version.value, now);
                fitted.is_some_and(|value| self.obeys_retention(&found, *place, &value))
            });
            assert!(
                !versions.is_empty(),
                "{place:?} (there: {}) is none of {:?}; the messages are {:?}",
                found.has(*place),
                self.ledger.history(*place),
                found.messages.values(),
            );
        }
        self.ledger.hold_steps_whole(&mut fitting);

        let (mut model, mut unclear) = (Model::new(now), BTreeSet::new());
        for (place, versions) in &fitting {
            let fit = |version: &Version| found.fit(*place, &version.value, now).unwrap();
            let value = fit(versions.last().unwrap());
            if place.1 != Part::Events && versions.iter().any(|version| fit(version) != value) {
                unclear.insert(place.0);
            }
            model.add(place.0, place.1, value);
        }
        unclear.extend(self.with_rivals(&model, &fitting));
        for (&name, (_, stats)) in &found.queues {
            let known = self.model.queues.get(name);
            let known = known.filter(|_| self.ledger.is_settled(Subject::Queue(name)));
            assert!(model.queues.contains_key(name), "queue {name} has come back");
            model.queue(name).discarded = known.map_or(stats.discarded, |queue| queue.discarded);
        }
        found.messages.values().for_each(|found| self.ids.learn(found.serial, found.id));
        for event in found.streams.values().flat_map(|stream| &stream.2) {
            self.positions.learn(serial_of(event.payload()), event.position());
        }
        self.model = model;
        self.ledger.rebase(fitting);
        unclear
    }

    fn with_rivals(&self, model: &Model, parts: &[(SubjectPart, Vec<Version>)]) -> Vec<Subject> {
        let mut subjects = Vec::new();
        for (&name, queue) in &model.queues {
            let places = parts.iter().map(|part| part.0).filter(|it| it.0 == Subject::Queue(name));
            let is_rival = |version: &Version| match &version.value {
                Value::Held(item) => queue.has_rival_of(item),
                _ => false,
            };
            if places.flat_map(|place| self.ledger.history(place)).any(is_rival) {
                subjects.push(Subject::Queue(name));
            }
        }
        subjects
    }

    /// No more may be gone than the limits remove now, or had removed before the crash. Only this tells
    /// a stream whose events have all gone from a later one of the same name and length.
    fn obeys_retention(&self, found: &Found, place: SubjectPart, value: &Value) -> bool {
        let (Subject::Stream(name), Value::Events { events, floor }) = (place.0, value) else {
            return true;
        };
        let floors = self.ledger.history(place).iter().map(|version| match version.value {
            Value::Events { floor, .. } => floor,
            _ => 0,
        });
        let least = removed(events, &found.streams[name].0, self.model.now);
        (least..=floors.fold(least, usize::max)).contains(floor)
    }
}
