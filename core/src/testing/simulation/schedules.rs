//! Schedules on a disk that crashes and fails, across both changes of daylight saving time.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use super::dice::Dice;
use super::disk::{Disk, Fault};
use super::world::unix_ms;
use crate::reclaim::Urgency;
use crate::{Durability, Engine, ManualClock, Missed, Page, QueueSpec, Result, Schedule, When};

const HOUR_MS: u64 = 3_600_000;
const PERIOD_MS: u64 = 5 * HOUR_MS;

/// Midnight in UTC, two days before Berlin's clocks change in 2027, and the half hours after it at which they first
/// show 02:30, or have just passed it.
const SEASONS: [(u64, [u64; 6]); 2] = [
    (1_806_019_200_000, [3, 48 + 3, 96 + 2, 144 + 1, 192 + 1, 240 + 1]),
    (1_824_768_000_000, [1, 48 + 1, 96 + 1, 144 + 3, 192 + 3, 240 + 3]),
];

struct Run {
    dice: Dice,
    disk: Disk,
    clock: ManualClock,
}

#[test]
fn each_tick_is_stored_once_whatever_crashes() {
    let mut crashes = 0;
    for seed in 0..60 {
        let (start, half_hours) = SEASONS[seed as usize % 2];
        let mut run =
            Run { dice: Dice::new(seed, false), disk: Disk::new(seed), clock: ManualClock::new() };
        run.clock.set_wall_time(UNIX_EPOCH + Duration::from_millis(start));
        run.open().and_then(|engine| set_schedules(&engine).and(engine.close())).unwrap();
        let end = start + 144 * HOUR_MS - 1;
        while unix_ms(run.clock.now()) < end {
            let fault = run.dice.pick(&[Fault::PowerCut, Fault::PowerCut, Fault::Kill]);
            let fault = if run.dice.one_in(5) { run.dice.pick(&Fault::FAILURES) } else { fault };
            run.disk.boot();
            run.disk.arm(fault, run.dice.below(60));
            let _failed_by_the_fault = run.live(end);
            if run.disk.crashed() == Some(Fault::PowerCut) {
                run.clock.reboot();
            }
            crashes += 1;
        }
        run.disk.boot();
        let engine = run.open().unwrap();
        engine.step_upkeep(500).unwrap();

        let mut ticks = BTreeMap::<_, Vec<u64>>::new();
        for message in engine.queue("jobs").unwrap().peek(Page::first(usize::MAX)).unwrap() {
            let text =
                |header| String::from_utf8(message.header(header).unwrap().to_vec()).unwrap();
            ticks
                .entry(text(Schedule::NAME_HEADER))
                .or_default()
                .push(text(Schedule::TICK_HEADER).parse().unwrap());
        }
        let every: Vec<_> = (start..end).step_by(PERIOD_MS as usize).skip(1).collect();
        assert_eq!(
            ticks["nightly"],
            half_hours.map(|count| start + count * HOUR_MS / 2),
            "seed {seed}"
        );
        assert_eq!(ticks["all"], every, "seed {seed}");
        let one = &ticks["one"];
        assert!(
            one.is_sorted_by(|a, b| a < b) && one.iter().all(|it| every.contains(it)),
            "seed {seed}: {one:?}"
        );
        let is_owed = |listed: &crate::Scheduled| listed.next_at <= Some(run.clock.now());
        assert!(!engine.schedules().unwrap().iter().any(is_owed), "seed {seed}");
    }
    assert!(crashes > 300, "{crashes}");
}

impl Run {
    fn open(&mut self) -> Result<Engine> {
        let durability = self.dice.pick(&[Durability::Process, Durability::Disk]);
        let options =
            Engine::options().clock(self.clock.clone()).durability(durability).segment_bytes(4096);
        options.open_manual(Box::new(self.disk.clone()))
    }

    /// Ends with a crash, unless a fault comes first.
    fn live(&mut self, end: u64) -> Result<()> {
        self.pass_time(end);
        let engine = self.open()?;
        if self.dice.one_in(2) {
            set_schedules(&engine)?;
        }
        for _ in 0..self.dice.below(8) {
            self.pass_time(end);
            engine.step_upkeep(self.dice.below(30))?;
            match self.dice.below(4) {
                0 => engine.reclaim_manually_at(Urgency::Desperate)?,
                1 => engine.sync()?,
                _ => self.disk.write_back(),
            }
        }
        if self.disk.crashed().is_none() {
            self.disk.crash(self.dice.pick(&Fault::CRASHES));
        }
        Ok(())
    }

    fn pass_time(&mut self, end: u64) {
        let by_ms = self.dice.pick(&[1, HOUR_MS / 2, HOUR_MS, 11 * HOUR_MS]);
        self.clock.advance(Duration::from_millis(by_ms.min(end - unix_ms(self.clock.now()))));
    }
}

fn set_schedules(engine: &Engine) -> Result<()> {
    let every = |name| {
        Schedule::new(
            name,
            When::Every(Duration::from_millis(PERIOD_MS)),
            "jobs",
            [7; 300].as_slice(),
        )
    };
    let nightly =
        Schedule::new("nightly", When::cron("30 2 * * *"), "jobs", "").zone("Europe/Berlin");
    engine.declare(QueueSpec::new("jobs"))?;
    [nightly.missed(Missed::All), every("all").missed(Missed::All), every("one")]
        .into_iter()
        .try_for_each(|it| engine.schedule(it))
}
