//! Dead letters that move along a chain of queues, on a disk that crashes and fails.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::dice::Dice;
use super::disk::{Disk, Fault};
use crate::reclaim::Urgency;
use crate::{
    DeadLetter, Durability, Engine, ManualClock, Message, Nack, Page, QueueSpec, Result,
    StoredMessage,
};

const CHAIN: [&str; 3] = ["first", "second", "last"];
const SECOND: Duration = Duration::from_secs(1);

struct Run {
    dice: Dice,
    disk: Disk,
    clock: ManualClock,
    /// If there is one, dead letters may have to stay. If not, the queues discard any that do at once.
    cap: Option<u64>,
    next_number: u64,
    /// Each message that has been synced, with how far along the chain it was then.
    confirmed: BTreeMap<u64, usize>,
}

#[test]
fn a_dead_letter_is_in_exactly_one_queue_whatever_crashes() {
    let (mut moved, mut stayed) = (0, 0);
    for seed in 0..150 {
        let (dice, disk, clock) = (Dice::new(seed, false), Disk::new(seed), ManualClock::new());
        let cap = (seed % 3 == 0).then_some(4);
        let mut run = Run { dice, disk, clock, cap, next_number: 0, confirmed: BTreeMap::new() };
        run.declare(seed % 2 == 0).unwrap();
        for _ in 0..8 {
            // A full disk is another reason to stay.
            let may_fail = cap.is_some() && run.dice.one_in(3);
            let faults = if may_fail { &Fault::FAILURES[..] } else { &Fault::CRASHES };
            let fault = run.dice.pick(faults);
            run.disk.boot();
            run.disk.arm(fault, run.dice.below(80));
            let _failed_by_the_fault = run.live();
            if run.disk.crashed().is_none() {
                run.disk.crash(run.dice.pick(&Fault::CRASHES));
            }
            if run.disk.crashed() == Some(Fault::PowerCut) {
                run.clock.reboot();
            }
        }
        run.disk.boot();
        let engine = run.open().unwrap();
        // Whatever is not dead by now expires, in the first queue and then in the second.
        for _ in 0..3 {
            run.clock.advance(100 * SECOND);
            engine.step_upkeep(500).unwrap();
        }
        run.confirm(&engine).unwrap();
        let [first, second, last] = CHAIN.map(|name| engine.queue(name).unwrap().stats().unwrap());
        assert_eq!((first.pending(), second.pending()), (0, 0), "seed {seed}");
        let dead = first.dead + second.dead;
        assert_eq!(dead + last.ready, run.confirmed.len() as u64, "seed {seed}");
        assert!(cap.map_or(dead == 0, |cap| last.ready <= cap), "seed {seed}");
        (moved, stayed) = (moved + last.ready, stayed + dead);
    }
    assert!(moved > 1000 && stayed > 100, "{moved} moved, and {stayed} stayed");
}

impl Run {
    fn open(&mut self) -> Result<Engine> {
        let durability = self.dice.pick(&[Durability::Process, Durability::Disk]);
        let options = Engine::options().clock(self.clock.clone()).durability(durability);
        options.segment_bytes(4096).open_manual(Box::new(self.disk.clone()))
    }

    /// The order decides which of two queues a move locks first.
    fn declare(&mut self, is_reversed: bool) -> Result<()> {
        let link = |index: usize| {
            let spec = QueueSpec::new(CHAIN[index]).dead_letter_to(CHAIN[index + 1]);
            let spec = spec.max_attempts(2).visibility(SECOND).ttl(20 * SECOND);
            if self.cap.is_none() { spec.discard_dead_after(Duration::ZERO) } else { spec }
        };
        let last = self.cap.into_iter().fold(QueueSpec::new(CHAIN[2]), QueueSpec::max_messages);
        let mut specs = [link(0), link(1), last];
        if is_reversed {
            specs.reverse();
        }
        let engine = self.open()?;
        specs.into_iter().try_for_each(|spec| engine.declare(spec).map(drop)).and(engine.close())
    }

    fn live(&mut self) -> Result<()> {
        let engine = self.open()?;
        self.confirm(&engine)?;
        for _ in 0..self.dice.below(40) {
            let queue = engine.queue(self.dice.pick(&CHAIN[..2]))?;
            match self.dice.below(12) {
                0..=2 => {
                    self.next_number += 1;
                    let payload = format!("{:0200}", self.next_number);
                    let message = Message::new(&payload).header("own", "kept");
                    let message =
                        if self.dice.one_in(2) { message.dedupe_key(&payload) } else { message };
                    engine.queue(CHAIN[0])?.enqueue(message)?;
                }
                3..=6 => {
                    let nack =
                        [Nack::DeadLetter("no".into()), Nack::Retry(Duration::ZERO, "x".into())];
                    let (lease, nack) = (queue.try_receive()?, nack.get(self.dice.below(3)));
                    lease
                        .zip(nack)
                        .map(|(it, nack)| queue.nack(it.receipt(), nack.clone()))
                        .transpose()?;
                }
                7 => self.clock.advance(self.dice.pick(&[1, 2, 15]) * SECOND),
                8 => engine.step_upkeep(self.dice.below(12))?,
                9 => engine.reclaim_manually_at(Urgency::Desperate)?,
                10 => self.confirm(&engine)?,
                _ => self.disk.write_back(),
            }
        }
        Ok(())
    }

    /// Checks that no message is there twice, and that none which was confirmed is missing or has gone back.
    fn confirm(&mut self, engine: &Engine) -> Result<()> {
        // In `Disk` mode a message that has moved is hidden until its sync.
        engine.sync()?;
        let mut found = BTreeMap::new();
        for (place, name) in CHAIN.into_iter().enumerate() {
            let (queue, all) = (engine.queue(name)?, Page::first(usize::MAX));
            let (living, dead) = (queue.peek(all)?, queue.dead_letters(all)?);
            for message in living.iter().map(|it| &**it).chain(dead.iter().map(|it| &**it)) {
                check_headers(message, place);
                let number: u64 = str::from_utf8(message.payload()).unwrap().parse().unwrap();
                assert_eq!(found.insert(number, place), None, "{number} is there twice");
            }
        }
        for (number, place) in &self.confirmed {
            assert!(found.get(number) >= Some(place), "{number} was in {}", CHAIN[*place]);
        }
        self.confirmed = found;
        Ok(())
    }
}

fn check_headers(message: &StoredMessage, place: usize) {
    let origin = place.checked_sub(1).map(|before| CHAIN[before].as_bytes());
    assert_eq!(message.header(DeadLetter::ORIGIN_HEADER), origin);
    assert_eq!(message.header(DeadLetter::REASON_HEADER).is_some(), place > 0);
    assert_eq!(message.header("own"), Some(&b"kept"[..]));
    let names: BTreeSet<_> = message.headers().map(|header| header.0).collect();
    assert_eq!(names.len(), message.headers().count());
}
