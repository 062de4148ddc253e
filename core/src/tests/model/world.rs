//! An engine beside its model, and what happens to both: time, compaction, restarts and declarations.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tempfile::TempDir;

use super::dice::Dice;
use super::plain::{Plain, ms};
use crate::log::Directory;
use crate::{Durability, Engine, ErrorKind, ManualClock, MessageId, Queue, Receipt};

const NAMES: [&str; 3] = ["a", "b", "c"];

pub(super) struct World {
    pub(super) dice: Dice,
    pub(super) engine: Engine,
    pub(super) queues: BTreeMap<&'static str, Plain>,
    /// All that were ever given out, by any queue.
    pub(super) ids: Issued<MessageId>,
    pub(super) receipts: Issued<Receipt>,
    /// The engine's time, in milliseconds since 1970.
    pub(super) now: u64,
    clock: ManualClock,
    directory: TempDir,
    is_verbose: bool,
}

pub(super) struct Issued<T> {
    pub(super) in_order: Vec<T>,
    seen: HashSet<T>,
}

impl<T: Copy + Eq + std::hash::Hash + std::fmt::Debug> Issued<T> {
    fn new() -> Self {
        Self { in_order: Vec::new(), seen: HashSet::new() }
    }

    pub(super) fn add(&mut self, new: T) {
        assert!(self.seen.insert(new), "{new:?} was given out twice");
        self.in_order.push(new);
    }
}

pub(super) fn unix_ms(time: SystemTime) -> u64 {
    ms(time.duration_since(UNIX_EPOCH).unwrap())
}

/// In memory where the system offers that, since thousands of syncs prove nothing here.
fn directory() -> TempDir {
    tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap()
}

fn open(dice: &mut Dice, clock: &ManualClock, directory: &TempDir, release: bool) -> Engine {
    let options = Engine::options()
        .clock(clock.clone())
        .durability(dice.pick(&[Durability::Process, Durability::Process, Durability::Disk]))
        .segment_bytes(dice.pick(&[4096, 4096, 4096, 8192, 65536]))
        .release_leases(release);
    options.open_by_hand(Box::new(Directory::lock(directory.path()).unwrap())).unwrap()
}

impl World {
    pub(super) fn new(seed: u64, is_verbose: bool) -> Self {
        let (mut dice, clock, directory) = (Dice::new(seed), ManualClock::new(), directory());
        Self {
            engine: open(&mut dice, &clock, &directory, false),
            queues: BTreeMap::new(),
            ids: Issued::new(),
            receipts: Issued::new(),
            now: unix_ms(clock.now()),
            dice,
            clock,
            directory,
            is_verbose,
        }
    }

    pub(super) fn run(mut self, steps: usize) {
        for step in 0..steps {
            if step % 250 == 0 {
                self.dice.is_plain = self.dice.one_in(2);
                NAMES.iter().for_each(|name| self.declare(name));
            }
            self.step();
            self.queues.values_mut().for_each(|plain| plain.reach(self.now));
        }
        self.reopen();
        self.compare_everything();
    }

    pub(super) fn note(&self, what: std::fmt::Arguments<'_>) {
        if self.is_verbose {
            println!("{} {what}", self.now);
        }
    }

    /// A declared queue and its model.
    pub(super) fn pair(&mut self, name: &str) -> (Queue, &mut Plain) {
        (self.engine.queue(name).unwrap(), self.queues.get_mut(name).unwrap())
    }

    pub(super) fn any_queue(&mut self) -> &'static str {
        let name = self.dice.pick(&["a", "a", "a", "a", "b", "b", "c"]);
        if !self.queues.contains_key(name) {
            assert_eq!(self.engine.queue(name).unwrap_err().kind(), ErrorKind::NoQueue);
            self.declare(name);
        }
        name
    }

    fn step(&mut self) {
        let name = self.any_queue();
        let is_calm = self.dice.is_plain && !self.dice.one_in(3);
        match self.dice.below(if is_calm { 600 } else { 1000 }) {
            0..190 => self.enqueue(name),
            190..390 => self.receive(name),
            390..560 => self.ack(name),
            560..600 => self.compact(),
            600..710 => self.give_back_or_extend(name),
            710..760 => self.transact(),
            760..850 => self.move_clock(),
            850..895 => self.redrive_or_discard(name),
            895..945 => self.compare_a_listing(name),
            945..960 => self.declare(name),
            960..975 => self.set_paused(name),
            975..979 => self.purge(name),
            979..982 => self.drop_queue(name),
            982..985 => self.jump_wall_clock(),
            _ => self.reopen(),
        }
    }

    fn declare(&mut self, name: &'static str) {
        let spec = self.dice.spec(name);
        self.note(format_args!("declare {spec:?}"));
        assert_eq!(self.engine.declare(spec.clone()).unwrap().spec(), spec);
        let plain = self.queues.entry(name).or_insert(Plain::new(spec.0.clone(), self.now));
        plain.settings = spec.0;
        plain.reach(self.now);
    }

    fn drop_queue(&mut self, name: &str) {
        self.note(format_args!("drop {name}"));
        let (queue, plain) = self.pair(name);
        let count = plain.purge();
        assert_eq!(self.engine.drop_queue(name).unwrap(), count);
        assert_eq!(queue.enqueue("late").unwrap_err().kind(), ErrorKind::NoQueue);
        self.queues.remove(name);
    }

    fn compact(&mut self) {
        self.note(format_args!("compact"));
        self.engine.reclaim_by_hand().unwrap();
    }

    fn move_clock(&mut self) {
        let by_ms = self.dice.pick(&[1, 1, 9, 10, 10, 10, 20, 50, 100, 1000]);
        self.clock.advance(Duration::from_millis(by_ms));
        self.now += by_ms;
    }

    fn jump_wall_clock(&mut self) {
        let (wall, by) = (self.clock.now(), self.dice.span());
        self.clock.set_wall_time(if self.dice.one_in(2) { wall + by } else { wall - by });
    }

    /// Closes the engine, or leaves it as a killed process would: with a copy of its files as they are.
    fn reopen(&mut self) {
        let is_killed = self.dice.one_in(2) && unix_ms(self.clock.now()) >= self.now;
        let copy = is_killed.then(directory);
        if let Some(copy) = &copy {
            for file in fs::read_dir(&self.directory).unwrap().map(Result::unwrap) {
                fs::copy(file.path(), copy.path().join(file.file_name())).unwrap();
            }
        }
        self.engine.close().unwrap();
        if let Some(copy) = copy {
            self.directory = copy;
        }
        self.clock.advance(self.dice.option(2, Dice::span).unwrap_or_default());
        self.now = self.now.max(unix_ms(self.clock.now()));

        let release = self.dice.one_in(6);
        self.note(format_args!("reopen, killed {is_killed}, releasing leases {release}"));
        self.engine = open(&mut self.dice, &self.clock, &self.directory, release);
        assert_eq!(self.engine.open_report().torn_bytes, 0);
        for plain in self.queues.values_mut() {
            plain.reach(self.now);
            if release {
                plain.end_leases();
                plain.reach(self.now);
            }
        }
        // Not always: looking applies the timers, which the next call has to do by itself too.
        if self.dice.one_in(2) {
            self.compare_everything();
        }
    }
}
