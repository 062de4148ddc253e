//! Seeded random calls, reopens and compactions, against a plain model.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use fastrand::Rng;
use leaseq::{Durability, Engine, ErrorKind, Follower, Stream, StreamPosition, StreamSpec, Update};

use crate::plain_follower::{Losses, PlainFollower, Told};
use crate::rig::{Rig, compact};

#[derive(Default)]
struct Model {
    /// Every event ever, with its time.
    events: Vec<(StreamPosition, Vec<u8>, u64)>,
    floor: usize,
    max_bytes: Option<u64>,
    max_age_ms: Option<u64>,
    positions: BTreeMap<String, u64>,
    losses: Losses,
}

impl Model {
    fn bytes(&self) -> u64 {
        self.events[self.floor..].iter().map(|event| event.1.len() as u64).sum()
    }

    fn retain(&mut self, now_ms: u64) {
        while let Some(&(_, _, time_ms)) = self.events.get(self.floor) {
            let is_newest = self.floor + 1 == self.events.len();
            let is_excess = !is_newest && self.max_bytes.is_some_and(|max| self.bytes() > max);
            if !is_excess && self.max_age_ms.is_none_or(|age_ms| now_ms < time_ms + age_ms) {
                break;
            }
            self.floor += 1;
        }
    }

    fn refusal(&self, after: usize) -> Option<ErrorKind> {
        let past_tip = (after > self.events.len()).then_some(ErrorKind::StalePosition);
        past_tip.or((after < self.floor).then_some(ErrorKind::Trimmed))
    }
}

struct World {
    rig: Rig,
    random: Rng,
    now_ms: u64,
    model: Model,
    stream: Stream,
    followers: VecDeque<(Follower, PlainFollower)>,
}

impl World {
    fn step(&mut self) {
        match self.random.u8(..100) {
            0..22 => self.append(),
            22..34 => self.emit(),
            34..40 => self.transact(),
            40..55 => self.read(),
            55..75 => self.listen(),
            75..80 => {
                let name = self.name();
                let was_there = self.model.positions.remove(&name).is_some();
                assert_eq!(self.stream.forget_position(&name).unwrap(), was_there);
            }
            80..90 => {
                let span_ms = self.random.u64(..40);
                self.rig.clock.advance(Duration::from_millis(span_ms));
                self.now_ms += span_ms;
            }
            90..94 => self.redeclare(),
            94..97 => compact(&self.rig),
            97..99 => self.reopen(),
            _ => {
                let held = self.model.events.len() - self.model.floor;
                assert_eq!(self.rig.engine.drop_stream("s").unwrap(), held as u64);
                (self.stream, self.followers) = (self.rig.stream(), VecDeque::new());
                self.model = Model::default();
            }
        }
        self.model.retain(self.now_ms);
        // Not after every step, since asking applies retention.
        if self.random.bool() {
            self.compare();
        }
    }

    fn reopen(&mut self) {
        (self.stream, self.followers) = (self.rig.reopen(), VecDeque::new());
        self.model.losses = Losses::default();
    }

    fn name(&mut self) -> String {
        self.random.char('a'..'d').to_string()
    }

    fn payloads(&mut self, most: usize) -> Vec<Vec<u8>> {
        let count = self.random.usize(1..=most);
        (0..count).map(|_| vec![self.random.u8(..); self.random.usize(..100)]).collect()
    }

    fn note(&mut self, position: StreamPosition, payload: Vec<u8>) {
        self.model.events.push((position, payload, self.now_ms));
        assert_eq!(position.seq(), self.model.events.len() as u64);
        self.send(&Told::Event);
    }

    /// How many of the plain followers take it.
    fn send(&mut self, told: &Told) -> usize {
        let Model { events, losses, .. } = &mut self.model;
        let each = self.followers.iter_mut();
        each.map(|(_, plain)| usize::from(plain.send(told.clone(), events.len(), losses))).sum()
    }

    fn emit(&mut self) {
        for _ in 0..self.random.usize(1..20) {
            let payload @ [key, _] = [self.random.u8(..4), self.random.u8(..)];
            let takers = match key {
                0 => self.stream.emit(payload.to_vec()),
                _ => self.stream.emit_keyed([key], payload.to_vec()),
            };
            assert_eq!(takers.unwrap(), self.send(&Told::Delta(payload)));
        }
    }

    fn append(&mut self) {
        for payload in self.payloads(12) {
            self.note(self.stream.append(&payload).unwrap(), payload);
        }
    }

    fn transact(&mut self) {
        let (payloads, name) = (self.payloads(40), self.name());
        let seq = self.random.usize(..self.model.events.len() + 3);
        let mut step = self.rig.engine.transaction();
        step.commit_position(&self.stream, &name, seq as u64);
        payloads.iter().for_each(|payload| _ = step.append(&self.stream, payload.clone()));
        let outcome = step.commit();
        let advances = self.model.positions.get(&name).is_none_or(|&stored| stored < seq as u64);
        assert_eq!(outcome.is_ok(), advances && seq <= self.model.events.len());
        if let Ok(committed) = outcome {
            self.model.positions.insert(name, seq as u64);
            committed
                .appended
                .into_iter()
                .zip(payloads)
                .for_each(|(at, payload)| self.note(at, payload));
        }
    }

    fn redeclare(&mut self) {
        self.model.max_bytes = self.random.bool().then(|| self.random.u64(1..8000));
        self.model.max_age_ms = self.random.bool().then(|| self.random.u64(1..150));
        let spec =
            self.model.max_bytes.into_iter().fold(StreamSpec::new("s"), StreamSpec::max_bytes);
        let spec = self
            .model
            .max_age_ms
            .map(Duration::from_millis)
            .into_iter()
            .fold(spec, StreamSpec::max_age);
        self.rig.engine.declare_stream(spec).unwrap();
    }

    fn read(&mut self) {
        let Model { events, floor, .. } = &self.model;
        let after = self.random.usize(floor.saturating_sub(2)..events.len() + 2);
        let known = after.checked_sub(1).and_then(|index| events.get(index));
        let position = known.map_or((after as u64).into(), |event| event.0);
        let limit = self.random.usize(1..400);
        let page = self.stream.read(position, limit);
        assert_eq!(page.as_ref().err().map(|error| error.kind()), self.model.refusal(after));
        if let Ok(page) = page {
            let expected = events[after..].iter().take(limit).map(|event| (event.0, &event.1[..]));
            assert!(page.iter().map(|event| (event.position(), &event.payload()[..])).eq(expected));
            let capacity = self.random.usize(1..100);
            let follower = self.stream.follow_with_capacity(position, capacity).unwrap();
            self.followers
                .push_front((follower, PlainFollower::new(capacity, after, events.len())));
            self.followers.truncate(3);
        }
    }

    fn listen(&mut self) {
        let Some((mut follower, mut plain)) = self.followers.pop_back() else { return };
        for _ in 0..self.random.usize(..200) {
            let (had, expected) = (plain.had, plain.next(self.model.events.len()));
            let refusal = self.model.refusal(had).filter(|_| expected == Some(Told::Event));
            let peeked = self.random.bool().then(|| follower.peek().ok().flatten().cloned());
            let got = follower.try_receive();
            // History that has been looked up may still be delivered.
            if got.is_err() || plain.is_past_history() {
                assert_eq!(got.as_ref().err().map(|error| error.kind()), refusal);
            }
            let Ok(got) = got else { return };
            assert!(peeked.is_none_or(|peeked| peeked == got));
            let told = got.map(|update| match update {
                Update::Event(event) => {
                    let (position, payload, _) = &self.model.events[had];
                    assert_eq!((event.position(), &event.payload()[..]), (*position, &payload[..]));
                    plain.had += 1;
                    Told::Event
                }
                Update::Delta(payload) => Told::Delta(payload[..].try_into().unwrap()),
                Update::Tip(tip) => Told::Tip(tip as usize),
                Update::Reset { delivered, tip, .. } if delivered == had as u64 => {
                    Told::Reset(tip as usize)
                }
                other => panic!("{other:?} after {had} events"),
            });
            assert_eq!(told, expected);
        }
        self.followers.push_front((follower, plain));
    }

    fn compare(&self) {
        let (model, stats) = (&self.model, self.stream.stats().unwrap());
        let tip = model.events.len() as u64;
        assert_eq!(
            (stats.first, stats.tip, stats.bytes),
            (model.floor as u64 + 1, tip, model.bytes())
        );
        assert_eq!(self.stream.tip().unwrap(), model.events.last().map_or(0.into(), |last| last.0));
        let live = self.followers.iter().filter(|(_, plain)| plain.is_live).count() as u64;
        let losses = Losses { resets: stats.resets, evictions: stats.evictions };
        assert_eq!((stats.live_followers, &losses), (live, &model.losses));
        let positions = stats.positions.iter();
        let positions = positions.map(|it| (&it.name, it.position.seq(), it.lag, it.missed));
        let expected = model.positions.iter().map(|(name, &seq)| {
            let missed = (model.floor as u64).saturating_sub(seq);
            (name, seq, tip - seq - missed, missed)
        });
        assert!(positions.eq(expected));
    }
}

#[test]
fn stream_agrees_with_a_plain_model_across_reopens_and_compactions() {
    for seed in 0..8 {
        println!("seed {seed}");
        let mode = if seed == 0 { Durability::Disk } else { Durability::Process };
        // Reclaiming rests for most of a flush interval.
        let options = Engine::options().flush_interval(Duration::from_millis(20));
        let rig = Rig::with(options.durability(mode).segment_bytes(16 << 10));
        let (stream, random, model) = (rig.stream(), Rng::with_seed(seed), Model::default());
        let mut world = World { rig, random, now_ms: 0, model, stream, followers: VecDeque::new() };
        (0..300).for_each(|_| world.step());
        world.reopen();
        world.compare();
    }
}
