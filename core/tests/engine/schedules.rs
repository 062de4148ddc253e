//! Ticks that are missed or refused, and cron texts.

use std::time::UNIX_EPOCH;

use leaseq::{Engine, ErrorKind, Missed, Page, Queue, QueueSpec, Schedule, When};

use crate::rig::{Rig, eventually, secs};

fn each_minute(missed: Missed) -> Schedule {
    Schedule::new("tick", When::Every(secs(60)), "jobs", "").missed(missed)
}

/// Waits until no tick is owed, and returns the seconds since 1970 of those that are stored.
fn ticks(rig: &Rig, engine: &Engine, jobs: &Queue) -> Vec<u64> {
    eventually(|| engine.schedules().unwrap()[0].next_at > Some(rig.clock.now()));
    let tick = |text: &[u8]| str::from_utf8(text).unwrap().parse::<u64>().unwrap() / 1000;
    jobs.peek(Page::first(100))
        .unwrap()
        .iter()
        .map(|it| tick(it.header(Schedule::TICK_HEADER).unwrap()))
        .collect()
}

#[test]
fn ticks_of_a_closed_engine_give_what_the_schedule_says() {
    for (missed, expected) in
        [(Missed::Skip, &[240][..]), (Missed::One, &[60, 240]), (Missed::All, &[60, 120, 180, 240])]
    {
        let rig = Rig::new();
        let start = rig.clock.now().duration_since(UNIX_EPOCH).unwrap().as_secs();
        let (engine, _) = rig.jobs();
        engine.schedule(each_minute(missed)).and(engine.close()).unwrap();
        rig.clock.advance(secs(190));
        let (engine, jobs) = rig.jobs();
        engine.schedule(each_minute(missed)).unwrap();
        ticks(&rig, &engine, &jobs);
        rig.clock.advance(secs(50));
        assert_eq!(
            Vec::from_iter(ticks(&rig, &engine, &jobs).iter().map(|it| it - start)),
            expected
        );
        assert_eq!(engine.queues().unwrap().len(), 1);
    }
}

#[test]
fn ticks_that_are_only_late_each_give_a_message() {
    for missed in [Missed::Skip, Missed::One] {
        let rig = Rig::new();
        let (engine, jobs) = rig.jobs();
        engine
            .schedule(Schedule::new("tick", When::Every(secs(1)), "jobs", "").missed(missed))
            .unwrap();
        rig.clock.advance(secs(10));
        assert_eq!(ticks(&rig, &engine, &jobs).len(), 10);
    }
}

#[test]
fn refused_tick_says_why_and_is_stored_later() {
    let rig = Rig::new();
    let (engine, jobs) = rig.jobs_with(|spec| spec.max_messages(1));
    jobs.enqueue("fills it").unwrap();
    engine.schedule(each_minute(Missed::One)).unwrap();
    let says = |word| {
        eventually(|| {
            engine.schedules().unwrap()[0].error.as_ref().is_some_and(|it| it.contains(word))
        })
    };
    rig.clock.advance(secs(60));
    says("max_messages");
    engine.drop_queue("jobs").unwrap();
    rig.clock.advance(secs(1));
    says("declare");
    let jobs = engine.declare(QueueSpec::new("jobs")).unwrap();
    rig.clock.advance(secs(1));
    assert_eq!(ticks(&rig, &engine, &jobs).len(), 1);
    assert_eq!(engine.schedules().unwrap()[0].error, None);
}

#[test]
fn wall_clock_that_steps_back_repeats_no_tick() {
    let rig = Rig::new();
    let (engine, jobs) = rig.jobs();
    engine.schedule(each_minute(Missed::All)).unwrap();
    rig.clock.advance(secs(120));
    let before = ticks(&rig, &engine, &jobs);
    rig.clock.set_wall_time(rig.clock.now() - secs(100));
    rig.clock.advance(secs(160));
    assert_eq!(ticks(&rig, &engine, &jobs), [before[0], before[1], before[1] + 60]);
}

#[test]
fn every_local_time_of_a_repeated_or_skipped_hour_ticks_at_most_once() {
    // 00:00 UTC on the days of Berlin's changes in 2027, and the minutes after it that have a tick.
    for (midnight, expected) in [
        (1_824_940_800, &[20, 40, 120, 140][..]),
        (1_806_192_000, &[20, 40, 60, 80, 100, 120, 140]),
    ] {
        let rig = Rig::new();
        rig.clock.set_wall_time(UNIX_EPOCH + secs(midnight));
        let (engine, jobs) = rig.jobs();
        let schedule = Schedule::new("tick", When::cron("*/20 * * * *"), "jobs", "");
        engine.schedule(schedule.zone("Europe/Berlin").missed(Missed::All)).unwrap();
        rig.clock.advance(secs(150 * 60));
        assert_eq!(
            Vec::from_iter(ticks(&rig, &engine, &jobs).iter().map(|it| (it - midnight) / 60)),
            expected
        );
    }
}

#[test]
fn bad_cron_text_or_zone_is_named_and_changes_nothing() {
    let rig = Rig::new();
    let (engine, _jobs) = rig.jobs();
    engine.schedule(each_minute(Missed::One)).unwrap();
    let before = engine.schedules().unwrap();
    let bad_texts = ["61 * * * *", "* * *", "", "0 0 30 2 *", "*/0 * * * *", "daily"]
        .map(|text| (text, "UTC", text));
    for (text, zone, named) in bad_texts
        .into_iter()
        .chain(["Mars/Olympus", "../../etc/passwd", ""].map(|zone| ("@daily", zone, zone)))
    {
        let error = engine
            .schedule(Schedule::new("tick", When::cron(text), "jobs", "").zone(zone))
            .unwrap_err();
        assert!(
            error.kind() == ErrorKind::Invalid && error.to_string().contains(&format!("{named:?}")),
            "{error}"
        );
    }
    let past = engine.schedule(Schedule::new("tick", When::cron("0 0 0 1 1 * 2020"), "jobs", ""));
    assert!(past.unwrap_err().to_string().contains("no time to come"));
    assert_eq!(engine.schedules().unwrap(), before);
}
