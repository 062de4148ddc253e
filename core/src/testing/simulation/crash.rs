//! How one life of the engine ends, and the next begins.

use std::rc::Rc;

use super::coverage::Activity;
use super::disk::Fault;
use super::model::{QUEUES, Serial, Subject};
use super::plain_queue::ms;
use super::world::{Guarantee, World};
use crate::engine::upkeep::Manual;
use crate::{Durability, Engine};

impl World {
    pub(super) fn crash(&mut self, fault: Fault) {
        self.disk.crash(fault);
        self.end_life(Activity::Nothing);
        self.restart();
    }

    pub(super) fn close(&mut self) {
        if self.dice.one_in(2) {
            self.arm(8);
        }
        let refusals = self.disk.refusals();
        match self.engine().close() {
            Ok(()) => {
                self.ledger.durable = self.ledger.attempted;
                self.confirm_wall_clock();
            }
            Err(error) => assert!(self.disk.refusals() > refusals, "{error}"),
        }
        if self.dice.one_in(3) {
            self.clock.reboot();
        }
        self.end_life(Activity::Close);
        self.restart();
    }

    /// Ends a life that a fault has struck. An engine that has stopped must refuse all changes.
    pub(super) fn give_up(&mut self, mut during: Activity) {
        if self.disk.crashed().is_none() {
            if self.engine().queues().is_err() {
                assert!(self.engine().sync().is_err(), "a failed engine has promised a sync");
            }
            during = Activity::Nothing;
            if let Some(fault) = self.dice.pick(&[None, Some(Fault::Kill), Some(Fault::PowerCut)]) {
                self.disk.crash(fault);
            }
        }
        self.end_life(during);
        self.restart();
    }

    /// Ends a run with the hardest test of what is confirmed.
    pub(super) fn finish(&mut self) {
        self.crash(Fault::PowerCut);
    }

    /// Opens the engine, as often as faults make that fail, and checks what it holds.
    pub(super) fn restart(&mut self) {
        let closed = self.dice.option(2, |dice| dice.span()).unwrap_or_default();
        self.clock.advance(closed);
        self.model.now += ms(closed);
        if self.dice.one_in(10) {
            self.step_wall_clock();
        }
        (self.model.hidden_from, self.is_hasty) = (Serial::MAX, false);
        self.model
            .queues
            .values_mut()
            .for_each(|queue| Rc::make_mut(queue).turns = Default::default());
        self.reach_all();

        let mut release = self.ledger.returned == self.ledger.attempted && self.dice.one_in(5);
        let recovered = self.ledger.returned;
        if release {
            let before = self.model.clone();
            for name in QUEUES.into_iter().filter(|name| before.queues.contains_key(name)) {
                self.model.queue(name).end_leases();
            }
            self.remarks.clear();
            self.record(&before, Guarantee::Lease);
        }
        while !self.open(release) {
            release = false;
        }
        self.compare_clocks();
        self.confirm_wall_clock();
        // An open syncs all that it has read, and not the ends of leases that it then writes.
        self.ledger.durable = recovered.min(self.ledger.returned);
        let is_sure = release || self.ledger.returned == self.ledger.attempted;
        let mut unclear = if is_sure { Default::default() } else { self.accept_survivors() };
        self.ledger.returned = self.ledger.attempted;
        self.reach_all();
        if std::mem::take(&mut self.has_lost_power) {
            self.recount_discards();
        }
        self.compare_everything(&unclear).unwrap();
        unclear.extend(self.with_returned_keys(&unclear));
        unclear.into_iter().for_each(|subject| self.clear(subject));
        if !self.dice.one_in(4) {
            let calls = if self.dice.is_calm { 2000 } else { self.dice.pick(&[10, 40, 150, 400]) };
            self.arm(calls);
        }
    }

    /// Sets a fault to come within about so many calls to the disk.
    pub(super) fn arm(&mut self, calls: usize) {
        let (fault, calls) = match self.dice.below(10) {
            0..5 => (Fault::PowerCut, calls),
            5..7 => (Fault::Kill, calls),
            _ => (self.dice.pick(&Fault::FAILURES), calls.div_ceil(4)),
        };
        let calls = self.dice.below(calls);
        self.note(format_args!("arm {fault:?} after {calls} calls"));
        self.disk.arm(fault, calls);
    }

    fn open(&mut self, release: bool) -> bool {
        self.durability = self.dice.pick(&[Durability::Process, Durability::Disk]);
        let options = Engine::options()
            .clock(self.clock.clone())
            .durability(self.durability)
            .segment_bytes(self.dice.pick(&[4096, 4096, 4096, 4096, 8192, 32768]))
            .preallocate(self.dice.pick(&[0, 0, 0, 16384]))
            .release_leases(release);
        self.note(format_args!("open {options:?}"));
        self.take_back_forgotten_steps();
        if self.dice.one_in(3) {
            self.arm(30);
        }
        let refusals = self.disk.refusals();
        match options.open_manual(Box::new(self.disk.clone())) {
            Ok(engine) if self.disk.refusals() == refusals => {
                self.disk.disarm();
                self.upkeep = Some(Manual::new(engine.shared()));
                self.engine = Some(engine);
                return true;
            }
            Ok(engine) => self.engine = Some(engine),
            Err(error) => assert!(self.disk.refusals() > refusals, "the open failed: {error}"),
        }
        self.end_life(Activity::Recovery);
        false
    }

    fn end_life(&mut self, during: Activity) {
        self.disk.disarm();
        self.sleepers.clear();
        self.followers.clear();
        (self.engine, self.upkeep) = (None, None);
        let crash = self.disk.crashed();
        self.note(format_args!("life ends by {crash:?} during {during:?}"));
        if let Some(fault) = crash {
            self.disk.count(|coverage| coverage.count_crash(fault, during, self.durability));
        }
        if crash == Some(Fault::PowerCut) {
            (self.ledger.returned, self.has_lost_power) = (self.ledger.durable, true);
            self.clock.reboot();
        }
        self.disk.boot();
    }

    /// The clock's discards wait for no sync. One that is lost while a later total is kept counts twice.
    fn recount_discards(&mut self) {
        for name in self.model.queues.keys().copied().collect::<Vec<_>>() {
            let (found, plain) = (self.queue(name).stats().unwrap(), self.model.queue(name));
            plain.discarded = plain.discarded.max(found.discarded);
        }
    }

    /// Empties a subject, after which the model knows all about it again.
    fn clear(&mut self, subject: Subject) {
        let cleared = match subject {
            Subject::Queue(name) => self.call(Guarantee::Whole, |world| world.purge(name)),
            Subject::Claims => {
                self.move_clock(1);
                self.call(Guarantee::Some, |world| world.prune(0))
            }
            Subject::Stream(name) => unreachable!("all of stream {name} can be read"),
        };
        assert!(cleared.is_ok());
    }
}
