//! Schedules. Each has the name of its case's queue.

use std::time::{Duration, SystemTime};

use super::case::{Outcome, needs, refused};
use super::test_queue::{Case, TestQueue, ms, text};
use crate::ErrorKind::{Invalid, NoQueue, Unsupported};
use crate::{Message, Missed, Receive, Schedule, When};

cases![
    schedule_ticks_and_keeps_its_place_when_it_is_set_again,
    bad_schedule_is_named_and_changes_nothing,
    missing_feature_is_refused,
];

fn every_second(q: &TestQueue<'_>, payload: &str) -> Schedule {
    Schedule::new(&q.name, When::Every(ms(1000)), &q.name, Message::new(payload).header("a", "b"))
        .missed(Missed::All)
}

fn listed(q: &TestQueue<'_>) -> Outcome<Option<(Schedule, Option<SystemTime>)>> {
    let own = q.store.schedules()?.into_iter().find(|it| it.schedule.name() == q.name);
    Ok(own.map(|own| (own.schedule, own.next_at)))
}

fn schedule_ticks_and_keeps_its_place_when_it_is_set_again(q: &TestQueue<'_>) -> Outcome {
    needs(q.has.schedules)?;
    let first_at = q.clock.now() + ms(1000);
    q.store.schedule(every_second(q, "old"))?;
    q.pass(600);
    q.store.schedule(every_second(q, "new"))?;
    expect!(listed(q)?, Some((every_second(q, "new"), Some(first_at))));
    q.pass(400);
    let ticks = q.receive(Receive::up_to(9).wait(Duration::from_secs(20)))?;
    let got: Vec<_> = ticks.iter().map(|it| (text(it), it.header(Schedule::NAME_HEADER))).collect();
    expect!(got, [("new".to_owned(), Some(q.name.as_bytes()))]);
    expect!((q.store.unschedule(&q.name)?, q.store.unschedule(&q.name)?), (true, false));
    expect!(listed(q)?, None);
    Ok(())
}

fn bad_schedule_is_named_and_changes_nothing(q: &TestQueue<'_>) -> Outcome {
    needs(q.has.schedules)?;
    let set = |period_ms, queue: &str| {
        q.store.schedule(Schedule::new(&q.name, When::Every(ms(period_ms)), queue, ""))
    };
    refused(set(0, &q.name), Invalid, &[&q.name, "period"])?;
    refused(set(1000, &q.other().name), NoQueue, &[])?;
    refused(q.store.schedule(every_second(q, "").zone("Europe/Berlin")), Invalid, &["zone"])?;
    expect!(listed(q)?, None);
    Ok(())
}

fn missing_feature_is_refused(q: &TestQueue<'_>) -> Outcome {
    if !q.has.schedules {
        refused(q.store.schedule(every_second(q, "")), Unsupported, &["schedules"])?;
    }
    expect!(q.store.schedules().is_ok(), q.has.schedules);
    Ok(())
}
