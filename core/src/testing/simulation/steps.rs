//! What happens next.

use std::time::Duration;

use super::coverage::Activity;
use super::dice::LONGEST_PERIOD_MS;
use super::disk::Fault;
use super::model::{Name, Serial};
use super::world::{Guarantee, Restarted, World};
use crate::reclaim::Urgency::{Desperate, Refused, Routine, Short, Tidying};
use crate::{Durability, ErrorKind, UpkeepBudget};

type Outcome = Result<(), Restarted>;

/// Choices, each with its usual weight.
type Menu<Call> = &'static [(usize, Call)];
type Step = fn(&mut World) -> Outcome;
type NamedStep = fn(&mut World, Name) -> Outcome;

const STEPS: Menu<Step> = &[
    (60, World::use_a_queue),
    (10, World::use_a_stream),
    (10, |world| world.call(Guarantee::Whole, World::transact)),
    (1, World::use_claims),
    (3, World::overlap),
    (2, World::consume_and_send_again),
    (1, World::sync),
    (5, World::compact),
    (3, World::keep_up),
    (8, World::step_upkeep),
    (6, World::let_time_pass),
    (2, World::interrupt),
];

const ON_A_QUEUE: Menu<NamedStep> = &[
    (48, |world, name| world.call(Guarantee::Whole, |world| world.enqueue(name))),
    (50, |world, name| world.call(Guarantee::Lease, |world| world.receive(name))),
    (42, |world, name| world.call(Guarantee::Some, |world| world.ack(name))),
    (14, |world, name| world.call(Guarantee::Whole, |world| world.give_back(name))),
    (10, World::extend),
    (12, |world, _| world.call(Guarantee::Lease, World::receive_any)),
    (4, |world, name| world.call(Guarantee::Whole, |world| world.cancel(name))),
    (4, |world, name| world.look(|world| world.find(name))),
    (3, |world, name| world.reset_credit(name, Guarantee::Parts, World::alter)),
    (4, World::abandon_a_long_call),
    (2, |world, name| world.call(Guarantee::Some, |world| world.redrive_all(name))),
    (8, |world, name| world.call(Guarantee::Whole, |world| world.redrive_or_discard(name))),
    (8, |world, name| world.look(|world| world.compare_a_listing(name))),
    (4, |world, name| world.reset_credit(name, Guarantee::Parts, World::declare)),
    (3, |world, name| world.call(Guarantee::Whole, |world| world.set_paused(name))),
    (1, |world, name| world.reset_credit(name, Guarantee::Whole, World::purge)),
    (2, |world, name| world.drop_subject(|world| world.drop_queue(name))),
];

const ON_A_STREAM: Menu<NamedStep> = &[
    (20, |world, name| world.call(Guarantee::Whole, |world| world.append(name))),
    (10, |world, name| world.call(Guarantee::Whole, |world| world.commit_or_forget(name))),
    (6, |world, name| world.look(|world| world.resume(name))),
    (8, |world, name| world.look(|world| world.follow(name))),
    (3, |world, name| world.call(Guarantee::Parts, |world| world.declare_stream(name))),
    (2, |world, name| world.drop_subject(|world| world.drop_stream(name))),
];

impl World {
    pub(super) fn step(&mut self) {
        if self.dice.one_in(150) {
            self.dice.change_phase();
        }
        self.dice.wall_time = Some(self.clock.now());
        let (Ok(()) | Err(Restarted)) = self.dice.order(STEPS)(self);
    }

    pub(super) fn move_clock(&mut self, by_ms: u64) {
        self.clock.advance(Duration::from_millis(by_ms));
        self.model.now += by_ms;
        self.reach_all();
    }

    fn use_a_queue(&mut self) -> Outcome {
        let name = self.dice.pick(&["a", "a", "a", "a", "b", "b", "c"]);
        if !self.model.queues.contains_key(name) {
            assert_eq!(self.engine().queue(name).unwrap_err().kind(), ErrorKind::NoQueue);
            return self.call(Guarantee::Parts, |world| world.declare(name));
        }
        self.dice.order(ON_A_QUEUE)(self, name)
    }

    /// What a purge or a new rate leaves of a burst is not promised, so every burst then gets time to be whole.
    fn reset_credit(
        &mut self,
        name: Name,
        guarantee: Guarantee,
        call: fn(&mut Self, Name) -> crate::Result<()>,
    ) -> Outcome {
        let old = &self.model.queues[name].settings;
        let had_rate = old.rate_limit.or(old.rate_limit_per_tenant).is_some();
        self.call(guarantee, |world| call(world, name))?;
        if had_rate {
            self.model.queue(name).turns.forget_debts();
            self.move_clock(LONGEST_PERIOD_MS);
        }
        Ok(())
    }

    fn use_a_stream(&mut self) -> Outcome {
        let name = self.dice.pick(&["s", "s", "s", "t"]);
        if !self.model.streams.contains_key(name) {
            assert_eq!(self.engine().stream(name).unwrap_err().kind(), ErrorKind::NoStream);
            return self.call(Guarantee::Parts, |world| world.declare_stream(name));
        }
        self.dice.order(ON_A_STREAM)(self, name)
    }

    fn use_claims(&mut self) -> Outcome {
        let age_ms = self.dice.span_ms();
        match self.dice.one_in(2) {
            true => self.call(Guarantee::Some, |world| world.prune(age_ms)),
            false => self.look(Self::ask_for_a_claim),
        }
    }

    /// The ledger knows subjects by name, and could not tell three of one name apart.
    fn drop_subject(&mut self, drop: impl FnOnce(&mut Self) -> crate::Result<()>) -> Outcome {
        if self.last_drop > self.ledger.durable {
            return self.sync();
        }
        self.last_drop = self.ledger.attempted + 1;
        self.call(Guarantee::Parts, drop)
    }

    fn compact(&mut self) -> Outcome {
        self.note(format_args!("compact"));
        if !self.dice.is_calm && self.dice.one_in(8) {
            self.arm(20);
        }
        let urgency = self.dice.pick(&[Routine, Routine, Tidying, Short, Refused, Desperate]);
        let run = |world: &mut Self| world.engine().reclaim_manually_at(urgency);
        self.call(Guarantee::Nothing(Activity::Compaction), run)
    }

    /// Runs a few steps of the scheduler, so that calls and crashes fall between any two.
    fn step_upkeep(&mut self) -> Outcome {
        let (steps, on_disk) = (1 + self.dice.below(12), !self.dice.one_in(4));
        self.note(format_args!("{steps} steps of upkeep, on the disk too: {on_disk}"));
        let budget = UpkeepBudget::new(Duration::ZERO).may_wait_for_disk(on_disk);
        self.call(Guarantee::Nothing(Activity::Upkeep), |world| {
            let shared = world.engine().shared();
            for _ in 0..steps {
                world.upkeep.as_ref().unwrap().run(shared, budget);
                // What is reused must not depend on other threads' pins.
                shared.log.await_deleted();
            }
            shared.log.check()
        })
    }

    /// Does a round of another background thread, or of the kernel's.
    fn keep_up(&mut self) -> Outcome {
        let upkeep = Activity::Upkeep;
        match self.dice.below(4) {
            0..2 => {
                self.call(Guarantee::Nothing(upkeep), |world| world.engine().prepare_manually())
            }
            2 => self.call(Guarantee::Sync(upkeep), |world| world.engine().flush_manually()),
            _ => {
                self.disk.write_back();
                Ok(())
            }
        }
    }

    /// Has calls overlap in `Disk` mode. Some have written their records and not had their sync, while
    /// others receive, look, or are answered from those records.
    fn overlap(&mut self) -> Outcome {
        let (Some(name), stream) = (self.any_queue(), self.any_stream()) else { return Ok(()) };
        if self.durability != Durability::Disk {
            return Ok(());
        }
        self.note(format_args!("calls overlap"));
        (self.model.hidden_from, self.is_hasty) = (self.dice.next_serial, true);
        for _ in 0..=self.dice.below(8) {
            match (self.dice.below(8), stream) {
                (0..3, _) => self.call(Guarantee::Whole, Self::transact),
                (3, Some(stream)) => self.call(Guarantee::Whole, |world| world.append(stream)),
                (4, _) => self.call(Guarantee::Lease, |world| world.receive(name)),
                _ => self.call(Guarantee::Whole, |world| world.enqueue(name)),
            }?;
        }
        self.look(|world| world.compare_what_is_visible())?;
        stream.into_iter().try_for_each(|name| self.look(|world| world.follow(name)))?;
        self.is_hasty = false;
        match self.dice.below(4) {
            0 => self.call(Guarantee::Whole, Self::transact),
            1 => self.call(Guarantee::Whole, |world| world.enqueue(name)),
            2 => self.look(Self::ask_for_a_claim),
            _ => Ok(()),
        }?;
        self.model.hidden_from = Serial::MAX;
        self.reach_all();
        if self.dice.one_in(if self.dice.is_calm { 20 } else { 3 }) {
            self.crash(Fault::PowerCut);
            return Err(Restarted);
        }
        self.sync()
    }

    /// Has messages come and go between two syncs, so that a transaction meets their fresh windows.
    fn consume_and_send_again(&mut self) -> Outcome {
        let Some(name) = self.any_queue() else { return Ok(()) };
        let has_windows = !self.model.queues[name].settings.dedupe_window.is_zero();
        if !has_windows || self.durability != Durability::Process {
            return Ok(());
        }
        for _ in 0..3 {
            self.call(Guarantee::Whole, |world| world.enqueue(name))?;
            self.call(Guarantee::Lease, |world| world.receive_up_to(name, 100))?;
            self.call(Guarantee::Some, |world| world.ack_up_to(name, 100))?;
            self.call(Guarantee::Whole, Self::transact)?;
        }
        if self.dice.one_in(if self.dice.is_calm { 20 } else { 2 }) {
            self.crash(Fault::PowerCut);
            return Err(Restarted);
        }
        Ok(())
    }

    fn let_time_pass(&mut self) -> Outcome {
        match self.dice.below(12) {
            0 => self.step_wall_clock(),
            1 => self.add_a_panicking_sleeper(),
            _ => {}
        }
        let by_ms = self.dice.pick(&[1, 1, 9, 10, 10, 10, 20, 50, 100, 1000]);
        self.move_clock(by_ms);
        self.compare_clocks();
        Ok(())
    }

    fn interrupt(&mut self) -> Outcome {
        match self.dice.below(if self.dice.is_calm { 48 } else { 6 }) {
            0..3 => self.crash(Fault::PowerCut),
            3 => self.crash(Fault::Kill),
            4..6 => self.close(),
            _ => return Ok(()),
        }
        Err(Restarted)
    }

    fn extend(&mut self, name: Name) -> Outcome {
        let Some(receipt) = self.some_receipts(name, 1).pop() else { return Ok(()) };
        // More extensions than a slot can count.
        let (span_ms, repeats) = (self.dice.span_ms(), if self.dice.one_in(50) { 140 } else { 1 });
        (span_ms..span_ms + repeats).try_for_each(|span_ms| {
            self.call(Guarantee::Lease, |world| world.extend_once(name, receipt, span_ms))
        })
    }

    fn sync(&mut self) -> Outcome {
        self.note(format_args!("sync"));
        self.call(Guarantee::Sync(Activity::Call), |world| world.engine().sync())
    }

    fn look(&mut self, look: impl FnOnce(&mut Self) -> crate::Result<()>) -> Outcome {
        self.call(Guarantee::Nothing(Activity::Call), look)
    }
}
